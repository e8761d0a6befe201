use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::{
    CompanyView, Objects,
    testing::{object, parse, seeded},
};

/// Bindings are named `b0`, `b1`... so that their order here is their order of precedence.
fn view(company: Value, matches: &[Value], channels: &[Value]) -> CompanyView {
    let binding = |(n, matches)| {
        object(
            &format!("b{n}"),
            json!({"agent": "bound", "match": matches}),
        )
    };
    CompanyView::new(Objects {
        company: Some(object("default", company)),
        agents: vec![object("bound", json!({})), object("main", json!({}))],
        bindings: matches.iter().enumerate().map(binding).collect(),
        channels: channels
            .iter()
            .enumerate()
            .map(|(n, spec)| object(&format!("c{n}"), spec.clone()))
            .collect(),
        ..Objects::default()
    })
}

fn key(session: Value, message: Value) -> String {
    view(json!({"session": session}), &[], &[])
        .route(&parse(message))
        .session_key
}

fn dm(channel: &str, id: &str) -> Value {
    json!({"channel": channel, "peer": {"kind": "direct", "id": id}})
}

#[test]
fn accounts_are_normalised_as_openclaw_does() {
    let cases = [
        (" On Call! ", "on-call"),
        ("", "default"),
        ("***", "default"),
        ("a-", "a-"),
        ("-a-", "a"),
        ("_x", "_x"),
        ("a - b", "a---b"),
        ("가게 1", "1"),
    ];
    for (given, normal) in cases {
        assert_eq!(normal_account(Some(given)), normal, "{given:?}");
    }
    assert_eq!(normal_account(Some(&"a".repeat(70))), "a".repeat(64));
}

#[test]
fn ids_are_trimmed_keep_their_case_and_may_be_numbers() {
    let view = view(
        json!({}),
        &[
            json!({"channel": "x", "peer": {"kind": "direct", "id": " Ab "}}),
            json!({"channel": "x", "guildId": "123456789012345678", "roles": ["31"]}),
        ],
        &[],
    );
    let binding = |message| view.route(&parse(message)).binding;
    assert_eq!(binding(dm(" X", "Ab ")).as_deref(), Some("b0"));
    assert_eq!(binding(dm("x", "ab")), None);
    let numeric = json!({"channel": "x", "guildId": 123456789012345678u64, "memberRoleIds": [31]});
    assert_eq!(binding(numeric).as_deref(), Some("b1"));
}

#[test]
fn priority_decides_inside_a_tier_only() {
    let binding = |name, priority, matches| {
        object(
            name,
            json!({"agent": name, "priority": priority, "match": matches}),
        )
    };
    let view = CompanyView::new(Objects {
        bindings: vec![
            binding("a", 0, json!({"channel": "x"})),
            binding("b", 1, json!({"channel": "x"})),
            binding("c", 9, json!({"channel": "x", "accountId": "*"})),
        ],
        ..Objects::default()
    });
    assert_eq!(view.route(&parse(dm("x", "1"))).agent_id, "b");
}

#[test]
fn the_fallback_is_default_agent_then_main_then_the_ceo_then_the_first() {
    let fallback = |company: Value, agents: &[(&str, Value)]| {
        let agents = agents
            .iter()
            .map(|(name, spec)| object(name, spec.clone()))
            .collect();
        let company = Some(object("default", company));
        CompanyView::new(Objects {
            company,
            agents,
            ..Objects::default()
        })
        .route(&parse(dm("x", "1")))
        .agent_id
    };
    let all = [
        ("a", json!({"state": "terminated"})),
        ("b", json!({})),
        ("z", json!({"role": "CEO"})),
        ("main", json!({})),
    ];
    assert_eq!(fallback(json!({"defaultAgent": "b"}), &all), "b");
    assert_eq!(fallback(json!({}), &all), "main");
    assert_eq!(fallback(json!({}), &all[..3]), "z");
    assert_eq!(fallback(json!({}), &all[..2]), "b");
}

