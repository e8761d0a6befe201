//! `cadre issue`. Every change goes to the gateway, which makes it with the person's own rights.

mod files;
mod list;
mod show;
mod text;

use std::io::{self, Write};

use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    connect::Target,
    output::{Format, cell, harmless},
    values::items,
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// File an Issue.
    Create(Box<Create>),
    /// List the open Issues: who has each, why it waits, and its cost with its parts.
    List(list::Args),
    /// Print an Issue: why it waits, its parts, Approvals, runs, cost, plan and comments.
    Show {
        #[command(flatten)]
        issue: Named,
        #[arg(short, long, value_enum, default_value_t)]
        output: Format,
    },
    /// Print the changes in an Issue's pull request.
    Diff {
        #[command(flatten)]
        issue: Named,
        #[arg(short, long, value_enum, default_value_t)]
        output: Format,
    },
    /// Comment. On an open Issue, that answers a question, unblocks it or sends it back from your
    /// review, and wakes its assignee. It wakes each @name.
    Comment {
        #[command(flatten)]
        issue: Named,
        #[command(flatten)]
        text: text::CommentText,
        #[command(flatten)]
        attach: files::Attach,
    },
    #[command(flatten)]
    Files(files::Command),
    /// Give an Issue to another agent or a person.
    Assign {
        #[command(flatten)]
        issue: Named,
        /// An Agent, a person's name or user name, or `me`.
        assignee: String,
    },
    /// Say that a person has begun their Issue. If nobody has it, it becomes yours.
    Start {
        #[command(flatten)]
        issue: Named,
    },
    /// Say that an Issue cannot go on.
    Block {
        #[command(flatten)]
        issue: Named,
        #[command(flatten)]
        comment: text::Remark,
    },
    /// Close an Issue: accept an agent's result, or finish a person's or an unassigned one.
    Done {
        #[command(flatten)]
        issue: Named,
        #[command(flatten)]
        comment: text::Remark,
    },
    /// Close an Issue that is no longer wanted, and stop its run.
    Cancel {
        #[command(flatten)]
        issue: Named,
        #[command(flatten)]
        comment: text::Remark,
    },
    /// Have a closed Issue worked on again.
    Reopen {
        #[command(flatten)]
        issue: Named,
        #[command(flatten)]
        comment: text::Remark,
    },
}

#[derive(clap::Args)]
pub(crate) struct Named {
    /// The Issue's name.
    issue: String,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub(crate) struct Create {
    /// One line.
    title: String,
    /// The Issue's name [default: one made from the title]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    description: text::Description,
    /// The most US cents that it and its parts may cost. This creates the Budget issue-NAME.
    #[arg(long, value_name = "CENTS")]
    budget: Option<u32>,
    /// Who does it: an Agent, a person's name or user name, or `me`. With none, it waits in the
    /// backlog.
    #[arg(short, long)]
    assignee: Option<String>,
    /// The Agent that must pass the work.
    #[arg(long)]
    reviewer: Option<String>,
    #[arg(long, value_parser = ["critical", "high", "medium", "low"])]
    priority: Option<String>,
    #[arg(long)]
    project: Option<String>,
    /// The Repository whose code it changes [default: its parent's, else its project's]
    #[arg(long, value_name = "NAME")]
    repository: Option<String>,
    #[arg(long, value_name = "ISSUE")]
    parent: Option<String>,
    /// May be repeated.
    #[arg(long, value_name = "ISSUE")]
    blocked_by: Option<Vec<String>>,
    /// The name of a file that it must deliver before an agent may finish it. May be repeated.
    #[arg(long = "deliverable", value_name = "NAME")]
    deliverables: Option<Vec<String>>,
    #[command(flatten)]
    attach: files::Attach,
    #[command(flatten)]
    target: Target,
}

impl Create {
    /// Files the Issue through the gateway, which records who asked. Returns its name.
    async fn file(self) -> Result<String> {
        let company = self.target.company().await?;
        let new = json!({
            "identifier": self.name,
            "title": self.title,
            "description": self.description.read()?,
            "budgetCents": self.budget,
            "assignee": self.assignee,
            "reviewerAgentId": self.reviewer,
            "priority": self.priority,
            "projectId": self.project,
            "repository": self.repository,
            "parentId": self.parent,
            "blockedByIssueIds": self.blocked_by,
            "deliverables": self.deliverables,
        });
        let filed = self.attach.file_with(&company, new).await?;
        Ok(cell(&filed["identifier"]))
    }
}

impl Named {
    async fn call(&self, method: Method, path: &[&str], fields: Value) -> Result<Value> {
        let company = self.target.company().await?;
        company
            .api(
                method,
                &[&["issues", &company.id(&self.issue)], path].concat(),
                fields,
            )
            .await
    }

