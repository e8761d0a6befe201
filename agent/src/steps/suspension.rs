//! Stops a run at a call that waits for an Approval, and goes on from there in a later run.
//!
//! The call is left without a result in the transcript. A note there says which Approval it waits
//! for.

use cadre_protocol::{Failure, Run, codes};
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use super::result_of;
use crate::{
    context::Engine,
    tools::Toolbox,
    transcript::{Call, Message, Transcript, calls_of},
    volume::volume_failure,
};

const NOTE: &str = "awaitedApproval";
const NOT_MADE: &str = "Not called, because an earlier call of this step had to wait for approval. Call it again if you still need it.";

#[derive(Serialize, Deserialize)]
struct Note {
    approval: String,
    message: Uuid,
}

/// Fails the run so that its message is suspended, if a call waits for an Approval.
pub(super) fn suspend_if_awaited(
    awaited: Option<String>,
    run: &Run,
    transcript: &mut Transcript,
) -> Result<(), Failure> {
    let Some(approval) = awaited else {
        return Ok(());
    };
    let why = format!("the run waits for Approval {approval}");
    let note = Note {
        approval,
        message: run.message_id,
    };
    transcript.note(NOTE, json!(note)).map_err(volume_failure)?;
    Err(Failure::transient(codes::AWAITING_APPROVAL, why))
}

/// Returns the calls of the last step that have no result yet.
fn open_calls(messages: &[Message]) -> Vec<Call> {
    let is_result = |message: &&Message| matches!(message, Message::ToolResult { .. });
    let answered = messages.iter().rev().take_while(is_result).count();
    match messages.iter().rev().nth(answered) {
        Some(Message::Assistant(answer)) => {
            calls_of(&answer.content).skip(answered).cloned().collect()
        }
        _ => Vec::new(),
    }
}

/// Gives the call that this message was suspended at its result, if there is such a call.
pub(crate) async fn resume(
    toolbox: &Toolbox<'_>,
    transcript: &mut Transcript,
) -> Result<(), Failure> {
    let note = transcript
        .current_note(NOTE)
        .and_then(|note| Note::deserialize(note).ok());
    let Some(note) = note.filter(|note| note.message == toolbox.run.message_id) else {
        return Ok(());
    };
    let mut calls = open_calls(&transcript.messages).into_iter();
    let Some(call) = calls.next() else {
        return Ok(());
    };
    let result = toolbox.collect(&call, note.approval).await?;
    let effects = toolbox.take_effects();
    suspend_if_awaited(effects.awaited, toolbox.run, transcript)?;
    let mut results = vec![match result {
        Ok(output) => result_of(call, output, effects.pictures, false),
        Err(error) => result_of(call, format!("Error: {error}"), effects.pictures, true),
    }];
    results.extend(calls.map(|call| result_of(call, NOT_MADE.into(), Vec::new(), true)));
    transcript.ingest(results).map_err(volume_failure)
}
