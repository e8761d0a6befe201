//! `cadre routine`.

use std::io::{self, Write};

use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    connect::Target,
    output::{Format, cell, with_header},
    runs::name,
    values::items,
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the Routines, with their last and next times.
    List(Options),
    /// Fire a Routine now, by its concurrencyPolicy. Its schedule stays as it is.
    Run {
        /// The Routine's name.
        routine: String,
        #[command(flatten)]
        options: Options,
    },
}

#[derive(clap::Args)]
pub(crate) struct Options {
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    target: Target,
}

fn row(routine: &Value) -> Vec<String> {
    let trigger = &routine["triggers"][0];
    let time = |field: &str| routine[field].as_str().unwrap_or("-").to_owned();
    vec![
        name(&routine["id"]),
        cell(&trigger["cronExpression"]),
        trigger["timezone"].as_str().unwrap_or("UTC").into(),
        name(&routine["assigneeAgentId"]),
        cell(&routine["status"]),
        time("lastTriggeredAt"),
        time("nextRunAt"),
    ]
}

async fn list(Options { output, target }: Options) -> Result<()> {
    let company = target.company().await?;
    let path = ["companies", &company.namespace, "routines"];
    let routines = company.api(Method::GET, &path, json!({})).await?;
    let headings = [
        "NAME", "SCHEDULE", "ZONE", "AGENT", "STATUS", "LAST", "NEXT",
    ];
    output.print(&routines, || {
        with_header(&headings, items(&routines).map(row))
    })
}

fn describe(fired: &Value) -> String {
    let issue = name(&fired["linkedIssueId"]);
    let message = cell(&fired["messageId"]);
    match fired["status"].as_str().unwrap_or_default() {
        "issue_created" => format!("issue/{issue} created"),
        "message_sent" => format!("message {message} sent; `cadre notices` will have the reply"),
        "coalesced" => format!("issue/{issue} is still open, so its assignee is woken instead"),
        _ if message.is_empty() => format!("issue/{issue} is still open, so nothing is filed"),
        _ => format!("message {message} has no answer yet, so nothing is sent"),
    }
}

async fn fire(routine: &str, Options { output, target }: Options) -> Result<()> {
    let company = target.company().await?;
    let path = ["routines", &company.id(routine), "run"];
    let fired = company.api(Method::POST, &path, json!({})).await?;
    if !matches!(output, Format::Text) {
        return output.print(&fired, Vec::new);
    }
    Ok(writeln!(io::stdout(), "{}", describe(&fired))?)
}

impl Command {
    pub(crate) async fn run(self) -> Result<()> {
        match self {
            Self::List(options) => list(options).await,
            Self::Run { routine, options } => fire(&routine, options).await,
        }
    }
}
