//! The gateway: it takes messages in, stores them, hands them to agents and carries their model calls.
//!
//! ```text
//! chat, channels ──► inbox ──► dispatch ──► agent ──► proxy ──► provider
//!       ▲                         │
//!       └──────── outbox ◄────────┘          workers ──► status.runtime ──► the controller wakes the pod
//! ```
//!
//! Replicas share PostgreSQL and nothing else. The bus only says when to look at it.

mod allowance;
mod api;
mod asks;
mod auth;
mod bus;
mod channels;
mod chat;
mod cluster;
mod console;
mod costs;
mod dispatch;
mod egress;
mod error;
mod host;
mod inbox;
mod membership;
mod messages;
mod metrics;
mod proxy;
mod refusals;
mod status;
mod supervisor;
mod traces;
mod work;
mod work_queue;
mod workers;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    http::StatusCode,
    middleware,
    routing::{get, post},
    serve::ListenerExt,
};
use cadre_service::Readiness;
use cadre_store::Store;
use prometheus_client::registry::Registry;
#[cfg(any(test, fuzzing))]
pub use proxy::fuzzing;
use tokio::time::{sleep, timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
pub use traces::{TraceError, TraceExport};

use crate::{
    auth::Authenticator, bus::Bus, channels::Accounts, cluster::Cluster, egress::EgressPolicy,
    error::ApiError, membership::Membership, metrics::Metrics, proxy::Proxy, status::StatusWriter,
    supervisor::Health, work_queue::WorkQueue,
};

pub struct Options {
    pub address: SocketAddr,
    pub metrics_address: SocketAddr,
    pub database_uri: String,
    /// Tells this replica from the others. One that restarts under its old name recovers at once.
    pub identity: String,
    /// How long runs in progress may take to finish when the gateway stops.
    pub drain: Duration,
    /// What tenants' URLs may reach, besides the CadreGateway's `allowedNetworks`.
    pub allowed_networks: Vec<ipnet::IpNet>,
    /// Whether the proxy of `HTTPS_PROXY` refuses private addresses, so that names go to it unchecked.
    pub proxy_filters: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Listen(#[from] cadre_service::ListenError),
    #[error(transparent)]
    Store(#[from] cadre_store::Error),
    #[error("cannot set up a client of the API server: {0}")]
    Cluster(#[from] Box<kube::Error>),
    #[error("cannot set up TLS for model calls; install the system's CA certificates: {0}")]
    Http(#[from] cadre_egress::Error),
    #[error(
        "the worker {0} keeps panicking, which is a bug in Cadre; please report it with the log above"
    )]
    BrokenWorker(&'static str),
}

/// What every part of the gateway can see.
struct Gateway {
    options: Options,
    cluster: Cluster,
    store: Store,
    bus: Arc<Bus>,
    work_queue: Arc<WorkQueue>,
    membership: Membership,
    authenticator: Authenticator,
    egress: EgressPolicy,
    proxy: Proxy,
    accounts: Accounts,
    visitors: chat::widget::Limits,
    floods: chat::flood::Floods,
    metrics: Metrics,
    health: Health,
    status: StatusWriter,
    /// What a drain waits for: agents' connections, model calls, sends to platforms, and callers who await a reply.
    work: TaskTracker,
    /// No new work is taken.
    draining: CancellationToken,
    /// Callers who still wait are told to come back.
    stopped: CancellationToken,
}

/// Serves until `shutdown`, then lets runs in progress finish.
pub async fn run(
    config: kube::Config,
    options: Options,
    shutdown: CancellationToken,
) -> Result<(), Error> {
    let client = kube::Client::try_from(config.clone()).map_err(Box::new)?;
    let mut registry = Registry::with_prefix("cadre_gateway");
    let readiness = Readiness::default();
    let metrics = Metrics::register(&mut registry);
    let health = Health::register(&mut registry);
    let listener = cadre_service::listen(options.metrics_address, "--metrics-address").await?;
    cadre_service::serve_metrics(listener, registry, &readiness);

    let store = Store::new(&options.database_uri)?;
    let work_queue = Arc::new(WorkQueue::default());
    let cluster = Cluster::watch(client.clone(), config, store.clone(), work_queue.clone());
    let egress = EgressPolicy::new(&client, cluster.directory.clone(), &options)?;
    let prepare = async {
        migrate(&store).await?;
        tokio::join!(cluster.synced(), egress.synced());
        Ok::<_, Error>(())
    };
    let Some(()) = shutdown.run_until_cancelled(prepare).await.transpose()? else {
        return Ok(());
    };
    let gateway = Arc::new(Gateway {
        bus: Bus::new(work_queue.clone(), cluster.tenants.clone()).into(),
        membership: Membership::default(),
        status: StatusWriter::new(client.clone(), metrics.status_writes.clone()),
        authenticator: Authenticator::new(client),
        proxy: Proxy::default(),
        accounts: Accounts::new(),
        visitors: Default::default(),
        floods: Default::default(),
        work: TaskTracker::new(),
        draining: shutdown,
        stopped: CancellationToken::new(),
        options,
        cluster,
        store,
        work_queue,
        egress,
        metrics,
        health,
    });
    let workers = workers::on_every_replica(&gateway);
    let served = serve(&gateway, &readiness).await;
    workers.stop().await;
    let _ = timeout(LAST_WORDS, gateway.membership.give_up(&gateway.store)).await;
    served
}

/// Waits for a database that is still starting, since nothing orders the pods of a release.
async fn migrate(store: &Store) -> cadre_store::Result<()> {
    loop {
        match store.migrate().await {
            Err(error) if error.is_outage() => tracing::warn!(%error, "waiting for the database"),
            other => return other,
        }
        sleep(Duration::from_secs(1)).await;
    }
}

/// Returns when the gateway is to stop, with an error if that is because of a broken worker.
async fn told_to_stop(gateway: &Gateway) -> Result<(), Error> {
    tokio::select! {
        () = gateway.draining.cancelled() => Ok(()),
        worker = gateway.health.broken_worker() => {
            gateway.draining.cancel();
            Err(Error::BrokenWorker(worker))
        }
    }
}

async fn serve(gateway: &Arc<Gateway>, readiness: &Readiness) -> Result<(), Error> {
    tokio::select! {
        () = gateway.membership.joined() => (),
        reason = told_to_stop(gateway) => return reason,
    }
    let listener = cadre_service::listen(gateway.options.address, "--address").await?;
    // A reply's pieces are small, and Nagle's algorithm would hold each back for 40 ms.
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let server = axum::serve(listener, routes(gateway, readiness));
    let server = server.with_graceful_shutdown(gateway.stopped.clone().cancelled_owned());
    let server = tokio::spawn(server.into_future());
    readiness.set(true);
    tracing::info!(address = %gateway.options.address, identity = gateway.options.identity, "serving");

    let reason = told_to_stop(gateway).await;
    tracing::info!("draining");
    readiness.set(false);
    // The listener stays open meanwhile, because those runs still call models.
    gateway.work.close();
    let _ = timeout(gateway.options.drain + LAST_WORDS, gateway.work.wait()).await;
    gateway.stopped.cancel();
    let _ = timeout(LAST_WORDS, server).await;
    reason
}

/// How long the last writes may take, if PostgreSQL or a caller is slow.
const LAST_WORDS: Duration = Duration::from_secs(2);

fn routes(gateway: &Arc<Gateway>, readiness: &Readiness) -> Router {
    let no_route = async || {
        let message = "there is no such route; the base URL for chat is /companies/{namespace}/v1";
        ApiError::new(StatusCode::NOT_FOUND, "RouteNotFound", message)
    };
    let wrong_method = async || {
        ApiError::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "MethodNotAllowed",
            "use a method that the Allow header lists",
        )
    };
    Router::new()
        .route(
            "/companies/{namespace}/v1/chat/completions",
            post(chat::create),
        )
        .route(
            "/companies/{namespace}/v1/chat/completions/{id}",
            get(chat::retrieve),
        )
        .route("/companies/{namespace}/v1/models", get(chat::models))
        .route("/companies/{namespace}/v1/messages", get(messages::list))
        .route("/companies/{namespace}/v1/costs", get(costs::totals))
        .route("/companies/{namespace}/v1/calls", get(costs::calls))
        .route("/companies/{namespace}/v1/notices", get(chat::notices))
        .route(
            "/companies/{namespace}/v1/workspaces/{agent}",
            post(chat::workspace::transfer),
        )
        .route(
            "/companies/{namespace}/v1/workspaces/{agent}/sessions",
            post(chat::workspace::adopt),
        )
        .route(
            "/companies/{namespace}/v1/channels",
            get(channels::status::list),
        )
        .route(
            "/companies/{namespace}/v1/pairings",
            get(channels::pairing::list),
        )
        .route(
            "/companies/{namespace}/v1/pairings/approve",
            post(channels::pairing::approve),
        )
        .route(
            "/companies/{namespace}/v1/pairings/revoke",
            post(channels::pairing::revoke),
        )
        .route(
            "/hooks/{namespace}/{channel}",
            get(channels::hooks::take).post(channels::hooks::take),
        )
        .route(
            "/hooks/{namespace}/{channel}/files/{id}/{name}",
            get(channels::links::serve),
        )
        .route(cadre_protocol::ASK_PATH, post(asks::answer))
        .route(
            &format!("{}/{{name}}", cadre_protocol::MCP_PATH),
            post(asks::mcp::relay).delete(asks::mcp::relay),
        )
        .route(cadre_protocol::CONNECT_PATH, get(dispatch::connect))
        .route(
            "/agent/v1/runs/{run}/{fence}/model/{*path}",
            post(proxy::call),
        )
        .route(
            "/agent/v1/runs/{run}/{fence}/fallbacks/{fallback}/{*path}",
            post(proxy::call),
        )
        .route("/companies/{namespace}/v1/usage", get(host::usage_of_one))
        .merge(host::routes())
        .merge(api::routes())
        .layer(middleware::from_fn_with_state(
            gateway.clone(),
            console::session::lend_token,
        ))
        .merge(console::routes())
        .method_not_allowed_fallback(wrong_method)
        .fallback(no_route)
        .layer(middleware::from_fn_with_state(
            gateway.clone(),
            metrics::count_request,
        ))
        .with_state(gateway.clone())
        .merge(readiness.probes())
}
