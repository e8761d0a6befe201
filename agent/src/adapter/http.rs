//! The `http` adapter. The run lasts as long as its one request.

use std::collections::BTreeMap;

use cadre_protocol::{Failure, REPLY_BYTES};
use reqwest::redirect::Policy;
use serde_json::json;

use super::Job;
use crate::envelope::{Envelope, render};

pub(super) async fn post(job: &Job<'_>, envelope: &Envelope) -> Result<String, Failure> {
    let failed = |error: reqwest::Error| {
        let cause = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
            error.source()
        })
        .skip(1)
        .last();
        let failure = job.failure(
            "adapter.url cannot be reached; check it and adapter.headers",
            &cause.map(ToString::to_string).unwrap_or_default(),
        );
        Failure {
            retry_after: (!error.is_builder()).then_some(0),
            ..failure
        }
    };
    let url = job.adapter.url.as_deref().unwrap_or_default();
    // A redirect would take the run's key to a host that nobody named.
    let client = reqwest::Client::builder().redirect(Policy::none());
    // An image with no certificates can still speak plain HTTP.
    let client = if url.starts_with("http:") {
        client.tls_certs_only([])
    } else {
        client
    };
    let mut body = envelope.fields.clone();
    body["env"] = json!(envelope.variables);
    let mut request = client.build().map_err(failed)?.post(url).json(&body);
    let own = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let fields = json!({"env": BTreeMap::from_iter(own)});
    for (name, value) in &job.adapter.headers {
        request = request.header(name, render(value, &fields).trim());
    }

    let mut response = request.send().await.map_err(failed)?;
    let mut bytes = Vec::new();
    while bytes.len() < REPLY_BYTES
        && let Some(piece) = response.chunk().await.map_err(failed)?
    {
        bytes.extend(piece);
    }
    let status = response.status();
    let text = String::from_utf8_lossy(&bytes);
    if status.is_success() {
        return Ok(text[..text.floor_char_boundary(REPLY_BYTES)].into());
    }
    let retry_after = matches!(status.as_u16(), 408 | 429 | 500..).then_some(0);
    Err(Failure {
        retry_after,
        ..job.failure(format_args!("adapter.url answered {status}"), &text)
    })
}
