//! Decides what happens to an Issue that a person has, and what people are to be told of it.

use cadre_crds::IssuePhase;
use serde::{Deserialize, Serialize};

use super::{Hindrance, Progress};

/// A person may have this many open Issues that agents filed.
pub const FILED_FOR_A_PERSON: usize = 20;
/// While a Channel takes nothing, an Issue keeps this many mentions, and drops the oldest.
const WAITING_MENTIONS: usize = 256;

/// Records what people have yet to hear of an Issue. It is saved with the change that caused it, so
/// a crash loses nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PeopleNews {
    /// The Issue has come to a person this many times.
    pub handovers: u32,
    /// This is the last of those times of which the person was told.
    pub told_handover: u32,
    pub mentions: Vec<Mention>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mention {
    pub user: String,
    /// This is the id of the comment.
    pub comment: String,
}

impl PeopleNews {
    pub(super) fn add_mention(&mut self, mention: Mention) {
        if self.mentions.len() >= WAITING_MENTIONS {
            self.mentions.remove(0);
        }
        self.mentions.push(mention);
    }
}

impl Hindrance {
    /// Returns whether this holds back an Issue that a person has. The others are about agents.
    pub fn holds_a_person(&self) -> bool {
        matches!(
            self,
            Self::Cycle(_) | Self::ProjectNotFound(_) | Self::BlockedBy(_)
        )
    }
}

impl Progress {
    pub(super) fn set_assignee_user(&mut self, user: Option<String>) {
        if user.is_some() && user != self.assignee_user {
            self.people_news.handovers += 1;
        }
        self.assignee_user = user;
    }

    pub fn is_unassigned(&self) -> bool {
        self.assignee.is_none() && self.assignee_user.is_none()
    }

    /// Returns the user who has the Issue, if it is theirs to start and they have not been told so.
    pub fn untold_person(&self) -> Option<&str> {
        let news = &self.people_news;
        let is_news = self.phase == IssuePhase::Todo && news.told_handover != news.handovers;
        self.assignee_user.as_deref().filter(|_| is_news)
    }
}
