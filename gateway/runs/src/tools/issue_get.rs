//! `issue_get` gives an Issue with its plan, its relatives and its comments.

use cadre_core::error::ServiceResult;
use cadre_protocol::{Run, ToolDefinition, ToolName, quoted};
use cadre_services::{
    caller::Caller,
    files::{attachments, products},
    issues::{
        self, IssueResponse, documents,
        thread::{self, Comment, Page},
    },
};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Registration, Tool, ToolContext,
    arguments::trimmed,
    company::{issue_argument, issue_line, link_line, name_in, part, plan_note},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    #[serde(default, deserialize_with = "trimmed")]
    issue: Option<String>,
}

struct IssueGet;

inventory::submit!(Registration::of::<IssueGet>());

impl Tool for IssueGet {
    const NAME: ToolName = ToolName::IssueGet;
    type Arguments = Arguments;

    fn define(run: &Run) -> ToolDefinition {
        ToolDefinition::new(
            "Read an issue with its parts, comments and plan.",
            [issue_argument(run)],
        )
    }

    async fn call(context: &mut ToolContext, arguments: Arguments) -> ServiceResult<Value> {
        let name = context.issue_name(arguments.issue)?;
        let caller = &context.caller;
        let issue = issues::get(caller, &name).await?;
        let plan = documents::find(caller, &name, documents::PLAN).await?;
        let comments = thread::comments(caller, &name, Page::default()).await?;
        let mut plan_text = String::new();
        if let Some(plan) = plan {
            context
                .notes
                .insert(plan_note(&name), plan.latest_revision_id.to_string());
            plan_text = plan.body;
        }
        let files = describe_files(caller, &name).await?;
        Ok((describe(&issue, &plan_text, &comments) + &files).into())
    }
}

async fn describe_files(caller: &Caller, issue: &str) -> ServiceResult<String> {
    let mut attached = Vec::new();
    for file in attachments::latest(caller, issue).await? {
        if file.created_by_agent_id.is_none() {
            attached.push(file.original_filename);
        }
    }
    let mut delivered = Vec::new();
    for product in products::list(caller, issue).await? {
        let title = product.details.title;
        match (product.attachment, product.details.url) {
            (Some(file), _) => delivered.push(file.original_filename),
            (None, Some(url)) if products::is_web_address(&url) => {
                delivered.push(format!("{title} ({url})"));
            }
            _ => (),
        }
    }
    let promised = products::still_promised(caller, issue).await?;
    Ok(part("\nAttached: ", &attached.join(", "))
        + &part("\nDelivered: ", &delivered.join(", "))
        + &part("\nStill to deliver: ", &promised.join(", ")))
}

/// `comments` has the newest first.
fn describe(issue: &IssueResponse, plan: &str, comments: &[Comment]) -> String {
    let mut text = issue_line(&issue.summary);
    text += &part(
        "\nDescription:\n",
        &quoted(issue.description.as_deref().unwrap_or_default()),
    );
    text += &part("\nPlan:\n", &quoted(plan));
    for (heading, others) in [
        ("Part of", &issue.ancestors),
        ("Parts", &issue.children),
        ("Waits for", &issue.blocked_by),
    ] {
        let lines = others
            .iter()
            .map(|other| format!("\n- {}", link_line(other)));
        text += &part(&format!("\n{heading}:"), &String::from_iter(lines));
    }
    for comment in comments.iter().rev() {
        let author = match (&comment.author_agent_id, &comment.author_user_id) {
            (Some(agent), _) => name_in(Some(agent)),
            (None, Some(_)) => "The board",
            (None, None) => "Cadre",
        };
        text += &format!("\n{author} wrote:\n{}", quoted(&comment.body));
    }
    text
}
