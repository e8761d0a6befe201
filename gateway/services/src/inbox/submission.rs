//! A message on its way into the inbox.

use cadre_core::bus::AgentId;
use cadre_crds::Queue;
use cadre_protocol::{Address, Command, File, Image, Input, Relay, Utterance, Wake};
use cadre_rules::{
    allowance::Allowance,
    trust::{Origin, Party},
};
use cadre_store::{CostAttribution, Provenance};
use chrono::{DateTime, Utc};
use uuid::Uuid;

pub struct Submission {
    /// Its files are kept under this id, and a caller may wait for it before it is stored.
    pub id: Uuid,
    pub agent: AgentId,
    pub session: SessionTarget,
    pub source: Source,
    pub body: Body,
    pub reply_to: ReplyTo,
    pub attribution: CostAttribution,
    /// A model for this message alone.
    pub model: Option<String>,
    /// Of one sender's messages with the same key, only the first is stored.
    pub idempotency_key: Option<String>,
}

impl Submission {
    pub fn new(agent: AgentId, session: SessionTarget, source: Source, body: Body) -> Self {
        Self {
            id: Uuid::now_v7(),
            agent,
            session,
            source,
            body,
            reply_to: ReplyTo::default(),
            attribution: CostAttribution::default(),
            model: None,
            idempotency_key: None,
        }
    }
}

/// Why a message is sent, and for whom.
pub struct Source {
    pub origin: Origin,
    pub party: Party,
    /// `None` if the message begins an allowance of its own.
    pub allowance: Option<Allowance>,
    /// How many agents' messages led to it.
    pub hops: u32,
}

impl Source {
    /// For a message that no run caused.
    pub fn new(origin: Origin, party: Party) -> Self {
        Self {
            origin,
            party,
            allowance: None,
            hops: 0,
        }
    }

    /// For a message that a run of `agent` causes. It is for the same people, and uses the same allowance.
    pub fn caused_by(agent: &str, run: &Provenance, hops: u32) -> Self {
        Self {
            origin: Origin::Agent(agent.into()),
            party: run.party.clone(),
            allowance: Some(run.allowance.clone()),
            hops: hops + 1,
        }
    }
}

pub enum SessionTarget {
    /// A session that has only this message.
    OneOff,
    /// The session of this key goes on.
    Continued(String),
    /// The session of this key begins afresh.
    Fresh(String),
    /// If the session is new, `parent` has spawned it.
    Spawned {
        key: String,
        parent: String,
    },
    Conversation(Conversation),
}

/// The session of a person or a group.
pub struct Conversation {
    pub key: String,
    /// They sent `/new` or `/reset`.
    pub restarts: bool,
    /// The model that `/new` named.
    pub(crate) new_model: Option<String>,
    /// It begins afresh if nothing has happened in it since.
    pub stale_before: Option<DateTime<Utc>>,
    pub queue: Queue,
}

pub enum Body {
    Chat(ChatMessage),
    /// What Cadre wakes an agent with.
    Wake {
        text: String,
        instructions: Vec<String>,
        wake: Option<Wake>,
    },
    /// The work of a sub-agent.
    Task {
        text: String,
        timeout_seconds: Option<u32>,
    },
    /// What one session writes to another.
    Note(String),
    /// An outcome that the session is owed. No limit of the queue refuses it.
    Report(String),
    Transfer(Command),
}

/// What a person wrote. The fields are those of [`Input`].
#[derive(Debug, Default)]
pub struct ChatMessage {
    pub text: String,
    pub images: Vec<Image>,
    pub files: Vec<File>,
    pub instructions: Vec<String>,
    pub history: Vec<Utterance>,
    pub sent_meanwhile: Vec<String>,
    pub max_output_tokens: Option<u32>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub stop: Vec<String>,
    pub command: Option<Command>,
    pub verbose: Option<bool>,
    pub elevated: bool,
}

/// Where the reply goes, besides to a caller who waits.
#[derive(Default)]
pub struct ReplyTo {
    /// The chat whose people the message is from or for.
    pub chat: Option<Address>,
    /// The session in which the reply is a notice.
    pub notice_in: Option<String>,
    /// The session that gets the reply as a message, in place of the chat.
    pub relay: Option<Relay>,
    /// Whether someone wants it piece by piece.
    pub streamed: bool,
}

impl Body {
    /// The form in which it is stored and sent to the agent.
    pub(super) fn into_input(self, source: &Source, reply_to: &ReplyTo) -> Input {
        let common = Input {
            shared_audience: !source.party.is_owner(),
            heartbeat: source.origin == Origin::Heartbeat,
            hops: source.hops,
            address: reply_to.chat.clone(),
            relay: reply_to.relay.clone(),
            ..Input::default()
        };
        match self {
            Self::Chat(chat) => Input {
                text: chat.text,
                images: chat.images,
                files: chat.files,
                instructions: chat.instructions,
                history: chat.history,
                sent_meanwhile: chat.sent_meanwhile,
                max_output_tokens: chat.max_output_tokens,
                temperature: chat.temperature,
                top_p: chat.top_p,
                stop: chat.stop,
                command: chat.command,
                verbose: chat.verbose,
                elevated: chat.elevated,
                ..common
            },
            Self::Wake {
                text,
                instructions,
                wake,
            } => Input {
                text,
                instructions,
                wake,
                ..common
            },
            Self::Task {
                text,
                timeout_seconds,
            } => Input {
                text,
                timeout_seconds,
                subagent: true,
                ..common
            },
            Self::Note(text) | Self::Report(text) => Input { text, ..common },
            Self::Transfer(command) => Input {
                command: Some(command),
                ..common
            },
        }
    }
}
