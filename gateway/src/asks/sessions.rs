//! The session tools.

use std::time::Duration;

use cadre_crds::Visibility;
use cadre_protocol::{Exchange, Outcome, Relay};
use cadre_store::{ExchangeScope, Session, SessionScope};
use chrono::{TimeDelta, Utc};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::time::{Instant, timeout_at};
use uuid::Uuid;

use super::{Asker, forbidden};
use crate::{
    bus::AgentId,
    error::ApiError,
    inbox::{self, Body, ReplyTo, SessionTarget, Source, Submission, SubmitError, board_session},
};

/// How many agents' messages may follow from one person's or timer's.
pub(crate) const HOPS: u32 = 10;
const CHILDREN: i64 = 5;
const REPLIES: u8 = 5;
const TEXT_BYTES: usize = 64 << 10;

pub(super) fn check_text(text: &str) -> Result<(), ApiError> {
    if text.trim().is_empty() || text.len() > TEXT_BYTES {
        Err(ApiError::invalid(
            "the text is empty, or longer than 64 KiB",
        ))
    } else {
        Ok(())
    }
}

impl Asker {
    fn as_parent(&self) -> String {
        inbox::as_parent(&self.id.name, &self.session_key)
    }

    /// Where a person hears of what this session says unprompted.
    pub(super) fn listener(&self) -> String {
        let is_chat = self.run.provenance.origin.is_person() || !self.is_for_owner();
        let usual = || {
            if is_chat {
                self.session_key.clone()
            } else {
                board_session(&self.id.name)
            }
        };
        self.run.announce_to.clone().unwrap_or_else(usual)
    }

    async fn visible(&self, key: Option<&str>, limit: u16) -> Result<Vec<Session>, ApiError> {
        let visibility = self
            .settings
            .tools
            .spec
            .sessions
            .as_ref()
            .and_then(|tools| tools.visibility)
            .unwrap_or_default();
        let name = &self.id.name;
        let parent = self.as_parent();
        let agents = match visibility {
            // Other sessions are other people's.
            _ if !self.is_for_owner() => Vec::new(),
            Visibility::Agent => vec![name.clone()],
            Visibility::All => self
                .view
                .agents
                .keys()
                .filter(|other| self.view.may_talk(name, other))
                .cloned()
                .collect(),
            _ => Vec::new(),
        };
        let scope = SessionScope {
            agent: name,
            key: &self.session_key,
            parent: (visibility != Visibility::Own).then_some(&parent),
            agents: &agents,
        };
        let key = key.map(|key| key.replace('\0', " "));
        let mut sessions = self.tenant.sessions(&scope, key.as_deref(), limit).await?;
        if !self.is_for_owner() {
            // With `dmScope: main`, other people have spawned sessions from this one too.
            sessions.retain(|session| {
                session.key == self.session_key || session.party() == self.run.provenance.party
            });
        }
        Ok(sessions)
    }

    pub(super) async fn find(&self, key: &str) -> Result<Session, ApiError> {
        let key = if key == "main" {
            &self.view.router.main_session(&self.id.name)
        } else {
            key
        };
        self.visible(Some(key), 1).await?.pop().ok_or_else(|| {
            forbidden("there is no such session, or tools.sessions.visibility hides it")
        })
    }

    /// A message to another session, on this run's account.
    fn submission(&self, agent: &str, key: &str, body: Body) -> Result<Submission, ApiError> {
        if !self.view.may_talk(&self.id.name, agent) {
            return Err(forbidden(
                "that agent does not exist, or the Company's agentToAgent does not list you both",
            ));
        }
        self.view.available(agent)?;
        if self.input.hops >= HOPS {
            return Err(forbidden(format!(
                "{HOPS} messages between agents have followed from one another; stop, and tell a person"
            )));
        }
        let to = AgentId {
            namespace: self.id.namespace.clone(),
            name: agent.into(),
        };
        let session = SessionTarget::Spawned {
            key: key.into(),
            parent: self.as_parent(),
        };
        let source = Source::caused_by(&self.id.name, &self.run.provenance, self.input.hops);
        Ok(Submission {
            attribution: self.run.attribution.clone(),
            ..Submission::new(to, session, source, body)
        })
    }

