//! The inbox is the one way in which a message reaches an agent.

mod queue;
mod reports;
mod submission;

use cadre_core::{
    Core,
    bus::{AgentId, Event},
    error::{ErrorKind, ServiceError},
    traces,
};
use cadre_crds::Queue;
use cadre_protocol::{Address, Follower};
use cadre_rules::routing;
use cadre_store::{Accepted, Continuation, Handling, Incoming, QUEUE_LIMIT, Tenant};
use tracing::Instrument;
use uuid::Uuid;

use crate::outbox::Content;

pub use self::{
    queue::mode_of,
    submission::{Body, ChatMessage, Conversation, ReplyTo, SessionTarget, Source, Submission},
};

/// At most this many agents' messages may follow from one person's or timer's.
pub const HOPS: u32 = 10;

const STARTED_AFRESH: &str = "This is a new conversation, since the last one had been quiet for \
     a while. I no longer see what we said in it.";

/// This is one company's inbox.
#[derive(Clone, Copy)]
pub struct Inbox<'a> {
    core: &'a Core,
    tenant: &'a Tenant,
}

#[derive(Debug, thiserror::Error)]
pub enum SubmitError {
    #[error(
        "{QUEUE_LIMIT} messages wait for this agent already, or as many bytes as the \
         company's maxInboxBytes; try again later"
    )]
    QueueFull,
    #[error("more than {0} messages waited in this session; raise the agent's queue.cap")]
    SessionFull(usize),
    #[error(transparent)]
    Store(#[from] cadre_store::Error),
}

impl From<SubmitError> for ServiceError {
    fn from(error: SubmitError) -> Self {
        match error {
            SubmitError::Store(error) => error.into(),
            full => Self::new(ErrorKind::TooMany, "QueueFull", full).retry_after(10),
        }
    }
}

/// Returns whether the message was stored, and not refused by a full queue. It is for a sender who
/// tries again later.
pub fn had_room(submitted: Result<Uuid, SubmitError>) -> cadre_store::Result<bool> {
    match submitted {
        Ok(_) => Ok(true),
        Err(SubmitError::QueueFull | SubmitError::SessionFull(_)) => Ok(false),
        Err(SubmitError::Store(error)) => Err(error),
    }
}

/// Returns the session for an agent's notices that are for nobody in particular, such as a
/// heartbeat's.
pub fn board_session(agent: &str) -> String {
    format!("agent:{agent}:board")
}

/// Returns the text by which spawned sessions refer to their parent.
pub fn as_parent(agent: &str, session_key: &str) -> String {
    format!("{agent} {session_key}")
}

impl<'a> Inbox<'a> {
    pub fn new(core: &'a Core, tenant: &'a Tenant) -> Self {
        Self { core, tenant }
    }

    /// Merges what waits behind a running message into it, and tells those who wait for them.
    pub async fn gather(self, agent: &AgentId, head: Uuid) -> cadre_store::Result<Vec<Follower>> {
        let followers = self.tenant.gather(head).await?;
        let ids = Vec::from_iter(followers.iter().map(|follower| follower.id));
        self.core.bus.settled(agent, &ids);
        Ok(followers)
    }

    /// Returns the message's id, which is an earlier one's if that has the same idempotency key.
    pub async fn submit(self, submission: Submission) -> Result<Uuid, SubmitError> {
        let span = traces::message(&submission.agent, submission.id);
        self.store(submission).instrument(span).await
    }

