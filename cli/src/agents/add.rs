//! `cadre agents add`.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, bail, ensure};
use cadre_crds::Agent;
use dialoguer::{Confirm, Input};
use kube::Api;
use serde_json::json;

use super::bind::Scope;
use crate::{connect::Cluster, manifest, output::Format, validate::Schemas};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Lower-case letters, digits and dashes.
    name: Option<String>,
    /// `ceo`, or any other with --reports-to. Left out, it is a standalone assistant.
    #[arg(long)]
    role: Option<String>,
    #[arg(long, value_name = "AGENT")]
    reports_to: Option<String>,
    /// Its job title.
    #[arg(long)]
    title: Option<String>,
    /// [default: the Company's]
    #[arg(long, value_name = "PROVIDER/MODEL")]
    model: Option<String>,
    /// Its standing instructions.
    #[arg(long, value_name = "TEXT")]
    instructions: Option<String>,
    /// What it calls itself.
    #[arg(long, value_name = "NAME")]
    display_name: Option<String>,
    /// Also send it this channel's messages. May be repeated.
    #[arg(long, value_name = "CHANNEL[:ACCOUNT]")]
    bind: Vec<String>,
    /// Print the manifests instead of applying them. That needs no cluster.
    #[arg(long)]
    dry_run: bool,
    /// As --dry-run, in this format.
    #[arg(short, long, value_enum)]
    output: Option<Format>,
    #[command(flatten)]
    cluster: Cluster,
}

fn ask(question: &str, given: Option<String>) -> Result<Option<String>> {
    let answer = match given {
        Some(answer) => answer,
        None => Input::<String>::new()
            .with_prompt(question)
            .allow_empty(true)
            .interact_text()?,
    };
    match answer.trim() {
        "" => Ok(None),
        answer => Ok(Some(answer.to_owned())),
    }
}

impl Args {
    fn interview(&mut self) -> Result<()> {
        let is_label = |name: &String| match manifest::label(name, "", 40) {
            label if label == *name => Ok(()),
            label => Err(format!(
                "a name is a DNS label, such as {}",
                manifest::label(&label, "helper", 40)
            )),
        };
        self.name = Some(
            Input::new()
                .with_prompt("Name")
                .validate_with(is_label)
                .interact_text()?,
        );
        self.role = ask(
            "Role (ceo, another, or none for a standalone assistant)",
            self.role.take(),
        )?;
        let needs_manager = self
            .role
            .as_ref()
            .is_some_and(|role| !role.eq_ignore_ascii_case("ceo"));
        while needs_manager && self.reports_to.is_none() {
            self.reports_to = ask("Reports to", None)?;
        }
        self.model = ask(
            "Model (provider/model, or none for the Company's)",
            self.model.take(),
        )?;
        self.instructions = ask("Instructions", self.instructions.take())?;
        if self.bind.is_empty() {
            self.bind.extend(ask(
                "Channel to bind (such as telegram or telegram:work, or none)",
                None,
            )?);
        }
        if !self.dry_run && self.output.is_none() {
            let apply = Confirm::new()
                .with_prompt("Apply it now? If not, it is printed")
                .default(true)
                .interact()?;
            self.dry_run = !apply;
        }
        Ok(())
    }

    pub(super) async fn run(mut self) -> Result<()> {
        if self.name.is_none() && io::stdin().is_terminal() && io::stderr().is_terminal() {
            self.interview()?;
        }
        let name = self
            .name
            .context("give the Agent a name: cadre agents add NAME")?;
        let spec = json!({
            "role": self.role,
            "title": self.title,
            "reportsTo": self.reports_to,
            "identity": {"name": self.display_name},
            "model": self.model,
            "instructions": self.instructions,
        });
        let scopes = Vec::from_iter(self.bind.into_iter().map(|channel| Scope {
            channel,
            ..Scope::default()
        }));
        let mut manifests = vec![manifest::of("Agent", &name, spec)];
        for scope in &scopes {
            manifests.push(scope.manifest(&name)?);
        }
        let mut schemas = Schemas::default();
        let faults = Vec::from_iter(
            manifests
                .iter()
                .flat_map(|manifest| schemas.check(manifest)),
        );
        ensure!(faults.is_empty(), "{}", faults.join("\n"));
        if self.dry_run || self.output.is_some() {
            return manifest::print(&manifests, self.output.unwrap_or_default());
        }
        let client = self.cluster.client().await?;
        let agent: Agent = serde_json::from_value(manifests[0].clone())?;
        let agents = Api::<Agent>::default_namespaced(client.clone());
        match agents.create(&Default::default(), &agent).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => {
                bail!("agent {name} exists; change it with `kubectl edit agent {name}`")
            }
            created => drop(created?),
        }
        writeln!(io::stdout(), "agent/{name} created")?;
        for scope in scopes {
            scope.apply(&client, &name).await?;
        }
        Ok(())
    }
}
