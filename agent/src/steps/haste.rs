//! Nobody watches the work on an Issue, so a model is kept from acting on a guess, and from
//! stopping half way.

use std::path::Path;

use cadre_protocol::{Effect, ToolName};
use serde_json::Value;

use super::written::describes_a_call;
use crate::{
    model::ToolSpec,
    transcript::{Answer, Block, Call, Message, calls_of, text_of},
};

/// A longer reply may be the result itself, which is too dear to throw away.
const REMARK_BYTES: usize = 2000;

pub(super) const UNSEEN_RESULTS: &str = "the issue is still open, since you had not yet seen the \
    results above. Read them, do what is left, and then call issue_update again";

pub(super) const OPEN_PARTS: &str = "the issue is still open, since the work that you have just \
    filed is not done. End your turn now. You are woken when it is";

pub(super) fn changes_files(call: &Call) -> bool {
    Effect::of(&call.name) == Effect::ChangesFiles
}

/// Says whether the model must see this call's result before it can know that its work is finished.
pub(super) fn must_be_seen(call: &Call, is_error: bool) -> bool {
    let makes_result = changes_files(call) || call.name == ToolName::Deliver;
    Effect::of(&call.name) == Effect::Looks || (is_error && makes_result)
}

pub(super) fn finishes_issue(call: &Call) -> bool {
    let status = call.arguments["status"].as_str().map(str::trim);
    call.name == ToolName::IssueUpdate && matches!(status, Some("done" | "in_review"))
}

/// A small model goes on after a question as if it had the answer, so all that follows rests on a
/// guess.
pub(super) fn drop_guesses(answer: &mut Answer) {
    let asks =
        |call: &Call| Effect::of(&call.name) == Effect::Looks || call.name == ToolName::AskBoard;
    if let Some(first) = answer
        .content
        .iter()
        .position(|block| matches!(block, Block::ToolCall(call) if asks(call)))
    {
        answer.content.truncate(first + 1);
    }
}

/// Says whether the model has filed an Issue since it was last woken.
pub(super) fn has_just_filed(messages: &[Message]) -> bool {
    let mut this_turn = messages
        .iter()
        .rev()
        .take_while(|message| !matches!(message, Message::User { .. }));
    this_turn.any(|message| match message {
        Message::ToolResult {
            tool_name,
            is_error,
            ..
        } => !is_error && *tool_name == ToolName::IssueCreate,
        _ => false,
    })
}

/// Says whether the text has this file name, and not only as part of a longer one.
fn names(text: &str, file: &str) -> bool {
    let is_part_of_name = |c: char| c.is_alphanumeric() || "_-".contains(c);
    text.match_indices(file).any(|(start, _)| {
        let goes_on = text[start + file.len()..]
            .trim_start_matches('.')
            .starts_with(is_part_of_name);
        !goes_on && !text[..start].ends_with(|c| is_part_of_name(c) || c == '.')
    })
}

/// Says whether the call writes a file that neither the system prompt nor a call of an earlier step
/// has named.
pub(super) fn writes_blindly(call: &Call, system: &str, messages: &[Message]) -> bool {
    let path = call.arguments["path"]
        .as_str()
        .filter(|_| call.name == ToolName::Write);
    let Some(file) = path.and_then(|path| Path::new(path).file_name()?.to_str()) else {
        return false;
    };
    let steps = messages.iter().filter_map(|message| match message {
        Message::Assistant(answer) => Some(answer),
        _ => None,
    });
    let earlier_calls = steps
        .rev()
        .skip(1)
        .flat_map(|answer| calls_of(&answer.content));
    let arguments = earlier_calls
        .filter_map(|call| call.arguments.as_object())
        .flat_map(|fields| fields.values());
    !names(system, file)
        && !arguments
            .filter_map(Value::as_str)
            .any(|text| names(text, file))
}

/// Says whether the model has called a tool in this conversation, and has made no move since that
/// call and its last wake.
fn is_at_work(messages: &[Message]) -> bool {
    let is_result = |message: &Message| matches!(message, Message::ToolResult { .. });
    match messages.last() {
        Some(Message::ToolResult {
            tool_name,
            is_error,
            ..
        }) => *is_error || Effect::of(tool_name) != Effect::MovesWork,
        _ => messages.iter().any(is_result),
    }
}

/// Says whether the answer calls no tool, although it describes a call or only remarks on work that
/// led to no move.
pub(super) fn may_stop_short(answer: &Answer, tools: &[ToolSpec], messages: &[Message]) -> bool {
    if calls_of(&answer.content).next().is_some() {
        return false;
    }
    let text = text_of(&answer.content);
    describes_a_call(&text, tools) || (is_at_work(messages) && text.len() <= REMARK_BYTES)
}

#[test]
fn a_file_is_not_named_by_a_longer_name() {
    for text in ["a.txt", "cat docs/a.txt | wc", "ls\na.txt", "Read a.txt."] {
        assert!(names(text, "a.txt"), "{text}");
    }
    for text in ["data.txt", "a.txt.bak", "old.a.txt", "a.txt2"] {
        assert!(!names(text, "a.txt"), "{text}");
    }
}

#[test]
fn a_status_with_spaces_around_it_finishes_an_issue() {
    let arguments = serde_json::json!({"status": "done "});
    assert!(finishes_issue(&Call {
        name: "issue_update".into(),
        arguments,
        ..Call::default()
    }));
}