    async fn store(self, submission: Submission) -> Result<Uuid, SubmitError> {
        let Submission {
            id,
            agent,
            session,
            mut source,
            body,
            reply_to,
            attribution,
            model,
            idempotency_key,
        } = submission;
        let one_off = routing::one_off_session_key(&agent.name, id);
        let (session_key, continuation) = self
            .open_session(&agent, &session, reply_to.chat.as_ref())
            .await?
            .unzip();
        let session_key = session_key.unwrap_or(&one_off);
        // Other people's words are in that session's history, and may steer the run.
        if matches!(body, Body::Note(_))
            && let Some(existing) = self.tenant.session(&agent.name, session_key).await?
        {
            source.party = source.party.within(existing.party());
        }
        let renews_allowances = match &session {
            SessionTarget::Conversation(conversation) => !conversation.restarts,
            _ => false,
        };
        let handling = Handling {
            announce_to: reply_to.notice_in.as_deref(),
            parent: if let SessionTarget::Spawned { parent, .. } = &session {
                Some(parent)
            } else {
                None
            },
            model: model.as_deref(),
            is_owed: matches!(body, Body::Report(_)),
            renews_allowances,
            ..Handling::default()
        };
        let mut input = body.into_input(&source, &reply_to);
        if handling.renews_allowances {
            input.unread = self
                .tenant
                .stopped_messages(&agent.name, session_key, &source.party)
                .await?;
        }
        let message = Incoming {
            id,
            agent: &agent.name,
            session_key,
            continuation,
            origin: &source.origin,
            party: &source.party,
            allowance: source.allowance.as_ref(),
            dedupe_key: idempotency_key.as_deref(),
            streamed: reply_to.streamed,
            input: &input,
            attribution: &attribution,
            handling,
        };
        let accepted = match &session {
            SessionTarget::Conversation(conversation) => {
                self.enqueue(&agent, message, &conversation.queue).await
            }
            _ => self.enqueue(&agent, message, &Queue::default()).await,
        };
        // The event goes out after an error too, since the commit may have gone through.
        self.core.bus.publish(Event::Work(agent));
        match accepted? {
            Accepted::Stored => {
                self.core.metrics.messages.inc();
                Ok(id)
            }
            Accepted::Duplicate(first) => Ok(first),
            Accepted::QueueFull => Err(SubmitError::QueueFull),
        }
    }

    /// Returns the session's key and how it goes on, unless it is a one-off.
    async fn open_session<'s>(
        self,
        agent: &AgentId,
        session: &'s SessionTarget,
        chat: Option<&Address>,
    ) -> cadre_store::Result<Option<(&'s String, Continuation<'s>)>> {
        let goes_on = Continuation {
            reset: false,
            stale_before: None,
            model: None,
        };
        Ok(Some(match session {
            SessionTarget::OneOff => return Ok(None),
            SessionTarget::Continued(key) | SessionTarget::Spawned { key, .. } => (key, goes_on),
            SessionTarget::Fresh(key) => (
                key,
                Continuation {
                    reset: true,
                    ..goes_on
                },
            ),
            SessionTarget::Conversation(Conversation {
                key,
                restarts: true,
                new_model,
                ..
            }) => (
                key,
                Continuation {
                    reset: true,
                    model: new_model.as_deref(),
                    ..goes_on
                },
            ),
            SessionTarget::Conversation(Conversation {
                key,
                stale_before: Some(time),
                ..
            }) if let Some(old) = self
                .tenant
                .session_idle_since(&agent.name, key, *time)
                .await? =>
            {
                self.tell(agent, key, chat, STARTED_AFRESH, &format!("reset/{old}"))
                    .await?;
                (
                    key,
                    Continuation {
                        stale_before: Some(*time),
                        ..goes_on
                    },
                )
            }
            SessionTarget::Conversation(Conversation { key, .. }) => (key, goes_on),
        }))
    }

    /// Tells a session's people something with no model: in their chat if they have one, and else
    /// as a notice. One `key` is told once. Returns whether there was room.
    pub async fn tell(
        self,
        agent: &AgentId,
        session_key: &str,
        chat: Option<&Address>,
        text: &str,
        key: &str,
    ) -> cadre_store::Result<bool> {
        let Some(chat) = chat else {
            self.tenant
                .announce(&agent.name, session_key, text, Some(key))
                .await?;
            self.core
                .bus
                .publish(Event::Output(agent.namespace.clone()));
            return Ok(true);
        };
        Content::Text(text.into())
            .send(self.core, self.tenant, &agent.namespace, key, chat)
            .await
    }
}
