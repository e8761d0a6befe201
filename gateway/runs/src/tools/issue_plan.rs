//! `issue_plan` writes an Issue's plan, unless that would replace a version that the model has not
//! read.

use cadre_core::error::{ServiceError, ServiceResult};
use cadre_protocol::{Argument, Run, ToolDefinition, ToolName};
use cadre_services::issues::documents::{self, PLAN, Revision};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Registration, Tool, ToolContext,
    arguments::trimmed,
    company::{issue_argument, name_in, plan_note},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    plan: String,
    #[serde(default, deserialize_with = "trimmed")]
    issue: Option<String>,
}

struct IssuePlan;

inventory::submit!(Registration::of::<IssuePlan>());

impl Tool for IssuePlan {
    const NAME: ToolName = ToolName::IssuePlan;
    type Arguments = Arguments;

    fn define(run: &Run) -> ToolDefinition {
        ToolDefinition::new(
            "Write or replace an issue's plan.",
            [Argument::text("plan").required(), issue_argument(run)],
        )
    }

    async fn call(context: &mut ToolContext, arguments: Arguments) -> ServiceResult<Value> {
        let name = context.issue_name(arguments.issue)?;
        let caller = &context.caller;
        let latest = documents::find(caller, &name, PLAN).await?;
        if let Some(latest) = &latest {
            let revision = latest.latest_revision_id.to_string();
            let was_read = context.notes.get(&plan_note(&name)) == Some(&revision);
            let is_own = name_in(latest.updated_by_agent_id.as_deref()) == caller.name;
            if !was_read && !is_own {
                return Err(ServiceError::conflict(
                    "someone else has written a version of the plan that you have not read, so \
                     nothing was saved. Read it with issue_get, and keep their changes",
                ));
            }
        }
        let revision = Revision {
            title: None,
            body: arguments.plan,
            base_revision_id: latest.map(|latest| latest.latest_revision_id),
        };
        documents::put(caller, &name, PLAN, revision).await?;
        Ok("The plan is saved. It does none of the work by itself.".into())
    }
}
