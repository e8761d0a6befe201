//! `cadre runs` and `cadre wake`.

use std::io::{self, Write};

use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{connect::Target, output::Format};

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

/// The name in an id.
pub(crate) fn name(id: &Value) -> String {
    id.as_str()
        .map_or("-", |id| id.split_once('.').map_or(id, |(_, name)| name))
        .into()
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
            let started = format!("{:.19}Z", run["startedAt"].as_str().unwrap_or_default());
            let [id, agent, issue, status, failure] =
                ["id", "agentId", "issueId", "status", "errorCode"].map(|field| name(&run[field]));
            vec![id, started, agent, issue, status, failure]
        };
        let head = ["ID", "STARTED", "AGENT", "ISSUE", "STATUS", "FAILURE"]
            .map(String::from)
            .to_vec();
        self.output.print(&runs, || {
            [head]
                .into_iter()
                .chain(runs.as_array().into_iter().flatten().map(row))
                .collect()
        })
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
        Ok(match woken.get("issueId") {
            Some(issue) => writeln!(io::stdout(), "{agent} is woken for issue/{}", name(issue)),
            None => writeln!(io::stdout(), "{agent} has no open Issue, so it sleeps on"),
        }?)
    }
}
