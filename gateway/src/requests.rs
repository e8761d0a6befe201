//! Counts HTTP requests by route and status.

use std::sync::Arc;

use axum::{
    extract::{MatchedPath, Request, State},
    middleware::Next,
    response::Response,
};
use cadre_core::Core;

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
