//! `costs` gives what an agent and those below it have spent.

use cadre_core::error::ServiceResult;
use cadre_protocol::{Argument, Run, ToolDefinition, ToolName};
use cadre_services::costs::{self, Span};
use serde::Deserialize;
use serde_json::Value;

use super::{Registration, Tool, ToolContext, arguments::trimmed, company::dollars};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    #[serde(default, deserialize_with = "trimmed")]
    from: Option<String>,
    #[serde(default, deserialize_with = "trimmed")]
    to: Option<String>,
}

struct Costs;

inventory::submit!(Registration::of::<Costs>());

impl Tool for Costs {
    const NAME: ToolName = ToolName::Costs;
    type Arguments = Arguments;

    fn define(_: &Run) -> ToolDefinition {
        ToolDefinition::new(
            "What you and the agents below you have spent, by default this month.",
            [
                Argument::text("from").about("YYYY-MM-DD"),
                Argument::text("to"),
            ],
        )
    }

    async fn call(
        context: &mut ToolContext,
        Arguments { from, to }: Arguments,
    ) -> ServiceResult<Value> {
        let mut text = String::new();
        let mut total = 0;
        for agent in costs::by_agent(&context.caller, Span { from, to }).await? {
            text += &format!(
                "{}: {}\n",
                agent.agent_name,
                dollars(agent.spend.cost_cents)
            );
            total += agent.spend.cost_cents;
        }
        Ok(format!("{text}In all: {}", dollars(total)).into())
    }
}
