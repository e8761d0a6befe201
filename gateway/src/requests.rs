//! These layers apply to every HTTP request.

use std::sync::Arc;

use axum::{
    extract::{MatchedPath, Request, State},
    http::{HeaderValue, StatusCode, header::CONNECTION},
    middleware::Next,
    response::Response,
};
use cadre_core::Core;

/// Counts the request by route and status.
pub(crate) async fn count_request(
    State(core): State<Arc<Core>>,
    request: Request,
    next: Next,
) -> Response {
    let route = request
        .extensions()
        .get::<MatchedPath>()
        .map_or("none", MatchedPath::as_str)
        .to_owned();
    let response = next.run(request).await;
    let labels = [
        ("route", route),
        ("status", response.status().as_str().to_owned()),
    ];
    core.metrics.requests.get_or_create(&labels).inc();
    response
}

/// Ends the connection of a caller whom this replica cannot serve. The next try then goes through the
/// Service, which knows the replicas that are ready, and not back to this one.
pub(crate) async fn hang_up_if_unavailable(mut response: Response) -> Response {
    if response.status() == StatusCode::SERVICE_UNAVAILABLE {
        let close = HeaderValue::from_static("close");
        response.headers_mut().insert(CONNECTION, close);
    }
    response
}
