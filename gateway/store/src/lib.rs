//! The gateway's state in PostgreSQL.
//!
//! [`Store`] has what concerns the installation: leases, notifications and the list of tenants.
//! All else goes through a [`Tenant`], which can reach one company's rows and no others. Each step
//! of a turn is a single statement, so nothing ever waits inside a transaction.

mod accounts;
mod activity;
mod allowances;
mod costs;
mod inbox;
mod issues;
mod leases;
mod ledger;
mod logins;
mod media;
mod pairings;
mod pool_quota;
mod provenance;
mod reports;
mod routines;
mod runs;
mod sessions;
mod suspensions;
mod tenants;
mod traffic;
mod warm;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

pub use accounts::{AccountLease, AccountState, Backlog, Loss};
pub use activity::Activity;
pub use allowances::{Awaiting, Stopped};
pub use costs::{Counts, Days, Entry, Grouping, Total};
pub use inbox::{
    Accepted, Continuation, CostAttribution, Handling, Incoming, MessageState, QUEUE_LIMIT, Stored,
    Summary,
};
pub use issues::{About, Cause, Decision, IssueFilter, IssueRow, LogEntry, Seen};
pub use leases::Lease;
pub use ledger::{Balances, Call, Charge};
pub use media::MEDIA_MEBIBYTES;
pub use pairings::Pairing;
pub use provenance::Provenance;
pub use reports::{Descendant, Report, Unreported};
pub use routines::RoutineRow;
pub use runs::{ATTEMPTS, AgentLease, Claim, Ended, RunInProgress, RunOutcome, RunSummary};
pub use sessions::{ExchangeScope, Notice, Open, Session, SessionScope};
use sqlx::{
    PgPool,
    migrate::MigrateError,
    postgres::{PgConnectOptions, PgListener, PgPoolOptions},
};
pub use suspensions::Resumed;
pub use tenants::{TABLES, TenantSummary, Usage};
use tokio::sync::Semaphore;
pub use traffic::{
    Awaited, Direction, Dispatch, Disposition, HELD_LIMIT, Head, NewInbound, Unprompted,
    WAITING_LIMIT,
};

