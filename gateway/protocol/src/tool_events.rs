//! An agent reports each tool call's start and end, so that people can see a run's steps.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// This header is on the proxy's answer, and has the call's id in the ledger.
pub const CALL_HEADER: &str = "cadre-call";

/// This many events of one run are kept.
pub const TOOL_EVENTS: usize = 2000;

/// This much is kept of a call's arguments, and of its result.
const EXCERPT_CHARS: usize = 1000;
const NAME_CHARS: usize = 64;

/// A run's tools are called one at a time, so an end belongs to the start before it. The database
/// stores an event in this form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ToolEvent {
    #[serde(rename_all = "camelCase")]
    Started {
        tool: String,
        arguments: String,
        /// This model call asked for it. No clock could order the two, as they reach the gateway
        /// by different connections.
        asked_by: Option<Uuid>,
    },
    #[serde(rename_all = "camelCase")]
    Ended {
        result: String,
        is_error: bool,
        milliseconds: u64,
    },
    #[serde(other)]
    Unknown,
}

impl ToolEvent {
    /// Cuts the texts to size, and leaves out what could steer a terminal.
    pub fn bounded(mut self) -> Self {
        match &mut self {
            Self::Started {
                tool, arguments, ..
            } => {
                *tool = excerpt(tool, NAME_CHARS);
                *arguments = excerpt(arguments, EXCERPT_CHARS);
            }
            Self::Ended { result, .. } => *result = excerpt(result, EXCERPT_CHARS),
            Self::Unknown => (),
        }
        self
    }
}

fn excerpt(text: &str, most_chars: usize) -> String {
    let is_plain = |c: &char| !c.is_control() || matches!(c, '\n' | '\t');
    let mut plain = text.chars().filter(is_plain);
    let mut start: String = plain.by_ref().take(most_chars).collect();
    if plain.next().is_some() {
        start.push('…');
    }
    start
}

#[test]
fn an_excerpt_is_short_and_plain_and_cutting_it_again_changes_nothing() {
    assert_eq!(excerpt("a\x1b[2J\u{9b}\r\0\nb", 10), "a[2J\nb");
    let cut = excerpt(&"한".repeat(11), 10);
    assert_eq!(cut, "한".repeat(10) + "…");
    assert_eq!(excerpt(&cut, 10), cut);
}
