//! The chat platforms. Each is one module that only translates: between its wire format and
//! [`InboundMessage`], [`Item`] and [`Fault`]. Admission, storage, order, retries and pacing are the gateway's.

mod account;
mod discord;
mod fault;
mod feishu;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod googlechat;
mod grant;
mod imessage;
mod irc;
mod keys;
mod line;
mod markup;
mod matrix;
mod mattermost;
mod msteams;
mod nextcloud;
mod nostr;
mod signal;
mod slack;
mod socket;
mod telegram;
mod web;
mod whatsapp;
mod zalo;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use account::Account;
use async_trait::async_trait;
use bytes::Bytes;
use cadre_crds::ChannelType;
use cadre_egress::Egress as Web;
use cadre_protocol::Address;
use cadre_rules::{
    channels::Sender,
    routing::{PeerKind, RouteInput},
};
pub use fault::{Fault, Remedy};
pub use markup::{Dialect, Part};
use serde::{Deserialize, Serialize};

/// How often an account that only takes webhooks has its credentials checked.
const CHECK: Duration = Duration::from_secs(600);

/// Fails if the account lacks what its platform needs. Nothing is sent yet.
pub fn open(account: &Account, web: &Web) -> Result<Arc<dyn Platform>, Fault> {
    if let Some(problem) = &account.problem {
        return Err(Fault::denied(problem));
    }
    Ok(match account.platform {
        ChannelType::Telegram => Arc::new(telegram::Telegram::new(account, web)?),
        ChannelType::Slack => Arc::new(slack::Slack::new(account, web)?),
        ChannelType::Discord => Arc::new(discord::Discord::new(account, web)?),
        ChannelType::Whatsapp => Arc::new(whatsapp::WhatsApp::new(account, web)?),
        ChannelType::Matrix => Arc::new(matrix::Matrix::new(account, web)?),
        ChannelType::Irc => Arc::new(irc::Irc::new(account, web)?),
        ChannelType::Feishu => Arc::new(feishu::Feishu::new(account, web)?),
        ChannelType::Googlechat => Arc::new(googlechat::GoogleChat::new(account, web)?),
        ChannelType::Imessage => Arc::new(imessage::BlueBubbles::new(account, web)?),
        ChannelType::Line => Arc::new(line::Line::new(account, web)?),
        ChannelType::Mattermost => Arc::new(mattermost::Mattermost::new(account, web)?),
        ChannelType::Msteams => Arc::new(msteams::Teams::new(account, web)?),
        ChannelType::NextcloudTalk => Arc::new(nextcloud::ExchangeScope::new(account, web)?),
        ChannelType::Signal => Arc::new(signal::Signal::new(account, web)?),
        ChannelType::Zalo => Arc::new(zalo::Zalo::new(account, web)?),
        ChannelType::Nostr => Arc::new(nostr::Nostr::new(account, web)?),
        _ => {
            return Err(Fault::denied(
                "this gateway does not know the Channel's type; upgrade it",
            ));
        }
    })
}

/// The number that the cursor has for `account`. A Channel keeps its cursor when it is pointed elsewhere.
async fn position(sink: &dyn InboundSink, account: &str) -> Option<u64> {
    sink.cursor()
        .await?
        .strip_prefix(account)?
        .strip_prefix(' ')?
        .parse()
        .ok()
}

fn cursor(account: &str, position: u64) -> Option<String> {
    Some(format!("{account} {position}"))
}

/// One account on one platform.
#[async_trait]
pub trait Platform: Send + Sync {
    fn capabilities(&self) -> Capabilities;

    /// Asks the platform, now, who the account is. Any replica may.
    async fn identify(&self) -> Result<String, Fault>;

    /// What tells this bot from any other on the platform, and stays when it is renamed or gets a new token.
    async fn bot_id(&self) -> Result<String, Fault> {
        self.identify().await
    }

