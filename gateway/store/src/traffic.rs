//! The two queues of each account: what has come from its platform, and what is to go there.

use std::time::Duration;

use cadre_protocol::Address;
use cadre_rules::trust::Unlabelled;
use sqlx::FromRow;
use uuid::Uuid;

use crate::{AccountLease, Result, Store, Tenant, accounts::is_owner};

/// How much may wait in each queue of an account.
pub const WAITING_LIMIT: i64 = 10_000;
/// How many of an account's messages may wait for a Binding.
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

/// Queues each outcome of the CTE `replied` for the chat that its message came from.
///
/// The trigger `send_reply` does the same. It stays for one more release, whose gateways rely on it in a rollout.
macro_rules! send_replies {
    () => {
        " insert into traffic (tenant, channel, outbound, key, lane, address, body, message)
          select i.tenant, i.channel, true, 'reply/' || i.id, i.lane, i.address, r.body, i.id
          from replied r join inbox i on i.id = r.message where i.channel is not null
          on conflict do nothing "
    };
}
pub(crate) use send_replies;

/// Something to send. Of those with one `key`, only the first is.
pub struct Dispatch<'a> {
    pub key: &'a str,
    pub to: &'a Address,
    pub body: &'a str,
    /// The owner of its file.
    pub message: Option<Uuid>,
}

/// The oldest that waits in a lane.
#[derive(FromRow)]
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
    /// Until it is due.
    pub wait_seconds: f64,
    told: Option<String>,
    /// For a reply, the sender of the message that it answers.
    sender: Option<String>,
}

impl Head {
    /// Whether it is the reply to a message that no person wrote.
    pub fn answers_no_person(&self) -> bool {
        let origin = |sender| {
            Unlabelled {
                sender,
                dedupe_key: None,
                issue: None,
                is_shared: false,
            }
            .label()
            .0
        };
        self.sender
            .as_deref()
            .is_some_and(|sender| !origin(sender).is_person())
    }

    /// As much of a reply as went ahead in blocks.
    pub fn told(&self) -> Result<String> {
        told(self.told.as_deref())
    }
}

pub(crate) fn told(json: Option<&str>) -> Result<String> {
    Ok(json
        .map(serde_json::from_str)
        .transpose()?
        .unwrap_or_default())
}

/// What becomes of a head.
#[derive(Clone, Debug, PartialEq)]
pub enum Disposition {
    Done,
    /// It is done, and so is the context before it.
    Answered,
    Failed(String),
    Held,
    /// It is context, of which its lane keeps this much.
    Context(u32),
    /// It is sent, and kept for the next turn of its chat, which has not seen it.
    Remembered,
    /// It goes on, with this many parts sent.
    Sent(usize),
    /// It is due again after this long. The flag counts that as a failed attempt.
    Later(Duration, bool),
}

/// Something that was sent to a chat outside its turns.
#[derive(FromRow)]
pub struct Unprompted {
    pub seq: i64,
    pub body: String,
    /// The session whose reply it is, if it is one.
    pub session_key: Option<String>,
}

/// A chat in which people wait for an agent.
#[derive(FromRow)]
pub struct Awaited {
    pub agent: String,
    /// The oldest of its open messages.
    pub message: Uuid,
    pub address: String,
}

impl Store {
    /// Forgets what no platform delivers again, and the files that nothing needs.
    pub async fn sweep_traffic(&self) -> Result<()> {
        let statements = [
            "update traffic set state = 'failed', body = '', settled_at = now(), failure = 'no Binding took it in 7 days'
             where state = 'held' and created_at < now() - interval '7 days'",
            // WhatsApp tries for seven days. What people were told of stays, so that they are told once.
            "delete from traffic where created_at < now() - interval '8 days' and key not like 'notify/%'",
            "update traffic set state = 'done', body = '' where state = 'context' and outbound and created_at < now() - interval '8 days'",
            "delete from pairings where approved_at is null and requested_at < now() - interval '1 hour' and not is_first",
            "delete from media m where created_at < now() - interval '10 minutes' and coalesce(linked_until < now(), true)
                 and not exists (select from inbox i join inbox h on h.id = coalesce(i.merged_into, i.id)
                                 where i.id = m.message and h.state in ('queued', 'running'))
                 and not exists (select from traffic t where t.tenant = m.tenant and t.state = 'waiting' and t.message = m.message)",
        ];
        for statement in statements {
            sqlx::query(statement).execute(&self.pool).await?;
        }
        Ok(())
    }
}

