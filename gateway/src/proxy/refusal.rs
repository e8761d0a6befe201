//! What an agent is told when a provider does not answer, and whether to try again.

use std::{error::Error, time::Duration};

use axum::http::{HeaderMap, StatusCode, header::RETRY_AFTER};
use cadre_rules::models::ResolvedModel;
use serde_json::Value;

use crate::{cluster::Credential, error::ApiError};

const QUOTED_CHARS: usize = 500;

pub(super) fn malformed_key(provider: &str) -> ApiError {
    let message = format!("the key of Provider {provider} spans several lines; put the key alone in its Secret");
    ApiError::new(StatusCode::BAD_GATEWAY, "CredentialMalformed", message)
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

pub(super) fn refused(
    model: &ResolvedModel,
    status: StatusCode,
    headers: &HeaderMap,
    body: &[u8],
    key: Option<&Credential>,
) -> ApiError {
    let (kind, said) = read(body, key);
    let (code, advice, transient) = classify(status, &kind, &said);
    let message =
        format!("Provider {} answered {status} for model {}: {said}; {advice}", model.provider_name(), model.id);
    let wait = headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<f64>().ok());
    let status = if status.is_redirection() { StatusCode::BAD_GATEWAY } else { status };
    ApiError {
        retry_after: transient.then(|| wait.unwrap_or(0.0).ceil() as u32),
        ..ApiError::new(status, code, message)
    }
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
    (format!("{} {}", json["error"]["code"], json["error"]["type"]), said)
}

/// Status and code come before wording, because billing errors also speak of tokens and limits.
fn classify(status: StatusCode, kind: &str, said: &str) -> (&'static str, &'static str, bool) {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.to_lowercase().contains(phrase));
    let billing = ("ProviderBilling", "check the account's credit and limits", false);
    match status.as_u16() {
        300..=399 => ("ProviderRedirected", "set its baseUrl to the final address", false),
        401 | 403 => ("ProviderRefusedKey", "check the key in its Secret", false),
        402 => billing,
        404 => ("ModelNotFound", "check the model's id and the Provider's baseUrl", false),
        429 if kind.contains("insufficient_quota") => billing,
        429 => ("ProviderRateLimited", "try again later", true),
        408 | 409 | 500.. => ("ProviderUnavailable", "try again later", true),
        _ if says(&["credit balance", "usage limits"]) => billing,
        _ if kind.contains("context_length_exceeded")
            || says(&["prompt is too long", "context length", "reduce the length"]) =>
        {
            ("ContextOverflow", "set the model's contextWindow in the Provider, or start afresh with /new", false)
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
        let (code, _, transient) = classify(StatusCode::from_u16(status).unwrap(), &kind, &said);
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
