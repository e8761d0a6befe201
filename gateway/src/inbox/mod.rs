//! The one way in which a message reaches an agent.

mod queue;
mod reports;
mod submission;

use axum::http::StatusCode;
use cadre_crds::Queue;
use cadre_protocol::Address;
use cadre_rules::routing;
use cadre_store::{Accepted, Continuation, Handling, Incoming, QUEUE_LIMIT, Tenant};
use tracing::Instrument;
use uuid::Uuid;

pub(crate) use self::{
    queue::mode_of,
    submission::{Body, ChatMessage, Conversation, ReplyTo, SessionTarget, Source, Submission},
};
use crate::{
    Gateway,
    bus::{AgentId, Event},
    channels::Content,
    error::ApiError,
    traces,
};

const STARTED_AFRESH: &str = "This is a new conversation, since the last one had been quiet for a while. I no longer see what we said in it.";

/// One company's inbox.
#[derive(Clone, Copy)]
pub(crate) struct Inbox<'a> {
    gateway: &'a Gateway,
    tenant: &'a Tenant,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum SubmitError {
    #[error(
        "{QUEUE_LIMIT} messages wait for this agent already, or as many bytes as the company's maxInboxBytes; try again later"
    )]
    QueueFull,
    #[error("more than {0} messages waited in this session; raise the agent's queue.cap")]
    SessionFull(usize),
    #[error(transparent)]
    Store(#[from] cadre_store::Error),
}

impl From<SubmitError> for ApiError {
    fn from(error: SubmitError) -> Self {
        match error {
            SubmitError::Store(error) => error.into(),
            full => Self::new(StatusCode::TOO_MANY_REQUESTS, "QueueFull", full).retry_after(10),
        }
    }
}

/// For a sender who tries again later: whether the message is stored, rather than refused by a full queue.
pub(crate) fn had_room(submitted: Result<Uuid, SubmitError>) -> cadre_store::Result<bool> {
    match submitted {
        Ok(_) => Ok(true),
        Err(SubmitError::QueueFull | SubmitError::SessionFull(_)) => Ok(false),
        Err(SubmitError::Store(error)) => Err(error),
    }
}

/// Where an agent's notices go that are for nobody in particular, such as a heartbeat's.
pub(crate) fn board_session(agent: &str) -> String {
    format!("agent:{agent}:board")
}

/// How the sessions that a session spawns refer to it.
pub(crate) fn as_parent(agent: &str, session_key: &str) -> String {
    format!("{agent} {session_key}")
}

impl Gateway {
    pub(crate) fn inbox<'a>(&'a self, tenant: &'a Tenant) -> Inbox<'a> {
        Inbox {
            gateway: self,
            tenant,
        }
    }
}

impl Inbox<'_> {
    /// Returns the message's id, which is an earlier one's if that has the same idempotency key.
    pub(crate) async fn submit(self, submission: Submission) -> Result<Uuid, SubmitError> {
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
        let handling = Handling {
            announce_to: reply_to.notice_in.as_deref(),
            parent: if let SessionTarget::Spawned { parent, .. } = &session {
                Some(parent)
            } else {
                None
            },
            model: model.as_deref(),
            is_owed: matches!(body, Body::Report(_)),
            renews_allowances: matches!(&session, SessionTarget::Conversation(conversation) if !conversation.restarts),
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
        // After an error too, for the commit may have gone through.
        self.gateway.bus.publish(Event::Work(agent));
        match accepted? {
            Accepted::Stored => {
                self.gateway.metrics.messages.inc();
                Ok(id)
            }
            Accepted::Duplicate(first) => Ok(first),
            Accepted::QueueFull => Err(SubmitError::QueueFull),
        }
    }

    /// The session's key and how it goes on, unless it is a one-off.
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

    /// Tells a session's people something with no model: in their chat if they have one, and else as a notice. One
    /// `key` is told once. Returns whether there was room.
    pub(crate) async fn tell(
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
            self.gateway
                .bus
                .publish(Event::Output(agent.namespace.clone()));
            return Ok(true);
        };
        Content::Text(text.into())
            .send(self.gateway, self.tenant, &agent.namespace, key, chat)
            .await
    }
}
