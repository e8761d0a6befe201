//! Watches over the database, and tells the CadreGateway when this replica cannot use it.
//!
//! An empty database under companies that have a past has lost their spend, and would do their
//! finished work again. It is not even migrated, so that a dump can still be loaded into it.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use cadre_core::status::StatusWriter;
use cadre_store::{Contents, Outage, Store};
use cadre_watch::Directory;
use chrono::{Days, NaiveDate, Utc};
use kube::ResourceExt;
use prometheus_client::metrics::gauge::Gauge;
use serde_json::{Map, Value, json};
use tokio::time::{Instant, sleep, timeout};

const TICK: Duration = Duration::from_secs(2);
/// A shorter outage, such as a restart or a first start, is not reported.
const GRACE: Duration = Duration::from_secs(10);
/// A replica repeats its report this often, so that one which is much older can be removed.
const REPEAT_SECONDS: i64 = 60;
const NAMED_COMPANIES: usize = 5;

/// The variant's name is the condition's reason.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
enum Problem {
    #[error(transparent)]
    #[strum(transparent)]
    Outage(#[from] Outage),
    #[error(
        "the database is empty, but companies here have a past (such as {companies}), so no work \
         starts; restore it, or name the right one. To go on without their spend and history, \
         set database.startEmptyUntil, or under `cadre up` CADRE_START_EMPTY_UNTIL, to {tomorrow}"
    )]
    DatabaseEmpty {
        companies: String,
        tomorrow: NaiveDate,
    },
}

pub(crate) struct Monitor {
    pub(crate) store: Store,
    pub(crate) directory: Arc<Directory>,
    pub(crate) status: StatusWriter,
    pub(crate) identity: String,
    pub(crate) start_empty_until: Option<NaiveDate>,
    pub(crate) is_up: Gauge,
    /// The database last worked at this time, or else the process started.
    pub(crate) last_good: Instant,
}

impl Monitor {
    /// Waits until the database may be used, since nothing orders the pods of a release, and
    /// migrates it. The directory must have synced.
    pub(crate) async fn open(&mut self) -> cadre_store::Result<()> {
        loop {
            if self.check().await.is_ok() {
                match self.store.migrate().await {
                    Err(error) if error.is_outage() => tracing::warn!(%error, "cannot migrate yet"),
                    other => return other,
                }
            }
            sleep(TICK / 2).await;
        }
    }

    /// Returns once the database has been emptied under this replica, which must then start anew.
    pub(crate) async fn watch(&mut self) {
        loop {
            sleep(TICK).await;
            if let Ok(Contents::NoTables) | Err(Problem::DatabaseEmpty { .. }) = self.check().await
            {
                return;
            }
        }
    }

    async fn check(&mut self) -> Result<Contents, Problem> {
        let found = self.inspect().await;
        self.is_up.set(found.is_ok().into());
        match &found {
            Ok(_) => self.last_good = Instant::now(),
            Err(problem) => tracing::warn!(%problem, "waiting for the database"),
        }
        let is_brief = |problem: &&Problem| {
            matches!(problem, Problem::Outage(_)) && self.last_good.elapsed() < GRACE
        };
        let problem = found.as_ref().err().filter(|problem| !is_brief(problem));
        if let Ok(Err(error)) = timeout(2 * TICK, self.report(problem)).await {
            tracing::warn!(%error, "cannot report on the database; trying again");
        }
        found
    }

    async fn inspect(&self) -> Result<Contents, Problem> {
        let contents = self.store.inspect().await?;
        let today = Utc::now().date_naive();
        if contents == Contents::Tenants || self.start_empty_until >= Some(today) {
            return Ok(contents);
        }
        let companies = self.companies_with_a_past();
        // Another replica may have made the first tenant since the first look.
        if companies.is_empty() || self.store.inspect().await? == Contents::Tenants {
            return Ok(contents);
        }
        Err(Problem::DatabaseEmpty {
            companies: Vec::from_iter(companies.into_iter().take(NAMED_COMPANIES)).join(", "),
            tomorrow: today + Days::new(1),
        })
    }

    /// Only the gateway writes `status.runtime`, and only from a tenant's rows.
    fn companies_with_a_past(&self) -> BTreeSet<String> {
        let agents = self.directory.agents.store().state();
        let issues = self.directory.issues.store().state();
        let of_agents = agents.iter().filter_map(|agent| {
            agent.status.as_ref()?.runtime.as_ref()?;
            agent.namespace()
        });
        let of_issues = issues.iter().filter_map(|issue| {
            issue.status.as_ref()?.runtime.as_ref()?;
            issue.namespace()
        });
        of_agents.chain(of_issues).collect()
    }

    /// Brings this replica's entry up to date, and removes those of replicas that are gone.
    async fn report(&self, problem: Option<&Problem>) -> kube::Result<()> {
        let Some(gateway) = self.directory.gateway() else {
            return Ok(());
        };
        let runtime = gateway
            .status
            .as_ref()
            .and_then(|status| status.runtime.clone());
        let published = runtime.unwrap_or_default().database_problems;
        let now = Utc::now().timestamp();
        let mut changes = Map::new();
        for (replica, entry) in &published {
            let is_over = *replica == self.identity && problem.is_none();
            if is_over || now - entry.reported_at > 3 * REPEAT_SECONDS {
                changes.insert(replica.clone(), Value::Null);
            }
        }
        if let Some(problem) = problem {
            let message = problem.to_string();
            let is_current = published.get(&self.identity).is_some_and(|entry| {
                entry.message == message && now - entry.reported_at < REPEAT_SECONDS
            });
            if !is_current {
                let reason = <&str>::from(problem);
                let entry = json!({"reason": reason, "message": message, "reportedAt": now});
                changes.insert(self.identity.clone(), entry);
            }
        }
        if changes.is_empty() {
            return Ok(());
        }
        self.status
            .merge_own(json!({"databaseProblems": changes}))
            .await
    }
}
