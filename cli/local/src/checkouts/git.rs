//! Runs git in a user's checkout.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use crate::servers::{command, output};

/// Returns a git command that runs as the folder's owner. That satisfies git's `safe.directory`.
/// It also means that root neither obeys a user's Git configuration nor leaves files that the user
/// cannot change.
pub(super) fn git_in(folder: &Path) -> Result<Command> {
    let program = which::which("git").context("git is not on PATH; install it")?;
    let about =
        fs::metadata(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut git = command(program);
    let user = rustix::process::geteuid();
    if about.uid() != user.as_raw() {
        ensure!(
            user.is_root(),
            "{} belongs to another user; clone it, and add the clone",
            folder.display()
        );
        git.uid(about.uid()).gid(about.gid());
    }
    git.arg("-C").arg(folder);
    Ok(git)
}

/// Returns git's answer without its last line break.
async fn ask(mut git: Command, arguments: &[&str]) -> Result<String> {
    let answer = output(git.args(arguments)).await?;
    Ok(answer.trim_end_matches('\n').into())
}

/// A checkout is a folder that is the top of a Git repository with at least one commit.
pub struct Checkout {
    pub folder: PathBuf,
    pub(super) git_dir: PathBuf,
}

impl Checkout {
    pub async fn open(folder: &Path) -> Result<Self> {
        let shown = folder.display();
        let folder = folder
            .canonicalize()
            .with_context(|| format!("cannot read {shown}"))?;
        let git_dir = ask(git_in(&folder)?, &["rev-parse", "--absolute-git-dir"])
            .await
            .with_context(|| {
                format!(
                    "{shown} is not a Git repository that its owner can open; to make it one, run \
                     `git init` there and commit"
                )
            })?;
        // Agents would get the whole repository, which may be far more than the user meant.
        let way_up = ask(git_in(&folder)?, &["rev-parse", "--show-cdup"]).await?;
        ensure!(
            way_up.is_empty(),
            "{shown} is only a part of a Git repository; to share all of that, add {}",
            folder.join(&way_up).canonicalize()?.display()
        );
        let any_commit = ask(git_in(&folder)?, &["rev-list", "-1", "--all"]).await?;
        ensure!(
            !any_commit.is_empty(),
            "{shown} has no commit yet, and agents see only what is committed; make one first"
        );
        Ok(Self {
            folder,
            git_dir: git_dir.into(),
        })
    }

    /// Returns the branch that work starts from, which is `chosen` or else the current one.
    pub async fn base_branch(&self, chosen: Option<&str>) -> Result<String> {
        let shown = self.folder.display();
        let branch = match chosen {
            Some(branch) => branch.into(),
            None => ask(git_in(&self.folder)?, &["branch", "--show-current"]).await?,
        };
        ensure!(
            !branch.is_empty(),
            "{shown} is on no branch; name one with --base-branch"
        );
        let reference = format!("refs/heads/{branch}");
        let found = ask(git_in(&self.folder)?, &["show-ref", "--verify", &reference]).await;
        ensure!(
            found.is_ok(),
            "{shown} has no commit on a branch {branch}; name another with --base-branch"
        );
        Ok(branch)
    }
}
