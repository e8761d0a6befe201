//! Says why a message exists, and whom its run works for.

use std::fmt;

pub use cadre_protocol::Audience;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// This sender wakes agents for the company's work. No caller's name has this form.
pub const CADRE: &str = "cadre";

/// Says why a message exists. The database stores it in this form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Origin {
    /// A Kubernetes caller sent it.
    User(String),
    /// Someone sent it on a chat platform, or in a `webchat` widget.
    Peer {
        channel: String,
        id: String,
        is_direct: bool,
    },
    /// Someone sent it with the token of this `api` Channel.
    Client(String),
    /// Another run sent it, as a task, a message, a report, or an update on what that run filed.
    Agent(String),
    Issue(String),
    Approval(String),
    Routine(String),
    /// A Routine that the `cron` tool made sent it.
    Job(String),
    Heartbeat,
    /// This release cannot read the sender.
    Unknown(String),
}

impl Origin {
    /// Returns the text by which the inbox deduplicates, `cadre messages` lists and
    /// `tools.elevated.allowFrom` matches.
    pub fn sender(&self, audience: Audience) -> String {
        match self {
            Self::User(name) => format!("user:{name}"),
            Self::Peer {
                channel,
                id,
                is_direct: true,
            } if audience > Audience::Stranger => {
                format!("peer:{channel}:{id}")
            }
            Self::Peer { channel, id, .. } => format!("channel:{channel}:{id}"),
            Self::Client(channel) => format!("channel:{channel}"),
            Self::Agent(name) if audience == Audience::Owner => format!("agent:{name}"),
            Self::Agent(name) => format!("channel:agent:{name}"),
            Self::Issue(_) | Self::Approval(_) | Self::Routine(_) => CADRE.into(),
            Self::Job(_) => "cron".into(),
            Self::Heartbeat => "timer".into(),
            Self::Unknown(sender) => sender.clone(),
        }
    }

    pub fn is_person(&self) -> bool {
        matches!(self, Self::User(_) | Self::Peer { .. } | Self::Client(_))
    }

    /// Returns whether Cadre itself woke the agent, for the company's work.
    pub fn is_work(&self) -> bool {
        matches!(self, Self::Issue(_) | Self::Approval(_) | Self::Routine(_))
    }

    pub fn issue(&self) -> Option<&str> {
        if let Self::Issue(name) = self {
            Some(name)
        } else {
            None
        }
    }
}

/// Describes a message that was stored with no origin and no audience.
pub struct Unlabelled<'a> {
    pub sender: &'a str,
    pub dedupe_key: Option<&'a str>,
    /// Its cost is attributed to this Issue.
    pub issue: Option<&'a str>,
    /// This is set if its body says that anyone may be listening.
    pub is_shared: bool,
}

impl Unlabelled<'_> {
    /// Derives the origin and the audience. A sender of an unknown form is a stranger.
    pub fn label(&self) -> (Origin, Audience) {
        let key = self.dedupe_key.unwrap_or_default();
        let subject = key.split('/').nth(1).unwrap_or_default().to_owned();
        let (kind, rest) = self.sender.split_once(':').unwrap_or((self.sender, ""));
        let origin = match (kind, rest.split_once(':')) {
            (CADRE, _) if let Some(issue) = self.issue => Origin::Issue(issue.into()),
            (CADRE, _) if key.starts_with("approval/") => Origin::Approval(subject),
            (CADRE, _) => Origin::Routine(subject),
            ("cron", _) => Origin::Job(subject),
            ("timer", _) => Origin::Heartbeat,
            ("user", _) => Origin::User(rest.into()),
            ("agent", _) => Origin::Agent(rest.into()),
            ("channel", Some(("agent", name))) => Origin::Agent(name.into()),
            ("channel" | "peer", Some((channel, id))) => Origin::Peer {
                channel: channel.into(),
                id: id.into(),
                is_direct: kind == "peer",
            },
            ("channel", None) => Origin::Client(rest.into()),
            _ => Origin::Unknown(self.sender.into()),
        };
        let is_stranger =
            self.is_shared || kind == "channel" || matches!(origin, Origin::Unknown(_));
        let audience = if is_stranger {
            Audience::Stranger
        } else {
            Audience::Owner
        };
        (origin, audience)
    }
}

/// This annotation keeps the mark on an Issue, an Approval or a Routine. Its value is a Trigger.
const UNTRUSTED_ANNOTATION: &str = "cadre.dev/untrusted";
const UNTRUSTED_PARTY: &str = "untrusted/";

/// This marks all work that follows from the events of one Trigger that is not `trusted`.
///
/// A run has the mark in its [`Party`], which passes to all that the run causes. So no agent can
/// shed it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Untrusted {
    trigger: String,
}

impl Untrusted {
    pub fn by(trigger: &str) -> Self {
        Self {
            trigger: trigger.into(),
        }
    }

    pub fn of(object: &impl ResourceExt) -> Option<Self> {
        let trigger = object.annotations().get(UNTRUSTED_ANNOTATION)?;
        Some(Self::by(trigger))
    }

    pub fn put_on(&self, object: &mut impl ResourceExt) {
        let annotations = object.annotations_mut();
        annotations.insert(UNTRUSTED_ANNOTATION.into(), self.trigger.clone());
    }
}

/// Says whom a run works for: the owners, or one person, group or untrusted Trigger whose files and
/// notes are their own.
#[derive(Clone, Debug, PartialEq)]
pub struct Party {
    audience: Audience,
    /// The id is empty for the owners.
    id: String,
    untrusted: Option<Untrusted>,
}

