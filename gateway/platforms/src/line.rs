//! This module speaks LINE's Messaging API.

use std::time::Duration;

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use cadre_egress::Egress;
use cadre_protocol::Address;
use cadre_rules::{
    channels::Sender,
    secrets::{SIGNING_KEY, TOKEN_KEY},
};
use moka::future::Cache;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    Account, Attachment, Capabilities, Dialect, Fault, Files, Hook, Hooked, InboundMessage, Item,
    Pace, Platform, Remedy, Stamp, markup,
    web::{Api, ApiResponse, JsonExt, check_secret, download, hmac, one_hour_cache},
};

pub(crate) static DIALECT: Dialect = Dialect::plain(markup::utf16_len, 5000);

pub(crate) struct Line {
    api: Api,
    content: Api,
    token: String,
    secret: String,
    /// These reply tokens are known to be used up.
    used_reply_tokens: Cache<String, ()>,
    names: Cache<String, Option<String>>,
}

impl Line {
    pub(crate) fn new(account: &Account, egress: &Egress) -> Result<Self, Fault> {
        Ok(Self {
            api: Api::new(egress, account.base("https://api.line.me/v2/bot")?),
            content: Api::new(egress, account.base("https://api-data.line.me/v2/bot")?),
            token: account.required_secret(TOKEN_KEY)?,
            secret: account.required_secret(SIGNING_KEY)?,
            used_reply_tokens: one_hour_cache(),
            names: one_hour_cache(),
        })
    }

    async fn call(&self, request: RequestBuilder) -> Result<Value, Fault> {
        let response = ApiResponse::send(request.bearer_auth(&self.token)).await?;
        let error_text = &response.body["message"];
        match response.status.as_u16() {
            // LINE has already accepted a send with that retry key.
            409 => Ok(Value::Null),
            429 if error_text
                .as_str()
                .is_some_and(|error_text| error_text.contains("monthly")) =>
            {
                Err(response.fault(Remedy::None, error_text))
            }
            _ => response.into_result("/message"),
        }
    }

    fn post(&self, path: &[&str], body: Value) -> RequestBuilder {
        self.api.request(Method::POST, path).json(&body)
    }
}

/// Returns the text without the bot's mentions, and whether it had any. Mentions are ranges of
/// UTF-16 units.
fn strip_own_mentions(message: &Value) -> (String, bool) {
    let mine = message["mention"]["mentionees"]
        .elements()
        .filter(|one| one["isSelf"] == true)
        .take(crate::web::MAX_MENTIONS);
    let ranges = Vec::from_iter(
        mine.filter_map(|one| Some((one["index"].as_u64()?, one["length"].as_u64()?))),
    );
    let is_kept = |at: u64| {
        !ranges
            .iter()
            .any(|(start, length)| at >= *start && at - start < *length)
    };
    let units = message["text"]
        .as_str()
        .unwrap_or_default()
        .encode_utf16()
        .zip(0..);
    let kept = Vec::from_iter(units.filter(|(_, at)| is_kept(*at)).map(|(unit, _)| unit));
    (
        String::from_utf16_lossy(&kept).trim().into(),
        !ranges.is_empty(),
    )
}

pub(crate) fn to_inbound(event: &Value) -> Option<InboundMessage> {
    if event["type"] != "message" || event["mode"] == "standby" {
        return None;
    }
    let message = &event["message"];
    let id = message["id"].text()?;
    let source = &event["source"];
    let sender = Sender {
        id: source["userId"].text()?,
        ..Sender::default()
    };
    let mut received = InboundMessage::new(
        id.clone(),
        sender,
        source["groupId"].text().or(source["roomId"].text()),
    );
    received.key = event["webhookEventId"].text()?;
    received.address.via = event["replyToken"].text();
    let file = |mime: Option<&str>| Attachment {
        reference: id,
        name: message["fileName"].text(),
        mime: mime.map(Into::into),
    };
    match message["type"].as_str()? {
        "text" => (received.text, received.is_mention) = strip_own_mentions(message),
        "location" => {
            received.text = format!(
                "[A location: {}, {}]",
                message["latitude"], message["longitude"]
            )
        }
        "sticker" => {
            received.text = format!(
                "[A sticker: {}]",
                message["keywords"][0].as_str().unwrap_or("no words")
            )
        }
        "image" => received.attachments.push(file(Some("image/jpeg"))),
        "video" => received.attachments.push(file(Some("video/mp4"))),
        "audio" => received.attachments.push(file(Some("audio/mp4"))),
        "file" => received.attachments.push(file(None)),
        _ => return None,
    }
    Some(received)
}

