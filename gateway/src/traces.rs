//! OpenTelemetry traces: a message, its runs, and their model calls.
//!
//! Every id comes from a stored one, so replicas add to one trace with no context passed between them.
//! No span holds what was said.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use axum::{
    body::Bytes,
    http::{Request, Response},
};
use opentelemetry::{
    InstrumentationScope, KeyValue,
    trace::{SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceState},
};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{ExporterBuildError, SpanExporter, WithHttpConfig};
use opentelemetry_sdk::{
    Resource,
    trace::{BatchSpanProcessor, SpanData, SpanProcessor},
};
use tokio::runtime::Handle;
use uuid::Uuid;

use crate::bus::AgentId;

const ENDPOINTS: [&str; 2] = ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"];
const EXPORT_TIME: Duration = Duration::from_secs(10);

/// `None` while no collector is named.
pub(crate) struct Traces(Option<BatchSpanProcessor>);

/// Something that has just ended.
pub(crate) struct Span<'a> {
    pub(crate) name: &'static str,
    pub(crate) agent: &'a AgentId,
    pub(crate) message: Uuid,
    pub(crate) id: Uuid,
    pub(crate) parent: Option<Uuid>,
    pub(crate) began: SystemTime,
    /// A code, if it failed.
    pub(crate) failure: Option<&'a str>,
}

/// The exporter has a thread of its own, and reqwest needs the runtime.
#[derive(Debug)]
struct Courier(reqwest::Client, Handle);

#[async_trait]
impl HttpClient for Courier {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (client, request) = (self.0.clone(), request.try_into()?);
        let response = self.1.spawn(async move { client.execute(request).await }).await??;
        Ok(Response::builder().status(response.status()).body(Bytes::new())?)
    }
}

/// A message's id holds the time at which it was stored.
pub(crate) fn stored_at(message: Uuid) -> Option<SystemTime> {
    let (seconds, nanos) = message.get_timestamp()?.to_unix();
    Some(SystemTime::UNIX_EPOCH + Duration::new(seconds, nanos))
}

impl Traces {
    pub(crate) fn from_environment() -> Result<Self, ExporterBuildError> {
        if ENDPOINTS.iter().all(|name| std::env::var_os(name).is_none_or(|value| value.is_empty())) {
            return Ok(Self(None));
        }
        let client = reqwest::Client::builder().timeout(EXPORT_TIME).build();
        let client = client.map_err(|error| ExporterBuildError::InternalFailure(error.to_string()))?;
        let exporter =
            SpanExporter::builder().with_http().with_http_client(Courier(client, Handle::current())).build()?;
        let mut processor = BatchSpanProcessor::builder(exporter).build();
        let name = std::env::var("OTEL_SERVICE_NAME").unwrap_or("cadre-gateway".into());
        processor.set_resource(&Resource::builder().with_service_name(name).build());
        Ok(Self(Some(processor)))
    }

    pub(crate) fn record(&self, span: Span, more: impl FnOnce() -> Vec<KeyValue>) {
        let Some(processor) = &self.0 else { return };
        let (short, AgentId { namespace, name }) = (|id: Uuid| SpanId::from(id.as_u64_pair().1), span.agent);
        let own =
            [KeyValue::new("k8s.namespace.name", namespace.clone()), KeyValue::new("gen_ai.agent.name", name.clone())];
        processor.on_end(SpanData {
            span_context: SpanContext::new(
                span.message.as_u128().into(),
                short(span.id),
                TraceFlags::SAMPLED,
                false,
                TraceState::NONE,
            ),
            parent_span_id: span.parent.map_or(SpanId::INVALID, short),
            parent_span_is_remote: false,
            span_kind: SpanKind::Internal,
            name: span.name.into(),
            start_time: span.began,
            end_time: SystemTime::now(),
            attributes: own.into_iter().chain(more()).collect(),
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: span.failure.map_or(Status::Unset, |code| Status::error(code.to_owned())),
            instrumentation_scope: InstrumentationScope::builder("cadre").build(),
        });
    }

    /// It blocks.
    pub(crate) fn flush(&self, patience: Duration) {
        // A collector that is away holds up no rollout.
        let _ = self.0.as_ref().map(|processor| processor.shutdown_with_timeout(patience));
    }
}
