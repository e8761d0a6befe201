//! Reports on the features that an agent can work without. Each condition is present only while the
//! agent has that setting or fault.

use cadre_crds::{Agent, SecretKeyRef};
use cadre_rules::{
    CompanyView,
    secrets::{SecretProblem, TOKEN_KEY},
    settings::Settings,
};
use kube::ResourceExt;

use super::verdict::runtime;
use crate::status::Report;

type Verdict = Result<(), (&'static str, String)>;

pub(super) fn add(
    mut report: Report,
    agent: &Agent,
    view: &CompanyView,
    settings: &Settings,
    check_secret: impl Fn(&str, &SecretKeyRef) -> Result<(), SecretProblem>,
) -> Report {
    let name = agent.name_any();
    let problems = runtime(agent)
        .map(|runtime| runtime.problems.clone())
        .unwrap_or_default();
    let readable = |key: &SecretKeyRef| {
        check_secret(&agent.namespace().unwrap_or_default(), key)
            .map_err(|problem| ((&problem).into(), problem.to_string()))
    };

    let mcp = settings.mcp_servers.iter().try_for_each(|server| -> Verdict {
        let mut key = SecretKeyRef::default();
        key.key = TOKEN_KEY.into();
        server.secret_ref.iter().try_for_each(|secret| {
            readable(&{
                key.name.clone_from(&secret.name);
                key.clone()
            })
        })?;
        let failed = |why| {
            (
                "ConnectionFailed",
                format!(
                    "MCP server {} failed in the last run ({why}); check its url, secretRef or command",
                    server.name
                ),
            )
        };
        problems.get(&format!("mcp/{}", server.name)).map(failed).map_or(Ok(()), Err)
    });

    let refused = Vec::from_iter(
        problems
            .keys()
            .filter_map(|what| what.strip_prefix("tool/")),
    );
    let mcp = mcp.and_then(|()| {
        let message = format!(
            "the model refuses the schema of {}, so it works without; mend the server, or deny that",
            refused.join(", ")
        );
        if refused.is_empty() { Ok(()) } else { Err(("ToolRefused", message)) }
    });

    let mut sources = settings
        .memory
        .collections
        .iter()
        .flatten()
        .filter_map(|collection| collection.agent.as_ref());
    let unshared = |owner| {
        (
            "NotShared",
            format!(
                "agent {owner} does not exist, or its memory.shareWith does not list {name}; add that"
            ),
        )
    };
    let memory = sources
        .find(|owner| !view.shares_memory(owner, &name))
        .map(unshared)
        .map_or(Ok(()), Err)
        .and_then(|()| {
            let Some(reference) = &settings.memory.embedding_model else {
                return Ok(());
            };
            let usable = view.embedding_model(reference).and_then(|model| {
                model
                    .credentials(&name, &check_secret)
                    .and(model.check_priced(&view.limits_on(model.is_shared, &name, None)))
            });
            usable.map_err(|problem| (problem.reason(), problem.to_string()))
        });

    let search = settings
        .tools
        .spec
        .web
        .as_ref()
        .and_then(|web| web.search.as_ref());
    let unread = problems.iter().find(|(what, _)| {
        !what.starts_with("mcp/") && !what.starts_with("tool/") && *what != "volume"
    });
    let full = problems.contains_key("volume").then(|| {
        let message = format!(
            "its volume is full; ask it to delete files, run `cadre workspace rm {name} PATH`, or raise storage.size"
        );
        ("VolumeFull", message)
    });
    let unknown = settings
        .unknown_tools()
        .map(|message| ("UnknownTool", message));
    let files = unread.map(|(what, why)| {
        (
            "Unreadable",
            format!("{what} was left out of the last run ({why}); mend it, and check with `cadre workspace show`"),
        )
    });
    let alerts = settings
        .heartbeat_to
        .as_ref()
        .and_then(|(channel, _)| view.channel(channel, Some(&name)).err());
    for (kind, applies, verdict) in [
        (
            "HeartbeatReady",
            settings.heartbeat_to.is_some(),
            alerts.map_or(Ok(()), |problem| {
                Err(((&problem).into(), problem.to_string()))
            }),
        ),
        ("McpReady", !settings.mcp_servers.is_empty(), mcp),
        (
            "MemoryReady",
            settings.memory.collections.is_some() || settings.memory.embedding_model.is_some(),
            memory,
        ),
        (
            "SearchReady",
            search.is_some(),
            search
                .and_then(|search| search.secret_key_ref.as_ref())
                .map_or(Ok(()), readable),
        ),
        ("ToolsReady", unknown.is_some(), unknown.map_or(Ok(()), Err)),
        ("VolumeReady", full.is_some(), full.map_or(Ok(()), Err)),
        ("WorkspaceReady", files.is_some(), files.map_or(Ok(()), Err)),
    ] {
        report = match verdict {
            _ if !applies => report,
            Ok(()) => report.condition(kind, true, "NoFault", "nothing is known to be wrong"),
            Err((reason, message)) => report.condition(kind, false, reason, message),
        };
    }
    report
}
