//! The events that Triggers have accepted, and what each Trigger last did.

use std::time::Duration;

use cadre_rules::triggers::Filing;
use chrono::{DateTime, Utc};
use uuid::Uuid;

use crate::{Result, Store, Tenant};

pub struct NewEvent<'a> {
    pub id: Uuid,
    /// An event with the same `delivery` is a repeat for as long as `lifetime`, or else for ever.
    pub delivery: &'a str,
    pub lifetime: Option<Duration>,
    pub matter: Option<&'a str>,
    /// If the event files an Issue, that gets this name.
    pub issue: &'a str,
    pub filing: &'a Filing,
    pub max_per_day: i32,
}

/// Says what has come of an event. Each text is an Issue's name.
#[derive(Debug, PartialEq)]
pub enum Admission {
    Filed(String),
    Commented(String),
    Repeated(String),
    Limited,
}

/// This event is stored, and has not been carried out in full.
pub struct PendingEvent {
    pub id: Uuid,
    pub issue: String,
    pub is_comment: bool,
    pub filing: Filing,
}

pub struct TriggerRow {
    pub last_event_at: Option<DateTime<Utc>>,
    pub last_outcome: Option<String>,
    pub last_issue: Option<String>,
    pub forge_problem: Option<String>,
    pub events_today: i64,
    pub has_refused_today: bool,
    /// These two times are by the ledger's clock.
    pub now: DateTime<Utc>,
    pub next_day: DateTime<Utc>,
}

impl TriggerRow {
    /// Raising the cap ends the limit at once.
    pub fn is_limited(&self, max_per_day: i32) -> bool {
        self.has_refused_today && self.events_today >= max_per_day.into()
    }
}

impl Tenant {
    pub async fn accept_event(&self, trigger: &str, event: NewEvent<'_>) -> Result<Admission> {
        let query = sqlx::query!(
            r#"select outcome as "outcome!", issue_name
               from accept_trigger_event($1, $2, $3, $4, $5, $6, $7, $8, $9)"#,
            self.id,
            trigger,
            event.id,
            event.delivery,
            event.matter,
            event.issue,
            serde_json::to_string(event.filing)?,
            event.lifetime as _,
            event.max_per_day,
        );
        let row = query.fetch_one(&self.pool).await?;
        Ok(match (row.outcome.as_str(), row.issue_name) {
            (_, None) => Admission::Limited,
            ("filed", Some(issue)) => Admission::Filed(issue),
            ("commented", Some(issue)) => Admission::Commented(issue),
            (_, Some(issue)) => Admission::Repeated(issue),
        })
    }

    /// Notes that an event did not match.
    pub async fn ignore_event(&self, trigger: &str) -> Result<()> {
        let query = sqlx::query!(
            "insert into triggers (tenant, name, last_event_at, last_outcome)
             values ($1, $2, ledger_now(), 'ignored')
             on conflict (tenant, name) do update
             set last_event_at = ledger_now(), last_outcome = 'ignored', last_issue = null",
            self.id,
            trigger,
        );
        query.execute(&self.pool).await?;
        Ok(())
    }

    pub async fn set_forge_problem(&self, trigger: &str, problem: Option<&str>) -> Result<()> {
        let query = sqlx::query!(
            "insert into triggers (tenant, name, forge_problem) values ($1, $2, $3)
             on conflict (tenant, name) do update set forge_problem = $3",
            self.id,
            trigger,
            problem,
        );
        query.execute(&self.pool).await?;
        Ok(())
    }

    pub async fn trigger(&self, name: &str) -> Result<TriggerRow> {
        let query = sqlx::query_as!(
            TriggerRow,
            r#"select t.last_event_at as "last_event_at?", t.last_outcome as "last_outcome?",
                   t.last_issue as "last_issue?", t.forge_problem as "forge_problem?",
                   trigger_events_today($1, $2) as "events_today!",
                   coalesce(t.limited_on = ledger_today(), false) as "has_refused_today!",
                   ledger_now() as "now!",
                   (ledger_today() + 1)::timestamp at time zone 'UTC' as "next_day!"
               from (select) one left join triggers t on (t.tenant, t.name) = ($1, $2)"#,
            self.id,
            name,
        );
        Ok(query.fetch_one(&self.pool).await?)
    }

    /// Returns those of the deliveries that the Trigger has accepted.
    pub async fn known_deliveries(&self, trigger: &str, among: &[String]) -> Result<Vec<String>> {
        let query = sqlx::query_scalar!(
            "select delivery from trigger_events
             where tenant = $1 and trigger = $2 and delivery = any ($3)",
            self.id,
            trigger,
            among,
        );
        Ok(query.fetch_all(&self.pool).await?)
    }

    /// Returns the events that file an Issue, and then the comments, each oldest first.
    pub async fn pending_events(&self, trigger: &str) -> Result<Vec<PendingEvent>> {
        let query = sqlx::query!(
            r#"select id, issue, is_comment, filing as "filing!" from trigger_events
               where tenant = $1 and trigger = $2 and filing is not null
               order by is_comment, received_at, id limit 200"#,
            self.id,
            trigger,
        );
        let mut events = Vec::new();
        for row in query.fetch_all(&self.pool).await? {
            events.push(PendingEvent {
                id: row.id,
                issue: row.issue,
                is_comment: row.is_comment,
                filing: serde_json::from_str(&row.filing)?,
            });
        }
        Ok(events)
    }

    pub async fn finish_event(&self, id: Uuid) -> Result<()> {
        let query = sqlx::query!(
            "update trigger_events set filing = null where tenant = $1 and id = $2",
            self.id,
            id,
        );
        query.execute(&self.pool).await?;
        Ok(())
    }

    /// Has a comment whose Issue has ended file the Issue `successor`. The other comments that wait
    /// for the old Issue go to that one.
    pub async fn refile_event(&self, comment: &PendingEvent, successor: &str) -> Result<()> {
        let query = sqlx::query!(
            "update trigger_events set issue = $4, is_comment = id <> $2
             where tenant = $1 and issue = $3 and is_comment and filing is not null",
            self.id,
            comment.id,
            comment.issue,
            successor,
        );
        query.execute(&self.pool).await?;
        Ok(())
    }
}

impl Store {
    /// Deletes the events that can have no more repeats. One that filed an Issue stays while that is
    /// open, since it ties the Issue to its key.
    pub async fn sweep_trigger_events(&self) -> Result<()> {
        let query = sqlx::query!(
            "delete from trigger_events e
             where expires_at < ledger_now() and filing is null and (is_comment or not exists (
                 select from issues i
                 where (i.tenant, i.name) = (e.tenant, e.issue) and listed and closed_at is null))",
        );
        query.execute(&self.pool).await?;
        Ok(())
    }
}
