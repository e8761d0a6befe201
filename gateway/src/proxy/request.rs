//! An agent's request, as the provider gets it.

use axum::http::StatusCode;
use cadre_crds::{MaxTokensField, ProviderApi};
use cadre_rules::models::Endpoint;
use serde_json::{Map, Value, json};

use crate::error::ApiError;

/// The model is the run's and the output cap is at most `cap`, whatever the agent asked for.
pub(super) fn rewrite(path: &str, body: &[u8], endpoint: &Endpoint, model: &str, cap: u32) -> Result<String, ApiError> {
    let anthropic = endpoint.api == ProviderApi::AnthropicMessages;
    let known = if anthropic { "v1/messages" } else { "v1/chat/completions" };
    if path != known {
        return Err(ApiError::new(
            StatusCode::NOT_FOUND,
            "RouteNotFound",
            format!("this run's model is called at {known}"),
        ));
    }
    let mut request: Map<String, Value> = serde_json::from_slice(body)
        .map_err(|error| ApiError::invalid(format!("the body is not a JSON object: {error}")))?;
    let asked = [request.remove("max_tokens"), request.remove("max_completion_tokens")];
    let cap = asked.iter().flatten().filter_map(Value::as_u64).fold(cap.into(), u64::min);
    let field = match endpoint.max_tokens_field {
        MaxTokensField::MaxCompletionTokens if !anthropic => "max_completion_tokens",
        _ => "max_tokens",
    };
    request.insert(field.into(), cap.into());
    request.insert("model".into(), model.into());
    request.remove("stream_options");
    if !anthropic && endpoint.stream_options && request.get("stream") == Some(&Value::Bool(true)) {
        request.insert("stream_options".into(), json!({"include_usage": true}));
    }
    Ok(Value::Object(request).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(max_tokens_field: MaxTokensField, stream_options: bool, body: Value) -> Value {
        let (api, timeout) = (ProviderApi::OpenaiCompletions, Default::default());
        let endpoint = Endpoint { api, base_url: String::new(), max_tokens_field, stream_options, timeout };
        serde_json::from_str(&rewrite("v1/chat/completions", body.to_string().as_bytes(), &endpoint, "m", 100).unwrap())
            .unwrap()
    }

    #[test]
    fn the_agent_chooses_neither_the_model_nor_a_higher_cap() {
        let asked = json!({"model": "dearest", "max_tokens": 9999, "stream": true});
        assert_eq!(
            sent(MaxTokensField::MaxCompletionTokens, true, asked),
            json!({"model": "m", "max_completion_tokens": 100, "stream": true, "stream_options": {"include_usage": true}})
        );
    }

    #[test]
    fn a_strict_provider_gets_only_fields_that_it_knows() {
        let asked = json!({"max_completion_tokens": 5, "stream": true, "stream_options": {}});
        assert_eq!(
            sent(MaxTokensField::MaxTokens, false, asked),
            json!({"model": "m", "max_tokens": 5, "stream": true})
        );
    }
}
