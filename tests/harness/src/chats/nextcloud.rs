//! This module fakes Nextcloud Talk's bot API.

use std::sync::Arc;

use async_trait::async_trait;
use axum::{Router, extract::State, response::Response};
use serde_json::{Value, json};

use super::{
    CALL, Features, Platform, Post, SIGNING_SECRET, Said, Stage, Trouble,
    call::{Call, Fake, bad_gateway, json_response, serve, text},
    stage::hmac,
};

struct Talk {
    stage: Stage,
}

pub(super) fn start() -> Arc<dyn Platform> {
    serve::<Talk>(Router::new().fallback(handle), |url| Talk {
        stage: Stage::new(url, 1000, 1),
    })
}

fn ocs(status: u16, data: Value) -> Response {
    json_response(
        status,
        json!({"ocs": {"meta": {"statuscode": status, "message": ""}, "data": data}}),
    )
}

impl Talk {
    fn send(&self, post: Post) -> Response {
        if post.text.contains("@all") {
            self.stage.record_breach("it pinged everyone");
        }
        if post.text.chars().count() > 32_000 {
            self.stage.record_breach("its message was too long");
            return ocs(413, Value::Null);
        }
        match self.stage.accept_post(post, None) {
            Ok(_) => ocs(201, Value::Null),
            Err(Trouble::Limit(_)) => ocs(429, Value::Null),
            Err(Trouble::Markup) => ocs(400, Value::Null),
            Err(_) => bad_gateway(),
        }
    }
}

async fn handle(State(fake): Fake<Talk>, call: Call) -> Response {
    let random = call.header("x-nextcloud-talk-bot-random");
    let fields = &call.fields;
    let signed = ["message", "reaction", "token"]
        .into_iter()
        .find_map(|name| text(&fields[name]))
        .unwrap_or_default();
    let is_signed =
        call.header("x-nextcloud-talk-bot-signature") == hmac(&format!("{random}{signed}"));
    let post = |room: &str, about| Post {
        to: room.into(),
        about,
        is_marked: signed.contains('*'),
        text: signed.clone(),
        ..Post::default()
    };
    match call.route()[2..] {
        _ if call.header("ocs-apirequest") != "true" => {
            json_response(412, json!({"message": "CSRF check failed"}))
        }
        ["cloud", "capabilities"] => ocs(
            200,
            json!({"capabilities": {"spreed": {"features": ["bots-v1", "bot-features-api"]}}}),
        ),
        _ if random.len() < 32 => ocs(400, Value::Null),
        [.., room, "message"] if room == fake.nobody() => ocs(401, Value::Null),
        _ if !is_signed => ocs(401, Value::Null),
        [.., "bot", "ask-features"] => ocs(200, json!({"features": 11})),
        [.., "bot", room, "message"] => fake.send(post(room, text(&fields["replyTo"]))),
        [.., "bot", room, "reaction", id] => fake.send(Post {
            is_reaction: true,
            ..post(room, Some(id.into()))
        }),
        _ => ocs(404, Value::Null),
    }
}

#[async_trait]
impl Platform for Talk {
    fn stage(&self) -> &Stage {
        &self.stage
    }

    fn features(&self) -> Features {
        Features {
            direct_chats: false,
            mentions: false,
            files: false,
            reactions: true,
            quotes: true,
            replies: true,
            bold: "**b**",
            limit: 15_000,
            ..Features::BASIC
        }
    }

    fn account(&self) -> (Value, Value) {
        (
            json!({"type": "nextcloud-talk", "baseUrl": self.stage.url}),
            json!({"token": SIGNING_SECRET}),
        )
    }

    fn person(&self, number: u32) -> String {
        format!("users/person{number}")
    }

    fn nobody(&self) -> String {
        "notenabled".into()
    }

    async fn group(&self, number: u32) -> String {
        format!("n3xtc10u{number}")
    }

    async fn say(&self, said: Said) -> String {
        let id = self.stage.next_id().to_string();
        let content = |text: &str| json!({"message": text, "parameters": []}).to_string();
        let mut activity = json!({
            "type": "Create",
            "actor": {"type": "Person", "id": self.person(said.from), "name": said.name()},
            "object": {
                "type": "Note",
                "id": id,
                "name": "message",
                "content": content(&said.text_with_mention(CALL)),
            },
            "target": {"type": "Collection", "id": self.group(said.group.unwrap_or(2)).await},
        });
        if let Some(earlier) = &said.reply_to {
            activity["object"]["inReplyTo"] = json!({
                "actor": {"id": "bots/bot-1"},
                "object": {"id": earlier, "content": content("Noon")},
            });
        }
        if let Some(earlier) = &said.reaction_to {
            activity["type"] = json!("Like");
            activity["content"] = json!(said.text);
            activity["object"]["id"] = json!(earlier);
        }
        let random = format!("{id:r>64}");
        let body = activity.to_string();
        let headers = vec![
            (
                "x-nextcloud-talk-signature",
                hmac(&format!("{random}{body}")),
            ),
            ("x-nextcloud-talk-random", random),
        ];
        self.stage.deliver_twice((headers, body)).await;
        id
    }
}
