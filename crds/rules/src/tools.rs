//! Which tools an agent may use.

use cadre_crds::ToolProfile;
use wildmatch::WildMatch;

/// Each built-in tool, and the other names that a policy may call it by.
const CATALOGUE: &[(&str, &[&str])] =
    &[("read", &["group:fs"]), ("write", &["group:fs"]), ("edit", &["group:fs"]), ("exec", &["group:runtime", "bash"])];

const COMPANY_TOOLS: [&str; 8] = [
    "org_chart",
    "issue_list",
    "issue_get",
    "issue_create",
    "issue_update",
    "issue_plan",
    "ask_board",
    "request_approval",
];

fn listed(list: &[String], tool: &str, aliases: &[&str]) -> bool {
    let mut entries = list.iter().map(|entry| entry.trim().to_lowercase());
    entries.any(|entry| aliases.contains(&entry.as_str()) || WildMatch::new(&entry).matches(tool))
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolPolicy {
    pub(crate) profile: ToolProfile,
    pub(crate) allow: Vec<String>,
    pub(crate) deny: Vec<String>,
}

impl ToolPolicy {
    /// The tools for Issues and Approvals. A run `at_work` cannot end well without them, so there
    /// only `deny` applies.
    pub fn company_tools(&self, at_work: bool) -> Vec<&'static str> {
        let group = &["group:company"];
        let allowed =
            |tool| self.profile != ToolProfile::Minimal && (self.allow.is_empty() || listed(&self.allow, tool, group));
        COMPANY_TOOLS
            .into_iter()
            .filter(|tool| (at_work || allowed(tool)) && !listed(&self.deny, tool, group))
            .collect()
    }

    /// The tools that pass the profile, `allow` and `deny`.
    pub fn permitted(&self) -> Vec<&'static str> {
        if self.profile == ToolProfile::Minimal {
            return Vec::new();
        }
        CATALOGUE
            .iter()
            .filter(|(tool, aliases)| self.allow.is_empty() || listed(&self.allow, tool, aliases))
            .filter(|(tool, aliases)| !listed(&self.deny, tool, aliases))
            .map(|(tool, _)| *tool)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn permitted(profile: ToolProfile, allow: &[&str], deny: &[&str]) -> Vec<&'static str> {
        let owned = |list: &[&str]| list.iter().map(|s| s.to_string()).collect();
        ToolPolicy { profile, allow: owned(allow), deny: owned(deny) }.permitted()
    }

    #[test]
    fn each_layer_only_narrows() {
        assert_eq!(permitted(ToolProfile::Full, &[], &[]), ["read", "write", "edit", "exec"]);
        assert_eq!(permitted(ToolProfile::Coding, &["group:fs"], &["WRITE"]), ["read", "edit"]);
        assert_eq!(permitted(ToolProfile::Full, &["e*"], &[" bash "]), ["edit"]);
        assert!(permitted(ToolProfile::Full, &["read"], &["*"]).is_empty());
        assert!(permitted(ToolProfile::Minimal, &["exec"], &[]).is_empty());
    }
}
