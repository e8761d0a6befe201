//! This is the model proxy. An agent holds no key: it calls here for a run in progress, and the
//! gateway calls that run's model in the provider's own protocol.
//!
//! ```text
//! request: what may be asked, and its worst case
//!   └─ for each key ─► reserve ─► upstream ─► usage ─► settle
//! ```

mod classify;
mod clouds;
mod connections;
mod content;
mod error_form;
mod events;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod git;
mod headers;
mod keys;
mod open_call;
mod refusal;
mod relay;
mod request;
mod reserve;
mod transcription;
mod upstream;
mod usage;

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use cadre_core::{
    Core,
    bus::AgentId,
    cluster::Credential,
    principal::RunIdentity,
    web::{ApiError, bearer, read_body},
};
use cadre_protocol::CALL_HEADER;
use cadre_rules::{CompanyView, models::ResolvedModel, settings::Settings};
use cadre_services::allowance;
use cadre_store::{RunInProgress, Tenant};
use moka::sync::Cache;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use self::{
    clouds::Clouds, error_form::ErrorForm, keys::Cooldowns, request::Request, reserve::Queues,
};
pub use self::{connections::serve_proxy, transcription::transcriber};

const BODY_MEBIBYTES: usize = 32;
/// This caps the steps of programs that have no cap of their own.
const CALLS_A_RUN: i64 = 1000;
/// One attempt may take this long, from its reservation to the end of its answer.
pub(crate) const CALL_TIME: Duration = Duration::from_secs(30 * 60);

/// One call's output cap is lowered at most this many times for a model that refuses it.
const CAP_TRIES: usize = 4;

struct Proxy {
    core: Arc<Core>,
    clouds: Clouds,
    cooldowns: Cooldowns,
    queues: Queues,
    /// This has the output cap that each model accepted after it had refused a higher one.
    caps: Cache<ModelKey, u32>,
}

#[derive(PartialEq, Eq, Hash)]
struct ModelKey {
    namespace: String,
    reference: String,
}

pub fn routes(core: &Arc<Core>) -> Router {
    let proxy = Proxy {
        core: core.clone(),
        clouds: Clouds::default(),
        cooldowns: Cooldowns::default(),
        queues: Queues::default(),
        caps: Cache::builder()
            .max_capacity(10_000)
            .time_to_live(Duration::from_secs(3600))
            .build(),
    };
    Router::new()
        .route("/agent/v1/runs/{run}/{fence}/model/{*path}", post(call))
        .route(
            "/agent/v1/runs/{run}/{fence}/fallbacks/{fallback}/{*path}",
            post(call),
        )
        .with_state(Arc::new(proxy))
        .merge(git::routes(core))
        .merge(connections::routes(core))
}

#[derive(Deserialize)]
pub(crate) struct Route {
    run: String,
    fence: String,
    fallback: Option<String>,
    path: String,
}

impl Route {
    /// Returns the run's model, or the fallback that the route names.
    fn model_of<'a>(&self, run: &'a RunInProgress) -> Option<&'a str> {
        match &self.fallback {
            Some(number) => Some(run.fallbacks.get(number.parse::<usize>().ok()?)?),
            None => Some(&run.model),
        }
    }
}

fn embedding_model(view: &CompanyView, settings: &Settings) -> Result<ResolvedModel, ApiError> {
    let Some(reference) = &settings.memory.embedding_model else {
        let message = "set the agent's memory.embeddingModel";
        return Err(ApiError::new(StatusCode::NOT_FOUND, "ModelNotSet", message));
    };
    Ok(view.embedding_model(reference)?)
}

/// A call is made for this agent and run.
struct CallingRun {
    proxy: Arc<Proxy>,
    core: Arc<Core>,
    tenant: Tenant,
    agent: AgentId,
    run: Uuid,
    fence: i64,
    /// This is cancelled when the agent no longer waits for the answer.
    gone: CancellationToken,
}

/// This request may go out if it fits its Budgets.
struct Call {
    caller: CallingRun,
    run: RunInProgress,
    model: ResolvedModel,
    request: Request,
    egress: cadre_egress::Egress,
    /// The provider gets these headers, and the key.
    headers: HeaderMap,
    error_form: ErrorForm,
}

/// The host's own Providers may be at any address, and a tenant's are guarded.
fn egress_to(
    core: &Core,
    agent: &AgentId,
    model: &ResolvedModel,
) -> Result<cadre_egress::Egress, ApiError> {
    if model.is_shared {
        return Ok(core.egress.unguarded.clone());
    }
    Ok(core.egress.of(&agent.namespace)?)
}

fn no_run() -> ApiError {
    ApiError::new(
        StatusCode::FORBIDDEN,
        "RunNotLive",
        "this agent has no such run in progress",
    )
}

/// Makes an error retryable. A deleted pod or a paused agent is no fault of the message.
fn retryable(error: impl Into<ApiError>) -> ApiError {
    error.into().retry_after(1)
}

impl CallingRun {
    async fn check(&self) -> Result<(Arc<CompanyView>, RunInProgress), ApiError> {
        let run = self
            .tenant
            .live_run(&self.agent.name, self.run, self.fence)
            .await?;
        let view = self.core.cluster.view(&self.agent.namespace);
        view.available(&self.agent.name).map_err(retryable)?;
        Ok((view, run.ok_or_else(no_run)?))
    }
}

