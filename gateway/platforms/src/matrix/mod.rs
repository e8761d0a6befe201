//! This module speaks Matrix's client-server API, in rooms that are not encrypted.

mod sync;

use std::{collections::BTreeSet, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use cadre_egress::Egress;
use cadre_protocol::Address;
use cadre_rules::{channels::ENCRYPTED, secrets::TOKEN_KEY};
use moka::future::Cache;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell};

use crate::{
    Account, Attachment, Capabilities, Dialect, Fault, Files, InboundSink, Item, Pace, Platform,
    Remedy, Stamp, markup, quoted_message,
    web::{Api, ApiResponse, JsonExt, download, without_nulls},
};

/// An event holds both forms of the text, JSON may double each, and the whole must fit 65,536
/// bytes.
pub(crate) static DIALECT: Dialect = Dialect {
    escape: |text, is_code| {
        markup::escape_html(text).replace('\n', if is_code { "\n" } else { "<br>" })
    },
    wrap: markup::wrap_html,
    has_links: true,
    by_lines: false,
    size: str::len,
    limit: 15_000,
};
/// This field marks what the bot sends. `m.notice` would say the same, but notifies nobody.
const FROM_A_BOT: &str = "dev.cadre.bot";

pub(crate) struct Matrix {
    api: Api,
    token: String,
    me: OnceCell<String>,
    /// The key is a room. The value says whether it is one person's chat with the bot.
    direct: Cache<String, bool>,
    /// This lock is held while `m.direct` is read and written back.
    directory: Mutex<()>,
    encrypted: parking_lot::Mutex<BTreeSet<String>>,
}

impl Matrix {
    pub(crate) fn new(account: &Account, egress: &Egress) -> Result<Self, Fault> {
        Ok(Self {
            api: Api::new(egress, account.base("https://matrix.invalid")?),
            token: account.required_secret(TOKEN_KEY)?,
            me: OnceCell::new(),
            direct: Cache::new(10_000),
            directory: Mutex::default(),
            encrypted: Default::default(),
        })
    }

    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.api
            .request(method, &[&["_matrix", "client", "v3"], path].concat())
            .bearer_auth(&self.token)
    }

    async fn get(&self, path: &[&str]) -> Result<Value, Fault> {
        send_request(self.request(Method::GET, path)).await
    }

    /// Returns null for what does not exist or is hidden from the bot.
    async fn find(&self, path: &[&str]) -> Result<Value, Fault> {
        match self.get(path).await {
            Err(fault) if fault.remedy == Remedy::None => Ok(Value::Null),
            other => other,
        }
    }

    async fn me(&self) -> Result<&str, Fault> {
        Ok(self.me.get_or_try_init(|| self.identify()).await?)
    }

    /// Returns the rooms that are direct chats, keyed by person.
    async fn directory(&self) -> Result<Value, Fault> {
        self.find(&["user", self.me().await?, "account_data", "m.direct"])
            .await
    }

    async fn mark_direct(&self, person: &str, room: &str) -> Result<(), Fault> {
        let _writing = self.directory.lock().await;
        let mut all = self.directory().await?;
        all[person] = all[person]
            .elements()
            .filter(|other| *other != room)
            .cloned()
            .chain([room.into()])
            .collect();
        send_request(
            self.request(
                Method::PUT,
                &["user", self.me().await?, "account_data", "m.direct"],
            )
            .json(&all),
        )
        .await?;
        self.direct.invalidate(room).await;
        Ok(())
    }

    /// A room stops being direct once a third person joins it or is invited to it.
    async fn is_direct(&self, room: &str) -> Result<bool, Fault> {
        let load = async {
            let all = self.directory().await?;
            let mut owners = all
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(_, rooms)| rooms.elements().any(|other| other == room));
            let Some((person, _)) = owners.next() else {
                return Ok(false);
            };
            let me = self.me().await?;
            let members = self.find(&["rooms", room, "members"]).await?;
            let is_present = |member: &&Value| {
                matches!(
                    member["content"]["membership"].as_str(),
                    Some("join" | "invite")
                )
            };
            let present = Vec::from_iter(
                members["chunk"]
                    .elements()
                    .filter(is_present)
                    .map(|member| &member["state_key"]),
            );
            Ok(present.len() == 2 && present.iter().all(|id| *id == me || *id == person))
        };
        self.direct
            .try_get_with(room.into(), load)
            .await
            .map_err(std::sync::Arc::unwrap_or_clone)
    }

    async fn room_of(&self, person: &str) -> Result<String, Fault> {
        for room in self.directory().await?[person]
            .elements()
            .rev()
            .filter_map(JsonExt::text)
        {
            if !self.encrypted.lock().contains(&room) && self.is_direct(&room).await? {
                return Ok(room);
            }
        }
        let wanted =
            json!({"is_direct": true, "invite": [person], "preset": "trusted_private_chat"});
        let created =
            send_request(self.request(Method::POST, &["createRoom"]).json(&wanted)).await?;
        let room = created["room_id"].text().unwrap_or_default();
        self.mark_direct(person, &room).await?;
        Ok(room)
    }
}

