//! `cadre workspace`.

use std::{
    collections::BTreeSet,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Result, bail, ensure};
use cadre_agent::parcels;
use cadre_protocol::{Command as Order, Parcel};
use reqwest::Method;

use crate::{
    connect::{Company, Target},
    output::harmless,
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Copy a folder's files into an agent's workspace, waking it if it sleeps. Nothing is deleted.
    Push(Copy),
    /// Copy an agent's workspace into a folder. Files of the same names are replaced.
    Pull(Copy),
    /// Print what a model would be told of a folder's files and skills, and say which cannot be read.
    Show { folder: PathBuf },
}

#[derive(clap::Args)]
pub(crate) struct Copy {
    /// The Agent's name.
    agent: String,
    folder: PathBuf,
    #[command(flatten)]
    target: Target,
}

impl Copy {
    async fn ask(&self, company: &Company, order: Order) -> Result<Parcel> {
        let request = company.request(Method::POST, &["workspaces", &self.agent]).json(&order);
        company.json(request).await
    }

    async fn run(self, is_push: bool) -> Result<()> {
        ensure!(!is_push || self.folder.is_dir(), "{} is not a folder", self.folder.display());
        let (company, mut next) = (self.target.company().await?, Some((String::new(), 0)));
        let (mut copied, mut skipped) = (BTreeSet::new(), BTreeSet::new());
        while let Some((path, offset)) = next {
            let parcel = match is_push {
                true => parcels::pack(&self.folder, &path, offset)?,
                false => self.ask(&company, Order::Pull { path, offset }).await?,
            };
            if !is_push {
                parcels::unpack(&self.folder, &parcel)?;
            } else if !parcel.pieces.is_empty() {
                skipped.extend(self.ask(&company, Order::Push(parcel.clone())).await?.skipped);
            }
            next = parcels::resume_after(&parcel);
            copied.extend(parcel.pieces.into_iter().map(|piece| piece.path));
            skipped.extend(parcel.skipped);
        }
        for path in &skipped {
            eprintln!("left out {}, which is no plain file or is the manifest's", harmless(path));
        }
        Ok(writeln!(io::stdout(), "{} files copied", copied.difference(&skipped).count())?)
    }
}

impl Command {
    pub(crate) async fn run(self) -> Result<()> {
        match self {
            Self::Push(copy) => copy.run(true).await,
            Self::Pull(copy) => copy.run(false).await,
            Self::Show { folder } => {
                ensure!(folder.is_dir(), "{} is not a folder", folder.display());
                let (text, faults) = cadre_agent::preview(&folder);
                writeln!(io::stdout(), "{}", harmless(&text))?;
                if faults.is_empty() { Ok(()) } else { bail!("{}", faults.join("\n")) }
            }
        }
    }
}
