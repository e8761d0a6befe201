//! The relay to MCP servers over HTTP. It adds their token, and holds calls to the tool policy.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::{Path, State},
    http::{HeaderMap, Method, StatusCode},
    response::{IntoResponse, Response},
};
use cadre_rules::secrets::TOKEN_KEY;
use serde_json::Value;

use super::{Asker, forbidden};
use crate::{
    Gateway,
    error::{ApiError, read_body},
};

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
    State(gateway): State<Arc<Gateway>>,
    Path(name): Path<String>,
    method: Method,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, ApiError> {
    let asker = Asker::check(gateway.clone(), &headers).await?;
    let policy = asker.context().mcp();
    let server = asker.settings.mcp_servers.iter().find(|server| {
        server.name == name && policy.servers.iter().any(|other| other.name == name)
    });
    let (server, url) = server
        .and_then(|server| Some((server, server.url.as_ref()?)))
        .ok_or_else(|| forbidden("you have no such MCP server"))?;
    let mut request = gateway
        .egress
        .of(&asker.id.namespace)?
        .request(method.clone(), url)
        .timeout(crate::proxy::CALL_TIME)
        .headers(of_the_protocol(&headers));
    if method == Method::POST {
        // The server gets the very JSON that was checked.
        let message: Value =
            serde_json::from_slice(&read_body(body, 4).await?).map_err(ApiError::invalid)?;
        let is_allowed = match message["method"].as_str() {
            Some("tools/call") => policy
                .permitted(
                    &name,
                    message["params"]["name"].as_str().unwrap_or_default(),
                )
                .is_some(),
            Some(method) => {
                ["initialize", "ping", "tools/list", "server/discover"].contains(&method)
                    || method.starts_with("notifications/")
            }
            None => message.is_object(),
        };
        if !is_allowed {
            return Err(forbidden("your tool policy does not allow that"));
        }
        request = request.body(message.to_string());
    }
    if let Some(secret) = &server.secret_ref {
        let token = gateway
            .cluster
            .secret(&asker.id.namespace, &secret.name, TOKEN_KEY)
            .map_err(forbidden)?;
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
