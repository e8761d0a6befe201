//! The company API, with Paperclip's routes, field names and status codes. A company's id is its
//! namespace, and any other id is `NAMESPACE.NAME`. An agent may leave its own namespace out.

mod agents;
mod approvals;
mod desk;
mod issues;
mod thread;

use std::sync::Arc;

use axum::{
    Json, Router,
    body::Body,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use cadre_rules::issues::Denial;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    Gateway,
    error::{ApiError, read_body},
};

pub(crate) fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route("/api/agents/{id}", get(agents::get))
        .route("/api/agents/{id}/wakeup", post(agents::wake))
        .route("/api/agents/me/inbox-lite", get(issues::inbox))
        .route("/api/approvals/{id}", get(approvals::get))
        .route("/api/approvals/{id}/resubmit", post(approvals::resubmit))
        .route("/api/companies/{company}/activity", get(agents::activity))
        .route("/api/companies/{company}/approvals", post(approvals::create))
        .route("/api/companies/{company}/heartbeat-runs", get(agents::runs))
        .route("/api/companies/{company}/issues", get(issues::list).post(issues::create))
        .route("/api/companies/{company}/org", get(agents::org))
        .route("/api/heartbeat-runs/{id}/cancel", post(agents::cancel))
        .route("/api/issues/{id}", get(issues::get).patch(issues::update))
        .route("/api/issues/{id}/checkout", post(issues::check_out))
        .route("/api/issues/{id}/comments", get(thread::comments).post(thread::comment))
        .route("/api/issues/{id}/documents/{key}", get(thread::document).put(thread::put_document))
        .route("/api/issues/{id}/interactions", post(thread::ask))
        .route("/api/issues/{id}/release", post(issues::release))
}

/// A refusal, and its `details`.
struct Refusal(ApiError, Option<Box<Value>>);

type Reply = Result<(StatusCode, Json<Value>), Refusal>;

fn ok(value: Value) -> Reply {
    Ok((StatusCode::OK, Json(value)))
}

fn created(value: Value) -> Reply {
    Ok((StatusCode::CREATED, Json(value)))
}

fn refuse(status: StatusCode, message: impl ToString) -> Refusal {
    Refusal(ApiError::new(status, "", message), None)
}

/// The same for what does not exist and for what the caller may not see.
fn missing(kind: &str) -> Refusal {
    refuse(StatusCode::NOT_FOUND, format!("there is no such {kind}, or it is outside your line"))
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0.status, Json(json!({"error": self.0.message, "details": self.1}))).into_response()
    }
}

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        Self(error, None)
    }
}

impl From<cadre_store::Error> for Refusal {
    fn from(error: cadre_store::Error) -> Self {
        ApiError::from(error).into()
    }
}

impl From<Denial> for Refusal {
    fn from(denial: Denial) -> Self {
        let status = match denial {
            Denial::Forbidden(_) => StatusCode::FORBIDDEN,
            Denial::Conflict(_) => StatusCode::CONFLICT,
            Denial::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
        };
        refuse(status, denial)
    }
}

impl From<kube::Error> for Refusal {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.is_invalid() || status.is_forbidden() => {
                refuse(StatusCode::UNPROCESSABLE_ENTITY, status.message)
            }
            error => {
                tracing::error!(%error, "the API server failed a request");
                refuse(StatusCode::SERVICE_UNAVAILABLE, "the API server is away; try again")
            }
        }
    }
}

/// An empty body is an empty object.
async fn parse<T: DeserializeOwned>(body: Body) -> Result<T, Refusal> {
    let bytes = read_body(body, 1).await?;
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
    let mut json = serde_json::Deserializer::from_slice(if bytes.is_empty() { b"{}" } else { bytes });
    serde_path_to_error::deserialize(&mut json)
        .map_err(|error| refuse(StatusCode::BAD_REQUEST, format!("{:.300}", error.to_string())))
}
