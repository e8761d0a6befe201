//! How far each Routine has been dealt with.

use chrono::{DateTime, Utc};

use crate::{Result, Tenant};

pub struct RoutineRow {
    pub name: String,
    pub seen_until: DateTime<Utc>,
    pub fired_at: Option<DateTime<Utc>>,
    /// This is the time by the ledger's clock.
    pub now: DateTime<Utc>,
}

impl Tenant {
    /// Returns a row for each name. A Routine that is new, or whose terms have changed, begins now.
    pub async fn routines(&self, names: &[String], terms: &[String]) -> Result<Vec<RoutineRow>> {
        // A Routine without a row counts as changed, so `seen_until` is never null.
        let query = sqlx::query_as!(
            RoutineRow,
            r#"with given as (
                   select n.name, n.terms, r.seen_until, r.fired_at,
                       r.terms is distinct from n.terms as changed
                   from unnest($2::text[], $3::text[]) n(name, terms)
                   left join routines r on (r.tenant, r.name) = ($1, n.name)
               ), begun as (
                   insert into routines (tenant, name, terms, seen_until)
                   select $1, name, terms, ledger_now() from given where changed
                   on conflict (tenant, name) do update
                   set terms = excluded.terms, seen_until = excluded.seen_until
               )
               select name as "name!",
                   case when changed then ledger_now() else seen_until end as "seen_until!",
                   fired_at, ledger_now() as "now!"
               from given"#,
            self.id,
            names,
            terms,
        );
        Ok(query.fetch_all(&self.pool).await?)
    }

    pub async fn save_routine(&self, row: &RoutineRow) -> Result<()> {
        let query = sqlx::query!(
            "update routines
             set seen_until = greatest(seen_until, $3), fired_at = greatest(fired_at, $4)
             where tenant = $1 and name = $2",
            self.id,
            row.name,
            row.seen_until,
            row.fired_at,
        );
        query.execute(&self.pool).await?;
        Ok(())
    }
}
