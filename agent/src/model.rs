//! Model calls, through the gateway's proxy.

use cadre_protocol::{Api, Failure, RETRY_HEADER, Run};
use futures::StreamExt;
use genai::{
    ModelIden, ServiceTarget,
    adapter::AdapterKind,
    chat::{
        ChatMessage, ChatOptions, ChatRequest, ChatStreamEvent, ContentPart, MessageContent, StopReason, StreamEnd,
        Tool, ToolCall, ToolResponse,
    },
    resolver::{AuthData, Endpoint},
};
use reqwest::header::RETRY_AFTER;
use serde_json::Value;

use crate::{
    context::Turn,
    transcript::{Answer, Block, Call, Usage, blocks},
};

pub(crate) struct Models {
    client: genai::Client,
    gateway_url: String,
}

pub(crate) struct Request<'a> {
    pub(crate) run: &'a Run,
    pub(crate) token: String,
    pub(crate) system: &'a str,
    pub(crate) turns: Vec<Turn>,
    pub(crate) tools: &'a [Tool],
    pub(crate) max_output_tokens: u32,
}

impl Models {
    pub(crate) fn new(gateway_url: &str) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        // The gateway is plain HTTP inside the cluster, so an image needs no certificates for it.
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        let client = genai::Client::builder().with_reqwest(http).build()?;
        Ok(Self { client, gateway_url: gateway_url.trim_end_matches('/').into() })
    }

    /// Passes each piece of text to `say` as it comes.
    pub(crate) async fn call(
        &self,
        request: Request<'_>,
        mut say: impl FnMut(&str) -> Result<(), Failure>,
    ) -> Result<Answer, Failure> {
        let Run { model, input, .. } = request.run;
        let adapter = match model.api {
            Api::OpenaiCompletions => AdapterKind::OpenAI,
            Api::AnthropicMessages => AdapterKind::Anthropic,
        };
        let target = ServiceTarget {
            endpoint: Endpoint::from_owned(format!("{}{}", self.gateway_url, model.path)),
            auth: AuthData::from_single(request.token),
            // The proxy fills in the model. The library would read options into a real name.
            model: ModelIden::new(adapter, "model"),
        };
        let options = ChatOptions {
            max_tokens: Some(request.max_output_tokens),
            temperature: input.temperature,
            top_p: input.top_p,
            stop_sequences: input.stop.clone(),
            capture_usage: Some(true),
            capture_content: Some(true),
            capture_tool_calls: Some(true),
            ..ChatOptions::default()
        };
        let mut chat =
            ChatRequest::new(request.turns.into_iter().flat_map(messages).collect()).with_system(request.system);
        chat.tools = Some(request.tools.to_vec()).filter(|tools| !tools.is_empty());

        let mut events =
            self.client.exec_chat_stream(target, chat, Some(&options)).await.map_err(|error| failure(&error))?.stream;
        while let Some(event) = events.next().await {
            match event.map_err(|error| failure(&error))? {
                ChatStreamEvent::Chunk(chunk) => say(&chunk.content)?,
                ChatStreamEvent::End(end) => return Ok(answer(end, &model.reference)),
                _ => (),
            }
        }
        Err(broke_off())
    }
}

fn messages(turn: Turn) -> Vec<ChatMessage> {
    let mut messages = vec![ChatMessage::user(turn.question)];
    for step in turn.steps {
        let mut parts = Vec::from_iter(Some(step.text).filter(|text| !text.trim().is_empty()).map(ContentPart::Text));
        let mut results = Vec::new();
        for (Call { id, name, arguments }, result) in step.calls {
            results.push(ToolResponse::new(&id, result));
            parts.push(ContentPart::ToolCall(ToolCall {
                call_id: id,
                fn_name: name,
                fn_arguments: arguments,
                thought_signatures: None,
            }));
        }
        messages.push(ChatMessage::assistant(MessageContent::from_parts(parts)));
        if !results.is_empty() {
            messages.push(ChatMessage::tool(MessageContent::from_tool_responses(results)));
        }
    }
    messages
}

fn answer(end: StreamEnd, model: &str) -> Answer {
    let cut_off = matches!(end.captured_stop_reason, Some(StopReason::MaxTokens(_)));
    let said = end.captured_content.unwrap_or_default();
    let text = said.texts().concat();
    let mut content = if text.is_empty() { Vec::new() } else { blocks(text) };
    // A call that the cap cut off must never run.
    let calls = if cut_off { Vec::new() } else { said.into_tool_calls() };
    let stop_reason = if cut_off {
        "length"
    } else if calls.is_empty() {
        "stop"
    } else {
        "toolUse"
    };
    content.extend(
        calls
            .into_iter()
            .map(|call| Block::ToolCall(Call { id: call.call_id, name: call.fn_name, arguments: call.fn_arguments })),
    );
    let usage = end.captured_usage.unwrap_or_default();
    let count = |tokens: Option<i32>| tokens.and_then(|tokens| tokens.try_into().ok()).unwrap_or(0);
    let usage = Usage { input: count(usage.prompt_tokens), output: count(usage.completion_tokens) };
    Answer { content, model: model.into(), usage, stop_reason: stop_reason.into() }
}

fn broke_off() -> Failure {
    let message =
        "the model's answer broke off, stalled or was not a stream; check the Provider's api, baseUrl and timeout";
    Failure::transient("AnswerIncomplete", message)
}

/// The proxy has classed the provider's refusals, and taken the key out of their words.
fn failure(error: &genai::Error) -> Failure {
    match error {
        genai::Error::WebStream { error, .. } => error.downcast_ref().map_or_else(broke_off, failure),
        genai::Error::HttpError { status, body, headers, .. } => {
            let body: Value = serde_json::from_str(body).unwrap_or_default();
            let wait = headers.get(RETRY_AFTER).and_then(|wait| wait.to_str().ok()?.parse().ok());
            Failure {
                code: body["error"]["code"].as_str().unwrap_or("GatewayError").into(),
                message: body["error"]["message"]
                    .as_str()
                    .map_or_else(|| format!("the gateway answered {status}"), Into::into),
                retry_after: headers.get(RETRY_HEADER).is_none_or(|retry| retry != "false").then(|| wait.unwrap_or(0)),
            }
        }
        genai::Error::ChatResponse { body, .. } => {
            let said = [&body["message"], &body["error"]["message"], body].into_iter().find_map(Value::as_str);
            Failure::transient(
                "ProviderUnavailable",
                format!("the provider failed in mid-answer: {}", said.unwrap_or("no reason given")),
            )
        }
        _ => broke_off(),
    }
}
