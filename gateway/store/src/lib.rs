//! The gateway's state in PostgreSQL.
//!
//! [`Store`] has what concerns the installation: leases, notifications and the list of tenants.
//! All else goes through a [`Tenant`], which can reach one company's rows and no others. Each step
//! of a turn is a single statement, so nothing ever waits inside a transaction.
//!
//! The compiler checks each query against the schema, as `.sqlx` records it. After changing a query
//! or adding a migration, run `scripts/prepare-sql`. The queries use three notations of sqlx:
//!
//! - `as "name!"` promises that a column is never null, and `as "name?"` says that it may be. sqlx
//!   can only guess this for outer joins and expressions, and a wrong guess fails at run time.
//! - `as "name: Type"` decodes a column as that type.
//! - `argument as _` skips the check of an argument's type. It is for the types that sqlx can send
//!   but its macros do not expect, such as `Duration` and `&[&str]`.
//!
//! JSON is kept as text, because jsonb cannot hold every string that people send.

mod accounts;
mod action_record;
mod actions;
mod activity;
mod agent_leases;
mod allowances;
mod authorities;
mod browsing;
mod channel_logins;
mod chat_ids;
mod chat_links;
mod chat_prompts;
mod connection_days;
mod connection_requests;
mod conversations;
mod costs;
mod files;
mod health;
mod held_actions;
mod inbox;
mod issue_budgets;
mod issue_trees;
mod issues;
mod leases;
mod ledger;
mod logins;
mod media;
mod pairings;
mod pool_quota;
mod provenance;
mod quotable_messages;
mod receipts;
mod refresh_tokens;
mod replies;
mod reports;
mod routines;
mod run_steps;
mod runs;
mod sessions;
mod suspensions;
mod tenants;
mod traffic;
mod transcripts;
mod triggers;
mod vaults;
mod warm;
mod work_products;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

pub use accounts::{AccountLease, AccountState, Backlog, HookNews, Loss};
pub use action_record::{ActionApproval, ActionCount, ActionFilter, RecordedAction};
pub use actions::{
    DailyLimits, Fate, JudgedRequest, NewAction, RECORDED_REFUSALS, Reached, Subject,
};
pub use activity::Activity;
pub use agent_leases::{ATTEMPTS, AgentLease, Claim, Ended, Holds, RunOutcome};
pub use allowances::{Awaiting, Stopped};
pub use authorities::StoredAuthority;
pub use browsing::{Column, DeadLetter, Labels, RunFilter, Window};
pub use channel_logins::{ChannelLogin, LoginRequest};
pub use chat_links::{ChatLink, ChatSender};
pub use chat_prompts::{Prompt, PromptClues, PromptKind};
pub use connection_days::ConnectionDay;
pub use connection_requests::RecordedRequest;
pub use conversations::{Conversation, Turn};
pub use costs::{Counts, Days, Entry, Grouping, Total};
pub use files::{FileOutcome, FileRow, NewFile};
pub use health::{Contents, Outage};
pub use held_actions::{ActionEnd, Held, HeldState, MAX_UNDECIDED_ACTIONS, NewHeld, Sending};
pub use inbox::{
    Accepted, Continuation, CostAttribution, Handling, Incoming, MessageState, QUEUE_LIMIT, Stored,
    Summary,
};
pub use issue_trees::{IssueLink, IssuesCost, ModelUse};
pub use issues::{About, Cause, Decision, Entity, IssueFilter, IssueRow, LogEntry, Seen};
pub use leases::Lease;
pub use ledger::{Balances, Call, Charge};
pub use media::MEDIA_MEBIBYTES;
pub use pairings::Pairing;
pub use provenance::Provenance;
pub use receipts::{NewReceipt, ReceiptKey, TenantOwedReceipts};
pub use refresh_tokens::RefreshTurn;
pub use reports::{Descendant, Report, Unreported};
pub use routines::RoutineRow;
pub use run_steps::ModelCall;
pub use runs::{RunInProgress, RunMessage, RunSummary};
pub use sessions::{ExchangeScope, Notice, Open, Session, SessionScope};
use sqlx::{
    PgPool,
    migrate::MigrateError,
    postgres::{PgConnectOptions, PgListener, PgPoolOptions},
};
pub use suspensions::Resumed;
pub use tenants::{Queue, TABLES, TenantSummary, Usage};
use tokio::sync::Semaphore;
pub use traffic::{
    Awaited, Behind, Direction, Dispatch, Disposition, HELD_LIMIT, Head, NewInbound, Unprompted,
    WAITING_LIMIT,
};
pub use triggers::{Admission, NewEvent, PendingEvent, TriggerRow};
pub use vaults::VaultChange;
pub use work_products::{Closing, DocumentRow, NewProduct, ProductRow};

const CONNECTIONS: u32 = 16;
const CHANNEL: &str = "cadre";
/// How many of a tenant's reservations, and how many of its settlements, may run at once.
const LEDGER_WRITERS: usize = 2;