    async fn submit(&self, submission: Submission) -> Result<Uuid, ApiError> {
        self.gateway
            .inbox(&self.tenant)
            .submit(submission)
            .await
            .map_err(|error| match error {
                SubmitError::Store(error) => error.into(),
                SubmitError::QueueFull | SubmitError::SessionFull(_) => {
                    forbidden("that agent's queue is full")
                }
            })
    }

    fn relay(&self, turns_left: u8, label: Option<String>) -> Relay {
        Relay {
            agent: self.id.name.clone(),
            session_key: self.session_key.clone(),
            turns_left,
            label,
            address: self.input.address.clone(),
            party: Some(self.run.provenance.party.to_string()),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SessionQuery {
    session_key: Option<String>,
    limit: Option<u16>,
    active_minutes: Option<u32>,
}

fn describe(session: &Session) -> Value {
    json!({"sessionKey": session.key, "agent": session.agent, "updatedAt": session.last_used, "model": session.model, "spawned": session.parent.is_some()})
}

pub(super) async fn list(asker: &Asker, query: SessionQuery) -> Result<Value, ApiError> {
    let since = query
        .active_minutes
        .filter(|minutes| *minutes > 0)
        .map(|minutes| Utc::now() - TimeDelta::minutes(minutes.into()));
    let sessions = asker
        .visible(None, query.limit.unwrap_or(50).clamp(1, 200))
        .await?;
    Ok(sessions
        .iter()
        .filter(|session| Some(session.last_used) >= since)
        .map(describe)
        .collect())
}

pub(super) async fn status(asker: &Asker, query: SessionQuery) -> Result<Value, ApiError> {
    let (mut status, agent, key) = match query.session_key {
        Some(key) => asker
            .find(&key)
            .await
            .map(|session| (describe(&session), session.agent, session.key))?,
        None => {
            let own = json!({"sessionKey": asker.session_key, "agent": asker.id.name, "model": asker.run.model});
            (own, asker.id.name.clone(), asker.session_key.clone())
        }
    };
    let (running, waiting): (Vec<_>, Vec<_>) = asker
        .tenant
        .open_messages(&agent, &key)
        .await?
        .into_iter()
        .partition(|open| open.run.is_some());
    let zone = asker.view.time_zone();
    status["running"] = json!(!running.is_empty());
    status["queued"] = json!(waiting.len());
    status["time"] = json!(
        Utc::now()
            .with_timezone(&zone)
            .format("%A %FT%T%:z")
            .to_string()
    );
    status["timeZone"] = json!(zone.name());
    Ok(status)
}

/// The agent reads its own transcripts. Another's volume is out of reach, so it gets what was said.
pub(super) async fn history(asker: &Asker, query: SessionQuery) -> Result<Value, ApiError> {
    let session = asker
        .find(query.session_key.as_deref().unwrap_or(&asker.session_key))
        .await?;
    if session.agent == asker.id.name {
        return Ok(json!({"transcript": session.id}));
    }
    let exchanges = asker
        .tenant
        .exchanges(ExchangeScope::Session(session.id), 100)
        .await?;
    Ok(json!({"exchanges": Vec::from_iter(exchanges.into_iter().map(Exchange::abridged))}))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Send {
    message: String,
    session_key: Option<String>,
    agent_id: Option<String>,
    timeout_seconds: Option<u64>,
}

pub(super) async fn send(asker: &Asker, send: Send) -> Result<Value, ApiError> {
    let is_main = |agent: &&String| {
        **agent != asker.id.name && send.session_key == Some(asker.view.router.main_session(agent))
    };
    let (agent, key) = match (
        asker.view.agents.keys().find(is_main).cloned(),
        send.session_key,
        send.agent_id,
    ) {
        (None, Some(key), _) => asker
            .find(&key)
            .await
            .map(|session| (session.agent, session.key))?,
        // Each asking session has its own there, so it learns nothing of what others have said.
        (Some(agent), ..) | (_, _, Some(agent)) => {
            let digest = hex::encode(&Sha256::digest(asker.as_parent())[..8]);
            (
                agent.clone(),
                format!("agent:{agent}:from:{}:{digest}", asker.id.name),
            )
        }
        _ => return Err(ApiError::invalid("give a sessionKey or an agentId")),
    };
    if (&agent, &key) == (&asker.id.name, &asker.session_key) {
        return Err(ApiError::invalid("that is this session; just reply"));
    }
    check_text(&send.message)?;
    let wait = Duration::from_secs(send.timeout_seconds.unwrap_or(30).min(600));
    let text = format!(
        "A message from agent {}:\n\n{}",
        asker.id.name, send.message
    );
    let reply_to = ReplyTo {
        relay: wait.is_zero().then(|| asker.relay(REPLIES - 1, None)),
        ..ReplyTo::default()
    };
    let id = asker
        .submit(Submission {
            reply_to,
            ..asker.submission(&agent, &key, Body::Note(text))?
        })
        .await?;
    if wait.is_zero() {
        return Ok(
            json!({"status": "accepted", "sessionKey": key, "note": "The reply comes as a message."}),
        );
    }
    let mut news = asker.gateway.bus.messages.subscribe(id);
    let deadline = Instant::now() + wait;
    loop {
        match asker.tenant.outcome(id).await? {
            Some(Outcome::Reply(reply)) => {
                return Ok(json!({"status": "ok", "sessionKey": key, "reply": reply.text}));
            }
            Some(Outcome::Failure(failure)) => {
                return Ok(json!({"status": "error", "sessionKey": key, "error": failure.message}));
            }
            None if timeout_at(deadline, news.next()).await.is_err() => {
                return Ok(
                    json!({"status": "timeout", "sessionKey": key, "note": "It goes on; sessions_history will have the reply."}),
                );
            }
            None => (),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Spawn {
    task: String,
    label: Option<String>,
    agent_id: Option<String>,
    model: Option<String>,
    run_timeout_seconds: Option<u32>,
}

pub(super) async fn spawn(asker: &Asker, spawn: Spawn) -> Result<Value, ApiError> {
    let parent = asker.as_parent();
    let agent = spawn.agent_id.unwrap_or_else(|| asker.id.name.clone());
    if asker.tenant.busy_children(&parent).await? >= CHILDREN {
        return Err(forbidden(format!(
            "{CHILDREN} sub-agents of this session are at work; wait for one"
        )));
    }
    // A group or a stranger does not get to pick a dearer model.
    let model = spawn
        .model
        .filter(|_| {
            asker
                .run
                .provenance
                .party
                .is_private(&asker.run.provenance.origin)
        })
        .map(|name| asker.view.model(Some(&name)))
        .transpose()?
        .map(|model| model.reference());
    let key = format!("agent:{agent}:subagent:{}", Uuid::now_v7());
    check_text(&spawn.task)?;
    let label = format!("{:.80}", spawn.label.unwrap_or_else(|| key.clone()));
    let task = Body::Task {
        text: spawn.task,
        timeout_seconds: spawn.run_timeout_seconds.filter(|seconds| *seconds > 0),
    };
    let reply_to = ReplyTo {
        relay: Some(asker.relay(0, Some(label))),
        ..ReplyTo::default()
    };
    let id = asker
        .submit(Submission {
            reply_to,
            model,
            ..asker.submission(&agent, &key, task)?
        })
        .await?;
    Ok(
        json!({"status": "accepted", "runId": id, "childSessionKey": key, "note": "Its report comes as a message, so do not wait."}),
    )
}
