//! `cadre agents list`.

use anyhow::Result;
use cadre_crds::{Agent, Binding, BindingMatch};
use cadre_rules::{CompanyView, Objects};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{
    connect::{Cluster, all},
    output::{Format, cell},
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

/// As `cadre agents bind` takes it.
fn spelt(matches: &BindingMatch) -> String {
    let account = matches
        .account_id
        .iter()
        .map(|account| format!(":{account}"));
    let peer = matches
        .peer
        .iter()
        .map(|peer| format!(" peer={}:{}", peer.kind, peer.id));
    let places = [("guild", &matches.guild_id), ("team", &matches.team_id)]
        .map(|(name, id)| id.as_ref().map(|id| format!(" {name}={id}")));
    let roles = matches
        .roles
        .iter()
        .flatten()
        .map(|role| format!(" role={role}"));
    [matches.channel.clone()]
        .into_iter()
        .chain(account)
        .chain(peer)
        .chain(places.into_iter().flatten())
        .chain(roles)
        .collect()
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
        let fallback = CompanyView::new(Objects {
            agents: agents.clone(),
            company: companies.pop(),
            ..Objects::default()
        })
        .route(&Default::default())
        .agent_id;
        let own = |name: String| {
            bindings
                .iter()
                .filter(move |binding| binding.spec.agent == name)
        };
        let describe = |agent: &Agent| {
            let name = agent.name_any();
            let status = agent.status.clone().unwrap_or_default();
            let mut row = json!({"name": name, "role": agent.spec.role, "reportsTo": agent.spec.reports_to, "model": status.model, "phase": status.phase, "default": name == fallback});
            if self.bindings {
                row["bindings"] = own(name)
                    .map(|binding| json!({"name": binding.name_any(), "match": binding.spec.matches}))
                    .collect();
            }
            row
        };
        let rows = Vec::from_iter(agents.iter().map(|agent| describe(agent)));
        let lines = |row: &Value| {
            let cells = ["name", "role", "reportsTo", "model", "phase"].map(|field| {
                Some(cell(&row[field]))
                    .filter(|text| !text.is_empty())
                    .unwrap_or("-".into())
            });
            let unmatched = (row["default"] == true && self.bindings)
                .then(|| "all that no Binding takes".to_owned());
            let mut gets = own(cell(&row["name"]))
                .map(|binding| spelt(&binding.spec.matches))
                .chain(unmatched);
            let first = Vec::from_iter(cells.into_iter().chain(gets.next()));
            Vec::from_iter(
                [first]
                    .into_iter()
                    .chain(gets.map(|more| [vec![String::new(); 5], vec![more]].concat())),
            )
        };
        self.output.print(&rows, || {
            let head = ["NAME", "ROLE", "REPORTS TO", "MODEL", "PHASE"]
                .into_iter()
                .chain(self.bindings.then_some("GETS"));
            [head.map(String::from).collect()]
                .into_iter()
                .chain(rows.iter().flat_map(lines))
                .collect()
        })
    }
}
