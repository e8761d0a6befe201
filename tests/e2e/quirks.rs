//! A request that one model refuses is changed until it takes it, and no session is ruined.

use axum::{Json, Router, http::StatusCode, response::IntoResponse, routing::post};
use cadre_harness::{Act, Answer, Company, Seen, assert_has};
use serde_json::{Value, json};

use crate::{chat::APIS, runtime::serve};

const CHAT: &str = "openai-completions";

fn refuse(message: &str) -> Act {
    Act::Refuse(
        400,
        json!({"type": "invalid_request_error", "message": message}),
    )
}

/// An MCP server with these tools, whose schemas the real one of the other tests does not have.
async fn mcp_server(tools: Value) -> String {
    let answer = async move |Json(request): Json<Value>| {
        let result = match request["method"].as_str().unwrap() {
            "initialize" => {
                json!({"protocolVersion": request["params"]["protocolVersion"], "capabilities": {"tools": {}},
                "serverInfo": {"name": "crm", "version": "1"}, "instructions": "Search before you add."})
            }
            "tools/list" => json!({"tools": tools}),
            _ => return StatusCode::ACCEPTED.into_response(),
        };
        Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).into_response()
    };
    serve(Router::new().route("/", post(answer))).await
}

#[tokio::test]
async fn every_protocol_takes_the_schemas_of_mcp_tools_and_one_that_is_still_refused_is_left_out() {
    let url = mcp_server(json!([
        {"name": "find", "inputSchema": {"type": "object", "properties": {"q": {"type": ["string", "null"]}}, "additionalProperties": false}},
        {"name": "add", "inputSchema": {"type": "object", "anyOf": [{"required": ["a"]}, {"required": ["b"]}]}},
    ]))
    .await;
    let (company, model) =
        Company::staffed(CHAT, json!({"mcpServers": [{"name": "crm", "url": url}]})).await;
    let offered = || {
        Vec::from_iter(
            model
                .last()
                .tools
                .into_iter()
                .filter(|tool| tool.starts_with("crm")),
        )
        .join(" ")
    };
    for api in APIS {
        company.patch("providers/fake", json!({"api": api})).await;
        assert_eq!(company.say("hello").await, "echo: hello");
        assert_eq!(
            (offered(), model.refused()),
            ("crm__find crm__add".into(), Vec::new()),
            "{api}"
        );
    }
    assert_has(model.last().system, "Search before you add.");

    model.improvise(|seen| match seen.tools.contains(&"crm__add".into()) {
        true => refuse("Invalid schema for function 'crm__add'"),
        false => Act::Echo,
    });
    assert_eq!(company.say("hello").await, "echo: hello");
    assert_eq!(offered(), "crm__find");
    assert_has(
        company
            .await_condition("agents/main", "McpReady", "False ToolRefused")
            .await,
        "crm__add",
    );
}

#[tokio::test]
async fn a_thinking_model_gets_reasoning_content_on_the_steps_of_another() {
    let (company, model) = Company::staffed(CHAT, json!({})).await;
    model.will([Act::Call(
        "",
        vec![("exec", json!({"command": "printf a"}))],
    )]);
    company.say("1").await;
    let lacks_it = |seen: &Seen| {
        let is_blank = |message: &Value| {
            message["reasoning_content"]
                .as_str()
                .is_none_or(str::is_empty)
        };
        seen.body["messages"]
            .as_array()
            .unwrap()
            .iter()
            .any(|said| said["tool_calls"].is_array() && is_blank(said))
    };
    model.improvise(move |seen| match lacks_it(seen) {
        true => {
            refuse("Missing `reasoning_content` field in the assistant message at message index 2")
        }
        false => Act::Echo,
    });
    company.say("/model fake/large").await;
    for text in ["2", "3"] {
        assert_eq!(company.say(text).await, format!("echo: {text}"));
    }
    assert_eq!(model.seen().len(), 5, "it is refused once");
    assert!(model.last().messages.contains(&"call: exec".into()));
}

#[tokio::test]
async fn an_old_picture_that_the_model_refuses_is_left_out() {
    let (company, model) = Company::staffed(CHAT, json!({})).await;
    let mut picture = Company::body("main", "");
    picture["messages"][0]["content"] =
        json!([{"type": "image_url", "image_url": {"url": "data:image/jpeg;base64,/9j/4AAQ"}}]);
    Answer::of(company.post(&picture)).await.text();
    model.improvise(
        |seen| match seen.messages.iter().any(|said| said.starts_with("image")) {
            true => refuse("unknown variant `image_url`, expected `text`"),
            false => Act::Echo,
        },
    );
    assert_eq!(company.say("plain").await, "echo: plain");
    Answer::of(company.post(&picture))
        .await
        .assert_error(502, "ProviderRefused", "images: false");
    assert_eq!(company.say("plain again").await, "echo: plain again");
}

#[tokio::test]
async fn a_clients_temperature_is_dropped_for_a_model_that_refuses_it() {
    for api in APIS {
        let (company, model) = Company::staffed(api, json!({})).await;
        model.improvise(
            |seen| match seen.body.to_string().contains("\"temperature\"") {
                true => refuse("`temperature` is deprecated for this model."),
                false => Act::Echo,
            },
        );
        let mut body = Company::body("main", "hi");
        body["temperature"] = json!(0.7);
        body["top_p"] = json!(0.9);
        assert_eq!(Answer::of(company.post(&body)).await.text(), "echo: hi");
        assert!(!model.last().body.to_string().contains("0.9"), "{api}");
    }
}

#[tokio::test]
async fn a_request_is_made_to_fit_the_accounts_tokens_a_minute() {
    let (company, model) = Company::staffed(CHAT, json!({})).await;
    let limit_to = |limit: u64| {
        model.improvise(move |seen| {
            let requested = seen.body.to_string().len() as u64 / 4 + seen.cap;
            let message = format!(
                "Request too large on tokens per minute (TPM): Limit {limit}, Requested {requested}"
            );
            match requested > limit {
                true => Act::Refuse(
                    413,
                    json!({"type": "tokens", "code": "rate_limit_exceeded", "message": message}),
                ),
                false => Act::Say("It fits."),
            }
        });
    };
    limit_to(8000);
    for _ in 0..4 {
        assert_eq!(company.say(&"word ".repeat(1500)).await, "It fits.");
    }
    limit_to(500);
    company
        .ask("main", "hi")
        .await
        .assert_error(502, "RequestOverAccountLimit", "Limit 500");
}

#[tokio::test]
async fn an_output_cap_above_the_models_own_is_lowered() {
    let (company, model) = Company::staffed(CHAT, json!({})).await;
    model.improvise(|seen| match seen.cap > 8192 {
        true => refuse("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]"),
        false => Act::Echo,
    });
    for text in ["1", "2"] {
        company.say(text).await;
    }
    assert_eq!(
        Vec::from_iter(model.seen().iter().map(|seen| seen.cap)),
        [16_384, 8192, 8192]
    );
}