impl Party {
    pub fn owner() -> Self {
        Self {
            audience: Audience::Owner,
            id: String::new(),
            untrusted: None,
        }
    }

    /// Returns the party of the company's own work. Untrusted work is confined as a member is.
    pub fn of_work(untrusted: Option<Untrusted>) -> Self {
        let Some(mark) = untrusted else {
            return Self::owner();
        };
        let member = Self::of(
            Audience::Member,
            &format!("{UNTRUSTED_PARTY}{}", mark.trigger),
        );
        Self {
            untrusted: Some(mark),
            ..member
        }
    }

    /// Returns the party of a conversation. `conversation` is a text that only this person or group
    /// has.
    pub fn of(audience: Audience, conversation: &str) -> Self {
        if audience == Audience::Owner {
            return Self::owner();
        }
        Self {
            audience,
            id: hex::encode(&Sha256::digest(conversation)[..12]),
            untrusted: None,
        }
    }

    /// Reads what `Display` wrote. Any other text is a stranger of its own.
    pub fn parse(text: &str) -> Self {
        if let Some(trigger) = text.strip_prefix(UNTRUSTED_PARTY) {
            return Self::of_work(Some(Untrusted::by(trigger)));
        }
        let (audience, id) = text.split_once('/').unwrap_or((text, ""));
        let audience = Audience::named(audience);
        let is_id = id.len() == 24 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        match audience {
            Audience::Owner if id.is_empty() => Self::owner(),
            Audience::Member | Audience::Stranger if is_id => Self {
                audience,
                id: id.into(),
                untrusted: None,
            },
            _ => Self::of(Audience::Stranger, text),
        }
    }

    pub fn audience(&self) -> Audience {
        self.audience
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn is_owner(&self) -> bool {
        self.audience == Audience::Owner
    }

    pub fn untrusted(&self) -> Option<&Untrusted> {
        self.untrusted.as_ref()
    }

    /// Returns whether its runs may work on Issues, and so have the company's tools and worktrees.
    pub fn works_for_company(&self) -> bool {
        self.is_owner() || self.untrusted.is_some()
    }

    /// Returns whether its runs may see and change what has this mark. Untrusted work reaches only
    /// its own kind, since a word that it left elsewhere would be read by an owner's run.
    pub fn reaches(&self, mark: Option<&Untrusted>) -> bool {
        self.untrusted.is_none() || self.untrusted() == mark
    }

    /// Returns whom a run works for when this party causes it in a session of `other`.
    pub fn within(self, other: Self) -> Self {
        if other.audience < self.audience {
            other
        } else {
            self
        }
    }

    /// Returns whether a message of this origin is an owner's, or one member's in their direct
    /// chat.
    pub fn is_private(&self, origin: &Origin) -> bool {
        match self.audience {
            Audience::Owner => true,
            Audience::Member => matches!(
                origin,
                Origin::Peer {
                    is_direct: true,
                    ..
                }
            ),
            Audience::Stranger => false,
        }
    }
}

impl fmt::Display for Party {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(mark) = &self.untrusted {
            return write!(out, "{UNTRUSTED_PARTY}{}", mark.trigger);
        }
        out.write_str(self.audience.as_str())?;
        if self.is_owner() {
            Ok(())
        } else {
            write!(out, "/{}", self.id)
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Audience::*, *};

    fn label(sender: &str, is_shared: bool) -> (Origin, Audience) {
        Unlabelled {
            sender,
            dedupe_key: None,
            issue: None,
            is_shared,
        }
        .label()
    }

    #[test]
    fn a_row_with_no_audience_keeps_its_sender_and_an_unknown_sender_is_a_stranger() {
        let trusted = [
            "user:sam",
            "user:oidc:sam",
            "peer:bot:7",
            "agent:cto",
            "cadre",
            "cron",
            "timer",
        ];
        let distrusted = [
            "channel:web",
            "channel:bot:@a:b",
            "channel:agent:cto",
            "trigger:alerts",
            "peer:",
            "",
        ];
        for (senders, expected) in [(&trusted[..], Owner), (&distrusted[..], Stranger)] {
            for sender in senders {
                let (origin, audience) = label(sender, false);
                assert_eq!(
                    (origin.sender(audience).as_str(), audience),
                    (*sender, expected)
                );
                assert_eq!(label(sender, true).1, Stranger, "{sender}");
            }
        }
    }

    #[test]
    fn the_mark_survives_storage_and_no_session_lifts_it() {
        let mark = Untrusted::by("alerts");
        let party = Party::of_work(Some(mark.clone()));
        assert_eq!(Party::parse(&party.to_string()), party);
        assert_eq!(party.clone().within(Party::owner()), party);
        assert_eq!(Party::owner().within(party.clone()), party);
        assert!(party.reaches(Some(&mark)) && Party::owner().reaches(Some(&mark)));
        assert!(!party.reaches(None) && !party.reaches(Some(&Untrusted::by("other"))));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_party_is_read_back_and_no_other_text_is_an_owner(level in 0..3_usize, text in "(owner|member)?/?.{0,30}") {
            let party = Party::of([Stranger, Member, Owner][level], &text);
            prop_assert_eq!(Party::parse(&party.to_string()), party);
            let parsed = Party::parse(&text);
            prop_assert_eq!(parsed.is_owner(), ["owner", "owner/"].contains(&text.as_str()));
            prop_assert!(parsed.id().bytes().all(|byte| byte.is_ascii_hexdigit()));
        }
    }
}
