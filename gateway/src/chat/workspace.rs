//! Files to and from an agent's workspace. Each parcel is a message, which wakes the agent like any.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::{Path, State},
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
};
use cadre_protocol::Input;
use cadre_store::{Booking, Handling};
use uuid::Uuid;

use super::wait::{Step, Waiter};
use crate::{
    Gateway,
    auth::{Caller, Right},
    bus::AgentId,
    error::{ApiError, read_body},
    post::Letter,
};

pub(crate) async fn transfer(
    State(gateway): State<Arc<Gateway>>,
    Path((namespace, name)): Path<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse, ApiError> {
    let view = gateway.cluster.view(&namespace);
    let caller = gateway.caller(&headers, &namespace, &view).await?;
    let Caller::User(user) = &caller else {
        return Err(ApiError::new(StatusCode::FORBIDDEN, "Forbidden", "this route takes a Kubernetes token"));
    };
    gateway.reviewer.require(user, Right("create", "agents/workspace"), &namespace, Some(&name)).await?;
    let input = Input { command: serde_json::from_slice(&read_body(body, 2).await?).ok(), ..Input::default() };
    if !input.is_transfer() {
        return Err(ApiError::invalid("the body is a pull or a push, as `cadre workspace` sends it"));
    }
    view.available(&name)?;
    view.published_stop(&name).map_or(Ok(()), Err)?;
    let (agent, sender) = (AgentId { namespace, name }, caller.sender());
    gateway.cluster.can_start(&agent)?;
    let (tenant, session_key) =
        (gateway.cluster.tenant(&agent.namespace).await?, &format!("agent:{}:workspace", agent.name));
    let mut waiter = Waiter::new(&gateway, tenant.clone(), agent.clone(), Uuid::nil(), sender.clone());
    let letter = Letter {
        to: agent,
        session_key,
        sender: &sender,
        once: None,
        input,
        booking: Booking::default(),
        handling: Handling::default(),
    };
    let id = letter.post(&gateway, &tenant).await?.ok_or_else(super::queue_full)?;
    waiter.join(id);
    loop {
        if let Step::Done(result) = waiter.next().await {
            // The database is no place to keep files.
            tenant.forget(id).await?;
            return Ok(([(CONTENT_TYPE, "application/json")], result?.text));
        }
    }
}
