//! `issue_create` files an Issue, as a part of the run's own if it has one.

use cadre_core::error::ServiceResult;
use cadre_crds::Priority;
use cadre_protocol::{Argument, Run, ToolDefinition, ToolName};
use cadre_services::issues::{self, IssueResponse, NewIssue};
use serde::Deserialize;
use serde_json::Value;

use super::{Registration, Tool, ToolContext, arguments::trimmed, company::part};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    title: String,
    description: Option<String>,
    #[serde(default, deserialize_with = "trimmed")]
    assignee: Option<String>,
    #[serde(default, deserialize_with = "trimmed")]
    reviewer: Option<String>,
    #[serde(default, deserialize_with = "trimmed")]
    priority: Option<Priority>,
    #[serde(default, deserialize_with = "trimmed")]
    project: Option<String>,
    blocked_by: Option<Vec<String>>,
    deliverables: Option<Vec<String>>,
    #[serde(default, deserialize_with = "trimmed")]
    repository: Option<String>,
}

struct IssueCreate;

inventory::submit!(Registration::of::<IssueCreate>());

impl Tool for IssueCreate {
    const NAME: ToolName = ToolName::IssueCreate;
    type Arguments = Arguments;

    fn define(run: &Run) -> ToolDefinition {
        let people = &run.persona.people;
        let assignee = if people.is_empty() {
            "An agent's name".into()
        } else {
            format!("An agent's name, or a person's: {}", people.join(", "))
        };
        let description = if run.persona.reports.is_empty() && people.is_empty() {
            "File an issue for yourself, for work that can wait."
        } else if run.issue.is_some() {
            "Delegate work to an agent below you, as a new issue. \
             It gets your task's files and what you deliver, and you get what it delivers."
        } else if run.persona.reports.is_empty() {
            "File an issue for a step that only a person can do, or for yourself."
        } else {
            "Delegate work to an agent below you, as a new issue. \
             That agent cannot read your workspace."
        };
        let repositories =
            Vec::from_iter(run.repositories.iter().map(|remote| remote.name.as_str()));
        ToolDefinition::new(
            description,
            [
                Argument::text("title").required(),
                Argument::text("description").about("All that the assignee needs to know"),
                Argument::text("assignee").about(&assignee).required(),
                Argument::text("reviewer").about("An agent who must pass the work"),
                Argument::one_of("priority", &["critical", "high", "medium", "low"]),
                Argument::text("project"),
                Argument::one_of("repository", &repositories)
                    .about("Whose code it changes")
                    .only_if(!repositories.is_empty() && run.worktree.is_none()),
                Argument::texts("blockedBy").about("Issues that must be done first"),
                Argument::texts("deliverables")
                    .about("Names of files that it must deliver")
                    .only_if(!run.persona.reports.is_empty()),
            ],
        )
    }

    async fn call(context: &mut ToolContext, arguments: Arguments) -> ServiceResult<Value> {
        let new = NewIssue {
            title: arguments.title,
            description: arguments.description,
            priority: arguments.priority,
            assignee: context.agent_name(arguments.assignee),
            reviewer_agent_id: context.agent_name(arguments.reviewer),
            parent_id: context.run.issue().map(Into::into),
            project_id: arguments.project,
            repository: arguments.repository,
            blocked_by_issue_ids: arguments.blocked_by,
            deliverables: arguments.deliverables,
            ..NewIssue::default()
        };
        let issue = issues::create(&mut context.caller, new).await?;
        Ok(describe(&issue, context).into())
    }
}

fn describe(issue: &IssueResponse, context: &ToolContext) -> String {
    let ToolContext { caller, run, .. } = context;
    let start = match &issue.hindrance {
        None if issue.summary.assignee_user_id.is_some() => {
            "It waits for that person, who may take hours or days.".into()
        }
        None => "It starts now.".into(),
        Some(why) if why.reason != "StrategyNotApproved" => {
            format!("It cannot start yet: {}.", why.message)
        }
        Some(_) if caller.view.proposes_strategy(&caller.name) => {
            "It does not start until the board approves a strategy. \
            Send yours with request_approval, of the type approve_ceo_strategy."
                .into()
        }
        Some(_) => "It does not start until the board approves a strategy.".into(),
    };
    let next = match run.issue() {
        Some(_) => {
            "Once you have filed every part, end your turn and leave your task open. \
             You are woken when they are closed."
        }
        None => "You are told here when it is closed.",
    };
    let name = &issue.summary.identifier;
    let assignee = part(
        " for ",
        issue.summary.assignee_name.as_deref().unwrap_or_default(),
    );
    format!("You filed {name}{assignee}. {start} {next}")
}
