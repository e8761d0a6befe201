//! This module fakes Google Chat, with Google's token and key endpoints.

use std::sync::Arc;

use async_trait::async_trait;
use axum::{Router, extract::State, response::Response};
use serde_json::{Value, json};

use super::{
    Features, Platform, Post, Said, Stage, Trouble,
    call::{Call, Fake, bad_gateway, json_response, serve, text},
    issuer,
};

const PROJECT: &str = "123456789012";
const EMAIL: &str = "bot@acme.iam.gserviceaccount.com";
const AUDIENCE: &str = "https://cadre.example/hooks/acme/bot";

struct GoogleChat {
    stage: Stage,
    is_add_on: bool,
}

pub(super) fn start(is_add_on: bool) -> Arc<dyn Platform> {
    serve::<GoogleChat>(Router::new().fallback(handle), |url| GoogleChat {
        stage: Stage::new(url, 2, 1000),
        is_add_on,
    })
}

fn refuse(code: u16, message: &str) -> Response {
    json_response(code, json!({"error": {"code": code, "message": message}}))
}

impl GoogleChat {
    fn secret(&self, email: &str) -> Value {
        let file = json!({
            "type": "service_account",
            "client_email": email,
            "private_key": *issuer::PRIVATE_KEY,
            "token_uri": format!("{}/token", self.stage.url),
        });
        json!({"serviceAccount": format!("{file:#}")})
    }

    fn sign_in(&self, form: &Value) -> Response {
        let claims = issuer::claims(
            form["assertion"].as_str().unwrap(),
            &format!("{}/token", self.stage.url),
        )
        .unwrap_or_default();
        let is_for_chat = claims["scope"] == "https://www.googleapis.com/auth/chat.bot";
        let is_valid = claims["iss"] == EMAIL
            && is_for_chat
            && form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer";
        if !is_valid {
            let error = json!({
                "error": "invalid_grant",
                "error_description": "Invalid grant: account not found",
            });
            return json_response(400, error);
        }
        let token = json!({
            "access_token": self.stage.issue_token(),
            "expires_in": 3599,
            "token_type": "Bearer",
        });
        json_response(200, token)
    }

    fn send(&self, space: &str, call: &Call) -> Response {
        let body_text = text(&call.fields["text"]).unwrap();
        let is_reply = call.query.contains_key("messageReplyOption");
        if body_text.contains("<users/") {
            self.stage.record_breach("it pinged everyone");
        }
        if call.fields.to_string().len() > 32_000 {
            self.stage.record_breach("its message was too large");
            return refuse(400, "The message is too large.");
        }
        let post = Post {
            to: match space.strip_prefix("dm") {
                Some(person) => format!("users/{person}"),
                None => format!("spaces/{space}"),
            },
            thread: if is_reply {
                text(&call.fields["thread"]["name"])
            } else {
                None
            },
            is_marked: body_text.contains('*'),
            text: body_text,
            ..Post::default()
        };
        match self
            .stage
            .accept_post(post, call.query.get("requestId").cloned())
        {
            Ok(id) => json_response(200, json!({"name": id})),
            Err(Trouble::Limit(_)) => {
                refuse(429, "Resource has been exhausted (e.g. check quota).")
            }
            Err(Trouble::Markup) => refuse(400, "Request contains an invalid argument."),
            Err(_) => bad_gateway(),
        }
    }
}

async fn handle(State(fake): Fake<GoogleChat>, call: Call) -> Response {
    match call.route()[..] {
        ["keys"] => json_response(200, issuer::key_set()),
        ["token"] => fake.sign_in(&call.fields),
        _ if !fake.stage.is_granted(&call) => {
            refuse(401, "Request had invalid authentication credentials.")
        }
        ["v1", "spaces"] => json_response(200, json!({})),
        ["v1", "spaces:findDirectMessage"] if call.query["name"] != fake.nobody() => json_response(
            200,
            json!({"name": call.query["name"].replace("users/", "spaces/dm")}),
        ),
        ["v1", "spaces", space, "messages"] => fake.send(space, &call),
        _ => refuse(404, "The specified direct message doesn't exist."),
    }
}

#[async_trait]
impl Platform for GoogleChat {
    fn stage(&self) -> &Stage {
        &self.stage
    }

    fn features(&self) -> Features {
        Features {
            overhears: false,
            files: false,
            threads: true,
            send_key: true,
            bold: "*b*",
            limit: 15_000,
            ..Features::BASIC
        }
    }

    fn account(&self) -> (Value, Value) {
        let url = &self.stage.url;
        let audience = self.is_add_on.then_some(AUDIENCE);
        let spec = json!({
            "type": "googlechat",
            "baseUrl": url,
            "appId": PROJECT,
            "keysUrl": format!("{url}/keys"),
            "webhookUrl": audience,
        });
        (spec, self.secret(EMAIL))
    }

    fn person(&self, number: u32) -> String {
        format!("users/10{number}")
    }

    fn nobody(&self) -> String {
        "users/404".into()
    }

    async fn group(&self, number: u32) -> String {
        format!("spaces/AAAA{number}")
    }

    fn wrong_secret(&self) -> Value {
        self.secret("deleted@acme.iam.gserviceaccount.com")
    }

    async fn say(&self, said: Said) -> String {
        let space = if let Some(group) = said.group {
            self.group(group).await
        } else {
            format!("spaces/dm10{}", said.from)
        };
        let name = format!("{space}/messages/{}", self.stage.next_id());
        let sender = json!({
            "name": self.person(said.from),
            "displayName": said.name(),
            "email": format!("{}@example.com", said.name()),
            "type": "HUMAN",
        });
        let message = json!({
            "name": name,
            "sender": sender,
            "text": said.text_with_mention("@Bot"),
            "argumentText": said.text_with_mention(""),
            "thread": {"name": said.thread.as_ref().unwrap_or(&name)},
            "threadReply": said.thread.is_some(),
        });
        let space = json!({"name": space, "singleUserBotDm": said.group.is_none()});
        let claims;
        let event;
        if self.is_add_on {
            let email = format!("service-{PROJECT}@gcp-sa-gsuiteaddons.iam.gserviceaccount.com");
            claims = json!({
                "iss": "https://accounts.google.com",
                "aud": AUDIENCE,
                "email": email,
                "email_verified": true,
            });
            event = json!({
                "chat": {"user": sender, "messagePayload": {"message": message, "space": space}},
            });
        } else {
            claims = json!({"iss": "chat@system.gserviceaccount.com", "aud": PROJECT});
            event = json!({"type": "MESSAGE", "user": sender, "message": message, "space": space});
        }
        if said.group.is_none() || said.mention {
            self.stage
                .deliver_twice((issuer::authorization(claims), event.to_string()))
                .await;
        }
        name
    }
}
