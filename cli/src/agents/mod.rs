//! `cadre agents`, and `pause`, `resume` and `export agent`.

mod add;
mod bind;
mod list;

use std::io::{self, Write};

use anyhow::Result;
use cadre_crds::{Agent, AgentState, Budget};
use cadre_rules::budget::{Limit, Scope};
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};

use crate::{
    connect::{Cluster, fetch},
    output::Format,
    values::fields,
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Create an Agent. At a terminal and with no name, it asks.
    Add(Box<add::Args>),
    /// Send a channel's messages to an Agent.
    Bind(bind::Args),
    /// List the Agents.
    List(list::Args),
}

impl Command {
    pub(crate) async fn run(self) -> Result<()> {
        match self {
            Self::Add(args) => args.run().await,
            Self::Bind(args) => args.run().await,
            Self::List(args) => args.run().await,
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct Named {
    /// The Agent's name.
    agent: String,
    #[command(flatten)]
    cluster: Cluster,
}

#[derive(clap::Subcommand)]
pub(crate) enum Export {
    /// An Agent, such as a hire, and the Budgets that cover it alone.
    Agent {
        #[command(flatten)]
        named: Named,
        #[arg(short, long, value_enum, default_value = "yaml")]
        output: Format,
    },
}

impl Named {
    pub(crate) async fn set_state(self, state: AgentState) -> Result<()> {
        let (api, agent) = fetch::<Agent>(&self.cluster.client().await?, &self.agent).await?;
        let name = agent.name_any();
        if agent.spec.state.unwrap_or_default() != state {
            api.patch(
                &name,
                &PatchParams::default(),
                &Patch::Merge(json!({"spec": {"state": state}})),
            )
            .await?;
        }
        let word = if state == AgentState::Paused {
            "paused"
        } else {
            "active"
        };
        writeln!(io::stdout(), "agent/{name} has the state {word}")?;
        let mut conditions = agent
            .status
            .iter()
            .flat_map(|status| &status.common.conditions);
        let by_budget =
            conditions.find(|c| c.type_ == "Paused" && c.status == "True" && c.reason != "Manual");
        if state == AgentState::Active
            && let Some(pause) = by_budget
        {
            eprintln!("It stays paused: {}", pause.message);
        }
        Ok(())
    }
}

impl Export {
    pub(crate) async fn run(self) -> Result<()> {
        let Self::Agent {
            named: Named { agent, cluster },
            output,
        } = self;
        let client = cluster.client().await?;
        let (_, agent) = fetch::<Agent>(&client, &agent).await?;
        let budgets = Api::<Budget>::default_namespaced(client)
            .list(&ListParams::default())
            .await?;
        let own = budgets
            .iter()
            .filter(|budget| Limit::of(budget).scope == Scope::Agent(agent.name_any()));
        let documents = [json!(agent)]
            .into_iter()
            .chain(own.map(|budget| json!(budget)))
            .map(manifest);
        crate::manifest::print(&Vec::from_iter(documents), output)
    }
}

/// Keeps only Cadre's own labels, because GitOps tools track objects by theirs.
fn manifest(mut object: Value) -> Value {
    let mut metadata = json!({"name": object["metadata"]["name"]});
    for (name, value) in fields(&object["metadata"]["labels"]) {
        if name.starts_with("cadre.dev/") {
            metadata["labels"][name] = value.clone();
        }
    }
    json!({
        "apiVersion": object["apiVersion"],
        "kind": object["kind"],
        "metadata": metadata,
        "spec": object["spec"].take(),
    })
}
