//! Sessions: their settings, what waits in them, and what was said.

use cadre_protocol::{Exchange, Follower, Input, Outcome, Reply};
use cadre_rules::{
    commands::Preferences,
    trust::{Audience, Party},
};
use chrono::{DateTime, Utc};
use uuid::Uuid;

use crate::{JsonText, Result, Tenant, inbox::outcome};

#[derive(Clone, sqlx::FromRow)]
pub struct Session {
    pub agent: String,
    pub key: String,
    pub id: Uuid,
    pub model: Option<String>,
    pub last_used: DateTime<Utc>,
    audience: Option<String>,
    shared: bool,
    pub parent: Option<String>,
    preferences: Option<String>,
}

impl Session {
    /// Whose it is. If that is not known, it is a stranger's.
    pub fn party(&self) -> Party {
        match &self.audience {
            Some(party) => Party::parse(party),
            None if self.shared => Party::of(Audience::Stranger, &self.key),
            None => Party::owner(),
        }
    }

    pub fn preferences(&self) -> Result<Preferences> {
        Ok(self
            .preferences
            .as_deref()
            .map(serde_json::from_str)
            .transpose()?
            .unwrap_or_default())
    }
}

/// Some sessions: one, those that it spawned, and all of some agents'.
pub struct SessionScope<'a> {
    pub agent: &'a str,
    pub key: &'a str,
    pub parent: Option<&'a str>,
    pub agents: &'a [String],
}

/// A message that is not settled.
#[derive(sqlx::FromRow)]
pub struct Open {
    pub id: Uuid,
    /// `None` while it waits.
    pub run: Option<Uuid>,
    #[sqlx(try_from = "JsonText")]
    pub input: Input,
}

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Notice {
    pub id: Uuid,
    pub text: String,
    pub created_at: DateTime<Utc>,
}

/// Whose exchanges to read.
pub enum ExchangeScope<'a> {
    /// The newest of one session.
    Session(Uuid),
    /// The oldest of an agent's that were answered after this many microseconds since 1970.
    Agent(&'a str, i64),
}

impl Tenant {
    /// The most recently used first. With `key`, only those that have it.
    pub async fn sessions(
        &self,
        scope: &SessionScope<'_>,
        key: Option<&str>,
        limit: u16,
    ) -> Result<Vec<Session>> {
        let query = sqlx::query_as(
            "select agent, key, id, model, last_used, audience, shared is not false as shared, parent, preferences from sessions
             where tenant = $1 and ((agent, key) = ($2, $3) or parent = $4 or agent = any ($5)) and ($6::text is null or key = $6)
             order by $6 is not null and agent = $2 desc, last_used desc limit $7",
        );
        let query = query
            .bind(self.id)
            .bind(scope.agent)
            .bind(scope.key)
            .bind(scope.parent)
            .bind(scope.agents);
        Ok(query
            .bind(key)
            .bind(i64::from(limit))
            .fetch_all(&self.pool)
            .await?)
    }

    pub async fn session(&self, agent: &str, key: &str) -> Result<Option<Session>> {
        let query = sqlx::query_as(
            "select agent, key, id, model, last_used, audience, shared is not false as shared, parent, preferences from sessions
             where tenant = $1 and agent = $2 and key = $3",
        );
        Ok(query
            .bind(self.id)
            .bind(agent)
            .bind(key)
            .fetch_optional(&self.pool)
            .await?)
    }

    /// The session's id, if it has had no message and no reply since `time`, and nothing is open in it.
    pub async fn session_idle_since(
        &self,
        agent: &str,
        key: &str,
        time: DateTime<Utc>,
    ) -> Result<Option<Uuid>> {
        let query = sqlx::query_scalar(
            "select s.id from sessions s where (s.tenant, s.agent, s.key) = ($1, $2, $3) and s.last_used < $4
            and not exists (
                select from inbox i left join outbox o on o.message = i.id
                where (i.tenant, i.session_id) = ($1, s.id) and (i.state in ('queued', 'running') or o.created_at >= $4))",
        );
        Ok(query
            .bind(self.id)
            .bind(agent)
            .bind(key)
            .bind(time)
            .fetch_optional(&self.pool)
            .await?)
    }

