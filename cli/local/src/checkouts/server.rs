//! Serves the added checkouts over Git's smart HTTP protocol, by way of `git http-backend`.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use base64::prelude::*;
use futures::StreamExt;
use http::{HeaderMap, StatusCode, header, request::Parts};
use subtle::ConstantTimeEq;
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
    process::{ChildStdin, Command},
    time::timeout,
};
use tokio_util::{io::ReaderStream, sync::CancellationToken};

use super::{Record, git::git_in};

/// These override the checkout's own configuration.
const SETTINGS: [&str; 11] = [
    // Agents make partial clones.
    "uploadpack.allowFilter=true",
    // They see branches and tags, but not the stash or what was fetched from elsewhere.
    "transfer.hideRefs=refs",
    "transfer.hideRefs=!refs/heads",
    "transfer.hideRefs=!refs/tags",
    // A push adds objects and moves a branch that is not checked out. It does nothing else.
    "receive.denyCurrentBranch=refuse",
    "receive.denyDeletes=true",
    "receive.autogc=false",
    "core.hooksPath=/dev/null",
    "receive.fsckObjects=true",
    "receive.maxInputSize=2g",
    "http.getanyfile=false",
];
/// Git gets these headers, each in the variable beside it.
const HEADERS: [(&str, &str); 3] = [
    ("content-type", "CONTENT_TYPE"),
    ("content-encoding", "HTTP_CONTENT_ENCODING"),
    ("git-protocol", "GIT_PROTOCOL"),
];
const ROUTES: [&str; 3] = ["info/refs", "git-upload-pack", "git-receive-pack"];
const HEAD_BYTES: u64 = 8 << 10;
const CHUNK_BYTES: usize = 64 << 10;
/// A request is given up once none of it has moved for this long.
const STALL_TIME: Duration = Duration::from_secs(300);

pub(super) async fn run(listener: TcpListener, state_dir: PathBuf, stop: CancellationToken) {
    let router = Router::new().fallback(answer).with_state(state_dir);
    let serving = axum::serve(listener, router).into_future();
    if let Some(Err(error)) = stop.run_until_cancelled(serving).await {
        eprintln!("Folders are no longer served: {error}");
    }
}

async fn answer(State(state_dir): State<PathBuf>, request: Request) -> Response {
    let (request, body) = request.into_parts();
    let Some((id, route)) = split_path(request.uri.path()) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let Some(record) = Record::read(&state_dir, id) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let given = password(&request.headers).unwrap_or_default();
    if !bool::from(given.as_bytes().ct_eq(record.token.as_bytes())) {
        let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"cadre up\"")];
        return (StatusCode::UNAUTHORIZED, challenge).into_response();
    }
    if !record.git_dir.exists() {
        return (StatusCode::NOT_FOUND, "the folder was moved or deleted").into_response();
    }
    let answered = match backend(&state_dir, &record.git_dir, route, &request) {
        Ok(git) => exchange(git, body).await,
        Err(error) => Err(error),
    };
    answered.unwrap_or_else(|error| {
        (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")).into_response()
    })
}

/// Splits `/ID.git/ROUTE` into the id and the route.
fn split_path(path: &str) -> Option<(&str, &str)> {
    let (id, route) = path.strip_prefix('/')?.split_once(".git/")?;
    ROUTES.contains(&route).then_some((id, route))
}

fn password(headers: &HeaderMap) -> Option<String> {
    let value = headers.get(header::AUTHORIZATION)?.to_str().ok()?;
    let decoded = BASE64_STANDARD.decode(value.strip_prefix("Basic ")?).ok()?;
    let pair = String::from_utf8(decoded).ok()?;
    let (_user, password) = pair.split_once(':')?;
    Some(password.into())
}

/// Builds the CGI command. The token is kept out of it, because agents can read `/proc`.
fn backend(state_dir: &Path, git_dir: &Path, route: &str, request: &Parts) -> Result<Command> {
    let mut git = git_in(git_dir)?;
    for setting in SETTINGS {
        git.args(["-c", setting]);
    }
    git.arg("http-backend")
        .env("GIT_PROJECT_ROOT", git_dir)
        .env("GIT_HTTP_EXPORT_ALL", "1")
        .env("PATH_INFO", format!("/{route}"))
        .env("REQUEST_METHOD", request.method.as_str())
        .env("QUERY_STRING", request.uri.query().unwrap_or_default())
        // Git takes a push only from a named user.
        .env("REMOTE_USER", "cadre")
        .env("REMOTE_ADDR", "127.0.0.1");
    for (name, variable) in HEADERS {
        if let Some(value) = request.headers.get(name) {
            git.env(variable, value.to_str()?);
        }
    }
    let log = state_dir.join("logs/checkouts.log");
    git.stderr(File::options().append(true).create(true).open(log)?);
    Ok(git)
}

/// Streams the request to git, and then its answer back. Git is never killed, since that could
/// leave locks in the user's repository. It ends by itself once its pipes close.
async fn exchange(mut git: Command, body: Body) -> Result<Response> {
    git.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = git.process_group(0).spawn().context("cannot run git")?;
    let input = child.stdin.take().context("git has no input")?;
    let output = child.stdout.take().context("git has no output")?;
    feed(body, input).await?;
    let mut output = BufReader::new(output);
    let head = read_head(&mut output).await?;
    let stream = ReaderStream::with_capacity(output, CHUNK_BYTES);
    Ok(head.body(Body::from_stream(stream))?)
}

async fn feed(body: Body, mut input: ChildStdin) -> Result<()> {
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = timeout(STALL_TIME, chunks.next()).await? {
        let chunk = chunk?;
        // Git stops reading when it refuses a push. The rest is dropped, so that the sender gets
        // to read why.
        let _ = timeout(STALL_TIME, input.write_all(&chunk)).await?;
    }
    Ok(())
}

/// Reads the headers with which a CGI program's output begins.
async fn read_head(output: impl AsyncBufRead + Unpin) -> Result<http::response::Builder> {
    let mut head = http::Response::builder();
    let mut lines = output.take(HEAD_BYTES).lines();
    while let Some(line) = lines.next_line().await? {
        head = match line.split_once(": ") {
            None => return Ok(head),
            Some(("Status", status)) => head.status(status.get(..3).unwrap_or_default()),
            Some((name, value)) => head.header(name, value),
        };
    }
    bail!("git gave no answer; see logs/checkouts.log in the state folder")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_smart_protocol_has_routes() {
        assert_eq!(split_path("/ab.git/info/refs"), Some(("ab", "info/refs")));
        for path in ["/ab.git/config", "/ab.git/../cd.git/info/refs", "/ab"] {
            assert_eq!(split_path(path), None);
        }
    }

    #[tokio::test]
    async fn the_head_is_read_and_the_body_is_left() {
        let mut output: &[u8] = b"Status: 403 Forbidden\r\nPragma: no-cache\r\n\r\n0000";
        let head = read_head(&mut output).await.unwrap().body(()).unwrap();
        assert_eq!(head.status(), 403);
        assert_eq!(head.headers()["pragma"], "no-cache");
        assert_eq!(output, b"0000");
        assert!(read_head(&b""[..]).await.is_err());
    }
}