    /// Takes messages in until the connection ends. Only the account's owner does.
    async fn listen(&self, sink: &dyn InboundSink) -> Result<(), Fault> {
        watch(self, sink).await
    }

    /// Reads a webhook, on any replica. One that is not the platform's is [`Remedy::Credentials`].
    async fn hook(&self, _: &Hook) -> Result<Hooked, Fault> {
        Err(Fault::refused("this platform sends no webhooks"))
    }

    /// It gets only the items that its manner allows. Where the platform lets them, links get no preview,
    /// for which it would fetch any address that a model was talked into writing.
    async fn send(&self, to: &Address, item: Item<'_>, stamp: Stamp<'_>) -> Result<(), Fault>;

    /// It is called only if the manner has `typing`.
    async fn show_typing(&self, _: &Address) -> Result<(), Fault> {
        Ok(())
    }

    async fn fetch(&self, _: &Attachment, _most_bytes: usize) -> Result<Bytes, Fault> {
        Err(Fault::refused("Cadre takes no files from this platform"))
    }

    /// For platforms whose messages do not name their sender.
    async fn name_of(&self, _id: &str) -> Option<String> {
        None
    }
}

/// All that there is to listening, where messages come by webhook.
async fn watch(platform: &(impl Platform + ?Sized), sink: &dyn InboundSink) -> Result<(), Fault> {
    loop {
        sink.connected(&platform.identify().await?).await;
        tokio::time::sleep(CHECK).await;
    }
}

/// The gateway, as a listener sees it. Each call returns once what it was given is stored.
#[async_trait]
pub trait InboundSink: Send + Sync {
    async fn connected(&self, name: &str);

    /// Where listening last stood, on whichever replica.
    async fn cursor(&self) -> Option<String>;

    /// Acknowledge them only after this. One that comes twice is kept once.
    async fn receive(&self, inbound_messages: Vec<InboundMessage>, cursor: Option<String>);

    /// All the rooms whose messages do not arrive, each with why.
    async fn unreadable(&self, rooms: BTreeMap<String, String>);

    /// Whether an invitation by this sender to this conversation is worth taking.
    fn welcomes(&self, route_input: RouteInput, sender: &Sender) -> bool;
}

/// What the gateway must know of a platform to send there.
#[derive(Clone, Copy)]
pub struct Capabilities {
    pub dialect: &'static Dialect,
    pub in_one_chat: Pace,
    pub in_all: Pace,
    /// How often the typing indicator must be renewed, if there is one.
    pub typing: Option<Duration>,
    pub files: Files,
    pub has_reactions: bool,
    /// Whether one webhook carries the messages of several accounts.
    pub shares_hooks: bool,
}

/// How a platform takes a file from the bot.
#[derive(Clone, Copy)]
pub enum Files {
    None,
    /// As [`Item::File`].
    Uploaded,
    /// Only as a link to the gateway: an [`Item::Picture`] up to this size, and else text.
    Linked {
        picture_bytes: u32,
    },
}

/// What stays the same on each try of one send.
#[derive(Clone, Copy)]
pub struct Stamp<'a> {
    /// 25 letters and digits.
    pub key: &'a str,
    /// Its Unix time, which is later for each part of a text.
    pub seconds: u64,
}

/// `burst` sends at once, and then one in each `millis`.
#[derive(Clone, Copy)]
pub struct Pace {
    pub burst: u32,
    pub millis: u64,
}

/// Something that a person wrote. It is stored in this form, so its fields are only ever added to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InboundMessage {
    /// The same each time that it is delivered.
    pub key: String,
    /// The gateway adds the Channel to these two.
    pub address: Address,
    #[serde(rename = "origin")]
    pub route_input: RouteInput,
    pub sender: Sender,
    /// Without the platform's own mentions of the bot.
    pub text: String,
    /// Whether it had one, or replies to the bot.
    pub is_mention: bool,
    /// The text that it replies to.
    pub quoted: Option<String>,
    /// What the sender passed on, which is no part of `text`.
    pub forwards: Vec<Forward>,
    pub attachments: Vec<Attachment>,
    /// Whether `text` is only an emoji that was put on a message.
    pub is_reaction: bool,
}

