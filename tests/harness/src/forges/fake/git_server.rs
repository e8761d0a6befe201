//! Serves the bare repository through `git http-backend`, to callers that have a token.

use std::{
    io,
    path::{Path, PathBuf},
    process::Stdio,
};

use axum::{
    body::Body,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::Command,
};

use super::{call::Call, store::Store};
use crate::instance::PATH;

const PREFIX: &str = "/acme/web.git";

/// Returns the folder to serve.
pub(super) fn admit(store: &Store, call: &Call) -> Result<PathBuf, StatusCode> {
    let grant = password(call).and_then(|token| store.grant(&token));
    let grant = grant.ok_or(StatusCode::UNAUTHORIZED)?;
    if !call.url.path().starts_with(&format!("{PREFIX}/")) {
        return Err(StatusCode::NOT_FOUND);
    }
    let is_push = call.url.as_str().ends_with("git-receive-pack");
    if !grant.covers("contents", if is_push { "write" } else { "read" }) {
        return Err(StatusCode::FORBIDDEN);
    }
    Ok(store.folder.clone())
}

fn password(call: &Call) -> Option<String> {
    let encoded = call.header("authorization").strip_prefix("Basic ")?;
    let decoded = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    Some(decoded.split_once(':')?.1.into())
}

pub(super) fn refuse(status: StatusCode) -> Response {
    let challenge = [("www-authenticate", "Basic realm=\"forge\"")];
    (status, challenge, status.to_string()).into_response()
}

pub(super) async fn answer(folder: &Path, call: Call) -> Response {
    let mut backend = Command::new("git")
        .arg("http-backend")
        .env_clear()
        .env("PATH", PATH)
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .env("GIT_PROJECT_ROOT", folder)
        .env("GIT_HTTP_EXPORT_ALL", "1")
        .env("GIT_PROTOCOL", call.header("git-protocol"))
        .env("REMOTE_USER", "bot")
        .env("REQUEST_METHOD", call.method.as_str())
        .env("PATH_INFO", &call.url.path()[PREFIX.len()..])
        .env("QUERY_STRING", call.url.query().unwrap_or_default())
        .env("CONTENT_TYPE", call.header("content-type"))
        .env("CONTENT_LENGTH", call.body.len().to_string())
        .env("HTTP_CONTENT_ENCODING", call.header("content-encoding"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut input = backend.stdin.take().unwrap();
    tokio::spawn(async move { input.write_all(&call.body).await });

    // A CGI program prints its headers, an empty line and the body.
    let mut output = BufReader::with_capacity(64 << 10, backend.stdout.take().unwrap());
    let mut response = Response::builder();
    loop {
        let mut line = String::new();
        output.read_line(&mut line).await.unwrap();
        response = match line.trim_end().split_once(": ") {
            Some(("Status", status)) => response.status(&status[..3]),
            Some((name, value)) => response.header(name, value),
            None => break,
        };
    }
    let pieces = futures::stream::unfold(output, |mut output| async move {
        let piece = output.fill_buf().await.unwrap().to_vec();
        output.consume(piece.len());
        (!piece.is_empty()).then_some((io::Result::Ok(piece), output))
    });
    response.body(Body::from_stream(pieces)).unwrap()
}
