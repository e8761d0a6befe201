//! `cadre route`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use cadre_crds::Company;
use cadre_rules::{CompanyView, Objects, routing::RouteInput, trust::Audience};
use kube::Client;
use serde_json::json;

use crate::{
    connect::{self, Cluster, all},
    files,
    output::Format,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Read this manifest, this folder of them or `-`, and ask no cluster. May be repeated.
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// For example
    /// {"channel":"discord","accountId":"ops","guildId":"1","peer":{"kind":"channel","id":"2"}}
    #[arg(long, value_name = "JSON")]
    message: String,
    /// The sender is an owner by their pairing, which no manifest shows.
    #[arg(long)]
    owner: bool,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    cluster: Cluster,
}

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Routed {
    #[serde(flatten)]
    route: cadre_rules::routing::Route,
    /// These are the other agents of a broadcast.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    also_to: Vec<String>,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let message = parse(&self.message).context("--message is not a message's address")?;
        let objects = if self.files.is_empty() {
            let client = connect::client(self.cluster.config().await?)?;
            from_cluster(client)
                .await
                .context("cannot read the company from the cluster")?
        } else {
            files::read(&self.files, self.cluster.namespace.as_deref())?
        };
        let view = CompanyView::new(objects);
        let audience = if self.owner {
            Audience::Owner
        } else {
            view.presumed_audience(&message)
        };
        let mut routes = view.routes(&message, audience).into_iter();
        let route = routes.next().context("its broadcast names no agent")?;
        let others = Vec::from_iter(routes.map(|route| route.agent_id));
        let route = Routed {
            route,
            also_to: others,
        };
        self.output.print(&route, || {
            let Routed { route, also_to } = &route;
            let mut rows = Vec::new();
            let mut add = |label: &str, value: &str| rows.push(vec![label.into(), value.into()]);
            add("Agent:", &route.agent_id);
            let others = also_to.join(", ");
            if !others.is_empty() {
                add("Also to:", &others);
            }
            if let Some(matched_by) = json!(route.matched_by).as_str() {
                add("Matched by:", matched_by);
            }
            if let Some(binding) = &route.binding {
                add("Binding:", binding);
            }
            add("Session:", &route.session_key);
            add("Audience:", audience.as_str());
            if let Some(held) = &route.held {
                add("Held:", held);
            }
            rows
        })
    }
}

fn parse(text: &str) -> Result<RouteInput> {
    let mut unknown = Vec::new();
    let json: serde_json::Value = serde_json::from_str(text)?;
    let message: RouteInput = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(
        json,
        &mut |path: serde_ignored::Path| unknown.push(path.to_string()),
    ))?;
    ensure!(!message.channel.trim().is_empty(), "its channel is blank");
    for field in unknown {
        eprintln!("cadre: the message's field {field} plays no part in routing");
    }
    Ok(message)
}

async fn from_cluster(client: Client) -> Result<Objects> {
    let (mut companies, agents, bindings, channels) = tokio::try_join!(
        all::<Company>(&client),
        all(&client),
        all(&client),
        all(&client)
    )?;
    Ok(Objects {
        company: companies.pop(),
        agents,
        bindings,
        channels,
        ..Objects::default()
    })
}
