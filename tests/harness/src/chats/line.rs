//! This module fakes LINE's Messaging API.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use async_trait::async_trait;
use axum::{
    Router,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    Features, Platform, Post, SIGNING_SECRET, Said, Sample, Stage, TOKEN, Trouble,
    call::{Call, Fake, bad_gateway, json_response, serve, text},
    shapes::{put_fields, sample, too_deep},
    stage::{hmac, utf16_len},
};

struct Line {
    stage: Stage,
    /// The key is a reply token that is still valid. The value is its chat.
    reply_tokens: Mutex<HashMap<String, String>>,
    /// The key is a retry key that has been accepted. The value is the id of its message.
    retry_keys: Mutex<HashMap<String, String>>,
    /// These people have written to the bot itself, and so have added it.
    friends: Mutex<HashSet<String>>,
    /// These videos are being prepared. Each is ready once its state has been asked for.
    unprepared: Mutex<HashSet<String>>,
    has_nonsense: AtomicBool,
}

pub(super) fn start() -> Arc<dyn Platform> {
    let make = |url| Line {
        stage: Stage::new(url, 2000, 1),
        reply_tokens: Mutex::default(),
        retry_keys: Mutex::default(),
        friends: Mutex::default(),
        unprepared: Mutex::default(),
        has_nonsense: false.into(),
    };
    serve::<Line>(Router::new().fallback(handle), make)
}

fn refuse(status: u16, message: &str) -> Response {
    json_response(status, json!({"message": message}))
}

fn profile(id: &str) -> Response {
    json_response(200, json!({"displayName": format!("Person{}", &id[32..])}))
}

impl Line {
    /// Returns a message without its mentions and its quote.
    fn content(&self, said: &Said) -> Value {
        let Some((name, bytes)) = said.file.clone() else {
            let id = format!("m{}", self.stage.next_id());
            return json!({"type": "text", "id": id, "text": said.text_with_mention("@🤖Bot")});
        };
        let is_picture = bytes.starts_with(b"\x89PNG");
        let id = format!("f{}", self.stage.store_file(name, bytes));
        let provider = json!({"type": "line"});
        match said.voice_seconds {
            Some(seconds) => {
                json!({"type": "audio", "id": id, "duration": seconds * 1000, "contentProvider": provider})
            }
            None if is_picture => json!({"type": "image", "id": id, "contentProvider": provider}),
            None if name.ends_with(".mp4") => {
                self.unprepared.lock().insert(id.clone());
                json!({"type": "video", "id": id, "contentProvider": provider})
            }
            None => json!({"type": "file", "id": id, "fileName": name}),
        }
    }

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
        if let Some(id) = self.retry_keys.lock().get(&key) {
            let message = "The retry key is already accepted";
            return json_response(
                409,
                json!({"message": message, "sentMessages": [{"id": id}]}),
            );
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
                let id = self.stage.posts().pop().unwrap().id;
                self.retry_keys.lock().insert(key, id);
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
        ["profile", id] if fake.friends.lock().contains(id) => profile(id),
        ["group", group, "member", id] if group.starts_with('C') => profile(id),
        ["message", "reply" | "push"] => fake.send(&call),
        ["message", id, "content"] if fake.unprepared.lock().contains(id) => {
            StatusCode::ACCEPTED.into_response()
        }
        ["message", id, "content"] => match id.strip_prefix('f') {
            Some(file) => fake.stage.file(file).1.into_response(),
            None => refuse(404, "Not found"),
        },
        ["message", id, "content", "transcoding"] => {
            let is_busy = fake.unprepared.lock().remove(id);
            let status = if is_busy { "processing" } else { "succeeded" };
            json_response(200, json!({"status": status}))
        }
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
            replies: true,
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
        if group.is_none() {
            self.friends.lock().insert(person.clone());
        }
        let mut message = self.content(&said);
        if said.mention && said.file.is_none() {
            let mentionee = json!({"index": 0, "length": 6, "type": "user", "isSelf": true});
            message["mention"] = json!({"mentionees": [mentionee]});
        }
        if let Some(id) = &said.reply_to {
            message["quotedMessageId"] = json!(id);
        }
        let chat = group.clone().unwrap_or(person.clone());
        let token = format!("reply-{event}");
        self.reply_tokens.lock().insert(token.clone(), chat);
        let source = json!({
            "type": if group.is_some() { "group" } else { "user" },
            "userId": person,
            "groupId": group,
        });
        for is_again in [false, true] {
            let mut one = json!({
                "type": "message",
                "mode": "active",
                "webhookEventId": event,
                "replyToken": token,
                "source": source,
                "message": message,
                "deliveryContext": {"isRedelivery": is_again},
            });
            let mut events = Vec::new();
            if self.has_nonsense.swap(false, Ordering::Relaxed) {
                events.extend([
                    too_deep(),
                    json!({"type": "message", "source": [], "message": 7}),
                ]);
            }
            put_fields(&mut one, said.fields.clone());
            events.push(one);
            let body = json!({"destination": "Ubot", "events": events}).to_string();
            let signature = BASE64_STANDARD.encode(hex::decode(hmac(&body)).unwrap());
            let headers = vec![("x-line-signature", signature)];
            self.stage.deliver((headers, body)).await;
        }
        text(&message["id"]).unwrap()
    }

    /// The fields are those of an event.
    fn samples(&self) -> Vec<Sample> {
        let of = |kind: &'static str, mut message: Value, shown| {
            message["type"] = json!(kind);
            message["id"] = json!(format!("m{}", self.stage.next_id()));
            sample(kind, json!({"message": message}), shown)
        };
        let notice = |kind: &'static str| sample(kind, json!({"type": kind, "message": null}), &[]);
        let place = json!({"title": "The office", "latitude": 37.5, "longitude": 127.25});
        let elsewhere =
            json!({"type": "external", "originalContentUrl": "https://a.example/b.jpg"});
        vec![
            of("location", place, &["The office, 37.5, 127.25"]),
            of(
                "sticker",
                json!({"text": "Ta", "keywords": ["Thanks"]}),
                &["sticker: Ta, Thanks"],
            ),
            of(
                "sticker",
                json!({"stickerId": "1"}),
                &["A sticker, which cannot"],
            ),
            of(
                "image",
                json!({"contentProvider": elsewhere}),
                &["https://a.example/b.jpg"],
            ),
            of("hologram", json!({}), &["hologram, which cannot"]),
            notice("follow"),
            notice("unsend"),
            notice("videoPlayComplete"),
            notice("membership"),
        ]
    }

    async fn send_nonsense(&self) {
        self.has_nonsense.store(true, Ordering::Relaxed);
    }

    /// Expires the reply tokens, as the passing of a minute does.
    async fn cut(&self) {
        self.reply_tokens.lock().clear();
    }
}