    /// `model` is `Some(None)` to go back to the agent's own.
    pub async fn prefer(
        &self,
        agent: &str,
        key: &str,
        preferences: &Preferences,
        model: Option<Option<&str>>,
    ) -> Result<()> {
        let query = sqlx::query(
            "insert into sessions as s (tenant, agent, key, id, model, last_used, preferences)
             values ($1, $2, $3, gen_random_uuid(), $6, now(), $4)
             on conflict (tenant, agent, key) do update set preferences = $4, model = case when $5 then $6 else s.model end",
        );
        let query = query
            .bind(self.id)
            .bind(agent)
            .bind(key)
            .bind(serde_json::to_string(preferences)?);
        query
            .bind(model.is_some())
            .bind(model.flatten())
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    /// Gives a key a transcript that came from elsewhere. Returns false if the key has another.
    pub async fn adopt_session(
        &self,
        agent: &str,
        key: &str,
        id: Uuid,
        last_used: DateTime<Utc>,
    ) -> Result<bool> {
        // A transcript belongs to one key, so that nobody reads another's by naming it.
        let query = sqlx::query_scalar(
            "with adopted as (
                 insert into sessions (tenant, agent, key, id, last_used) select $1, $2, $3, $4, least($5, now())
                 where not exists (select from sessions where tenant = $1 and id = $4)
                     and not exists (select from inbox where tenant = $1 and session_id = $4)
                 on conflict do nothing returning id
             )
             select exists (select from adopted) or exists (select from sessions where (tenant, agent, key, id) = ($1, $2, $3, $4))",
        );
        Ok(query
            .bind(self.id)
            .bind(agent)
            .bind(key)
            .bind(id)
            .bind(last_used)
            .fetch_one(&self.pool)
            .await?)
    }

    /// Oldest first.
    pub async fn open_messages(&self, agent: &str, key: &str) -> Result<Vec<Open>> {
        let query = sqlx::query_as(
            "select i.id, r.id as run, i.body as input from inbox i left join runs r on r.message = i.id and r.ended_at is null
             where i.tenant = $1 and i.agent = $2 and i.session_key = $3 and i.state in ('queued', 'running') order by i.seq",
        );
        Ok(query
            .bind(self.id)
            .bind(agent)
            .bind(key)
            .fetch_all(&self.pool)
            .await?)
    }

    /// How many sessions that `parent` spawned still have work.
    pub async fn busy_children(&self, parent: &str) -> Result<i64> {
        let query = sqlx::query_scalar(
            "select count(distinct s.key) from inbox i join sessions s on (s.tenant, s.agent, s.key) = (i.tenant, i.agent, i.session_key)
             where i.tenant = $1 and i.state in ('queued', 'running') and s.parent = $2",
        );
        Ok(query
            .bind(self.id)
            .bind(parent)
            .fetch_one(&self.pool)
            .await?)
    }

