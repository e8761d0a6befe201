//! What the host does with whole tenants: counting, binding, moving and deleting their rows.

use cadre_rules::trust::CADRE;
use chrono::{DateTime, NaiveDate, Utc};
use futures::{Stream, TryStreamExt};
use serde::Serialize;
use sqlx::{AssertSqlSafe, Executor, Row};

use crate::{Counts, Result, Store, costs::sums};

/// Each table that has a tenant's rows, after those that it refers to.
pub const TABLES: [&str; 17] = [
    "agents",
    "sessions",
    "inbox",
    "runs",
    "outbox",
    "calls",
    "counters",
    "refusals",
    "grants",
    "issues",
    "activity",
    "routines",
    "accounts",
    "traffic",
    "pairings",
    "media",
    "allowances",
];
/// How many old messages go in one statement.
const BATCH: u64 = 2000;

/// One tenant's rows, and the namespace that they were last bound to.
#[derive(Serialize, sqlx::FromRow)]
#[serde(rename_all = "camelCase")]
pub struct TenantSummary {
    pub id: i64,
    pub namespace: String,
    #[serde(skip)]
    pub namespace_uid: String,
    pub created_at: DateTime<Utc>,
    pub last_message_at: Option<DateTime<Utc>>,
    /// All that it has ever spent.
    pub nanodollars: i64,
}

/// One tenant's settled calls to one model, on the keys of one payer.
#[derive(Serialize, sqlx::FromRow)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub namespace: String,
    pub tenant: i64,
    pub model: String,
    /// `host` or `tenant`.
    pub payer: String,
    pub calls: i64,
    pub estimated: i64,
    pub unpriced: i64,
    #[serde(flatten)]
    #[sqlx(flatten)]
    pub counts: Counts,
}

impl Store {
    pub async fn tenant_summaries(&self) -> Result<Vec<TenantSummary>> {
        let query = sqlx::query_as(
            "select t.*, (select received_at from inbox where tenant = t.id order by seq desc limit 1) as last_message_at,
                 coalesce((select nanos from counters c where (c.tenant, scope, period) = (t.id, 'company', 'lifetime')), 0) as nanodollars
             from tenants t order by namespace, id",
        );
        Ok(query.fetch_all(&self.pool).await?)
    }

    /// In the month that begins on `first`, else in this one. With no `tenant`, of all.
    pub async fn usage(&self, tenant: Option<i64>, first: Option<NaiveDate>) -> Result<Vec<Usage>> {
        let query = sqlx::query_as(concat!(
            "select t.namespace, t.id as tenant, provider || '/' || model as model,
                    case when 'host' = any (scopes) then 'host' else 'tenant' end as payer, ",
            sums!(),
            "from (select coalesce($2::date, date_trunc('month', ledger_today()::timestamp)::date) as first) m, tenants t
             join calls c on c.tenant = t.id
             where ($1::bigint is null or t.id = $1) and day >= m.first and day < (m.first + interval '1 month')::date
                 and state not in ('open', 'failed')
             group by 1, 2, 3, 4 order by 1, 2, 3, 4"
        ));
        Ok(query.bind(tenant).bind(first).fetch_all(&self.pool).await?)
    }

    /// A tenant with no rows, which is no namespace's yet.
    pub async fn unbound_tenant(&self, namespace: &str) -> Result<i64> {
        let query = sqlx::query_scalar(
            "insert into tenants (namespace_uid, namespace) values ('unbound ' || gen_random_uuid(), $1) returning id",
        );
        Ok(query.bind(namespace).fetch_one(&self.pool).await?)
    }

    /// Gives the namespace these rows. Those that it had are kept, as no namespace's.
    pub async fn adopt(&self, tenant: i64, namespace: &str, uid: &str) -> Result<()> {
        let mut change = self.pool.begin().await?;
        let unbind = sqlx::query(
            "update tenants set namespace_uid = 'unbound ' || gen_random_uuid() where namespace_uid = $1",
        );
        unbind.bind(uid).execute(&mut *change).await?;
        let bind =
            sqlx::query("update tenants set namespace_uid = $1, namespace = $2 where id = $3");
        bind.bind(uid)
            .bind(namespace)
            .bind(tenant)
            .execute(&mut *change)
            .await?;
        Ok(change.commit().await?)
    }

