//! This module fakes the HTTP daemon of signal-cli, behind a proxy that asks for a token.

use std::{convert::Infallible, sync::Arc};

use async_trait::async_trait;
use axum::{
    Router,
    extract::State,
    response::sse::{Event, Sse},
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    Features, Platform, Post, Said, Stage, TOKEN, Trouble,
    call::{Call, Fake, bad_gateway, json_response, serve, text},
};

const NUMBER: &str = "+15555550199";

struct Signal {
    stage: Stage,
    /// This counts the events fetched from Signal's servers. The daemon fetches only while a client
    /// listens.
    fetched: Mutex<usize>,
}

pub(super) fn start() -> Arc<dyn Platform> {
    serve::<Signal>(Router::new().fallback(handle), |url| Signal {
        stage: Stage::new(url, 20, 500),
        fetched: Mutex::default(),
    })
}

fn refuse(code: i32, message: &str, result: Value) -> Response {
    let error =
        json!({"code": code, "message": message, "data": {"response": {"results": [result]}}});
    json_response(200, json!({"jsonrpc": "2.0", "id": 1, "error": error}))
}

fn uuid(number: &str) -> String {
    format!("a0000000-0000-4000-8000-0{}", &number[1..])
}

impl Signal {
    fn events(self: Arc<Self>, after: Option<usize>) -> Response {
        let state = (
            after.unwrap_or(*self.fetched.lock()),
            self.stage.cuts.subscribe(),
            self.stage.events.subscribe(),
            self.clone(),
        );
        let events = futures::stream::unfold(state, async |(next, mut cuts, mut events, fake)| {
            let data = tokio::select! {
                biased;
                _ = cuts.changed() => return None,
                all = events.wait_for(|all| all.len() > next) => all.unwrap()[next].to_string(),
            };
            *fake.fetched.lock() = next + 1;
            let event = Event::default()
                .id(format!("7-{}", next + 1))
                .event("receive")
                .data(data);
            Some((Ok::<_, Infallible>(event), (next + 1, cuts, events, fake)))
        });
        Sse::new(events).into_response()
    }

    fn send(&self, to: String, params: &Value) -> Response {
        let mut units = Vec::from_iter(
            text(&params["message"])
                .or(text(&params["emoji"]))
                .unwrap_or_default()
                .encode_utf16(),
        );
        if String::from_utf16(&units).unwrap().len() > 2000 {
            self.stage.record_breach("its text became an attachment");
        }
        // Only bold is shown.
        let bold = params["textStyle"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|style| style.as_str()?.strip_suffix(":BOLD"));
        for (start, length) in bold.rev().map(|range| range.split_once(':').unwrap()) {
            let start: usize = start.parse().unwrap();
            units.insert(start + length.parse::<usize>().unwrap(), b'*'.into());
            units.insert(start, b'*'.into());
        }
        let file = |uri: String| {
            let (name, data) = uri
                .strip_prefix("data:")?
                .split_once(";filename=")?
                .1
                .split_once(";base64,")?;
            Some((name.into(), BASE64_STANDARD.decode(data).ok()?))
        };
        let post = Post {
            about: text(&params["quoteTimestamp"]).or(text(&params["targetTimestamp"])),
            text: String::from_utf16(&units).unwrap(),
            is_marked: params["textStyle"][0].is_string(),
            file: text(&params["attachments"][0]).map(|uri| file(uri).unwrap()),
            is_reaction: params["emoji"].is_string(),
            to,
            ..Post::default()
        };
        if post.about.is_some()
            && !params["quoteAuthor"].is_string()
            && !params["targetAuthor"].is_string()
        {
            return refuse(-1, "Quote author parameter is missing", Value::Null);
        }
        if post.to == self.nobody() {
            return refuse(
                -1,
                "Failed to send message",
                json!({"type": "UNREGISTERED_FAILURE"}),
            );
        }
        match self.stage.accept_post(post, None) {
            Ok(id) => json_response(
                200,
                json!({
                    "jsonrpc": "2.0",
                    "id": 1,
                    "result": {"timestamp": id.parse::<u64>().unwrap()},
                }),
            ),
            Err(Trouble::Limit(seconds)) => {
                let result = json!({"type": "RATE_LIMIT_FAILURE", "retryAfterSeconds": seconds});
                refuse(-5, "Failed to send message due to rate limiting", result)
            }
            Err(Trouble::Markup) => refuse(-1, "Invalid textStyle syntax", Value::Null),
            Err(Trouble::Outage) => refuse(
                -1,
                "Failed to send message",
                json!({"type": "NETWORK_FAILURE"}),
            ),
            Err(Trouble::LostAnswer) => bad_gateway(),
        }
    }
}

