//! `request_approval` asks the board for a hire, a strategy, more money or anything else.

use cadre_core::error::{ServiceError, ServiceResult};
use cadre_protocol::{Argument, Run, ToolDefinition, ToolName};
use cadre_services::{
    approvals::{self, NewApproval, Resubmission},
    fields::typed,
};
use serde::Deserialize;
use serde_json::Value;

use super::{Registration, Tool, ToolContext, arguments::trimmed};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    #[serde(rename = "type", default, deserialize_with = "trimmed")]
    type_: Option<String>,
    #[serde(default, deserialize_with = "trimmed")]
    resubmit: Option<String>,
    #[serde(flatten)]
    proposal: Value,
}

struct RequestApproval;

inventory::submit!(Registration::of::<RequestApproval>());

impl Tool for RequestApproval {
    const NAME: ToolName = ToolName::RequestApproval;
    type Arguments = Arguments;

    fn define(run: &Run) -> ToolDefinition {
        let mut types = vec!["hire_agent", "budget_override", "request_board_approval"];
        if run.persona.proposes_strategy {
            types.insert(1, "approve_ceo_strategy");
        }
        ToolDefinition::new(
            "Ask the board to approve something. You are told the decision.",
            [
                Argument::one_of("type", &types).required(),
                Argument::text("rationale")
                    .about("What you propose, and why")
                    .required()
                    .read_by_people(),
                Argument::text("resubmit").about("The approval that this revises"),
                Argument::text("name").about("hire_agent: lower-case, one word"),
                Argument::text("role").about("hire_agent"),
                Argument::text("capabilities").about("hire_agent"),
                Argument::text("instructions").about("hire_agent"),
                Argument::integer("budgetMonthlyCents").about("hire_agent"),
                Argument::text("budget").about("budget_override"),
                Argument::integer("extraCents").about("budget_override"),
            ],
        )
    }

    async fn call(context: &mut ToolContext, arguments: Arguments) -> ServiceResult<Value> {
        let caller = &mut context.caller;
        let payload = arguments.proposal;
        let approval = match (arguments.resubmit, arguments.type_) {
            (Some(id), _) => {
                let name = caller.name_of(&id);
                approvals::resubmit(
                    caller,
                    name,
                    Resubmission {
                        payload: Some(payload),
                    },
                )
                .await?
            }
            (None, Some(type_)) => {
                let type_ = typed(&type_.into())?;
                approvals::create(
                    caller,
                    NewApproval {
                        type_,
                        payload,
                        issue_ids: None,
                    },
                )
                .await?
            }
            (None, None) => return Err(ServiceError::invalid("missing field `type`")),
        };
        let name = caller.name_of(&approval.id);
        Ok(format!(
            "The approval {name} waits for the board. Nothing is approved yet. \
             End your turn, and you are told the decision."
        )
        .into())
    }
}
