//! Issues' progress, and the log of who did what.

use cadre_crds::{IssuePhase, IssueSpec};
use cadre_protocol::Input;
use cadre_rules::{
    allowance::Allowance,
    issues::{Progress, is_closed},
    trust::CADRE,
};
use chrono::{DateTime, Utc};
use serde_json::Value;
use sqlx::types::Json;
use uuid::Uuid;

use crate::{JsonText, MessageState, Provenance, Result, Tenant, provenance::provenance};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct IssueRow {
    pub name: String,
    pub spec: IssueSpec,
    pub filed_by: Option<String>,
    /// Its `holder` is a run that was still going on when this was read.
    pub progress: Progress,
    /// Whether the resource exists.
    pub listed: bool,
    pub seen: Seen,
}

/// What was read with an Issue's progress, and is not saved with it.
#[derive(Clone, Debug, Default, PartialEq, sqlx::FromRow)]
pub struct Seen {
    /// 0 for a row that does not exist yet.
    version: i64,
    /// The message of its last turn, if that has been stored.
    pub message: Option<Uuid>,
    pub message_state: Option<MessageState>,
    pub live_run: Option<Uuid>,
    pub nanos: i64,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    pub started_at: Option<DateTime<Utc>>,
    pub closed_at: Option<DateTime<Utc>>,
    /// Since it was saved or a run for it ended, by the database's clock.
    pub quiet_seconds: f64,
}

impl IssueRow {
    pub fn allowance(&self) -> Allowance {
        self.progress
            .allowance
            .clone()
            .unwrap_or_else(|| Allowance::of_issue(&self.name))
    }

    /// The key under which its last turn is in the inbox.
    pub fn turn_key(&self) -> String {
        format!("issue/{}/{}", self.name, self.progress.turn.number)
    }
}

#[derive(sqlx::FromRow)]
struct Stored {
    name: String,
    spec: String,
    filed_by: Option<String>,
    progress: String,
    listed: bool,
    held: bool,
    #[sqlx(flatten)]
    seen: Seen,
}

/// An entry of the log.
#[derive(Clone, Debug, sqlx::FromRow)]
pub struct LogEntry {
    pub id: Uuid,
    pub entity_type: String,
    pub entity: String,
    pub action: String,
    pub actor_type: String,
    pub actor: String,
    pub run: Option<Uuid>,
    #[sqlx(try_from = "JsonText")]
    pub details: Value,
    pub once: Option<String>,
    pub created_at: DateTime<Utc>,
}

/// Which entries of the log to read. The default is all.
#[derive(Clone, Copy, Default)]
pub struct About<'a> {
    /// A kind of object, and its name.
    pub entity: Option<(&'a str, &'a str)>,
    /// Any of these, or with none, any action.
    pub actions: &'a [&'a str],
    /// The `key` in their details.
    pub key: Option<&'a str>,
}

/// The message whose run did something.
#[derive(sqlx::FromRow)]
pub struct Cause {
    pub agent: String,
    pub session_key: String,
    #[sqlx(flatten)]
    pub provenance: Provenance,
    pub announce_to: Option<String>,
    pub project: Option<String>,
    #[sqlx(try_from = "JsonText")]
    pub input: Input,
}

/// A decision on an Approval, as far as that says whether it is in the log.
pub struct Decision {
    pub approval: String,
    /// The `once` of its entry. That of an earlier Approval of this name differs only after the last slash.
    pub key: String,
    /// An entry with no such last part counts too if it is no older than this. With the epoch, that of any earlier
    /// Approval of this name counts.
    pub since: DateTime<Utc>,
}

