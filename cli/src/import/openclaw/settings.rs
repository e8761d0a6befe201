//! The settings that an agent has of its own, or from `agents.defaults`.

use serde_json::{Value, json};

use crate::{
    import::{models::Providers, setting::Setting},
    manifest::{self, label},
};

/// `tools` is the agent's, or for the defaults the global block.
pub(super) fn read(own: &mut Setting, tools: Setting, providers: &mut Providers) -> Value {
    let mut model = own.take("model");
    let (primary, fallbacks) = if model.is_object() {
        (
            model.take("primary").text(),
            model.take("fallbacks").texts(),
        )
    } else {
        (model.text(), None)
    };
    let mut chunk = own.take("blockStreamingChunk");
    let mut coalesce = own.take("blockStreamingCoalesce");
    json!({
        "model": primary.map(|model| providers.model(&model)),
        "fallbacks": fallbacks.map(|models| Vec::from_iter(models.iter().map(|model| providers.model(model)))),
        "maxConcurrent": own.take("maxConcurrent").count(1, 64),
        "skills": own.take("skills").texts(),
        "workspace": {"skipBootstrap": own.take("skipBootstrap").flag()},
        "verbose": own.take("verboseDefault").choice(&["off", "on", "full"]).map(|level| level != "off"),
        "adapter": {"timeout": own.take("timeoutSeconds").count(1, 86_400).map(|seconds| format!("{seconds}s"))},
        "blockStreaming": {
            "enabled": own.take("blockStreamingDefault").choice(&["off", "on"]).map(|state| state == "on"),
            "break": own.take("blockStreamingBreak").choice(&["text_end", "message_end"]),
            "minChars": chunk.take("minChars").count(1, 100_000),
            "maxChars": chunk.take("maxChars").count(100, 100_000),
            "coalesceMs": coalesce.take("idleMs").count(0, 10_000),
        },
        "groupChat": group_chat(own.take("groupChat")),
        "heartbeat": heartbeat(own.take("heartbeat")),
        "memory": {"collections": collections(own.take("memorySearch"))},
        "sandbox": sandbox(own.take("sandbox")),
        "tools": policy(tools),
    })
}

pub(super) fn group_chat(mut chat: Setting) -> Value {
    json!({"mentionPatterns": chat.take("mentionPatterns").texts()})
}

pub(super) fn queue(mut queue: Setting) -> Value {
    if queue
        .peek("mode")
        .as_str()
        .is_some_and(|mode| mode.contains("backlog"))
    {
        queue
            .report()
            .note("The queue's mode is steer, which does not also follow up.");
    }
    json!({
        "mode": queue.take("mode").choice(&["collect", "steer", "followup", "interrupt", "queue=steer", "steer-backlog=steer", "steer+backlog=steer"]),
        "debounceMs": queue.take("debounceMs").count(0, 10_000),
        "cap": queue.take("cap").count(1, 1000),
        "drop": queue.take("drop").choice(&["summarize", "old", "new"]),
    })
}

pub(super) fn skills(mut skills: Setting) -> Value {
    let entry = |(name, mut skill): (String, Setting)| {
        let secrets = [
            skill.take("apiKey"),
            skill.take("env"),
            skill.take("config"),
        ];
        secrets.into_iter().for_each(|secret| {
            secret.leave("give it to the agents with pod.env, from a Secret if it is secret; see docs/agents.md")
        });
        (skill.take("enabled").flag() == Some(false))
            .then(|| json!({"name": label(&name, "skill", 64), "enabled": false}))
    };
    Some(Vec::from_iter(
        skills
            .take("entries")
            .entries()
            .into_iter()
            .filter_map(entry),
    ))
    .filter(|skills| !skills.is_empty())
    .into()
}

fn heartbeat(mut beat: Setting) -> Value {
    let is_given = beat.is_given();
    let every = beat.take("every").text().map(|every| match every.trim() {
        every
            if every
                .trim_start_matches('0')
                .chars()
                .all(|c| !c.is_ascii_digit()) =>
        {
            "never".to_owned()
        }
        // A bare number is minutes.
        every if every.ends_with(|c: char| c.is_ascii_digit()) => format!("{every}m"),
        every => every.to_lowercase(),
    });
    let target = beat.take("target").text().filter(|target| target != "none");
    let to = beat.take("to").text();
    if target.is_some() && (to.is_none() || target.as_deref() == Some("last")) {
        beat.report().left(
            &format!("{}.target", beat.path),
            "alerts go to one fixed chat; set heartbeat.target and heartbeat.to",
        );
    }
    let (target, to) = target.filter(|target| target != "last").zip(to).unzip();
    json!({"every": every.or(is_given.then(|| "30m".into())), "target": target, "to": to})
}

