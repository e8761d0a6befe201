//! Translates to and from OpenAI's Chat Completions, which many services follow loosely.

use cadre_protocol::Image;
use serde_json::{Value, json};

use super::{
    RawAnswer, Reader, Request, arguments, count, data_url, extend, list, question, read_images,
    state, text, with_lists, with_state,
};
use crate::transcript::{Block, Call, State, Usage, blocks, text_of};

fn image_part(image: &Image) -> Value {
    json!({"type": "image_url", "image_url": {"url": data_url(image)}})
}

pub(super) fn body(request: &Request) -> Value {
    let mut messages = vec![json!({"role": "system", "content": request.system})];
    for turn in &request.turns {
        let content = if turn.images.is_empty() {
            json!(turn.question)
        } else {
            json!(question(turn, image_part, part))
        };
        messages.push(json!({"role": "user", "content": content}));
        for step in &turn.steps {
            let mut message = json!({"role": "assistant", "content": text_of(&step.content)});
            for block in &step.content {
                if let Block::Reasoning { state } = block {
                    message = with_state(message, state);
                }
            }
            let call = |(call, _): (&Call, _)| {
                let function = json!({"name": call.name, "arguments": call.arguments.to_string()});
                with_state(
                    json!({"id": call.id, "type": "function", "function": function}),
                    &call.state,
                )
            };
            if request.fills_reasoning && text(&message["reasoning_content"]).is_empty() {
                // Kimi refuses an empty string too.
                message["reasoning_content"] = " ".into();
            }
            if step.calls().next().is_some() {
                message["tool_calls"] = step.calls().map(call).collect();
                if message["content"] == "" {
                    message["content"] = Value::Null;
                }
            }
            messages.push(message);
            for (call, result) in step.calls() {
                messages.push(json!({"role": "tool", "tool_call_id": call.id, "content": result}));
            }
            let images = read_images(step, image_part, part);
            if !images.is_empty() {
                messages.push(json!({"role": "user", "content": images}));
            }
        }
    }
    // As in Anthropic's own protocol, the last call's mark is repeated.
    let last_answer = messages.iter().rposition(|it| it["role"] == "assistant");
    let last_mark = last_answer.map(|place| place - 1);
    for index in [0, messages.len() - 1]
        .into_iter()
        .chain(last_mark)
        .filter(|_| request.model.cache_marks)
    {
        let content = &mut messages[index]["content"];
        if let Some(said) = content.as_str().filter(|said| !said.is_empty()) {
            *content =
                json!([{"type": "text", "text": said, "cache_control": {"type": "ephemeral"}}]);
        }
    }
    let tools = request.tools.iter().map(|tool| {
        json!({
            "type": "function",
            "function": {"name": tool.name, "description": tool.description, "parameters": tool.schema},
        })
    });
    let settings = json!({
        "max_tokens": request.max_output_tokens,
        "stream": request.model.streaming,
        "temperature": request.temperature,
        "top_p": request.top_p,
        "stop": request.stop,
    });
    with_lists(
        settings,
        [("messages", messages), ("tools", tools.collect())],
    )
}

fn part(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

#[derive(Default)]
pub(super) struct Completion {
    text: String,
    reasoning: String,
    details: Vec<Value>,
    /// Each call comes with its index. Its arguments are still text.
    calls: Vec<(Value, Call)>,
    raw: RawAnswer,
}

impl Completion {
    fn take_call(&mut self, piece: &Value) {
        let id = text(&piece["id"]);
        let function = &piece["function"];
        // Some services give every call the index 0, so a new id is a new call.
        let known = self.calls.iter().rposition(|(index, call)| {
            *index == piece["index"] && (id.is_empty() || id == call.id)
        });
        // A whole message has no indexes, and may have no ids.
        let place = known
            .filter(|_| !piece["index"].is_null() || text(&function["name"]).is_empty())
            .unwrap_or_else(|| {
                self.calls.push((
                    piece["index"].clone(),
                    Call {
                        id: id.into(),
                        ..Call::default()
                    },
                ));
                self.calls.len() - 1
            });
        let call = &mut self.calls[place].1;
        if call.name.is_empty() {
            call.name = text(&function["name"]).into();
        }
        extend(&mut call.arguments, &function["arguments"]);
        call.state.extend(state(piece, &["extra_content"]));
    }

    /// OpenRouter streams each of its reasoning blocks in pieces.
    fn take_detail(&mut self, piece: &Value) {
        let same = |last: &&mut Value| {
            (&last["type"], &last["index"]) == (&piece["type"], &piece["index"])
                && piece["data"].is_null()
        };
        let Some(last) = self.details.last_mut().filter(same) else {
            return self.details.push(piece.clone());
        };
        for (name, value) in piece
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null() && *value != "")
        {
            if name == "text" || name == "summary" {
                extend(&mut last[name], value)
            } else {
                last[name] = value.clone()
            }
        }
    }
}

