//! The two queues of each account: what has come from its platform, and what is to go there.

use std::time::Duration;

use cadre_protocol::Address;
use cadre_rules::trust::Unlabelled;
use uuid::Uuid;

use crate::{AccountLease, Result, Store, Tenant};

/// This many messages may wait in each queue of an account.
pub const WAITING_LIMIT: i64 = 10_000;
/// This many of an account's messages may wait for a Binding.
pub const HELD_LIMIT: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Direction {
    In,
    Out,
}

/// A message from a platform.
pub struct NewInbound {
    pub key: String,
    pub lane: String,
    pub body: String,
}

/// A message to send. Of those with the same `key`, only the first is sent.
pub struct Dispatch<'a> {
    pub key: &'a str,
    pub to: &'a Address,
    pub body: &'a str,
    /// This is the message that owns the attached file.
    pub message: Option<Uuid>,
}

/// The oldest message that waits in a lane.
pub struct Head {
    pub seq: i64,
    pub key: String,
    pub lane: String,
    pub address: Option<String>,
    pub body: String,
    pub attempts: i32,
    pub parts: i32,
    pub created_at: chrono::DateTime<chrono::Utc>,
    pub age_seconds: f64,
    /// The message is due after this long.
    pub wait_seconds: f64,
    told: Option<String>,
    /// For a reply, this is the sender of the message that it answers.
    sender: Option<String>,
}

impl Head {
    /// Returns whether this is the reply to a message that no person wrote.
    pub fn answers_no_person(&self) -> bool {
        let Some(sender) = &self.sender else {
            return false;
        };
        let unlabelled = Unlabelled {
            sender,
            dedupe_key: None,
            issue: None,
            is_shared: false,
        };
        let (origin, _) = unlabelled.label();
        !origin.is_person()
    }

    /// Returns the part of a reply that was sent ahead in blocks.
    pub fn told(&self) -> Result<String> {
        parse_told(self.told.as_deref())
    }
}

pub(crate) fn parse_told(json: Option<&str>) -> Result<String> {
    match json {
        Some(json) => Ok(serde_json::from_str(json)?),
        None => Ok(String::new()),
    }
}

/// What becomes of a head.
#[derive(Clone, Debug, PartialEq)]
pub enum Disposition {
    Done,
    /// It is done, and so is the context before it.
    Answered,
    Failed(String),
    Held,
    /// It is kept as context. Its lane keeps this many such messages.
    Context(u32),
    /// It is sent, and kept for the next turn of its chat, which has not seen it.
    Remembered,
    /// It stays at the head, and this many of its parts have been sent.
    Sent(usize),
    /// It is due again after this long. The flag counts that as a failed attempt.
    Later(Duration, bool),
}

/// A message that waits behind a head.
pub struct Behind {
    pub seq: i64,
    pub body: String,
    pub age_seconds: f64,
}

/// Something that was sent to a chat outside its turns.
pub struct Unprompted {
    pub seq: i64,
    pub body: String,
    /// If it is a reply, this is the session that it came from.
    pub session_key: Option<String>,
}

/// A chat in which people wait for an agent.
pub struct Awaited {
    pub agent: String,
    /// This is the oldest of the chat's open messages.
    pub message: Uuid,
    pub address: String,
}

impl Store {
    /// Forgets what no platform delivers again, and the files that nothing needs.
    pub async fn sweep_traffic(&self) -> Result<()> {
        let statements = [
            sqlx::query!(
                "update traffic set state = 'failed', body = '', settled_at = now(),
                     failure = 'no Binding took it in 7 days'
                 where state = 'held' and created_at < now() - interval '7 days'"
            ),
            // WhatsApp tries for seven days. Notifications stay, so that people are told only once.
            sqlx::query!(
                "delete from traffic
                 where created_at < now() - interval '8 days' and key not like 'notify/%'"
            ),
            sqlx::query!(
                "update traffic set state = 'done', body = ''
                 where state = 'context' and outbound and created_at < now() - interval '8 days'"
            ),
            sqlx::query!(
                "delete from pairings where approved_at is null
                     and requested_at < now() - interval '1 hour' and not is_first"
            ),
            sqlx::query!(
                "delete from quotable_messages where created_at < now() - interval '8 days'"
            ),
            sqlx::query!("delete from vaults where used_at < now() - interval '90 days'"),
            sqlx::query!("delete from transcripts where used_at < now() - interval '1 day'"),
            sqlx::query!("delete from link_codes where expires_at < now()"),
            sqlx::query!("delete from chat_links where expires_at < now()"),
            sqlx::query!("delete from chat_prompts where created_at < now() - interval '90 days'"),
            sqlx::query!(
                "delete from media m where created_at < now() - interval '10 minutes'
                     and coalesce(linked_until < now(), true)
                     and not exists (
                         select from inbox i join inbox h on h.id = coalesce(i.merged_into, i.id)
                         where i.id = m.message and h.state in ('queued', 'running'))
                     and not exists (
                         select from traffic t where t.tenant = m.tenant
                             and t.state = 'waiting' and t.message = m.message)"
            ),
        ];
        for statement in statements {
            statement.execute(&self.pool).await?;
        }
        Ok(())
    }
}

