//! Shows a message in the inbox as a task.

use std::{fmt, str::FromStr};

use a2a::{A2AError, Artifact, Message, Part, Role, Task, TaskState, TaskStatus};
use cadre_core::{bus::AgentId, principal::Principal};
use cadre_protocol::{Outcome, codes};
use cadre_store::{MessageState, Stored, Tenant};
use uuid::Uuid;

use super::a2a_error;
use crate::{HttpState, chat::wait::Waiter};

/// A task's id has its context too, which the inbox keeps only as a part of a session's key.
pub(super) struct TaskId {
    pub(super) message: Uuid,
    pub(super) context: String,
}

impl fmt::Display for TaskId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.message, self.context)
    }
}

impl FromStr for TaskId {
    type Err = A2AError;

    fn from_str(id: &str) -> Result<Self, A2AError> {
        let unknown = || A2AError::task_not_found(&format!("{id:.300}"));
        let (message, context) = id.split_once('.').ok_or_else(unknown)?;
        Ok(Self {
            message: message.parse().map_err(|_| unknown())?,
            context: context.into(),
        })
    }
}

impl TaskId {
    pub(super) fn task(&self, state: TaskState, words: Option<String>) -> Task {
        let message = words.map(|words| Message::new(Role::Agent, vec![Part::text(words)]));
        Task {
            id: self.to_string(),
            context_id: self.context.clone(),
            status: TaskStatus {
                state,
                message,
                timestamp: None,
            },
            artifacts: None,
            history: None,
            metadata: None,
        }
    }
}

/// A task's one artifact is the agent's reply.
pub(super) fn reply_artifact(text: String) -> Artifact {
    Artifact {
        artifact_id: "reply".into(),
        name: Some("reply".into()),
        description: None,
        parts: vec![Part::text(text)],
        metadata: None,
        extensions: None,
    }
}

/// These are the tasks of one Channel's callers.
#[derive(Clone)]
pub(super) struct Tasks {
    pub(super) state: HttpState,
    pub(super) namespace: String,
    pub(super) tenant: Tenant,
    pub(super) principal: Principal,
}

impl Tasks {
    async fn stored(&self, id: &TaskId) -> Result<Stored, A2AError> {
        let stored = self
            .tenant
            .message(id.message, &self.principal.sender())
            .await;
        let unknown = || A2AError::task_not_found(&format!("{:.300}", id.to_string()));
        stored.map_err(a2a_error)?.ok_or_else(unknown)
    }

    pub(super) async fn get(&self, id: &TaskId) -> Result<Task, A2AError> {
        let stored = self.stored(id).await?;
        Ok(match stored.outcome {
            Some(Outcome::Reply(reply)) => Task {
                artifacts: Some(vec![reply_artifact(reply.with_warning())]),
                ..id.task(TaskState::Completed, None)
            },
            Some(Outcome::Failure(failure)) if failure.code == codes::CANCELLED => {
                id.task(TaskState::Canceled, None)
            }
            // A failure's own message may quote a provider or a program.
            Some(Outcome::Failure(failure)) => id.task(
                TaskState::Failed,
                Some(format!("The agent failed ({}).", failure.code)),
            ),
            None if stored.awaits_action => {
                let words = "The next step waits for a person's approval.";
                id.task(TaskState::Working, Some(words.into()))
            }
            None if stored.state == MessageState::Queued => id.task(TaskState::Submitted, None),
            None => id.task(TaskState::Working, None),
        })
    }

    pub(super) async fn waiter(&self, id: &TaskId) -> Result<Waiter, A2AError> {
        let agent = AgentId {
            namespace: self.namespace.clone(),
            name: self.stored(id).await?.agent,
        };
        let sender = self.principal.sender();
        let (core, tenant) = (&self.state.core, self.tenant.clone());
        Ok(Waiter::new(core, tenant, agent, id.message, sender).already_stored())
    }
}
