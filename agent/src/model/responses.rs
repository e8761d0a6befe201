//! OpenAI Responses. Nothing is stored at the provider, so reasoning travels encrypted.

use cadre_protocol::Image;
use serde_json::{Value, json};

use super::{
    RawAnswer, Reader, Request, arguments, count, data_url, list, question, read_images, state,
    text, with_lists, with_state,
};
use crate::transcript::{Block, Call, State, Usage};

fn image_part(image: &Image) -> Value {
    json!({"type": "input_image", "image_url": data_url(image), "detail": "auto"})
}

fn text_part(text: &str) -> Value {
    json!({"type": "input_text", "text": text})
}

pub(super) fn body(request: &Request) -> Value {
    let mut input = Vec::new();
    for turn in &request.turns {
        let parts = question(turn, image_part, text_part);
        input.push(json!({"type": "message", "role": "user", "content": parts}));
        for step in &turn.steps {
            input.extend(step.content.iter().filter_map(item));
            for (call, result) in step.calls() {
                input.push(
                    json!({"type": "function_call_output", "call_id": call.id, "output": result}),
                );
            }
            let images = read_images(step, image_part, text_part);
            if !images.is_empty() {
                input.push(json!({"type": "message", "role": "user", "content": images}));
            }
        }
    }
    let tools = request.tools.iter().map(|tool| {
        json!({
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.schema,
            "strict": false,
        })
    });
    let settings = json!({
        "instructions": request.system,
        "include": request.reasoning.then_some(["reasoning.encrypted_content"]),
        "prompt_cache_key": request.session,
        "max_output_tokens": request.max_output_tokens,
        "stream": request.model.streaming,
        "temperature": request.temperature,
        "top_p": request.top_p,
    });
    with_lists(settings, [("input", input), ("tools", tools.collect())])
}

/// Items go back without their ids, which name what the provider did not store.
fn item(block: &Block) -> Option<Value> {
    match block {
        Block::Text { text, state } => Some(with_state(
            json!({"type": "message", "role": "assistant", "content": text}),
            state,
        )),
        Block::Reasoning { state } => Some(with_state(
            json!({"type": "reasoning", "summary": []}),
            state,
        )),
        Block::ToolCall(call) => Some(json!({
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments.to_string(),
        })),
        _ => None,
    }
}

#[derive(Default)]
pub(super) struct Output {
    items: Vec<Value>,
    raw: RawAnswer,
}

impl Reader for Output {
    fn take(&mut self, event: &Value) -> String {
        let response = match text(&event["type"]) {
            "response.output_text.delta" | "response.refusal.delta" => {
                return text(&event["delta"]).into();
            }
            "response.output_item.done" => {
                self.items.push(event["item"].clone());
                return String::new();
            }
            "response.completed" | "response.incomplete" => &event["response"],
            _ if event["output"].is_array() => event,
            _ => return String::new(),
        };
        // An item that the cap cut off may be here alone.
        self.items.extend(
            list(&response["output"])
                .iter()
                .skip(self.items.len())
                .cloned(),
        );
        let usage = &response["usage"];
        let reason = response["incomplete_details"]["reason"].as_str();
        self.raw.usage = Usage {
            input: count(&usage["input_tokens"]),
            output: count(&usage["output_tokens"]),
        };
        self.raw.stop = Some(
            reason
                .unwrap_or(if response["status"] == "incomplete" {
                    "length"
                } else {
                    "stop"
                })
                .into(),
        );
        String::new()
    }

    fn finish(self: Box<Self>) -> RawAnswer {
        let read = |item: &Value| match text(&item["type"]) {
            "message" => Some(Block::Text {
                text: list(&item["content"])
                    .iter()
                    .flat_map(|part| [&part["text"], &part["refusal"]])
                    .map(text)
                    .collect(),
                state: state(item, &["phase"]),
            }),
            "reasoning" if item["encrypted_content"].is_string() => Some(Block::Reasoning {
                state: state(item, &["summary", "encrypted_content"]),
            }),
            "function_call" => Some(Block::ToolCall(Call {
                id: text(&item["call_id"]).into(),
                name: text(&item["name"]).into(),
                arguments: arguments(text(&item["arguments"])),
                state: State::new(),
            })),
            _ => None,
        };
        RawAnswer {
            content: self.items.iter().filter_map(read).collect(),
            ..self.raw
        }
    }
}
