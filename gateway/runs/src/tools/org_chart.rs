//! `org_chart` shows the agents as a tree, or one agent and its managers.

use cadre_core::error::ServiceResult;
use cadre_protocol::{Argument, Run, ToolDefinition, ToolName};
use cadre_services::agents::{self, Member, OrgNode};
use serde::Deserialize;
use serde_json::Value;

use super::{Registration, Tool, ToolContext, arguments::trimmed, company::part};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    #[serde(default, deserialize_with = "trimmed")]
    of: Option<String>,
}

struct OrgChart;

inventory::submit!(Registration::of::<OrgChart>());

impl Tool for OrgChart {
    const NAME: ToolName = ToolName::OrgChart;
    type Arguments = Arguments;

    fn define(_: &Run) -> ToolDefinition {
        ToolDefinition::new(
            "List the company's agents.",
            [Argument::text("of").about("An agent, to get only it and its managers")],
        )
    }

    async fn call(context: &mut ToolContext, arguments: Arguments) -> ServiceResult<Value> {
        let Some(name) = context.agent_name(arguments.of) else {
            return Ok(tree(&agents::org(&context.caller).await?, 0).into());
        };
        let agent = agents::get(&context.caller, &name).await?;
        let mut text = agent_line(&agent.member);
        for manager in &agent.chain_of_command {
            text += &format!("\nwho reports to {}", agent_line(manager));
        }
        Ok(text.into())
    }
}

fn agent_line(agent: &Member) -> String {
    let position = agent.title.as_deref().or(agent.role.as_deref());
    format!(
        "{}{} ({}){}",
        agent.name,
        part(", ", position.unwrap_or_default()),
        agent.status,
        part(": ", agent.capabilities.as_deref().unwrap_or_default())
    )
}

/// Reports are indented under their manager.
fn tree(agents: &[OrgNode], depth: usize) -> String {
    let mut text = String::new();
    for agent in agents {
        text += &format!("{}- {}\n", "  ".repeat(depth), agent_line(&agent.member));
        text += &tree(&agent.reports, depth + 1);
    }
    text
}
