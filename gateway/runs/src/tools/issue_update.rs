//! `issue_update` moves an Issue, hands it over, or comments on it.

use cadre_core::{
    error::{ServiceError, ServiceResult},
    principal::ActiveRun,
};
use cadre_crds::IssuePhase;
use cadre_protocol::{Argument, Run, ToolDefinition, ToolName};
use cadre_rules::issues::halts;
use cadre_services::{
    issues::{self, IssueChange, Summary},
    work::phase_name,
};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Registration, Tool, ToolContext,
    arguments::trimmed,
    company::{issue_argument, part},
};

const STATUSES: [&str; 6] = [
    "done",
    "blocked",
    "in_review",
    "todo",
    "in_progress",
    "cancelled",
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    #[serde(default, deserialize_with = "trimmed")]
    status: Option<IssuePhase>,
    comment: Option<String>,
    #[serde(default, deserialize_with = "trimmed")]
    assignee: Option<String>,
    #[serde(default, deserialize_with = "trimmed")]
    issue: Option<String>,
    no_commit: Option<bool>,
}

struct IssueUpdate;

inventory::submit!(Registration::of::<IssueUpdate>());

impl Tool for IssueUpdate {
    const NAME: ToolName = ToolName::IssueUpdate;
    type Arguments = Arguments;

    fn define(run: &Run) -> ToolDefinition {
        let has_colleagues = !run.persona.reports.is_empty() || run.persona.manager.is_some();
        let may_push = run
            .worktree
            .as_ref()
            .is_some_and(|worktree| worktree.may_push);
        ToolDefinition::new(
            "Finish an issue with the status done, change it, or comment. \
             @name in a comment wakes that agent.",
            [
                Argument::one_of("status", &STATUSES),
                Argument::text("comment")
                    .about("The result, or the reason")
                    .read_by_people(),
                Argument::text("assignee")
                    .about("Only to hand it to your manager or an agent below you")
                    .only_if(has_colleagues),
                Argument::boolean("noCommit")
                    .about("Only if the issue asks for no change to the repository")
                    .only_if(may_push),
                issue_argument(run),
            ],
        )
    }

    async fn call(context: &mut ToolContext, arguments: Arguments) -> ServiceResult<Value> {
        let change = IssueChange {
            status: arguments.status,
            assignee: context.agent_name(arguments.assignee),
            comment: arguments.comment.filter(|text| !text.trim().is_empty()),
            expects_commit: arguments.no_commit != Some(true),
            ..IssueChange::default()
        };
        if change.status.is_none() && change.assignee.is_none() && change.comment.is_none() {
            let message = "nothing was changed. Give issue_update a status, a comment, or both";
            return Err(ServiceError::invalid(message));
        }
        let name = context.issue_name(arguments.issue)?;
        let has_last_word = change.status.is_some() && change.comment.is_some();
        let issue = issues::update(&mut context.caller, &name, change).await?;
        let issue = &issue.summary;
        let next = if context.run.issue() != Some(&issue.identifier) {
            ""
        } else if is_at_work_on(issue, &context.run) {
            " Go on with the work, and set it to done when that is finished."
        } else if has_last_word {
            context.ends_turn = true;
            " End your turn now."
        } else {
            " End your turn now, with one short sentence."
        };
        Ok(format!("The issue {} {}.{next}", issue.identifier, state_of(issue)).into())
    }
}

fn is_at_work_on(issue: &Summary, run: &ActiveRun) -> bool {
    issue.assignee_name.as_ref() == Some(&run.agent_id.name)
        && issue.assignee_user_id.is_none()
        && matches!(issue.status, IssuePhase::Todo | IssuePhase::InProgress)
}

fn state_of(issue: &Summary) -> String {
    let assignee = issue.assignee_name.as_deref().unwrap_or_default();
    let status = phase_name(issue.status);
    let awaits_merge = issue
        .pull_request
        .as_ref()
        .filter(|_| issue.status == IssuePhase::InReview);
    match issue.status {
        _ if let Some(pull_request) = awaits_merge => {
            format!("now waits for the review and merge of {}", pull_request.url)
        }
        IssuePhase::InReview if issue.halt.as_deref() == Some(halts::REVIEW) => {
            "now waits for the board to review it".into()
        }
        IssuePhase::InReview => format!("now waits for {assignee} to review it"),
        IssuePhase::Done | IssuePhase::Cancelled | IssuePhase::Blocked => format!("is {status}"),
        _ => format!("is {status}{}", part(", with ", assignee)),
    }
}
