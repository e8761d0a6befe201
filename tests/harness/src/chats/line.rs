//! This module fakes LINE's Messaging API.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use async_trait::async_trait;
use axum::{
    Router,
    extract::State,
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    Features, Platform, Post, SIGNING_SECRET, Said, Stage, TOKEN, Trouble,
    call::{Call, Fake, bad_gateway, json_response, serve, text},
    stage::{hmac, utf16_len},
};

struct Line {
    stage: Stage,
    /// The key is a reply token that is still valid. The value is its chat.
    reply_tokens: Mutex<HashMap<String, String>>,
    retry_keys: Mutex<HashSet<String>>,
}

pub(super) fn start() -> Arc<dyn Platform> {
    let make = |url| Line {
        stage: Stage::new(url, 2000, 1),
        reply_tokens: Mutex::default(),
        retry_keys: Mutex::default(),
    };
    serve::<Line>(Router::new().fallback(handle), make)
}

fn refuse(status: u16, message: &str) -> Response {
    json_response(status, json!({"message": message}))
}

impl Line {
    fn send(&self, call: &Call) -> Response {
        let message = &call.fields["messages"][0];
        let key = call.header("x-line-retry-key");
        let token = text(&call.fields["replyToken"]);
        let to = match &token {
            Some(token) => self.reply_tokens.lock().get(token).cloned(),
            None => text(&call.fields["to"]),
        };
        let Some(to) = to else {
            return refuse(400, "Invalid reply token");
        };
        let is_first = self.stage.posts().is_empty();
        if token.is_none() && is_first {
            self.stage
                .record_breach("it paid for a push where a reply was free");
        }
        let body_text = text(&message["text"])
            .or(text(&message["originalContentUrl"]))
            .unwrap();
        let key_length = if token.is_some() { 0 } else { 36 };
        if utf16_len(&body_text) > 5000 || key.len() != key_length {
            self.stage.record_breach("its request was not valid");
            return refuse(400, "The request body has 1 error(s)");
        }
        if to == self.nobody() {
            return refuse(400, "Failed to send messages");
        }
        if self.retry_keys.lock().contains(&key) {
            return refuse(409, "The retry key is already accepted");
        }
        let post = Post {
            to,
            text: body_text,
            is_picture: message["type"] == "image",
            ..Post::default()
        };
        let taken = self.stage.accept_post(post, None);
        if matches!(taken, Ok(_) | Err(Trouble::LostAnswer)) {
            if let Some(token) = token {
                self.reply_tokens.lock().remove(&token);
            } else {
                self.retry_keys.lock().insert(key);
            }
        }
        match taken {
            Ok(id) => json_response(200, json!({"sentMessages": [{"id": id}]})),
            Err(Trouble::Limit(_)) => refuse(
                429,
                "The API rate limit has been exceeded. Try again later.",
            ),
            Err(_) => bad_gateway(),
        }
    }
}

async fn handle(State(fake): Fake<Line>, call: Call) -> Response {
    match call.route()[2..] {
        _ if call.header("authorization") != format!("Bearer {TOKEN}") => {
            refuse(401, "Authentication failed.")
        }
        ["info"] => json_response(200, json!({"userId": "Ubot", "basicId": "@216ruabc"})),
        ["profile", id] => {
            json_response(200, json!({"displayName": format!("Person{}", &id[32..])}))
        }
        ["message", "reply" | "push"] => fake.send(&call),
        ["message", id, "content"] => fake.stage.file(id).1.into_response(),
        ["chat", "loading", "start"] => json_response(
            202,
            json!(
                fake.stage
                    .record_typing(text(&call.fields["chatId"]).unwrap())
            ),
        ),
        _ => refuse(404, "Not found"),
    }
}

#[async_trait]
impl Platform for Line {
    fn stage(&self) -> &Stage {
        &self.stage
    }

    fn features(&self) -> Features {
        Features {
            captions: false,
            links: true,
            typing: true,
            limit: 5000,
            ..Features::BASIC
        }
    }

    fn account(&self) -> (Value, Value) {
        (
            json!({"type": "line", "baseUrl": self.stage.url}),
            json!({"token": TOKEN, "signingSecret": SIGNING_SECRET}),
        )
    }

    fn person(&self, number: u32) -> String {
        format!("U{number:032}")
    }

    fn nobody(&self) -> String {
        self.person(404)
    }

    async fn group(&self, number: u32) -> String {
        format!("C{number:032}")
    }

    async fn say(&self, said: Said) -> String {
        let event = format!("01EVENT{}", self.stage.next_id());
        let person = self.person(said.from);
        let group = if let Some(group) = said.group {
            Some(self.group(group).await)
        } else {
            None
        };
        let mut mentionees = Vec::new();
        if said.mention {
            mentionees.push(json!({"index": 0, "length": 6, "type": "user", "isSelf": true}));
        }
        let message = match said.file.clone() {
            Some((name, bytes)) if bytes.starts_with(b"\x89PNG") => {
                json!({"type": "image", "id": self.stage.store_file(name, bytes).to_string()})
            }
            Some((name, bytes)) => {
                json!({
                    "type": "file",
                    "fileName": name,
                    "id": self.stage.store_file(name, bytes).to_string(),
                })
            }
            None => {
                json!({
                    "type": "text",
                    "id": event,
                    "text": said.text_with_mention("@🤖Bot"),
                    "mention": {"mentionees": mentionees},
                })
            }
        };
        let chat = group.clone().unwrap_or(person.clone());
        let token = format!("reply-{event}");
        self.reply_tokens.lock().insert(token.clone(), chat);
        let source = json!({
            "type": if group.is_some() { "group" } else { "user" },
            "userId": person,
            "groupId": group,
        });
        for is_again in [false, true] {
            let one = json!({
                "type": "message",
                "mode": "active",
                "webhookEventId": event,
                "replyToken": token,
                "source": source,
                "message": message,
                "deliveryContext": {"isRedelivery": is_again},
            });
            let body = json!({"destination": "Ubot", "events": [one]}).to_string();
            let signature = BASE64_STANDARD.encode(hex::decode(hmac(&body)).unwrap());
            let headers = vec![("x-line-signature", signature)];
            self.stage.deliver((headers, body)).await;
        }
        event
    }

    /// Expires the reply tokens, as the passing of a minute does.
    async fn cut(&self) {
        self.reply_tokens.lock().clear();
    }
}
