//! An agent's connection and its runs. Every write here is fenced: once the connection has changed
//! hands, its former holder can start, use and end nothing.

use std::time::Duration;

use cadre_protocol::{Failure, Findings, Input, Outcome, Reply, codes};
use uuid::Uuid;

use crate::{
    Lease, MessageState, Provenance, Result, Tenant,
    provenance::{provenance_of, query_with_provenance},
    replies::sending_replies,
};

/// A message is dead-lettered when this many of its runs have failed.
pub const ATTEMPTS: i32 = 3;

/// A message that awaits an action goes on after this in any case. Its action expires long before.
const LONGEST_AWAIT: Duration = Duration::from_secs(30 * 24 * 3600);

/// The right to run one agent's messages.
#[derive(Clone)]
pub struct AgentLease {
    pub(crate) tenant: Tenant,
    pub(crate) agent: String,
    pub(crate) fence: i64,
}

/// These messages wait, and so do those behind them in their sessions.
#[derive(Default)]
pub struct Holds {
    /// A Budget stops these projects.
    pub projects: Vec<String>,
    /// A Budget stops these Issues.
    pub issues: Vec<String>,
    /// The agent is paused, so only the messages that move files may run.
    pub all_but_transfers: bool,
}

/// A run that has just begun.
pub struct Claim {
    pub run: Uuid,
    /// Only the secret's digest is stored.
    pub secret: Uuid,
    pub message: Uuid,
    pub session: Uuid,
    pub session_key: String,
    pub mergeable: bool,
    pub model: String,
    pub streamed: bool,
    pub is_first_try: bool,
    /// This many earlier runs of the message failed.
    pub failures: i32,
    /// The model has been failing for this long, if the message was suspended for that.
    pub outage_seconds: Option<f64>,
    pub provenance: Provenance,
    /// The allowance has had this many calls. It is 0 for a message that begins its own.
    pub calls_made: i64,
    pub project: Option<String>,
    pub issue: Option<String>,
    /// This is what earlier runs have sent ahead to the chat, as a JSON string.
    told: Option<String>,
    pub input: Input,
}

