//! Turns OpenClaw's layers of `profile`, `alsoAllow` and `allow` into Cadre's `profile` and `allow`.

use cadre_rules::tools::in_both;
use serde_json::{Value, json};

use crate::{import::setting::Setting, values::non_empty};

/// What the global `tools`, or an agent's, say of the tools that may be used.
#[derive(Default)]
pub(super) struct Policy {
    profile: Option<&'static str>,
    /// These are added to the profile's, and each is the name of one of Cadre's tools.
    also: Option<Vec<&'static str>>,
    allow: Option<Vec<String>>,
}

/// Returns the built-in tools that a list names.
fn tools_in(list: &[String]) -> Vec<&'static str> {
    let all = ["*".to_owned()];
    let names_all = list.iter().any(|entry| entry == "group:openclaw");
    in_both(if names_all { &all } else { list }, &all)
}

/// A misspelt profile must not give an agent every tool, as having none would.
fn read_profile(setting: Setting) -> Option<&'static str> {
    let path = setting.path.clone();
    let report = setting.report().clone();
    let word = setting.text()?;
    let known = ["minimal", "coding", "messaging", "full"]
        .into_iter()
        .find(|profile| profile.eq_ignore_ascii_case(word.trim()));
    if known.is_none() {
        report.note(format_args!(
            "{path} is now minimal, since it was none of minimal, coding, messaging and full."
        ));
    }
    known.or(Some("minimal"))
}

fn read_additions(setting: Setting) -> Option<Vec<&'static str>> {
    let path = setting.path.clone();
    let report = setting.report().clone();
    let entries = setting.texts()?;
    let is_unknown = |entry: &&String| tools_in(std::slice::from_ref(entry)).is_empty();
    let unknown = Vec::from_iter(entries.iter().filter(is_unknown).cloned());
    if !unknown.is_empty() {
        let unknown = unknown.join(", ");
        report.left_behind(
            &path,
            format_args!("Cadre has no tool for {unknown}; an MCP server may do the job"),
        );
    }
    Some(tools_in(&entries))
}

impl Policy {
    pub(super) fn read(tools: &mut Setting) -> Self {
        Self {
            profile: read_profile(tools.take("profile")),
            also: read_additions(tools.take("alsoAllow")),
            allow: tools.take("allow").texts().and_then(non_empty),
        }
    }

    /// Returns the policy that an agent has in the end. Its profile and additions replace the
    /// global ones, while a tool must pass both allowlists.
    fn under(&self, global: &Self) -> Self {
        let allow = match (&self.allow, &global.allow) {
            (Some(own), Some(global)) => {
                let global = tools_in(global);
                let both = tools_in(own)
                    .into_iter()
                    .filter(|tool| global.contains(tool));
                Some(both.map(String::from).collect())
            }
            (own, global) => own.clone().or(global.clone()),
        };
        Self {
            profile: self.profile.or(global.profile),
            also: self.also.clone().or(global.also.clone()),
            allow,
        }
    }

    /// In Cadre nothing adds to a profile, so one with additions becomes a list of all its tools.
    fn without_additions(self) -> Self {
        let also = self.also.as_deref().unwrap_or_default();
        let in_profile: &[&str] = match self.profile {
            _ if also.is_empty() => return self,
            Some("minimal") => &["session_status"],
            Some("messaging") => &[
                "message",
                "session_status",
                "sessions_list",
                "sessions_history",
                "sessions_send",
            ],
            // This is the one tool that `coding` lacks.
            Some("coding") if also.contains(&"message") => {
                return Self {
                    profile: Some("full"),
                    ..self
                };
            }
            _ => return self,
        };
        let mut tools = tools_in(self.allow.as_deref().unwrap_or(&["*".into()]));
        tools.retain(|tool| in_profile.contains(tool) || also.contains(tool));
        Self {
            profile: Some("full"),
            also: None,
            allow: Some(tools.into_iter().map(String::from).collect()),
        }
    }

    /// Writes into `tools` what it would not inherit from the global policy.
    pub(super) fn write(&self, global: &Self, tools: &mut Value) {
        let whole = self.under(global).without_additions();
        let inherited = Self::default().under(global).without_additions();
        if self.profile.is_some() || whole.profile != inherited.profile {
            tools["profile"] = json!(whole.profile);
        }
        if self.allow.is_none() && whole.allow == inherited.allow {
            return;
        }
        match whole.allow {
            // An empty `allow` would let every tool pass.
            Some(allow) if allow.is_empty() => tools["deny"] = json!(["*"]),
            allow => tools["allow"] = json!(allow.unwrap_or_default()),
        }
    }
}

#[test]
fn additions_widen_the_profile_of_just_the_agents_that_had_them() {
    let policy = |profile, also: Option<&[&'static str]>, allow: Option<&str>| Policy {
        profile,
        also: also.map(Vec::from),
        allow: allow.map(|tool| vec![tool.into()]),
    };
    let global = policy(Some("minimal"), Some(&["exec"]), None);
    for (own, expected) in [
        (Policy::default(), json!({})),
        (
            policy(Some("coding"), None, None),
            json!({"profile": "coding", "allow": []}),
        ),
        (
            policy(None, Some(&[]), None),
            json!({"profile": "minimal", "allow": []}),
        ),
        (
            policy(None, None, Some("group:runtime")),
            json!({"allow": ["exec"]}),
        ),
        (policy(None, None, Some("read")), json!({"deny": ["*"]})),
        (
            policy(Some("coding"), Some(&["message"]), None),
            json!({"profile": "full", "allow": []}),
        ),
    ] {
        let mut tools = json!({});
        own.write(&global, &mut tools);
        assert_eq!(tools, expected);
    }
}