impl InboundMessage {
    /// The message `id`, with nothing in it yet. With no `group` it is answered to its sender.
    fn new(id: String, sender: Sender, group: Option<String>) -> Self {
        let is_person = group.is_none();
        let chat = group.unwrap_or_else(|| sender.id.clone());
        Self {
            key: format!("{chat}/{id}"),
            route_input: RouteInput::with(
                if is_person {
                    PeerKind::Direct
                } else {
                    PeerKind::Group
                },
                &chat,
            ),
            address: Address {
                chat,
                is_person,
                message: Some(id),
                ..Address::default()
            },
            sender,
            ..Self::default()
        }
    }

    fn in_thread(mut self, thread: Option<String>) -> Self {
        self.route_input.thread_id = thread.clone();
        self.address.thread = thread;
        self
    }
}

/// Someone else's message, which the sender has forwarded or shared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Forward {
    /// Their name, if the platform gives it.
    pub author: Option<String>,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attachment {
    /// What the platform needs to fetch it.
    pub reference: String,
    pub name: Option<String>,
    pub mime: Option<String>,
}

/// One thing to send.
#[derive(Clone, Copy)]
pub enum Item<'a> {
    /// In the platform's markup, and within its limit. `plain` says the same with none.
    Marked {
        text: &'a str,
        plain: &'a str,
    },
    Plain(&'a str),
    File(Upload<'a>),
    /// The link to a PNG or JPEG.
    Picture(&'a str),
    /// An emoji, on the address's message.
    Reaction(&'a str),
}

impl<'a> Item<'a> {
    /// For a platform that has no markup, or one for which markup needs no flag.
    fn text(self) -> Result<&'a str, Fault> {
        match self {
            Self::Marked { text, .. } | Self::Plain(text) | Self::Picture(text) => Ok(text),
            Self::File(_) | Self::Reaction(_) => {
                Err(Fault::refused("this platform takes only text"))
            }
        }
    }
}

/// Whether it is a type that every platform can show.
pub fn is_picture(mime: &str) -> bool {
    matches!(mime, "image/png" | "image/jpeg")
}

#[derive(Clone, Copy)]
pub struct Upload<'a> {
    pub name: &'a str,
    pub mime: &'a str,
    pub bytes: &'a Bytes,
}

impl Upload<'_> {
    /// Whether every platform shows it as a picture.
    fn is_photo(&self) -> bool {
        is_picture(self.mime) && self.bytes.len() <= 5_000_000
    }

    fn part(&self) -> Result<reqwest::multipart::Part, Fault> {
        let part = reqwest::multipart::Part::stream_with_length(
            self.bytes.clone(),
            self.bytes.len() as u64,
        );
        part.file_name(self.name.to_owned())
            .mime_str(self.mime)
            .map_err(Fault::refused)
    }
}

/// A request to `/hooks`, which anyone may have sent.
pub struct Hook {
    pub is_get: bool,
    pub query: BTreeMap<String, String>,
    pub headers: http::HeaderMap,
    pub body: Bytes,
}

/// What a genuine one held.
#[derive(Default)]
pub struct Hooked {
    pub inbound_messages: Vec<InboundMessage>,
    /// Sends that the platform took, and has since given up on.
    pub bounces: Vec<Bounce>,
    /// The body to acknowledge it with: none, text or JSON.
    pub answer: serde_json::Value,
}

impl FromIterator<InboundMessage> for Hooked {
    fn from_iter<T: IntoIterator<Item = InboundMessage>>(inbound_messages: T) -> Self {
        Self {
            inbound_messages: Vec::from_iter(inbound_messages),
            ..Self::default()
        }
    }
}

pub struct Bounce {
    pub key: String,
    pub chat: String,
    pub fault: Fault,
}
