use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

fn member(name: &str, manager: Option<&str>) -> Member {
    Member {
        name: name.into(),
        role: if manager.is_some() {
            Role::Other
        } else {
            Role::Ceo
        },
        manager: manager.map(Into::into),
        terminated: false,
        created: (0, 0),
    }
}

/// Follows the design's rules literally, one agent at a time, with no sharing of work.
fn naive(all: &[Member], me: &Member) -> Result<Vec<String>, &'static str> {
    let find = |name: &str| all.iter().find(|m| m.name == name);
    let above = |start: &Member| {
        let mut chain: Vec<&Member> = Vec::new();
        let mut manager = start.manager.as_deref().and_then(find);
        while let Some(next) = manager.filter(|m| !m.terminated && chain.len() <= all.len()) {
            chain.push(next);
            manager = next.manager.as_deref().and_then(find);
        }
        chain
    };
    let own_fault = |m: &Member| {
        let older_ceo = |o: &Member| {
            o.role == Role::Ceo && !o.terminated && (o.created, &o.name) < (m.created, &m.name)
        };
        match m.manager.as_deref().map(find) {
            None if m.role == Role::Ceo && all.iter().any(older_ceo) => Some("DuplicateCeo"),
            None => None,
            Some(None) => Some("ManagerNotFound"),
            Some(Some(manager)) if manager.terminated => Some("ManagerTerminated"),
            Some(Some(_)) => above(m).iter().any(|a| a.name == m.name).then_some("Cycle"),
        }
    };
    if me.terminated {
        return Ok(vec![]);
    }
    match own_fault(me) {
        Some(reason) => Err(reason),
        None if above(me).into_iter().any(|m| own_fault(m).is_some()) => Err("BrokenChain"),
        None => Ok(above(me).iter().map(|m| m.name.clone()).collect()),
    }
}

fn rosters() -> impl Strategy<Value = Vec<Member>> {
    let one = (0..13usize, prop::bool::weighted(0.1), 0..2i64, 0..3u64);
    prop::collection::vec(one, 1..10).prop_map(|rows| {
        let build = |(index, (pick, terminated, second, version))| Member {
            name: format!("a{index}"),
            role: match pick {
                10 => Role::None,
                11.. => Role::Ceo,
                _ => Role::Other,
            },
            manager: (pick < 10).then(|| format!("a{pick}")),
            terminated,
            created: (second, version),
        };
        rows.into_iter().enumerate().map(build).collect()
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn agrees_with_the_naive_rules(all in rosters()) {
        let org = Org::new(all.clone());
        for member in &all {
            let found = match org.fault(&member.name) {
                Some(fault) => Err(fault.into()),
                None => Ok(org.chain_of_command(&member.name)),
            };
            prop_assert_eq!(found, naive(&all, member), "{}", member.name);
        }
    }
}

#[test]
fn a_cycle_gives_each_member_its_path_and_those_below_the_origin() {
    let org = Org::new([
        member("a", Some("b")),
        member("b", Some("a")),
        member("c", Some("b")),
        member("d", Some("c")),
    ]);
    assert!(org.fault("a").unwrap().to_string().contains("a -> b -> a"));
    assert!(org.fault("b").unwrap().to_string().contains("b -> a -> b"));
    let below = Fault::BrokenChain {
        origin: "b".into(),
        reason: "Cycle",
        stalled: true,
    };
    assert_eq!(org.fault("d"), Some(&below));
}

#[test]
fn waiting_for_a_manager_is_not_stalled_at_any_depth() {
    let org = Org::new([member("a", Some("late")), member("b", Some("a"))]);
    assert!(!org.fault("a").unwrap().stalled());
    assert!(!org.fault("b").unwrap().stalled());
}

#[test]
fn a_huge_cycle_needs_no_stack_and_keeps_its_message_short() {
    let size = 20_000;
    let org = Org::new(
        (0..size).map(|n| member(&format!("a{n}"), Some(&format!("a{}", (n + 1) % size)))),
    );
    let message = org.fault("a5").unwrap().to_string();
    assert!(
        message.contains("a24 -> ... -> a5") && message.len() < 300,
        "{message}"
    );
}
