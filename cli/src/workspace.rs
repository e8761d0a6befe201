//! `cadre workspace`.

use std::{
    collections::BTreeSet,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use cadre_agent::batches;
use cadre_protocol::{Command as AgentCommand, FileBatch};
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
    /// Delete files and folders in an agent's workspace. This works while its volume is full.
    Rm(Removal),
    /// Print what a model would be told of a folder's files and skills, and say which cannot be
    /// read.
    Show { folder: PathBuf },
}

#[derive(clap::Args)]
pub(crate) struct Copy {
    /// The Agent's name.
    agent: String,
    folder: PathBuf,
    /// Copy the members' folders, and not the workspace.
    #[arg(long)]
    members: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub(crate) struct Removal {
    /// The Agent's name.
    agent: String,
    /// As `cadre workspace pull` lays them out.
    #[arg(required = true)]
    paths: Vec<String>,
    /// Delete in the members' folders, and not in the workspace.
    #[arg(long)]
    members: bool,
    #[command(flatten)]
    target: Target,
}

impl Removal {
    async fn run(self) -> Result<()> {
        let paths = Vec::from_iter(
            self.paths
                .iter()
                .map(|path| path.trim_start_matches("./").to_owned()),
        );
        let command = AgentCommand::Remove {
            paths,
            members: self.members,
        };
        let company = self.target.company().await?;
        let left = send(&company, &self.agent, command).await?.skipped;
        ensure!(
            left.is_empty(),
            "the manifest owns files in {}, so that is left; change its workspace.files",
            left.join(", ")
        );
        Ok(writeln!(io::stdout(), "{} deleted", self.paths.join(", "))?)
    }
}

async fn send(company: &Company, agent: &str, command: AgentCommand) -> Result<FileBatch> {
    let request = company.request(Method::POST, &["workspaces", agent]);
    company.json(request.json(&command)).await
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    Pull,
    Push,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    Workspace,
    Transcripts,
    Members,
    Home,
}

/// Returns how many files were copied.
pub(crate) async fn copy(
    company: &Company,
    agent: &str,
    folder: &Path,
    direction: Direction,
    part: Part,
) -> Result<usize> {
    let transcripts = part == Part::Transcripts;
    let members = part == Part::Members;
    let home = part == Part::Home;
    let mut next = Some((String::new(), 0));
    let mut copied = BTreeSet::new();
    let mut skipped = BTreeSet::new();
    while let Some((path, offset)) = next {
        let batch = match direction {
            Direction::Pull => {
                let command = AgentCommand::Pull {
                    path,
                    offset,
                    transcripts,
                    members,
                    home,
                };
                send(company, agent, command).await?
            }
            Direction::Push => FileBatch {
                are_transcripts: transcripts,
                are_members: members,
                are_home: home,
                ..batches::pack(folder, &path, offset)?
            },
        };
        ensure!(
            batch.are_members == members && batch.are_home == home,
            "the agent gave other files than were asked for; upgrade it and the gateway"
        );
        if direction == Direction::Pull {
            batches::unpack(folder, &batch)?;
        } else if !batch.pieces.is_empty() {
            let answer = send(company, agent, AgentCommand::Push(batch.clone())).await?;
            skipped.extend(answer.skipped);
        }
        next = batches::resume_after(&batch);
        copied.extend(batch.pieces.into_iter().map(|piece| piece.path));
        skipped.extend(batch.skipped);
    }
    for path in &skipped {
        eprintln!(
            "left out {}, which is no plain file or is the manifest's",
            harmless(path)
        );
    }
    Ok(copied.difference(&skipped).count())
}

impl Copy {
    async fn run(self, direction: Direction) -> Result<()> {
        ensure!(
            direction == Direction::Pull || self.folder.is_dir(),
            "{} is not a folder",
            self.folder.display()
        );
        let part = if self.members {
            Part::Members
        } else {
            Part::Workspace
        };
        let company = self.target.company().await?;
        let copied = copy(&company, &self.agent, &self.folder, direction, part).await?;
        // An empty workspace gives a folder too, so that files can be put there and pushed.
        std::fs::create_dir_all(&self.folder)?;
        let files = if copied == 1 { "file" } else { "files" };
        Ok(writeln!(io::stdout(), "{copied} {files} copied")?)
    }
}

impl Command {
    pub(crate) async fn run(self) -> Result<()> {
        match self {
            Self::Push(copy) => copy.run(Direction::Push).await,
            Self::Pull(copy) => copy.run(Direction::Pull).await,
            Self::Rm(removal) => removal.run().await,
            Self::Show { folder } => {
                ensure!(folder.is_dir(), "{} is not a folder", folder.display());
                let (text, faults) = cadre_agent::preview(&folder);
                writeln!(io::stdout(), "{}", harmless(&text))?;
                ensure!(faults.is_empty(), "{}", faults.join("\n"));
                Ok(())
            }
        }
    }
}
