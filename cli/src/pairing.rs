//! `cadre pairing`.

use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    connect::Target,
    output::{Format, cell, harmless, with_header},
    values::items,
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the requests that wait, and the senders who were let in.
    List {
        /// Only those of the Channel of this name, or of this type.
        channel: Option<String>,
        #[arg(short, long, value_enum, default_value_t)]
        output: Format,
        #[command(flatten)]
        target: Target,
    },
    /// Let in the sender who was given this code. The first person becomes the owner, unless the
    /// Channel lists any.
    Approve {
        #[command(flatten)]
        decision: Decision,
        /// Make them an owner, with the agent's main session, workspace and private memory. For
        /// someone who is paired already, the sender may stand for the code.
        #[arg(long)]
        owner: bool,
    },
    /// Take a pairing back, or drop a request. Name its code or its sender.
    Revoke(Decision),
}

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub(crate) struct Decision {
    /// The Channel's name or type.
    channel: Option<String>,
    code: String,
    #[command(flatten)]
    target: Target,
}

impl Command {
    pub(crate) async fn run(self) -> Result<()> {
        match self {
            Self::Approve { decision, owner } => {
                decision.send("approve", "may now write to", owner).await
            }
            Self::Revoke(decision) => {
                decision
                    .send("revoke", "is no longer paired with", false)
                    .await
            }
            Self::List {
                channel,
                output,
                target,
            } => {
                let company = target.company().await?;
                let request = company.request(Method::GET, &["pairings"]);
                let list: Value = company.json(request.query(&[("channel", channel)])).await?;
                let row = |pairing: &Value| {
                    let state = pairing["approvedBy"]
                        .as_str()
                        .map_or("pending".into(), |user| format!("approved by {user}"));
                    vec![
                        cell(&pairing["channel"]),
                        cell(&pairing["code"]),
                        cell(&pairing["sender"]),
                        cell(&pairing["name"]),
                        format!("{:.19}Z", cell(&pairing["requestedAt"])),
                        cell(&pairing["audience"]),
                        state,
                    ]
                };
                let headings = [
                    "CHANNEL", "CODE", "SENDER", "NAME", "ASKED", "AUDIENCE", "STATE",
                ];
                let pairings = &list["data"];
                output.print(pairings, || {
                    with_header(&headings, items(pairings).map(row))
                })
            }
        }
    }
}

impl Decision {
    async fn send(self, verb: &str, outcome: &str, owner: bool) -> Result<()> {
        let company = self.target.company().await?;
        let request = company
            .request(Method::POST, &["pairings", verb])
            .json(&json!({"channel": self.channel, "code": self.code, "owner": owner}));
        let list: Value = company.json(request).await?;
        for pairing in items(&list["data"]) {
            let role = match pairing["audience"].as_str() {
                Some("owner") => ", as an owner, with the agent's main session and private memory",
                Some(_) => ", as a member, with a session and notes of their own",
                None => "",
            };
            println!(
                "{} {outcome} {}{role}",
                harmless(&cell(&pairing["sender"])),
                cell(&pairing["channel"])
            );
        }
        Ok(())
    }
}
