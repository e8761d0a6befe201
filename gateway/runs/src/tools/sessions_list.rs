//! `sessions_list` lists the sessions that a run may see.

use cadre_core::error::ServiceResult;
use cadre_protocol::{Argument, Run, ToolDefinition, ToolName};
use chrono::{TimeDelta, Utc};
use serde::Deserialize;
use serde_json::Value;

use super::{Registration, Tool, ToolContext, sessions::describe};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    limit: Option<u16>,
    active_minutes: Option<u32>,
}

struct SessionsList;

inventory::submit!(Registration::of::<SessionsList>());

impl Tool for SessionsList {
    const NAME: ToolName = ToolName::SessionsList;
    type Arguments = Arguments;

    fn define(_: &Run) -> ToolDefinition {
        ToolDefinition::new(
            "List the sessions that you may see.",
            [
                Argument::integer("limit"),
                Argument::integer("activeMinutes"),
            ],
        )
    }

    async fn call(context: &mut ToolContext, query: Arguments) -> ServiceResult<Value> {
        let since = query
            .active_minutes
            .filter(|minutes| *minutes > 0)
            .map(|minutes| Utc::now() - TimeDelta::minutes(minutes.into()));
        let sessions = context
            .visible(None, query.limit.unwrap_or(50).clamp(1, 200))
            .await?;
        Ok(sessions
            .iter()
            .filter(|session| Some(session.last_used) >= since)
            .map(describe)
            .collect())
    }
}