impl Reader for Completion {
    fn take(&mut self, event: &Value) -> String {
        let choice = &event["choices"][0];
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        // Mistral's content may be a list, with its thinking in parts of another type.
        let parts = list(&delta["content"])
            .iter()
            .filter(|part| part["type"] == "text")
            .map(|part| &part["text"]);
        let said = String::from_iter(
            [&delta["content"], &delta["refusal"]]
                .into_iter()
                .chain(parts)
                .map(text),
        );
        self.text += &said;
        self.reasoning += text(&delta["reasoning_content"]);
        for piece in list(&delta["reasoning_details"]) {
            if piece.is_object() {
                self.take_detail(piece);
            }
        }
        for piece in list(&delta["tool_calls"]) {
            self.take_call(piece);
        }
        if let Some(usage) = [&event["usage"], &event["x_groq"]["usage"]]
            .into_iter()
            .find(|usage| usage.is_object())
        {
            self.raw.usage = Usage {
                input: count(&usage["prompt_tokens"]),
                output: count(&usage["completion_tokens"]),
            };
        }
        match text(&choice["finish_reason"]) {
            "" if event == "[DONE]" || choice["message"].is_object() => {
                self.raw.stop = self.raw.stop.take().or(Some("stop".into()))
            }
            "" => (),
            reason => self.raw.stop = Some(reason.into()),
        }
        said
    }

    fn finish(self: Box<Self>) -> RawAnswer {
        let Self {
            text: said,
            reasoning,
            details,
            calls,
            mut raw,
            ..
        } = *self;
        let mut state = State::new();
        if !reasoning.is_empty() {
            state.insert("reasoning_content".into(), json!(reasoning));
        }
        if !details.is_empty() {
            state.insert("reasoning_details".into(), json!(details));
        }
        if !state.is_empty() {
            raw.content.push(Block::Reasoning { state });
        }
        raw.content.extend(blocks(said));
        for (_, mut call) in calls {
            if !call.arguments.is_object() {
                call.arguments = arguments(text(&call.arguments));
            }
            raw.content.push(Block::ToolCall(call));
        }
        raw
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transcript::calls_of;

    fn read(deltas: impl IntoIterator<Item = Value>) -> (String, Vec<Block>) {
        let mut reader = Box::<Completion>::default();
        let said = deltas
            .into_iter()
            .map(|delta| reader.take(&json!({"choices": [{"delta": delta}]})))
            .collect();
        (said, reader.finish().content)
    }

    #[test]
    fn thinking_in_parts_of_its_own_is_not_spoken() {
        let parts = json!([{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}, {"type": "text", "text": "Hi"}]);
        assert_eq!(
            read([json!({"content": parts, "reasoning": "hm"})]),
            ("Hi".into(), blocks("Hi"))
        );
    }

    #[test]
    fn a_new_id_at_an_old_index_is_a_new_call() {
        let piece = |id: Option<&str>, json: &str| {
            json!({
                "tool_calls": [{"index": 0, "id": id, "function": {"name": id, "arguments": json}}],
            })
        };
        let (_, content) = read([
            piece(Some("a"), "{\"n\""),
            piece(None, ":1}"),
            piece(Some("b"), ""),
        ]);
        let calls: Vec<_> = calls_of(&content)
            .map(|call| json!([call.name, call.arguments]))
            .collect();
        assert_eq!(json!(calls), json!([["a", {"n": 1}], ["b", {}]]));
    }

    #[test]
    fn reasoning_details_are_joined_again() {
        let piece = |fields: Value| {
            json!({
                "reasoning_details": [with_state(json!({"type": "reasoning.text", "index": 0}), fields.as_object().unwrap())],
            })
        };
        let (_, content) = read(
            [
                json!({"text": "a", "signature": ""}),
                json!({"text": "b"}),
                json!({"signature": "s"}),
            ]
            .map(piece),
        );
        assert_eq!(
            json!(content[0])["state"],
            piece(json!({"text": "ab", "signature": "s"}))
        );
    }
}