async fn handle(State(fake): Fake<Signal>, call: Call) -> Response {
    let params = &call.fields["params"];
    let to = || {
        text(&params["recipient"][0])
            .or(text(&params["groupId"]))
            .unwrap()
    };
    let result = match call.fields["method"].as_str() {
        _ if call.header("authorization") != format!("Bearer {TOKEN}") => {
            return json_response(401, Value::Null);
        }
        _ if call.path == "api/v1/events" && call.query["account"] == NUMBER => {
            return fake.events(
                call.header("last-event-id")
                    .strip_prefix("7-")
                    .map(|last| last.parse().unwrap()),
            );
        }
        _ if params["account"] != NUMBER => {
            return refuse(-32_602, "Specified account does not exist", Value::Null);
        }
        Some("listGroups") => json!([]),
        Some("getAttachment") => {
            let (_, bytes) = fake.stage.file(params["id"].as_str().unwrap());
            json!({"data": BASE64_STANDARD.encode(bytes)})
        }
        Some("send" | "sendReaction") => return fake.send(to(), params),
        Some("sendTyping") => json!(fake.stage.record_typing(to())),
        _ => return refuse(-32_601, "Method not implemented", Value::Null),
    };
    json_response(200, json!({"jsonrpc": "2.0", "id": 1, "result": result}))
}

#[async_trait]
impl Platform for Signal {
    fn stage(&self) -> &Stage {
        &self.stage
    }

    fn features(&self) -> Features {
        Features {
            reactions: true,
            typing: true,
            quotes: true,
            replies: true,
            webhooks: false,
            bold: "*b*",
            limit: 2000,
            ..Features::BASIC
        }
    }

    fn account(&self) -> (Value, Value) {
        (
            json!({"type": "signal", "baseUrl": self.stage.url, "phoneNumber": NUMBER}),
            json!({"token": TOKEN}),
        )
    }

    fn person(&self, number: u32) -> String {
        format!("+1555555010{number}")
    }

    fn nobody(&self) -> String {
        "+15555550140".into()
    }

    async fn group(&self, number: u32) -> String {
        format!("+{}{number}=", "Ab/9".repeat(10) + "Z")
    }

    async fn say(&self, said: Said) -> String {
        let sent = 1_700_000_000_000 + self.stage.next_id();
        let number = self.person(said.from);
        let mut message = json!({"timestamp": sent, "message": said.text_with_mention("\u{fffc}")});
        if let Some(group) = said.group {
            message["groupInfo"] = json!({"groupId": self.group(group).await, "type": "DELIVER"});
        }
        if said.mention {
            message["mentions"] = json!([{
                "name": NUMBER,
                "number": NUMBER,
                "uuid": uuid(NUMBER),
                "start": 0,
                "length": 1,
            }]);
        }
        if let Some(id) = &said.reply_to {
            message["quote"] =
                json!({"id": id.parse::<u64>().unwrap(), "authorNumber": NUMBER, "text": "Noon"});
        }
        if let Some((name, bytes)) = said.file.clone() {
            message["attachments"] =
                json!([{"id": self.stage.store_file(name, bytes).to_string(), "filename": name}]);
        }
        if said.reaction_to.is_some() {
            message["message"] = Value::Null;
            message["reaction"] = json!({"emoji": said.text, "isRemove": false});
        }
        let envelope = json!({
            "sourceNumber": number,
            "sourceUuid": uuid(&number),
            "sourceName": said.name(),
            "timestamp": sent,
            "dataMessage": message,
        });
        let event = json!({"account": NUMBER, "envelope": envelope});
        self.stage.push([event.clone(), event]);
        sent.to_string()
    }
}
