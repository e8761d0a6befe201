//! `cadre runs` and `cadre wake`.

mod show;

use std::io::{self, Write};

use anyhow::Result;
use chrono::{DateTime, Utc};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    connect::{Company, Target},
    costs,
    output::{Format, with_header},
    values::items,
};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct List {
    #[command(subcommand)]
    command: Option<Command>,
    /// Only this Agent's.
    agent: Option<String>,
    /// Only those that are charged to this Issue.
    #[arg(long, value_name = "NAME", conflicts_with = "cancel")]
    issue: Option<String>,
    /// Stop this run instead. Its Issue, if it has one, is then blocked.
    #[arg(long, value_name = "ID", conflicts_with = "agent")]
    cancel: Option<String>,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print a run's model calls and tool calls in order, and its reply or failure.
    Show(show::Args),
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

/// Formats the cost of a run or a call, or a dash if it is not known.
fn cost(charged: &Value) -> String {
    let dollars = costs::cell("nanodollars", &charged["nanodollars"], 4);
    dollars.map_or("-".into(), |dollars| format!("${dollars}"))
}

fn duration(milliseconds: i64) -> String {
    let seconds = milliseconds / 1000;
    match seconds {
        ..1 => format!("{}ms", milliseconds.max(0)),
        1..60 => format!("{seconds}.{}s", milliseconds % 1000 / 100),
        60.. => format!("{}m{:02}s", seconds / 60, seconds % 60),
    }
}

/// Formats how long a run took, or has taken so far.
fn time_taken(run: &Value) -> String {
    let time = |field: &str| run[field].as_str()?.parse::<DateTime<Utc>>().ok();
    let end = time("finishedAt").unwrap_or_else(Utc::now);
    let start = time("startedAt").unwrap_or(end);
    duration((end - start).num_milliseconds())
}

impl List {
    async fn fetch(&self, company: &Company) -> Result<Value> {
        let agent = self.agent.as_deref().map(|agent| company.id(agent));
        let Some(issue) = &self.issue else {
            let path = ["companies", &company.namespace, "heartbeat-runs"];
            let filter = agent.map_or(json!({}), |agent| json!({"agentId": agent}));
            return company.api(Method::GET, &path, filter).await;
        };
        let path = ["issues", &company.id(issue), "runs"];
        let runs = company.api(Method::GET, &path, json!({})).await?;
        let is_wanted = |run: &&Value| agent.as_ref().is_none_or(|id| run["agentId"] == *id);
        Ok(items(&runs).filter(is_wanted).cloned().collect())
    }

    pub(crate) async fn run(self) -> Result<()> {
        if let Some(Command::Show(args)) = self.command {
            return args.run().await;
        }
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
        let runs = self.fetch(&company).await?;
        let row = |run: &Value| {
            vec![
                name(&run["id"]),
                format!("{:.19}Z", run["startedAt"].as_str().unwrap_or_default()),
                name(&run["agentId"]),
                name(&run["issueId"]),
                name(&run["status"]),
                time_taken(run),
                cost(run),
                name(&run["errorCode"]),
            ]
        };
        let headings = [
            "ID", "STARTED", "AGENT", "ISSUE", "STATUS", "DURATION", "COST", "FAILURE",
        ];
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

#[test]
fn a_duration_has_the_unit_that_suits_it() {
    let shown = [-5, 999, 1000, 59_999, 60_000, 3_725_000].map(duration);
    assert_eq!(shown, ["0ms", "999ms", "1.0s", "59.9s", "1m00s", "62m05s"]);
}
