//! `sessions_send` writes to another session or agent, and may wait for the reply.

use std::time::Duration;

use cadre_core::error::{ServiceError, ServiceResult};
use cadre_protocol::{Argument, Outcome, Run, ToolDefinition, ToolName};
use cadre_services::inbox::{Body, ReplyTo, Submission};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::time::{Instant, timeout_at};

use super::{Registration, Tool, ToolContext, sessions::check_text};

/// One message may be followed by this many replies, back and forth.
const REPLIES: u8 = 5;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    message: String,
    session_key: Option<String>,
    agent_id: Option<String>,
    timeout_seconds: Option<u64>,
}

struct SessionsSend;

inventory::submit!(Registration::of::<SessionsSend>());

impl Tool for SessionsSend {
    const NAME: ToolName = ToolName::SessionsSend;
    type Arguments = Arguments;

    fn define(run: &Run) -> ToolDefinition {
        let description = if run.setup.reaches_agents {
            "Message another session or agent."
        } else {
            "Message another of your sessions."
        };
        ToolDefinition::new(
            description,
            [
                Argument::text("message").required(),
                Argument::text("sessionKey"),
                Argument::text("agentId").only_if(run.setup.reaches_agents),
                Argument::integer("timeoutSeconds").about("To wait for the reply; default 30"),
            ],
        )
    }

    async fn call(context: &mut ToolContext, send: Arguments) -> ServiceResult<Value> {
        let is_main = |agent: &&String| {
            **agent != context.run.agent_id.name
                && send.session_key == Some(context.caller.view.router.main_session(agent))
        };
        let (agent, key) = match (
            context.caller.view.agents.keys().find(is_main).cloned(),
            send.session_key,
            send.agent_id,
        ) {
            (None, Some(key), _) => context
                .find(&key)
                .await
                .map(|session| (session.agent, session.key))?,
            // Each sending session gets its own session with that agent, so it learns nothing of
            // what others have said.
            (Some(agent), ..) | (_, _, Some(agent)) => {
                let digest = hex::encode(&Sha256::digest(context.as_parent())[..8]);
                (
                    agent.clone(),
                    format!("agent:{agent}:from:{}:{digest}", context.run.agent_id.name),
                )
            }
            _ => return Err(ServiceError::invalid("give a sessionKey or an agentId")),
        };
        if (&agent, &key) == (&context.run.agent_id.name, &context.run.session_key) {
            return Err(ServiceError::invalid("that is this session; just reply"));
        }
        check_text(&send.message)?;
        let wait = Duration::from_secs(send.timeout_seconds.unwrap_or(30).min(600));
        let text = format!(
            "A message from agent {}:\n\n{}",
            context.run.agent_id.name, send.message
        );
        let reply_to = ReplyTo {
            relay: wait.is_zero().then(|| context.relay(REPLIES - 1, None)),
            ..ReplyTo::default()
        };
        let id = context
            .submit(Submission {
                reply_to,
                ..context.submission(&agent, &key, Body::Note(text))?
            })
            .await?;
        if wait.is_zero() {
            return Ok(json!({
                "status": "accepted",
                "sessionKey": key,
                "note": "The reply comes as a message.",
            }));
        }
        let mut progress = context.caller.core.bus.messages.subscribe(id);
        let deadline = Instant::now() + wait;
        loop {
            match context.caller.tenant.outcome(id).await? {
                Some(Outcome::Reply(reply)) => {
                    return Ok(json!({"status": "ok", "sessionKey": key, "reply": reply.text}));
                }
                Some(Outcome::Failure(failure)) => {
                    return Ok(
                        json!({"status": "error", "sessionKey": key, "error": failure.message}),
                    );
                }
                None if timeout_at(deadline, progress.next()).await.is_err() => {
                    return Ok(json!({
                        "status": "timeout",
                        "sessionKey": key,
                        "note": "It goes on; sessions_history will have the reply.",
                    }));
                }
                None => (),
            }
        }
    }
}
