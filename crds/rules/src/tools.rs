//! Which tools an agent may use.

use cadre_crds::{ToolProfile, Tools};
use wildmatch::WildMatch;

/// Each built-in tool, and the other names that a policy may call it by.
const CATALOGUE: &[(&str, &[&str])] = &[
    ("read", &["group:fs"]),
    ("write", &["group:fs"]),
    ("edit", &["group:fs"]),
    ("apply_patch", &["group:fs", "write"]),
    ("exec", &["group:runtime", "bash"]),
    ("process", &["group:runtime"]),
    ("web_fetch", &["group:web"]),
    ("web_search", &["group:web"]),
    ("memory_search", &["group:memory"]),
    ("memory_get", &["group:memory"]),
    ("message", &["group:messaging"]),
    ("cron", &["group:automation"]),
    ("session_status", &["group:sessions"]),
    ("sessions_list", &["group:sessions"]),
    ("sessions_history", &["group:sessions"]),
    ("sessions_send", &["group:sessions"]),
    ("sessions_spawn", &["group:sessions"]),
];

const COMPANY_TOOLS: [&str; 9] = [
    "org_chart",
    "issue_list",
    "issue_get",
    "issue_create",
    "issue_update",
    "issue_plan",
    "ask_board",
    "request_approval",
    "costs",
];

fn entries(list: &[String]) -> impl Iterator<Item = String> {
    list.iter().map(|entry| entry.trim().to_lowercase())
}

fn listed(list: &[String], tool: &str, aliases: &[&str]) -> bool {
    entries(list).any(|entry| aliases.contains(&entry.as_str()) || WildMatch::new(&entry).matches(tool))
}

/// The built-in tools that both lists name.
pub fn in_both(one: &[String], other: &[String]) -> Vec<&'static str> {
    let both = CATALOGUE.iter().filter(|(tool, aliases)| listed(one, tool, aliases) && listed(other, tool, aliases));
    both.map(|(tool, _)| *tool).collect()
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolPolicy {
    /// All layers merged, with `deny` accumulated.
    pub spec: Tools,
    pub(crate) network: bool,
}

impl ToolPolicy {
    fn profile(&self) -> ToolProfile {
        self.spec.profile.unwrap_or_default()
    }

    fn allows(&self, tool: &str, aliases: &[&str]) -> bool {
        self.spec.allow.as_ref().is_none_or(|allow| allow.is_empty() || listed(allow, tool, aliases))
    }

    fn denies(&self, tool: &str, aliases: &[&str]) -> bool {
        self.spec.deny.as_ref().is_some_and(|deny| listed(deny, tool, aliases))
    }

    fn is_broad(&self) -> bool {
        matches!(self.profile(), ToolProfile::Full | ToolProfile::Coding)
    }

    /// The tools for Issues and Approvals. A run `at_work` cannot end well without them, so there
    /// only `deny` applies.
    pub fn company_tools(&self, at_work: bool) -> Vec<&'static str> {
        let group = &["group:company"];
        let passes =
            |tool: &&str| (at_work || (self.is_broad() && self.allows(tool, group))) && !self.denies(tool, group);
        COMPANY_TOOLS.into_iter().filter(passes).collect()
    }

    /// The tools that pass the profile, `allow` and `deny`, and have what they need.
    pub fn permitted(&self) -> Vec<&'static str> {
        let in_profile = |tool: &str| match self.profile() {
            ToolProfile::Full => true,
            ToolProfile::Coding => tool != "message",
            ToolProfile::Messaging => tool == "message" || (tool.starts_with("session") && tool != "sessions_spawn"),
            _ => tool == "session_status",
        };
        let is_set_up = |tool: &str| match tool {
            "apply_patch" => self.spec.exec.as_ref().is_some_and(|exec| exec.apply_patch == Some(true)),
            "web_search" => self.network && self.spec.web.as_ref().is_some_and(|web| web.search.is_some()),
            "web_fetch" => self.network,
            _ => true,
        };
        let passes = |(tool, aliases): &&(&str, &[&str])| {
            let aliases = [aliases, &["group:openclaw"][..]].concat();
            in_profile(tool) && is_set_up(tool) && self.allows(tool, &aliases) && !self.denies(tool, &aliases)
        };
        let mut tools = Vec::from_iter(CATALOGUE.iter().filter(passes).map(|(tool, _)| *tool));
        let has_shell = tools.contains(&"exec");
        tools.retain(|tool| has_shell || *tool != "process");
        tools
    }

    /// The patterns that an MCP tool's name must fit one of, and those that it must fit none of.
    pub fn for_mcp(&self) -> [Vec<String>; 2] {
        let patterns = |list: &Option<Vec<String>>| {
            Vec::from_iter(
                entries(list.as_deref().unwrap_or_default())
                    .map(|entry| if entry == "group:mcp" { "*".into() } else { entry }),
            )
        };
        let allow = Some(patterns(&self.spec.allow)).filter(|allow| !allow.is_empty()).unwrap_or(vec!["*".into()]);
        [if self.is_broad() { allow } else { Vec::new() }, patterns(&self.spec.deny)]
    }

    pub fn may_elevate(&self, sender: &str) -> bool {
        let elevated = self.spec.elevated.as_ref().filter(|elevated| elevated.enabled == Some(true));
        elevated
            .into_iter()
            .flat_map(|elevated| elevated.allow_from.iter().flatten())
            .any(|entry| WildMatch::new(entry.trim()).matches(sender))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::parse;

    fn permitted(spec: Value) -> String {
        ToolPolicy { spec: parse(spec), network: true }.permitted().join(" ")
    }

    #[test]
    fn each_layer_only_narrows() {
        let patching = json!({"applyPatch": true});
        for (spec, expected) in [
            (
                json!({"profile": "coding", "allow": ["group:fs", "message"], "deny": ["WRITE"], "exec": patching}),
                "read edit",
            ),
            (json!({"allow": ["write"], "exec": patching}), "write apply_patch"),
            (json!({"allow": ["apply_patch", "group:web"]}), "web_fetch"),
            (json!({"allow": ["e*", "process"], "deny": [" bash "]}), "edit"),
            (json!({"allow": ["read"], "deny": ["*"]}), ""),
            (json!({"profile": "minimal", "allow": ["exec"]}), ""),
            (json!({"profile": "minimal"}), "session_status"),
            (json!({"profile": "messaging"}), "message session_status sessions_list sessions_history sessions_send"),
        ] {
            assert_eq!(permitted(spec), expected);
        }
    }
}