#[test]
fn a_missing_agent_or_unmatched_hold_gives_the_message_to_nobody() {
    let bindings = vec![object(
        "b",
        json!({"agent": "gone", "match": {"channel": "x"}}),
    )];
    let lost = CompanyView::new(Objects {
        bindings,
        agents: vec![object("main", json!({}))],
        ..Objects::default()
    });
    assert_eq!(
        lost.route(&parse(dm("x", "1"))).held.unwrap(),
        "agent gone does not exist"
    );

    let vip = json!({"channel": "api", "peer": {"kind": "dm", "id": "vip"}});
    let strict = view(
        json!({}),
        &[vip],
        &[json!({"type": "api", "unmatched": "hold"})],
    );
    assert!(
        strict
            .route(&parse(dm("api", "other")))
            .held
            .unwrap()
            .contains("unmatched: hold")
    );
    assert_eq!(strict.route(&parse(dm("api", "vip"))).held, None);
}

#[test]
fn an_account_that_admits_anyone_keeps_senders_apart_unless_told_otherwise() {
    let route = |company| {
        view(company, &[], &[json!({"type": "api"})]).route(&parse(dm("api", "Sam/+1:x")))
    };
    assert_eq!(
        route(json!({})).session_key,
        "agent:main:api:default:direct:Sam/+1:x"
    );
    assert_eq!(route(json!({})).party.audience(), Audience::Stranger);
    assert_eq!(
        route(json!({"session": {"dmScope": "main"}})).session_key,
        "agent:main:main"
    );
}

#[test]
fn keys_cover_blank_ids_threads_and_the_main_key() {
    assert_eq!(
        key(
            json!({}),
            json!({"channel": "x", "peer": {"kind": "group", "id": " "}})
        ),
        "agent:main:x:group:unknown"
    );
    assert_eq!(
        key(
            json!({"dmScope": "per-peer", "mainKey": " Inbox "}),
            dm("x", "")
        ),
        "agent:main:inbox"
    );
    let thread =
        json!({"channel": "slack", "peer": {"kind": "channel", "id": "C1"}, "threadId": "17.2"});
    assert_eq!(
        key(json!({}), thread),
        "agent:main:slack:channel:C1:thread:17.2"
    );
}

#[test]
fn the_first_identity_link_wins_and_only_in_direct_chats() {
    let session = json!({"dmScope": "per-peer", "identityLinks": [
        {"name": "Sam", "ids": [" u1 "]}, {"name": "kim", "ids": ["SLACK:u1", "slack:u2"]}]});
    assert_eq!(
        key(session.clone(), dm("slack", "U1")),
        "agent:main:direct:sam"
    );
    assert_eq!(
        key(session.clone(), dm("slack", "U2")),
        "agent:main:direct:kim"
    );
    assert_eq!(
        key(session.clone(), dm("irc", "U2")),
        "agent:main:direct:U2"
    );
    assert_eq!(
        key(session.clone(), dm("irc", "sam")),
        "agent:main:direct:sam:unlinked"
    );
    assert_eq!(
        key(
            session,
            json!({"channel": "x", "peer": {"kind": "group", "id": "u1"}})
        ),
        "agent:main:x:group:u1"
    );
}

#[test]
fn callers_cannot_spell_each_others_keys() {
    assert_ne!(
        caller_session_key("a", "x:y", "z"),
        caller_session_key("a", "x", "y:z")
    );
    assert_ne!(
        caller_session_key("a", "x:y", "z"),
        caller_session_key("a", "x%3Ay", "z")
    );
}

#[test]
fn a_binding_that_leaves_out_the_account_is_told_which_exist() {
    let matches = [
        json!({"channel": "api"}),
        json!({"channel": "api", "accountId": "*"}),
        json!({"channel": "apl"}),
    ];
    let view = view(
        json!({}),
        &matches,
        &[json!({"type": "api", "accountId": "Shop"})],
    );
    let problem = |n: usize| {
        view.judge_binding(&object("b", json!({"agent": "bound", "match": matches[n]})))
            .problem
    };
    assert!(problem(0).unwrap().to_string().ends_with("one of: shop"));
    assert_eq!(problem(1), None);
    assert!(
        problem(2)
            .unwrap()
            .to_string()
            .starts_with("no Channel has type apl")
    );
}

