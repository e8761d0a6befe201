//! The model proxy. An agent holds no key: it calls here for a run that is going on, and the
//! gateway calls that run's model in the provider's own protocol.

mod refusal;
mod request;

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::{Path, State},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use cadre_crds::ProviderApi;
use cadre_rules::models::ResolvedModel;
use futures::{StreamExt, stream};
use tokio::time::timeout;
use uuid::Uuid;

use crate::{
    Gateway,
    cluster::Credential,
    error::{ApiError, read_body},
};

const BODY_MEBIBYTES: usize = 32;
/// As much of a refusal as is read.
const REFUSAL_BYTES: usize = 16 << 10;

pub(crate) fn client() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder()
        .user_agent(concat!("cadre/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
        // A redirect would take the key to a host that nobody configured.
        .redirect(reqwest::redirect::Policy::none())
        .build()
}

pub(crate) async fn call(
    State(gateway): State<Arc<Gateway>>,
    Path((run, fence, path)): Path<(String, String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, ApiError> {
    // A pod that was deleted or an agent that was paused says nothing against the message.
    let for_now = |error: ApiError| error.retry_after(1);
    let agent = gateway.agent(&headers).await.map_err(for_now)?;
    let body = read_body(body, BODY_MEBIBYTES).await?;
    let view = gateway.cluster.view(&agent.namespace);
    let cap = view.settings(view.available(&agent.name).map_err(|why| for_now(why.into()))?).max_output_tokens;
    let tenant = gateway.cluster.tenant(&agent.namespace).await?;
    let reference = match (run.parse::<Uuid>(), fence.parse()) {
        (Ok(run), Ok(fence)) => tenant.live_run(&agent.name, run, fence).await?,
        _ => None,
    };
    let no_run = || ApiError::new(StatusCode::FORBIDDEN, "RunNotLive", "this agent has no such run in progress");
    let (model, key) = gateway.cluster.model(&view, &agent, Some(&reference.ok_or_else(no_run)?))?;
    let body = request::rewrite(&path, &body, &model.endpoint, &model.id, cap)?;

    let answer = forward(&gateway, &model, key.as_ref(), body).await;
    let result = match &answer {
        Ok(_) => "answered",
        Err(error) => {
            let (provider, code) = (model.provider_name(), error.code.as_str());
            tracing::warn!(namespace = agent.namespace, agent = agent.name, provider, code, "a model call failed");
            "failed"
        }
    };
    gateway.metrics.model_calls.get_or_create(&[("result", result)]).inc();
    answer
}

/// Sends none of the agent's headers on, and none of the provider's back but the content type.
async fn forward(
    gateway: &Gateway,
    model: &ResolvedModel,
    key: Option<&Credential>,
    body: String,
) -> Result<Response, ApiError> {
    let (provider, patience) = (model.provider_name(), model.endpoint.timeout);
    // The run may be on another replica, so only this tells a drain to wait.
    let work = gateway.work.token();
    let mut request =
        gateway.providers.post(model.endpoint.url()).header(header::CONTENT_TYPE, "application/json").body(body);
    let (key_header, scheme) = match model.endpoint.api {
        ProviderApi::AnthropicMessages => {
            request = request.header("anthropic-version", "2023-06-01");
            ("x-api-key", "")
        }
        _ => ("authorization", "Bearer "),
    };
    if let Some(key) = key {
        let value = HeaderValue::from_bytes(&[scheme.as_bytes(), &key.0].concat());
        let mut value = value.map_err(|_| refusal::malformed_key(&provider))?;
        value.set_sensitive(true);
        request = request.header(key_header, value);
    }
    let mut answer = match timeout(patience, request.send()).await {
        Ok(Ok(answer)) => answer,
        Ok(Err(error)) => return Err(refusal::unreachable(&provider, &model.endpoint.base_url, &error)),
        Err(_) => return Err(refusal::silent(&provider, patience)),
    };
    if !answer.status().is_success() {
        let mut body = Vec::new();
        let read = async {
            while let (true, Ok(Some(piece))) = (body.len() < REFUSAL_BYTES, answer.chunk().await) {
                body.extend(piece);
            }
        };
        // The status says enough if the rest never comes.
        let _ = timeout(patience.min(Duration::from_secs(5)), read).await;
        return Err(refusal::refused(model, answer.status(), answer.headers(), &body, key));
    }

    let kind = answer.headers().get(header::CONTENT_TYPE).cloned().map(|kind| [(header::CONTENT_TYPE, kind)]);
    let pieces = stream::unfold(Some((answer, work)), move |answer| async move {
        let (mut answer, work) = answer?;
        match timeout(patience, answer.chunk()).await {
            Ok(Ok(piece)) => Some((Ok(piece?), Some((answer, work)))),
            // Breaking the connection tells the agent that the answer is incomplete.
            _ => Some((Err(std::io::Error::other("the provider's answer broke off")), None)),
        }
    });
    Ok((kind, Body::from_stream(pieces.fuse())).into_response())
}