#[async_trait]
impl Platform for Line {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            dialect: &DIALECT,
            in_one_chat: Pace {
                burst: 10,
                millis: 200,
            },
            in_all: Pace {
                burst: 100,
                millis: 5,
            },
            typing: Some(Duration::from_secs(55)),
            // That is LINE's limit for a preview.
            files: Files::Linked {
                picture_bytes: 1_000_000,
            },
            has_reactions: false,
            shares_hooks: false,
        }
    }

    async fn identify(&self) -> Result<String, Fault> {
        Ok(
            self.call(self.api.request(Method::GET, &["info"])).await?["basicId"]
                .text()
                .unwrap_or_default(),
        )
    }

    async fn hook(&self, hook: &Hook) -> Result<Hooked, Fault> {
        let expected = BASE64_STANDARD.encode(hmac(&self.secret, "", &hook.body));
        check_secret(hook.header("x-line-signature"), Some(&expected))?;
        Ok(hook.json()?["events"]
            .elements()
            .filter_map(to_inbound)
            .collect())
    }

    /// A reply is free, and a push counts against the month's allowance.
    async fn send(&self, to: &Address, item: Item<'_>, stamp: Stamp<'_>) -> Result<(), Fault> {
        let messages = match item {
            Item::Picture(link) => {
                json!([{"type": "image", "originalContentUrl": link, "previewImageUrl": link}])
            }
            _ => json!([{"type": "text", "text": item.text()?}]),
        };
        if let Some(token) = &to.via
            && to.message.is_some()
            && !self.used_reply_tokens.contains_key(token)
        {
            let body = json!({"replyToken": token, "messages": messages});
            match self.call(self.post(&["message", "reply"], body)).await {
                Err(fault) if fault.remedy != Remedy::None => return Err(fault),
                replied => {
                    self.used_reply_tokens.insert(token.clone(), ()).await;
                    if replied.is_ok() {
                        return Ok(());
                    }
                }
            }
        }
        let digest = Sha256::digest(stamp.key);
        let key = uuid::Builder::from_random_bytes(std::array::from_fn(|at| digest[at]))
            .into_uuid()
            .to_string();
        let push = self.post(
            &["message", "push"],
            json!({"to": to.chat, "messages": messages}),
        );
        self.call(push.header("x-line-retry-key", key))
            .await
            .map(drop)
    }

    /// Groups have no indicator.
    async fn show_typing(&self, to: &Address) -> Result<(), Fault> {
        if to.is_person {
            self.call(self.post(
                &["chat", "loading", "start"],
                json!({"chatId": to.chat, "loadingSeconds": 60}),
            ))
            .await?;
        }
        Ok(())
    }

    async fn fetch(&self, file: &Attachment, max_bytes: usize) -> Result<Bytes, Fault> {
        let request = self
            .content
            .request(Method::GET, &["message", &file.reference, "content"]);
        download(request.bearer_auth(&self.token), max_bytes).await
    }

    async fn name_of(&self, id: &str) -> Option<String> {
        let load = async {
            self.call(self.api.request(Method::GET, &["profile", id]))
                .await
                .ok()?["displayName"]
                .text()
        };
        self.names.get_with(id.into(), load).await
    }
}
