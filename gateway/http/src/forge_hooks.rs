//! A forge's webhook. It only brings the next look at the pull requests and labels forward, so
//! nothing in its body is believed.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
};
use cadre_core::{
    Core,
    bus::Event,
    error::ServiceError,
    remotes::RepositoryId,
    web::{ApiError, read_body},
};
use cadre_rules::secrets::SIGNING_KEY;

const BODY_MEBIBYTES: usize = 5;

pub(crate) async fn take(
    State(core): State<Arc<Core>>,
    Path((namespace, name)): Path<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<StatusCode, ApiError> {
    // The words are the same for a Repository that does not exist.
    let unsigned = || {
        ServiceError::unauthenticated(
            "sign the webhook with the signingSecret of the Repository's Secret",
        )
    };
    let repository = core.cluster.directory.repositories.get(&namespace, &name);
    let secret = repository
        .and_then(|repository| repository.spec.secret_ref.clone())
        .ok_or_else(unsigned)?;
    let key = core
        .cluster
        .secret(&namespace, &secret.name, SIGNING_KEY)
        .map_err(|_| unsigned())?;
    let body = read_body(body, BODY_MEBIBYTES).await?;
    if !cadre_forges::is_signed(&key.0, &headers, &body) {
        return Err(unsigned().into());
    }
    core.bus
        .publish(Event::Forge(RepositoryId { namespace, name }));
    Ok(StatusCode::OK)
}