// Cargo tracks this variable because it is read here. So when `scripts/prepare-sql` sets it, the
// crate is compiled again and its macros record their queries.
const _: Option<&str> = option_env!("SQLX_OFFLINE_DIR");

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

    /// Returns whether PostgreSQL could not be reached, as opposed to refusing a statement.
    pub fn is_outage(&self) -> bool {
        matches!(
            self,
            Self::Database(cause) | Self::Migration(MigrateError::Execute(cause))
                if matches!(cause, sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut)
        )
    }
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone)]
pub struct Store {
    pool: PgPool,
    warm: Arc<warm::Warm>,
    /// The key is a tenant's id, so that all users of one tenant share its quota of connections.
    tenants: Arc<parking_lot::Mutex<HashMap<i64, Tenant>>>,
}

/// A handle on the store that reaches only one company's rows.
#[derive(Clone)]
pub struct Tenant {
    pool: pool_quota::PoolQuota,
    id: i64,
    inbox_bytes: Arc<AtomicI64>,
    /// A tenant's ledger writes wait for each other in the database, so these two semaphores let
    /// only a few have a connection at once.
    reserving: Arc<Semaphore>,
    settling: Arc<Semaphore>,
}

/// Receives what any replica passes to [`Store::notify`].
pub struct Listener(PgListener);

/// This agent has a message that waits or runs.
pub struct AwaitedAgent {
    pub namespace: String,
    pub name: String,
}

impl Store {
    /// Returns at once, and connects in the background.
    pub fn new(uri: &str) -> Result<Self> {
        let options: PgConnectOptions = uri.trim().parse().map_err(|_| Error::Uri)?;
        let pool = PgPoolOptions::new()
            .max_connections(CONNECTIONS)
            // Logging in yields hundreds of times, so in a burst it would take longer than a
            // request may wait.
            .min_connections(CONNECTIONS)
            .idle_timeout(None)
            .max_lifetime(None)
            .acquire_timeout(Duration::from_secs(5))
            // A ping before every statement would double a turn's round trips.
            .test_before_acquire(false)
            .before_acquire(|connection, usage| {
                Box::pin(async move {
                    if usage.idle_for > warm::PING_AFTER {
                        sqlx::Connection::ping(connection).await?;
                    }
                    Ok(true)
                })
            })
            .connect_lazy_with(options.application_name("cadre-gateway"));
        Ok(Self {
            warm: warm::Warm::over(&pool).into(),
            pool,
            tenants: Arc::default(),
        })
    }

    pub async fn migrate(&self) -> Result<()> {
        let mut migrator = sqlx::migrate!();
        // In a rollout the old release restarts against the new one's schema.
        migrator.set_ignore_missing(true);
        Ok(migrator.run(&self.pool).await?)
    }

    /// Returns the namespace and name of each agent that have a message waiting or running, whether or not it still
    /// exists.
    pub async fn awaited_agents(&self) -> Result<Vec<AwaitedAgent>> {
        let query = sqlx::query!(
            "select distinct t.namespace, i.agent from inbox i join tenants t on t.id = i.tenant
             where i.state in ('queued', 'running')",
        );
        let query = query.map(|row| AwaitedAgent {
            namespace: row.namespace,
            name: row.agent,
        });
        Ok(query.fetch_all(&self.pool).await?)
    }

    pub async fn tenant(&self, namespace: &str, uid: &str) -> Result<Tenant> {
        let query = sqlx::query_scalar!(
            "insert into tenants (namespace_uid, namespace) values ($1, $2)
             on conflict (namespace_uid) do update set namespace = excluded.namespace returning id",
            uid,
            namespace,
        );
        Ok(self.bind(query.fetch_one(&self.pool).await?))
    }

    /// Returns the handle of a tenant. The id must come from a query of this store.
    pub fn bind(&self, id: i64) -> Tenant {
        let mut tenants = self.tenants.lock();
        let tenant = tenants.entry(id).or_insert_with(|| Tenant {
            pool: pool_quota::PoolQuota::of(&self.warm),
            id,
            inbox_bytes: Arc::new(i64::MAX.into()),
            reserving: Arc::new(Semaphore::new(LEDGER_WRITERS)),
            settling: Arc::new(Semaphore::new(LEDGER_WRITERS)),
        });
        tenant.clone()
    }

    /// Sends each payload to every [`Listener`]. A payload must be shorter than 8000 bytes.
    pub async fn notify(&self, payloads: &[String]) -> Result<()> {
        let query = sqlx::query!(
            "select pg_notify($1, payload) from unnest($2::text[]) payload",
            CHANNEL,
            payloads,
        );
        query.execute(&self.pool).await?;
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

    /// Sets how many bytes of messages may be open. The limit holds for every clone of this handle.
    pub fn limit_inbox(&self, bytes: i64) {
        self.inbox_bytes.store(bytes, Ordering::Relaxed);
    }

    fn inbox_bytes(&self) -> i64 {
        self.inbox_bytes.load(Ordering::Relaxed)
    }
}

impl Listener {
    /// Returns the next payload, or `None` after a lost connection, when some may have been missed.
    pub async fn next(&mut self) -> Result<Option<String>> {
        let notification = self.0.try_recv().await?;
        Ok(notification.map(|notification| notification.payload().to_owned()))
    }
}
