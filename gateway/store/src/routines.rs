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

    /// Returns how many times a person has had the Routine make something.
    pub async fn manual_firings(&self, routine: &str) -> Result<i64> {
        let query = sqlx::query_scalar!(
            "select manual_firings from routines where tenant = $1 and name = $2",
            self.id,
            routine,
        );
        Ok(query.fetch_optional(&self.pool).await?.unwrap_or(0))
    }

    /// Records the manual firing of this number. It leaves the schedule as it is.
    pub async fn note_manual_firing(&self, routine: &str, number: i64) -> Result<()> {
        // No Routine has empty terms, so a row that is made here begins at the leader's next look.
        let query = sqlx::query!(
            "insert into routines as r (tenant, name, terms, seen_until, manual_firings)
             values ($1, $2, '', ledger_now(), $3)
             on conflict (tenant, name) do update
             set manual_firings = greatest(r.manual_firings, $3)",
            self.id,
            routine,
            number,
        );
        query.execute(&self.pool).await?;
        Ok(())
    }

    /// Returns the last of its times for which the Routine made something.
    pub async fn last_fired(&self, routine: &str) -> Result<Option<DateTime<Utc>>> {
        let query = sqlx::query_scalar!(
            "select fired_at from routines where tenant = $1 and name = $2",
            self.id,
            routine,
        );
        Ok(query.fetch_optional(&self.pool).await?.flatten())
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
