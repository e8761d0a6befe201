//! `cadre agents list`.

use anyhow::Result;
use cadre_crds::{Agent, Binding, BindingMatch};
use cadre_rules::{CompanyView, Objects};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{
    connect::{Cluster, all},
    output::{Format, cell, with_header},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Also show which messages each gets.
    #[arg(long)]
    bindings: bool,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    cluster: Cluster,
}

/// Describes a match in the words that `cadre agents bind` takes.
fn describe_match(matches: &BindingMatch) -> String {
    let mut text = matches.channel.clone();
    if let Some(account) = &matches.account_id {
        text += &format!(":{account}");
    }
    if let Some(peer) = &matches.peer {
        text += &format!(" peer={}:{}", peer.kind, peer.id);
    }
    if let Some(guild) = &matches.guild_id {
        text += &format!(" guild={guild}");
    }
    if let Some(team) = &matches.team_id {
        text += &format!(" team={team}");
    }
    for role in matches.roles.iter().flatten() {
        text += &format!(" role={role}");
    }
    text
}

impl Args {
    pub(super) async fn run(self) -> Result<()> {
        let client = self.cluster.client().await?;
        let (agents, mut companies) = tokio::try_join!(all::<Agent>(&client), all(&client))?;
        let bindings = if self.bindings {
            all::<Binding>(&client).await?
        } else {
            Vec::new()
        };
        let view = CompanyView::new(Objects {
            agents: agents.clone(),
            company: companies.pop(),
            ..Objects::default()
        });
        let fallback = view.route(&Default::default()).agent_id;
        let bindings_of = |name: String| {
            bindings
                .iter()
                .filter(move |binding| binding.spec.agent == name)
        };
        let describe = |agent: &Agent| {
            let name = agent.name_any();
            let status = agent.status.clone().unwrap_or_default();
            let mut row = json!({
                "name": name,
                "role": agent.spec.role,
                "reportsTo": agent.spec.reports_to,
                "model": status.model,
                "phase": status.phase,
                "default": name == fallback,
            });
            if self.bindings {
                let entry = |binding: &Binding| {
                    json!({
                        "name": binding.name_any(),
                        "match": binding.spec.matches,
                    })
                };
                row["bindings"] = bindings_of(name).map(|binding| entry(binding)).collect();
            }
            row
        };
        let rows = Vec::from_iter(agents.iter().map(|agent| describe(agent)));
        let lines = |row: &Value| {
            let mut first = Vec::new();
            for field in ["name", "role", "reportsTo", "model", "phase"] {
                let text = cell(&row[field]);
                first.push(if text.is_empty() { "-".into() } else { text });
            }
            let mut gets: Vec<_> = bindings_of(cell(&row["name"]))
                .map(|binding| describe_match(&binding.spec.matches))
                .collect();
            if row["default"] == true && self.bindings {
                gets.push("all that no Binding takes".into());
            }
            // Each entry after the first has a line of its own, on which the other cells are blank.
            let blanks = vec![String::new(); first.len()];
            let mut gets = gets.into_iter();
            first.extend(gets.next());
            let mut lines = vec![first];
            for entry in gets {
                lines.push([blanks.clone(), vec![entry]].concat());
            }
            lines
        };
        let mut headings = vec!["NAME", "ROLE", "REPORTS TO", "MODEL", "PHASE"];
        if self.bindings {
            headings.push("GETS");
        }
        self.output.print(&rows, || {
            with_header(&headings, rows.iter().flat_map(lines))
        })
    }
}
