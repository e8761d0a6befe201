use IssuePhase::*;
use proptest::{collection::vec, prelude::*};
use serde_json::{Value, json};

use super::*;
use crate::{
    Objects,
    testing::{object, parse, seeded},
};

const AGENTS: [&str; 4] = ["ceo", "cto", "dev", "cfo"];
const PHASES: [IssuePhase; 7] = [
    Backlog, Todo, InProgress, InReview, Done, Blocked, Cancelled,
];

fn view(issues: &[(&str, Value)]) -> CompanyView {
    let managers = [None, Some("ceo"), Some("cto"), Some("ceo")];
    let company = json!({"goals": [{"name": "grow", "title": "Grow"}], "projects": [{"name": "site", "goal": "grow"}]});
    let issue = |(name, spec): &(&str, Value)| {
        let mut spec = spec.clone();
        spec["title"] = json!(name);
        object(name, spec)
    };
    CompanyView::new(Objects {
        company: Some(object("default", company)),
        agents: AGENTS
            .iter()
            .zip(managers)
            .map(|(name, manager)| object(name, json!({"reportsTo": manager})))
            .collect(),
        issues: issues.iter().map(issue).collect(),
        ..Objects::default()
    })
}

fn assigned(spec: &Value) -> Progress {
    let mut progress = Progress::default();
    progress.follow(&parse(spec.clone()));
    progress
}

/// A move that is denied changes nothing.
fn act(
    progress: &mut Progress,
    spec: &Value,
    filed_by: Option<&str>,
    name: &str,
    step: impl Fn(&mut IssueEdit) -> Result<(), Denial>,
) -> bool {
    let view = &view(&[]);
    let spec = &parse(spec.clone());
    let mut copy = progress.clone();
    let allowed = step(&mut IssueEdit {
        view,
        spec,
        filed_by,
        hindrance: None,
        actor: Actor::Agent { name, run: name },
        progress: &mut copy,
    })
    .is_ok();
    if allowed {
        *progress = copy;
    }
    allowed
}

#[test]
fn goals_come_through_projects_and_parents_and_a_cycle_marks_only_its_members() {
    let view = view(&[
        ("top", json!({"project": "site"})),
        ("part", json!({"parent": "top"})),
        ("knot", json!({"parent": "part", "blockedBy": ["part"]})),
        ("self", json!({"parent": "self"})),
    ]);
    assert_eq!(
        ["top", "self"].map(|name| view.goal_of(name).is_some()),
        [true, false]
    );
    assert_eq!(
        ["top", "part", "knot", "self"].map(|name| view.issues.cycle(name).is_some()),
        [false, true, true, true]
    );
}

#[test]
fn work_goes_down_the_line_or_one_step_up_and_only_ones_own_line_cancels() {
    let spec = json!({"title": "t", "assignee": "dev"});
    let hands = |by, to: &str| {
        act(&mut assigned(&spec), &spec, None, by, |issue_edit| {
            issue_edit.hand_to(to)
        })
    };
    assert_eq!(
        [
            hands("dev", "cto"),
            hands("dev", "ceo"),
            hands("dev", "cfo"),
            hands("ceo", "cfo"),
            hands("cfo", "cfo")
        ],
        [true, false, false, true, false]
    );
    let cancels = |filer| {
        act(&mut assigned(&spec), &spec, filer, "dev", |issue_edit| {
            issue_edit.move_to(Cancelled)
        })
    };
    assert_eq!(
        [Some("ceo"), Some("dev"), Some("cfo"), None].map(cancels),
        [true, true, false, false]
    );
}

#[test]
fn a_sync_undoes_no_handover_and_reruns_nothing() {
    let spec = json!({"title": "t", "assignee": "dev", "reviewer": "cfo"});
    let mut progress = assigned(&spec);
    assert!(!act(&mut progress, &spec, None, "dev", |issue_edit| {
        issue_edit.move_to(Done)
    }));
    assert!(act(&mut progress, &spec, None, "dev", |issue_edit| {
        issue_edit
            .check_out(&[Todo])
            .and_then(|()| issue_edit.move_to(Done))
    }));
    progress.follow(&parse(spec.clone()));
    assert_eq!(
        (progress.phase, progress.assignee.as_deref()),
        (InReview, Some("cfo"))
    );
    assert!(!act(&mut progress, &spec, None, "dev", |issue_edit| {
        issue_edit.move_to(Done)
    }));
    assert!(act(&mut progress, &spec, None, "cfo", |issue_edit| {
        issue_edit.move_to(Done)
    }));
    progress.follow(&parse(json!({"title": "t", "assignee": "cto"})));
    assert_eq!(
        (progress.phase, progress.assignee.as_deref()),
        (Done, Some("dev"))
    );
}

