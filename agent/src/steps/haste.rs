//! Nobody watches the work on an Issue, so a model is kept from acting on a guess, and from stopping half way.

use std::path::Path;

use super::written::written_calls;
use crate::{
    tools::Tool,
    transcript::{Answer, Call, Message, calls_of, text_of},
};

/// The tools that are called for what they answer.
const LOOKING: [&str; 7] = ["read", "exec", "process", "web_fetch", "web_search", "memory_search", "memory_get"];
const CHANGING: [&str; 3] = ["write", "edit", "apply_patch"];
/// After one of these, an agent may well have to wait for someone.
const MOVES: [&str; 4] = ["issue_update", "issue_create", "ask_board", "request_approval"];
/// A longer reply may be the result itself, which is too dear to throw away.
const REMARK_BYTES: usize = 2000;

pub(super) const UNSEEN_RESULTS: &str = "the issue is still open, since you had not yet seen the results above. Read \
    them, do what is left, and then call issue_update again";

/// Whether the model must see this call's result before it can know that its work is finished.
pub(super) fn must_be_seen(call: &Call, is_error: bool) -> bool {
    let name = call.name.as_str();
    LOOKING.contains(&name) || (is_error && CHANGING.contains(&name))
}

pub(super) fn finishes_issue(call: &Call) -> bool {
    call.name == "issue_update" && matches!(call.arguments["status"].as_str(), Some("done" | "in_review"))
}

/// Whether the call writes a file that neither the system prompt nor a call of an earlier step has named.
pub(super) fn writes_blindly(call: &Call, system: &str, messages: &[Message]) -> bool {
    let path = call.arguments["path"].as_str().filter(|_| call.name == "write");
    let Some(name) = path.and_then(|path| Path::new(path).file_name()?.to_str()) else { return false };
    let steps = messages.iter().filter_map(|message| match message {
        Message::Assistant(answer) => Some(answer),
        _ => None,
    });
    let mut earlier_calls = steps.rev().skip(1).flat_map(|answer| calls_of(&answer.content));
    !system.contains(name) && !earlier_calls.any(|call| call.arguments.to_string().contains(name))
}

/// Whether the answer calls no tool, although it describes a call or only remarks on work that led to no move.
pub(super) fn may_stop_short(answer: &Answer, tools: &[Tool], messages: &[Message]) -> bool {
    if calls_of(&answer.content).next().is_some() || !tools.iter().any(|tool| tool.name == "issue_update") {
        return false;
    }
    let is_at_work = messages.iter().rev().find_map(|message| match message {
        Message::ToolResult { tool_name, is_error, .. } => Some(*is_error || !MOVES.contains(&tool_name.as_str())),
        _ => None,
    });
    let text = text_of(&answer.content);
    !written_calls(&text, tools).is_empty() || (is_at_work == Some(true) && text.len() <= REMARK_BYTES)
}
