//! The git proxy. Plain `git` in a pod calls here with its run's key, and the gateway calls the
//! Repository with the token. The address comes from the spec alone, and packs are streamed.

mod push;

use std::{io, sync::Arc, time::Duration};

use axum::{
    Router,
    body::{Body, BodyDataStream, Bytes},
    extract::{Path, RawQuery, State},
    http::{HeaderMap, Method, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use cadre_core::{
    Core,
    bus::Event,
    error::ServiceError,
    principal::ActiveRun,
    remotes::RepositoryId,
    web::{ApiError, bearer, read_body},
};
use cadre_forges::{ForgeError, GitAccess};
use cadre_services::repositories::{self, RepositoryUse};
use futures::{Stream, StreamExt, stream};
use reqwest::RequestBuilder;

use self::push::{COMMAND_BYTES, Push};

/// A fetch's request lists the commits that the pod has.
const FETCH_REQUEST_MEBIBYTES: usize = 16;
const PUSH_BYTES: usize = 2 << 30;
const TRANSFER_TIME: Duration = Duration::from_secs(30 * 60);
const COMMANDS_TIME: Duration = Duration::from_secs(60);
const PUSH_RESULT: &str = "application/x-git-receive-pack-result";

pub(crate) fn routes(core: &Arc<Core>) -> Router {
    Router::new()
        .route("/git/{repository}/info/refs", get(advertise))
        .route("/git/{repository}/git-upload-pack", post(fetch))
        .route("/git/{repository}/git-receive-pack", post(push))
        .with_state(core.clone())
}

/// Git prints the plain text of a refusal as `remote:` lines.
struct Refusal(ApiError);

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        Self(error)
    }
}

impl From<ServiceError> for Refusal {
    fn from(error: ServiceError) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(error) = self;
        // On a 401 git would ask for a password. Any 5xx tells the agent that waiting may help.
        let status = match error.status {
            _ if error.retry_after.is_some() => StatusCode::SERVICE_UNAVAILABLE,
            StatusCode::UNAUTHORIZED | StatusCode::BAD_GATEWAY => StatusCode::FORBIDDEN,
            status => status,
        };
        (status, format!("{}\n", error.message)).into_response()
    }
}

/// One request of git, from a run that may read the Repository.
struct GitCall {
    core: Arc<Core>,
    run: Arc<ActiveRun>,
    target: RepositoryUse,
}

impl GitCall {
    async fn sign_in(
        core: Arc<Core>,
        headers: &HeaderMap,
        repository: &str,
    ) -> Result<Self, Refusal> {
        let run = core.run_of_key(bearer(headers)?).await?;
        let target = repositories::open(&core, &run, repository)?;
        Ok(Self { core, run, target })
    }

    async fn request(
        &self,
        method: Method,
        path: &str,
        access: GitAccess,
    ) -> Result<RequestBuilder, Refusal> {
        let request = self
            .target
            .open
            .remote
            .git_request(method, path, access)
            .await;
        Ok(request
            .map_err(|error| self.failed(error))?
            .timeout(TRANSFER_TIME))
    }

    /// The remote's own words are not passed on, since they may quote the token.
    fn failed(&self, error: ForgeError) -> Refusal {
        let repository = RepositoryId::of(&self.target.repository);
        self.core.bus.publish(Event::RemoteFailed(repository));
        ServiceError::from(error).into()
    }

    async fn relay(&self, request: RequestBuilder) -> Result<Response, Refusal> {
        let response = request
            .send()
            .await
            .map_err(|error| self.failed(error.into()))?;
        if let Some(error) = ForgeError::of_response(&response) {
            return Err(self.failed(error));
        }
        let headers = only(response.headers(), &["content-type", "content-encoding"]);
        Ok((headers, Body::from_stream(response.bytes_stream())).into_response())
    }
}

