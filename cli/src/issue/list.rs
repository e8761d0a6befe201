//! `cadre issue list`.

use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};

use super::show::dollars;
use crate::{
    connect::Target,
    output::{Format, cell, with_header},
    runs::name,
    values::items,
};

const OPEN: [&str; 5] = ["backlog", "todo", "in_progress", "in_review", "blocked"];
const CLOSED: [&str; 2] = ["done", "cancelled"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// List closed Issues too.
    #[arg(long, conflicts_with = "status")]
    all: bool,
    /// Only those in this phase. May be repeated, or be a list with commas.
    #[arg(long, value_delimiter = ',', value_parser = [&OPEN[..], &CLOSED[..]].concat())]
    status: Vec<String>,
    /// Only those that this Agent or person has now. `me` is you.
    #[arg(short, long)]
    assignee: Option<String>,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    target: Target,
}

fn pull_request(issue: &Value) -> String {
    let pull_request = &issue["pullRequest"];
    let number = &pull_request["number"];
    match pull_request["state"].as_str() {
        None => "-".into(),
        Some("open") => format!("#{number} checks {}", cell(&pull_request["checks"])),
        Some(state) => format!("#{number} {state}"),
    }
}

fn row(issue: &Value) -> Vec<String> {
    vec![
        cell(&issue["identifier"]),
        cell(&issue["status"]),
        name(&issue["assigneeName"]),
        name(&issue["waiting"]),
        pull_request(issue),
        dollars(issue["spentWithPartsCents"].as_i64().unwrap_or(0)),
        cell(&issue["title"]),
    ]
}

impl Args {
    pub(super) async fn run(self) -> Result<()> {
        let company = self.target.company().await?;
        let mut filter = json!({});
        if !self.status.is_empty() {
            filter["status"] = self.status.join(",").into();
        } else if !self.all {
            filter["status"] = OPEN.join(",").into();
        }
        if let Some(assignee) = &self.assignee {
            filter["assignee"] = assignee.as_str().into();
        }
        let path = ["companies", &company.namespace, "issue-overview"];
        let issues = company.api(Method::GET, &path, filter).await?;
        let headings = [
            "NAME", "PHASE", "ASSIGNEE", "WAITING", "PR", "COST", "TITLE",
        ];
        self.output
            .print(&issues, || with_header(&headings, items(&issues).map(row)))
    }
}

#[test]
fn an_open_pull_request_shows_its_checks() {
    let shown = |state| {
        pull_request(&json!({"pullRequest": {"number": 7, "state": state, "checks": "failed"}}))
    };
    assert_eq!(shown("open"), "#7 checks failed");
    assert_eq!(shown("merged"), "#7 merged");
    assert_eq!(pull_request(&json!({})), "-");
}
