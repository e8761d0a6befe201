//! The company API, with Paperclip's routes, field names and status codes. A company's id is its
//! namespace, and any other id is `NAMESPACE.NAME`. An agent may leave its own namespace out.

mod agents;
mod approvals;
mod budgets;
mod company;
mod costs;
mod desk;
mod documents;
mod export;
mod interactions;
mod issues;
mod routes;
mod routines;
mod runs;
mod staffing;
mod table;
mod thread;
mod writes;

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use cadre_rules::issues::Denial;
pub(crate) use routes::routes;
use serde_json::{Value, json};
pub(crate) use writes::{replacing, wait_for_cache};

use crate::error::ApiError;

/// A refusal, and its `details`.
struct Refusal(ApiError, Option<Box<Value>>);

type Reply<T> = Result<T, Refusal>;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nothing {}

fn refuse(status: StatusCode, message: impl ToString) -> Refusal {
    Refusal(ApiError::new(status, "", message), None)
}

fn invalid(message: impl ToString) -> Refusal {
    refuse(StatusCode::UNPROCESSABLE_ENTITY, message)
}

/// The same for what does not exist and for what the caller may not see.
fn missing(kind: &str) -> Refusal {
    refuse(
        StatusCode::NOT_FOUND,
        format!("there is no such {kind}, or it is outside your line"),
    )
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (
            self.0.status,
            Json(json!({"error": self.0.message, "details": self.1})),
        )
            .into_response()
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
            kube::Error::Api(status) if (400..500).contains(&status.code) && status.code != 429 => {
                refuse(
                    StatusCode::from_u16(status.code).unwrap_or(StatusCode::BAD_REQUEST),
                    format!("{:.1000}", status.message),
                )
            }
            error => {
                tracing::error!(%error, "the API server failed a request");
                refuse(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "the API server is away; try again",
                )
            }
        }
    }
}