async fn send_request(request: RequestBuilder) -> Result<Value, Fault> {
    let response = ApiResponse::send(request).await?;
    let wait = response.body["retry_after_ms"]
        .as_f64()
        .map(|millis| millis / 1000.0);
    if response.status.is_success() && response.body.is_object() {
        return Ok(response.body);
    }
    Err(response.fault(response.remedy(wait), &response.body["error"]))
}

/// A thread's messages reply to one before them, for the clients that have no threads.
fn relation(to: &Address) -> Option<Value> {
    let reply = |id: &String| json!({"event_id": id});
    match &to.thread {
        Some(root) => Some(json!({
            "rel_type": "m.thread", "event_id": root, "is_falling_back": true,
            "m.in_reply_to": reply(to.message.as_ref().unwrap_or(root)),
        })),
        None => quoted_message(to).map(|id| json!({"m.in_reply_to": reply(id)})),
    }
}

#[async_trait]
impl Platform for Matrix {
    fn capabilities(&self) -> Capabilities {
        // Servers set their own limits, and say how long to wait.
        let pace = Pace {
            burst: 10,
            millis: 200,
        };
        Capabilities {
            dialect: &DIALECT,
            in_one_chat: pace,
            in_all: pace,
            typing: Some(Duration::from_secs(4)),
            files: Files::Uploaded,
            has_reactions: true,
            shares_hooks: false,
        }
    }

    async fn identify(&self) -> Result<String, Fault> {
        Ok(self.get(&["account", "whoami"]).await?["user_id"]
            .text()
            .unwrap_or_default())
    }

    async fn listen(&self, sink: &dyn InboundSink) -> Result<(), Fault> {
        self.follow(sink).await
    }

    async fn send(
        &self,
        to: &Address,
        item: Item<'_>,
        Stamp { key, .. }: Stamp<'_>,
    ) -> Result<(), Fault> {
        let room = if to.is_person {
            self.room_of(&to.chat).await?
        } else {
            to.chat.clone()
        };
        if self.encrypted.lock().contains(&room) {
            return Err(Fault::refused(ENCRYPTED));
        }
        let put = |kind, content| {
            send_request(
                self.request(Method::PUT, &["rooms", &room, "send", kind, key])
                    .json(&without_nulls(content)),
            )
        };
        let mut content = match item {
            Item::Marked { text, plain } => {
                json!({
                    "msgtype": "m.text",
                    "body": plain,
                    "format": "org.matrix.custom.html",
                    "formatted_body": text,
                })
            }
            Item::Plain(text) | Item::Picture(text) => json!({"msgtype": "m.text", "body": text}),
            Item::Reaction(emoji) => {
                let on = json!({"rel_type": "m.annotation", "event_id": to.message, "key": emoji});
                return put("m.reaction", json!({"m.relates_to": on, FROM_A_BOT: true}))
                    .await
                    .map(drop);
            }
            Item::File(file) => {
                let upload = self
                    .api
                    .request(Method::POST, &["_matrix", "media", "v3", "upload"])
                    .bearer_auth(&self.token);
                let upload = upload
                    .query(&[("filename", file.name)])
                    .header("content-type", file.mime)
                    .body(file.bytes.clone());
                json!({
                    "msgtype": if file.is_photo() { "m.image" } else { "m.file" },
                    "body": file.name,
                    "filename": file.name,
                    "url": send_request(upload).await?["content_uri"],
                    "info": {"mimetype": file.mime, "size": file.bytes.len()},
                })
            }
        };
        // With this field, `@room` and people's names in the text ping nobody.
        content["m.mentions"] = json!({});
        content[FROM_A_BOT] = true.into();
        content["m.relates_to"] = relation(to).into();
        put("m.room.message", content).await.map(drop)
    }

    async fn show_typing(&self, to: &Address) -> Result<(), Fault> {
        let request = self.request(
            Method::PUT,
            &["rooms", &to.chat, "typing", self.me().await?],
        );
        send_request(request.json(&json!({"typing": true, "timeout": 5000})))
            .await
            .map(drop)
    }

    async fn fetch(&self, file: &Attachment, max_bytes: usize) -> Result<Bytes, Fault> {
        let place = file
            .reference
            .strip_prefix("mxc://")
            .and_then(|place| place.split_once('/'));
        let (server, id) = place.ok_or_else(|| Fault::refused("it has no mxc address"))?;
        let url = self
            .api
            .url(&["_matrix", "client", "v1", "media", "download", server, id]);
        download(
            self.api
                .file(Method::GET, url.as_str(), &[])?
                .bearer_auth(&self.token),
            max_bytes,
        )
        .await
    }
}
