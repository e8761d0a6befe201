//! Judges how an answer ended. One that is cut, empty, garbled or filtered never passes as a whole
//! one.

use cadre_protocol::{Failure, Model, codes};

use super::{RawAnswer, lost};
use crate::{
    reply_stream::untagged,
    transcript::{Answer, Block, calls_of, text_of},
};

// These are the reasons that providers give, in lower case. Any other is a filter's or a refusal's.
const WHOLE: [&str; 12] = [
    "stop",
    "end_turn",
    "stop_sequence",
    "completed",
    "complete",
    "end",
    "eos",
    "eos_token",
    "normal",
    "tool_calls",
    "tool_use",
    "function_call",
];
const AT_THE_CAP: [&str; 5] = [
    "length",
    "model_length",
    "max_tokens",
    "max_output_tokens",
    "model_context_window_exceeded",
];
const MALFORMED: [&str; 4] = [
    "malformed_function_call",
    "unexpected_tool_call",
    "malformed_response",
    "too_many_tool_calls",
];
const BROKEN_OFF: [&str; 5] = [
    "error",
    "abort",
    "network_error",
    "insufficient_system_resource",
    "pause_turn",
];

/// A flaw is something that the model may do better if it is told.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flaw {
    /// The output cap came in the middle of a tool call.
    CutInCall,
    /// The output cap came before any text, as after long reasoning.
    CutBeforeText,
    Empty,
    MalformedCall,
    /// The model answered with words alone, in the middle of the work on an Issue.
    StopsShort,
    /// The model said the same words again and again.
    Rambling,
}

impl Flaw {
    /// Returns what the model is told before it tries again.
    pub(crate) fn note(self) -> &'static str {
        match self {
            Self::CutInCall => {
                "[Error: your last tool call was cut off at the output limit, so it did not run. \
                 Do it in smaller steps. Write a long file in several parts.]"
            }
            Self::CutBeforeText => {
                "[Error: you reached the output limit before you said anything. Think less, and \
                 answer.]"
            }
            Self::Empty => {
                "[Error: your last reply was empty. Go on with the work, or say in words what \
                 came of it.]"
            }
            Self::StopsShort => {
                "[Error: you replied in words, but the issue is still open. Make a tool call, \
                 with no other words.]"
            }
            Self::Rambling => "[Error: you repeated yourself. Say it once, in one short sentence.]",
            Self::MalformedCall => {
                "[Error: your last tool call was malformed, so it did not run. Call one of your \
                 tools by its name, with valid JSON arguments.]"
            }
        }
    }

    /// Returns the run's failure, when the model does no better.
    pub(crate) fn failure(self, model: &Model) -> Failure {
        let Model {
            reference,
            max_output_tokens,
            ..
        } = model;
        match self {
            Self::CutInCall | Self::CutBeforeText => Failure::permanent(
                "OutputCutOff",
                format!(
                    "model {reference} was cut off at its output limit again and again; raise the \
                     agent's maxOutputTokens above {max_output_tokens}, or ask for less at once"
                ),
            ),
            Self::Empty => Failure::permanent(
                "ProviderDeclined",
                format!(
                    "model {reference} gave an empty answer again and again; put it another way"
                ),
            ),
            Self::StopsShort | Self::Rambling => Failure::permanent(
                "Looping",
                format!(
                    "model {reference} only repeated itself; tell it what to do, or choose a \
                     stronger model"
                ),
            ),
            Self::MalformedCall => Failure::permanent(
                codes::MALFORMED_CALL,
                format!(
                    "model {reference} wrote malformed tool calls again and again; choose a model \
                     that calls tools better"
                ),
            ),
        }
    }
}

pub(super) fn incomplete(model: &Model, cause: &str) -> Failure {
    let message = format!(
        "the answer of model {} broke off, with {cause}; try again",
        model.reference
    );
    Failure::transient(codes::ANSWER_INCOMPLETE, message)
}

pub(super) fn judge(
    raw: RawAnswer,
    model: &Model,
    has_tools: bool,
) -> Result<(Answer, Option<Flaw>), Failure> {
    let RawAnswer {
        mut content,
        stop,
        usage,
    } = raw;
    let stop = stop.ok_or_else(lost)?.to_lowercase();
    let is_among = |reasons: &[&str]| reasons.contains(&stop.as_str());
    let mut has_call_as_text = false;
    for block in &mut content {
        if let Block::Text { text, .. } = block {
            let cleaned = untagged(text, true);
            has_call_as_text |= cleaned.has_call && has_tools;
            *text = cleaned.text;
        }
    }
    let has_calls = calls_of(&content).next().is_some();
    let is_blank = text_of(&content).trim().is_empty();
    let is_cut = is_among(&AT_THE_CAP);
    let flaw = if is_cut && (has_calls || has_call_as_text) {
        Some(Flaw::CutInCall)
    } else if is_cut {
        is_blank.then_some(Flaw::CutBeforeText)
    } else if is_among(&MALFORMED) {
        Some(Flaw::MalformedCall)
    } else if is_among(&BROKEN_OFF) {
        return Err(incomplete(model, &format!("the reason {stop}")));
    } else if !is_among(&WHOLE) {
        let message = format!(
            "model {} did not finish its answer, for the reason {stop:.60}; put it another way",
            model.reference
        );
        return Err(Failure::permanent("ProviderDeclined", message));
    } else if calls_of(&content).any(|call| call.name.is_empty())
        || (has_call_as_text && !has_calls)
    {
        Some(Flaw::MalformedCall)
    } else {
        (is_blank && !has_calls).then_some(Flaw::Empty)
    };
    if flaw.is_some() {
        content.retain(|block| !matches!(block, Block::ToolCall(_)));
    }
    let stop_reason = match flaw {
        _ if is_cut => "length",
        None if has_calls => "toolUse",
        _ => "stop",
    };
    let answer = Answer {
        content,
        model: model.reference.clone(),
        api: Some(model.api),
        after: None,
        usage,
        stop_reason: stop_reason.into(),
    };
    Ok((answer, flaw))
}
