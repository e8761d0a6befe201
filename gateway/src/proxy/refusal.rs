//! What an agent is told when a provider does not answer, and whether to try again.

use std::{error::Error, time::Duration};

use axum::http::{HeaderMap, StatusCode, header::RETRY_AFTER};
use cadre_rules::models::ResolvedModel;
use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use crate::{cluster::Credential, error::ApiError};

const QUOTED_CHARS: usize = 500;

// The failures that are about the key, so that another may do better.
pub(super) const BILLING: &str = "ProviderBilling";
pub(super) const MALFORMED_KEY: &str = "CredentialMalformed";
pub(super) const RATE_LIMITED: &str = "ProviderRateLimited";
pub(super) const REFUSED_KEY: &str = "ProviderRefusedKey";

pub(super) fn malformed_key(provider: &str) -> ApiError {
    let message = format!("the key of Provider {provider} spans several lines; put the key alone in its Secret");
    ApiError::new(StatusCode::BAD_GATEWAY, MALFORMED_KEY, message)
}

pub(super) fn unreachable(provider: &str, base_url: &str, error: &reqwest::Error) -> ApiError {
    let cause = std::iter::successors(Some(error as &dyn Error), |&error| error.source()).last().unwrap_or(error);
    let message =
        format!("Provider {provider} cannot be reached at {base_url}: {cause}; check its baseUrl and that it is up");
    ApiError::new(StatusCode::BAD_GATEWAY, "ProviderUnreachable", message).retry_after(0)
}

/// Not tried again: the caller has waited long enough, and the provider may bill each try.
pub(super) fn silent(provider: &str, patience: Duration) -> ApiError {
    let message = format!("Provider {provider} said nothing for {patience:?}; check it, or raise its spec.timeout");
    ApiError::new(StatusCode::GATEWAY_TIMEOUT, "ProviderTimeout", message)
}

pub(super) fn incomplete(provider: &str) -> ApiError {
    let message = format!(
        "the answer of Provider {provider} broke off, stalled or was not a model's; check its api, baseUrl and timeout"
    );
    ApiError::new(StatusCode::BAD_GATEWAY, "AnswerIncomplete", message).retry_after(0)
}

pub(super) fn refused(
    model: &ResolvedModel,
    status: StatusCode,
    headers: &HeaderMap,
    body: &[u8],
    key: Option<&Credential>,
) -> ApiError {
    let (kind, said) = read(body, key);
    let wait = wait(headers, body, Utc::now());
    let (code, advice, transient) = classify(status, &kind, &said, wait.is_some());
    let message =
        format!("Provider {} answered {status} for model {}: {said}; {advice}", model.provider_name(), model.id);
    let status = if status.is_redirection() { StatusCode::BAD_GATEWAY } else { status };
    ApiError {
        retry_after: transient.then(|| wait.unwrap_or(0.0).ceil() as u32),
        ..ApiError::new(status, code, message)
    }
}

/// The error in an event or an answer whose status was 200.
pub(super) fn within(answer: &Value) -> Option<&Value> {
    let errors = [&answer["error"], &answer["response"]["error"], &answer["choices"][0]["error"]];
    errors.into_iter().find(|error| !error.is_null()).or((answer["type"] == "error").then_some(answer))
}

pub(super) fn in_answer(model: &ResolvedModel, answer: &Value, key: Option<&Credential>) -> ApiError {
    let error = within(answer).unwrap_or(answer);
    let is = |names: &[&str]| names.iter().any(|name| error["code"] == *name || error["type"] == *name);
    let status = match error["code"].as_u64() {
        Some(status @ 400..600) => status as u16,
        _ if is(&["rate_limit_error", "rate_limit_exceeded", "insufficient_quota"]) => 429,
        _ if is(&["invalid_request_error", "invalid_prompt", "context_length_exceeded"]) => 400,
        _ => 502,
    };
    let (status, body) = (StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY), json!({"error": error}));
    refused(model, status, &HeaderMap::new(), body.to_string().as_bytes(), key)
}

/// How many seconds the provider asks for.
fn wait(headers: &HeaderMap, body: &[u8], now: DateTime<Utc>) -> Option<f64> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let until = |date| Some((DateTime::parse_from_rfc2822(date).ok()?.to_utc() - now).as_seconds_f64());
    let in_body = || {
        let json: Value = serde_json::from_slice(body).ok()?;
        let details = json.get(0).unwrap_or(&json)["error"]["details"].as_array()?;
        details.iter().find_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok())
    };
    let millis = header("retry-after-ms").and_then(|text| text.parse::<f64>().ok());
    let seconds = || header(RETRY_AFTER.as_str()).and_then(|text| text.parse().ok().or_else(|| until(text)));
    millis.map(|millis| millis / 1000.0).or_else(seconds).or_else(in_body)
}