impl Tenant {
    /// Stores those that are new, in their order. With the queue full, it stores none and says so.
    pub async fn take_in(&self, channel: &str, messages: &[NewInbound]) -> Result<bool> {
        let query = sqlx::query_scalar(
            "with room as (
                 select where $6 > (select count(*) from traffic where tenant = $1 and channel = $2 and not outbound and state = 'waiting')
                     and $7 > (select coalesce(sum(octet_length(body)), 0) from traffic where tenant = $1 and not outbound and state = 'waiting')
             ), stored as (
                 insert into traffic (tenant, channel, outbound, key, lane, body)
                 select $1, $2, false, key, lane, body
                 from room, unnest($3::text[], $4::text[], $5::text[]) with ordinality given (key, lane, body, place) order by place
                 on conflict do nothing
             )
             select exists (select from room)",
        );
        let column = |field: fn(&NewInbound) -> &String| {
            Vec::from_iter(messages.iter().map(|message| field(message).as_str()))
        };
        let query = query
            .bind(self.id)
            .bind(channel)
            .bind(column(|message| &message.key));
        let query = query
            .bind(column(|message| &message.lane))
            .bind(column(|message| &message.body));
        Ok(query
            .bind(WAITING_LIMIT)
            .bind(self.inbox_bytes())
            .fetch_one(&self.pool)
            .await?)
    }

    /// Returns whether the queue had room.
    pub async fn dispatch(
        &self,
        Dispatch {
            key,
            to,
            body,
            message,
        }: Dispatch<'_>,
    ) -> Result<bool> {
        let query = sqlx::query_scalar(
            "with room as (
                 select where $8 > (select count(*) from traffic where tenant = $1 and channel = $2 and outbound and state = 'waiting')
             ), stored as (
                 insert into traffic (tenant, channel, outbound, key, lane, address, body, message)
                 select $1, $2, true, $3, $4, $5, $6, $7 from room on conflict do nothing
             )
             select exists (select from room)",
        );
        let query = query
            .bind(self.id)
            .bind(&to.channel)
            .bind(key)
            .bind(to.lane())
            .bind(serde_json::to_string(to)?);
        Ok(query
            .bind(body)
            .bind(message)
            .bind(WAITING_LIMIT)
            .fetch_one(&self.pool)
            .await?)
    }

    /// Sends a block of a live run's reply ahead. With it, all of `told` has been.
    pub async fn dispatch_block(
        &self,
        run: Uuid,
        to: &Address,
        body: &str,
        told: &str,
    ) -> Result<()> {
        let query = sqlx::query(
            "with noted as (
                 update inbox set told = $5 where tenant = $1 and id = (select message from runs where id = $2 and ended_at is null)
                 returning channel, lane
             )
             insert into traffic (tenant, channel, outbound, key, lane, address, body)
             select $1, channel, true, 'block/' || gen_random_uuid(), lane, $3, $4 from noted",
        );
        let query = query
            .bind(self.id)
            .bind(run)
            .bind(serde_json::to_string(to)?)
            .bind(body);
        Ok(query
            .bind(serde_json::to_string(told)?)
            .execute(&self.pool)
            .await
            .map(drop)?)
    }

    /// Notes a send that the platform took and then gave up on.
    pub async fn bounce(&self, channel: &str, key: &str, chat: &str, why: &str) -> Result<()> {
        let query = sqlx::query(
            "insert into traffic (tenant, channel, outbound, key, lane, body, state, failure, settled_at)
             values ($1, $2, true, 'bounce/' || $3, $4, '', 'failed', $5, now()) on conflict do nothing",
        );
        Ok(query
            .bind(self.id)
            .bind(channel)
            .bind(key)
            .bind(chat)
            .bind(why)
            .execute(&self.pool)
            .await
            .map(drop)?)
    }
}

