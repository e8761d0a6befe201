//! `pull_request` opens, reads and comments on the pull request of the run's Issue.

use cadre_core::error::{ServiceError, ServiceResult};
use cadre_protocol::{Argument, Run, ToolDefinition, ToolName};
use cadre_services::pull_requests::{self, NewComment, Proposal};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Registration, Tool, ToolContext, arguments::trimmed};

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Open,
    Status,
    Comment,
    Logs,
}

#[derive(Deserialize)]
struct Arguments {
    #[serde(default, deserialize_with = "trimmed")]
    action: Option<Action>,
    title: Option<String>,
    body: Option<String>,
}

struct PullRequest;

inventory::submit!(Registration::of::<PullRequest>());

impl Tool for PullRequest {
    const NAME: ToolName = ToolName::PullRequest;
    type Arguments = Arguments;

    fn define(_: &Run) -> ToolDefinition {
        ToolDefinition::new(
            "Your task's pull request. Push before you open it. logs gives the failed checks.",
            [
                Argument::one_of("action", &["open", "status", "comment", "logs"]).required(),
                Argument::text("title").read_by_people(),
                Argument::text("body").read_by_people(),
            ],
        )
    }

    async fn call(context: &mut ToolContext, arguments: Arguments) -> ServiceResult<Value> {
        let issue = context.issue_name(None)?;
        let caller = &context.caller;
        let Arguments {
            action,
            title,
            body,
        } = arguments;
        match action.ok_or_else(|| ServiceError::invalid("missing field `action`"))? {
            Action::Open => {
                let opened = pull_requests::open(caller, &issue, Proposal { title, body }).await?;
                Ok(format!(
                    "The pull request is {}. Set the issue to done when your work is finished.",
                    opened.url
                )
                .into())
            }
            Action::Status => Ok(json!(pull_requests::get(caller, &issue).await?)),
            Action::Comment => {
                let body = body.unwrap_or_default();
                pull_requests::comment(caller, &issue, NewComment { body }).await?;
                Ok("Your comment is on the pull request.".into())
            }
            Action::Logs => Ok(pull_requests::logs(caller, &issue).await?.text.into()),
        }
    }
}
