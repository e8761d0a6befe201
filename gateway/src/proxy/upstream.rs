//! One attempt at a provider. Few of the agent's headers go on, and none of the provider's come back.

use std::{io, pin::pin, time::Duration};

use axum::{
    body::{Body, Bytes},
    http::{HeaderMap, HeaderName, HeaderValue, header},
    response::{IntoResponse, Response, Sse, sse::Event},
};
use cadre_crds::{KeyHeader, ProviderApi};
use cadre_protocol::LOWERED_HEADER;
use cadre_rules::models::ResolvedModel;
use eventsource_stream::Eventsource;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde_json::Value;
use tokio::{sync::mpsc, time::timeout};

use super::{Call, refusal, reserve::Reservation, usage::Meter};
use crate::{cluster::Credential, error::ApiError};

const ANSWER_BYTES: usize = 256 << 20;
const WHOLE_ANSWER_BYTES: usize = 32 << 20;
/// As much of a refusal as is read.
const REFUSAL_BYTES: usize = 16 << 10;

/// How the values begin that Claude Code and Codex need, and that change no price.
const PASSED_ON: [(&str, &[&str]); 2] = [
    ("anthropic-beta", &["claude-code-", "interleaved-thinking-", "effort-", "fine-grained-tool-streaming-"]),
    ("x-openai-internal-codex-responses-lite", &["true"]),
];

pub(super) fn passed_on(asked: &HeaderMap) -> HeaderMap {
    let keep = |(name, starts): (&'static str, &[&str])| {
        let values = asked.get(name)?.to_str().ok()?.split(',').map(str::trim);
        let kept = Vec::from_iter(values.filter(|value| starts.iter().any(|start| value.starts_with(start)))).join(",");
        Some((HeaderName::from_static(name), Some(kept).filter(|kept| !kept.is_empty())?.parse().ok()?))
    };
    PASSED_ON.into_iter().filter_map(keep).collect()
}

fn headers(Call { model, headers, .. }: &Call, key: Option<&Credential>) -> Option<HeaderMap> {
    let mut headers = headers.clone();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if model.endpoint.api == ProviderApi::AnthropicMessages {
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    }
    // The schema admits only names and values that parse.
    for (name, value) in &model.endpoint.headers {
        headers.insert(name.parse::<HeaderName>().ok()?, value.parse().ok()?);
    }
    let (name, scheme) = match model.endpoint.key_header {
        KeyHeader::ApiKey => ("api-key", ""),
        KeyHeader::XApiKey => ("x-api-key", ""),
        KeyHeader::XGoogApiKey => ("x-goog-api-key", ""),
        _ => ("authorization", "Bearer "),
    };
    if let Some(key) = key {
        let mut value = HeaderValue::from_bytes(&[scheme.as_bytes(), &key.0].concat()).ok()?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Some(headers)
}

/// Every way out of here settles the reservation.
pub(super) async fn send(
    call: &Call,
    key: Option<&Credential>,
    reservation: Reservation,
) -> Result<Response, ApiError> {
    let Call { model, request, .. } = call;
    let (provider, patience) = (model.provider_name(), model.endpoint.timeout);
    let Some(headers) = headers(call, key) else {
        reservation.release().await;
        return Err(refusal::malformed_key(&provider));
    };
    let url = if request.embeds() {
        format!("{}/embeddings", model.endpoint.base_url)
    } else {
        model.endpoint.url(&model.id, request.streamed)
    };
    let post = call.egress.request(reqwest::Method::POST, url).timeout(super::CALL_TIME);
    let answer = match timeout(patience, post.headers(headers).body(request.body(reservation.cap)).send()).await {
        Ok(Ok(answer)) => answer,
        Ok(Err(error)) => {
            if error.is_connect() || error.is_builder() {
                reservation.release().await
            } else {
                reservation.settle(None).await
            }
            return Err(refusal::unreachable(&provider, &model.endpoint.base_url, &error));
        }
        Err(_) => {
            reservation.settle(None).await;
            return Err(refusal::silent(&provider, patience));
        }
    };
    let (status, headers) = (answer.status(), answer.headers().clone());
    if !status.is_success() {
        // The status says enough if the rest never comes.
        let (body, _) = read(pieces(answer, patience.min(Duration::from_secs(5)), REFUSAL_BYTES)).await;
        // A relay that gives up waiting does not stop the model behind it.
        if matches!(status.as_u16(), 408 | 504 | 524) {
            reservation.settle(None).await
        } else {
            reservation.release().await
        }
        return Err(refusal::refused(model, status, &headers, &body, key));
    }

    let lowered = (reservation.cap < request.cap).then(|| [(LOWERED_HEADER, reservation.cap.to_string())]);
    let is_json =
        headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).is_some_and(|kind| kind.contains("json"));
    if request.streamed && !is_json {
        let (sender, mut events) = mpsc::channel(64);
        let relay = Relay { model: model.clone(), key: key.map(|key| Credential(key.0.clone())), sender: Some(sender) };
        tokio::spawn(relay.run(pieces(answer, patience, ANSWER_BYTES), reservation));
        let events = stream::poll_fn(move |context| events.poll_recv(context));
        return Ok((lowered, Sse::new(events)).into_response());
    }
    let (body, complete) = read(pieces(answer, patience, WHOLE_ANSWER_BYTES)).await;
    let json = serde_json::from_slice::<Value>(&body).ok().filter(|json| complete && json.is_object());
    let used = |json| if request.embeds() { Meter::embedding(json) } else { Meter::whole(model.endpoint.api, json) };
    reservation.settle(json.as_ref().and_then(used)).await;
    match json {
        None => Err(refusal::incomplete(&provider)),
        Some(json) if refusal::within(&json).is_some() => Err(refusal::in_answer(model, &json, key)),
        Some(_) => Ok((lowered, [(header::CONTENT_TYPE, "application/json")], Body::from(body)).into_response()),
    }
}

