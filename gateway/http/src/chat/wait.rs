//! Waits for a stored message's reply.

use std::{sync::Arc, time::Duration};

use axum::http::StatusCode;
use cadre_core::{
    Core,
    bus::{AgentId, Progress},
    topics::Subscription,
    web::ApiError,
};
use cadre_protocol::{Failure, Outcome, Reply, codes};
use cadre_store::{HeldState, MessageState, Stored, Tenant};
use tokio::time::{Instant, sleep_until};
use tokio_util::task::task_tracker::TaskTrackerToken;
use uuid::Uuid;

/// A caller waits this long for an agent that has no connection.
const START_TIME: Duration = Duration::from_secs(120);
/// A caller waits this long for the database to come back.
const OUTAGE_TIME: Duration = Duration::from_secs(30);

/// When a Budget runs out, refusals come in a burst.
const COALESCE: Duration = Duration::from_millis(200);

pub(crate) enum Step {
    /// These are pieces of the reply, each with its offset.
    Text(Vec<(usize, String)>),
    /// This says why the reply takes long. It is no part of the reply.
    Notice(String),
    Done(Result<Reply, ApiError>),
}

pub(crate) struct Waiter {
    core: Arc<Core>,
    tenant: Tenant,
    pub(crate) agent: AgentId,
    pub(crate) id: Uuid,
    /// If this is set, the caller learns that there was a failure, but not what it was.
    pub(super) hides_failures: bool,
    /// If this is set, the message only moves files, and so waits for no pause or Budget.
    pub(super) is_transfer: bool,
    sender: String,
    progress: Subscription<Uuid, Progress>,
    merged_into: Option<Uuid>,
    edits: Subscription<String, ()>,
    /// The database is read at this time, even if no event comes.
    look_at: Instant,
    check_start_at: Instant,
    outage_since: Option<Instant>,
    /// This is set once the caller has been told why the reply takes long.
    has_sent_notice: bool,
    _work: TaskTrackerToken,
}

pub(super) fn failed(failure: Failure) -> ApiError {
    let status = match failure.code.as_str() {
        "AgentTerminated" => StatusCode::CONFLICT,
        "Dropped" => StatusCode::TOO_MANY_REQUESTS,
        "InputTooDear" | codes::CALL_LIMIT => StatusCode::PAYMENT_REQUIRED,
        _ => StatusCode::BAD_GATEWAY,
    };
    ApiError::new(status, &failure.code, failure.message)
}

impl Waiter {
    /// Call this before the message is stored, so that the waiter misses no event.
    pub(crate) fn new(
        core: &Arc<Core>,
        tenant: Tenant,
        agent: AgentId,
        id: Uuid,
        sender: String,
    ) -> Self {
        let progress = core.bus.messages.subscribe(id);
        let edits = core.bus.companies.subscribe(agent.namespace.clone());
        let look_at = Instant::now() + START_TIME;
        Self {
            core: core.clone(),
            tenant,
            agent,
            id,
            hides_failures: false,
            is_transfer: false,
            sender,
            progress,
            merged_into: None,
            edits,
            look_at,
            check_start_at: look_at,
            outage_since: None,
            has_sent_notice: false,
            _work: core.replica.tasks.token(),
        }
    }

    /// Makes it look at once, since its message is stored already and may have its reply.
    pub(crate) fn already_stored(mut self) -> Self {
        self.look_at = Instant::now();
        self
    }

    /// Waits for the earlier message `id` instead, which may have its reply already.
    pub(super) fn join(&mut self, id: Uuid) {
        self.id = id;
        self.progress = self.core.bus.messages.subscribe(id);
        self.look_at = Instant::now();
    }

    /// Waits for the reply, or for a reason to wait no longer.
    pub(crate) async fn end(&mut self) -> Result<Reply, ApiError> {
        loop {
            if let Step::Done(result) = self.next().await {
                return result;
            }
        }
    }

    /// This is cancel safe: dropping the future loses nothing.
    pub(crate) async fn next(&mut self) -> Step {
        loop {
            if self.look_at <= Instant::now()
                && let Some(result) = self.look().await
            {
                return Step::Done(result.map_err(|error| {
                    if self.hides_failures {
                        super::widget::hide_failure(error)
                    } else {
                        error
                    }
                }));
            }
            tokio::select! {
                progress = self.progress.next() => {
                    let mut pieces = Vec::new();
                    let mut notice = None;
                    for progress in progress {
                        match progress {
                            Progress::Text { offset, text } => pieces.push((offset, text)),
                            Progress::Notice(text) => notice = Some(text),
                            Progress::Look => self.look_at = Instant::now(),
                        }
                    }
                    if !pieces.is_empty() {
                        return Step::Text(pieces);
                    }
                    if let Some(notice) = notice.filter(|_| !self.has_sent_notice) {
                        self.has_sent_notice = true;
                        return Step::Notice(notice);
                    }
                }
                _ = self.edits.next() => if self.available().is_err() {
                    self.look_at = Instant::now();
                } else if self.core.cluster.view(&self.agent.namespace).has_budgets() {
                    self.look_at = self.look_at.min(Instant::now() + COALESCE);
                },
                () = self.core.replica.stopped.cancelled() => self.look_at = Instant::now(),
                () = sleep_until(self.look_at) => (),
            }
        }
    }

