//! Decides whether a text speaks to an agent.

use regex::{RegexBuilder, escape};

use super::CompanyView;

/// One compiled pattern may take this much memory.
const PATTERN_BYTES: usize = 1 << 20;

/// Returns a pattern for a name as a whole word. Korean and Japanese put particles right behind a
/// name, so only a Latin end needs a word boundary.
fn word(name: &str) -> String {
    let edge = |end: Option<char>| {
        if end.is_some_and(|c| c.is_ascii_alphanumeric()) {
            r"(?-u:\b)"
        } else {
            ""
        }
    };
    format!(
        "{}{}{}",
        edge(name.chars().next()),
        escape(name),
        edge(name.chars().next_back())
    )
}

impl CompanyView {
    pub fn is_mentioned(&self, agent: &str, text: &str) -> bool {
        let Some(agent) = self.agents.get(agent) else {
            return false;
        };
        let patterns = self.settings(agent).mention_patterns.unwrap_or_else(|| {
            let names = agent
                .spec
                .identity
                .iter()
                .flat_map(|identity| [&identity.name, &identity.emoji])
                .flatten();
            names
                .map(|name| name.trim())
                .filter(|name| !name.is_empty())
                .map(word)
                .collect()
        });
        let compile = |pattern: &str| {
            RegexBuilder::new(pattern)
                .case_insensitive(true)
                .size_limit(PATTERN_BYTES)
                .build()
        };
        let matches = |pattern: &String| {
            compile(pattern)
                .or_else(|_| compile(&escape(pattern)))
                .is_ok_and(|pattern| pattern.is_match(text))
        };
        patterns.iter().any(matches)
    }
}
