//! `cadre channels`.

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::Value;

use crate::{
    connect::Target,
    output::{Format, cell, harmless},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show each account's connection, queues, failures, and the last message that it refused.
    Status(Status),
}

#[derive(clap::Args)]
pub(crate) struct Status {
    /// Only the Channel of this name, or those of this type.
    channel: Option<String>,
    /// Also try each one's credentials on its platform now, and fail if any are refused.
    #[arg(long)]
    probe: bool,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    target: Target,
}

impl Command {
    pub(crate) async fn run(self) -> Result<()> {
        let Self::Status(Status {
            channel,
            probe,
            output,
            target,
        }) = self;
        let company = target.company().await?;
        let options = [("channel", channel), ("probe", Some(probe.to_string()))];
        let list: Value = company
            .json(company.request(Method::GET, &["channels"]).query(&options))
            .await?;
        let channels = list["data"].as_array().cloned().unwrap_or_default();
        let row = |channel: &Value| {
            let connected = if channel["connected"] == true {
                cell(&channel["connectedAs"])
            } else {
                "no".into()
            };
            let queues = ["waiting", "held", "unsent", "failed"]
                .map(|queue| cell(&channel["queues"][queue]));
            let probed = channel["probe"]["milliseconds"]
                .as_u64()
                .map_or("failed".into(), |time| format!("ok, {time} ms"));
            let names = ["name", "type", "accountId"].map(|field| cell(&channel[field]));
            names
                .into_iter()
                .chain([connected])
                .chain(queues)
                .chain(probe.then_some(probed))
                .collect()
        };
        output.print(&channels, || {
            let head = [
                "NAME",
                "TYPE",
                "ACCOUNT",
                "CONNECTED",
                "WAITING",
                "HELD",
                "UNSENT",
                "FAILED",
            ];
            let head = head
                .into_iter()
                .chain(probe.then_some("PROBE"))
                .map(String::from)
                .collect();
            [head].into_iter().chain(channels.iter().map(row)).collect()
        })?;
        if matches!(output, Format::Text) {
            for channel in &channels {
                remarks(channel).for_each(|remark| {
                    println!("{}: {}", cell(&channel["name"]), harmless(&remark))
                });
            }
        }
        let failed = channels
            .iter()
            .filter(|channel| channel["probe"]["ok"] == false);
        let failed = Vec::from_iter(failed.map(|channel| {
            format!(
                "{}: {}",
                cell(&channel["name"]),
                cell(&channel["probe"]["error"])
            )
        }));
        ensure!(
            failed.is_empty(),
            "the probe failed for {}",
            failed.join("; ")
        );
        Ok(())
    }
}

fn remarks(channel: &Value) -> impl Iterator<Item = String> {
    let time = |entry: &Value| format!("{:.19}Z", cell(&entry["at"]));
    let error = channel["error"]
        .as_str()
        .map(|error| format!("not connected: {error}"));
    let rooms = channel["unreadable"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(room, why)| format!("cannot read {room}: {}", cell(why)));
    let failures = channel["failures"]
        .as_array()
        .into_iter()
        .flatten()
        .map(move |failure| {
            let what = if failure["outbound"] == true {
                "a send to"
            } else {
                "a message from"
            };
            format!(
                "at {} {what} {} failed: {}",
                time(failure),
                cell(&failure["chat"]),
                cell(&failure["why"])
            )
        });
    let refusal = Some(&channel["lastRefusal"])
        .filter(|refusal| refusal.is_object())
        .map(|refusal| {
            let place: String = ["group", "guild"]
                .iter()
                .filter_map(|kind| Some(format!(" in {kind} {}", refusal[kind].as_str()?)))
                .collect();
            format!(
                "at {} it refused {}{place}: {}",
                time(refusal),
                cell(&refusal["sender"]),
                cell(&refusal["why"])
            )
        });
    error
        .into_iter()
        .chain(rooms)
        .chain(failures)
        .chain(refusal)
}