/// Ends with an error if the provider falls silent, breaks off, or goes on past `limit` bytes.
fn pieces(answer: reqwest::Response, patience: Duration, limit: usize) -> impl Stream<Item = io::Result<Bytes>> {
    stream::try_unfold((answer, 0), move |(mut answer, length)| async move {
        match timeout(patience, answer.chunk()).await {
            Ok(Ok(piece)) if length <= limit => Ok(piece.map(|piece| (piece.clone(), (answer, length + piece.len())))),
            _ => Err(io::Error::other("the provider's answer broke off")),
        }
    })
}

/// As much as came, and whether that is all.
async fn read(pieces: impl Stream<Item = io::Result<Bytes>>) -> (Vec<u8>, bool) {
    let (mut pieces, mut body) = (pin!(pieces), Vec::new());
    loop {
        match pieces.try_next().await {
            Ok(Some(piece)) => body.extend(piece),
            end => return (body, end.is_ok()),
        }
    }
}

/// What is no JSON, such as `[DONE]`, becomes a string.
pub(super) fn json_of(data: &str) -> Value {
    serde_json::from_str(data).unwrap_or_else(|_| Value::from(data.trim()))
}

/// Passes a stream's events on. It reads to the end even if the agent leaves, to learn the usage.
struct Relay {
    model: ResolvedModel,
    key: Option<Credential>,
    sender: Option<mpsc::Sender<io::Result<Event>>>,
}

impl Relay {
    async fn pass(&mut self, event: io::Result<Event>) {
        if let Some(sender) = &self.sender
            && sender.send_timeout(event, self.model.endpoint.timeout).await.is_err()
        {
            self.sender = None;
        }
    }

    async fn run(mut self, pieces: impl Stream<Item = io::Result<Bytes>>, reservation: Reservation) {
        // Some servers leave out the blank line after their last event.
        let mut events = pin!(pieces.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))])).eventsource());
        let (mut meter, mut failure) = (Meter::new(self.model.endpoint.api), None);
        while let Some(Ok(event)) = events.next().await {
            let json = json_of(&event.data);
            meter.observe(&json);
            if refusal::within(&json).is_some() {
                failure = Some(refusal::in_answer(&self.model, &json, self.key.as_ref()));
                break;
            }
            let named = if event.event == "message" { Event::default() } else { Event::default().event(event.event) };
            self.pass(Ok(named.data(event.data))).await;
        }
        let failure = failure.or_else(|| (!meter.closed).then(|| refusal::incomplete(&self.model.provider_name())));
        // The agent's stream ends only after this, so whoever has a reply finds it in the ledger.
        reservation.settle(meter.tokens()).await;
        if let Some(failure) = failure {
            let mut body = failure.body();
            body["error"]["retry_after"] = failure.retry_after.into();
            let named = self.model.endpoint.api != ProviderApi::GoogleGenerativeAi;
            let event = if named { Event::default().event("error") } else { Event::default() };
            self.pass(Ok(event.data(body.to_string()))).await;
        }
    }
}
