//! Agents' connections. The replica that an agent has dialled is the one that starts its runs.

mod build_run;
mod connection;
mod outcome;
pub(crate) mod setup;

use std::sync::Arc;

use axum::{
    extract::{State, WebSocketUpgrade, ws::rejection::WebSocketUpgradeRejection},
    http::HeaderMap,
    response::Response,
};
use cadre_protocol::REPLY_BYTES;

use crate::{Gateway, error::ApiError};

/// JSON may spell one byte in six.
const FRAME_BYTES: usize = 7 * REPLY_BYTES;

pub(crate) async fn connect(
    State(gateway): State<Arc<Gateway>>,
    headers: HeaderMap,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, ApiError> {
    let agent = gateway.agent(&headers).await?;
    gateway
        .cluster
        .view(&agent.namespace)
        .available(&agent.name)?;
    let upgrade = upgrade
        .map_err(ApiError::invalid)?
        .max_message_size(FRAME_BYTES)
        .read_buffer_size(8 << 10);
    let lease = gateway
        .membership
        .lease()
        .filter(|_| !gateway.draining.is_cancelled())
        .ok_or_else(ApiError::draining)?;
    let tenant = gateway.cluster.tenant(&agent.namespace).await?;
    let serve = move |socket| {
        gateway
            .work
            .clone()
            .track_future(connection::serve(gateway, agent, tenant, lease, socket))
    };
    Ok(upgrade.on_upgrade(serve))
}
