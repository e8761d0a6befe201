//! Messages: storing one, reading it back with its reply, and giving up on those that cannot run.

use std::time::Duration;

use cadre_protocol::{Address, Failure, Input, Outcome};
use cadre_rules::{
    allowance::Allowance,
    trust::{Audience, Origin, Party},
};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Result, Tenant, traffic::send_replies};

/// How many messages may wait for one agent.
pub const QUEUE_LIMIT: i64 = 1000;

pub struct Incoming<'a> {
    pub id: Uuid,
    pub agent: &'a str,
    pub session_key: &'a str,
    /// `None` for a message that is a session of its own.
    pub continuation: Option<Continuation<'a>>,
    /// With the party's audience, this gives the sender, who may read the reply.
    pub origin: &'a Origin,
    pub party: &'a Party,
    /// `None` for a message that begins an allowance of its own.
    pub allowance: Option<&'a Allowance>,
    /// Of one sender's messages with the same key, only the first is stored.
    pub dedupe_key: Option<&'a str>,
    /// Whether someone wants the reply piece by piece.
    pub streamed: bool,
    pub input: &'a Input,
    pub attribution: &'a CostAttribution,
    pub handling: Handling<'a>,
}

#[derive(Clone, Copy, Default)]
pub struct Handling<'a> {
    /// Whether it may share a run with its neighbours.
    pub mergeable: bool,
    /// If its session is busy, nothing starts there for this long.
    pub debounce: Option<Duration>,
    /// The session in which its reply is a notice.
    pub announce_to: Option<&'a str>,
    /// The session that spawns this one.
    pub parent: Option<&'a str>,
    /// A model for this message alone.
    pub model: Option<&'a str>,
    /// Whether it is stored even if the queue is full, because nothing would send it again.
    pub is_owed: bool,
    /// Whether it is a person's word, which renews the allowances that stopped and told its session so.
    pub renews_allowances: bool,
}

/// What a message's model calls are booked to.
#[derive(Clone, Debug, Default, sqlx::FromRow)]
pub struct CostAttribution {
    pub project: Option<String>,
    pub issue: Option<String>,
}

/// When the session starts afresh instead of going on.
pub struct Continuation<'a> {
    pub reset: bool,
    pub stale_before: Option<DateTime<Utc>>,
    /// The model of the session, if it does start afresh.
    pub model: Option<&'a str>,
}

#[derive(Debug, PartialEq)]
pub enum Accepted {
    Stored,
    /// The message that has this key already.
    Duplicate(Uuid),
    QueueFull,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, sqlx::Type, strum::IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum MessageState {
    Queued,
    Running,
    Answered,
    /// It failed in a way that another run would not mend.
    Failed,
    /// It was given up on, after its last attempt or too long a wait.
    Dead,
}

/// A message, as its sender may see it.
pub struct Stored {
    pub agent: String,
    pub state: MessageState,
    pub received_at: DateTime<Utc>,
    pub project: Option<String>,
    pub outcome: Option<Outcome>,
    /// The message whose reply it shares.
    pub merged_into: Option<Uuid>,
}

/// A message without its text or its reply.
#[derive(Debug, Serialize, sqlx::FromRow)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub id: Uuid,
    pub agent: String,
    pub sender: String,
    pub state: MessageState,
    pub runs: i64,
    pub received_at: DateTime<Utc>,
    #[serde(skip)]
    body: Option<String>,
    #[sqlx(skip)]
    pub failure: Option<Failure>,
}

impl Tenant {
    /// Stores the message and settles which session it belongs to, in one commit.
    pub async fn accept(&self, message: &Incoming<'_>) -> Result<Accepted> {
        match self.try_accept(message).await {
            // Its twin committed while this statement ran.
            Err(error) if error.is_duplicate() => self.try_accept(message).await,
            other => other,
        }
    }

