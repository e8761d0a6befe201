//! This module fakes a BlueBubbles server.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use async_trait::async_trait;
use axum::{
    Router,
    extract::State,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{
    Features, Platform, Post, SIGNING_SECRET, Said, Stage, TOKEN, Trouble,
    call::{Call, Fake, bad_gateway, json_response, rate_limited, serve, text},
};

const ME: &str = "bot@example.com";

/// The stage's events are the rows of the Mac's database.
struct BlueBubbles {
    stage: Stage,
    by_webhook: bool,
    loses_next_webhook: AtomicBool,
}

pub(super) fn start(by_webhook: bool) -> Arc<dyn Platform> {
    let make = |url| BlueBubbles {
        stage: Stage::new(url, 1000, 1),
        by_webhook,
        loses_next_webhook: false.into(),
    };
    let fake = serve(Router::new().fallback(handle), make);
    fake.write(
        &fake.person(1),
        json!({"text": "long ago", "chats": [{"guid": "iMessage;-;person1@example.com"}]}),
    );
    fake
}

fn refuse(status: u16, message: &str, data: Value) -> Response {
    json_response(
        status,
        json!({
            "status": status,
            "message": "Error",
            "error": {"type": "Error", "message": message},
            "data": data,
        }),
    )
}

impl BlueBubbles {
    fn write(&self, address: &str, mut row: Value) -> String {
        let guid = format!("GUID-{}", self.stage.next_id());
        row["guid"] = json!(guid);
        row["itemType"] = json!(0);
        row["isFromMe"] = json!(row["isFromMe"] == true);
        row["handle"] = json!({"address": address, "service": "iMessage"});
        self.stage.events.send_modify(|rows| {
            row["originalROWID"] = json!(rows.len() + 1);
            rows.push(row);
        });
        guid
    }

    fn query(&self, fields: &Value) -> Value {
        let floor = fields["where"][0]["args"]["row"].as_u64();
        let number = |name: &str| fields[name].as_u64().unwrap_or(0) as usize;
        let mut rows = Vec::from_iter(
            self.stage
                .events
                .borrow()
                .iter()
                .filter(|row| row["originalROWID"].as_u64() > floor)
                .cloned(),
        );
        if fields["sort"] == "DESC" {
            rows.reverse();
        }
        rows.into_iter()
            .skip(number("offset"))
            .take(number("limit").min(1000))
            .collect()
    }

    fn send(&self, call: &Call) -> Response {
        let chat = text(&call.fields["chatGuid"]).unwrap();
        let message = text(&call.fields["message"]).unwrap_or_default();
        let post = Post {
            to: chat.replace("iMessage;-;", ""),
            text: message,
            file: call.file.clone(),
            ..Post::default()
        };
        if call.fields["tempGuid"].is_null() {
            return refuse(400, "A 'tempGuid' is required", Value::Null);
        }
        if post.to == self.nobody() {
            return refuse(500, "Message failed to send!", json!({"error": 22}));
        }
        let row = json!({"text": post.text, "isFromMe": true, "chats": [{"guid": chat}]});
        match self.stage.accept_post(post.clone(), None) {
            Ok(_) => json_response(
                200,
                json!({"status": 200, "data": {"guid": self.write(&post.to, row)}}),
            ),
            // The server has no limit of its own, but the tunnel in front of it has.
            Err(Trouble::Limit(seconds)) => rate_limited("retry-after", seconds, 429, Value::Null),
            Err(_) => bad_gateway(),
        }
    }
}

async fn handle(State(fake): Fake<BlueBubbles>, call: Call) -> Response {
    let data = match call.route()[2..] {
        _ if call.query["password"] != TOKEN => return refuse(401, "Unauthorized", Value::Null),
        ["server", "info"] => json!({"computer_id": "bot@mac", "detected_imessage": ME}),
        ["message", "query"] => fake.query(&call.fields),
        ["message", "text" | "attachment"] => return fake.send(&call),
        ["message", guid] => fake
            .stage
            .events
            .borrow()
            .iter()
            .find(|row| row["guid"] == guid)
            .unwrap()
            .clone(),
        ["attachment", id, "download"] => return fake.stage.file(id).1.into_response(),
        _ => return refuse(404, "Not Found", Value::Null),
    };
    json_response(
        200,
        json!({"status": 200, "message": "Success", "data": data}),
    )
}

#[async_trait]
impl Platform for BlueBubbles {
    fn stage(&self) -> &Stage {
        &self.stage
    }

    fn features(&self) -> Features {
        Features {
            webhooks: self.by_webhook,
            ..Features::BASIC
        }
    }

    fn account(&self) -> (Value, Value) {
        let secret = if self.by_webhook {
            json!({"token": TOKEN, "signingSecret": SIGNING_SECRET})
        } else {
            json!({"token": TOKEN})
        };
        (
            json!({"type": "imessage", "baseUrl": self.stage.url}),
            secret,
        )
    }

    fn person(&self, number: u32) -> String {
        format!("person{number}@example.com")
    }

    fn nobody(&self) -> String {
        "nobody@example.com".into()
    }

    async fn group(&self, number: u32) -> String {
        format!("iMessage;+;chat10{number}")
    }

    async fn say(&self, said: Said) -> String {
        let person = self.person(said.from);
        let chat = if let Some(group) = said.group {
            self.group(group).await
        } else {
            format!("iMessage;-;{person}")
        };
        let mut runs = Vec::new();
        if said.mention {
            runs.push(json!({"range": [0, 3], "attributes": {"__kIMMentionConfirmedMention": ME}}));
        }
        let mut row = json!({
            "text": said.text_with_mention("Bot"),
            "chats": [{"guid": chat}],
            "attributedBody": [{"runs": runs}],
        });
        if let Some((name, bytes)) = said.file {
            row["attachments"] = json!([{
                "guid": self.stage.store_file(name, bytes).to_string(),
                "transferName": name,
            }]);
            row["text"] = json!(format!("\u{fffc}{}", said.text));
        }
        let guid = self.write(&person, row);
        if self.by_webhook && !self.loses_next_webhook.swap(false, Ordering::Relaxed) {
            let body = json!({"type": "new-message", "data": {"guid": guid, "text": said.text}});
            self.stage
                .deliver_twice((vec![("?secret", SIGNING_SECRET.into())], body.to_string()))
                .await;
        }
        guid
    }

    async fn cut(&self) {
        self.loses_next_webhook.store(true, Ordering::Relaxed);
    }
}
