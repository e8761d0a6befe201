//! Stands in for the hosted model services. It refuses what they refuse: a wrong key or model, an
//! unknown field, a missing or excessive output cap, empty text, and tool calls without results.

use std::{collections::VecDeque, io, sync::Arc};

use axum::{
    Json, Router,
    body::Body,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
    routing::post,
    serve::ListenerExt,
};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

pub const KEY: &str = "sk-fake-0123456789abcdef";

/// What to do with the next call. With none queued, it echoes the last message.
#[derive(Clone)]
pub enum Act {
    Say(&'static str),
    /// Some text, then calls of these tools.
    Call(&'static str, Vec<(&'static str, Value)>),
    /// As `Call`, but ending at the output cap.
    CutOff(&'static str, Vec<(&'static str, Value)>),
    /// Echoes, but waits for [`Model::release`] after the first word.
    Pause,
    /// Drops the connection after this text.
    Break(&'static str),
    Refuse(u16, Value),
    Hang,
}

/// A request in neither protocol's shape.
#[derive(Clone, Debug)]
pub struct Seen {
    pub system: String,
    /// Each as `role: text`. A call is `call: name`, and its result has the role `tool`.
    pub messages: Vec<String>,
    pub tools: Vec<String>,
    pub body: Value,
}

#[derive(Default)]
struct Shared {
    script: Mutex<VecDeque<Act>>,
    seen: Mutex<Vec<Seen>>,
    released: CancellationToken,
}

pub struct Model {
    pub url: String,
    shared: Arc<Shared>,
}

impl Model {
    pub async fn start() -> Self {
        Self::start_on([127, 0, 0, 1].into()).await
    }

    /// On a thread of its own, so that it answers while a test blocks.
    pub(crate) async fn start_on(host: std::net::Ipv4Addr) -> Self {
        let (listener, shared) = (std::net::TcpListener::bind((host, 0)).unwrap(), Arc::<Shared>::default());
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let routes = Router::new().route("/v1/chat/completions", post(answer)).route("/v1/messages", post(answer));
        let routes = routes.layer(DefaultBodyLimit::max(32 << 20)).with_state(shared.clone());
        std::thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).unwrap();
                axum::serve(listener.tap_io(|stream| stream.set_nodelay(true).unwrap()), routes).await
            })
        });
        Self { url, shared }
    }

    pub fn will(&self, acts: impl IntoIterator<Item = Act>) {
        self.shared.script.lock().extend(acts);
    }

    pub fn release(&self) {
        self.shared.released.cancel();
    }

    /// The calls that it accepted.
    pub fn seen(&self) -> Vec<Seen> {
        self.shared.seen.lock().clone()
    }

    pub fn last(&self) -> Seen {
        self.seen().pop().unwrap()
    }
}

type Refusal = (u16, String);

fn require(holds: bool, message: impl ToString) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err((400, message.to_string())) }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| list(value).iter().map(|part| text(&part["text"])).collect(), Into::into)
}

fn check(anthropic: bool, headers: &HeaderMap, body: &Value) -> Result<Seen, Refusal> {
    let header = |name: &str| headers.get(name).map_or("", |value| value.to_str().unwrap());
    let key = if anthropic { header("x-api-key") } else { header("authorization").trim_start_matches("Bearer ") };
    if key != KEY {
        return Err((401, format!("Incorrect API key provided: {key}.")));
    }
    require(!anthropic || header("anthropic-version") == "2023-06-01", "anthropic-version: header is required")?;
    if !["small", "large"].contains(&text(&body["model"]).as_str()) {
        return Err((404, format!("The model {} does not exist.", body["model"])));
    }
    let own: &[&str] =
        if anthropic { &["system", "stop_sequences"] } else { &["stop", "stream_options", "max_completion_tokens"] };
    let common = ["model", "messages", "stream", "tools", "max_tokens", "temperature", "top_p"];
    for field in body.as_object().unwrap().keys().map(String::as_str) {
        require(common.contains(&field) || own.contains(&field), format!("Unrecognized request argument: {field}"))?;
    }
    require(
        body["max_tokens"].as_u64().map_or(!anthropic, |cap| (1..=16_384).contains(&cap)),
        "max_tokens is missing or too large",
    )?;
    require(body["tools"].is_null() || !list(&body["tools"]).is_empty(), "tools: [] is too short")?;
    require(body["messages"].to_string().len() < 800_000, "prompt is too long")?;

    let tools =
        list(&body["tools"]).iter().map(|tool| text(&tool["name"]) + &text(&tool["function"]["name"])).collect();
    let mut seen = Seen { system: text(&body["system"]), messages: Vec::new(), tools, body: body.clone() };
    let (mut open, mut ids) = (Vec::new(), std::collections::HashSet::new());
    for message in list(&body["messages"]) {
        let (role, content) = (text(&message["role"]), &message["content"]);
        let blocks = |kind: &'static str| list(content).iter().filter(move |block| block["type"] == kind);
        let results = blocks("tool_result").map(|block| (&block["tool_use_id"], &block["content"]));
        let results: Vec<_> = results.chain((role == "tool").then_some((&message["tool_call_id"], content))).collect();
        for (id, result) in &results {
            require(open.contains(id), "a tool result answers no call in the message before it")?;
            open.retain(|other| other != id);
            seen.messages.push(format!("tool: {}", text(result)));
        }
        require(open.is_empty() || role == "tool", "a tool call has no result in the next message")?;
        let calls: Vec<_> = blocks("tool_use").chain(list(&message["tool_calls"])).collect();
        match (role.as_str(), text(content)) {
            ("tool", _) => (),
            ("system", said) if !anthropic => seen.system += &said,
            (_, said) if said.trim().is_empty() => {
                require(!calls.is_empty() || !results.is_empty(), "content must be non-empty")?
            }
            (_, said) => seen.messages.push(format!("{role}: {said}")),
        }
        for call in calls {
            require(
                ids.insert(text(&call["id"])) && text(&call["id"]).len() <= 40,
                "tool call ids must be short and unique",
            )?;
            require(!anthropic || call["input"].is_object(), "tool_use.input must be an object")?;
            open.push(&call["id"]);
            seen.messages.push(format!("call: {}{}", text(&call["name"]), text(&call["function"]["name"])));
        }
    }
    let ends_well = seen.messages.last().is_some_and(|last| last.starts_with("user") || last.starts_with("tool"));
    require(open.is_empty() && ends_well, "the conversation must end with a user message or a tool result")?;
    Ok(seen)
}

