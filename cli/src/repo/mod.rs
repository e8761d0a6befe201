//! `cadre repo add` makes a Repository and its Secret.

mod address;
mod connection;
#[cfg(feature = "up")]
mod folder;
mod token;

use std::{
    io::{self, Write},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use cadre_crds::{ForgeKind, Repository, RepositorySpec};
use cadre_rules::repositories::Location;
use kube::{
    Api, Client,
    api::{Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

use self::{connection::Connection, token::Credential};
use crate::{
    connect::{self, Cluster},
    credential, manifest,
    validate::Schemas,
};

const NAME_LENGTH: usize = 63;
const NEEDS_UP: &str = "only `cadre up` can serve a folder, and this cluster is not one that it \
                        runs; push the folder to a Git server, and add that URL";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Create a Repository and its Secret. Run again, it changes only what you give it.
    Add(Box<Add>),
}

#[derive(clap::Args)]
pub(crate) struct Add {
    /// The repository's address or page. Under `cadre up`, it may be a local checkout.
    #[arg(value_name = "URL|FOLDER")]
    address: String,
    /// The Repository's name [default: the last part of the address]
    #[arg(long)]
    name: Option<String>,
    /// The kind of server. `git` has no pull requests [default: by the host, else git]
    #[arg(long, value_parser = ["github", "gitlab", "gitea", "git"])]
    forge: Option<String>,
    /// An Agent that may read, and push its Issues' branches. May be repeated [default: *]
    #[arg(long = "agent", value_name = "AGENT")]
    agents: Option<Vec<String>>,
    /// An Agent that may only read. May be repeated.
    #[arg(long = "reader", value_name = "AGENT")]
    readers: Option<Vec<String>>,
    /// The branch that work starts from [default: the remote's default, or a folder's current one]
    #[arg(long, value_name = "BRANCH")]
    base_branch: Option<String>,
    /// How a pull request is merged once its checks pass [default: approval]
    #[arg(long, value_parser = ["approval", "manual", "auto"])]
    merge: Option<String>,
    #[command(flatten)]
    token: token::Source,
    #[command(flatten)]
    cluster: Cluster,
}

impl Command {
    pub(crate) async fn run(self) -> Result<()> {
        let Self::Add(add) = self;
        if !Path::new(&add.address).is_dir() {
            return add.add_url().await;
        }
        ensure!(
            !add.token.is_given() && add.forge.is_none() && add.merge.is_none(),
            "a folder takes no token, --forge or --merge; its results arrive as branches, which \
             you merge yourself"
        );
        #[cfg(feature = "up")]
        let added = folder::add(&add).await;
        #[cfg(not(feature = "up"))]
        let added = Err(anyhow::anyhow!(NEEDS_UP));
        added
    }
}

impl Add {
    async fn add_url(&self) -> Result<()> {
        let url = address::clone_url(&self.address, self.forge.as_deref())?;
        let name = self.name_or(address::last_part(&url))?;
        let client = self.cluster.client().await?;
        let mut draft = self.draft(client, name, &url).await?;
        let location = Location::of(&draft.checked_spec()?)
            .ok()
            .context("the address lacks an owner or a name, as in https://HOST/OWNER/NAME")?;
        if draft.existing.is_none() {
            draft.changes["url"] = json!(location.clone_url);
        }
        let credential = self
            .token
            .read(&url, location.forge, draft.existing.is_none())?;
        draft.save(&credential).await
    }

    fn name_or(&self, own_name: &str) -> Result<String> {
        let Some(name) = &self.name else {
            return Ok(manifest::label(own_name, "code", NAME_LENGTH));
        };
        ensure!(
            connect::is_name(name) && name.len() <= NAME_LENGTH,
            "--name has at most {NAME_LENGTH} lower-case letters, digits, dashes and dots"
        );
        Ok(name.clone())
    }

    async fn draft(&self, client: Client, name: String, url: &str) -> Result<Draft> {
        let api = Api::<Repository>::default_namespaced(client.clone());
        let existing = api.get_opt(&name).await?.map(|found| found.spec);
        let mut changes = manifest::prune(json!({
            "forge": self.forge,
            "agents": self.agents,
            "readers": self.readers,
            "baseBranch": self.base_branch,
            "merge": self.merge,
        }));
        match &existing {
            // Otherwise two repositories of one name would get each other's token and Issues.
            Some(spec) => ensure!(
                address::is_same(&spec.url, url),
                "Repository {name} exists with another address; choose a name with --name, or \
                 delete it with `kubectl delete repositories.cadre.dev {name}`"
            ),
            None => changes["url"] = json!(url),
        }
        Ok(Draft {
            client,
            name,
            existing,
            changes,
        })
    }
}

/// A draft is a new Repository, or a change to one, that is not yet written.
struct Draft {
    client: Client,
    name: String,
    existing: Option<RepositorySpec>,
    /// These are the spec's fields to set. With none, this is null.
    changes: Value,
}

impl Draft {
    /// Returns the spec as it would be. It is checked here, so that a mistake writes no Secret.
    fn checked_spec(&self) -> Result<RepositorySpec> {
        let mut spec = json!(self.existing);
        for (field, value) in crate::values::fields(&self.changes) {
            spec[field] = value.clone();
        }
        let faults =
            Schemas::default().check(&manifest::of("Repository", &self.name, spec.clone()));
        ensure!(faults.is_empty(), "{}", faults.join("\n"));
        Ok(serde_json::from_value(spec)?)
    }

    async fn save(mut self, credential: &Credential) -> Result<()> {
        if let Some(keys) = credential.keys() {
            let secret = match self.checked_spec()?.secret_ref {
                Some(secret) => secret.name,
                None => format!("repo-{}", self.name),
            };
            let done = credential::store(&self.client, &secret, &keys).await?;
            writeln!(io::stdout(), "secret/{secret} {done}")?;
            self.changes["secretRef"] = json!({"name": secret});
        }
        if matches!(credential, Credential::Anonymous) {
            self.changes["secretRef"] = Value::Null;
        }
        let api = Api::<Repository>::default_namespaced(self.client.clone());
        let written = if self.existing.is_some() {
            self.update(&api).await?
        } else {
            self.create(&api).await?
        };
        let connection = Connection::wait(&api, &self.name, Connection::of(&written)).await?;
        self.report(connection)
    }

    async fn create(&self, api: &Api<Repository>) -> Result<Repository> {
        let name = &self.name;
        let mut spec = self.checked_spec()?;
        let lists_everyone = spec.agents.is_none();
        if lists_everyone {
            spec.agents = Some(vec!["*".into()]);
        }
        let may_be_a_forge = spec.forge.is_none()
            && Location::of(&spec).is_ok_and(|location| location.forge == ForgeKind::Git);
        let repository = Repository::new(name, spec);
        let created = api.create(&PostParams::default(), &repository).await?;
        let url = &created.spec.url;
        writeln!(io::stdout(), "repository/{name} created for {url}")?;
        if may_be_a_forge {
            writeln!(
                io::stdout(),
                "It counts as plain Git, so results are branches. For pull requests on a server \
                 of your own, run this again with --forge."
            )?;
        }
        if lists_everyone {
            writeln!(
                io::stdout(),
                "Its agents are `*`, so every agent may read it and push its own Issues' \
                 branches. A later hire must be named. To change that, run this again with --agent."
            )?;
        }
        Ok(created)
    }

    async fn update(&self, api: &Api<Repository>) -> Result<Repository> {
        let name = &self.name;
        if self.changes.is_null() {
            writeln!(io::stdout(), "repository/{name} unchanged")?;
            return Ok(api.get(name).await?);
        }
        let change = Patch::Merge(json!({"spec": self.changes}));
        let updated = api.patch(name, &PatchParams::default(), &change).await?;
        writeln!(io::stdout(), "repository/{name} updated")?;
        Ok(updated)
    }

    fn report(&self, connection: Connection) -> Result<()> {
        let name = &self.name;
        let namespace = self.client.default_namespace();
        let result = match connection {
            Connection::Works => "It is connected.",
            Connection::Untried => "The gateway has not tried it yet; `cadre doctor` will tell.",
            Connection::Fails(why) => bail!(
                "Repository {name} is saved, but it is not connected. {why}\n\
                 To give it another token, run this command again."
            ),
        };
        Ok(writeln!(
            io::stdout(),
            "{result} To have its code changed:\n\n    \
             cadre issue create \"WHAT TO DO\" --repository {name} --assignee AGENT -n {namespace}"
        )?)
    }
}
