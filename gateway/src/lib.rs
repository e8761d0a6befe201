//! The gateway takes messages in, stores them, hands them to agents and carries their model calls.
//! This crate only wires its layers together and stops them. Each layer imports those below it:
//!
//! ```text
//! http      channels      runs      proxy      workers
//!                       services
//!                         core
//!   store   platforms   connections   egress   watch
//!                   rules     protocol
//! ```
//!
//! Replicas share PostgreSQL and nothing else. The bus only says when to look at it.

mod database;
mod requests;

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use axum::{
    Router,
    http::{StatusCode, Uri},
    middleware,
    response::IntoResponse,
    serve::Listener,
};
use cadre_core::{
    Core, Replica,
    accounts::Accounts,
    auth::Authenticator,
    bus::Bus,
    cluster::Cluster,
    egress::EgressPolicy,
    in_flight::InFlight,
    membership::Membership,
    metrics::Metrics,
    remotes::Remotes,
    status::StatusWriter,
    supervisor::{Health, Placement, start_all},
    web::ApiError,
    work_queue::WorkQueue,
};
use cadre_protocol::{TLS_PORT, TLS_PROXY_PORT};
use cadre_service::{Port, Readiness, TlsAcceptor};
use cadre_store::Store;
use prometheus_client::registry::Registry;
use tokio::time::{Instant, timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::database::Monitor;

pub use cadre_core::traces::{TraceError, TraceExport};
#[cfg(fuzzing)]
pub use cadre_proxy::fuzzing;
// The workers register themselves, and this has them linked.
use cadre_workers as _;

pub struct Options {
    pub address: SocketAddr,
    /// The proxy for Connections listens here. With port 0 it takes a free one.
    pub proxy_address: SocketAddr,
    pub metrics_address: SocketAddr,
    pub database_uri: String,
    /// Until the end of this day in UTC, an empty database is used whatever past the companies have.
    pub start_empty_until: Option<chrono::NaiveDate>,
    /// If this is set, both servers are also offered with TLS, by the `tls.crt` and `tls.key` there.
    pub tls_folder: Option<PathBuf>,
    /// This tells this replica from the others. One that restarts under its old name recovers at
    /// once.
    pub identity: String,
    /// Runs in progress have this long to finish when the gateway stops.
    pub drain: Duration,
    /// Tenants' URLs may reach these networks, besides the CadreGateway's `allowedNetworks`.
    pub allowed_networks: Vec<ipnet::IpNet>,
    /// This says whether the proxy of `HTTPS_PROXY` refuses private addresses, so that names go to
    /// it unchecked.
    pub proxy_filters: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Listen(#[from] cadre_service::ListenError),
    #[error(transparent)]
    Certificate(#[from] cadre_service::CertificateError),
    #[error("the database was emptied while this replica ran; restore it")]
    DatabaseEmptied,
    #[error(transparent)]
    Store(#[from] cadre_store::Error),
    #[error("cannot set up a client of the API server: {0}")]
    Cluster(#[from] Box<kube::Error>),
    #[error("cannot set up TLS for model calls; install the system's CA certificates: {0}")]
    Http(#[from] cadre_egress::Error),
    #[error(
        "the worker {0} keeps panicking, which is a bug in Cadre; please report it with the \
         log above"
    )]
    BrokenWorker(&'static str),
}

/// Serves until `shutdown`, then lets runs in progress finish.
pub async fn run(
    config: kube::Config,
    options: Options,
    shutdown: CancellationToken,
) -> Result<(), Error> {
    let client = kube::Client::try_from(config.clone()).map_err(Box::new)?;
    cadre_service::raise_file_limit();
    let tls = options
        .tls_folder
        .as_deref()
        .map(cadre_service::tls_acceptor)
        .transpose()?;
    let mut registry = Registry::with_prefix("cadre_gateway");
    let readiness = Readiness::default();
    let metrics = Metrics::register(&mut registry);
    let health = Health::register(&mut registry);
    let listener = cadre_service::listen(options.metrics_address, "--metrics-address").await?;
    cadre_service::serve_metrics(listener, registry, &readiness);

    let store = Store::new(&options.database_uri)?;
    let work_queue = Arc::new(WorkQueue::default());
    let cluster = Cluster::watch(client.clone(), config, store.clone(), work_queue.clone());
    let egress = EgressPolicy::new(
        &client,
        cluster.directory.clone(),
        &options.allowed_networks,
        options.proxy_filters,
    )?;
    let mut monitor = Monitor {
        store: store.clone(),
        directory: cluster.directory.clone(),
        status: StatusWriter::new(client.clone(), metrics.status_writes.clone()),
        identity: options.identity.clone(),
        start_empty_until: options.start_empty_until,
        is_up: metrics.database_up.clone(),
        last_good: Instant::now(),
    };
    let prepare = async {
        tokio::join!(cluster.synced(), egress.synced());
        monitor.open().await
    };
    let Some(()) = shutdown.run_until_cancelled(prepare).await.transpose()? else {
        return Ok(());
    };
    // Each run is told the port, so it must be known before the first one starts.
    let proxy = open(
        options.proxy_address,
        "--proxy-address",
        &tls,
        TLS_PROXY_PORT,
    )
    .await?;
    let proxy_address = proxy.local_addr().unwrap_or(options.proxy_address);
    let replica = Replica {
        proxy_port: proxy_address.port(),
        identity: options.identity,
        drain: options.drain,
        membership: Membership::default(),
        tasks: TaskTracker::new(),
        draining: shutdown,
        stopped: CancellationToken::new(),
    };
    let core = Arc::new(Core {
        bus: Bus::new(work_queue.clone(), cluster.tenants.clone()).into(),
        status: StatusWriter::new(client.clone(), metrics.status_writes.clone()),
        authenticator: Authenticator::new(client),
        accounts: Accounts::default(),
        in_flight: InFlight::default(),
        remotes: Remotes::default(),
        mcp_tokens: Default::default(),
        transcriber: cadre_proxy::transcriber(),
        replica,
        cluster,
        store,
        work_queue,
        egress,
        metrics,
        health,
    });
    let workers = start_all(&core, Placement::EveryReplica);
    let served = tokio::select! {
        served = serve(&core, options.address, &tls, proxy, &readiness) => served,
        () = monitor.watch() => Err(Error::DatabaseEmptied),
    };
    workers.stop().await;
    let _ = timeout(SHUTDOWN_GRACE, core.replica.membership.give_up(&core.store)).await;
    served
}

/// Listens on the address that `flag` gave, and with a certificate also on `tls_port` of its IP address.
async fn open(
    address: SocketAddr,
    flag: &'static str,
    tls: &Option<TlsAcceptor>,
    tls_port: u16,
) -> Result<Port, Error> {
    let plain = cadre_service::listen(address, flag).await?;
    let Some(acceptor) = tls.clone() else {
        return Ok(Port::new(plain, None));
    };
    let secure = cadre_service::listen(SocketAddr::new(address.ip(), tls_port), flag).await?;
    Ok(Port::new(plain, Some((secure, acceptor))))
}

/// Returns when the gateway is to stop, with an error if that is because of a broken worker.
async fn wait_for_stop(core: &Core) -> Result<(), Error> {
    tokio::select! {
        () = core.replica.draining.cancelled() => Ok(()),
        worker = core.health.broken_worker() => {
            core.replica.draining.cancel();
            Err(Error::BrokenWorker(worker))
        }
    }
}

async fn serve(
    core: &Arc<Core>,
    address: SocketAddr,
    tls: &Option<TlsAcceptor>,
    proxy: Port,
    readiness: &Readiness,
) -> Result<(), Error> {
    tokio::select! {
        () = core.replica.membership.joined() => (),
        reason = wait_for_stop(core) => return reason,
    }
    let listener = open(address, "--address", tls, TLS_PORT).await?;
    let server = axum::serve(listener, routes(core, readiness));
    let server = server.with_graceful_shutdown(core.replica.stopped.clone().cancelled_owned());
    let server = tokio::spawn(server.into_future());
    let proxy = tokio::spawn(cadre_proxy::serve_proxy(core.clone(), proxy, address));
    readiness.set(true);
    let proxy_port = core.replica.proxy_port;
    tracing::info!(%address, proxy_port, identity = core.replica.identity, "serving");

    let reason = wait_for_stop(core).await;
    tracing::info!("draining");
    readiness.set(false);
    // The listeners stay open meanwhile, because those runs still call models.
    core.replica.tasks.close();
    let _ = timeout(
        core.replica.drain + SHUTDOWN_GRACE,
        core.replica.tasks.wait(),
    )
    .await;
    core.replica.stopped.cancel();
    let _ = timeout(SHUTDOWN_GRACE, async { tokio::join!(server, proxy) }).await;
    reason
}

/// The last writes may take this long, if PostgreSQL or a caller is slow.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

fn routes(core: &Arc<Core>, readiness: &Readiness) -> Router {
    let no_route = async |uri: Uri| {
        if uri.path().starts_with("/console/") {
            return cadre_http::no_such_page(uri.path()).await;
        }
        let message = "there is no such route; the base URL for chat is /companies/{namespace}/v1";
        ApiError::new(StatusCode::NOT_FOUND, "RouteNotFound", message).into_response()
    };
    let wrong_method = async || {
        ApiError::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "MethodNotAllowed",
            "use a method that the Allow header lists",
        )
    };
    Router::new()
        .merge(cadre_http::routes(core, cadre_channels::routes(core)))
        .merge(cadre_runs::routes(core))
        .merge(cadre_proxy::routes(core))
        .method_not_allowed_fallback(wrong_method)
        .fallback(no_route)
        .layer(middleware::from_fn_with_state(
            core.clone(),
            requests::count_request,
        ))
        .layer(middleware::map_response(requests::hang_up_if_unavailable))
        .merge(readiness.probes())
}
