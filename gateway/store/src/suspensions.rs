//! Messages that wait for a time or for an action, and requests to cancel a message. Both are stored, so they
//! survive any crash.

use cadre_protocol::{Failure, Outcome};
use uuid::Uuid;

use crate::{AgentLease, Result, Store, Tenant, replies::sending_replies};

/// An agent that has a message to go on with.
pub struct Resumed {
    pub namespace: String,
    pub agent: String,
}

impl Store {
    /// Ends the suspensions whose time has come, or whose action no longer waits. A later message
    /// in the session ends a wait for an action too, since it would be held up for days.
    pub async fn resume_due(&self) -> Result<Vec<Resumed>> {
        let query = sqlx::query_as!(
            Resumed,
            "with due as (
                 select id from inbox i
                 where resume_at is not null and (resume_at <= now() or awaits_action and (
                     state <> 'queued'
                     or not exists (
                         select from held_actions h
                         where h.message = i.id and h.is_awaited
                             and h.state <> 'ended' and h.state <> 'granted')
                     or exists (
                         select from inbox later
                         where (later.tenant, later.agent, later.session_key) = (i.tenant, i.agent, i.session_key)
                             and later.state = 'queued' and later.seq > i.seq)))
             ), resumed as (
                 update inbox set resume_at = null, awaits_action = false,
                     not_before = case when awaits_action then now() else not_before end
                 where id = any (array(select id from due)) and resume_at is not null
                 returning id, tenant, agent
             ), released as (
                 update held_actions set is_awaited = false
                 where message in (select id from resumed) and state <> 'ended'
             )
             select distinct t.namespace, r.agent from resumed r join tenants t on t.id = r.tenant",
        );
        Ok(query.fetch_all(&self.pool).await?)
    }
}

impl Tenant {
    /// Returns the message's run, if one is in progress.
    pub async fn run_in_progress(&self, message: Uuid) -> Result<Option<Uuid>> {
        let query = sqlx::query_scalar!(
            "select id from runs where tenant = $1 and message = $2 and ended_at is null",
            self.id,
            message,
        );
        Ok(query.fetch_optional(&self.pool).await?)
    }

    /// Fails a message that waits. One that is running is marked, so that it never runs again.
    pub async fn cancel(&self, message: Uuid, why: Failure) -> Result<()> {
        let query = sending_replies!(query!(
            "with marked as (
                 update inbox set cancellation = $3,
                     state = case when state = 'queued' then 'failed' else state end
                 where tenant = $1 and id = $2 and state in ('queued', 'running')
                 returning id, state
             ), replied as (
                 insert into outbox (message, tenant, body)
                 select id, $1, $3 from marked where state = 'failed' returning message, body
             )" + SENT
                + "select from replied",
            self.id,
            message,
            serde_json::to_string(&Outcome::Failure(why))?,
        ));
        query.execute(&self.pool).await?;
        Ok(())
    }

    /// Returns whether a model has answered any call of this run.
    pub async fn was_answered(&self, run: Uuid) -> Result<bool> {
        let query = sqlx::query_scalar!(
            r#"select exists (
                   select from calls
                   where tenant = $1 and run = $2 and state in ('metered', 'estimated', 'overran')
               ) as "answered!""#,
            self.id,
            run,
        );
        Ok(query.fetch_one(&self.pool).await?)
    }
}

impl AgentLease {
    /// Returns the agent's runs in progress whose message is cancelled.
    pub async fn cancelled_runs(&self) -> Result<Vec<Uuid>> {
        let query = sqlx::query_scalar!(
            "select r.id from inbox i join runs r on r.message = i.id and r.ended_at is null
             where i.tenant = $1 and i.agent = $2 and i.state = 'running'
                 and i.cancellation is not null",
            self.tenant.id,
            self.agent,
        );
        Ok(query.fetch_all(&self.tenant.pool).await?)
    }
}
