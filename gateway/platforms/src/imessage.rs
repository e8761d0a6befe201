//! iMessage is reached through a BlueBubbles server on a Mac. That server sends each webhook only
//! once, so it is polled too.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cadre_egress::Egress;
use cadre_protocol::Address;
use cadre_rules::{
    channels::Sender,
    secrets::{SIGNING_KEY, TOKEN_KEY},
};
use reqwest::{Method, RequestBuilder, multipart::Form};
use serde_json::{Value, json};

use crate::{
    Account, Attachment, Capabilities, Dialect, Fault, Files, Hook, Hooked, InboundMessage,
    InboundSink, Item, Pace, Platform, Remedy, Stamp, encode_cursor, markup, read_cursor,
    web::{Api, ApiResponse, JsonExt, check_secret, download, one_hour_cache},
};

pub(crate) static DIALECT: Dialect = Dialect::plain(markup::utf16_len, 4000);
const WITH: [&str; 3] = ["chats", "attachments", "attributedBody"];
const PAGE: usize = 100;
const POLL: Duration = Duration::from_secs(2);
const POLL_BESIDE_WEBHOOKS: Duration = Duration::from_secs(10);

pub(crate) struct BlueBubbles {
    api: Api,
    password: String,
    hook_secret: Option<String>,
    me: moka::future::Cache<String, String>,
}

impl BlueBubbles {
    pub(crate) fn new(account: &Account, egress: &Egress) -> Result<Self, Fault> {
        Ok(Self {
            api: Api::new(egress, account.base("https://bluebubbles.invalid")?),
            password: account.required_secret(TOKEN_KEY)?,
            hook_secret: account.secret(SIGNING_KEY)?,
            me: one_hour_cache(),
        })
    }

    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.api
            .request(method, &[&["api", "v1"], path].concat())
            .query(&[("password", &self.password)])
    }

    async fn query(&self, mut fields: Value) -> Result<Vec<Value>, Fault> {
        fields["with"] = WITH.as_slice().into();
        fields["limit"] = PAGE.into();
        let request = self.request(Method::POST, &["message", "query"]);
        let rows = send_request(request.json(&fields)).await?;
        Ok(rows.elements().cloned().collect())
    }

    async fn inbound_messages(&self, messages: &[Value]) -> Result<Vec<InboundMessage>, Fault> {
        let me = self
            .me
            .try_get_with(String::new(), self.identify())
            .await
            .map_err(|fault| (*fault).clone())?;
        Ok(messages
            .iter()
            .filter_map(|message| to_inbound(message, &me))
            .collect())
    }

    /// Receives the rows after `floor`, and returns the number of the last one.
    async fn catch_up(&self, floor: u64, sink: &dyn InboundSink) -> Result<u64, Fault> {
        let after = json!([{"statement": "message.ROWID > :row", "args": {"row": floor}}]);
        let mut top = floor;
        for offset in (0..).step_by(PAGE) {
            let page = self
                .query(json!({"where": after, "sort": "ASC", "offset": offset}))
                .await?;
            sink.receive(self.inbound_messages(&page).await?, None)
                .await;
            top = top.max(last_row(&page));
            if page.len() < PAGE {
                break;
            }
        }
        Ok(top)
    }
}

async fn send_request(request: RequestBuilder) -> Result<Value, Fault> {
    let mut response = ApiResponse::send(request).await?;
    let error_text = match &response.body["error"]["message"] {
        detail if detail.is_string() => detail,
        _ => &response.body["message"],
    };
    let remedy = match error_text.as_str() {
        _ if response.body["status"] == 200 => return Ok(response.body["data"].take()),
        Some(error_text) if error_text.contains("already queued") => Remedy::Retry,
        // The Messages app has the message, and has marked it as not delivered.
        _ if response.body["data"]["error"].as_u64() > Some(0) => Remedy::None,
        _ => response.remedy(None),
    };
    Err(response.fault(remedy, error_text))
}

fn last_row(messages: &[Value]) -> u64 {
    messages
        .iter()
        .filter_map(|message| message["originalROWID"].as_u64())
        .max()
        .unwrap_or(0)
}