pub(crate) async fn call(
    State(proxy): State<Arc<Proxy>>,
    Path(route): Path<Route>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, ApiError> {
    let core = &proxy.core;
    let token = bearer(&headers).map_err(retryable)?;
    let RunIdentity { agent, run: only } = core.run_identity(token).await.map_err(retryable)?;
    let body = read_body(body, BODY_MEBIBYTES).await?;
    let run = route
        .run
        .parse()
        .ok()
        .filter(|run| only.is_none_or(|only| only == *run));
    let (run, fence) = run.zip(route.fence.parse().ok()).ok_or_else(no_run)?;
    let tenant = core.cluster.tenant(&agent.namespace).await?;
    let caller = CallingRun {
        proxy: proxy.clone(),
        core: core.clone(),
        tenant,
        agent,
        run,
        fence,
        gone: CancellationToken::new(),
    };
    // The key was good before the body was read, but the run may have ended since.
    let (view, run) = caller.check().await?;
    if run.calls >= CALLS_A_RUN {
        let message = format!(
            "this run has made {CALLS_A_RUN} model calls, which is the most; tell the agent to go \
             on"
        );
        return Err(ApiError::new(StatusCode::FORBIDDEN, "StepLimit", message));
    }
    let settings = view.settings(view.available(&caller.agent.name)?);
    let embeds = route.path == "v1/embeddings";
    let model = if embeds {
        embedding_model(&view, &settings)?
    } else {
        view.model(Some(route.model_of(&run).ok_or_else(no_run)?))?
    };
    let keys = core.cluster.keys_to(&model, &caller.agent)?;
    let mut request = if embeds {
        Request::embedding(&body, &model)
    } else {
        Request::check(&route.path, &body, &model, model.output_cap(&settings))
    }?;
    let headers = headers::for_provider(&model.endpoint, &headers);
    if model.endpoint.is_vertex
        && let Some(version) = headers.get(headers::ANTHROPIC_VERSION)
    {
        request.suit_vertex(version.to_str().unwrap_or_default());
    }
    let error_form = if settings.adapter.is_coding_program() {
        ErrorForm::Providers
    } else {
        ErrorForm::Cadres
    };
    let (api, streamed) = (model.endpoint.api, request.streamed);
    let egress = egress_to(core, &caller.agent, &model)?;

    // This has a task of its own, so that an agent who leaves cannot come between reserving and
    // settling.
    let _leaving = caller.gone.clone().drop_guard();
    let answer = core.replica.tasks.spawn(
        Call {
            caller,
            run,
            model,
            request,
            egress,
            headers,
            error_form,
        }
        .make(keys),
    );
    let answer = answer.await.map_err(|_| ApiError::draining())?;
    Ok(answer.unwrap_or_else(|failure| error_form.refusal(failure, api, streamed)))
}

impl Call {
    /// Refuses the call if the work that it belongs to has used up its allowance.
    async fn check_allowance(&self) -> Result<(), ApiError> {
        let CallingRun {
            core,
            tenant,
            agent,
            ..
        } = &self.caller;
        let allowance = &self.run.provenance.allowance;
        match allowance::check(core, tenant, &agent.namespace, allowance, self.run.message).await? {
            Some(failure) => Err(ApiError::new(
                StatusCode::FORBIDDEN,
                &failure.code,
                failure.message,
            )),
            None => Ok(()),
        }
    }

    /// Makes the call, and lowers the output cap for a model that allows less.
    async fn make(mut self, keys: Vec<Credential>) -> Result<Response, ApiError> {
        let proxy = self.caller.proxy.clone();
        let model = ModelKey {
            namespace: self.caller.agent.namespace.clone(),
            reference: self.model.reference(),
        };
        if let Some(known) = proxy.caps.get(&model) {
            self.request.lower_cap(known);
        }
        let mut lowerings = 0;
        loop {
            let answer = self.try_keys(&keys).await;
            let refusal = answer
                .as_ref()
                .err()
                .filter(|error| error.code == classify::CAP_REFUSED);
            let next_cap =
                refusal.and_then(|error| classify::next_cap(&error.message, self.request.cap));
            if lowerings < CAP_TRIES && next_cap.is_some_and(|cap| self.request.lower_cap(cap)) {
                lowerings += 1;
                continue;
            }
            if lowerings > 0 && answer.is_ok() {
                proxy.caps.insert(model, self.request.cap);
            }
            return answer;
        }
    }

    /// Goes on to the next key when the provider's refusal is about the key.
    async fn try_keys(&self, keys: &[Credential]) -> Result<Response, ApiError> {
        let CallingRun { core, agent, .. } = &self.caller;
        let cooldowns = self
            .caller
            .proxy
            .cooldowns
            .of(&agent.namespace, &self.model);
        let mut keys = cooldowns.order(keys).await?.into_iter();
        let mut failure = None::<ApiError>;
        let mut key = keys.next();
        loop {
            let reservation = self.reserve().await?;
            let id_header = [(CALL_HEADER, reservation.call.id.to_string())];
            let answer = upstream::send(self, key, reservation).await;
            let answer = answer.map(|response| (id_header, response).into_response());
            let result = if answer.is_ok() { "answered" } else { "failed" };
            core.metrics
                .model_calls
                .get_or_create(&[("result", result)])
                .inc();
            let key_is_at_fault = cooldowns.note(key, answer.as_ref().err()).await;
            let Err(error) = answer else { return answer };
            let provider = self.model.provider_name();
            let code = error.code.as_str();
            tracing::warn!(
                namespace = agent.namespace,
                agent = agent.name,
                provider,
                code,
                "a model call failed"
            );
            // If any key may work later, that is what the agent needs to know.
            let error = failure
                .filter(|earlier| earlier.retry_after.is_some())
                .unwrap_or(error);
            key = keys.next();
            if key.is_none() || !key_is_at_fault {
                return Err(error);
            }
            failure = Some(error);
        }
    }
}
