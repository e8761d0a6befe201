//! What a person has said to an agent, and heard from it, as a chat page shows it.

use cadre_protocol::{Input, Outcome};
use chrono::{DateTime, Utc};
use uuid::Uuid;

use crate::{Result, Tenant, Window};

/// A conversation is one session, from its start to the reset that ends it.
pub struct Conversation {
    pub key: String,
    pub session: Uuid,
    pub last_used: DateTime<Utc>,
    /// A reset has begun another session under its key.
    pub has_ended: bool,
    /// These are its first two messages.
    pub opening: Vec<Input>,
}

/// A turn is a message and its outcome, or something that the agent said unprompted.
pub struct Turn {
    pub id: Uuid,
    pub idempotency_key: Option<String>,
    /// This is `None` unless a person wrote it.
    pub input: Option<Input>,
    pub received_at: DateTime<Utc>,
    pub is_open: bool,
    pub awaits_action: bool,
    /// A message that was merged into another has none of its own.
    pub outcome: Option<(DateTime<Utc>, Outcome)>,
}

impl Tenant {
    /// Lists a user's conversations under `key`, and under keys that have a dash and more after it.
    /// The one that was used last comes first.
    pub async fn conversations(
        &self,
        agent: &str,
        user: &str,
        key: &str,
        window: Window<'_>,
    ) -> Result<Vec<Conversation>> {
        let query = sqlx::query!(
            r#"with own as (
                   select session_key, session_id, max(received_at) as last_used
                   from inbox i left join outbox o on o.message = i.id and cardinality($5::text[]) > 0
                   where i.tenant = $1 and agent = $2 and starts_with(sender, 'user:')
                       and sender = 'user:' || $3
                       and (session_key = $4 or starts_with(session_key, $4 || '-'))
                   group by session_key, session_id
                   having coalesce(string_agg(concat(json_of(i.body) ->> 'text', ' ',
                       json_of(o.body) #>> '{reply,text}'), ' ')
                       filter (where cardinality($5) > 0), '') ~ all ($5)
                   order by last_used desc offset $6 limit $7
               )
               select session_key as "key!", session_id as "session!", last_used as "last_used!",
                   not exists (select from sessions s
                       where (s.tenant, s.agent, s.key, s.id) = ($1, $2, session_key, session_id)
                   ) as "has_ended!",
                   array(select body from inbox f where (f.tenant, f.session_id) = ($1, own.session_id)
                         order by seq limit 2) as "opening!"
               from own order by last_used desc"#,
            self.id,
            agent,
            user,
            key,
            &window.patterns(),
            window.offset,
            window.limit,
        );
        let mut conversations = Vec::new();
        for row in query.fetch_all(&self.pool).await? {
            let opening = row.opening.iter().map(|body| serde_json::from_str(body));
            conversations.push(Conversation {
                key: row.key,
                session: row.session,
                last_used: row.last_used,
                has_ended: row.has_ended,
                opening: opening.collect::<serde_json::Result<_>>()?,
            });
        }
        Ok(conversations)
    }

    /// Lists the turns of one session under `key`, newest first. They include the notices for that
    /// key until its next session began.
    pub async fn turns(
        &self,
        agent: &str,
        key: &str,
        session: Uuid,
        window: Window<'_>,
    ) -> Result<Vec<Turn>> {
        let query = sqlx::query!(
            r#"with own as (
                   select id, seq, received_at, sender from inbox
                   where (tenant, session_id, agent, session_key) = ($1, $4, $2, $3)
               ), span as (
                   select min(received_at) as began, coalesce((
                       select min(n.received_at) from inbox n
                       where (n.tenant, n.agent, n.session_key) = ($1, $2, $3)
                           and starts_with(n.sender, 'user:') and n.session_id <> $4
                           and n.sender = (select sender from own order by seq limit 1)
                           and n.seq > (select max(seq) from own)), 'infinity') as ended
                   from own
               ), shown as (
                   select id, seq from own
                   union
                   select n.id, n.seq from span, inbox n join outbox o on o.message = n.id
                   where (n.tenant, n.agent, n.announce_to) = ($1, $2, $3)
                       and o.created_at between began and ended
                   order by seq desc offset $5 limit $6
               )
               select i.id as "id!", i.dedupe_key, i.received_at as "received_at!",
                   case when i.session_key = $3 and i.sender ~ '^(user|peer|channel):'
                       and not starts_with(i.sender, 'channel:agent:') then i.body end as input,
                   i.state in ('queued', 'running') as "is_open!",
                   i.awaits_action as "awaits_action!",
                   o.created_at as "answered_at?", o.body as "outcome?"
               from shown join inbox i using (id) left join outbox o on o.message = i.id
               order by i.seq desc"#,
            self.id,
            agent,
            key,
            session,
            window.offset,
            window.limit,
        );
        let mut turns = Vec::new();
        for row in query.fetch_all(&self.pool).await? {
            let outcome = row.outcome.as_deref().map(serde_json::from_str);
            turns.push(Turn {
                id: row.id,
                idempotency_key: row.dedupe_key,
                input: row.input.as_deref().map(serde_json::from_str).transpose()?,
                received_at: row.received_at,
                is_open: row.is_open,
                awaits_action: row.awaits_action,
                outcome: row.answered_at.zip(outcome.transpose()?),
            });
        }
        Ok(turns)
    }
}
