//! A model that answers at once, to Cadre and its peers alike. The tests' fake checks and keeps each request, which
//! would be timed too.

use axum::{
    Json, Router,
    extract::DefaultBodyLimit,
    response::{IntoResponse, Response},
    routing::post,
    serve::ListenerExt,
};
use serde::Deserialize;
use serde_json::json;

pub(crate) const WORD: &str = "pong";

#[derive(Deserialize)]
struct Request {
    #[serde(default)]
    stream: bool,
}

async fn answer(Json(request): Json<Request>) -> Response {
    let whole = |object: &str, field: &str| {
        let choice = json!({"index": 0, field: {"role": "assistant", "content": WORD}, "finish_reason": "stop"});
        let usage = json!({"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 11});
        json!({"id": "chatcmpl-1", "object": object, "created": 1, "model": "small", "choices": [choice], "usage": usage})
    };
    if !request.stream {
        return Json(whole("chat.completion", "message")).into_response();
    }
    let events = format!(
        "data: {}\n\ndata: [DONE]\n\n",
        whole("chat.completion.chunk", "delta")
    );
    ([("content-type", "text/event-stream")], events).into_response()
}

/// Returns its base URL.
pub(crate) async fn start() -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let routes = Router::new()
        .route("/v1/chat/completions", post(answer))
        .layer(DefaultBodyLimit::disable());
    tokio::spawn(
        axum::serve(
            listener.tap_io(|stream| stream.set_nodelay(true).unwrap()),
            routes,
        )
        .into_future(),
    );
    url
}
