//! Decides what one agent may have of another.

use wildmatch::WildMatch;

use super::CompanyView;

impl CompanyView {
    /// Returns whether `from` may message `to`.
    pub fn may_talk(&self, from: &str, to: &str) -> bool {
        let rule = self
            .company
            .as_ref()
            .and_then(|company| company.spec.agent_to_agent.as_ref())
            .filter(|rule| rule.enabled == Some(true));
        let listed = |agent| {
            rule.into_iter()
                .flat_map(|rule| rule.allow.iter().flatten())
                .any(|entry| WildMatch::new_case_insensitive(entry.trim()).matches(agent))
        };
        self.agents.contains_key(to) && (from == to || (listed(from) && listed(to)))
    }

    pub fn may_talk_to_others(&self, agent: &str) -> bool {
        let rule = self
            .company
            .as_ref()
            .and_then(|company| company.spec.agent_to_agent.as_ref());
        let is_enabled = rule.is_some_and(|rule| rule.enabled == Some(true));
        is_enabled
            && self
                .agents
                .keys()
                .any(|other| other != agent && self.may_talk(agent, other))
    }

    /// Returns whether `reader` may search `owner`'s conversations.
    pub fn shares_memory(&self, owner: &str, reader: &str) -> bool {
        let consents = |agent| {
            self.settings(agent)
                .memory
                .share_with
                .iter()
                .flatten()
                .any(|name| name == reader)
        };
        self.agents
            .get(owner)
            .is_some_and(|agent| owner == reader || consents(agent))
    }
}
