//! Relays calls to MCP servers over HTTP. It adds their token, and enforces the tool policy.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::{Path, State},
    http::{HeaderMap, Method, StatusCode},
    response::{IntoResponse, Response},
};
use cadre_core::{
    Core,
    error::ServiceError,
    web::{ApiError, read_body},
};
use cadre_rules::{
    access::{AccessDenied, Action},
    secrets::TOKEN_KEY,
};
use serde_json::Value;

use crate::{requests::sign_in, setup::mcp_of};

/// A call to a server may take this long, up to the end of its answer.
const CALL_TIME: Duration = Duration::from_secs(30 * 60);

fn of_the_protocol(headers: &HeaderMap) -> HeaderMap {
    let kept = |name: &str| {
        name.starts_with("mcp-") || ["accept", "content-type", "last-event-id"].contains(&name)
    };
    headers
        .iter()
        .filter(|(name, _)| kept(name.as_str()))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

pub(crate) async fn relay(
    State(core): State<Arc<Core>>,
    Path(name): Path<String>,
    method: Method,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, ApiError> {
    let run = sign_in(&core, &headers).await?;
    let view = core.cluster.view(&run.agent_id.namespace);
    let policy = mcp_of(run.facts());
    let server = run.settings.mcp_servers.iter().find(|server| {
        server.name == name && policy.servers.iter().any(|other| other.name == name)
    });
    let (server, url) = server
        .and_then(|server| Some((server, server.url.as_ref()?)))
        .ok_or_else(|| ServiceError::forbidden("you have no such MCP server"))?;
    let mut request = core
        .egress
        .of(&run.agent_id.namespace)?
        .request(method.clone(), url)
        .timeout(CALL_TIME)
        .headers(of_the_protocol(&headers));
    if method == Method::POST {
        // The server gets the very JSON that was checked.
        let message: Value =
            serde_json::from_slice(&read_body(body, 4).await?).map_err(ApiError::invalid)?;
        let is_allowed = match message["method"].as_str() {
            Some("tools/call") => {
                let tool = message["params"]["name"].as_str().unwrap_or_default();
                run.authorize(
                    &view,
                    Action::UseMcpTool {
                        server: &name,
                        tool,
                    },
                )
                .is_ok()
            }
            Some(method) => {
                ["initialize", "ping", "tools/list", "server/discover"].contains(&method)
                    || method.starts_with("notifications/")
            }
            None => message.is_object(),
        };
        if !is_allowed {
            return Err(AccessDenied::McpToolDenied.into());
        }
        request = request.body(message.to_string());
    }
    if let Some(secret) = &server.secret_ref {
        let token = core
            .cluster
            .secret(&run.agent_id.namespace, &secret.name, TOKEN_KEY)
            .map_err(ServiceError::forbidden)?;
        request = request.bearer_auth(String::from_utf8_lossy(&token.0));
    }
    let unreachable = |_| {
        ApiError::new(
            StatusCode::BAD_GATEWAY,
            "McpUnreachable",
            "the MCP server cannot be reached, or is at an address that is not allowed",
        )
    };
    let response = request.send().await.map_err(unreachable)?;
    let status = response.status();
    let headers = of_the_protocol(response.headers());
    // A refusal may quote the token.
    Ok(if status.is_success() {
        (status, headers, Body::from_stream(response.bytes_stream())).into_response()
    } else {
        status.into_response()
    })
}
