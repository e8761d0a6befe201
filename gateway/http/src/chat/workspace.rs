//! Moves files to and from an agent's workspace. Each batch is a message, which wakes the agent
//! like any other, and does so even if the agent is paused.

use std::sync::Arc;

use axum::{
    Json,
    body::Body,
    extract::{Path, State},
    http::{HeaderMap, header::CONTENT_TYPE},
    response::IntoResponse,
};
use cadre_core::{
    Core,
    auth::Right,
    bus::AgentId,
    error::ServiceResult,
    principal::Principal,
    web::{ApiError, bearer, read_body},
};
use cadre_protocol::Command;
use cadre_rules::trust::Party;
use cadre_services::inbox::{self, Inbox, SessionTarget, Source, Submission};
use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::wait::{Step, Waiter};

async fn authorize(
    core: &Core,
    headers: &HeaderMap,
    namespace: &str,
    agent: &str,
) -> ServiceResult<Principal> {
    let user = core.sign_in_user(bearer(headers)?, namespace).await?;
    core.authenticator
        .require(&user, Right::WORKSPACE, namespace, Some(agent))
        .await?;
    Ok(Principal::User(user))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Adopted {
    key: String,
    id: Uuid,
    last_used: DateTime<Utc>,
}

/// Continues a session from a transcript that has been pushed.
pub(crate) async fn adopt(
    State(core): State<Arc<Core>>,
    Path((namespace, name)): Path<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, ApiError> {
    authorize(&core, &headers, &namespace, &name).await?;
    core.cluster.view(&namespace).available(&name)?;
    let is_valid = |Adopted { key, .. }: &Adopted| {
        key.starts_with(&format!("agent:{name}:"))
            && key.len() <= 1024
            && !key.contains(char::is_control)
    };
    let session = serde_json::from_slice(&read_body(body, 1).await?)
        .ok()
        .filter(is_valid);
    let Adopted { key, id, last_used } = session
        .ok_or_else(|| ApiError::invalid("send one of this agent's keys, an id and lastUsed"))?;
    let tenant = core.cluster.tenant(&namespace).await?;
    let last_used = last_used.max(DateTime::UNIX_EPOCH);
    let adopted = tenant.adopt_session(&name, &key, id, last_used).await?;
    Ok(Json(json!({"adopted": adopted})))
}

pub(crate) async fn transfer(
    State(core): State<Arc<Core>>,
    Path((namespace, name)): Path<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse, ApiError> {
    let view = core.cluster.view(&namespace);
    let principal = authorize(&core, &headers, &namespace, &name).await?;
    let command = serde_json::from_slice(&read_body(body, 2).await?)
        .ok()
        .filter(Command::is_transfer);
    let command = command.ok_or_else(|| {
        ApiError::invalid("the body is a pull, a push or a removal, as `cadre workspace` sends it")
    })?;
    view.available_for_transfers(&name)?;
    let agent = AgentId { namespace, name };
    let sender = principal.sender();
    core.cluster.can_start(&agent)?;
    let tenant = core.cluster.tenant(&agent.namespace).await?;
    let session = SessionTarget::Continued(format!("agent:{}:workspace", agent.name));
    let mut waiter = Waiter::new(&core, tenant.clone(), agent.clone(), Uuid::nil(), sender);
    waiter.is_transfer = true;
    let source = Source::new(principal.origin(), Party::owner());
    let id = Inbox::new(&core, &tenant)
        .submit(Submission::new(
            agent,
            session,
            source,
            inbox::Body::Transfer(command),
        ))
        .await?;
    waiter.join(id);
    loop {
        if let Step::Done(result) = waiter.next().await {
            // The database is no place to keep files.
            tenant.forget(id).await?;
            return Ok(([(CONTENT_TYPE, "application/json")], result?.text));
        }
    }
}
