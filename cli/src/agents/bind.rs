//! `cadre agents bind`.

use std::io::{self, Write};

use anyhow::{Result, bail};
use cadre_crds::{Agent, Binding, BindingMatch, Channel};
use cadre_rules::routing::normal_account;
use kube::{Api, Client, ResourceExt, api::Patch};
use serde_json::{Value, json};

use crate::{
    connect::{Cluster, all, fetch},
    manifest,
    output::Format,
    values::non_empty,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    agent: String,
    #[command(flatten)]
    scope: Scope,
    /// Print a new Binding instead of applying it. That needs no cluster.
    #[arg(long)]
    dry_run: bool,
    /// As --dry-run, in this format.
    #[arg(short, long, value_enum)]
    output: Option<Format>,
    #[command(flatten)]
    cluster: Cluster,
}

/// Which messages.
#[derive(Default, clap::Args)]
pub(super) struct Scope {
    /// A type such as telegram, and maybe an account or `*`. An account upgrades this Agent's
    /// Binding that has none.
    #[arg(value_name = "CHANNEL[:ACCOUNT]")]
    pub(super) channel: String,
    /// Only this conversation, such as direct:123 or group:-100123.
    #[arg(long, value_name = "KIND:ID")]
    pub(super) peer: Option<String>,
    /// Only this Discord server.
    #[arg(long, value_name = "ID")]
    pub(super) guild: Option<String>,
    /// Only members with one of these roles. May be repeated.
    #[arg(long = "role", value_name = "ID", requires = "guild")]
    pub(super) roles: Vec<String>,
    /// Only this Slack workspace.
    #[arg(long, value_name = "ID")]
    pub(super) team: Option<String>,
}

/// A Binding's match in one spelling, so that two of them can be compared.
struct NormalMatch {
    /// This holds every criterion but the account.
    criteria: Value,
    account: Option<String>,
}

impl NormalMatch {
    fn account_or_default(&self) -> &str {
        self.account.as_deref().unwrap_or("default")
    }
}

fn normalize(matches: &BindingMatch) -> NormalMatch {
    let peer = matches
        .peer
        .as_ref()
        .map(|peer| json!([matches!(&*peer.kind, "direct" | "dm"), peer.id.trim()]));
    let roles = std::collections::BTreeSet::from_iter(matches.roles.iter().flatten());
    let account = matches.account_id.as_deref().map(|id| {
        if id.trim() == "*" {
            "*".into()
        } else {
            normal_account(Some(id))
        }
    });
    let channel = matches.channel.trim().to_lowercase();
    NormalMatch {
        criteria: json!([channel, peer, matches.guild_id, matches.team_id, roles]),
        account,
    }
}

impl Scope {
    pub(super) fn manifest(&self, agent: &str) -> Result<Value> {
        let (channel, account) = match self.channel.split_once(':') {
            Some((channel, account)) => (channel, Some(account)),
            None => (&*self.channel, None),
        };
        let peer = match self.peer.as_ref().map(|peer| peer.split_once(':')) {
            None => None,
            Some(Some((kind @ ("direct" | "dm" | "group" | "channel"), id))) => {
                Some(json!({"kind": kind, "id": id}))
            }
            Some(_) => bail!("--peer is direct:ID, group:ID or channel:ID"),
        };
        let roles = non_empty(self.roles.clone());
        let matches = json!({
            "channel": channel,
            "accountId": account,
            "peer": peer,
            "guildId": self.guild,
            "roles": roles,
            "teamId": self.team,
        });
        let mut name = format!("{agent}-{}", self.channel.replace('*', "all"));
        let parts = [&self.peer, &self.guild, &self.team].into_iter().flatten();
        for part in parts.chain(&self.roles) {
            name += &format!("-{part}");
        }
        Ok(manifest::of(
            "Binding",
            &manifest::label(&name, "binding", 120),
            json!({"agent": agent, "match": matches}),
        ))
    }

    pub(super) async fn apply(&self, client: &Client, agent: &str) -> Result<()> {
        let mut wanted: Binding = serde_json::from_value(self.manifest(agent)?)?;
        let api = Api::<Binding>::default_namespaced(client.clone());
        let (bindings, channels) =
            tokio::try_join!(all::<Binding>(client), all::<Channel>(client))?;
        // People name the Channel, rather than its type and account.
        let matches = &mut wanted.spec.matches;
        if let Some(channel) = channels.iter().find(|channel| {
            channel.name_any() == self.channel && channel.spec.type_.as_str() != self.channel
        }) {
            matches.channel = channel.spec.type_.as_str().into();
            matches.account_id = channel.spec.account_id.clone();
        }
        let normal = normalize(matches);
        let alike = || {
            bindings
                .iter()
                .map(|binding| (binding, normalize(&binding.spec.matches)))
                .filter(|(_, other)| other.criteria == normal.criteria)
        };
        let same = alike()
            .find(|(_, other)| other.account_or_default() == normal.account_or_default())
            .map(|(binding, _)| binding);
        let without_account = alike()
            .find(|(binding, other)| other.account.is_none() && binding.spec.agent == agent)
            .map(|(binding, _)| binding);
        let (name, outcome) = match (same, without_account) {
            (Some(other), _) if other.spec.agent != agent => {
                bail!(
                    "Binding {0} sends those messages to {1}; run `kubectl delete bind {0}` first",
                    other.name_any(),
                    other.spec.agent
                )
            }
            (Some(own), _) => (own.name_any(), "unchanged".into()),
            (None, Some(own)) => {
                let patch = json!({
                    "metadata": {"resourceVersion": own.resource_version()},
                    "spec": {"match": {"accountId": matches.account_id}},
                });
                api.patch(&own.name_any(), &Default::default(), &Patch::Merge(patch))
                    .await?;
                (
                    own.name_any(),
                    format!("upgraded to account {}", normal.account_or_default()),
                )
            }
            (None, None) => {
                let names = Vec::from_iter(
                    bindings
                        .iter()
                        .map(|binding| binding.name_any())
                        .chain([wanted.name_any()]),
                );
                wanted.metadata.name = manifest::labels(&names, "binding", 253).pop();
                (
                    api.create(&Default::default(), &wanted).await?.name_any(),
                    "created".into(),
                )
            }
        };
        Ok(writeln!(io::stdout(), "binding/{name} {outcome}")?)
    }
}

impl Args {
    pub(super) async fn run(self) -> Result<()> {
        if self.dry_run || self.output.is_some() {
            return manifest::print(
                &[self.scope.manifest(&self.agent)?],
                self.output.unwrap_or_default(),
            );
        }
        let client = self.cluster.client().await?;
        let (_, agent) = fetch::<Agent>(&client, &self.agent).await?;
        self.scope.apply(&client, &agent.name_any()).await
    }
}
