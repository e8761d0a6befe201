//! `sessions_spawn` starts a sub-agent, whose report comes back as a message.

use cadre_core::error::{ServiceError, ServiceResult};
use cadre_protocol::{Argument, Run, ToolDefinition, ToolName};
use cadre_services::inbox::{Body, ReplyTo, Submission};
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Registration, Tool, ToolContext, sessions::check_text};

/// This many sub-agents of one session may work at once.
const CHILDREN: i64 = 5;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    task: String,
    label: Option<String>,
    agent_id: Option<String>,
    model: Option<String>,
    run_timeout_seconds: Option<u32>,
}

struct SessionsSpawn;

inventory::submit!(Registration::of::<SessionsSpawn>());

impl Tool for SessionsSpawn {
    const NAME: ToolName = ToolName::SessionsSpawn;
    type Arguments = Arguments;

    fn define(run: &Run) -> ToolDefinition {
        ToolDefinition::new(
            "Start a sub-agent on a task. It reports back by itself.",
            [
                Argument::text("task").required(),
                Argument::text("label"),
                Argument::text("agentId").only_if(run.setup.reaches_agents),
                Argument::text("model").only_if(run.guest.is_none()),
                Argument::integer("runTimeoutSeconds"),
            ],
        )
    }

    async fn call(context: &mut ToolContext, spawn: Arguments) -> ServiceResult<Value> {
        let parent = context.as_parent();
        let agent = spawn
            .agent_id
            .unwrap_or_else(|| context.run.agent_id.name.clone());
        if context.caller.tenant.busy_children(&parent).await? >= CHILDREN {
            return Err(ServiceError::forbidden(format!(
                "{CHILDREN} sub-agents of this session are at work; wait for one"
            )));
        }
        // A group or a stranger does not get to pick a dearer model.
        let model = spawn
            .model
            .filter(|_| {
                context
                    .run
                    .provenance
                    .party
                    .is_private(&context.run.provenance.origin)
            })
            .map(|name| context.caller.view.model(Some(&name)))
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
            relay: Some(context.relay(0, Some(label))),
            ..ReplyTo::default()
        };
        let id = context
            .submit(Submission {
                reply_to,
                model,
                ..context.submission(&agent, &key, task)?
            })
            .await?;
        Ok(json!({
            "status": "accepted",
            "runId": id,
            "childSessionKey": key,
            "note": "Its report comes as a message, so do not wait.",
        }))
    }
}
