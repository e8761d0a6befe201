//! The agent's HTTP client for the gateway.

use std::io;

use cadre_protocol::{ASK_PATH, AgentRequest, Run};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

#[derive(Clone)]
pub(crate) struct Gateway {
    pub(crate) http: reqwest::Client,
    /// The URL has no slash at its end.
    pub(crate) url: String,
}

impl Gateway {
    pub(crate) fn new(url: &str) -> reqwest::Result<Self> {
        // The gateway is plain HTTP inside the cluster, so an image needs no certificates for it.
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()?;
        Ok(Self {
            http,
            url: url.trim_end_matches('/').into(),
        })
    }

    pub(crate) async fn ask<T: DeserializeOwned>(
        &self,
        run: &Run,
        request: &AgentRequest,
    ) -> io::Result<T> {
        self.post(run, ASK_PATH, request).await
    }

    /// Posts with the run's key. If the gateway refuses, its message is the error.
    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        run: &Run,
        path: &str,
        body: &impl Serialize,
    ) -> io::Result<T> {
        let request = self
            .http
            .post(format!("{}{path}", self.url))
            .bearer_auth(&run.key)
            .json(body);
        let response = request
            .send()
            .await
            .map_err(|_| io::Error::other("the gateway cannot be reached"))?;
        if response.status().is_success() {
            return response
                .json()
                .await
                .map_err(|_| io::Error::other("the gateway's answer broke off"));
        }
        let refusal: Value = response.json().await.unwrap_or_default();
        let message = refusal["error"]["message"].as_str();
        Err(io::Error::other(message.unwrap_or("the gateway refused")))
    }
}
