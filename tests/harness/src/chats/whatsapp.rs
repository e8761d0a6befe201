//! This module fakes WhatsApp's Cloud API.

use std::sync::Arc;

use async_trait::async_trait;
use axum::{
    Router,
    extract::State,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{
    Features, Platform, Post, SIGNING_SECRET, Said, Stage, TOKEN, Trouble,
    call::{Call, Fake, bad_gateway, json_response, serve, text},
    stage::{hmac, utf16_len},
};

const NUMBER_ID: &str = "106540352242922";
const NUMBER: &str = "15555550199";

struct WhatsApp {
    stage: Stage,
}

pub(super) fn start() -> Arc<dyn Platform> {
    serve::<WhatsApp>(Router::new().fallback(handle), |url| WhatsApp {
        stage: Stage::new(url, 45, 6000),
    })
}

fn refuse(status: u16, code: u32, message: &str) -> Response {
    json_response(
        status,
        json!({"error": {"message": message, "type": "OAuthException", "code": code}}),
    )
}

impl WhatsApp {
    async fn notify(&self, mut change: Value) {
        change["messaging_product"] = json!("whatsapp");
        change["metadata"] = json!({"display_phone_number": NUMBER, "phone_number_id": NUMBER_ID});
        let entry = json!({"id": "1", "changes": [{"field": "messages", "value": change}]});
        let body = json!({"object": "whatsapp_business_account", "entry": [entry]}).to_string();
        self.stage
            .deliver_twice((
                vec![("x-hub-signature-256", format!("sha256={}", hmac(&body)))],
                body,
            ))
            .await;
    }

    fn send(self: Arc<Self>, fields: &Value) -> Response {
        let content = &fields[fields["type"].as_str().unwrap()];
        let post = Post {
            to: text(&fields["to"]).unwrap(),
            about: text(&fields["context"]["message_id"]).or(text(&content["message_id"])),
            text: text(&content["body"])
                .or(text(&content["emoji"]))
                .unwrap_or_default(),
            is_marked: content["body"]
                .as_str()
                .is_some_and(|body| body.contains('*')),
            file: text(&content["id"]).map(|id| self.stage.file(&id)),
            is_reaction: fields["type"] == "reaction",
            ..Post::default()
        };
        let audience = if post.to.starts_with('+') {
            "individual"
        } else {
            "group"
        };
        if utf16_len(&post.text) > 4096
            || (post.text.is_empty() && post.file.is_none())
            || fields["recipient_type"] != audience
        {
            self.stage.record_breach("Invalid parameter");
            return refuse(400, 100, "(#100) Invalid parameter");
        }
        // Whether the person has written in the last 24 hours is only checked afterwards.
        if post.to == self.nobody() {
            let details =
                json!({"details": "Message failed to send because more than 24 hours have passed"});
            let errors =
                json!([{"code": 131_047, "title": "Re-engagement message", "error_data": details}]);
            let status = json!({
                "id": "wamid.late",
                "status": "failed",
                "recipient_id": post.to[1..],
                "errors": errors,
            });
            tokio::spawn(async move { self.notify(json!({"statuses": [status]})).await });
            return json_response(200, json!({"messages": [{"id": "wamid.late"}]}));
        }
        match self.stage.accept_post(post, None) {
            Ok(id) => json_response(200, json!({"messages": [{"id": id}]})),
            // WhatsApp does not say how long to wait.
            Err(Trouble::Limit(_)) => refuse(
                400,
                131_056,
                "(#131056) (Business Account, Consumer Account) pair rate limit hit",
            ),
            Err(Trouble::Markup) => refuse(400, 100, "(#100) Invalid parameter"),
            Err(_) => bad_gateway(),
        }
    }
}

async fn handle(State(fake): Fake<WhatsApp>, call: Call) -> Response {
    let stage = &fake.stage;
    let fields = &call.fields;
    let result = match Vec::from_iter(call.path.split('/'))[..] {
        _ if call.header("authorization") != format!("Bearer {TOKEN}") => {
            return refuse(
                401,
                190,
                &format!(
                    "Malformed access token {}",
                    &call.header("authorization")[7..]
                ),
            );
        }
        ["attachments", id] => return stage.file(id).1.into_response(),
        [_, NUMBER_ID] => json!({"id": NUMBER_ID, "display_phone_number": "+1 555-555-0199"}),
        [_, id] => json!({"url": format!("{}/attachments/{id}", stage.url)}),
        _ if fields["messaging_product"] != "whatsapp" => {
            return refuse(
                400,
                100,
                "(#100) The parameter messaging_product is required.",
            );
        }
        [_, NUMBER_ID, "media"] => call
            .file
            .map(|(name, bytes)| json!({"id": stage.store_file(&name, bytes).to_string()}))
            .unwrap(),
        [_, NUMBER_ID, "messages"] if fields["typing_indicator"]["type"] == "text" => {
            stage.record_typing(
                text(&fields["message_id"])
                    .unwrap()
                    .split('.')
                    .nth(1)
                    .unwrap()
                    .into(),
            );
            json!({"success": true})
        }
        [_, NUMBER_ID, "messages"] => return fake.send(fields),
        _ => return refuse(400, 2500, "Unknown path components"),
    };
    json_response(200, result)
}

#[async_trait]
impl Platform for WhatsApp {
    fn stage(&self) -> &Stage {
        &self.stage
    }

    fn features(&self) -> Features {
        Features {
            files: true,
            reactions: true,
            threads: false,
            typing: true,
            quotes: true,
            replies: true,
            send_key: false,
            webhooks: true,
            troubles: true,
            bold: "*b*",
            limit: 4096,
            ..Features::BASIC
        }
    }

    fn account(&self) -> (Value, Value) {
        (
            json!({"type": "whatsapp", "baseUrl": self.stage.url, "phoneNumberId": NUMBER_ID}),
            json!({
                "token": TOKEN,
                "signingSecret": SIGNING_SECRET,
                "verifyToken": "fake-verify-token",
            }),
        )
    }

    fn person(&self, number: u32) -> String {
        format!("+1555555010{number}")
    }

    fn nobody(&self) -> String {
        "+15555550140".into()
    }

    async fn group(&self, number: u32) -> String {
        format!("Y2FwaV9ncm91cDoxNTU{number}")
    }

    async fn say(&self, said: Said) -> String {
        let person = self.person(said.from);
        let text = said.text_with_mention("@15555550199");
        let group = if let Some(group) = said.group {
            Some(self.group(group).await)
        } else {
            None
        };
        let id = format!(
            "wamid.{}.{}",
            group.as_ref().unwrap_or(&person),
            self.stage.next_id()
        );
        let (kind, content) = match (said.file, said.reaction_to) {
            (Some((name, bytes)), _) => (
                "document",
                json!({
                    "id": self.stage.store_file(name, bytes).to_string(),
                    "filename": name,
                    "caption": text,
                }),
            ),
            (_, Some(target)) => ("reaction", json!({"message_id": target, "emoji": text})),
            _ => ("text", json!({"body": text})),
        };
        let mut message = json!({
            "id": id,
            "from": person[1..],
            "timestamp": "1700000000",
            "type": kind,
            kind: content,
        });
        if let Some(group) = group {
            message["group_id"] = json!(group);
        }
        if let Some(id) = said.reply_to {
            message["context"] = json!({"from": NUMBER, "id": id});
        }
        let contact =
            json!({"wa_id": person[1..], "profile": {"name": format!("Person{}", said.from)}});
        self.notify(json!({"contacts": [contact], "messages": [message]}))
            .await;
        id
    }
}
