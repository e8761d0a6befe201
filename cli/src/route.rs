//! `cadre route`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use cadre_crds::Company;
use cadre_rules::{CompanyView, Objects, routing::RouteInput, trust::Audience};
use kube::Client;
use serde_json::json;

use crate::{
    connect::all,
    connect::{self, Cluster},
    files,
    output::Format,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Read this manifest, this folder of them or `-`, and ask no cluster. May be repeated.
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// For example {"channel":"discord","accountId":"ops","guildId":"1","peer":{"kind":"channel","id":"2"}}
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
    /// The other agents of a broadcast.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    also_to: Vec<String>,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let message = parse(&self.message).context("--message is not a message's address")?;
        let objects = match self.files.is_empty() {
            true => from_cluster(connect::client(self.cluster.config().await?)?)
                .await
                .context("cannot read the company from the cluster")?,
            false => files::read(&self.files, self.cluster.namespace.as_deref())?,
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
            let rows = [
                ("Agent:", Some(route.agent_id.clone())),
                (
                    "Also to:",
                    Some(also_to.join(", ")).filter(|others| !others.is_empty()),
                ),
                (
                    "Matched by:",
                    json!(route.matched_by).as_str().map(Into::into),
                ),
                ("Binding:", route.binding.clone()),
                ("Session:", Some(route.session_key.clone())),
                ("Audience:", Some(audience.as_str().into())),
                ("Held:", route.held.clone()),
            ];
            rows.into_iter()
                .filter_map(|(label, value)| Some(vec![label.into(), value?]))
                .collect()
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
