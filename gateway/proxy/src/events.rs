//! Reads a provider's stream event by event, and tells output from what only keeps the connection
//! alive.

use std::{io, pin::Pin, time::Duration};

use axum::body::Bytes;
use cadre_crds::ProviderApi;
use cadre_protocol::surrogates::Mender;
use cadre_rules::endpoint::Endpoint;
use eventsource_stream::{EventStreamError, Eventsource};
use futures::{Stream, StreamExt, stream};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use crate::{refusal, usage::Meter};

const DONE: &str = "[DONE]";

pub(super) struct Event {
    pub(super) name: String,
    pub(super) data: String,
}

pub(super) enum Next {
    /// The model has produced something, or has ended its answer.
    Output(Event),
    /// The event says nothing yet, as an opening or a ping does.
    Filler(Event),
    /// The provider reports an error, which is in this event.
    Error(Value),
    /// An event does not parse, so a part of the answer is lost.
    Garbled,
    /// The stream has ended or broken off.
    End,
    /// There has been no output for too long.
    Silence,
}

type Source =
    dyn Stream<Item = Result<eventsource_stream::Event, EventStreamError<io::Error>>> + Send;

pub(super) struct Events {
    source: Pin<Box<Source>>,
    api: ProviderApi,
    mender: Mender,
    pub(super) meter: Meter,
    patience: Duration,
    deadline: Instant,
    /// The model is reasoning or writing a call, of which some services send nothing but pings
    /// until it is done.
    is_working_unseen: bool,
}

/// Returns None if the data is neither JSON nor the word that ends a stream.
pub(super) fn parse(data: &str) -> Option<Value> {
    if data.trim() == DONE {
        Some(DONE.into())
    } else {
        serde_json::from_str(data).ok()
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.iter().all(is_blank),
        Value::Object(fields) => fields
            .iter()
            .all(|(name, field)| name == "role" || is_blank(field)),
        _ => false,
    }
}

fn is_output(api: ProviderApi, event: &Value) -> bool {
    let kind = event["type"].as_str().unwrap_or_default();
    match api {
        _ if matches!(kind, "ping" | "keepalive") => false,
        ProviderApi::AnthropicMessages if kind == "content_block_start" => {
            event["content_block"]["text"] != ""
        }
        ProviderApi::AnthropicMessages => kind != "message_start",
        ProviderApi::OpenaiResponses => !matches!(
            kind,
            "response.created" | "response.queued" | "response.in_progress"
        ),
        ProviderApi::GoogleGenerativeAi => !is_blank(&event["candidates"][0]["content"]),
        _ => !is_blank(&event["choices"][0]["delta"]),
    }
}

impl Events {
    pub(super) fn new(
        pieces: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
        endpoint: &Endpoint,
        patience: Duration,
        began: Instant,
    ) -> Self {
        // Some servers leave out the blank line after their last event.
        let closed = pieces.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]));
        Self {
            source: Box::pin(closed.eventsource()),
            api: endpoint.api,
            mender: Mender::default(),
            meter: Meter::new(endpoint),
            patience,
            deadline: began + patience,
            is_working_unseen: false,
        }
    }

    /// This is cancel safe: dropping the future loses nothing.
    pub(super) async fn next(&mut self) -> Next {
        loop {
            let event = match timeout_at(self.deadline, self.source.next()).await {
                Ok(Some(Ok(event))) => event,
                Ok(_) => return Next::End,
                Err(_) => return Next::Silence,
            };
            let mut event = Event {
                name: event.event,
                data: event.data,
            };
            let json = parse(&event.data).or_else(|| {
                event.data = self.mender.mend(&event.data);
                parse(&event.data)
            });
            match json {
                Some(json) => return self.take(event, json),
                None if event.data.trim().is_empty() || event.name == "ping" => (),
                None => return Next::Garbled,
            }
        }
    }

    fn take(&mut self, event: Event, json: Value) -> Next {
        self.meter.observe(&json);
        if refusal::within(&json).is_some() {
            return Next::Error(json);
        }
        match json["type"].as_str() {
            Some("content_block_start") => {
                self.is_working_unseen = json["content_block"]["type"] != "text"
            }
            Some("response.output_item.added") => {
                self.is_working_unseen = json["item"]["type"] != "message"
            }
            Some("content_block_stop" | "response.output_item.done") => {
                self.is_working_unseen = false
            }
            _ => (),
        }
        let has_output = is_output(self.api, &json);
        if has_output || self.is_working_unseen {
            self.deadline = Instant::now() + self.patience;
        }
        if has_output || self.meter.closed {
            Next::Output(event)
        } else {
            Next::Filler(event)
        }
    }

    /// Reads on only to learn the usage.
    pub(super) async fn drain(&mut self) {
        while !matches!(
            self.next().await,
            Next::End | Next::Silence | Next::Error(_)
        ) {}
    }
}
