//! A bearer token for the gateway, from any kubeconfig.

use std::future::ready;

use anyhow::{Context, Result, anyhow};
use kube::{Config, client::ConfigExt};
use tower::{BoxError, Layer, ServiceExt};

use super::stand_in;

/// Returns the token that kubectl would send, whether it comes from the file or from a plugin.
pub(super) async fn of(config: &Config) -> Result<String> {
    let echo = tower::service_fn(|request: http::Request<String>| {
        ready(Ok::<_, BoxError>(http::Response::new(
            request.headers().get("authorization").cloned(),
        )))
    });
    let header = match config.auth_layer()? {
        Some(layer) => layer
            .layer(echo)
            .oneshot(http::Request::default())
            .await
            .map_err(|e| anyhow!(e))?
            .into_body(),
        None => None,
    };
    if let Some(header) = &header
        && let Ok(header) = header.to_str()
        && let Some(token) = header.strip_prefix("Bearer ")
    {
        return Ok(token.into());
    }
    stand_in::token(config).await.context(
        "this kubeconfig has no token, and its user may not make one; set CADRE_TOKEN to one \
         from `kubectl create token`",
    )
}
