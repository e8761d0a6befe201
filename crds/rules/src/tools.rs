//! Which tools an agent may use.

use cadre_crds::{ToolProfile, Tools};
use cadre_protocol::Mcp;
use wildmatch::WildMatch;

use crate::trust::Audience;

/// In `tools.strangers`, this gives programs the environment of the pod.
const POD_ENV: &str = "pod.env";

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
    entries(list)
        .any(|entry| aliases.contains(&entry.as_str()) || WildMatch::new(&entry).matches(tool))
}

/// The built-in tools that both lists name.
pub fn in_both(one: &[String], other: &[String]) -> Vec<&'static str> {
    let both = CATALOGUE
        .iter()
        .filter(|(tool, aliases)| listed(one, tool, aliases) && listed(other, tool, aliases));
    both.map(|(tool, _)| *tool).collect()
}

/// Whether a pattern can match a tool of this MCP server.
pub fn may_name_tool_of(pattern: &str, server: &str) -> bool {
    let start = format!("{server}__");
    match pattern.split_once(['*', '?']) {
        Some((literal, _)) => literal.starts_with(&start) || start.starts_with(literal),
        None => pattern.starts_with(&start),
    }
}

/// A run, as far as that decides which tools it has.
#[derive(Clone, Copy)]
pub struct RunKind {
    pub audience: Audience,
    /// Cadre woke the agent for an Issue, an Approval or a Routine.
    pub is_work: bool,
    /// The agent has a role, so it is no standalone assistant.
    pub has_role: bool,
    pub is_subagent: bool,
    pub is_sandboxed: bool,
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
        self.spec
            .allow
            .as_ref()
            .is_none_or(|allow| allow.is_empty() || listed(allow, tool, aliases))
    }

    fn denies(&self, tool: &str, aliases: &[&str]) -> bool {
        self.spec
            .deny
            .as_ref()
            .is_some_and(|deny| listed(deny, tool, aliases))
    }

    fn is_broad(&self) -> bool {
        matches!(self.profile(), ToolProfile::Full | ToolProfile::Coding)
    }

    /// The tools for Issues and Approvals. A run `at_work` cannot end well without them, so there
    /// only `deny` applies.
    pub fn company_tools(&self, at_work: bool) -> Vec<&'static str> {
        let group = &["group:company"];
        let passes = |tool: &&str| {
            (at_work || (self.is_broad() && self.allows(tool, group))) && !self.denies(tool, group)
        };
        COMPANY_TOOLS.into_iter().filter(passes).collect()
    }

    /// The tools that pass the profile, `allow` and `deny`, and have what they need.
    pub fn permitted(&self) -> Vec<&'static str> {
        let in_profile = |tool: &str| match self.profile() {
            ToolProfile::Full => true,
            ToolProfile::Coding => tool != "message",
            ToolProfile::Messaging => {
                tool == "message" || (tool.starts_with("session") && tool != "sessions_spawn")
            }
            _ => tool == "session_status",
        };
        let is_set_up = |tool: &str| match tool {
            "apply_patch" => self
                .spec
                .exec
                .as_ref()
                .is_some_and(|exec| exec.apply_patch == Some(true)),
            "web_search" => {
                self.network
                    && self
                        .spec
                        .web
                        .as_ref()
                        .is_some_and(|web| web.search.is_some())
            }
            "web_fetch" => self.network,
            _ => true,
        };
        let passes = |(tool, aliases): &&(&str, &[&str])| {
            let aliases = [aliases, &["group:openclaw"][..]].concat();
            in_profile(tool)
                && is_set_up(tool)
                && self.allows(tool, &aliases)
                && !self.denies(tool, &aliases)
        };
        let mut tools = Vec::from_iter(CATALOGUE.iter().filter(passes).map(|(tool, _)| *tool));
        let has_shell = tools.contains(&"exec");
        tools.retain(|tool| has_shell || *tool != "process");
        tools
    }

    /// Whether `tools.strangers` names a built-in tool.
    pub fn grants_strangers(&self, tool: &str) -> bool {
        let aliases = CATALOGUE
            .iter()
            .find(|(name, _)| *name == tool)
            .map_or(&[][..], |(_, aliases)| aliases);
        listed(
            self.spec.strangers.as_deref().unwrap_or_default(),
            tool,
            aliases,
        )
    }

    /// No pattern gives this, so that it is never granted in passing.
    pub fn gives_strangers_pod_env(&self) -> bool {
        entries(self.spec.strangers.as_deref().unwrap_or_default()).any(|entry| entry == POD_ENV)
    }

    /// The tools of one run. The model is offered these, and the gateway's routes allow no more.
    pub fn of_run(&self, run: RunKind) -> Vec<&'static str> {
        let mut tools = self.permitted();
        tools.retain(|tool| match *tool {
            "cron" => !run.is_subagent && !run.is_sandboxed,
            tool => !(run.is_subagent && (tool.starts_with("sessions_") || tool == "message")),
        });
        if run.audience == Audience::Stranger {
            tools.retain(|tool| *tool == "read" || self.grants_strangers(tool));
        }
        // An Issue is an owner's work, so nobody else may file or change one.
        if run.audience == Audience::Owner && (run.is_work || (run.has_role && !run.is_subagent)) {
            tools.extend(self.company_tools(run.is_work));
        }
        tools
    }

    /// The patterns of MCP tools, with no server yet.
    pub fn for_mcp(&self, audience: Audience) -> Mcp {
        let patterns = |list: &Option<Vec<String>>| {
            let entries = entries(list.as_deref().unwrap_or_default());
            Vec::from_iter(entries.map(|entry| {
                if entry == "group:mcp" {
                    "*".into()
                } else {
                    entry
                }
            }))
        };
        let allow = Some(patterns(&self.spec.allow))
            .filter(|allow| !allow.is_empty())
            .unwrap_or(vec!["*".into()]);
        Mcp {
            servers: Vec::new(),
            allow: if self.is_broad() { allow } else { Vec::new() },
            deny: patterns(&self.spec.deny),
            granted: (audience == Audience::Stranger).then(|| patterns(&self.spec.strangers)),
        }
    }

    /// The entries that name no tool and no group, each after the name of its list.
    pub fn unknown_entries(&self, mcp_servers: &[&str]) -> Vec<String> {
        let is_known = |entry: &String| {
            let one = std::slice::from_ref(entry);
            ["group:company", "group:mcp", "group:openclaw"].contains(&entry.as_str())
                || CATALOGUE.iter().any(|(tool, aliases)| listed(one, tool, aliases))
                || COMPANY_TOOLS.iter().any(|tool| listed(one, tool, &[]))
                // A Company's list may name a server that only some agents have.
                || entry.contains("__")
                || mcp_servers.iter().any(|server| may_name_tool_of(entry, server))
        };
        let Tools {
            allow,
            deny,
            strangers,
            ..
        } = &self.spec;
        let mut unknown = Vec::new();
        for (field, list) in [("allow", allow), ("deny", deny), ("strangers", strangers)] {
            let entries = entries(list.as_deref().unwrap_or_default());
            let wrong = entries.filter(|entry| {
                !is_known(entry) && (field, entry.as_str()) != ("strangers", POD_ENV)
            });
            unknown.extend(wrong.map(|entry| format!("tools.{field}: {entry}")));
        }
        unknown
    }

    pub fn may_elevate(&self, sender: &str) -> bool {
        let elevated = self
            .spec
            .elevated
            .as_ref()
            .filter(|elevated| elevated.enabled == Some(true));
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
        ToolPolicy {
            spec: parse(spec),
            network: true,
        }
        .permitted()
        .join(" ")
    }

    #[test]
    fn a_stranger_gets_only_what_is_granted_and_only_an_owner_runs_the_company() {
        let tools = |spec: Value, audience| {
            let run = RunKind {
                audience,
                is_work: false,
                has_role: true,
                is_subagent: false,
                is_sandboxed: false,
            };
            ToolPolicy {
                spec: parse(spec),
                network: true,
            }
            .of_run(run)
        };
        assert_eq!(tools(json!({}), Audience::Stranger), ["read"]);
        let granted = json!({"strangers": ["group:web", "bash", "issue_create"], "deny": ["exec"]});
        assert_eq!(tools(granted, Audience::Stranger), ["read", "web_fetch"]);
        let member = tools(json!({}), Audience::Member);
        assert!(
            member.contains(&"exec")
                && member.contains(&"cron")
                && !member.contains(&"issue_create")
        );
        assert!(tools(json!({}), Audience::Owner).contains(&"issue_create"));
        assert!(
            !ToolPolicy {
                spec: parse(json!({"strangers": ["*"]})),
                network: true
            }
            .gives_strangers_pod_env()
        );
    }

    #[test]
    fn an_entry_that_names_no_tool_is_found() {
        let spec = json!({"allow": ["doc*", "crm*", "crm__x", "group:fs", "issue_*"], "deny": ["exec.", "BASH"], "strangers": ["pod.env"]});
        let unknown = ToolPolicy {
            spec: parse(spec),
            network: true,
        }
        .unknown_entries(&["docs"]);
        assert_eq!(unknown, ["tools.allow: crm*", "tools.deny: exec."]);
    }

    #[test]
    fn each_layer_only_narrows() {
        let patching = json!({"applyPatch": true});
        for (spec, expected) in [
            (
                json!({"profile": "coding", "allow": ["group:fs", "message"], "deny": ["WRITE"], "exec": patching}),
                "read edit",
            ),
            (
                json!({"allow": ["write"], "exec": patching}),
                "write apply_patch",
            ),
            (json!({"allow": ["apply_patch", "group:web"]}), "web_fetch"),
            (
                json!({"allow": ["e*", "process"], "deny": [" bash "]}),
                "edit",
            ),
            (json!({"allow": ["read"], "deny": ["*"]}), ""),
            (json!({"profile": "minimal", "allow": ["exec"]}), ""),
            (json!({"profile": "minimal"}), "session_status"),
            (
                json!({"profile": "messaging"}),
                "message session_status sessions_list sessions_history sessions_send",
            ),
        ] {
            assert_eq!(permitted(spec), expected);
        }
    }
}
