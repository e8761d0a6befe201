//! Reads a file from a request, and serves one so that no browser runs it.

use std::convert::Infallible;

use axum::{
    body::Body,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use cadre_core::web::{ApiError, read_body};
use cadre_protocol::files::{FILE_MEBIBYTES, FileProblem};
use cadre_services::files::attachments::{Content, Upload, refusal};
use futures::stream;
use multer::Multipart;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

const HOW: &str = "send one file as the field `file` of multipart/form-data, as `curl -F \
    file=@report.pdf` does";
/// A browser may show these types, since none can hold a script.
const SHOWN: [&str; 5] = [
    "image/gif",
    "image/jpeg",
    "image/png",
    "image/webp",
    "text/plain",
];
/// A download keeps these types. Any other might be loaded by a page, as a script or a style.
const DOWNLOADED: [&str; 5] = [
    "application/json",
    "application/pdf",
    "application/zip",
    "text/csv",
    "text/markdown",
];

pub(crate) async fn read_upload(headers: &HeaderMap, body: Body) -> Result<Upload, ApiError> {
    // The extra mebibyte is for the form around the file.
    let bytes = match read_body(body, FILE_MEBIBYTES + 1).await {
        Err(error) if error.status == StatusCode::PAYLOAD_TOO_LARGE => {
            return Err(refusal(FileProblem::TooLarge).into());
        }
        read => read?,
    };
    let malformed = |_| ApiError::invalid(format!("the body cannot be read; {HOW}"));
    let content_type = headers.get(header::CONTENT_TYPE);
    let content_type = content_type.and_then(|value| value.to_str().ok());
    let boundary = multer::parse_boundary(content_type.unwrap_or_default()).map_err(malformed)?;
    let mut form = Multipart::new(stream::iter([Ok::<_, Infallible>(bytes)]), boundary);

    let mut upload = None;
    let mut title = None;
    while let Some(field) = form.next_field().await.map_err(malformed)? {
        match field.name() {
            Some("file") if upload.is_some() => return Err(ApiError::invalid(HOW)),
            Some("file") => {
                upload = Some(Upload {
                    name: field.file_name().unwrap_or_default().into(),
                    bytes: field.bytes().await.map_err(malformed)?.into(),
                    title: None,
                });
            }
            Some("title") => title = Some(field.text().await.map_err(malformed)?),
            _ => (),
        }
    }
    let upload = upload.ok_or_else(|| ApiError::invalid(HOW))?;
    Ok(Upload { title, ..upload })
}

/// The console has the same origin, so an uploaded page or SVG must never be displayed.
pub(crate) fn serve(content: Content) -> Response {
    let is_shown = SHOWN.contains(&content.content_type);
    let content_type = match content.content_type {
        "text/plain" => "text/plain; charset=utf-8",
        known if is_shown || DOWNLOADED.contains(&known) => known,
        _ => "application/octet-stream",
    };
    let how = if is_shown { "inline" } else { "attachment" };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || " ._-".contains(c);
    let plain_name = content.name.replace(|c| !is_plain(c), "_");
    let exact_name = utf8_percent_encode(&content.name, NON_ALPHANUMERIC);
    let disposition = format!("{how}; filename=\"{plain_name}\"; filename*=UTF-8''{exact_name}");
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_DISPOSITION, &disposition),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, "sandbox"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, content.bytes).into_response()
}