const CONNECTIONS: u32 = 16;
const CHANNEL: &str = "cadre";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The URI holds a password, and a parser's complaint may quote it.
    #[error(
        "the database URI is malformed; write it as postgres://user:password@host:5432/database"
    )]
    Uri,
    #[error("PostgreSQL: {0}")]
    Database(#[from] sqlx::Error),
    #[error("cannot migrate the database: {0}")]
    Migration(#[from] MigrateError),
    #[error("a stored row cannot be read: {0}")]
    Corrupt(#[from] serde_json::Error),
}

impl Error {
    pub fn is_duplicate(&self) -> bool {
        matches!(self, Self::Database(sqlx::Error::Database(error)) if error.is_unique_violation())
    }

    /// Whether PostgreSQL could not be reached, as opposed to refusing.
    pub fn is_outage(&self) -> bool {
        matches!(
            self,
            Self::Database(cause) | Self::Migration(MigrateError::Execute(cause))
                if matches!(cause, sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut)
        )
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// JSON is kept as text, because jsonb cannot hold every string that people send.
#[derive(sqlx::Type)]
#[sqlx(transparent)]
struct JsonText(String);

impl TryFrom<JsonText> for serde_json::Value {
    type Error = serde_json::Error;

    fn try_from(text: JsonText) -> serde_json::Result<Self> {
        serde_json::from_str(&text.0)
    }
}

impl TryFrom<JsonText> for cadre_protocol::Input {
    type Error = serde_json::Error;

    fn try_from(text: JsonText) -> serde_json::Result<Self> {
        serde_json::from_str(&text.0)
    }
}

impl TryFrom<JsonText> for cadre_protocol::Outcome {
    type Error = serde_json::Error;

    fn try_from(text: JsonText) -> serde_json::Result<Self> {
        serde_json::from_str(&text.0)
    }
}

#[derive(Clone)]
pub struct Store {
    pool: PgPool,
    warm: Arc<warm::Warm>,
    /// By id, so that all who use one tenant have one share.
    bound: Arc<parking_lot::Mutex<HashMap<i64, Tenant>>>,
}

/// The store, bound to one company.
#[derive(Clone)]
pub struct Tenant {
    pool: pool_quota::PoolQuota,
    id: i64,
    inbox_bytes: Arc<AtomicI64>,
    /// Its ledger writes wait for each other in the database, so only a few get a connection at once.
    reserving: Arc<Semaphore>,
    settling: Arc<Semaphore>,
}

/// Hears what any replica passes to [`Store::notify`].
pub struct Listener(PgListener);

impl Store {
    /// Connects in the background.
    pub fn new(uri: &str) -> Result<Self> {
        let options: PgConnectOptions = uri.trim().parse().map_err(|_| Error::Uri)?;
        let pool = PgPoolOptions::new()
            .max_connections(CONNECTIONS)
            // Logging in yields hundreds of times, so in a burst it would take longer than a request may wait.
            .min_connections(CONNECTIONS)
            .idle_timeout(None)
            .max_lifetime(None)
            .acquire_timeout(Duration::from_secs(5))
            // A ping before every statement would double a turn's round trips.
            .test_before_acquire(false)
            .before_acquire(|connection, usage| {
                Box::pin(async move {
                    if usage.idle_for > warm::TRUSTED {
                        sqlx::Connection::ping(connection).await?;
                    }
                    Ok(true)
                })
            })
            .connect_lazy_with(options.application_name("cadre-gateway"));
        Ok(Self {
            warm: warm::Warm::over(&pool).into(),
            pool,
            bound: Arc::default(),
        })
    }

    pub async fn migrate(&self) -> Result<()> {
        let mut migrator = sqlx::migrate!();
        // In a rollout the old release restarts against the new one's schema.
        migrator.set_ignore_missing(true);
        Ok(migrator.run(&self.pool).await?)
    }

    /// The agents that messages wait for, by namespace, whether or not they still exist.
    pub async fn awaited_agents(&self) -> Result<Vec<(String, String)>> {
        let query = sqlx::query_as(
            "select distinct t.namespace, i.agent from inbox i join tenants t on t.id = i.tenant
             where i.state in ('queued', 'running')",
        );
        Ok(query.fetch_all(&self.pool).await?)
    }

    pub async fn tenant(&self, namespace: &str, uid: &str) -> Result<Tenant> {
        let id = sqlx::query_scalar(
            "insert into tenants (namespace_uid, namespace) values ($1, $2)
             on conflict (namespace_uid) do update set namespace = excluded.namespace returning id",
        );
        Ok(self.bind(id.bind(uid).bind(namespace).fetch_one(&self.pool).await?))
    }

    /// The rows of a tenant whose id a query of this store gave.
    pub fn bind(&self, id: i64) -> Tenant {
        let few = || Arc::new(Semaphore::new(2));
        let pool = pool_quota::PoolQuota::of(&self.warm);
        let inbox_bytes = Arc::new(i64::MAX.into());
        self.bound
            .lock()
            .entry(id)
            .or_insert_with(|| Tenant {
                pool,
                id,
                inbox_bytes,
                reserving: few(),
                settling: few(),
            })
            .clone()
    }

    /// Each payload is shorter than 8000 bytes.
    pub async fn notify(&self, payloads: &[String]) -> Result<()> {
        let query = sqlx::query("select pg_notify($1, payload) from unnest($2::text[]) payload");
        query
            .bind(CHANNEL)
            .bind(payloads)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    pub async fn listen(&self) -> Result<Listener> {
        let mut listener = PgListener::connect_with(&self.pool).await?;
        listener.listen(CHANNEL).await?;
        Ok(Listener(listener))
    }
}

impl Tenant {
    pub fn id(&self) -> i64 {
        self.id
    }

    /// How many bytes of messages may be open, for this and every copy of it.
    pub fn limit_inbox(&self, bytes: i64) {
        self.inbox_bytes.store(bytes, Ordering::Relaxed);
    }

    fn inbox_bytes(&self) -> i64 {
        self.inbox_bytes.load(Ordering::Relaxed)
    }
}

impl Listener {
    /// The next payload, or `None` after a lost connection, when some may have been missed.
    pub async fn next(&mut self) -> Result<Option<String>> {
        Ok(self
            .0
            .try_recv()
            .await?
            .map(|notification| notification.payload().to_owned()))
    }
}
