use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    http::HeaderMap,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{
    KEY, Shared,
    check::{Refusal, header, list, require, require_known_fields, text},
    refuse,
};

/// A text's vector has a part for each of these that it has a word of.
const MEANINGS: [&[&str]; 2] = [&["car", "vehicle"], &["dog", "puppy"]];

pub(super) async fn answer(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let texts = Vec::from_iter(list(&body["input"]).iter().map(text));
    let checks = [
        require_known_fields(&body, "model input encoding_format dimensions"),
        require(
            header(&headers, "authorization").starts_with(KEY),
            "Incorrect API key provided",
        ),
        require(body["model"] == "embedder", "this model does not embed"),
        require(
            (1..=2048).contains(&texts.len())
                && texts.iter().all(|text| (1..32_000).contains(&text.len())),
            "input is empty or too long",
        ),
    ];
    if let Some(Refusal { status, message }) = checks.into_iter().find_map(Result::err) {
        return refuse(status, json!({"message": message}));
    }
    let embed = |(index, text): (usize, &String)| {
        let parts = MEANINGS.iter().map(|words| {
            if words.iter().any(|word| text.contains(word)) {
                1.0
            } else {
                0.0
            }
        });
        json!({
            "object": "embedding",
            "index": index,
            "embedding": Vec::from_iter(parts.chain([0.01])),
        })
    };
    shared.embedded.lock().extend(texts.clone());
    let usage = json!({"prompt_tokens": 7 * texts.len(), "total_tokens": 7 * texts.len()});
    let data = Vec::from_iter(texts.iter().enumerate().map(embed));
    let list = json!({"object": "list", "model": "embedder", "data": data, "usage": usage});
    Json(list).into_response()
}
