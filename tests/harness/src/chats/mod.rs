//! Chat platforms, as the people on them see them. Matrix and IRC are real servers. The others are
//! fakes that refuse what the hosted services refuse, and that deliver each message twice.

mod call;
mod discord;
mod irc;
mod matrix;
mod slack;
mod stage;
mod telegram;
mod whatsapp;

use std::sync::Arc;

use async_trait::async_trait;
pub use irc::Ngircd;
use serde_json::Value;
pub use stage::{Signed, Stage, Trouble};

/// What the fakes take as the bot's token, and sign webhooks with.
pub const TOKEN: &str = "4242:fake-token-0123456789";
pub const SIGNING_SECRET: &str = "fake-signing-secret";

/// A platform, and the way in which its messages come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    TelegramPolling,
    TelegramWebhook,
    SlackSocket,
    SlackEvents,
    Discord,
    WhatsApp,
    Matrix,
    Irc,
}

impl Kind {
    pub async fn start(self) -> Arc<dyn Platform> {
        match self {
            Self::TelegramPolling | Self::TelegramWebhook => telegram::start(self == Self::TelegramWebhook),
            Self::SlackSocket | Self::SlackEvents => slack::start(self == Self::SlackEvents),
            Self::Discord => discord::start(),
            Self::WhatsApp => whatsapp::start(),
            Self::Matrix => matrix::start().await,
            Self::Irc => irc::start().await,
        }
    }
}

/// What a platform has, besides text.
#[derive(Clone, Copy)]
pub struct Features {
    pub files: bool,
    pub reactions: bool,
    pub threads: bool,
    pub typing: bool,
    /// Whether the bot's answer in a group points at its question.
    pub quotes: bool,
    /// Whether a reply to the bot can be told from other messages.
    pub replies: bool,
    pub send_key: bool,
    pub webhooks: bool,
    /// Whether it is over HTTP, where a [`Trouble`] can be staged.
    pub troubles: bool,
    /// How the word `b` looks in bold.
    pub bold: &'static str,
    /// The most that one message holds.
    pub limit: usize,
}

/// Something that a person does. People and groups have numbers, from 1.
#[derive(Clone, Default)]
pub struct Said {
    pub from: u32,
    pub group: Option<u32>,
    pub text: String,
    /// With the platform's own mention of the bot.
    pub mention: bool,
    /// The id of the message that the thread began with.
    pub thread: Option<String>,
    /// The id of one of the bot's messages.
    pub reply_to: Option<String>,
    pub file: Option<(&'static str, Vec<u8>)>,
    /// `text` is an emoji, and goes on the message with this id.
    pub reaction_to: Option<String>,
}

impl Said {
    pub fn by(from: u32, text: impl Into<String>) -> Self {
        Self { from, text: text.into(), ..Self::default() }
    }

    pub fn in_group(self, group: u32) -> Self {
        Self { group: Some(group), ..self }
    }

    pub fn to_the_bot(self) -> Self {
        Self { mention: true, ..self }
    }
}

/// Something that the bot has sent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Post {
    pub id: String,
    /// A person's or a group's id.
    pub to: String,
    pub thread: Option<String>,
    /// The message that it replies or reacts to.
    pub about: Option<String>,
    /// With its markup.
    pub text: String,
    pub is_marked: bool,
    pub file: Option<(String, Vec<u8>)>,
    pub is_reaction: bool,
}

#[async_trait]
pub trait Platform: Send + Sync {
    fn stage(&self) -> &Stage;
    fn features(&self) -> Features;
    /// A Channel's spec without its `secretRef`, and the Secret's data.
    fn account(&self) -> (Value, Value);
    fn person(&self, number: u32) -> String;
    /// Someone to whom nothing can be sent.
    fn nobody(&self) -> String;
    async fn group(&self, number: u32) -> String;
    /// Returns the message's id.
    async fn say(&self, said: Said) -> String;

    /// Oldest first.
    async fn posts(&self) -> Vec<Post> {
        self.stage().posts()
    }

    /// Drops the bot's connection, if it has one.
    async fn cut(&self) {
        self.stage().cut();
    }
}
