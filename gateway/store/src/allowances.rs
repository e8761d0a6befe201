//! Allowances of model calls: how far they are used, and which have stopped their work.

use cadre_protocol::Input;
use cadre_rules::{allowance::Allowance, trust::Party};

use crate::{Result, Tenant};

/// The conversation whose next message renews an allowance.
pub struct Awaiting<'a> {
    pub agent: &'a str,
    pub session_key: &'a str,
}

impl Tenant {
    /// Counts the allowance's calls since it was last renewed.
    pub async fn calls_made(&self, allowance: &Allowance) -> Result<i64> {
        let query = sqlx::query_scalar!(
            r#"select calls_made($1, $2) as "calls!""#,
            self.id,
            allowance.as_str()
        );
        Ok(query.fetch_one(&self.pool).await?)
    }

    /// Records that the allowance reached `limit`. Returns a key that stays the same until the
    /// allowance is renewed or its limit changes.
    pub async fn stop_allowance(
        &self,
        allowance: &Allowance,
        limit: i64,
        awaiting: Option<Awaiting<'_>>,
    ) -> Result<String> {
        let query = sqlx::query_scalar!(
            r#"insert into allowances as a (tenant, name, stopped_at, agent, session_key)
               values ($1, $2, $3, $4, $5)
               on conflict (tenant, name) do update
               set stopped_at = $3, agent = $4, session_key = $5
               returning concat_ws('/', name, stopped_at, forgiven) as "key!""#,
            self.id,
            allowance.as_str(),
            limit,
            awaiting.as_ref().map(|to| to.agent),
            awaiting.as_ref().map(|to| to.session_key),
        );
        Ok(query.fetch_one(&self.pool).await?)
    }

    /// Returns those of `allowances` that have stopped their work.
    pub async fn stopped_allowances(&self, allowances: &[Allowance]) -> Result<Vec<Stopped>> {
        let names = Vec::from_iter(allowances.iter().map(Allowance::as_str));
        let query = sqlx::query_as!(
            Stopped,
            r#"select name, stopped_at as "limit!",
                   concat_ws('/', name, stopped_at, forgiven) as "key!"
               from allowances where tenant = $1 and name = any ($2) and stopped_at is not null"#,
            self.id,
            names as _,
        );
        Ok(query.fetch_all(&self.pool).await?)
    }

    /// Returns the texts of the newest 5 reports and jobs for this conversation that failed because
    /// their allowance had stopped. The oldest comes first.
    pub async fn stopped_messages(
        &self,
        agent: &str,
        session_key: &str,
        party: &Party,
    ) -> Result<Vec<String>> {
        let query = sqlx::query_scalar!(
            r#"select i.body from inbox i join outbox o on o.message = i.id
               where exists (
                       select from allowances
                       where (tenant, agent, session_key) = ($1, $2, $3) and stopped_at is not null)
                   and (i.tenant, i.agent, i.announce_to, i.audience, i.state)
                       = ($1, $2, $3, $4, 'failed')
                   and i.allowance in (
                       select name from allowances where tenant = $1 and stopped_at is not null)
                   and strpos(o.body, '{"failure":{"code":"CallLimit"') = 1
               order by i.seq desc limit 5"#,
            self.id,
            agent,
            session_key,
            party.to_string(),
        );
        let bodies = query.fetch_all(&self.pool).await?;
        let text_of = |body: &String| Ok(serde_json::from_str::<Input>(body)?.text);
        bodies.iter().rev().map(text_of).collect()
    }

    /// Starts the allowance's count afresh, after a message from a person.
    pub async fn renew_allowance(&self, allowance: &Allowance) -> Result<()> {
        let query = sqlx::query!(
            "insert into allowances (tenant, name, forgiven)
             select $1, $2, count(*) from calls
             where tenant = $1 and allowance = $2 and state <> 'failed'
             on conflict (tenant, name) do update
             set forgiven = excluded.forgiven, stopped_at = null",
            self.id,
            allowance.as_str(),
        );
        query.execute(&self.pool).await?;
        Ok(())
    }
}

/// An allowance that has stopped its work.
pub struct Stopped {
    pub name: String,
    /// This is the limit that it reached.
    pub limit: i64,
    /// This stays the same until the allowance is renewed or its limit changes.
    pub key: String,
}