impl AccountLease {
    /// Of the lanes that are not `busy`: the heads that are due, oldest first, and then the soonest.
    pub async fn heads(
        &self,
        direction: Direction,
        busy: &[&str],
        limit: usize,
    ) -> Result<Vec<Head>> {
        let query = self.bound(concat!(
            "with heads as (
                 select distinct on (lane) seq, greatest(not_before, now()) as due from traffic
                 where tenant = $1 and channel = $2 and outbound = $5 and state = 'waiting' and lane <> all ($6) and ",
            is_owner!(),
            "    order by lane, seq
             )
             select t.seq, t.key, t.lane, t.address, t.body, t.attempts, t.parts, t.created_at, i.told, i.sender,
                 extract(epoch from now() - t.created_at)::float8 as age_seconds, extract(epoch from due - now())::float8 as wait_seconds
             from (select * from heads order by due, seq limit $7) h join traffic t using (seq) left join inbox i on i.id = t.message
             order by due, seq"
        ));
        let rows = query
            .bind(direction == Direction::Out)
            .bind(busy)
            .bind(limit as i64)
            .fetch_all(&self.tenant.pool)
            .await?;
        Ok(rows
            .iter()
            .map(Head::from_row)
            .collect::<sqlx::Result<_>>()?)
    }

    /// Returns whether the account is still this tenure's.
    pub async fn settle(&self, head: &Head, disposition: &Disposition) -> Result<bool> {
        let (state, kept) = match disposition {
            Disposition::Done => ("done", None),
            Disposition::Answered => ("done", Some(0)),
            Disposition::Failed(_) => ("failed", None),
            Disposition::Held => ("held", None),
            Disposition::Context(limit) => ("context", Some(i64::from(limit.saturating_sub(1)))),
            Disposition::Remembered => ("context", None),
            Disposition::Sent(_) | Disposition::Later(..) => ("waiting", None),
        };
        let query = self.bound(concat!(
            "with spent as (
                 update traffic set state = 'done', body = '' where $7 is not null and seq = any (array(
                     select seq from traffic where tenant = $1 and channel = $2 and state = 'context' and not outbound and lane = $12 and seq < $5
                     order by seq desc offset $7)) and ",
            is_owner!(),
            ")
             update traffic set state = $6, failure = $8, parts = coalesce($9, parts), not_before = now() + $10, settled_at = now(),
                 attempts = case when $9 is null then attempts + $11::int else 0 end,
                 body = case when $6 in ('done', 'failed') then '' else body end
             where tenant = $1 and seq = $5 and ",
            is_owner!()
        ));
        let failure = if let Disposition::Failed(why) = disposition {
            Some(why)
        } else {
            None
        };
        let parts = if let Disposition::Sent(parts) = disposition {
            Some(*parts as i32)
        } else {
            None
        };
        // An interval has no nanoseconds.
        let (wait, counts) = match disposition {
            Disposition::Later(wait, counts) => (
                Some(Duration::from_millis(wait.as_millis() as u64 + 1)),
                *counts,
            ),
            _ => (None, false),
        };
        let query = query
            .bind(head.seq)
            .bind(state)
            .bind(kept)
            .bind(failure)
            .bind(parts)
            .bind(wait)
            .bind(counts);
        Ok(query
            .bind(&head.lane)
            .execute(&self.tenant.pool)
            .await?
            .rows_affected()
            == 1)
    }

    /// The bodies that wait for a mention in the head's lane, oldest first.
    pub async fn context(&self, head: &Head, limit: u32) -> Result<Vec<String>> {
        let query = sqlx::query_scalar(
            "select body from (
                 select seq, body from traffic where tenant = $1 and channel = $2 and state = 'context' and not outbound and lane = $3 and seq < $4
                 order by seq desc limit $5) newest order by seq",
        );
        let query = query
            .bind(self.tenant.id)
            .bind(&self.channel)
            .bind(&head.lane)
            .bind(head.seq);
        Ok(query
            .bind(i64::from(limit))
            .fetch_all(&self.tenant.pool)
            .await?)
    }

    /// The newest 10 that these lanes were sent since their last turn, oldest first.
    pub async fn unprompted(&self, lanes: &[String]) -> Result<Vec<Unprompted>> {
        let query = sqlx::query_as(
            "select * from (
                 select t.seq, t.body, i.session_key from traffic t left join inbox i on i.id = t.message
                 where t.tenant = $1 and t.channel = $2 and t.state = 'context' and t.outbound and t.lane = any ($3)
                 order by t.seq desc limit 10) newest order by seq",
        );
        Ok(query
            .bind(self.tenant.id)
            .bind(&self.channel)
            .bind(lanes)
            .fetch_all(&self.tenant.pool)
            .await?)
    }

    /// Forgets those up to the number `last`, which a turn now has.
    pub async fn forget_unprompted(&self, lanes: &[String], last: i64) -> Result<()> {
        let query = sqlx::query(
            "update traffic set state = 'done', body = ''
             where tenant = $1 and channel = $2 and state = 'context' and outbound and lane = any ($3) and seq <= $4",
        );
        Ok(query
            .bind(self.tenant.id)
            .bind(&self.channel)
            .bind(lanes)
            .bind(last)
            .execute(&self.tenant.pool)
            .await
            .map(drop)?)
    }

    /// The number and body of each message that waits for a Binding.
    pub async fn held(&self) -> Result<Vec<(i64, String)>> {
        let query = sqlx::query_as(
            "select seq, body from traffic where tenant = $1 and channel = $2 and state = 'held'",
        );
        Ok(query
            .bind(self.tenant.id)
            .bind(&self.channel)
            .fetch_all(&self.tenant.pool)
            .await?)
    }

    pub async fn has_room_to_hold(&self) -> Result<bool> {
        let query = sqlx::query_scalar(
            "select count(*) < $3 from traffic where tenant = $1 and channel = $2 and state = 'held'",
        );
        Ok(query
            .bind(self.tenant.id)
            .bind(&self.channel)
            .bind(HELD_LIMIT as i64)
            .fetch_one(&self.tenant.pool)
            .await?)
    }

    pub async fn release_held(&self, numbers: &[i64]) -> Result<()> {
        let query = sqlx::query(
            "update traffic set state = 'waiting' where tenant = $1 and seq = any ($2) and state = 'held'",
        );
        Ok(query
            .bind(self.tenant.id)
            .bind(numbers)
            .execute(&self.tenant.pool)
            .await
            .map(drop)?)
    }

    /// Oldest first.
    pub async fn awaited(&self) -> Result<Vec<Awaited>> {
        let query = sqlx::query_as(
            "select agent, id as message, address from (
                 select distinct on (agent, lane) agent, id, address, seq from inbox
                 where tenant = $1 and channel = $2 and state in ('queued', 'running') and sender ~ '^(channel|peer):'
                 order by agent, lane, seq) oldest order by seq",
        );
        Ok(query
            .bind(self.tenant.id)
            .bind(&self.channel)
            .fetch_all(&self.tenant.pool)
            .await?)
    }
}
