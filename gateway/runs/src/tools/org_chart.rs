//! `org_chart` shows the agents as a tree and then the people, or one agent and its managers.

use cadre_core::error::ServiceResult;
use cadre_crds::Person;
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
        let view = &context.caller.view;
        let Some(name) = context.agent_name(arguments.of) else {
            let mut text = tree(&agents::org(&context.caller).await?, 0);
            let people = view
                .people()
                .iter()
                .map(|it| format!("- {}\n", person_line(it)));
            text += &part("People, who take issues too:\n", &String::from_iter(people));
            return Ok(text.into());
        };
        if let Some(person) = view.find_person(&name)
            && !view.agents.contains_key(&name)
        {
            return Ok(person_line(person).into());
        }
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

fn person_line(person: &Person) -> String {
    let title = part(", ", person.title.as_deref().unwrap_or_default());
    format!("{}{title} (a person)", person.name)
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
