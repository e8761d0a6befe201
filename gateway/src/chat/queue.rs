//! Storing a message in a session that may be busy.

use std::{sync::Arc, time::Duration};

use axum::http::StatusCode;
use cadre_crds::{Queue, QueueDrop, QueueMode};
use cadre_protocol::{Failure, Input};
use cadre_store::{Accepted, Handling, Incoming, Tenant};
use uuid::Uuid;

use crate::{
    Gateway,
    bus::{AgentId, News},
    error::ApiError,
};

const DIGEST_LINES: usize = 20;

/// Stops the session's run and fails what waits, up to `keep`. Returns whether there was anything.
pub(super) async fn clear(
    gateway: &Gateway,
    tenant: &Tenant,
    agent: &AgentId,
    key: &str,
    keep: Option<Uuid>,
    why: Failure,
) -> cadre_store::Result<bool> {
    let mut open = tenant.open_messages(&agent.name, key).await?;
    open.truncate(keep.map_or(open.len(), |keep| open.iter().position(|message| message.id == keep).unwrap_or(0)));
    // The newest first, so that none begins when the run ends.
    for message in open.iter().rev() {
        tenant.withdraw(message.id, why.clone()).await?;
        gateway.bus.settled(agent, &[message.id]);
    }
    // One may have begun before it could be withdrawn.
    for message in tenant
        .open_messages(&agent.name, key)
        .await?
        .iter()
        .filter(|message| open.iter().any(|old| old.id == message.id))
    {
        message.run.iter().for_each(|run| gateway.bus.publish(News::Cancel(agent.clone(), *run)));
    }
    Ok(!open.is_empty())
}

/// `None` if nothing is set.
pub(super) fn mode_of(queue: &Queue) -> Option<QueueMode> {
    (*queue != Queue::default()).then(|| queue.mode.unwrap_or_default())
}

/// With no queue settings, each message has a turn of its own, and only the agent's whole queue is capped.
pub(crate) async fn accept(
    gateway: &Arc<Gateway>,
    tenant: &Tenant,
    agent: &AgentId,
    message: Incoming<'_>,
    queue: &Queue,
) -> Result<Accepted, ApiError> {
    let Some(mode) = mode_of(queue) else { return Ok(tenant.accept(&message).await?) };
    if let Some(first) = tenant.find_message(message.sender, message.dedupe_key).await? {
        return Ok(Accepted::Duplicate(first));
    }
    let open = tenant.open_messages(&agent.name, message.session_key).await?;
    // The first has its turn, or is about to.
    let (waiting, cap) = (open.get(1..).unwrap_or_default(), queue.cap.map_or(20, |cap| cap.unsigned_abs() as usize));
    let (dropped, policy) = (&waiting[..(waiting.len() + 1).saturating_sub(cap)], queue.drop.unwrap_or_default());
    let full = format!("more than {cap} messages waited in this session; raise the agent's queue.cap");
    if !dropped.is_empty() && policy == QueueDrop::New {
        return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, "QueueFull", full).retry_after(10));
    }
    let lines = dropped
        .iter()
        .filter(|_| policy == QueueDrop::Summarize)
        .flat_map(|old| old.input.dropped.iter().cloned().chain([format!("{:.160}", old.input.text)]));
    let mut digest = Vec::from_iter(lines);
    digest.drain(..digest.len().saturating_sub(DIGEST_LINES));

    let input = &Input { dropped: digest, steer: mode == QueueMode::Steer, ..message.input.clone() };
    let debounce = Duration::from_millis(queue.debounce_ms.map_or(1000, |millis| millis.unsigned_abs().into()));
    let debounce = Some(debounce).filter(|wait| !wait.is_zero() && mode != QueueMode::Interrupt);
    let mergeable = matches!(mode, QueueMode::Collect | QueueMode::Steer) && input.command.is_none();
    let message = Incoming { input, handling: Handling { mergeable, debounce, ..message.handling }, ..message };
    let accepted = tenant.accept(&message).await?;
    if accepted != Accepted::Stored {
        return Ok(accepted);
    }
    for old in dropped {
        tenant.withdraw(old.id, Failure::permanent("Dropped", &full)).await?;
        gateway.bus.settled(agent, &[old.id]);
    }
    if mode == QueueMode::Interrupt {
        clear(
            gateway,
            tenant,
            agent,
            message.session_key,
            Some(message.id),
            Failure::permanent("Cancelled", "a newer message took its place"),
        )
        .await?;
    }
    if let Some(wait) = debounce {
        // If this replica dies first, the loss of its lease makes all agents look again.
        let (gateway, agent) = (gateway.clone(), agent.clone());
        tokio::spawn(async move {
            tokio::time::sleep(wait).await;
            gateway.bus.publish(News::Work(agent));
        });
    }
    Ok(accepted)
}