    /// If it is cut short, it can be run again.
    pub async fn purge(&self, tenant: i64) -> Result<()> {
        for table in TABLES.iter().rev() {
            sqlx::query(AssertSqlSafe(format!(
                "delete from {table} where tenant = $1"
            )))
            .bind(tenant)
            .execute(&self.pool)
            .await?;
        }
        sqlx::query("delete from tenants where id = $1")
            .bind(tenant)
            .execute(&self.pool)
            .await?;
        self.bound.lock().remove(&tenant);
        Ok(())
    }

    /// Each row as a line of JSON, `[TABLE, ROW]`, all as they were at one moment.
    pub fn export(&self, tenant: i64) -> impl Stream<Item = Result<String>> + use<> {
        let select = |(place, table): (usize, &&str)| {
            let seq = if ["inbox", "activity", "traffic"].contains(table) {
                "seq"
            } else {
                "0"
            };
            format!(
                "select jsonb_build_array('{table}', to_jsonb(r) - 'tenant' - 'seq')::text || chr(10), {place}, {seq}
                 from {table} r where tenant = $1"
            )
        };
        let sql = Vec::from_iter(TABLES.iter().enumerate().map(select)).join(" union all ")
            + " order by 2, 3";
        let rows = self
            .pool
            .fetch(sqlx::query(AssertSqlSafe(sql)).bind(tenant));
        rows.and_then(async |row| row.try_get(0)).err_into()
    }

    /// `rows` are some that [`Self::export`] gave for one of [`TABLES`]. A column that they lack gets its default.
    pub async fn import(
        &self,
        tenant: i64,
        table: &'static str,
        rows: &[serde_json::Value],
    ) -> Result<()> {
        let known = sqlx::query_scalar(
            "select column_name::text from information_schema.columns
             where table_schema = current_schema() and table_name = $1 and is_identity = 'NO' and column_name <> 'tenant'",
        );
        let mut columns: Vec<String> = known.bind(table).fetch_all(&self.pool).await?;
        columns.retain(|column| rows.iter().any(|row| row.get(column).is_some()));
        // A replica of this installation may have the name of one that held them there.
        let value = |column: &String| {
            if column == "lease" {
                "'imported ' || lease".into()
            } else {
                format!("\"{column}\"")
            }
        };
        let names = columns.join("\", \"");
        let values = Vec::from_iter(columns.iter().map(value)).join(", ");
        let sql = format!(
            "insert into {table} (tenant, \"{names}\") select $1, {values} from jsonb_populate_recordset(null::{table}, $2::jsonb)"
        );
        sqlx::query(AssertSqlSafe(sql))
            .bind(tenant)
            .bind(serde_json::to_string(rows)?)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    /// Deletes the settled messages that are older, with their runs and replies. One of Cadre's own is also
    /// what keeps it from being sent again, so that stays until its Issue is closed or gone. An idle session goes with
    /// its last message.
    pub async fn retain(&self, days: i32) -> Result<()> {
        let sql = "delete from inbox where id = any (array(
                       select id from inbox i where received_at < now() - make_interval(days => $1) and state not in ('queued', 'running')
                           and owes_report is not true and (sender <> $2 or dedupe_key is null or (issue is not null and not exists (
                               select from issues s where (s.tenant, s.name) = (i.tenant, i.issue) and listed and closed_at is null)))
                           and not exists (select from inbox h where h.id = i.merged_into and h.state in ('queued', 'running'))
                       limit $3))";
        while sqlx::query(sql)
            .bind(days)
            .bind(CADRE)
            .bind(BATCH as i64)
            .execute(&self.pool)
            .await?
            .rows_affected()
            == BATCH
        {}
        let idle = sqlx::query(
            "delete from sessions s where last_used < now() - make_interval(days => $1)
            and not exists (select from inbox i where (i.tenant, i.session_id) = (s.tenant, s.id))",
        );
        idle.bind(days).execute(&self.pool).await?;
        Ok(())
    }
}