impl Tenant {
    /// Stores the messages that are new, in their order. If the queue is full, it stores none and
    /// returns false.
    pub async fn take_in(&self, channel: &str, messages: &[NewInbound]) -> Result<bool> {
        let keys = Vec::from_iter(messages.iter().map(|message| message.key.as_str()));
        let lanes = Vec::from_iter(messages.iter().map(|message| message.lane.as_str()));
        let bodies = Vec::from_iter(messages.iter().map(|message| message.body.as_str()));
        let query = sqlx::query_scalar!(
            r#"with room as (
                   select where $6 > (
                       select count(*) from traffic
                       where tenant = $1 and channel = $2 and not outbound and state = 'waiting'
                   ) and $7 > (
                       select coalesce(sum(octet_length(body)), 0) from traffic
                       where tenant = $1 and not outbound and state = 'waiting')
               ), stored as (
                   insert into traffic (tenant, channel, outbound, key, lane, body)
                   select $1, $2, false, key, lane, body
                   from room, unnest($3::text[], $4::text[], $5::text[])
                       with ordinality given (key, lane, body, place)
                   order by place on conflict do nothing
               )
               select exists (select from room) as "has_room!""#,
            self.id,
            channel,
            keys as _,
            lanes as _,
            bodies as _,
            WAITING_LIMIT,
            self.inbox_bytes(),
        );
        Ok(query.fetch_one(&self.pool).await?)
    }

    /// Queues a message to send. Returns whether the queue had room.
    pub async fn dispatch(&self, dispatch: Dispatch<'_>) -> Result<bool> {
        let query = sqlx::query_scalar!(
            r#"with room as (
                   select where $8 > (
                       select count(*) from traffic
                       where tenant = $1 and channel = $2 and outbound and state = 'waiting')
               ), stored as (
                   insert into traffic
                       (tenant, channel, outbound, key, lane, address, body, message)
                   select $1, $2, true, $3, $4, $5, $6, $7 from room on conflict do nothing
               )
               select exists (select from room) as "has_room!""#,
            self.id,
            dispatch.to.channel,
            dispatch.key,
            dispatch.to.lane(),
            serde_json::to_string(dispatch.to)?,
            dispatch.body,
            dispatch.message,
            WAITING_LIMIT,
        );
        Ok(query.fetch_one(&self.pool).await?)
    }

    /// Sends a block of a live run's reply ahead. `told` is all the text that has been sent ahead,
    /// including this block.
    pub async fn dispatch_block(
        &self,
        run: Uuid,
        to: &Address,
        body: &str,
        told: &str,
    ) -> Result<()> {
        let query = sqlx::query!(
            "with noted as (
                 update inbox set told = $5
                 where tenant = $1
                     and id = (select message from runs where id = $2 and ended_at is null)
                 returning channel, lane
             )
             insert into traffic (tenant, channel, outbound, key, lane, address, body)
             select $1, channel, true, 'block/' || gen_random_uuid(), lane, $3, $4 from noted",
            self.id,
            run,
            serde_json::to_string(to)?,
            body,
            serde_json::to_string(told)?,
        );
        query.execute(&self.pool).await?;
        Ok(())
    }

    /// Records a send that the platform took and then gave up on.
    pub async fn bounce(&self, channel: &str, key: &str, chat: &str, why: &str) -> Result<()> {
        let query = sqlx::query!(
            "insert into traffic
                 (tenant, channel, outbound, key, lane, body, state, failure, settled_at)
             values ($1, $2, true, 'bounce/' || $3, $4, '', 'failed', $5, now())
             on conflict do nothing",
            self.id,
            channel,
            key,
            chat,
            why,
        );
        query.execute(&self.pool).await?;
        Ok(())
    }
}

