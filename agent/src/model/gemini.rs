//! Translates to and from Google's Gemini API, which caches prompts by itself.

use cadre_protocol::{Image, Model};
use serde_json::{Value, json};

use super::{
    RawAnswer, Reader, Request, count, list, question, read_images, state, text, with_lists,
    with_state,
};
use crate::transcript::{Block, Call, Usage};

const SIGNATURE: &str = "thoughtSignature";
/// Google takes this for the signature of a call that another model made.
const FOREIGN: &str = "skip_thought_signature_validator";

pub(super) fn route(model: &Model) -> &'static str {
    if model.streaming {
        "v1beta/models/model:streamGenerateContent?alt=sse"
    } else {
        "v1beta/models/model:generateContent"
    }
}

fn image_part(image: &Image) -> Value {
    json!({"inlineData": {"mimeType": image.mime_type, "data": image.data}})
}

fn text_part(text: &str) -> Value {
    json!({"text": text})
}

pub(super) fn body(request: &Request) -> Value {
    let mut contents = Vec::new();
    for turn in &request.turns {
        let parts = question(turn, image_part, text_part);
        contents.push(json!({"role": "user", "parts": parts}));
        for step in &turn.steps {
            let mut parts: Vec<_> = step.content.iter().filter_map(part).collect();
            if let Some(first) = parts
                .iter_mut()
                .find(|part| !step.own && part.get("functionCall").is_some())
            {
                first[SIGNATURE] = FOREIGN.into();
            }
            contents.push(json!({"role": "model", "parts": parts}));
            let results = step.calls().map(|(call, result)| {
                json!({
                    "functionResponse": {"id": call.id, "name": call.name, "response": {"output": result}},
                })
            });
            let results = Vec::from_iter(results);
            if !results.is_empty() {
                contents.push(json!({"role": "user", "parts": results}));
            }
            let images = read_images(step, image_part, text_part);
            if !images.is_empty() {
                contents.push(json!({"role": "user", "parts": images}));
            }
        }
    }
    let tools = request.tools.iter().map(|tool| {
        json!({
            "name": tool.name,
            "description": tool.description,
            "parametersJsonSchema": tool.schema,
        })
    });
    let tools = if request.tools.is_empty() {
        Value::Null
    } else {
        json!([{"functionDeclarations": Vec::from_iter(tools)}])
    };
    let settings = json!({
        "systemInstruction": {"parts": [{"text": request.system}]},
        "tools": tools,
        "generationConfig": {
            "maxOutputTokens": request.max_output_tokens,
            "temperature": request.temperature,
            "topP": request.top_p,
            "stopSequences": Some(&request.stop).filter(|stops| !stops.is_empty()),
        },
    });
    with_lists(settings, [("contents", contents)])
}

fn part(block: &Block) -> Option<Value> {
    match block {
        Block::Text { text, state } => Some(with_state(json!({"text": text}), state)),
        Block::Reasoning { state } => Some(json!(state)),
        Block::ToolCall(call) => Some(with_state(
            json!({"functionCall": {"id": call.id, "name": call.name, "args": call.arguments}}),
            &call.state,
        )),
        _ => None,
    }
}

#[derive(Default)]
pub(super) struct Candidate(RawAnswer);

impl Reader for Candidate {
    fn take(&mut self, event: &Value) -> String {
        let Self(raw) = self;
        let candidate = &event["candidates"][0];
        let mut said = String::new();
        for part in list(&candidate["content"]["parts"]) {
            let signed = state(part, &[SIGNATURE]);
            let call = &part["functionCall"];
            let piece = text(&part["text"]);
            if call.is_object() {
                let arguments = call.get("args").cloned().unwrap_or_else(|| json!({}));
                raw.content.push(Block::ToolCall(Call {
                    id: text(&call["id"]).into(),
                    name: text(&call["name"]).into(),
                    arguments,
                    state: signed,
                }));
            } else if part["thought"] == true {
                if !signed.is_empty() {
                    let state = state(part, &["text", "thought", SIGNATURE]);
                    raw.content.push(Block::Reasoning { state });
                }
            } else {
                said += piece;
                match raw.content.last_mut() {
                    // A signature stays on the part that it came with.
                    Some(Block::Text { text, state }) if state.is_empty() && signed.is_empty() => {
                        text.push_str(piece)
                    }
                    _ => raw.content.push(Block::Text {
                        text: piece.into(),
                        state: signed,
                    }),
                }
            }
        }
        if let Some(usage) = event.get("usageMetadata") {
            let output =
                count(&usage["candidatesTokenCount"]) + count(&usage["thoughtsTokenCount"]);
            raw.usage = Usage {
                input: count(&usage["promptTokenCount"]),
                output,
            };
        }
        let stop = candidate["finishReason"]
            .as_str()
            .or(event["promptFeedback"]["blockReason"].as_str());
        raw.stop = stop.map(Into::into).or(raw.stop.take());
        said
    }

    fn finish(self: Box<Self>) -> RawAnswer {
        self.0
    }
}
