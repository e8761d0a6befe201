//! Conversations on chat platforms, and the files in them.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// Where a reply goes. It is fixed when a message is accepted, and stored in this form.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Address {
    /// The Channel's name.
    pub channel: String,
    pub chat: String,
    /// Whether `chat` is a person's id, rather than that of a conversation.
    pub is_person: bool,
    pub thread: Option<String>,
    /// The platform's id of the message that is answered.
    pub message: Option<String>,
    /// Whether a reply points at that message.
    pub quotes: bool,
    /// What else the platform needs for an answer, such as a reply token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
}

impl Address {
    /// What is sent in one lane keeps its order.
    pub fn lane(&self) -> String {
        self.thread.as_ref().map_or_else(
            || self.chat.clone(),
            |thread| format!("{} {thread}", self.chat),
        )
    }

    /// The same conversation, with no message to answer.
    pub fn unprompted(self) -> Self {
        Self {
            message: None,
            quotes: false,
            ..self
        }
    }
}

/// A file that came with a message. The gateway keeps it until that is answered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct File {
    pub id: Uuid,
    pub name: String,
}