impl AccountLease {
    /// Returns the heads of the lanes that are not `busy`. Those that are due come first, oldest
    /// first, and then those that are due soonest.
    pub async fn heads(
        &self,
        direction: Direction,
        busy: &[&str],
        limit: usize,
    ) -> Result<Vec<Head>> {
        let query = sqlx::query_as!(
            Head,
            r#"with heads as (
                   select distinct on (lane) seq, greatest(not_before, now()) as due from traffic
                   where tenant = $1 and channel = $2 and outbound = $5 and state = 'waiting'
                       and lane <> all ($6) and exists (
                           select from owned_accounts o
                           where (o.tenant, o.channel, o.lease, o.lease_fence) = ($1, $2, $3, $4))
                   order by lane, seq
               )
               select t.seq as "seq!", t.key as "key!", t.lane as "lane!", t.address,
                   t.body as "body!", t.attempts as "attempts!", t.parts as "parts!",
                   t.created_at as "created_at!", i.told, i.sender as "sender?",
                   extract(epoch from now() - t.created_at)::float8 as "age_seconds!",
                   extract(epoch from due - now())::float8 as "wait_seconds!"
               from (select * from heads order by due, seq limit $7) h
               join traffic t using (seq) left join inbox i on i.id = t.message
               order by due, t.seq"#,
            self.tenant.id,
            self.channel,
            self.lease.name,
            self.lease.fence,
            direction == Direction::Out,
            busy as _,
            limit as i64,
        );
        Ok(query.fetch_all(&self.tenant.pool).await?)
    }

    /// Records what became of a head. Returns false if another replica has taken the account.
    pub async fn settle(&self, head: &Head, disposition: &Disposition) -> Result<bool> {
        let (state, context_kept) = match disposition {
            Disposition::Done => ("done", None),
            Disposition::Answered => ("done", Some(0)),
            Disposition::Failed(_) => ("failed", None),
            Disposition::Held => ("held", None),
            Disposition::Context(limit) => ("context", Some(i64::from(limit.saturating_sub(1)))),
            Disposition::Remembered => ("context", None),
            Disposition::Sent(_) | Disposition::Later(..) => ("waiting", None),
        };
        let failure = match disposition {
            Disposition::Failed(why) => Some(why.as_str()),
            _ => None,
        };
        let parts = match disposition {
            Disposition::Sent(parts) => Some(*parts as i32),
            _ => None,
        };
        let (wait, counts_as_attempt) = match disposition {
            Disposition::Later(wait, counts_as_attempt) => {
                // PostgreSQL's intervals have no nanoseconds.
                let wait = Duration::from_millis(wait.as_millis() as u64 + 1);
                (Some(wait), *counts_as_attempt)
            }
            _ => (None, false),
        };
        let query = sqlx::query!(
            "with spent as (
                 update traffic set state = 'done', body = ''
                 where $7::bigint is not null and seq = any (array(
                     select seq from traffic
                     where tenant = $1 and channel = $2 and state = 'context' and not outbound
                         and lane = $12 and seq < $5
                     order by seq desc offset $7
                 )) and exists (
                     select from owned_accounts o
                     where (o.tenant, o.channel, o.lease, o.lease_fence) = ($1, $2, $3, $4))
             )
             update traffic set state = $6, failure = $8, parts = coalesce($9, parts),
                 not_before = now() + $10::interval, settled_at = now(),
                 attempts = case when $9 is null then attempts + $11::boolean::int else 0 end,
                 body = case when $6 in ('done', 'failed') then '' else body end
             where tenant = $1 and seq = $5 and exists (
                 select from owned_accounts o
                 where (o.tenant, o.channel, o.lease, o.lease_fence) = ($1, $2, $3, $4))",
            self.tenant.id,    // $1
            self.channel,      // $2
            self.lease.name,   // $3
            self.lease.fence,  // $4
            head.seq,          // $5
            state,             // $6
            context_kept,      // $7
            failure,           // $8
            parts,             // $9
            wait as _,         // $10
            counts_as_attempt, // $11
            head.lane,         // $12
        );
        Ok(query.execute(&self.tenant.pool).await?.rows_affected() == 1)
    }

    /// Returns the messages from a platform that wait behind the head, oldest first.
    pub async fn behind(&self, head: &Head, limit: usize) -> Result<Vec<Behind>> {
        let query = sqlx::query_as!(
            Behind,
            r#"select seq, body, extract(epoch from now() - created_at)::float8 as "age_seconds!"
               from traffic
               where tenant = $1 and channel = $2 and not outbound and state = 'waiting'
                   and lane = $3 and seq > $4
               order by seq limit $5"#,
            self.tenant.id,
            self.channel,
            head.lane,
            head.seq,
            limit as i64,
        );
        Ok(query.fetch_all(&self.tenant.pool).await?)
    }

    /// Gives the head another body, which includes the messages numbered `absorbed`.
    pub async fn rewrite(&self, head: &Head, body: &str, absorbed: &[i64]) -> Result<()> {
        let query = sqlx::query!(
            "update traffic
             set body = case when seq = $5 then $6 else '' end,
                 state = case when seq = $5 then state else 'done' end
             where tenant = $1 and (seq = $5 or seq = any ($7)) and state = 'waiting' and exists (
                 select from owned_accounts o
                 where (o.tenant, o.channel, o.lease, o.lease_fence) = ($1, $2, $3, $4))",
            self.tenant.id,
            self.channel,
            self.lease.name,
            self.lease.fence,
            head.seq,
            body,
            absorbed,
        );
        query.execute(&self.tenant.pool).await?;
        Ok(())
    }

    /// Returns the bodies that wait for a mention in the head's lane, oldest first.
    pub async fn context(&self, head: &Head, limit: u32) -> Result<Vec<String>> {
        let query = sqlx::query_scalar!(
            "select body from (
                 select seq, body from traffic
                 where tenant = $1 and channel = $2 and state = 'context' and not outbound
                     and lane = $3 and seq < $4
                 order by seq desc limit $5
             ) newest order by seq",
            self.tenant.id,
            self.channel,
            head.lane,
            head.seq,
            i64::from(limit),
        );
        Ok(query.fetch_all(&self.tenant.pool).await?)
    }

    /// Returns the newest 10 messages that these lanes were sent since their last turn, oldest
    /// first.
    pub async fn unprompted(&self, lanes: &[String]) -> Result<Vec<Unprompted>> {
        let query = sqlx::query_as!(
            Unprompted,
            r#"select seq as "seq!", body as "body!", session_key as "session_key?" from (
                   select t.seq, t.body, i.session_key
                   from traffic t left join inbox i on i.id = t.message
                   where t.tenant = $1 and t.channel = $2 and t.state = 'context' and t.outbound
                       and t.lane = any ($3)
                   order by t.seq desc limit 10
               ) newest order by seq"#,
            self.tenant.id,
            self.channel,
            lanes,
        );
        Ok(query.fetch_all(&self.tenant.pool).await?)
    }

    /// Forgets the unprompted messages up to the number `last`, because a turn now has them.
    pub async fn forget_unprompted(&self, lanes: &[String], last: i64) -> Result<()> {
        let query = sqlx::query!(
            "update traffic set state = 'done', body = ''
             where tenant = $1 and channel = $2 and state = 'context' and outbound
                 and lane = any ($3) and seq <= $4",
            self.tenant.id,
            self.channel,
            lanes,
            last,
        );
        query.execute(&self.tenant.pool).await?;
        Ok(())
    }

    /// Returns the number and body of each message that waits for a Binding.
    pub async fn held(&self) -> Result<Vec<(i64, String)>> {
        let query = sqlx::query!(
            "select seq, body from traffic where tenant = $1 and channel = $2 and state = 'held'",
            self.tenant.id,
            self.channel,
        );
        let query = query.map(|row| (row.seq, row.body));
        Ok(query.fetch_all(&self.tenant.pool).await?)
    }

    pub async fn has_room_to_hold(&self) -> Result<bool> {
        let query = sqlx::query_scalar!(
            r#"select count(*) < $3 as "has_room!" from traffic
               where tenant = $1 and channel = $2 and state = 'held'"#,
            self.tenant.id,
            self.channel,
            HELD_LIMIT as i64,
        );
        Ok(query.fetch_one(&self.tenant.pool).await?)
    }

    pub async fn release_held(&self, numbers: &[i64]) -> Result<()> {
        let query = sqlx::query!(
            "update traffic set state = 'waiting'
             where tenant = $1 and seq = any ($2) and state = 'held'",
            self.tenant.id,
            numbers,
        );
        query.execute(&self.tenant.pool).await?;
        Ok(())
    }

    /// Lists the chats in which people wait for an agent, the longest wait first.
    pub async fn awaited(&self) -> Result<Vec<Awaited>> {
        // A message that has a channel also has an address.
        let query = sqlx::query_as!(
            Awaited,
            r#"select agent, id as message, address as "address!" from (
                   select distinct on (agent, lane) agent, id, address, seq from inbox
                   where tenant = $1 and channel = $2 and state in ('queued', 'running')
                       and sender ~ '^(channel|peer):'
                   order by agent, lane, seq
               ) oldest order by seq"#,
            self.tenant.id,
            self.channel,
        );
        Ok(query.fetch_all(&self.tenant.pool).await?)
    }
}
