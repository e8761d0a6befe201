//! This crate has what all layers of the gateway share: the cluster's caches, the database, the
//! event bus, callers' identities and the supervisor of background workers.

pub mod accounts;
mod acting;
pub mod auth;
pub mod bus;
pub mod cluster;
pub mod due_issues;
pub mod egress;
pub mod error;
pub mod in_flight;
mod loans;
pub mod membership;
pub mod metrics;
pub mod oauth;
pub mod principal;
mod refusals;
pub mod remotes;
pub mod seal;
pub mod status;
pub mod supervisor;
pub mod topics;
pub mod traces;
pub mod transcription;
pub mod web;
pub mod work_queue;

use std::{sync::Arc, time::Duration};

use cadre_store::Store;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{
    accounts::Accounts, auth::Authenticator, bus::Bus, cluster::Cluster, egress::EgressPolicy,
    in_flight::InFlight, membership::Membership, metrics::Metrics, remotes::Remotes,
    status::StatusWriter, supervisor::Health, transcription::Transcriber, work_queue::WorkQueue,
};

/// This holds only what several layers use. A layer keeps its own state to itself.
pub struct Core {
    pub replica: Replica,
    pub cluster: Cluster,
    pub store: Store,
    pub bus: Arc<Bus>,
    pub work_queue: Arc<WorkQueue>,
    pub authenticator: Authenticator,
    pub egress: EgressPolicy,
    pub in_flight: InFlight,
    pub accounts: Accounts,
    pub remotes: Remotes,
    pub mcp_tokens: oauth::TokenCache,
    pub transcriber: Box<dyn Transcriber>,
    pub status: StatusWriter,
    pub metrics: Metrics,
    pub health: Health,
}

/// A replica is one process of the gateway.
pub struct Replica {
    /// This tells it from the others. One that restarts under its old name recovers at once.
    pub identity: String,
    /// Runs in progress have this long to finish when the replica stops.
    pub drain: Duration,
    /// Its proxy for Connections listens on this port.
    pub proxy_port: u16,
    pub membership: Membership,
    /// A drain waits for these: agents' connections, model calls, sends, and callers who await a
    /// reply.
    pub tasks: TaskTracker,
    /// Once this is cancelled, the replica takes no new work.
    pub draining: CancellationToken,
    /// Once this is cancelled, callers who still wait are told to come back.
    pub stopped: CancellationToken,
}
