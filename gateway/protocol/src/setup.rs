//! The settings that the built-in agent gets with each run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Setup {
    pub skip_bootstrap: bool,
    /// Whether to ask for new messages after each tool call.
    pub steer: bool,
    pub verbose: bool,
    pub blocks: Option<Blocks>,
    /// `None` if this session is not sandboxed.
    pub sandbox: Option<Sandbox>,
    /// Hosts that may be fetched although they are not public.
    pub allowed_hosts: Vec<String>,
    pub collections: Vec<Collection>,
    pub embedding: Option<Embedding>,
    pub memory_flush: bool,
    pub skills: Skills,
    pub mcp: Mcp,
    /// In the company's time zone.
    pub today: String,
    pub yesterday: String,
    /// The company's, such as `Asia/Seoul`.
    pub time_zone: String,
    pub utc_offset_seconds: i32,
    /// Whether the company lets it message any other agent.
    pub reaches_agents: bool,
    /// Whether it may write on any chat platform.
    pub reaches_chats: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Blocks {
    pub at_message_end: bool,
    pub min_chars: usize,
    pub max_chars: usize,
    pub coalesce_ms: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sandbox {
    pub per_session: bool,
    pub reads_workspace: bool,
    pub writes_workspace: bool,
    pub network: bool,
    /// Whether this sender may have commands run outside it, and has asked for that.
    pub may_elevate: bool,
    pub elevated: bool,
}

/// A folder of the workspace, or an agent's conversations that the gateway will give out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Collection {
    pub name: String,
    pub path: Option<String>,
    pub pattern: String,
    pub agent: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Embedding {
    pub reference: String,
    /// Where to post, on the gateway.
    pub path: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Skills {
    /// `None` is all.
    pub allowed: Option<Vec<String>>,
    pub entries: BTreeMap<String, SkillEntry>,
    /// What `requires.config` is looked up in.
    pub config: serde_json::Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SkillEntry {
    /// Empty if its ConfigMap cannot be read.
    pub files: Option<BTreeMap<String, String>>,
    pub disabled: bool,
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Mcp {
    pub servers: Vec<McpServer>,
    /// Lower-case patterns.
    pub allow: Vec<String>,
    pub deny: Vec<String>,
    /// For a stranger's run, the patterns that a tool must fit one of as well.
    pub granted: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct McpServer {
    pub name: String,
    /// With none, the gateway relays to it.
    pub command: Vec<String>,
    /// Changes when its address does.
    pub version: String,
}

impl Mcp {
    /// The name that a model gets for a server's tool, if the policy lets it have that.
    pub fn permitted(&self, server: &str, tool: &str) -> Option<String> {
        let name = format!("{server}__{tool}")
            .replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let fits = |patterns: &[String]| {
            patterns
                .iter()
                .any(|pattern| WildMatch::new(pattern).matches(&name.to_lowercase()))
        };
        let is_granted = self.granted.as_deref().is_none_or(fits);
        (is_granted && fits(&self.allow) && !fits(&self.deny)).then(|| format!("{name:.64}"))
    }
}

/// What an agent has found on its volume, sent after each run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Findings {
    /// Whether `HEARTBEAT.md` has a task.
    pub has_tasks: bool,
    /// What it could not use, and one word for why.
    pub problems: BTreeMap<String, String>,
}

/// Whether a `HEARTBEAT.md` has more than blank lines, headings, comments and empty bullets.
pub fn has_tasks(text: &str) -> bool {
    let mut parts = text.trim_start_matches('\u{feff}').split("<!--");
    let first = parts.next().unwrap_or_default();
    let visible: String = [first]
        .into_iter()
        .chain(parts.filter_map(|part| Some(part.split_once("-->")?.1)))
        .collect();
    let is_heading = |line: &str| {
        line.starts_with('#')
            && line
                .trim_start_matches('#')
                .chars()
                .next()
                .is_none_or(char::is_whitespace)
    };
    visible
        .lines()
        .map(str::trim)
        .any(|line| !is_heading(line) && line.replace("[x]", "").contains(char::is_alphanumeric))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checklist_with_nothing_on_it_has_no_task() {
        assert!(!has_tasks(
            "\u{feff}# Tasks\r\n\r\n- [ ]\r\n* [x]\r\n<!-- Add\nthem here -->\r\n---\n"
        ));
        assert!(
            ["- 메일 확인", "#ops: check the queue", "<!-- a --> b"].map(has_tasks) == [true; 3]
        );
    }
}
