//! Bindings, sessions, broadcasts, and who may talk to whom.

use serde_json::{Map, Value, json};

use super::agents::Roster;
use crate::{
    import::{report::Report, setting::Setting},
    manifest,
};

/// Cadre's name for a channel.
pub(super) fn channel_type(name: &str) -> String {
    Some(name.trim().to_lowercase())
        .filter(|name| name != "bluebubbles")
        .unwrap_or("imessage".into())
}

/// Within a tier the order in the file decides, so it becomes a falling priority.
pub(super) fn bindings(all: Vec<Setting>, roster: &Roster) -> Vec<Value> {
    let count = all.len();
    let mut specs = Vec::new();
    for (place, mut binding) in all.into_iter().enumerate() {
        if binding
            .take("type")
            .text()
            .is_some_and(|kind| kind != "route")
        {
            binding.leave("Cadre has no ACP sessions; give an agent the claude or codex adapter, and bind that");
            continue;
        }
        binding.take("comment").ignore();
        let id = binding.take("agentId").text().unwrap_or_default();
        let mut on = binding.take("match");
        let channel = on.take("channel").text();
        let mut peer = on.take("peer");
        let has_peer = peer.is_given();
        let kind = peer
            .take("kind")
            .text()
            .map(|kind| kind.trim().to_lowercase());
        let peer_id = peer.take("id").text();
        let peer = kind
            .filter(|kind| ["direct", "dm", "group", "channel"].contains(&&**kind))
            .zip(peer_id);
        let Some(channel) = channel
            .filter(|_| has_peer == peer.is_some())
            .map(|channel| channel_type(&channel))
        else {
            on.ignore();
            binding.report().left(
                &binding.path,
                "it has no channel, or a peer with a blank id or an unknown kind, so it never matched; fix or drop it",
            );
            continue;
        };
        let agent = roster.name_of(&id).unwrap_or_else(|| {
            binding.report().note(format_args!(
                "{} names the agent {id:?}, which is not in the list. As in OpenClaw, it goes to {}.",
                binding.path, roster.default
            ));
            &roster.default
        });
        let matches = json!({
            "channel": channel, "accountId": on.take("accountId").text(), "peer": peer.map(|(kind, id)| json!({"kind": kind, "id": id})),
            "guildId": on.take("guildId").text(), "roles": on.take("roles").texts().filter(|roles| !roles.is_empty()), "teamId": on.take("teamId").text(),
        });
        specs.push((
            format!("{agent}-{channel}"),
            json!({"agent": agent, "priority": count - place, "match": matches}),
        ));
    }
    let (names, specs): (Vec<_>, Vec<_>) = specs.into_iter().unzip();
    manifest::labels(&names, "binding", 63)
        .iter()
        .zip(specs)
        .map(|(name, spec)| manifest::of("Binding", name, spec))
        .collect()
}

fn reset(mut policy: Setting) -> Value {
    json!({
        "mode": policy.take("mode").choice(&["daily", "idle", "none"]),
        "atHour": policy.take("atHour").count(0, 23),
        "idleMinutes": policy.take("idleMinutes").count(0, 5_256_000),
    })
}

pub(super) fn session(mut session: Setting, is_current: bool) -> Value {
    let link = |(name, ids): (String, Setting)| {
        Some(
            json!({"name": Some(name).filter(|name| !name.trim().is_empty())?, "ids": ids.texts()?}),
        )
    };
    let links = Vec::from_iter(
        session
            .take("identityLinks")
            .entries()
            .into_iter()
            .filter_map(link),
    );
    let by_channel = session
        .take("resetByChannel")
        .entries()
        .into_iter()
        .map(|(name, policy)| (channel_type(&name), reset(policy)));
    let by_channel = Map::from_iter(by_channel);
    let mut by_type = session.take("resetByType");
    let idle = session.take("idleMinutes").count(0, 5_256_000);
    let mut usual = manifest::given(reset(session.take("reset")));
    if usual.is_null() {
        // Sessions reset daily by default only in the older generation.
        usual = json!({"mode": idle.map(|_| "idle").or(is_current.then_some("none")), "idleMinutes": idle});
    }
    json!({
        "dmScope": session.take("dmScope").choice(&["main", "per-peer", "per-channel-peer", "per-account-channel-peer"]),
        "mainKey": session.take("mainKey").text(),
        "identityLinks": Some(links).filter(|links| !links.is_empty()),
        "reset": usual,
        "resetByType": {"direct": reset(by_type.take("direct").or(by_type.take("dm"))), "group": reset(by_type.take("group")), "thread": reset(by_type.take("thread"))},
        "resetByChannel": by_channel,
    })
}

/// OpenClaw puts all direct chats in one session. That carries over, unless anyone at all could then read it.
pub(super) fn usual_dm_scope(channels: &[Value], report: &Report) -> Option<&'static str> {
    let admits_anyone = |channel: &Value| {
        let allow_from = channel["spec"]["allowFrom"].as_array();
        channel["spec"]["dmPolicy"] == "open"
            || allow_from.is_some_and(|entries| entries.contains(&json!("*")))
    };
    if channels.iter().any(admits_anyone) {
        report
            .note("A Channel admits anyone, so only owners' direct chats share the main session.");
        return None;
    }
    if !channels.is_empty() {
        report.note(
            "All direct chats share one session, as in OpenClaw. Take session.dmScope out to give everyone but the \
             owners a session of their own.",
        );
    }
    Some("main")
}

pub(super) fn agent_to_agent(mut rule: Setting, roster: &Roster, is_current: bool) -> Value {
    let enabled = rule.take("enabled").flag();
    let allow = rule.take("allow").texts().filter(|allow| !allow.is_empty());
    if is_current && enabled.is_none() {
        rule.report()
            .note("Agents may not message each other until the Company's agentToAgent is enabled.");
    }
    let names = |entry: &String| {
        roster
            .name_of(entry)
            .filter(|_| !entry.contains('*'))
            .map_or_else(|| roster.matching(entry), |name| vec![name.into()])
    };
    // An empty list is everyone there, and nobody here.
    let allow =
        allow.map(|allow| std::collections::BTreeSet::from_iter(allow.iter().flat_map(names)));
    json!({"enabled": enabled, "allow": allow.or((enabled == Some(true)).then(|| ["*".into()].into()))})
}

pub(super) fn broadcast(mut broadcast: Setting, roster: &Roster) -> Value {
    let strategy = broadcast
        .take("strategy")
        .choice(&["parallel", "sequential"]);
    let report = broadcast.report().clone();
    let group = |(key, ids): (String, Setting)| {
        let path = ids.path.clone();
        let ids = ids.texts()?;
        let mut agents = Vec::new();
        for id in &ids {
            match roster.name_of(id) {
                Some(name) if !agents.contains(&name) => agents.push(name),
                Some(_) => (),
                None => report.note(format_args!(
                    "{path} no longer has the agent {id:?}, which is not in the list."
                )),
            }
        }
        let named = key
            .split_once(':')
            .filter(|(channel, _)| channel.chars().all(|c| c.is_ascii_alphabetic() || c == '-'));
        let (channel, peer) = named.unwrap_or(("whatsapp", &key));
        (!agents.is_empty())
            .then(|| json!({"channel": channel_type(channel), "peerId": peer, "agents": agents, "strategy": strategy}))
    };
    Some(Vec::from_iter(
        broadcast.entries().into_iter().filter_map(group),
    ))
    .filter(|all| !all.is_empty())
    .into()
}
