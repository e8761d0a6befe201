//! An allowance counts the model calls that one message or one top Issue may lead to.

use serde::{Deserialize, Serialize};

/// This annotation on an Issue or a Routine that an agent made names the allowance of the run that
/// made it.
pub const ALLOWANCE_ANNOTATION: &str = "cadre.dev/allowance";

const MESSAGE: &str = "message/";
const ISSUE: &str = "issue/";

/// Names an allowance by what the work began with. The database stores it in this form.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Allowance(String);

impl Allowance {
    pub fn of_message(id: impl std::fmt::Display) -> Self {
        Self(format!("{MESSAGE}{id}"))
    }

    pub fn of_issue(name: &str) -> Self {
        Self(format!("{ISSUE}{name}"))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let name = text
            .strip_prefix(MESSAGE)
            .or_else(|| text.strip_prefix(ISSUE))?;
        let is_plain = name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
        if !is_plain || name.len() > 253 {
            return None;
        }
        Some(Self(text.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the id of the message that the work began with, or `None` if it began with an Issue.
    pub fn message(&self) -> Option<&str> {
        self.0.strip_prefix(MESSAGE)
    }

    /// Returns the field of the Company's spec that sets the allowance's size.
    pub fn setting(&self) -> &'static str {
        if self.message().is_some() {
            "maxCalls.message"
        } else {
            "maxCalls.issue"
        }
    }
}
