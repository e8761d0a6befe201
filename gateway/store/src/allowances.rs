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
    /// Since it was last renewed.
    pub async fn calls_made(&self, allowance: &Allowance) -> Result<i64> {
        let query = sqlx::query_scalar("select calls_made($1, $2)");
        Ok(query
            .bind(self.id)
            .bind(allowance.as_str())
            .fetch_one(&self.pool)
            .await?)
    }

    /// Notes that it met `limit`. Returns a text that is the same until it is renewed or its limit changes.
    pub async fn stop_allowance(
        &self,
        allowance: &Allowance,
        limit: i64,
        awaiting: Option<Awaiting<'_>>,
    ) -> Result<String> {
        let query = sqlx::query_scalar(
            "insert into allowances as a (tenant, name, stopped_at, agent, session_key) values ($1, $2, $3, $4, $5)
            on conflict (tenant, name) do update set stopped_at = $3, agent = $4, session_key = $5
            returning concat_ws('/', name, stopped_at, forgiven)",
        );
        let query = query.bind(self.id).bind(allowance.as_str()).bind(limit);
        let query = query
            .bind(awaiting.as_ref().map(|to| to.agent))
            .bind(awaiting.as_ref().map(|to| to.session_key));
        Ok(query.fetch_one(&self.pool).await?)
    }

    /// Those of them that have stopped their work.
    pub async fn stopped_allowances(&self, allowances: &[Allowance]) -> Result<Vec<Stopped>> {
        let query = sqlx::query_as(
            "select name, stopped_at as limit, concat_ws('/', name, stopped_at, forgiven) as key
            from allowances where tenant = $1 and name = any ($2) and stopped_at is not null",
        );
        let names = Vec::from_iter(allowances.iter().map(Allowance::as_str));
        Ok(query
            .bind(self.id)
            .bind(names)
            .fetch_all(&self.pool)
            .await?)
    }

    /// The newest 5 reports and jobs for this conversation that a stopped allowance has failed, oldest first.
    pub async fn stopped_messages(
        &self,
        agent: &str,
        session_key: &str,
        party: &Party,
    ) -> Result<Vec<String>> {
        let query = sqlx::query_scalar(
            r#"select i.body from inbox i join outbox o on o.message = i.id
               where exists (select from allowances where (tenant, agent, session_key) = ($1, $2, $3) and stopped_at is not null)
                 and (i.tenant, i.agent, i.announce_to, i.audience, i.state) = ($1, $2, $3, $4, 'failed')
                 and i.allowance in (select name from allowances where tenant = $1 and stopped_at is not null)
                 and strpos(o.body, '{"failure":{"code":"CallLimit"') = 1
               order by i.seq desc limit 5"#,
        );
        let query = query
            .bind(self.id)
            .bind(agent)
            .bind(session_key)
            .bind(party.to_string());
        let bodies: Vec<String> = query.fetch_all(&self.pool).await?;
        let text_of = |body: &String| Ok(serde_json::from_str::<Input>(body)?.text);
        bodies.iter().rev().map(text_of).collect()
    }

    /// Starts its count afresh, after a word from a person.
    pub async fn renew_allowance(&self, allowance: &Allowance) -> Result<()> {
        let query = sqlx::query(
            "insert into allowances (tenant, name, forgiven)
            select $1, $2, count(*) from calls where tenant = $1 and allowance = $2 and state <> 'failed'
            on conflict (tenant, name) do update set forgiven = excluded.forgiven, stopped_at = null",
        );
        query
            .bind(self.id)
            .bind(allowance.as_str())
            .execute(&self.pool)
            .await?;
        Ok(())
    }
}

/// An allowance that has stopped its work.
#[derive(sqlx::FromRow)]
pub struct Stopped {
    pub name: String,
    /// The limit that it met.
    pub limit: i64,
    /// The same until it is renewed or its limit changes.
    pub key: String,
}
