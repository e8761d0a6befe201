//! `session_status` gives the time, and the model and queue of a session.

use cadre_core::error::ServiceResult;
use cadre_protocol::{Argument, Run, ToolDefinition, ToolName};
use chrono::Utc;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Registration, Tool, ToolContext, sessions::describe};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    session_key: Option<String>,
}

struct SessionStatus;

inventory::submit!(Registration::of::<SessionStatus>());

impl Tool for SessionStatus {
    const NAME: ToolName = ToolName::SessionStatus;
    type Arguments = Arguments;

    fn define(_: &Run) -> ToolDefinition {
        ToolDefinition::new(
            "The time, and a session's model and queue.",
            [Argument::text("sessionKey")],
        )
    }

    async fn call(context: &mut ToolContext, query: Arguments) -> ServiceResult<Value> {
        let (mut status, agent, key) = match query.session_key {
            Some(key) => context
                .find(&key)
                .await
                .map(|session| (describe(&session), session.agent, session.key))?,
            None => {
                let own = json!({
                    "sessionKey": context.run.session_key,
                    "agent": context.run.agent_id.name,
                    "model": context.run.model,
                });
                (
                    own,
                    context.run.agent_id.name.clone(),
                    context.run.session_key.clone(),
                )
            }
        };
        let (running, waiting): (Vec<_>, Vec<_>) = context
            .caller
            .tenant
            .open_messages(&agent, &key)
            .await?
            .into_iter()
            .partition(|open| open.run.is_some());
        let zone = context.caller.view.time_zone();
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
}