impl Claim {
    pub fn told(&self) -> Result<String> {
        crate::traffic::parse_told(self.told.as_deref())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum RunOutcome {
    Replied(Reply),
    /// With a `retry_after`, the message runs again after that many seconds, unless this was its
    /// last attempt.
    Failed(Failure),
    /// The run was stopped through no fault of the message, which waits again. No attempt is
    /// counted.
    Interrupted,
    /// The model has been failing for `outage`, and the message waits for `pause`. No attempt is
    /// counted.
    Suspended {
        pause: Duration,
        outage: Duration,
    },
    /// The message waits for an action's Approval. No attempt is counted.
    AwaitsAction,
}

/// How an outcome is stored.
struct Ending {
    state: MessageState,
    /// This is the failure's code, if an attempt is counted.
    failure: Option<String>,
    /// The listing of runs shows this if no attempt is counted.
    label: Option<&'static str>,
    /// This is the JSON of what the sender is told, unless the message waits again.
    body: Option<String>,
    pause: Option<Duration>,
    outage: Option<Duration>,
    awaits_action: bool,
}

impl Ending {
    fn of(outcome: RunOutcome) -> Result<Self> {
        let requeued = Self {
            state: MessageState::Queued,
            failure: None,
            label: None,
            body: None,
            pause: None,
            outage: None,
            awaits_action: false,
        };
        Ok(match outcome {
            RunOutcome::Interrupted => Self {
                label: Some("Interrupted"),
                ..requeued
            },
            RunOutcome::Suspended { pause, outage } => {
                // PostgreSQL's intervals have no nanoseconds.
                let in_millis =
                    |time: Duration| Some(Duration::from_millis(time.as_millis() as u64));
                Self {
                    label: Some("Suspended"),
                    pause: in_millis(pause),
                    outage: in_millis(outage),
                    ..requeued
                }
            }
            RunOutcome::AwaitsAction => Self {
                label: Some(codes::AWAITING_APPROVAL),
                pause: Some(LONGEST_AWAIT),
                awaits_action: true,
                ..requeued
            },
            RunOutcome::Replied(reply) => {
                let body = serde_json::to_string(&Outcome::Reply(reply))?;
                Self {
                    state: MessageState::Answered,
                    body: Some(body),
                    ..requeued
                }
            }
            RunOutcome::Failed(failure) => {
                let state = match failure.retry_after {
                    Some(_) => MessageState::Queued,
                    None if codes::is_given_up(&failure.code) => MessageState::Dead,
                    None => MessageState::Failed,
                };
                let pause = match failure.retry_after {
                    None | Some(0) => None,
                    Some(seconds) => Some(Duration::from_secs(seconds.into())),
                };
                let code = failure.code.clone();
                let body = serde_json::to_string(&Outcome::Failure(failure))?;
                Self {
                    state,
                    failure: Some(code),
                    body: Some(body),
                    pause,
                    ..requeued
                }
            }
        })
    }
}

/// What became of a run's message.
#[derive(Debug)]
pub struct Ended {
    message: Uuid,
    pub state: MessageState,
    /// This is true if the agent had other messages waiting.
    pub others_wait: bool,
}

impl Tenant {
    /// Takes the agent's connection from whoever had it, and puts their runs' messages back.
    /// Also returns the messages for which that was the last attempt.
    pub async fn connect(&self, agent: &str, replica: &Lease) -> Result<(AgentLease, Vec<Uuid>)> {
        let query = sqlx::query_scalar!(
            "insert into agents as a (tenant, name, fence, lease, lease_fence)
             values ($1, $2, 1, $3, $4)
             on conflict (tenant, name) do update
             set fence = a.fence + 1, lease = $3, lease_fence = $4
             returning fence",
            self.id,
            agent,
            replica.name,
            replica.fence,
        );
        let lease = AgentLease {
            tenant: self.clone(),
            agent: agent.into(),
            fence: query.fetch_one(&self.pool).await?,
        };
        let dead = lease.end_lost(lease.fence - 1).await?;
        Ok((lease, dead))
    }
}

impl AgentLease {
    pub fn agent(&self) -> &str {
        &self.agent
    }

    pub fn fence(&self) -> i64 {
        self.fence
    }

    /// Begins up to `room` runs, each for the oldest message of a session that has none going.
    /// `model` is for sessions that have not chosen one.
    pub async fn claim(
        &self,
        room: usize,
        model: &str,
        fallbacks: &[String],
        holds: &Holds,
    ) -> Result<Vec<Claim>> {
        // The share lock makes a takeover wait for this commit, and so see these runs.
        let query = query_with_provenance!(
            r#"with held as (
                   select from agents
                   where tenant = $1 and name = $2 and fence = $3 and lease is not null for share
               ), heads as (
                   select distinct on (session_key) id, seq, state, project, issue, is_transfer,
                       resume_at,
                       max(not_before) over (partition by session_key) as quiet_at
                   from inbox where tenant = $1 and agent = $2 and state in ('queued', 'running')
                   order by session_key, state desc, seq
               ), taken as (
                   update inbox i set state = 'running'
                   where id = any (array(
                           select id from heads, held where state = 'queued' and resume_at is null
                               and (project = any ($7)) is not true
                               and (issue = any ($8)) is not true and (is_transfer or not $9)
                               and (quiet_at > now()) is not true
                           order by seq limit $4))
                       and state = 'queued'
                   returning gen_random_uuid() as "run!", gen_random_uuid() as "secret!",
                       id as message, seq, session_id as session, session_key, mergeable,
                       coalesce(model, $5) as "model!", streamed, failures, project, issue, told,
                       body as input,
                       (select 1 from runs r where r.message = i.id limit 1) is null
                           as "is_first_try!",
                       extract(epoch from now() - outage_since)::float8 as outage_seconds,
                       case when allowance is null then 0 else calls_made($1, allowance) end
                           as "calls_made!","#
                + PROVENANCE
                + r#"
               ), begun as (
                   insert into runs (id, tenant, agent, message, fence, model, fallbacks, key_hash)
                   select "run!", $1, $2, message, $3, "model!", $6, sha256(uuid_send("secret!"))
                   from taken
               )
               select * from taken order by seq"#,
            self.tenant.id,
            self.agent,
            self.fence,
            room as i64,
            model,
            fallbacks,
            &holds.projects,
            &holds.issues,
            holds.all_but_transfers,
        );
        let mut claims = Vec::new();
        for row in query.fetch_all(&self.tenant.pool).await? {
            claims.push(Claim {
                run: row.run,
                secret: row.secret,
                message: row.message,
                session: row.session,
                session_key: row.session_key,
                mergeable: row.mergeable,
                model: row.model,
                streamed: row.streamed,
                is_first_try: row.is_first_try,
                failures: row.failures,
                outage_seconds: row.outage_seconds,
                provenance: provenance_of!(row),
                calls_made: row.calls_made,
                project: row.project,
                issue: row.issue,
                told: row.told,
                input: serde_json::from_str(&row.input)?,
            });
        }
        Ok(claims)
    }

    pub async fn record(&self, findings: &Findings) -> Result<()> {
        let query = sqlx::query!(
            "update agents set findings = $4 where tenant = $1 and name = $2 and fence = $3",
            self.tenant.id,
            self.agent,
            self.fence,
            serde_json::to_string(findings)?,
        );
        query.execute(&self.tenant.pool).await?;
        Ok(())
    }

    /// Returns whether this lease still holds the agent's connection.
    pub async fn is_current(&self) -> Result<bool> {
        let query = sqlx::query_scalar!(
            r#"select exists (
                   select from agents
                   where tenant = $1 and name = $2 and fence = $3 and lease is not null
               ) as "current!""#,
            self.tenant.id,
            self.agent,
            self.fence,
        );
        Ok(query.fetch_one(&self.tenant.pool).await?)
    }