/// The provider's own code and words. Some quote the key that they refuse, whole or by its ends.
fn read(body: &[u8], key: Option<&Credential>) -> (String, String) {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    // Google wraps its error in a list.
    let json = json.get(0).unwrap_or(&json);
    let text = String::from_utf8_lossy(body);
    let said = [&json["error"]["message"], &json["error"], &json["message"]].into_iter().find_map(Value::as_str);
    let key = key.map(|key| String::from_utf8_lossy(&key.0));
    let ends = key
        .as_deref()
        .map(|key| [&key[..key.floor_char_boundary(8)], &key[key.floor_char_boundary(key.len().saturating_sub(8))..]]);
    let hide = |word| if ends.iter().flatten().any(|end| str::contains(word, end)) { "[key]" } else { word };
    let words: Vec<_> = said.unwrap_or(&text).split_whitespace().map(hide).collect();
    let said: String = words.join(" ").trim_end_matches('.').chars().take(QUOTED_CHARS).collect();
    let error = &json["error"];
    (format!("{} {} {}", error["code"], error["type"], error["details"]), said)
}

/// Status and code come before wording, because billing errors also speak of tokens and limits.
fn classify(status: StatusCode, kind: &str, said: &str, gave_wait: bool) -> (&'static str, &'static str, bool) {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.to_lowercase().contains(phrase));
    let billing = (BILLING, "check the account's credit and limits", false);
    let refused_key = (REFUSED_KEY, "check the key in its Secret", false);
    let out_of_money = says(&["credit balance", "usage limits", "spend limit", "insufficient balance"]);
    match status.as_u16() {
        300..=399 => ("ProviderRedirected", "set its baseUrl to the final address", false),
        401 | 403 => refused_key,
        400 if kind.contains("API_KEY_INVALID") => refused_key,
        402 => billing,
        404 => ("ModelNotFound", "check the model's id and the Provider's baseUrl", false),
        429 if kind.contains("insufficient_quota") || kind.contains("PerDay") => billing,
        // Anthropic's monthly cap is a 429 that names no wait.
        429 if out_of_money && !gave_wait => billing,
        429 => (RATE_LIMITED, "try again later", true),
        408 | 409 | 500.. => ("ProviderUnavailable", "try again later", true),
        _ if out_of_money => billing,
        _ if kind.contains("context_length_exceeded")
            || says(&["prompt is too long", "context length", "reduce the length", "input token count"]) =>
        {
            ("ContextOverflow", "set the model's contextWindow in the Provider, or start afresh with /new", false)
        }
        _ if kind.contains("invalid_encrypted_content") || says(&["signature", "encrypted content"]) => {
            ("ReasoningRefused", "start afresh with /new", false)
        }
        _ if says(&["does not support tools"]) => {
            ("ProviderRefused", "set `tools: false` on the model in the Provider", false)
        }
        _ => ("ProviderRefused", "check the Provider and the agent's maxOutputTokens", false),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code(status: u16, body: &str) -> (&'static str, bool) {
        let (kind, said) = read(body.as_bytes(), None);
        let (code, _, transient) = classify(StatusCode::from_u16(status).unwrap(), &kind, &said, false);
        (code, transient)
    }

    #[test]
    fn an_error_about_money_is_never_taken_for_load_or_overflow() {
        let quota = r#"{"error": {"code": "insufficient_quota", "message": "context length, tokens, limits"}}"#;
        assert_eq!(code(429, quota), ("ProviderBilling", false));
        assert_eq!(
            code(400, r#"{"error": {"message": "Your credit balance is too low"}}"#),
            ("ProviderBilling", false)
        );
        assert_eq!(code(429, r#"{"error": {"message": "reduce the length"}}"#), ("ProviderRateLimited", true));
        assert_eq!(code(400, r#"[{"error": {"message": "prompt is too long"}}]"#), ("ContextOverflow", false));
        assert_eq!(code(529, "<html>"), ("ProviderUnavailable", true));
        let daily = r#"{"error": {"details": [{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}]}}"#;
        assert_eq!(code(429, daily), ("ProviderBilling", false));
        assert_eq!(
            code(400, r#"{"error": {"details": [{"reason": "API_KEY_INVALID"}]}}"#),
            ("ProviderRefusedKey", false)
        );
    }

    #[test]
    fn a_wait_is_read_in_every_spelling() {
        let wait = |name: &'static str, value: &str, body: &str| {
            let headers = HeaderMap::from_iter([(axum::http::HeaderName::from_static(name), value.parse().unwrap())]);
            wait(&headers, body.as_bytes(), "2027-01-01T00:00:00Z".parse().unwrap())
        };
        assert_eq!(wait("retry-after-ms", "1500", ""), Some(1.5));
        assert_eq!(wait("retry-after", "2.5", ""), Some(2.5));
        assert_eq!(wait("retry-after", "Fri, 01 Jan 2027 00:00:09 GMT", ""), Some(9.0));
        assert_eq!(wait("date", "", r#"{"error": {"details": [{}, {"retryDelay": "8.5s"}]}}"#), Some(8.5));
    }

    #[test]
    fn a_quoted_key_is_hidden() {
        let key = Credential(b"sk-live-0123456789".to_vec());
        for quoted in ["'sk-live-0123456789'", "sk-live-****6789", "...23456789"] {
            let body = serde_json::json!({"error": {"message": format!("Bad key: {quoted} given.")}}).to_string();
            assert_eq!(read(body.as_bytes(), Some(&key)).1, "Bad key: [key] given");
        }
    }
}
