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

use crate::{Result, Tenant, replies::sending_replies};

/// This many messages may wait for one agent.
pub const QUEUE_LIMIT: i64 = 1000;

pub struct Incoming<'a> {
    pub id: Uuid,
    pub agent: &'a str,
    pub session_key: &'a str,
    /// This is `None` for a message that is a session of its own.
    pub continuation: Option<Continuation<'a>>,
    /// With the party's audience, this gives the sender, who may read the reply.
    pub origin: &'a Origin,
    pub party: &'a Party,
    /// This is `None` for a message that begins an allowance of its own.
    pub allowance: Option<&'a Allowance>,
    /// Of one sender's messages with the same key, only the first is stored.
    pub dedupe_key: Option<&'a str>,
    /// This is true if someone wants the reply piece by piece.
    pub streamed: bool,
    pub input: &'a Input,
    pub attribution: &'a CostAttribution,
    pub handling: Handling<'a>,
}

#[derive(Clone, Copy, Default)]
pub struct Handling<'a> {
    /// If true, the message may share a run with its neighbours.
    pub mergeable: bool,
    /// If the message's session is busy, nothing starts there for this long.
    pub debounce: Option<Duration>,
    /// The reply becomes a notice in the session with this key.
    pub announce_to: Option<&'a str>,
    /// This is the session that spawns the message's own.
    pub parent: Option<&'a str>,
    /// This model is used for this message alone.
    pub model: Option<&'a str>,
    /// If true, the message is stored even if the queue is full, since nothing would send it again.
    pub is_owed: bool,
    /// This is true if a person wrote the message. It then renews the allowances that have stopped
    /// and told its session so.
    pub renews_allowances: bool,
}

/// The project and Issue to which a message's model calls are charged.
#[derive(Clone, Debug, Default)]
pub struct CostAttribution {
    pub project: Option<String>,
    pub issue: Option<String>,
}

/// Says when the session starts afresh instead of going on.
pub struct Continuation<'a> {
    pub reset: bool,
    pub stale_before: Option<DateTime<Utc>>,
    /// The session gets this model if it does start afresh.
    pub model: Option<&'a str>,
}

#[derive(Debug, PartialEq)]
pub enum Accepted {
    Stored,
    /// The message with this id has the same dedupe key already.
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
    /// This is the message whose reply it shares.
    pub merged_into: Option<Uuid>,
    /// It is suspended until an action has ended.
    pub awaits_action: bool,
}

/// A message without its text or its reply.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub id: Uuid,
    pub agent: String,
    pub sender: String,
    pub state: MessageState,
    pub runs: i64,
    pub received_at: DateTime<Utc>,
    pub failure: Option<Failure>,
}

impl Tenant {
    /// Stores the message and settles which session it belongs to, in one commit.
    pub async fn accept(&self, message: &Incoming<'_>) -> Result<Accepted> {
        match self.try_accept(message).await {
            // A message with the same key committed while this statement ran.
            Err(error) if error.is_duplicate() => self.try_accept(message).await,
            other => other,
        }
    }

