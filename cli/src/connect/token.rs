//! A bearer token for the gateway, from any kubeconfig.

use std::future::ready;

use anyhow::{Context, Result, anyhow};
use kube::{Config, client::ConfigExt};
use tower::{BoxError, Layer, ServiceExt};

use super::stand_in;

/// What kubectl would send, be it from the file or from a plugin.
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
    match header.as_ref().and_then(|header| header.to_str().ok()?.strip_prefix("Bearer ")) {
        Some(token) => Ok(token.into()),
        None => stand_in::token(config).await.context(
            "this kubeconfig has no token, and its user may not make one; set CADRE_TOKEN to one from `kubectl create token`",
        ),
    }
}
