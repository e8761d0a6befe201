//! What to do about each of OpenClaw's settings that is left behind.

/// Each entry lists keys, and the advice for a setting that has one of them on its path. The
/// innermost key that is listed decides.
const ADVICE: [(&[&str], &str); 20] = [
    (
        &["gateway", "discovery", "web", "canvasHost", "ui"],
        "Cadre's gateway is set up by its chart and guarded by RBAC; see docs/install.md",
    ),
    (
        &["auth", "agentDir"],
        "keys are a Provider's credentials, which the commands above set; subscriptions and OAuth \
         are not supported",
    ),
    (
        &["env"],
        "give agents variables with pod.env, and secret ones from a Secret; see docs/agents.md",
    ),
    (
        &["mcp", "mcpServers"],
        "list each under the Agent's mcpServers, with its secrets in a Secret; see docs/tools.md",
    ),
    (
        &["cron"],
        "write each job as a Routine, or ask the agent to add it again",
    ),
    (
        &["hooks"],
        "send such events to an api Channel; see docs/chat.md",
    ),
    (
        &[
            "plugins", "browser", "nodes", "canvas", "media", "tts", "talk", "audio",
        ],
        "Cadre has no such tool; an MCP server may do its job",
    ),
    (
        &["memory", "memorySearch", "qmd"],
        "Cadre searches memory itself; set memory.embeddingModel for hybrid search",
    ),
    (
        &["compaction", "contextPruning", "contextTokens"],
        "Cadre compacts by the model's contextWindow, and needs no setting",
    ),
    (
        &["docker"],
        "the sandbox is inside the agent's pod; set pod.image, pod.env and pod.resources",
    ),
    (
        &["elevated"],
        "list senders under tools.elevated.allowFrom as peer:CHANNEL:ID; see docs/tools.md",
    ),
    (
        &["byProvider", "toolsBySender", "tools"],
        "Cadre's tool policy is the agent's alone, so narrow that, or bind a stricter agent; see \
         docs/tools.md",
    ),
    (
        &["subagents"],
        "the Company's agentToAgent decides who may spawn whom",
    ),
    (
        &["skills", "load", "extraDirs"],
        "put skills in the workspace's skills folder, or in ConfigMaps that the Company lists",
    ),
    (
        &["heartbeat"],
        "Cadre's heartbeat has every, target and to; write the rest in HEARTBEAT.md",
    ),
    (
        &["commands"],
        "each sender who is listed or paired has all commands; see docs/conversations.md",
    ),
    (
        &["logging", "diagnostics", "update"],
        "Cadre logs JSON and serves metrics; see docs/architecture.md",
    ),
    (
        &["systemPrompt", "responsePrefix", "thinkingDefault"],
        "say it in the agent's instructions",
    ),
    (
        &["authDir"],
        "Cadre uses WhatsApp's Cloud API, and not a linked device; see docs/channels/whatsapp.md",
    ),
    (
        &["headers"],
        "add them to the Provider's headers, unless they hold a key",
    ),
];

pub(super) fn on(path: &str) -> &'static str {
    let mut keys = path.rsplit(['.', '[']);
    let known = keys.find_map(|key| ADVICE.iter().find(|(keys, _)| keys.contains(&key)));
    known.map_or(
        "Cadre has no such setting, so check its spelling or do without it",
        |(_, advice)| advice,
    )
}