    async fn cancel(&self, comment: Option<String>) -> Result<()> {
        let change = json!({"status": "cancelled", "comment": comment});
        let cancelled = self.call(Method::PATCH, &[], change).await?;
        let name = cell(&cancelled["identifier"]);
        writeln!(io::stdout(), "issue/{name} is cancelled")?;
        let consequences = [
            (
                "children",
                "is a part of it and goes on; cancel that too if it is not wanted",
            ),
            (
                "blocks",
                "still waits for it; take it out of that Issue's blockedBy",
            ),
        ];
        for (links, consequence) in consequences {
            for other in items(&cancelled[links]) {
                if !matches!(other["status"].as_str(), Some("done" | "cancelled")) {
                    let other = cell(&other["identifier"]);
                    writeln!(io::stdout(), "issue/{other} {consequence}")?;
                }
            }
        }
        Ok(())
    }

    async fn print_diff(&self, output: Format) -> Result<()> {
        let answer = self.call(Method::GET, &["diff"], json!({})).await?;
        if !matches!(output, Format::Text) {
            return output.print(&answer, Vec::new);
        }
        let diff = harmless(&cell(&answer["diff"]));
        Ok(io::stdout().write_all(diff.as_bytes())?)
    }
}

impl Command {
    pub(crate) async fn run(self) -> Result<()> {
        let (name, done) = match self {
            Self::Show { issue, output } => return show::print(&issue, output).await,
            Self::Diff { issue, output } => return issue.print_diff(output).await,
            Self::List(args) => return args.run().await,
            Self::Create(new) => (new.file().await?, "created"),
            Self::Files(command) => return command.run().await,
            Self::Comment {
                issue,
                text,
                attach,
            } => {
                let body = json!({"body": text.read()?, "reopen": false});
                attach.add_to(&issue).await?;
                issue.call(Method::POST, &["comments"], body).await?;
                let status = issue.call(Method::GET, &[], json!({})).await?["status"].take();
                if let Some(closed @ ("done" | "cancelled")) = status.as_str() {
                    let name = issue.issue;
                    let advice =
                        format!("To have it worked on again, run: cadre issue reopen {name}");
                    return Ok(writeln!(
                        io::stdout(),
                        "issue/{name} has your comment, but it is closed as {closed}, so its \
                         assignee is not woken. {advice}"
                    )?);
                }
                (issue.issue, "has your comment")
            }
            Self::Done { issue, comment } => {
                let change = json!({"status": "done", "comment": comment.read()?});
                let changed = issue.call(Method::PATCH, &[], change).await?;
                if changed["status"] == "done" {
                    (issue.issue, "is done")
                } else {
                    (issue.issue, "now waits for the merge of its pull request")
                }
            }
            Self::Cancel { issue, comment } => {
                return issue.cancel(comment.read()?).await;
            }
            Self::Reopen { issue, comment } => {
                let change = json!({"status": "todo", "comment": comment.read()?});
                issue.call(Method::PATCH, &[], change).await?;
                (issue.issue, "is to do")
            }
            Self::Assign { issue, assignee } => {
                let change = json!({"assignee": assignee});
                issue.call(Method::PATCH, &[], change).await?;
                (issue.issue, "is assigned")
            }
            Self::Start { issue } => {
                let change = json!({"status": "in_progress"});
                issue.call(Method::PATCH, &[], change).await?;
                (issue.issue, "is started")
            }
            Self::Block { issue, comment } => {
                let change = json!({"status": "blocked", "comment": comment.read()?});
                issue.call(Method::PATCH, &[], change).await?;
                (issue.issue, "is blocked")
            }
        };
        Ok(writeln!(io::stdout(), "issue/{name} {done}")?)
    }
}