    async fn try_accept(&self, message: &Incoming<'_>) -> Result<Accepted> {
        let handling = message.handling;
        let sender = message.origin.sender(message.party.audience());
        let body = serde_json::to_string(message.input)?;
        let origin = serde_json::to_string(message.origin)?;
        let allowance = message.allowance.map(Allowance::as_str);

        let continuation = message.continuation.as_ref();
        let resets_session = continuation.is_some_and(|it| it.reset);
        let stale_before = continuation.and_then(|it| it.stale_before);
        let session_model = continuation.and_then(|it| it.model);
        let is_shared = !message.party.is_owner();
        // What an agent sends does not change whose session it is.
        let keeps_audience = matches!(message.origin, Origin::Agent(_));

        // A relayed message's outcome goes to the session that is owed it, and not to a chat.
        let (address, owes_report) = match message.input.relay {
            Some(_) => (None, Some(true)),
            None => (message.input.address.as_ref(), None),
        };
        let channel = address.map(|address| address.channel.as_str());
        let lane = address.map(Address::lane);
        let address = address.map(serde_json::to_string).transpose()?;

        // `room` has a row if the message is new and fits the queue. Nothing is written without it.
        let query = sqlx::query!(
            r#"with prior as (
                   select id from inbox where tenant = $1 and sender = $5 and dedupe_key = $6
               ), room as (
                   select where not exists (select from prior) and ($29 or
                       $13 > (select count(*) from inbox
                              where tenant = $1 and agent = $3 and state in ('queued', 'running'))
                       and $25 > (select coalesce(sum(octet_length(body)), 0) from inbox
                                  where tenant = $1 and state in ('queued', 'running')))
               ), renewed as (
                   update allowances
                   set forgiven = forgiven + calls_made($1, name), stopped_at = null
                   where $30 and (tenant, agent, session_key) = ($1, $3, $4)
                       and stopped_at is not null and exists (select from room)
               ), session as (
                   insert into sessions as s
                       (tenant, agent, key, id, model, last_used, shared, parent, audience)
                   select $1, $3, $4, $2, $12, now(), $21, $19, $27 from room where $9
                   on conflict (tenant, agent, key) do update set
                       id = case when $10 or s.last_used < $11 then excluded.id else s.id end,
                       model = case when $10 or s.last_used < $11
                           then excluded.model else s.model end,
                       shared = case when $32 then s.shared else $21 end,
                       audience = case when $32 then s.audience else $27 end,
                       last_used = now()
                   returning id, model
               ), stored as (
                   insert into inbox (
                       id, tenant, agent, session_key,
                       session_id,
                       model,
                       sender, dedupe_key, streamed, body,
                       project, issue, mergeable, announce_to,
                       channel, lane, address,
                       origin, audience, allowance, owes_report,
                       is_transfer, not_before)
                   select
                       $2, $1, $3, $4,
                       coalesce((select id from session), $2),
                       coalesce($20, (select model from session)),
                       $5, $6, $7, $8,
                       $14, $15, $16, $18,
                       $22, $23, $24,
                       $26, $27, $28, $31,
                       $33, case when $17::interval is not null then (
                           select now() + $17 from inbox
                           where tenant = $1 and agent = $3 and session_key = $4
                               and state in ('queued', 'running') limit 1) end
                   from room returning id
               )
               select (select id from prior) as prior, exists (select from stored) as "stored!""#,
            self.id,                     // $1
            message.id,                  // $2
            message.agent,               // $3
            message.session_key,         // $4
            sender,                      // $5
            message.dedupe_key,          // $6
            message.streamed,            // $7
            body,                        // $8
            continuation.is_some(),      // $9
            resets_session,              // $10
            stale_before,                // $11
            session_model,               // $12
            QUEUE_LIMIT,                 // $13
            message.attribution.project, // $14
            message.attribution.issue,   // $15
            handling.mergeable,          // $16
            handling.debounce as _,      // $17
            handling.announce_to,        // $18
            handling.parent,             // $19
            handling.model,              // $20
            is_shared,                   // $21
            channel,                     // $22
            lane,                        // $23
            address,                     // $24
            self.inbox_bytes(),          // $25
            origin,                      // $26
            message.party.to_string(),   // $27
            allowance,                   // $28
            handling.is_owed,            // $29
            handling.renews_allowances,  // $30
            owes_report,                 // $31
            keeps_audience,              // $32
            message.input.is_transfer(), // $33
        );
        let row = query.fetch_one(&self.pool).await?;
        Ok(match row.prior {
            Some(id) => Accepted::Duplicate(id),
            None if row.stored => Accepted::Stored,
            None => Accepted::QueueFull,
        })
    }

    /// Returns the id of the sender's message that has this key.
    pub async fn find_message(
        &self,
        sender: &str,
        dedupe_key: Option<&str>,
    ) -> Result<Option<Uuid>> {
        let query = sqlx::query_scalar!(
            "select id from inbox where tenant = $1 and sender = $2 and dedupe_key = $3",
            self.id,
            sender,
            dedupe_key
        );
        Ok(query.fetch_optional(&self.pool).await?)
    }

    /// Returns the `sender` of the last message that a listed or paired person wrote in this direct
    /// chat.
    pub async fn last_writer(&self, channel: &str, lane: &str) -> Result<Option<String>> {
        let query = sqlx::query_scalar!(
            "select sender from inbox
             where tenant = $1 and channel = $2 and lane = $3 and sender like 'peer:%'
             order by seq desc limit 1",
            self.id,
            channel,
            lane,
        );
        Ok(query.fetch_optional(&self.pool).await?)
    }

    /// Returns the audience of this sender's last message. The inner `None` means that the message
    /// was stored without one.
    pub async fn last_audience(&self, sender: &str) -> Result<Option<Option<Audience>>> {
        let query = sqlx::query!(
            "select audience from inbox where tenant = $1 and sender = $2 and dedupe_key is not null
             order by seq desc limit 1",
            self.id, sender,
        );
        let Some(row) = query.fetch_optional(&self.pool).await? else {
            return Ok(None);
        };
        let audience = row.audience.map(|party| Party::parse(&party).audience());
        Ok(Some(audience))
    }

    pub async fn message(&self, id: Uuid, sender: &str) -> Result<Option<Stored>> {
        let query = sqlx::query!(
            r#"select i.agent as "agent!", h.state as "state!: MessageState",
                   i.received_at as "received_at!", i.project, o.body as "body?", i.merged_into,
                   h.awaits_action as "awaits_action!"
               from inbox i join inbox h on h.id = coalesce(i.merged_into, i.id)
               left join outbox o on o.message = h.id
               where i.id = $2 and i.tenant = $1 and i.sender = $3"#,
            self.id,
            id,
            sender,
        );
        let Some(row) = query.fetch_optional(&self.pool).await? else {
            return Ok(None);
        };
        Ok(Some(Stored {
            agent: row.agent,
            state: row.state,
            received_at: row.received_at,
            project: row.project,
            outcome: parse_outcome(row.body)?,
            merged_into: row.merged_into,
            awaits_action: row.awaits_action,
        }))
    }

    /// Returns a message's outcome without checking its sender. Use it only for an id that the
    /// caller was given when it sent the message.
    pub async fn outcome(&self, message: Uuid) -> Result<Option<Outcome>> {
        let query = sqlx::query_scalar!(
            "select body from outbox where tenant = $1 and message = $2",
            self.id,
            message
        );
        parse_outcome(query.fetch_optional(&self.pool).await?)
    }

    /// Lists messages, newest first.
    pub async fn messages(
        &self,
        agent: Option<&str>,
        state: Option<MessageState>,
        limit: u16,
    ) -> Result<Vec<Summary>> {
        let query = sqlx::query!(
            r#"select i.id as "id!", i.agent as "agent!", i.sender as "sender!",
                   h.state as "state!: MessageState", i.received_at as "received_at!",
                   o.body as "body?",
                   (select count(*) from runs r where r.message = h.id) as "runs!"
               from inbox i join inbox h on h.id = coalesce(i.merged_into, i.id)
               left join outbox o on o.message = h.id and h.state <> 'answered'
               where i.tenant = $1
                   and ($2::text is null or i.agent = $2) and ($3::text is null or h.state = $3)
               order by i.seq desc limit $4"#,
            self.id,
            agent,
            state as _,
            i64::from(limit),
        );
        let mut summaries = Vec::new();
        for row in query.fetch_all(&self.pool).await? {
            let failure = match parse_outcome(row.body)? {
                Some(Outcome::Failure(failure)) => Some(failure),
                _ => None,
            };
            summaries.push(Summary {
                id: row.id,
                agent: row.agent,
                sender: row.sender,
                state: row.state,
                runs: row.runs,
                received_at: row.received_at,
                failure,
            });
        }
        Ok(summaries)
    }

    /// Fails a message that waits and is no longer wanted.
    pub async fn withdraw(&self, message: Uuid, why: Failure) -> Result<()> {
        let query = sending_replies!(query!(
            "with failed as (
                 update inbox set state = 'failed'
                 where tenant = $1 and id = $2 and state = 'queued' returning id
             ), replied as (
                 insert into outbox (message, tenant, body)
                 select id, $1, $3 from failed returning message, body
             )" + SENT
                + "select from replied",
            self.id,
            message,
            serde_json::to_string(&Outcome::Failure(why))?,
        ));
        query.execute(&self.pool).await?;
        Ok(())
    }

    /// Removes a settled message, whose body is of no further use.
    pub async fn forget(&self, message: Uuid) -> Result<()> {
        let query = sqlx::query!(
            "delete from inbox
             where tenant = $1 and id = $2 and state not in ('queued', 'running')",
            self.id,
            message,
        );
        query.execute(&self.pool).await?;
        Ok(())
    }

    /// Dead-letters the agent's messages that have waited for `age`, and returns their ids. A wait
    /// for an Approval does not count.
    pub async fn abandon(&self, agent: &str, age: Duration, why: Failure) -> Result<Vec<Uuid>> {
        let query = sending_replies!(query_scalar!(
            "with dead as (
                 update inbox set state = 'dead'
                 where tenant = $1 and agent = $2 and state = 'queued'
                     and case when awaits_action then now() else greatest(received_at, least(not_before, now())) end
                         <= now() - $3::interval
                 returning id
             ), replied as (
                 insert into outbox (message, tenant, body)
                 select id, $1, $4 from dead returning message, body
             )" + SENT + "select message from replied",
            self.id,
            agent,
            age as _,
            serde_json::to_string(&Outcome::Failure(why))?,
        ));
        Ok(query.fetch_all(&self.pool).await?)
    }
}

fn parse_outcome(body: Option<String>) -> Result<Option<Outcome>> {
    Ok(body.as_deref().map(serde_json::from_str).transpose()?)
}