fn maybe(values: &'static [&'static str]) -> impl Strategy<Value = Option<&'static str>> {
    prop::option::weighted(0.4, prop::sample::select(values))
}

fn peers(ids: &'static [&'static str]) -> impl Strategy<Value = Value> {
    let kind = prop::sample::select(&["direct", "group", "channel"][..]);
    (kind, maybe(ids))
        .prop_map(|(kind, id)| id.map_or(Value::Null, |id| json!({"kind": kind, "id": id})))
}

fn roles() -> impl Strategy<Value = Vec<&'static str>> {
    prop::sample::subsequence(&["r", "s"][..], 0..=2)
}

fn matches() -> impl Strategy<Value = Value> {
    (maybe(&["*", "a"]), peers(&["*", "1", "2"]), maybe(&["g"]), maybe(&["t"]), roles()).prop_map(
        |(account, peer, guild, team, roles)| {
            json!({"channel": "x", "accountId": account, "peer": peer, "guildId": guild, "teamId": team, "roles": roles})
        },
    )
}

fn messages() -> impl Strategy<Value = Value> {
    (
        maybe(&["a", "b"]),
        peers(&["1", "2"]),
        peers(&["1"]),
        maybe(&["g", "h"]),
        maybe(&["t"]),
        roles(),
    )
        .prop_map(|(account, peer, parent, guild, team, roles)| {
            json!({"channel": "x", "accountId": account, "peer": peer, "parentPeer": parent,
                   "guildId": guild, "teamId": team, "memberRoleIds": roles})
        })
}

/// Returns the tier at which one Binding takes a message, straight from the table and with no
/// index.
fn naive_tier(rule: &Value, message: &Value) -> Option<Tier> {
    let account = |of: &Value| of["accountId"].as_str().unwrap_or("default").to_owned();
    let field = |name: &str| rule[name].is_null() || rule[name] == message[name];
    let roles = rule["roles"].as_array().unwrap();
    let has_role = roles
        .iter()
        .any(|role| message["memberRoleIds"].as_array().unwrap().contains(role));
    if !((account(rule) == "*" || account(rule) == account(message))
        && field("guildId")
        && field("teamId")
        && (roles.is_empty() || has_role))
    {
        return None;
    }
    let peer = &rule["peer"];
    let kind_fits = |other: &Value| {
        !other.is_null() && (other["kind"] == "direct") == (peer["kind"] == "direct")
    };
    let same = |other: &Value| kind_fits(other) && other["id"] == peer["id"];
    match () {
        _ if peer["id"] == "*" => kind_fits(&message["peer"]).then_some(Tier::AnyPeer),
        _ if !peer.is_null() && same(&message["peer"]) => Some(Tier::Peer),
        _ if !peer.is_null() => same(&message["parentPeer"]).then_some(Tier::ParentPeer),
        _ if !rule["guildId"].is_null() && !roles.is_empty() => Some(Tier::GuildRoles),
        _ if !rule["guildId"].is_null() => Some(Tier::Guild),
        _ if !rule["teamId"].is_null() => Some(Tier::Team),
        _ if account(rule) == "*" => Some(Tier::Channel),
        _ => Some(Tier::Account),
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_index_agrees_with_a_scan_and_a_shadowed_binding_never_wins(
        rules in prop::collection::vec(matches(), 0..10),
        message in messages(),
    ) {
        let view = view(json!({}), &rules, &[]);
        let route = view.route(&parse(message.clone()));
        let best = rules.iter().enumerate().filter_map(|(n, rule)| Some((naive_tier(rule, &message)?, n))).min();
        prop_assert_eq!(route.matched_by, best.map_or(Tier::Default, |(tier, _)| tier));
        prop_assert_eq!(route.binding, best.map(|(_, n)| format!("b{n}")));
        if let Some((_, n)) = best {
            let winner = object(&format!("b{n}"), json!({"agent": "bound", "match": rules[n]}));
            prop_assert_eq!(view.judge_binding(&winner).shadowed_by, None);
        }
    }
}