    /// Ends a run, and with it stores the reply or puts the message back. Returns `None` if the run
    /// had ended already.
    pub async fn end(&self, run: Uuid, outcome: RunOutcome) -> Result<Option<Ended>> {
        Ok(self.end_runs(Some(run), self.fence, outcome).await?.pop())
    }

    /// Gives the connection up. Its runs count as failed. Returns the messages for which that was
    /// the last attempt.
    pub async fn disconnect(&self) -> Result<Vec<Uuid>> {
        let query = sqlx::query!(
            "update agents set lease = null, lease_fence = null
             where tenant = $1 and name = $2 and fence = $3",
            self.tenant.id,
            self.agent,
            self.fence,
        );
        query.execute(&self.tenant.pool).await?;
        // After a crash here the messages still count as work, so the agent wakes and `connect`
        // ends the runs.
        self.end_lost(self.fence).await
    }

    async fn end_lost(&self, up_to_fence: i64) -> Result<Vec<Uuid>> {
        let message =
            "the agent's connection was lost in mid-run; its pod's log and restart reason say why";
        let lost = RunOutcome::Failed(Failure::transient("AgentLost", message));
        let ended = self.end_runs(None, up_to_fence, lost).await?;
        Ok(ended
            .into_iter()
            .filter(|ended| ended.state != MessageState::Queued)
            .map(|ended| ended.message)
            .collect())
    }

    async fn end_runs(
        &self,
        run: Option<Uuid>,
        up_to_fence: i64,
        outcome: RunOutcome,
    ) -> Result<Vec<Ended>> {
        let ending = Ending::of(outcome)?;
        let query = sending_replies!(query_as!(
            Ended,
            r#"with ended as (
                   update runs set ended_at = now(), failure = coalesce($9, $6)
                   where tenant = $1 and agent = $2 and ended_at is null and fence <= $3
                       and ($4::uuid is null or id = $4)
                   returning message
               ), moved as (
                   update inbox set
                       failures = failures + ($6 is not null)::int,
                       state = case
                           when $5 <> 'queued' then $5
                           when cancellation is not null then 'failed'
                           when $6 is not null and failures + 1 >= $8 then 'dead'
                           else 'queued' end,
                       resume_at = now() + $10::interval,
                       outage_since = now() - $11::interval,
                       awaits_action = $12,
                       -- A caller of the chat route does not stay for days, so the reply is also a notice.
                       announce_to = coalesce(announce_to, case
                           when $12 and channel is null and owes_report is null and sender ~ '^(user|channel):'
                           then session_key end)
                   where id = any (array(select message from ended))
                   returning id, state, cancellation, is_transfer
               ), replied as (
                   insert into outbox (message, tenant, body)
                   select id, $1,
                       case when $5 = 'queued' and state = 'failed' then cancellation else $7 end
                   from moved where state <> 'queued' returning message, body
               )"#
                + SENT
                + r#", touched as (
                   update agents set last_active = now(),
                       -- Moving files says nothing of whether the agent can work.
                       last_failure = case when (select bool_and(is_transfer) from moved)
                           then last_failure else $6 end
                   where tenant = $1 and name = $2 and exists (select from ended)
               )
               select id as message, state as "state: MessageState",
                   exists (select from inbox where tenant = $1 and agent = $2 and state = 'queued')
                       as "others_wait!"
               from moved"#,
            self.tenant.id,       // $1
            self.agent,           // $2
            up_to_fence,          // $3
            run,                  // $4
            ending.state as _,    // $5
            ending.failure,       // $6
            ending.body,          // $7
            ATTEMPTS,             // $8
            ending.label,         // $9
            ending.pause as _,    // $10
            ending.outage as _,   // $11
            ending.awaits_action, // $12
        ));
        Ok(query.fetch_all(&self.tenant.pool).await?)
    }
}