    /// Merges into a running message those that wait right behind it and are the same sender's, in the same chat.
    /// Returns all that it has by now.
    pub async fn gather(&self, head: Uuid) -> Result<Vec<Follower>> {
        let query = sqlx::query_as(
            "with head as (
                 select * from inbox where tenant = $1 and id = $2 and state = 'running' and mergeable for share
             ), waiting as (
                 select w.id, bool_and(w.mergeable and (w.sender, w.audience, w.session_id, w.project, w.model, w.lane) is not distinct from
                                       (h.sender, h.audience, h.session_id, h.project, h.model, h.lane)) over (order by w.seq) as fits
                 from inbox w, head h where (w.tenant, w.agent, w.session_key) = ($1, h.agent, h.session_key) and w.state = 'queued'
             ), merged as (
                 update inbox set state = 'answered', merged_into = $2
                 where id = any (array(select id from waiting where fits)) and state = 'queued' returning id, body, seq
             )
             select id, body, seq from merged union all select id, body, seq from inbox where tenant = $1 and merged_into = $2 order by seq",
        );
        let rows: Vec<(Uuid, String)> =
            query.bind(self.id).bind(head).fetch_all(&self.pool).await?;
        rows.into_iter()
            .map(|(id, body)| {
                Ok(Follower {
                    id,
                    input: serde_json::from_str(&body)?,
                })
            })
            .collect()
    }

    /// Stores what an agent says unprompted, as a message that has its reply already. One `key` is stored once.
    pub async fn announce(
        &self,
        agent: &str,
        to: &str,
        text: &str,
        key: Option<&str>,
    ) -> Result<()> {
        let query = sqlx::query(
            "with stored as (
                insert into inbox (id, tenant, agent, session_key, session_id, sender, dedupe_key, streamed, body, state, announce_to)
                values ($2, $1, $3, $4, $2, 'agent:' || $3, $6, false, '{}', 'answered', $4)
                on conflict do nothing returning id
            )
            insert into outbox (message, tenant, body) select id, $1, $5 from stored",
        );
        let reply = serde_json::to_string(&Outcome::Reply(Reply {
            text: text.into(),
            ..Reply::default()
        }))?;
        let query = query
            .bind(self.id)
            .bind(Uuid::now_v7())
            .bind(agent)
            .bind(to)
            .bind(reply)
            .bind(key);
        query.execute(&self.pool).await?;
        Ok(())
    }

    /// The newest 100 in these sessions, oldest first. A silent reply is none. A failure is one, except
    /// at the end of an allowance, which has one notice for all the runs that it stops.
    pub async fn notices(
        &self,
        agent: &str,
        keys: &[String],
        after: Option<DateTime<Utc>>,
    ) -> Result<Vec<Notice>> {
        let query = sqlx::query_as(
            r#"select i.id, o.body, o.created_at from inbox i join outbox o on o.message = i.id
               where i.tenant = $1 and i.agent = $2 and i.announce_to = any ($3) and o.created_at > coalesce($4, '-infinity')
                   and strpos(o.body, '{"reply":{"text":""') <> 1 and strpos(o.body, '{"failure":{"code":"CallLimit"') <> 1
               order by o.created_at desc limit 100"#,
        );
        let rows: Vec<(Uuid, String, DateTime<Utc>)> = query
            .bind(self.id)
            .bind(agent)
            .bind(keys)
            .bind(after)
            .fetch_all(&self.pool)
            .await?;
        rows.into_iter()
            .rev()
            .map(|(id, body, created_at)| {
                Ok(Notice {
                    id,
                    text: said(body)?,
                    created_at,
                })
            })
            .collect()
    }

    /// The newest 10 notices in a session since its last message, oldest first, that are not its own replies.
    pub async fn notices_meanwhile(&self, session: &Session) -> Result<Vec<String>> {
        let query = sqlx::query_scalar(
            "select o.body from inbox i join outbox o on o.message = i.id
             where i.tenant = $1 and i.agent = $2 and i.announce_to = $3 and o.created_at > $4 and i.session_id <> $5
             order by o.created_at desc limit 10",
        );
        let query = query
            .bind(self.id)
            .bind(&session.agent)
            .bind(&session.key)
            .bind(session.last_used)
            .bind(session.id);
        let bodies: Vec<String> = query.fetch_all(&self.pool).await?;
        let texts: Vec<String> = bodies.into_iter().rev().map(said).collect::<Result<_>>()?;
        Ok(texts.into_iter().filter(|text| !text.is_empty()).collect())
    }

    /// Oldest first, and whole. An agent's are those with people.
    pub async fn exchanges(&self, talk: ExchangeScope<'_>, limit: u16) -> Result<Vec<Exchange>> {
        macro_rules! select {
            ($which:literal) => {
                concat!(
                    "select (extract(epoch from o.created_at) * 1e6)::bigint, i.body, o.body,
                            array(select f.body from inbox f where f.merged_into = i.id order by f.seq)
                     from outbox o join inbox i on i.id = o.message where o.tenant = $1 and i.tenant = $1 and i.state = 'answered' and ",
                    $which, " limit $2"
                )
            };
        }
        let start = |sql| sqlx::query_as(sql).bind(self.id).bind(i64::from(limit));
        let query = match talk {
            ExchangeScope::Session(id) => {
                start(select!("i.session_id = $3 order by i.seq desc")).bind(id)
            }
            ExchangeScope::Agent(agent, after) => {
                let query = start(select!(
                    "i.agent = $3 and o.created_at > $4 and i.sender ~ '^(user|channel|peer):' order by o.created_at"
                ));
                query
                    .bind(agent)
                    .bind(DateTime::from_timestamp_micros(after))
            }
        };
        let mut rows: Vec<(i64, String, String, Vec<String>)> = query.fetch_all(&self.pool).await?;
        rows.sort_by_key(|(at, ..)| *at);
        let read = |(at, first, reply, rest): (i64, String, String, Vec<String>)| {
            let inputs: Vec<Input> = [first]
                .into_iter()
                .chain(rest)
                .map(|body| serde_json::from_str(&body))
                .collect::<serde_json::Result<_>>()?;
            let asked = Vec::from_iter(inputs.iter().map(Input::shown)).join("\n\n");
            let answered = if inputs[0].is_transfer() {
                String::new()
            } else {
                said(reply)?
            };
            Ok(Exchange {
                at,
                asked,
                answered,
            })
        };
        rows.into_iter().map(read).collect()
    }
}

fn said(body: String) -> Result<String> {
    Ok(match outcome(Some(body))? {
        Some(Outcome::Reply(reply)) => reply.with_warning(),
        Some(Outcome::Failure(failure)) => format!("A run failed: {}", failure.message),
        None => String::new(),
    })
}
