//! `cadre agents bind`.

use std::io::{self, Write};

use anyhow::{Context, Result, bail};
use cadre_crds::{Agent, Binding, BindingMatch, Channel};
use cadre_rules::routing::normal_account;
use kube::{Api, Client, ResourceExt, api::Patch};
use serde_json::{Value, json};

use crate::{
    connect::{Cluster, all, fetch},
    manifest,
    output::Format,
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
    /// A type such as telegram, and maybe an account or `*`. An account upgrades this Agent's Binding that has none.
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

/// In one spelling, and with the account apart.
fn normal(matches: &BindingMatch) -> (Value, Option<String>) {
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
    (
        json!([
            matches.channel.trim().to_lowercase(),
            peer,
            matches.guild_id,
            matches.team_id,
            roles
        ]),
        account,
    )
}

impl Scope {
    pub(super) fn manifest(&self, agent: &str) -> Result<Value> {
        let (channel, account) = self
            .channel
            .split_once(':')
            .map_or((&*self.channel, None), |(channel, account)| {
                (channel, Some(account))
            });
        let peer = self.peer.as_ref().map(|peer| {
            let split = peer
                .split_once(':')
                .filter(|(kind, _)| ["direct", "dm", "group", "channel"].contains(kind));
            split
                .map(|(kind, id)| json!({"kind": kind, "id": id}))
                .context("--peer is direct:ID, group:ID or channel:ID")
        });
        let roles = Some(&self.roles).filter(|roles| !roles.is_empty());
        let matches = json!({"channel": channel, "accountId": account, "peer": peer.transpose()?, "guildId": self.guild, "roles": roles, "teamId": self.team});
        let parts = [&self.peer, &self.guild, &self.team]
            .into_iter()
            .flatten()
            .chain(&self.roles)
            .map(String::as_str);
        let name = Vec::from_iter(
            [agent, &self.channel.replace('*', "all")]
                .into_iter()
                .map(String::from)
                .chain(parts.map(String::from)),
        )
        .join("-");
        Ok(manifest::of(
            "Binding",
            &manifest::label(&name, "binding", 120),
            json!({"agent": agent, "match": matches}),
        ))
    }

    pub(super) async fn apply(&self, client: &Client, agent: &str) -> Result<()> {
        let (mut wanted, api): (Binding, _) = (
            serde_json::from_value(self.manifest(agent)?)?,
            Api::<Binding>::default_namespaced(client.clone()),
        );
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
        let (rest, account) = normal(matches);
        let alike = || {
            bindings
                .iter()
                .map(|binding| (binding, normal(&binding.spec.matches)))
                .filter(|(_, (other, _))| *other == rest)
        };
        let or_default = |account: &Option<String>| account.clone().unwrap_or("default".into());
        let same = alike()
            .find(|(_, (_, other))| or_default(other) == or_default(&account))
            .map(|(binding, _)| binding);
        let bare = alike()
            .find(|(binding, (_, other))| other.is_none() && binding.spec.agent == agent)
            .map(|(binding, _)| binding);
        let (name, outcome) = match (same, bare) {
            (Some(other), _) if other.spec.agent != agent => {
                bail!(
                    "Binding {0} sends those messages to {1}; run `kubectl delete bind {0}` first",
                    other.name_any(),
                    other.spec.agent
                )
            }
            (Some(own), _) => (own.name_any(), "unchanged".into()),
            (None, Some(own)) => {
                let patch = json!({"metadata": {"resourceVersion": own.resource_version()}, "spec": {"match": {"accountId": matches.account_id}}});
                api.patch(&own.name_any(), &Default::default(), &Patch::Merge(patch))
                    .await?;
                (
                    own.name_any(),
                    format!("upgraded to account {}", or_default(&account)),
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
        self.scope
            .apply(
                &client,
                &fetch::<Agent>(&client, &self.agent).await?.1.name_any(),
            )
            .await
    }
}
