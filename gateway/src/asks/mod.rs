//! What a run asks of the gateway. All that crosses sessions or agents, or needs a key, is decided here.

mod cron;
pub(crate) mod mcp;
mod message;
mod search;
mod sessions;

use std::sync::Arc;

use axum::{
    Json,
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use cadre_crds::Agent;
use cadre_protocol::{AgentRequest, Exchange, Follower, Input};
use cadre_rules::{CompanyView, settings::Settings};
use cadre_store::{ExchangeScope, RunInProgress, Tenant};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
pub(crate) use sessions::HOPS;
use tracing::Instrument;
use uuid::Uuid;

use crate::{
    Gateway,
    auth::RunIdentity,
    bus::AgentId,
    dispatch::setup::RunContext,
    error::{ApiError, read_body},
    traces,
};

/// Room for a file in base64.
const BODY_MEBIBYTES: usize = 24;

/// A run in progress, whose key has been checked.
struct Asker {
    gateway: Arc<Gateway>,
    tenant: Tenant,
    view: Arc<CompanyView>,
    id: AgentId,
    agent: Arc<Agent>,
    settings: Settings,
    run: RunInProgress,
    run_id: Uuid,
    message: Uuid,
    session_key: String,
    input: Input,
}

fn forbidden(message: impl ToString) -> ApiError {
    ApiError::new(StatusCode::FORBIDDEN, "Forbidden", message)
}

/// Models fill the arguments that they do not need with blanks.
fn typed<T: DeserializeOwned>(mut arguments: Value) -> Result<T, ApiError> {
    arguments
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| value != ""));
    serde_path_to_error::deserialize(arguments)
        .map_err(|error| ApiError::invalid(format!("{:.300}", error.to_string())))
}

impl Asker {
    async fn check(gateway: Arc<Gateway>, headers: &HeaderMap) -> Result<Self, ApiError> {
        let RunIdentity { agent: id, run } = gateway.run_identity(headers).await?;
        let tenant = gateway.cluster.tenant(&id.namespace).await?;
        let view = gateway.cluster.view(&id.namespace);
        let live = tenant
            .live_run(&id.name, run.unwrap_or_default(), None)
            .await?;
        let (run, live) = run
            .zip(live)
            .ok_or_else(|| forbidden("this route takes the key of a run in progress"))?;
        let agent = view.available(&id.name)?.clone();
        let (message, session_key, input) = tenant.message_of(run).await?;
        Ok(Self {
            settings: view.settings(&agent),
            gateway,
            tenant,
            view,
            id,
            agent,
            run: live,
            run_id: run,
            message,
            session_key,
            input,
        })
    }

    fn context(&self) -> RunContext<'_> {
        let Self {
            view,
            agent,
            settings,
            session_key,
            run,
            input,
            ..
        } = self;
        RunContext {
            view,
            agent,
            settings,
            session_key,
            provenance: &run.provenance,
            input,
        }
    }

    fn is_for_owner(&self) -> bool {
        self.run.provenance.party.is_owner()
    }

    fn require(&self, tool: &str) -> Result<(), ApiError> {
        if self.context().tools().contains(&tool) {
            Ok(())
        } else {
            Err(forbidden(format!("you have no tool named {tool:.64}")))
        }
    }

    async fn use_tool(&self, name: &str, arguments: Value) -> Result<Value, ApiError> {
        self.require(name)?;
        let span = traces::tool_call(&self.id, self.message, self.run_id, name);
        self.call(name, arguments).instrument(span).await
    }

    async fn call(&self, name: &str, arguments: Value) -> Result<Value, ApiError> {
        match name {
            "cron" => cron::act(self, typed(arguments)?).await,
            "message" => message::send(self, typed(arguments)?).await,
            "session_status" => sessions::status(self, typed(arguments)?).await,
            "sessions_history" => sessions::history(self, typed(arguments)?).await,
            "sessions_list" => sessions::list(self, typed(arguments)?).await,
            "sessions_send" => sessions::send(self, typed(arguments)?).await,
            "sessions_spawn" => sessions::spawn(self, typed(arguments)?).await,
            "web_search" => search::search(self, typed(arguments)?).await,
            _ => Err(ApiError::invalid("that tool runs in the agent")),
        }
    }
}

impl Gateway {
    /// Merges what waits behind a running message into it, and tells those who wait for them.
    pub(crate) async fn gather(
        &self,
        tenant: &Tenant,
        agent: &AgentId,
        head: Uuid,
    ) -> cadre_store::Result<Vec<Follower>> {
        let followers = tenant.gather(head).await?;
        self.bus.settled(
            agent,
            &Vec::from_iter(followers.iter().map(|follower| follower.id)),
        );
        Ok(followers)
    }
}

pub(crate) async fn answer(
    State(gateway): State<Arc<Gateway>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, ApiError> {
    let asker = Asker::check(gateway, &headers).await?;
    let ask = serde_json::from_slice(&read_body(body, BODY_MEBIBYTES).await?)
        .map_err(|_| ApiError::invalid("this gateway does not know that request"))?;
    Ok(Json(match ask {
        AgentRequest::Tool { name, arguments } => asker.use_tool(&name, arguments).await?,
        // Its id is known only to the agent that it was sent to.
        AgentRequest::File { id } => json!(
            asker
                .tenant
                .file(id)
                .await?
                .map(|bytes| BASE64_STANDARD.encode(bytes))
        ),
        AgentRequest::Steer => json!(
            asker
                .gateway
                .gather(&asker.tenant, &asker.id, asker.message)
                .await?
        ),
        AgentRequest::Conversations { agent, after } => {
            asker
                .require("memory_search")
                .or_else(|_| asker.require("memory_get"))?;
            if !asker
                .context()
                .collections()
                .iter()
                .any(|collection| collection.agent.as_ref() == Some(&agent))
            {
                return Err(forbidden(
                    "that agent does not share its conversations with this run",
                ));
            }
            let exchanges = asker
                .tenant
                .exchanges(ExchangeScope::Agent(&agent, after), 200)
                .await?;
            json!(Vec::from_iter(
                exchanges.into_iter().map(Exchange::abridged)
            ))
        }
    }))
}
