//! These types describe conversations on chat platforms, and the files in them.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// An address says where a reply goes. It is fixed when a message is accepted, and stored in this
/// form.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Address {
    /// This is the Channel's name.
    pub channel: String,
    pub chat: String,
    /// This says whether `chat` is a person's id, rather than that of a conversation.
    pub is_person: bool,
    pub thread: Option<String>,
    /// This is the platform's id of the message that is answered.
    pub message: Option<String>,
    /// This says whether a reply points at that message.
    pub quotes: bool,
    /// This is anything else that the platform needs for an answer, such as a reply token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
}

impl Address {
    /// What is sent in one lane keeps its order.
    pub fn lane(&self) -> String {
        match &self.thread {
            Some(thread) => format!("{} {thread}", self.chat),
            None => self.chat.clone(),
        }
    }

    /// Returns the same conversation, with no message to answer.
    pub fn unprompted(self) -> Self {
        Self {
            message: None,
            quotes: false,
            ..self
        }
    }
}

/// This file came with a message. The gateway keeps it until that is answered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct File {
    pub id: Uuid,
    pub name: String,
}
