//! `cadre messages`.

use anyhow::Result;
use reqwest::Method;
use serde_json::Value;

use crate::{
    connect::Target,
    output::{Format, cell, with_header},
    values::items,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only this Agent's.
    agent: Option<String>,
    /// Only those in this state.
    #[arg(long, value_parser = ["queued", "running", "answered", "failed", "dead"])]
    state: Option<String>,
    /// How many, newest first; at most 1000.
    #[arg(long, default_value_t = 50)]
    limit: u16,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    target: Target,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let company = self.target.company().await?;
        let filter = [
            ("agent", self.agent),
            ("state", self.state),
            ("limit", Some(self.limit.to_string())),
        ];
        let request = company.request(Method::GET, &["messages"]).query(&filter);
        let list: Value = company.json(request).await?;
        let row = |message: &Value| {
            vec![
                cell(&message["id"]),
                format!("{:.19}Z", cell(&message["receivedAt"])),
                cell(&message["agent"]),
                cell(&message["state"]),
                message["runs"].to_string(),
                cell(&message["failure"]["message"]),
            ]
        };
        let headings = ["ID", "RECEIVED", "AGENT", "STATE", "RUNS", "FAILURE"];
        let messages = &list["data"];
        self.output.print(messages, || {
            with_header(&headings, items(messages).map(row))
        })
    }
}