/// Another agent's conversations are named here by OpenClaw's id for it.
fn collections(mut search: Setting) -> Option<Vec<Value>> {
    let mut qmd = search.take("qmd");
    let all = qmd
        .take("extraCollections")
        .items()
        .into_iter()
        .chain(search.take("extraPaths").items());
    let collection = |mut entry: Setting| {
        let place = entry.path.clone();
        let report = entry.report().clone();
        let (name, pattern, path) = match entry.is_object() {
            true => (
                entry.take("name").text(),
                entry.take("pattern").text(),
                entry.take("path").text()?,
            ),
            false => (None, None, entry.text()?),
        };
        let parts = Vec::from_iter(path.split('/').filter(|part| !["", "."].contains(part)));
        match parts[..] {
            [.., "agents", owner, "sessions"] => {
                Some(json!({"name": name.unwrap_or(format!("{owner}-sessions")), "agent": owner}))
            }
            [.., last] if !path.starts_with(['/', '~']) && !parts.contains(&"..") => {
                let pattern = pattern.map(|pattern| pattern.trim_start_matches("**/").to_owned());
                Some(
                    json!({"name": name.unwrap_or(last.into()), "path": parts.join("/"), "pattern": pattern}),
                )
            }
            _ => {
                report.left(&place, "an agent reads only its own volume; copy the folder into its workspace, and list that under memory.collections");
                None
            }
        }
    };
    Some(Vec::from_iter(all.filter_map(collection))).filter(|all| !all.is_empty())
}

fn sandbox(mut sandbox: Setting) -> Value {
    let mut docker = sandbox.take("docker");
    let command = docker
        .take("setupCommand")
        .texts()
        .map(|lines| lines.join("\n"));
    if command.as_ref().is_some_and(|command| {
        ["apt", "apk ", "dnf ", "yum ", "sudo "]
            .iter()
            .any(|root| command.contains(root))
    }) {
        docker.report().note(format_args!(
            "{}.setupCommand needs root, which no agent has, so its pod will not start. Put those packages in a pod.image, and take the command out.",
            docker.path
        ));
    }
    json!({
        "mode": sandbox.take("mode").choice(&["off=none", "non-main", "all"]),
        "scope": sandbox.take("scope").choice(&["session", "agent", "shared"]),
        "workspaceAccess": sandbox.take("workspaceAccess").choice(&["none", "ro", "rw"]),
        "network": docker.take("network").text().map(|network| network != "none"),
        "setupCommand": command,
    })
}

fn policy(mut tools: Setting) -> Value {
    let mut exec = tools.take("exec");
    let mut web = tools.take("web");
    let mut deny = tools.take("deny").texts();
    let mut search = web.take("search");
    let mut fetch = web.take("fetch");
    // Cadre has no allowlist of commands and asks nobody, so a shell that was limited is not given at all.
    let limits = [
        exec.take("security").text().filter(|level| level != "full"),
        exec.take("ask").text().filter(|ask| ask != "off"),
    ];
    if limits.iter().any(Option::is_some) {
        exec.report().note(format_args!(
            "{} limited commands, which Cadre cannot, so exec is denied. Allow it again with a sandbox.",
            exec.path
        ));
    }
    let off = [
        (limits.iter().any(Option::is_some), "exec"),
        (search.take("enabled").flag() == Some(false), "web_search"),
        (fetch.take("enabled").flag() == Some(false), "web_fetch"),
    ];
    off.into_iter()
        .filter(|(is_off, _)| *is_off)
        .for_each(|(_, tool)| deny.get_or_insert_default().push(tool.into()));
    let service = search.take("provider").choice(&["brave", "tavily"]);
    let key = search.take("apiKey").secret();
    let service = key.map(|key| {
        let name = manifest::label(&search.path, "search", 63);
        search.report().credential(&name, "apiKey", key);
        json!({"provider": service.unwrap_or("brave"), "secretKeyRef": {"name": name, "key": "apiKey"}})
    });
    json!({
        "profile": tools.take("profile").choice(&["minimal", "coding", "messaging", "full"]),
        "allow": tools.take("allow").texts().filter(|allow| !allow.is_empty()),
        "deny": deny,
        "exec": {"applyPatch": exec.take("applyPatch").take("enabled").flag()},
        "sessions": {"visibility": tools.take("sessions").take("visibility").choice(&["self", "tree", "agent", "all"])},
        "web": {"search": service},
    })
}
