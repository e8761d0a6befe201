//! `cadre issue`. What is spec is written with the person's own rights; what is progress goes to the gateway.

use std::io::{self, Write};

use anyhow::Result;
use cadre_crds::Issue;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    connect::{Cluster, Target, fetch},
    output::{Format, harmless},
    runs::name,
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// File an Issue.
    Create(Create),
    /// Print an Issue with its plan and comments.
    Show {
        #[command(flatten)]
        issue: Named,
        #[arg(short, long, value_enum, default_value_t)]
        output: Format,
    },
    /// Comment. That answers a question, unblocks the Issue, and wakes its assignee and each @name.
    Comment {
        #[command(flatten)]
        issue: Named,
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// Give an Issue to another agent.
    Assign {
        #[command(flatten)]
        issue: Named,
        agent: String,
    },
    /// Have a closed Issue worked on again.
    Reopen {
        #[command(flatten)]
        issue: Named,
        /// What is still to do.
        #[arg(short = 'm', long)]
        comment: Option<String>,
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
    /// The Issue's name [default: a generated one]
    #[arg(long)]
    name: Option<String>,
    #[arg(short, long)]
    description: Option<String>,
    /// The Agent that does it. With none, it waits in the backlog.
    #[arg(short, long)]
    assignee: Option<String>,
    /// The Agent that must pass the work.
    #[arg(long)]
    reviewer: Option<String>,
    #[arg(long, value_parser = ["critical", "high", "medium", "low"])]
    priority: Option<String>,
    #[arg(long)]
    project: Option<String>,
    #[arg(long, value_name = "ISSUE")]
    parent: Option<String>,
    /// May be repeated.
    #[arg(long, value_name = "ISSUE")]
    blocked_by: Option<Vec<String>>,
    #[command(flatten)]
    cluster: Cluster,
}

impl Named {
    async fn call(&self, method: Method, path: &[&str], fields: Value) -> Result<Value> {
        let company = self.target.company().await?;
        company.api(method, &[&["issues", &company.id(&self.issue)], path].concat(), fields).await
    }

    async fn show(&self, output: Format) -> Result<()> {
        let mut issue = self.call(Method::GET, &[], json!({})).await?;
        issue["plan"] =
            self.call(Method::GET, &["documents", "plan"], json!({})).await.unwrap_or_default()["body"].take();
        issue["comments"] = self.call(Method::GET, &["comments"], json!({})).await?;
        if !matches!(output, Format::Text) {
            return output.print(&issue, Vec::new);
        }
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let mut page = format!(
            "{}\n{}, with {}\n",
            text(&issue["title"]),
            text(&issue["status"]),
            name(&issue["assigneeAgentId"])
        );
        let comments = issue["comments"].as_array().into_iter().flatten().rev().map(|said| {
            let author = said["authorUserId"].as_str().map_or_else(|| name(&said["authorAgentId"]), Into::into);
            let verb = if said["question"] == true { "asks the board" } else { "says" };
            (
                format!("{:.16} {} {verb}", text(&said["createdAt"]), if author == "-" { "Cadre" } else { &author }),
                text(&said["body"]),
            )
        });
        let parts = [("Description".into(), text(&issue["description"])), ("Plan".into(), text(&issue["plan"]))];
        for (heading, body) in parts.into_iter().chain(comments).filter(|(_, body)| !body.is_empty()) {
            // Indented, no text can pass for another's heading.
            page += &format!("\n{heading}:\n  {}\n", body.trim_end().replace('\n', "\n  "));
        }
        Ok(io::stdout().write_all(harmless(&page).as_bytes())?)
    }
}

impl Command {
    pub(crate) async fn run(self) -> Result<()> {
        let (name, done) = match self {
            Self::Show { issue, output } => return issue.show(output).await,
            Self::Create(new) => {
                let spec = json!({"title": new.title, "description": new.description, "assignee": new.assignee, "reviewer": new.reviewer,
                    "priority": new.priority, "project": new.project, "parent": new.parent, "blockedBy": new.blocked_by});
                let mut issue = Issue::new("", serde_json::from_value(spec)?);
                (issue.metadata.generate_name, issue.metadata.name) =
                    (new.name.is_none().then(|| "issue-".into()), new.name);
                let api = Api::<Issue>::default_namespaced(new.cluster.client().await?);
                (api.create(&PostParams::default(), &issue).await?.name_any(), "created")
            }
            Self::Comment { issue, text } => {
                issue.call(Method::POST, &["comments"], json!({"body": text.join(" "), "reopen": false})).await?;
                (issue.issue, "has your comment")
            }
            Self::Reopen { issue, comment } => {
                issue.call(Method::PATCH, &[], json!({"status": "todo", "comment": comment})).await?;
                (issue.issue, "is to do")
            }
            Self::Assign { issue, agent } => {
                let (api, found) = fetch::<Issue>(&issue.target.cluster.client().await?, &issue.issue).await?;
                if found.spec.assignee.as_ref() == Some(&agent) {
                    // It may have been handed on since, which no edit to the spec would undo.
                    issue.call(Method::PATCH, &[], json!({"assigneeAgentId": agent})).await?;
                } else {
                    api.patch(
                        &found.name_any(),
                        &PatchParams::default(),
                        &Patch::Merge(json!({"spec": {"assignee": agent}})),
                    )
                    .await?;
                }
                (found.name_any(), "is assigned")
            }
        };
        Ok(writeln!(io::stdout(), "issue/{name} {done}")?)
    }
}
