//! Serves files for the platforms that take only a link. Only its random id protects a file.

use std::sync::Arc;

use axum::{
    body::{Body, Bytes},
    extract::{Path, State},
    http::{StatusCode, header},
    response::IntoResponse,
};
use cadre_core::{Core, web::ApiError};
use cadre_platforms::is_picture;
use futures::{StreamExt, stream};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use uuid::Uuid;

use crate::hooks::chat_channel;

/// An underscore is encoded too, since chat markup would take two for italics.
const IN_A_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-');

pub(super) fn address(webhook_url: &str, id: Uuid, name: &str) -> String {
    format!(
        "{}/files/{id}/{}",
        webhook_url.trim_end_matches('/'),
        utf8_percent_encode(name, IN_A_NAME)
    )
}

/// The console has the same origin, so a browser may display nothing but a picture.
pub(crate) async fn serve(
    State(core): State<Arc<Core>>,
    Path((namespace, channel, id, name)): Path<(String, String, String, String)>,
) -> Result<impl IntoResponse, ApiError> {
    chat_channel(&core.cluster.view(&namespace), &channel)?;
    let gone = || {
        ApiError::new(
            StatusCode::NOT_FOUND,
            "FileNotFound",
            "no such file is kept; a link lasts 7 days",
        )
    };
    let id = id.parse().map_err(|_| gone())?;
    let busy = |_| ApiError::unavailable("Busy", "too many files are being fetched");
    let permit = core
        .accounts
        .downloads
        .clone()
        .try_acquire_owned()
        .map_err(busy)?;
    let bytes = Bytes::from(
        core.cluster
            .tenant(&namespace)
            .await?
            .linked_file(id)
            .await?
            .ok_or_else(gone)?,
    );
    let picture = mime_guess::from_path(name)
        .first_raw()
        .filter(|mime| is_picture(mime));
    let headers = [
        (
            header::CONTENT_TYPE,
            picture.unwrap_or("application/octet-stream"),
        ),
        (
            header::CONTENT_DISPOSITION,
            if picture.is_some() {
                "inline"
            } else {
                "attachment"
            },
        ),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, "sandbox"),
    ];
    let length = [(header::CONTENT_LENGTH, bytes.len())];
    // The permit is held for as long as a slow reader keeps the file in memory.
    let pieces = stream::iter((0..bytes.len()).step_by(1 << 16)).map(move |start| {
        let _held = &permit;
        Ok::<_, std::convert::Infallible>(bytes.slice(start..bytes.len().min(start + (1 << 16))))
    });
    Ok((headers, length, Body::from_stream(pieces)))
}
