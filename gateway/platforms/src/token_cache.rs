//! Some platforms give a short-lived token in exchange for a secret. This module caches it.

use std::time::Duration;

use reqwest::RequestBuilder;
use serde_json::Value;
use tokio::{sync::Mutex, time::Instant};

use crate::{
    Fault, Remedy,
    web::{ApiResponse, JsonExt},
};

/// Feishu hands out the old token, with what is left of its time, until its last half hour.
const RENEWAL_MARGIN_SECONDS: u64 = 300;

/// This makes the request for a new token.
type TokenRequest = dyn Fn() -> Result<RequestBuilder, Fault> + Send + Sync;

struct CachedToken {
    token: String,
    renew_at: Instant,
}

pub(crate) struct TokenCache {
    make_request: Box<TokenRequest>,
    cached: Mutex<Option<CachedToken>>,
}

impl TokenCache {
    pub(crate) fn new(
        make_request: impl Fn() -> Result<RequestBuilder, Fault> + Send + Sync + 'static,
    ) -> Self {
        Self {
            make_request: Box::new(make_request),
            cached: Mutex::default(),
        }
    }

    pub(crate) async fn token(&self) -> Result<String, Fault> {
        let mut cached = self.cached.lock().await;
        if let Some(current) = cached.as_ref()
            && Instant::now() < current.renew_at
        {
            return Ok(current.token.clone());
        }
        let response = ApiResponse::send((self.make_request)()?).await?;
        // Each field has one name in OAuth and another on Feishu.
        let field = |names: &[&str]| names.iter().find_map(|name| response.body[name].text());
        let Some(token) = field(&["access_token", "tenant_access_token"]) else {
            let error_text = field(&["error_description", "error", "msg"]);
            let is_refused =
                error_text.is_some() && [200, 400, 401, 403].contains(&response.status.as_u16());
            let remedy = if is_refused {
                Remedy::Credentials
            } else {
                response.remedy(None)
            };
            return Err(response.fault(remedy, &error_text.into()));
        };
        let seconds = field(&["expires_in", "expire"])
            .and_then(|seconds| seconds.parse().ok())
            .unwrap_or(0u64);
        let lifetime =
            Duration::from_secs(seconds.min(86_400).saturating_sub(RENEWAL_MARGIN_SECONDS));
        *cached = Some(CachedToken {
            token: token.clone(),
            renew_at: Instant::now() + lifetime,
        });
        Ok(token)
    }

    /// Drops the cached token, so that the next call tries the secret.
    pub(crate) async fn forget(&self) {
        *self.cached.lock().await = None;
    }

    /// Sends the request with the token, which is dropped if `read` finds it refused.
    pub(crate) async fn call(
        &self,
        request: RequestBuilder,
        read: fn(ApiResponse) -> Result<Value, Fault>,
    ) -> Result<Value, Fault> {
        let token = self.token().await?;
        let result = read(ApiResponse::send(request.bearer_auth(&token)).await?);
        if result
            .as_ref()
            .is_err_and(|fault| fault.remedy == Remedy::Credentials)
        {
            self.forget().await;
        }
        result.map_err(|fault| Fault {
            reason: fault.reason.replace(&token, "[hidden]"),
            ..fault
        })
    }
}