    async fn try_accept(&self, message: &Incoming<'_>) -> Result<Accepted> {
        let continuation = message.continuation.as_ref();
        let address = message
            .input
            .address
            .as_ref()
            .filter(|_| message.input.relay.is_none());
        let (prior, stored): (Option<Uuid>, bool) = sqlx::query_as(
            "with prior as (
                 select id from inbox where tenant = $1 and sender = $5 and dedupe_key = $6
             ), room as (
                 select where not exists (select from prior) and ($29 or $13 > (
                    select count(*) from inbox where tenant = $1 and agent = $3 and state in ('queued', 'running')) and $25 > (
                    select coalesce(sum(octet_length(body)), 0) from inbox where tenant = $1 and state in ('queued', 'running')))
            ), renewed as (
                update allowances set forgiven = forgiven + calls_made($1, name), stopped_at = null
                where $30 and (tenant, agent, session_key) = ($1, $3, $4) and stopped_at is not null and exists (select from room)
            ), session as (
                insert into sessions as s (tenant, agent, key, id, model, last_used, shared, parent, audience)
                select $1, $3, $4, $2, $12, now(), $21, $19, $27 from room where $9
                 on conflict (tenant, agent, key) do update set
                     id = case when $10 or s.last_used < $11 then excluded.id else s.id end,
                     model = case when $10 or s.last_used < $11 then excluded.model else s.model end,
                     shared = case when $32 then s.shared else $21 end, audience = case when $32 then s.audience else $27 end,
                    last_used = now()
                 returning id, model
             ), stored as (
                 insert into inbox (id, tenant, agent, session_key, session_id, model, sender, dedupe_key, streamed, body, project, issue,
                                    mergeable, announce_to, channel, lane, address, origin, audience, allowance, owes_report, not_before)
                 select $2, $1, $3, $4, coalesce((select id from session), $2), coalesce($20, (select model from session)), $5, $6, $7, $8, $14, $15,
                     $16, $18, $22, $23, $24, $26, $27, $28, $31, case when $17::interval is not null then (select now() + $17 from inbox
                         where tenant = $1 and agent = $3 and session_key = $4 and state in ('queued', 'running') limit 1) end
                 from room returning id
             )
             select (select id from prior), exists (select from stored)",
        )
        .bind(self.id)
        .bind(message.id)
        .bind(message.agent)
        .bind(message.session_key)
        .bind(message.origin.sender(message.party.audience()))
        .bind(message.dedupe_key)
        .bind(message.streamed)
        .bind(serde_json::to_string(message.input)?)
        .bind(continuation.is_some())
        .bind(continuation.is_some_and(|c| c.reset))
        .bind(continuation.and_then(|c| c.stale_before))
        .bind(continuation.and_then(|c| c.model))
        .bind(QUEUE_LIMIT)
        .bind(&message.attribution.project)
        .bind(&message.attribution.issue)
        .bind(message.handling.mergeable)
        .bind(message.handling.debounce)
        .bind(message.handling.announce_to)
        .bind(message.handling.parent)
        .bind(message.handling.model)
        .bind(!message.party.is_owner())
        .bind(address.map(|address| &address.channel))
        .bind(address.map(Address::lane))
        .bind(address.map(serde_json::to_string).transpose()?)
        .bind(self.inbox_bytes())
        .bind(serde_json::to_string(message.origin)?)
        .bind(message.party.to_string())
        .bind(message.allowance.map(Allowance::as_str))
        .bind(message.handling.is_owed)
        .bind(message.handling.renews_allowances)
        .bind(message.input.relay.is_some().then_some(true))
        // What an agent sends does not change whose session it is.
        .bind(matches!(message.origin, Origin::Agent(_)))
        .fetch_one(&self.pool)
        .await?;
        Ok(match prior {
            Some(id) => Accepted::Duplicate(id),
            None if stored => Accepted::Stored,
            None => Accepted::QueueFull,
        })
    }

    /// The sender's message that has this key.
    pub async fn find_message(
        &self,
        sender: &str,
        dedupe_key: Option<&str>,
    ) -> Result<Option<Uuid>> {
        let query = sqlx::query_scalar(
            "select id from inbox where tenant = $1 and sender = $2 and dedupe_key = $3",
        );
        Ok(query
            .bind(self.id)
            .bind(sender)
            .bind(dedupe_key)
            .fetch_optional(&self.pool)
            .await?)
    }

    /// The `sender` of the last message that a listed or paired person wrote in this direct chat.
    pub async fn last_writer(&self, channel: &str, lane: &str) -> Result<Option<String>> {
        let query = sqlx::query_scalar(
            "select sender from inbox where tenant = $1 and channel = $2 and lane = $3 and sender like 'peer:%'
             order by seq desc limit 1",
        );
        Ok(query
            .bind(self.id)
            .bind(channel)
            .bind(lane)
            .fetch_optional(&self.pool)
            .await?)
    }

    /// The audience of this sender's last message. The inner `None` is a message that was stored with none.
    pub async fn last_audience(&self, sender: &str) -> Result<Option<Option<Audience>>> {
        let query = sqlx::query_scalar(
            "select audience from inbox where tenant = $1 and sender = $2 and dedupe_key is not null order by seq desc limit 1",
        );
        let party: Option<Option<String>> = query
            .bind(self.id)
            .bind(sender)
            .fetch_optional(&self.pool)
            .await?;
        Ok(party.map(|party| party.map(|party| Party::parse(&party).audience())))
    }

    pub async fn message(&self, id: Uuid, sender: &str) -> Result<Option<Stored>> {
        let query = sqlx::query_as(
            "select i.agent, h.state, i.received_at, i.project, o.body, i.merged_into
             from inbox i join inbox h on h.id = coalesce(i.merged_into, i.id) left join outbox o on o.message = h.id
             where i.id = $2 and i.tenant = $1 and i.sender = $3",
        );
        let row = query
            .bind(self.id)
            .bind(id)
            .bind(sender)
            .fetch_optional(&self.pool)
            .await?;
        let Some((agent, state, received_at, project, body, merged_into)) = row else {
            return Ok(None);
        };
        Ok(Some(Stored {
            agent,
            state,
            received_at,
            project,
            outcome: outcome(body)?,
            merged_into,
        }))
    }

    /// For a message whose id the caller was given when it sent it.
    pub async fn outcome(&self, message: Uuid) -> Result<Option<Outcome>> {
        let query =
            sqlx::query_scalar("select body from outbox where tenant = $1 and message = $2");
        outcome(
            query
                .bind(self.id)
                .bind(message)
                .fetch_optional(&self.pool)
                .await?,
        )
    }

    /// The newest messages first.
    pub async fn messages(
        &self,
        agent: Option<&str>,
        state: Option<MessageState>,
        limit: u16,
    ) -> Result<Vec<Summary>> {
        let query = sqlx::query_as(
            "select i.id, i.agent, i.sender, h.state, i.received_at, o.body,
                    (select count(*) from runs r where r.message = h.id) as runs
             from inbox i join inbox h on h.id = coalesce(i.merged_into, i.id)
             left join outbox o on o.message = h.id and h.state <> 'answered'
             where i.tenant = $1 and ($2::text is null or i.agent = $2) and ($3::text is null or h.state = $3)
             order by i.seq desc limit $4",
        );
        let query = query
            .bind(self.id)
            .bind(agent)
            .bind(state)
            .bind(i64::from(limit));
        let mut summaries: Vec<Summary> = query.fetch_all(&self.pool).await?;
        for summary in &mut summaries {
            if let Some(Outcome::Failure(failure)) = outcome(summary.body.take())? {
                summary.failure = Some(failure);
            }
        }
        Ok(summaries)
    }

    /// Fails a message that waits and is no longer wanted.
    pub async fn withdraw(&self, message: Uuid, why: Failure) -> Result<()> {
        let query = sqlx::query(concat!(
            "with failed as (
                 update inbox set state = 'failed' where tenant = $1 and id = $2 and state = 'queued' returning id
             ), replied as (
                 insert into outbox (message, tenant, body) select id, $1, $3 from failed returning message, body
             )",
            send_replies!(),
        ));
        query
            .bind(self.id)
            .bind(message)
            .bind(serde_json::to_string(&Outcome::Failure(why))?)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    /// Removes a settled message, whose body is of no further use.
    pub async fn forget(&self, message: Uuid) -> Result<()> {
        let query = sqlx::query(
            "delete from inbox where tenant = $1 and id = $2 and state not in ('queued', 'running')",
        );
        query
            .bind(self.id)
            .bind(message)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    /// Dead-letters the agent's messages that have waited for `age`, and says which.
    pub async fn abandon(&self, agent: &str, age: Duration, why: Failure) -> Result<Vec<Uuid>> {
        let query = sqlx::query_scalar(concat!(
            "with dead as (
                 update inbox set state = 'dead'
                 where tenant = $1 and agent = $2 and state = 'queued' and received_at <= now() - $3 returning id
             ), replied as (
                 insert into outbox (message, tenant, body) select id, $1, $4 from dead returning message, body
             ), sent as (",
            send_replies!(),
            ") select message from replied",
        ));
        let body = serde_json::to_string(&Outcome::Failure(why))?;
        Ok(query
            .bind(self.id)
            .bind(agent)
            .bind(age)
            .bind(body)
            .fetch_all(&self.pool)
            .await?)
    }
}

pub(crate) fn outcome(body: Option<String>) -> Result<Option<Outcome>> {
    Ok(body.as_deref().map(serde_json::from_str).transpose()?)
}