pub(crate) fn to_inbound(message: &Value, me: &str) -> Option<InboundMessage> {
    let chat = message["chats"][0]["guid"].text()?;
    // Anyone can send an SMS under another's number.
    let service = message["handle"]["service"]
        .as_str()
        .or(chat.split(';').next());
    let is_genuine = service == Some("iMessage");
    let is_message = message["itemType"] == 0
        && message["associatedMessageGuid"].is_null()
        && message["isFromMe"] == false;
    if !is_genuine || !is_message {
        return None;
    }
    let sender = Sender {
        id: message["handle"]["address"].text()?,
        ..Sender::default()
    };
    let mut runs = message["attributedBody"]
        .elements()
        .flat_map(|body| body["runs"].elements());
    let to_attachment = |file: &Value| {
        Some(Attachment {
            reference: file["guid"].text()?,
            name: file["transferName"].text(),
            mime: file["mimeType"].text(),
        })
    };
    let group = chat.contains(";+;").then(|| chat.clone());
    let mut received = InboundMessage::new(message["guid"].text()?, sender, group);
    received.address.via = Some(chat);
    Some(InboundMessage {
        text: message["text"]
            .text()
            .unwrap_or_default()
            .replace('\u{fffc}', "")
            .trim()
            .into(),
        is_mention: runs.any(|run| run["attributes"]["__kIMMentionConfirmedMention"] == me),
        attachments: message["attachments"]
            .elements()
            .filter_map(to_attachment)
            .collect(),
        ..received
    })
}

#[async_trait]
impl Platform for BlueBubbles {
    fn capabilities(&self) -> Capabilities {
        // One app sends to all chats, one message at a time.
        let pace = Pace {
            burst: 10,
            millis: 500,
        };
        Capabilities {
            dialect: &DIALECT,
            in_one_chat: pace,
            in_all: pace,
            typing: None,
            files: Files::Uploaded,
            has_reactions: false,
            shares_hooks: false,
        }
    }

    async fn identify(&self) -> Result<String, Fault> {
        let about = send_request(self.request(Method::GET, &["server", "info"])).await?;
        Ok(about["detected_imessage"]
            .text()
            .or(about["computer_id"].text())
            .unwrap_or_default())
    }

    async fn listen(&self, sink: &dyn InboundSink) -> Result<(), Fault> {
        let me = self.identify().await?;
        let mut floor = match read_cursor(sink, &me).await {
            Some(row) => row,
            None => last_row(&self.query(json!({"sort": "DESC"})).await?),
        };
        sink.receive(Vec::new(), encode_cursor(&me, floor)).await;
        sink.connected(&me).await;
        let mut seen = floor;
        loop {
            // A row joins its chat a moment after it is written, so each is looked for twice.
            let before = seen;
            seen = self.catch_up(floor, sink).await?;
            if floor != before {
                floor = before;
                sink.receive(Vec::new(), encode_cursor(&me, floor)).await;
            }
            let pause = if self.hook_secret.is_some() {
                POLL_BESIDE_WEBHOOKS
            } else {
                POLL
            };
            tokio::time::sleep(pause).await;
        }
    }

    /// The webhook's body is not signed, so it is trusted only to say which message to read.
    async fn hook(&self, hook: &Hook) -> Result<Hooked, Fault> {
        check_secret(
            hook.query.get("secret").map_or("", String::as_str),
            self.hook_secret.as_ref(),
        )?;
        let event = hook.json()?;
        if event["type"] != "new-message" {
            return Ok(Hooked::default());
        }
        let Some(guid) = event["data"]["guid"].text() else {
            return Ok(Hooked::default());
        };
        let read = async {
            let message = send_request(
                self.request(Method::GET, &["message", &guid])
                    .query(&[("with", WITH.join(","))]),
            )
            .await?;
            self.inbound_messages(&[message]).await
        };
        Ok(Hooked::from_iter(
            read.await.map_err(Fault::into_retryable)?,
        ))
    }

    async fn send(&self, to: &Address, item: Item<'_>, stamp: Stamp<'_>) -> Result<(), Fault> {
        let chat = to.via.clone().unwrap_or(if to.is_person {
            format!("iMessage;-;{}", to.chat)
        } else {
            to.chat.clone()
        });
        let request = match item {
            Item::File(file) => {
                let form = Form::new()
                    .text("chatGuid", chat)
                    .text("tempGuid", stamp.key.to_owned());
                let form = form
                    .text("name", file.name.to_owned())
                    .part("attachment", file.part()?);
                self.request(Method::POST, &["message", "attachment"])
                    .multipart(form)
            }
            _ => {
                let fields =
                    json!({"chatGuid": chat, "tempGuid": stamp.key, "message": item.text()?});
                self.request(Method::POST, &["message", "text"])
                    .json(&fields)
            }
        };
        send_request(request).await.map(drop)
    }

    async fn fetch(&self, file: &Attachment, max_bytes: usize) -> Result<Bytes, Fault> {
        download(
            self.request(Method::GET, &["attachment", &file.reference, "download"]),
            max_bytes,
        )
        .await
    }
}
