//! Refusals, in the shape that OpenAI's and Anthropic's SDKs both read.

use std::time::Duration;

use axum::{
    Json,
    body::{Body, Bytes},
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use cadre_protocol::RETRY_HEADER;
use cadre_rules::{Unavailable, budget::Stop, models::ModelProblem};
use futures::StreamExt;
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub(crate) struct ApiError {
    pub(crate) status: StatusCode,
    pub(crate) code: String,
    pub(crate) message: String,
    /// If the same request may succeed later, after how many seconds.
    pub(crate) retry_after: Option<u32>,
}

impl ApiError {
    pub(crate) fn new(status: StatusCode, code: &str, message: impl ToString) -> Self {
        Self {
            status,
            code: code.into(),
            message: message.to_string(),
            retry_after: None,
        }
    }

    pub(crate) fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "InvalidRequest", message)
    }

    /// Something that the gateway depends on is away for the moment.
    pub(crate) fn unavailable(code: &str, message: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, code, message).retry_after(1)
    }

    pub(crate) fn draining() -> Self {
        Self::unavailable("GatewayStopping", "this gateway is stopping; try again")
    }

    pub(crate) fn retry_after(self, seconds: u32) -> Self {
        Self {
            retry_after: Some(seconds),
            ..self
        }
    }

    pub(crate) fn body(&self) -> Value {
        let kind = match self.status.as_u16() {
            401 => "authentication_error",
            402 => "billing_error",
            403 => "permission_error",
            404 => "not_found_error",
            429 => "rate_limit_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        json!({"error": {"type": kind, "code": self.code, "message": self.message, "param": null}})
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let retry = if self.retry_after.is_some() {
            "true"
        } else {
            "false"
        };
        let mut response =
            (self.status, [(RETRY_HEADER, retry)], Json(self.body())).into_response();
        if let Some(seconds) = self.retry_after {
            response
                .headers_mut()
                .insert(header::RETRY_AFTER, seconds.into());
        }
        if self.status == StatusCode::UNAUTHORIZED {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

impl From<cadre_store::Error> for ApiError {
    fn from(error: cadre_store::Error) -> Self {
        tracing::error!(%error, "the database failed a request");
        Self::unavailable(
            "DatabaseUnavailable",
            "the gateway cannot use its database; try again",
        )
    }
}

impl From<Unavailable> for ApiError {
    fn from(why: Unavailable) -> Self {
        let status = match why {
            Unavailable::AgentNotFound(_) => StatusCode::NOT_FOUND,
            Unavailable::BudgetRequired(_) => StatusCode::PAYMENT_REQUIRED,
            _ => StatusCode::CONFLICT,
        };
        Self::new(status, (&why).into(), why)
    }
}

impl From<Stop> for ApiError {
    fn from(stop: Stop) -> Self {
        Self::new(StatusCode::PAYMENT_REQUIRED, Stop::REASON, stop)
    }
}

impl From<ModelProblem> for ApiError {
    fn from(problem: ModelProblem) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, problem.reason(), problem)
    }
}

const UPLOAD_TIME: Duration = Duration::from_secs(60);
const DISCARD_TIME: Duration = Duration::from_secs(1);

/// Reads a body of at most `mebibytes`.
pub(crate) async fn read_body(body: Body, mebibytes: usize) -> Result<Bytes, ApiError> {
    let mut pieces = body.into_data_stream();
    let mut bytes = Vec::new();
    let read = async {
        while let Some(piece) = pieces.next().await {
            bytes.extend(piece.map_err(|_| ApiError::invalid("the request's body broke off"))?);
            if bytes.len() > mebibytes << 20 {
                // A client that is still writing would see a reset instead of the refusal.
                let _ = tokio::time::timeout(DISCARD_TIME, pieces.by_ref().count()).await;
                let message =
                    format!("the request's body is too large; the limit is {mebibytes} MiB");
                return Err(ApiError::new(
                    StatusCode::PAYLOAD_TOO_LARGE,
                    "BodyTooLarge",
                    message,
                ));
            }
        }
        Ok(())
    };
    let late = |_| {
        ApiError::new(
            StatusCode::REQUEST_TIMEOUT,
            "BodyTooSlow",
            "the request's body took over a minute",
        )
    };
    tokio::time::timeout(UPLOAD_TIME, read)
        .await
        .map_err(late)??;
    Ok(bytes.into())
}
