//! `sessions_history` says where a session can be read. The agent reads its own transcripts.
//! Another agent's volume is out of reach, so for its sessions this gives what was said.

use cadre_core::error::ServiceResult;
use cadre_protocol::{Argument, Exchange, Run, ToolDefinition, ToolName};
use cadre_store::ExchangeScope;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Registration, Tool, ToolContext};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    session_key: Option<String>,
}

struct SessionsHistory;

inventory::submit!(Registration::of::<SessionsHistory>());

impl Tool for SessionsHistory {
    const NAME: ToolName = ToolName::SessionsHistory;
    type Arguments = Arguments;

    fn define(_: &Run) -> ToolDefinition {
        ToolDefinition::new(
            "Read a session.",
            [
                Argument::text("sessionKey").required(),
                Argument::integer("limit"),
                Argument::boolean("includeTools"),
            ],
        )
    }

    async fn call(context: &mut ToolContext, query: Arguments) -> ServiceResult<Value> {
        let session = context
            .find(
                query
                    .session_key
                    .as_deref()
                    .unwrap_or(&context.run.session_key),
            )
            .await?;
        if session.agent == context.run.agent_id.name {
            return Ok(json!({"transcript": session.id}));
        }
        let exchanges = context
            .caller
            .tenant
            .exchanges(ExchangeScope::Session(session.id), 100)
            .await?;
        Ok(json!({"exchanges": Vec::from_iter(exchanges.into_iter().map(Exchange::abridged))}))
    }
}
