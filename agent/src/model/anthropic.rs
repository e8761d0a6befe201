//! Translates to and from Anthropic's Messages API.

use std::collections::BTreeMap;

use cadre_protocol::Image;
use serde_json::{Value, json};

use super::{
    RawAnswer, Reader, Request, arguments, count, extend, list, question, read_images, text,
    with_lists,
};
use crate::transcript::{Block, Call, State, Usage, blocks};

fn image_part(image: &Image) -> Value {
    json!({
        "type": "image",
        "source": {"type": "base64", "media_type": image.mime_type, "data": image.data},
    })
}

fn text_part(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

pub(super) fn body(request: &Request) -> Value {
    let mut messages = Vec::new();
    for turn in &request.turns {
        let parts = question(turn, image_part, text_part);
        messages.push(json!({"role": "user", "content": parts}));
        for step in &turn.steps {
            let content = Vec::from_iter(step.content.iter().filter_map(block));
            messages.push(json!({"role": "assistant", "content": content}));
            let results = step.calls().map(|(call, result)| {
                json!({
                    "type": "tool_result",
                    "tool_use_id": call.id,
                    "content": result,
                })
            });
            let mut results = Vec::from_iter(results);
            results.extend(read_images(step, image_part, text_part));
            if !results.is_empty() {
                messages.push(json!({"role": "user", "content": results}));
            }
        }
    }
    // The newest mark serves the next call. The cache is searched only 20 blocks back from a mark,
    // so the last call's mark is repeated for a step that has made many calls.
    let mark = json!({"type": "ephemeral"});
    let sent = messages.iter_mut().filter(|it| it["role"] == "user");
    for message in sent.rev().take(2) {
        if let Some(last) = message["content"]
            .as_array_mut()
            .and_then(|it| it.last_mut())
        {
            last["cache_control"] = mark.clone();
        }
    }
    let tools = request.tools.iter().map(|tool| {
        json!({
            "name": tool.name,
            "description": tool.description,
            "input_schema": tool.schema,
        })
    });
    // The tools' mark serves the agent's other Issues, whose system prompts name other branches.
    let mut tools = Vec::from_iter(tools);
    if let Some(last) = tools.last_mut() {
        last["cache_control"] = mark.clone();
    }
    let settings = json!({
        "system": [{"type": "text", "text": request.system, "cache_control": mark}],
        "max_tokens": request.max_output_tokens,
        "stream": request.model.streaming,
        // Anthropic's scale ends at 1, where OpenAI's ends at 2.
        "temperature": request.temperature.map(|temperature| temperature.min(1.0)),
        // Recent models refuse the two together.
        "top_p": request.top_p.filter(|_| request.temperature.is_none()),
        "stop_sequences": request.stop,
    });
    with_lists(settings, [("messages", messages), ("tools", tools)])
}

fn block(block: &Block) -> Option<Value> {
    match block {
        Block::Text { text, .. } => Some(json!({"type": "text", "text": text})),
        Block::Reasoning { state } => Some(json!(state)),
        Block::ToolCall(call) => Some(
            json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}),
        ),
        _ => None,
    }
}

#[derive(Default)]
pub(super) struct Message {
    blocks: BTreeMap<u64, State>,
    usage: State,
    stop: Option<String>,
}

impl Reader for Message {
    fn take(&mut self, event: &Value) -> String {
        let delta = &event["delta"];
        let index = count(&event["index"]);
        let object = |value: &Value| value.as_object().cloned().unwrap_or_default();
        self.blocks
            .extend((0..).zip(list(&event["content"]).iter().map(object)));
        let usage = [&event["message"]["usage"], &event["usage"]]
            .into_iter()
            .flat_map(object);
        self.usage
            .extend(usage.filter(|(_, count)| !count.is_null()));
        self.stop = delta["stop_reason"]
            .as_str()
            .or(event["stop_reason"].as_str())
            .map(Into::into)
            .or(self.stop.take());
        match text(&event["type"]) {
            "content_block_start" => {
                self.blocks.insert(index, object(&event["content_block"]));
                text(&event["content_block"]["text"]).into()
            }
            "content_block_delta" => {
                let block = self.blocks.entry(index).or_default();
                for name in ["text", "thinking", "signature", "partial_json"]
                    .into_iter()
                    .filter(|name| delta[name].is_string())
                {
                    extend(block.entry(name).or_insert(Value::Null), &delta[name]);
                }
                text(&delta["text"]).into()
            }
            _ => String::new(),
        }
    }

    fn finish(self: Box<Self>) -> RawAnswer {
        let read = |state: State| {
            let block = json!(state);
            match text(&block["type"]) {
                "text" => blocks(text(&block["text"])).pop(),
                "thinking" | "redacted_thinking" => Some(Block::Reasoning { state }),
                "tool_use" => Some(Block::ToolCall(Call {
                    id: text(&block["id"]).into(),
                    name: text(&block["name"]).into(),
                    arguments: block["partial_json"]
                        .as_str()
                        .map_or_else(|| block["input"].clone(), arguments),
                    state: State::new(),
                })),
                _ => None,
            }
        };
        let usage = Value::Object(self.usage);
        let input = [
            "input_tokens",
            "cache_read_input_tokens",
            "cache_creation_input_tokens",
        ]
        .map(|name| count(&usage[name]));
        let usage = Usage {
            input: input.iter().sum(),
            output: count(&usage["output_tokens"]),
        };
        RawAnswer {
            content: self.blocks.into_values().filter_map(read).collect(),
            stop: self.stop,
            usage,
        }
    }
}