fn only(headers: &HeaderMap, names: &[&str]) -> HeaderMap {
    headers
        .iter()
        .filter(|(name, _)| names.contains(&name.as_str()))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

async fn advertise(
    State(core): State<Arc<Core>>,
    Path(repository): Path<String>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let call = GitCall::sign_in(core, &headers, &repository).await?;
    let request = match query.as_deref() {
        Some("service=git-upload-pack") => {
            let request = call.request(
                Method::GET,
                "info/refs?service=git-upload-pack",
                GitAccess::Fetch,
            );
            request.await?.headers(only(&headers, &["git-protocol"]))
        }
        Some("service=git-receive-pack") => {
            call.target.push_grant(&call.core, &call.run).await?;
            call.request(
                Method::GET,
                "info/refs?service=git-receive-pack",
                GitAccess::Push,
            )
            .await?
        }
        _ => return Err(ApiError::invalid("only git's smart HTTP protocol is served").into()),
    };
    call.relay(request).await
}

async fn fetch(
    State(core): State<Arc<Core>>,
    Path(repository): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    let call = GitCall::sign_in(core, &headers, &repository).await?;
    let body = read_body(body, FETCH_REQUEST_MEBIBYTES).await?;
    let request = call
        .request(Method::POST, "git-upload-pack", GitAccess::Fetch)
        .await?
        .header(
            header::CONTENT_TYPE,
            "application/x-git-upload-pack-request",
        )
        .header(header::ACCEPT, "application/x-git-upload-pack-result")
        .headers(only(&headers, &["git-protocol", "content-encoding"]))
        .body(body);
    call.relay(request).await
}

async fn push(
    State(core): State<Arc<Core>>,
    Path(repository): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    let call = GitCall::sign_in(core, &headers, &repository).await?;
    let grant = call.target.push_grant(&call.core, &call.run).await?;
    let mut rest = body.into_data_stream();
    let commands = tokio::time::timeout(COMMANDS_TIME, read_commands(&mut rest)).await;
    let (push, start) = commands.map_err(|_| not_a_push())??;
    let answer =
        |bytes: Vec<u8>| Ok(([(header::CONTENT_TYPE, PUSH_RESULT)], bytes).into_response());
    if push.is_probe() {
        return answer(Vec::new());
    }

    let branch = &grant.branch.name;
    let mut refusal = push.refusal(branch);
    if refusal.is_none()
        && !call
            .target
            .claim_branch(&call.core, &call.run, &grant)
            .await?
    {
        refusal = Some(format!(
            "{branch} existed before this issue, so it is someone else's; ask the board to delete or rename it"
        ));
    }
    if let Some(reason) = refusal {
        // Git reads the answer only once it has sent the whole pack.
        let drained = bounded(rest)
            .take_while(|piece| std::future::ready(piece.is_ok()))
            .count();
        let _ = tokio::time::timeout(TRANSFER_TIME, drained).await;
        return answer(push.report(&reason));
    }
    let body = stream::iter([Ok(start)]).chain(bounded(rest));
    let request = call
        .request(Method::POST, "git-receive-pack", GitAccess::Push)
        .await?
        .header(
            header::CONTENT_TYPE,
            "application/x-git-receive-pack-request",
        )
        .header(header::ACCEPT, PUSH_RESULT)
        .body(reqwest::Body::wrap_stream(body));
    call.relay(request).await
}

fn not_a_push() -> ApiError {
    ApiError::invalid("that is no plain push; push one branch, and do not sign the push")
}

/// Returns the push's commands, and all the bytes that were read to find their end.
async fn read_commands(body: &mut BodyDataStream) -> Result<(Push, Bytes), ApiError> {
    let mut bytes = Vec::new();
    while bytes.len() <= COMMAND_BYTES {
        let Some(Ok(piece)) = body.next().await else {
            break;
        };
        bytes.extend_from_slice(&piece);
        let start = &bytes[..bytes.len().min(COMMAND_BYTES)];
        if let Some(push) = Push::parse(start).map_err(|_| not_a_push())? {
            return Ok((push, bytes.into()));
        }
    }
    Err(not_a_push())
}

/// Breaks the stream off once it has more than [`PUSH_BYTES`].
fn bounded(body: BodyDataStream) -> impl Stream<Item = io::Result<Bytes>> {
    let mut total = 0;
    body.map(move |piece| {
        let piece = piece.map_err(io::Error::other)?;
        total += piece.len();
        if total > PUSH_BYTES {
            return Err(io::Error::other("a push is at most 2 GiB"));
        }
        Ok(piece)
    })
}
