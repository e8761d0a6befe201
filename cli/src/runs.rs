//! `cadre runs` and `cadre wake`.

use std::io::{self, Write};

use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    connect::Target,
    output::{Format, with_header},
    values::items,
};

#[derive(clap::Args)]
pub(crate) struct List {
    /// Only this Agent's.
    agent: Option<String>,
    /// Stop this run instead. Its Issue, if it has one, is then blocked.
    #[arg(long, value_name = "ID", conflicts_with = "agent")]
    cancel: Option<String>,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub(crate) struct Wake {
    /// The Agent's name.
    agent: String,
    #[command(flatten)]
    target: Target,
}

/// Returns the name in an id of the company API, or a dash if there is no id.
pub(crate) fn name(id: &Value) -> String {
    let id = id.as_str().unwrap_or("-");
    id.split_once('.').map_or(id, |(_, name)| name).into()
}

impl List {
    pub(crate) async fn run(self) -> Result<()> {
        let company = self.target.company().await?;
        if let Some(run) = &self.cancel {
            let run = company
                .api(
                    Method::POST,
                    &["heartbeat-runs", &company.id(run), "cancel"],
                    json!({}),
                )
                .await?;
            let done = if run["status"] == "running" {
                "is being cancelled"
            } else {
                "had ended already"
            };
            return Ok(writeln!(io::stdout(), "run {} {done}", name(&run["id"]))?);
        }
        let filter = self
            .agent
            .map_or(json!({}), |agent| json!({"agentId": agent}));
        let runs = company
            .api(
                Method::GET,
                &["companies", &company.namespace, "heartbeat-runs"],
                filter,
            )
            .await?;
        let row = |run: &Value| {
            vec![
                name(&run["id"]),
                format!("{:.19}Z", run["startedAt"].as_str().unwrap_or_default()),
                name(&run["agentId"]),
                name(&run["issueId"]),
                name(&run["status"]),
                name(&run["errorCode"]),
            ]
        };
        let headings = ["ID", "STARTED", "AGENT", "ISSUE", "STATUS", "FAILURE"];
        self.output
            .print(&runs, || with_header(&headings, items(&runs).map(row)))
    }
}

impl Wake {
    pub(crate) async fn run(self) -> Result<()> {
        let company = self.target.company().await?;
        let agent = &self.agent;
        let woken = company
            .api(
                Method::POST,
                &["agents", &company.id(agent), "wakeup"],
                json!({}),
            )
            .await?;
        match woken.get("issueId") {
            Some(issue) => writeln!(io::stdout(), "{agent} is woken for issue/{}", name(issue))?,
            None => writeln!(io::stdout(), "{agent} has no open Issue, so it sleeps on")?,
        }
        Ok(())
    }
}