    fn available(&self) -> Result<(), ApiError> {
        let view = self.core.cluster.view(&self.agent.namespace);
        if self.is_transfer {
            view.available_for_transfers(&self.agent.name)?;
        } else {
            view.available(&self.agent.name)?;
        }
        Ok(self.core.cluster.can_start(&self.agent)?)
    }

    /// Returns the outcome, or a reason to wait no longer, if there is either.
    async fn look(&mut self) -> Option<Result<Reply, ApiError>> {
        let looked = match self.tenant.message(self.id, &self.sender).await {
            Ok(Some(Stored {
                outcome: Some(Outcome::Reply(reply)),
                ..
            })) => return Some(Ok(reply)),
            Ok(Some(Stored {
                outcome: Some(Outcome::Failure(failure)),
                ..
            })) => return Some(Err(failed(failure))),
            // The waiter looks again at once, since the message that this one was merged into may
            // have ended before the subscription.
            Ok(Some(Stored {
                merged_into: Some(head),
                ..
            })) if self.merged_into.is_none() => {
                self.merged_into = Some(head);
                self.progress = self.core.bus.messages.subscribe(head);
                return None;
            }
            Ok(stored) => self.reason_to_leave(stored).await,
            Err(error) => Err(error),
        };
        let reason = match looked {
            Ok(reason) => {
                self.outage_since = None;
                reason
            }
            Err(error) => {
                self.look_at = Instant::now() + Duration::from_secs(1);
                (self.outage_since.get_or_insert_with(Instant::now).elapsed() > OUTAGE_TIME)
                    .then(|| error.into())
            }
        };
        let stopped = || {
            self.core
                .replica
                .stopped
                .is_cancelled()
                .then(ApiError::draining)
        };
        let error = reason.or_else(stopped)?;
        if error.code == "AgentTerminated" {
            return Some(Err(error));
        }
        let path = format!(
            "/companies/{}/v1/chat/completions/{}",
            self.agent.namespace,
            super::completion_id(self.id)
        );
        let message = format!(
            "{}. The message is stored, and its reply will be at {path}",
            error.message
        );
        // The caller must not retry, or the message would be answered twice.
        Some(Err(ApiError {
            message,
            retry_after: None,
            ..error
        }))
    }

    async fn reason_to_leave(
        &mut self,
        stored: Option<Stored>,
    ) -> cadre_store::Result<Option<ApiError>> {
        if let Err(unavailable) = self.available() {
            return Ok(Some(unavailable));
        }
        let view = self.core.cluster.view(&self.agent.namespace);
        let name = &self.agent.name;
        // A run in progress may need no further call.
        let queued = stored.filter(|stored| stored.state == MessageState::Queued);
        if queued.as_ref().is_some_and(|stored| stored.awaits_action)
            && let Some(held) = self
                .tenant
                .awaited_action(self.merged_into.unwrap_or(self.id))
                .await?
            && held.state == HeldState::Waiting
        {
            let message = format!(
                "agent {name} waits for the decision on Approval {}",
                held.approval
            );
            return Ok(Some(ApiError::new(
                StatusCode::CONFLICT,
                codes::AWAITING_APPROVAL,
                message,
            )));
        }
        let limits = queued
            .as_ref()
            .filter(|_| !self.is_transfer)
            .map(|stored| view.limits(name, stored.project.as_deref()))
            .unwrap_or_default();
        if let Some(stop) = self.tenant.balances(&limits).await?.stop(&limits, name) {
            return Ok(Some(stop.into()));
        }
        if self.check_start_at <= Instant::now() {
            let activity = self.tenant.activity(std::slice::from_ref(name)).await?;
            if queued.is_some()
                && activity
                    .iter()
                    .any(|activity| !activity.connected && !activity.awaits_model)
            {
                let message = format!(
                    "agent {name} has not started; `kubectl describe agent {name}` says why"
                );
                return Ok(Some(ApiError::new(
                    StatusCode::GATEWAY_TIMEOUT,
                    "AgentNotStarted",
                    message,
                )));
            }
            self.check_start_at = Instant::now() + START_TIME;
        }
        self.look_at = self.check_start_at;
        Ok(None)
    }
}
