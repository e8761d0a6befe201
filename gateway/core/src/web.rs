//! All layers that serve HTTP use this to read a token and a body, and to format a refusal.

use std::time::Duration;

use axum::{
    Json,
    body::{Body, Bytes},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use cadre_protocol::RETRY_HEADER;
use futures::StreamExt;
use serde_json::{Value, json};

use crate::error::{ErrorKind, ServiceError};

/// This is a refusal in the shape that OpenAI's and Anthropic's SDKs both read.
#[derive(Clone, Debug)]
pub struct ApiError {
    pub status: StatusCode,
    pub code: String,
    pub message: String,
    /// If this is set, the same request may succeed after so many seconds.
    pub retry_after: Option<u32>,
    /// This is the `error` object of the outside service that refused, with no secret in it.
    pub original: Option<Box<Value>>,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &str, message: impl ToString) -> Self {
        Self {
            status,
            code: code.into(),
            message: message.to_string(),
            retry_after: None,
            original: None,
        }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "InvalidRequest", message)
    }

    /// Something that the gateway depends on is away for the moment.
    pub fn unavailable(code: &str, message: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, code, message).retry_after(1)
    }

    pub fn draining() -> Self {
        ServiceError::draining().into()
    }

    pub fn retry_after(self, seconds: u32) -> Self {
        Self {
            retry_after: Some(seconds),
            ..self
        }
    }

    pub fn body(&self) -> Value {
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

    /// Answers with this refusal's status and headers, and a body in the caller's own protocol.
    pub fn respond_with(&self, body: impl IntoResponse) -> Response {
        let retry = if self.retry_after.is_some() {
            "true"
        } else {
            "false"
        };
        let mut response = (self.status, [(RETRY_HEADER, retry)], body).into_response();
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

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        self.respond_with(Json(self.body()))
    }
}

impl<E: Into<ServiceError>> From<E> for ApiError {
    fn from(error: E) -> Self {
        let error = error.into();
        Self {
            status: status_of(error.kind),
            code: error.code,
            message: error.message,
            retry_after: error.retry_after,
            original: None,
        }
    }
}

fn status_of(kind: ErrorKind) -> StatusCode {
    match kind {
        ErrorKind::Invalid => StatusCode::BAD_REQUEST,
        ErrorKind::Unauthenticated => StatusCode::UNAUTHORIZED,
        ErrorKind::PaymentRequired => StatusCode::PAYMENT_REQUIRED,
        ErrorKind::Forbidden => StatusCode::FORBIDDEN,
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::Conflict => StatusCode::CONFLICT,
        ErrorKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        ErrorKind::Unprocessable => StatusCode::UNPROCESSABLE_ENTITY,
        ErrorKind::TooMany => StatusCode::TOO_MANY_REQUESTS,
        ErrorKind::Upstream => StatusCode::BAD_GATEWAY,
        ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
    }
}

const UPLOAD_TIMEOUT: Duration = Duration::from_secs(60);
const DISCARD_TIMEOUT: Duration = Duration::from_secs(1);

/// Reads a body of at most `mebibytes`.
pub async fn read_body(body: Body, mebibytes: usize) -> Result<Bytes, ApiError> {
    let mut pieces = body.into_data_stream();
    let mut bytes = Vec::new();
    let read = async {
        while let Some(piece) = pieces.next().await {
            let piece = piece.map_err(|_| ApiError::invalid("the request's body broke off"))?;
            bytes.extend_from_slice(&piece);
            if bytes.len() > mebibytes << 20 {
                // A client that is still writing would see a reset instead of the refusal.
                let _ = tokio::time::timeout(DISCARD_TIMEOUT, pieces.by_ref().count()).await;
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
    tokio::time::timeout(UPLOAD_TIMEOUT, read)
        .await
        .map_err(late)??;
    Ok(bytes.into())
}

const TOKEN_BYTES: usize = 16 << 10;

/// Anthropic's and Google's SDKs send their key in a header of their own.
pub fn bearer(headers: &HeaderMap) -> Result<&str, ServiceError> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let bearer = text(header::AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
    let token = bearer
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token);
    let token = token
        .or_else(|| text("x-api-key"))
        .or_else(|| text("x-goog-api-key"))
        .map(str::trim);
    token
        .filter(|token| (1..=TOKEN_BYTES).contains(&token.len()))
        .ok_or_else(|| {
            ServiceError::unauthenticated(
                "send a token in the header `Authorization: Bearer TOKEN`",
            )
        })
}

#[test]
fn a_bearer_token_comes_before_a_vendors_header() {
    let mut headers = HeaderMap::new();
    assert_eq!(
        bearer(&headers).unwrap_err().kind,
        ErrorKind::Unauthenticated
    );

    headers.insert("x-api-key", HeaderValue::from_static("vendor"));
    headers.insert(header::AUTHORIZATION, HeaderValue::from_static("Basic abc"));
    assert_eq!(bearer(&headers).unwrap(), "vendor");

    headers.insert(
        header::AUTHORIZATION,
        HeaderValue::from_static("bearer  own"),
    );
    assert_eq!(bearer(&headers).unwrap(), "own");
}