#[test]
fn a_managers_answer_unblocks_and_its_silence_goes_to_the_board() {
    let spec = json!({"title": "t", "assignee": "dev"});
    let mut progress = assigned(&spec);
    assert!(act(&mut progress, &spec, None, "dev", |issue_edit| {
        issue_edit.move_to(Blocked)
    }));
    assert_eq!(progress.halt_reason(), None);
    progress.advance(&IssueContext::default(), |_| true);
    assert_eq!(
        (progress.turn.agent.as_str(), progress.halt_reason()),
        ("cto", None)
    );

    let mut silent = progress.clone();
    silent.end_turn(TurnEnd::Replied);
    assert_eq!(silent.halt_reason(), Some("Blocked"));
    for (by, phase) in [("dev", Blocked), ("cfo", Blocked), ("cto", Todo)] {
        assert!(act(&mut progress, &spec, None, by, |issue_edit| issue_edit
            .answer()));
        assert_eq!(progress.phase, phase, "{by}");
    }
}

#[test]
fn a_failed_run_stops_the_work_under_its_own_name_however_often_it_is_tried() {
    let mut progress = assigned(&json!({"title": "t", "assignee": "dev"}));
    for turn in 1..=2 * HOPS {
        progress.advance(&IssueContext::default(), |_| true);
        progress.end_turn(TurnEnd::Failed("ProviderUnavailable"));
        progress.advance(
            &IssueContext {
                timer_due: true,
                ..IssueContext::default()
            },
            |_| true,
        );
        assert_eq!(
            (progress.turn.number, progress.halt_reason()),
            (turn, Some("ProviderUnavailable"))
        );
        progress.retry();
    }
}

#[test]
fn an_issue_gets_no_turn_while_a_sub_agent_works_and_then_one_with_the_report() {
    let mut progress = assigned(&json!({"title": "t", "assignee": "dev"}));
    progress.advance(&IssueContext::default(), |_| true);
    progress.phase = InProgress;
    progress.end_turn(TurnEnd::Replied);
    for _ in 0..10 {
        progress.advance(
            &IssueContext {
                awaits_report: true,
                ..IssueContext::default()
            },
            |_| true,
        );
    }
    assert_eq!((progress.turn.number, progress.halt_reason()), (1, None));
    progress.wake("dev", reasons::SUBAGENT_REPORTED);
    progress.add_report("dev", "first");
    progress.advance(&IssueContext::default(), |_| true);
    assert_eq!(
        (progress.turn.number, progress.turn.reports.clone()),
        (2, vec!["first".to_owned()])
    );
    progress.advance(&IssueContext::default(), |_| true);
    assert!(progress.turn.reports.is_empty());
}

#[test]
fn what_the_board_reviews_its_author_cannot_pass() {
    let spec = json!({"title": "t", "assignee": "ceo"});
    let mut progress = assigned(&spec);
    assert!(act(&mut progress, &spec, None, "ceo", |issue_edit| {
        issue_edit
            .check_out(&[Todo])
            .and_then(|()| issue_edit.move_to(InReview))
    }));
    progress.advance(
        &IssueContext {
            timer_due: true,
            ..IssueContext::default()
        },
        |_| true,
    );
    assert_eq!(
        (progress.turn.number, progress.halt_reason()),
        (0, Some("Review"))
    );
    assert!(!act(&mut progress, &spec, None, "ceo", |issue_edit| {
        issue_edit.move_to(Done)
    }));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, ..seeded() })]

    #[test]
    fn whatever_agents_do_their_turns_come_to_an_end(moves in vec(vec((0..5u8, 0..4usize, 0..7usize), 0..3), 1..6)) {
        let spec = json!({"title": "t", "assignee": "dev", "reviewer": "cto"});
        let mut progress = assigned(&spec);
        for turn in moves.iter().cycle().take(2 * HOPS as usize) {
            let before = progress.turn.number;
            progress.advance(&IssueContext::default(), |_| true);
            if progress.turn.number == before {
                return Ok(());
            }
            prop_assert!(progress.turn.number <= HOPS && !progress.turn.reasons.is_empty());
            let agent = progress.turn.agent.clone();
            act(&mut progress, &spec, Some("ceo"), &agent, |issue_edit| issue_edit.check_out(&[Todo, InProgress]));
            for &(kind, other, phase) in turn {
                let closed = is_closed(progress.phase).then_some(progress.phase);
                act(&mut progress, &spec, Some("ceo"), &agent, |issue_edit| match kind {
                    0 => issue_edit.hand_to(AGENTS[other]),
                    1 => {
                        issue_edit.comment(&format!("@{}", AGENTS[other]));
                        Ok(())
                    }
                    _ => issue_edit.move_to(PHASES[phase]),
                });
                prop_assert!(closed.is_none_or(|phase| phase == progress.phase));
            }
            progress.holder = None;
        }
        prop_assert!(false, "it never ended");
    }
}
