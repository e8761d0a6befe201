//! This module checks what every service demands of a request.

use std::{collections::HashSet, sync::LazyLock};

use axum::http::HeaderMap;
use regex::Regex;
use serde_json::Value;

use super::{KEY, Seen};

pub(super) struct Refusal {
    pub(super) status: u16,
    pub(super) message: String,
}

impl Refusal {
    pub(super) fn new(status: u16, message: impl ToString) -> Self {
        Self {
            status,
            message: message.to_string(),
        }
    }
}

/// This matches the time that follows a message, such as `(It is now Friday 2027-01-15 09:00,
/// Asia/Seoul.)`.
static TIME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:\n\n)?\(It is now (\w+day \d{4}-\d\d-\d\d \d\d:\d\d, \S+)\.\)").unwrap()
});

pub(super) enum Item {
    Text { role: String, text: String },
    Image(String),
    Thought(String),
    Call { id: String, name: String },
    Result { id: String, output: String },
}

#[derive(Default)]
pub(super) struct ParsedRequest {
    pub(super) key: String,
    pub(super) model: String,
    pub(super) cap: Option<u64>,
    pub(super) streamed: bool,
    pub(super) system: String,
    pub(super) tools: Vec<String>,
    pub(super) items: Vec<Item>,
}

pub(super) fn require(holds: bool, message: impl ToString) -> Result<(), Refusal> {
    if holds {
        Ok(())
    } else {
        Err(Refusal::new(400, message))
    }
}

pub(super) fn require_known_fields(object: &Value, fields: &str) -> Result<(), Refusal> {
    for (name, value) in object.as_object().into_iter().flatten() {
        require(
            fields.split(' ').any(|field| field == name),
            format!("Unrecognized request argument: {name}"),
        )?;
        require(
            name != "tools" || !list(value).is_empty(),
            "tools: [] is too short",
        )?;
    }
    Ok(())
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn text(value: &Value) -> String {
    value.as_str().map_or_else(
        || list(value).iter().map(|part| text(&part["text"])).collect(),
        Into::into,
    )
}

pub(super) fn header(headers: &HeaderMap, name: &str) -> String {
    headers
        .get(name)
        .map_or("", |value| value.to_str().unwrap())
        .trim_start_matches("Bearer ")
        .into()
}

pub(super) fn image(url: &Value) -> Item {
    Item::Image(
        text(url)
            .trim_start_matches("data:")
            .split(';')
            .next()
            .unwrap()
            .into(),
    )
}

pub(super) fn thinks(model: &str) -> bool {
    ["thinker", "ponderer"].contains(&model)
}

/// Returns a signature that is valid for one model under one key. It is valid base64, as Google's
/// SDK demands.
pub(super) fn signature(model: &str, key: &str) -> String {
    format!("{model:A<8}{:04}", key.len())
}

impl ParsedRequest {
    pub(super) fn check(self, bytes: usize) -> Result<Seen, Refusal> {
        let Self {
            key,
            model,
            cap,
            system,
            tools,
            items,
            ..
        } = self;
        if !key.starts_with(KEY) {
            return Err(Refusal::new(
                401,
                format!("Incorrect API key provided: {key}."),
            ));
        }
        let plain = [
            "small",
            "large",
            "anthropic/small",
            "claude-sonnet-4-6",
            "gpt-6-sol",
        ];
        if !thinks(&model) && !plain.contains(&model.as_str()) {
            return Err(Refusal::new(
                404,
                format!("The model {model:?} does not exist."),
            ));
        }
        let cap = cap.unwrap_or(16_384);
        require((1..=16_384).contains(&cap), "max_tokens is out of range")?;
        require(bytes < 800_000, "prompt is too long")?;
        let mut messages = Vec::new();
        let mut open = Vec::new();
        let mut ids = HashSet::new();
        let mut answering = false;
        let mut times = Vec::new();
        for item in items {
            let continues = match &item {
                Item::Result { .. } => true,
                Item::Text { role, .. } => role == "assistant" && !answering,
                other => !answering && !matches!(other, Item::Image(_)),
            };
            require(
                open.is_empty() || continues,
                "a tool call has no result in the next message",
            )?;
            answering = matches!(item, Item::Result { .. });
            messages.push(match item {
                Item::Text { role, text } => {
                    require(!text.trim().is_empty(), "content must be non-empty")?;
                    times.extend(TIME.captures_iter(&text).map(|found| found[1].to_owned()));
                    let text = TIME.replace_all(&text, "");
                    if text.is_empty() {
                        continue;
                    }
                    format!("{role}: {text}")
                }
                Item::Image(kind) => format!("image: {kind}"),
                Item::Thought(signed) => {
                    require(
                        signed == signature(&model, &key),
                        "Invalid signature of reasoning",
                    )?;
                    format!("thought: {model}")
                }
                Item::Call { id, name } => {
                    require(
                        ids.insert(id.clone()) && id.len() <= 40,
                        "tool call ids must be short and unique",
                    )?;
                    open.push(id);
                    format!("call: {name}")
                }
                Item::Result { id, output } => {
                    require(
                        open.contains(&id),
                        "a tool result answers no call in the message before it",
                    )?;
                    open.retain(|other| *other != id);
                    format!("tool: {output}")
                }
            });
        }
        let ends_well = messages.last().is_some_and(|last| {
            ["user", "tool", "image"]
                .iter()
                .any(|role| last.starts_with(role))
        });
        require(
            open.is_empty() && ends_well,
            "the conversation must end with a user message or a tool result",
        )?;
        Ok(Seen {
            model,
            key,
            cap,
            system,
            messages,
            times,
            tools,
            ..Seen::default()
        })
    }
}