async fn answer(State(shared): State<Arc<Shared>>, uri: Uri, headers: HeaderMap, Json(body): Json<Value>) -> Response {
    let refuse = |status, error| (StatusCode::from_u16(status).unwrap(), Json(json!({"error": error}))).into_response();
    let anthropic = uri.path() == "/v1/messages";
    let seen = match check(anthropic, &headers, &body) {
        Ok(seen) => seen,
        Err((status, message)) => return refuse(status, json!({"type": "invalid_request_error", "message": message})),
    };
    let echo = format!("echo: {}", seen.messages.last().unwrap().split_once(": ").unwrap().1);
    shared.seen.lock().push(seen);
    let act = shared.script.lock().pop_front();
    let (said, calls) = match act.clone() {
        Some(Act::Refuse(status, error)) => return refuse(status, error),
        Some(Act::Hang) => std::future::pending().await,
        Some(Act::Say(said) | Act::Break(said)) => (said.into(), Vec::new()),
        Some(Act::Call(said, calls) | Act::CutOff(said, calls)) => (said.into(), calls),
        Some(Act::Pause) | None => (echo, Vec::new()),
    };
    let words: Vec<_> = said.split_inclusive(' ').collect();
    let ending = if matches!(act, Some(Act::CutOff(..))) { 2 } else { usize::from(!calls.is_empty()) };
    let (mut events, opening) = match anthropic {
        true => (anthropic_events(&words, &calls, ["end_turn", "tool_use", "max_tokens"][ending]), 2),
        false => (openai_events(&words, &calls, ["stop", "tool_calls", "length"][ending], &body), 1),
    };
    let (pause, broken) = (matches!(act, Some(Act::Pause)), matches!(act, Some(Act::Break(_))));
    if broken {
        events.truncate(opening + words.len());
    }
    let events = stream::iter(events).enumerate().then(move |(index, event)| {
        let released = shared.released.clone();
        async move {
            if pause && index > opening {
                released.cancelled().await;
            }
            Ok::<_, io::Error>(event)
        }
    });
    ([("content-type", "text/event-stream")], Body::from_stream(events)).into_response()
}

fn halves(arguments: &Value) -> [String; 2] {
    let text = arguments.to_string();
    <[&str; 2]>::from(text.split_at(text.floor_char_boundary(text.len() / 2))).map(Into::into)
}

fn openai_events(words: &[&str], calls: &[(&str, Value)], finish: &str, request: &Value) -> Vec<String> {
    let chunk = |delta: Value, finish: Option<&str>| json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]});
    let mut chunks = vec![chunk(json!({"role": "assistant", "content": ""}), None)];
    chunks.extend(words.iter().map(|word| chunk(json!({"content": word}), None)));
    for (index, (name, arguments)) in calls.iter().enumerate() {
        let [first, second] = halves(arguments);
        let opening = json!({"index": index, "id": format!("call_{index}"), "type": "function", "function": {"name": name, "arguments": first}});
        chunks.extend(
            [opening, json!({"index": index, "function": {"arguments": second}})]
                .map(|call| chunk(json!({"tool_calls": [call]}), None)),
        );
    }
    chunks.push(chunk(json!({}), Some(finish)));
    if request["stream_options"]["include_usage"] == true {
        chunks.push(json!({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}}));
    }
    chunks.iter().map(Value::to_string).chain(["[DONE]".into()]).map(|data| format!("data: {data}\n\n")).collect()
}

fn anthropic_events(words: &[&str], calls: &[(&str, Value)], stop: &str) -> Vec<String> {
    let mut events = vec![
        json!({"type": "message_start", "message": {"role": "assistant", "usage": {"input_tokens": 10, "output_tokens": 1}}}),
    ];
    let mut block = |index: usize, start: Value, deltas: Vec<Value>| {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        events.extend(
            deltas.into_iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    };
    block(
        0,
        json!({"type": "text", "text": ""}),
        words.iter().map(|word| json!({"type": "text_delta", "text": word})).collect(),
    );
    for (index, (name, arguments)) in calls.iter().enumerate() {
        // At the cap, the arguments stop in mid-JSON.
        let parts = halves(arguments).into_iter().take(if stop == "max_tokens" { 1 } else { 2 });
        let deltas = parts.map(|part| json!({"type": "input_json_delta", "partial_json": part})).collect();
        block(
            index + 1,
            json!({"type": "tool_use", "id": format!("toolu_{index}"), "name": name, "input": {}}),
            deltas,
        );
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 5}}));
    events.push(json!({"type": "message_stop"}));
    events.iter().map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())).collect()
}
