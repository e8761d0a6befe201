//! A Trigger's webhook.

use std::sync::Arc;

use axum::{
    Json,
    body::Body,
    extract::{Path, State},
    http::{HeaderMap, HeaderValue, StatusCode},
};
use cadre_core::{
    Core,
    error::ServiceError,
    web::{ApiError, read_body},
};
use cadre_crds::WebhookSignature;
use cadre_rules::secrets::SIGNING_KEY;
use cadre_services::triggers::{WebhookOutcome, accept_webhook};
use serde_json::Value;

const BODY_MEBIBYTES: usize = 1;

pub(crate) async fn take(
    State(core): State<Arc<Core>>,
    Path((namespace, name)): Path<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<WebhookOutcome>), ApiError> {
    let bytes = read_body(body, BODY_MEBIBYTES).await?;
    let triggers = &core.cluster.directory.triggers;
    let trigger = triggers.get(&namespace, &name).ok_or_else(unsigned)?;
    let webhook = trigger.spec.webhook.as_ref().ok_or_else(unsigned)?;
    let secret_name = &webhook.secret_ref.name;
    let secret = core.cluster.secret(&namespace, secret_name, SIGNING_KEY);
    let secret = secret.map_err(|_| unsigned())?;
    let signature = webhook.signature.unwrap_or_default();
    if !cadre_forges::is_signed_as(signature, &secret.0, &headers, &bytes) {
        return Err(unsigned().into());
    }

    let body = parse(&bytes)?;
    let outcome = if header(&headers, "x-github-event") == Some(b"ping") {
        let reason = "GitHub sends a ping only to try the webhook".into();
        WebhookOutcome::Ignored { reason }
    } else {
        let delivery = delivery_id(signature, &headers).unwrap_or(&bytes);
        accept_webhook(&core, &trigger, delivery, &body).await?
    };
    let status = match outcome {
        WebhookOutcome::Ignored { .. } => StatusCode::OK,
        _ => StatusCode::ACCEPTED,
    };
    Ok((status, Json(outcome)))
}

/// The words are the same for a Trigger that does not exist.
fn unsigned() -> ServiceError {
    ServiceError::unauthenticated(
        "sign the request with the signingSecret of the Trigger's Secret, in the way that its \
         webhook.signature names; a timestamp may be 5 minutes off",
    )
}

fn parse(bytes: &[u8]) -> Result<Value, ApiError> {
    // Some editors begin a file with a byte order mark.
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    serde_json::from_slice(json).map_err(|error| {
        ApiError::invalid(format!(
            "the body is not JSON ({error}); have the sender use application/json, in UTF-8"
        ))
    })
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a [u8]> {
    let value = headers.get(name).map(HeaderValue::as_bytes);
    value.filter(|value| !value.is_empty())
}

/// An id counts only if the signature covers it, or if whoever could change it has the secret.
/// Otherwise a replay with another id would be a new event.
fn delivery_id(signature: WebhookSignature, headers: &HeaderMap) -> Option<&[u8]> {
    match signature {
        WebhookSignature::Standard => header(headers, "webhook-id"),
        WebhookSignature::Bearer => {
            header(headers, "idempotency-key").or(header(headers, "webhook-id"))
        }
        _ => None,
    }
}