/// Which Issues to read.
pub enum IssueFilter<'a> {
    Named(&'a [String]),
    /// Those, and all whose resource was last known to exist.
    Listed(&'a [String]),
    /// The 5000 that changed last.
    Recent,
}

/// Writes the events of `$2`, once for each row of `saved`.
macro_rules! log_events {
    () => {
        "insert into activity (id, tenant, entity_type, entity, action, actor_type, actor, run, details, once)
         select (e ->> 0)::uuid, $1, e ->> 1, e ->> 2, e ->> 3, e ->> 4, e ->> 5, (e ->> 6)::uuid, e ->> 7, e ->> 8
         from saved, jsonb_array_elements($2) with ordinality l(e, place) order by place on conflict do nothing"
    };
}

fn packed(events: &[LogEntry]) -> Json<Vec<Value>> {
    let pack = |e: &LogEntry| {
        serde_json::json!([
            e.id,
            e.entity_type,
            e.entity,
            e.action,
            e.actor_type,
            e.actor,
            e.run,
            e.details.to_string(),
            e.once
        ])
    };
    Json(events.iter().map(pack).collect())
}

impl Tenant {
    pub async fn issues(&self, which: IssueFilter<'_>) -> Result<Vec<IssueRow>> {
        macro_rules! select {
            ($which:literal) => {
                concat!(
                    "select i.name, i.spec, i.filed_by, i.progress, i.listed, i.version, i.created_at, i.updated_at, i.started_at, i.closed_at,
                            exists (select from runs h where h.id = i.holder and h.ended_at is null) as held,
                            m.id as message, m.state as message_state, coalesce(c.nanos, 0) as nanos,
                            (select id from runs r where r.message = m.id and r.ended_at is null) as live_run,
                            extract(epoch from now() - greatest(i.updated_at, o.created_at))::float8 as quiet_seconds
                     from issues i
                     left join inbox m on (m.tenant, m.sender, m.dedupe_key) = ($1, $2, i.turn)
                     left join outbox o on o.message = m.id
                     left join counters c on (c.tenant, c.scope, c.period) = ($1, 'issue/' || i.name, 'lifetime')
                     where i.tenant = $1 and ",
                    $which
                )
            };
        }
        let (sql, names) = match which {
            IssueFilter::Named(names) => (select!("i.name = any ($3)"), names),
            IssueFilter::Listed(names) => (select!("(i.listed or i.name = any ($3))"), names),
            IssueFilter::Recent => (
                select!("i.name <> all ($3) order by i.updated_at desc limit 5000"),
                &[][..],
            ),
        };
        let rows: Vec<Stored> = sqlx::query_as(sql)
            .bind(self.id)
            .bind(CADRE)
            .bind(names)
            .fetch_all(&self.pool)
            .await?;
        let read = |Stored {
                        name,
                        spec,
                        filed_by,
                        progress,
                        listed,
                        held,
                        seen,
                    }| {
            let mut progress: Progress = serde_json::from_str(&progress)?;
            progress.holder.take_if(|_| !held);
            Ok(IssueRow {
                name,
                spec: serde_json::from_str(&spec)?,
                filed_by,
                progress,
                listed,
                seen,
            })
        };
        rows.into_iter().map(read).collect()
    }

    /// Saves the row and its events together, unless it has changed since it was read.
    pub async fn save_issue(&self, row: &IssueRow, events: &[LogEntry]) -> Result<bool> {
        let query = sqlx::query_scalar(concat!(
            "with saved as (
                 insert into issues as i (tenant, name, version, spec, filed_by, progress, listed, holder, turn, started_at, closed_at)
                 values ($1, $3, 1, $5, $6, $7, $8, $9::uuid, $10, case when $11 then now() end, case when $12 then now() end)
                 on conflict (tenant, name) do update set version = i.version + 1, spec = $5, filed_by = $6, progress = $7,
                     listed = $8, holder = $9::uuid, turn = $10, updated_at = now(), started_at = coalesce(i.started_at, excluded.started_at),
                     closed_at = case when $12 then coalesce(i.closed_at, now()) end
                 where i.version = $4 returning 1
             ), logged as (",
            log_events!(),
            ") select exists (select from saved)"
        ));
        let query = query
            .bind(self.id)
            .bind(packed(events))
            .bind(&row.name)
            .bind(row.seen.version);
        let query = query
            .bind(serde_json::to_string(&row.spec)?)
            .bind(&row.filed_by)
            .bind(serde_json::to_string(&row.progress)?);
        let query = query
            .bind(row.listed)
            .bind(&row.progress.holder)
            .bind(row.turn_key());
        let phase = row.progress.phase;
        Ok(query
            .bind(phase == IssuePhase::InProgress)
            .bind(is_closed(phase))
            .fetch_one(&self.pool)
            .await?)
    }

    pub async fn log(&self, events: &[LogEntry]) -> Result<()> {
        let query = sqlx::query(concat!("with saved as (select) ", log_events!()));
        query
            .bind(self.id)
            .bind(packed(events))
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    /// Those of the keys that an entry has.
    pub async fn logged(&self, once: &[String]) -> Result<Vec<String>> {
        let query =
            sqlx::query_scalar("select once from activity where tenant = $1 and once = any ($2)");
        Ok(query.bind(self.id).bind(once).fetch_all(&self.pool).await?)
    }

    /// The keys of those that are in the log.
    pub async fn logged_decisions(&self, decisions: &[Decision]) -> Result<Vec<String>> {
        let query = sqlx::query_scalar(
            "select d.key from unnest($2::text[], $3::text[], $4::timestamptz[]) d (approval, key, since),
                regexp_replace(d.key, '/[^/]*$', '') as stem
            where exists (
                select from activity a where (a.tenant, a.entity_type, a.entity) = ($1, 'approval', d.approval)
                and (a.once = d.key or (a.once = stem and a.created_at >= d.since)
                    or (starts_with(a.once, stem || '/') and d.since = 'epoch')))",
        );
        let query = query.bind(self.id).bind(Vec::from_iter(
            decisions.iter().map(|one| one.approval.as_str()),
        ));
        let query = query.bind(Vec::from_iter(decisions.iter().map(|one| one.key.as_str())));
        Ok(query
            .bind(Vec::from_iter(decisions.iter().map(|one| one.since)))
            .fetch_all(&self.pool)
            .await?)
    }

    /// A message, if it is still kept.
    pub async fn cause(&self, message: Uuid) -> Result<Option<Cause>> {
        let query = sqlx::query_as(concat!(
            "select i.agent, i.session_key, i.announce_to, i.project, i.body as input,",
            provenance!(),
            "from inbox i where i.tenant = $1 and i.id = $2"
        ));
        Ok(query
            .bind(self.id)
            .bind(message)
            .fetch_optional(&self.pool)
            .await?)
    }

    /// The message behind the newest entry that has one of these actions, if a run made that and it is still kept.
    pub async fn cause_of(
        &self,
        kind: &str,
        name: &str,
        actions: &[&str],
    ) -> Result<Option<Cause>> {
        let query = sqlx::query_as(concat!(
            "select i.agent, i.session_key, i.announce_to, i.project, i.body as input,",
            provenance!(),
            "from activity a join runs r on r.id = a.run join inbox i on i.id = r.message
             where a.tenant = $1 and i.tenant = $1 and a.entity_type = $2 and a.entity = $3 and a.action = any ($4)
             order by a.seq desc limit 1",
        ));
        Ok(query
            .bind(self.id)
            .bind(kind)
            .bind(name)
            .bind(actions)
            .fetch_optional(&self.pool)
            .await?)
    }

    /// The newest entries first.
    pub async fn events(&self, about: About<'_>, limit: u16) -> Result<Vec<LogEntry>> {
        // Details may hold `\u0000`, which PostgreSQL's JSON functions refuse. Inside a string, these quotes would be escaped.
        let key = about.key.map(|key| format!("\"key\":{}", Value::from(key)));
        let query = sqlx::query_as(
            "select * from activity
             where tenant = $1 and ($2::text is null or (entity_type = $2 and entity = $3))
                 and (cardinality($4::text[]) = 0 or action = any ($4)) and ($5::text is null or strpos(details, $5) > 0)
             order by seq desc limit $6",
        );
        let (kind, name) = about.entity.unzip();
        let query = query
            .bind(self.id)
            .bind(kind)
            .bind(name)
            .bind(about.actions)
            .bind(key);
        Ok(query.bind(i64::from(limit)).fetch_all(&self.pool).await?)
    }
}
