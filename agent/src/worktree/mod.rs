//! Keeps one partial clone of each Repository, and one worktree of it for each Issue.

mod briefing;
mod git;
mod layout;
mod prepare;
mod progress;
mod refs;
mod removal;
#[cfg(test)]
mod tests;

use std::{
    borrow::Cow,
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use cadre_protocol::{AgentRequest, Failure, Run, WorktreeState};
use parking_lot::Mutex;
use rand::seq::SliceRandom;
use tokio::sync::{OwnedRwLockReadGuard, RwLock};

use self::git::{Git, GitError};
use crate::{
    environment::{Host, ToolEnvironment},
    gateway::Gateway,
    guest,
    volume::{WorktreeFolders, volume_failure},
};

const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);
/// One sweep asks the gateway about this many Issues.
const SWEEP_ISSUES: usize = 500;

/// A run's worktree is ready, and stays for as long as this lives.
pub(crate) struct OpenWorktree {
    /// This is a section for the system prompt.
    pub(crate) instructions: String,
    notices: Vec<String>,
    diff: Option<String>,
    _in_use: OwnedRwLockReadGuard<()>,
}

impl OpenWorktree {
    /// Puts the notices before the run's message, and the diff after it.
    pub(crate) fn add_to_message(&self, run: &mut Cow<'_, Run>) {
        for notice in self.notices.iter().rev() {
            let text = &mut run.to_mut().input.text;
            text.insert_str(0, &format!("{notice}\n\n"));
        }
        if let Some(diff) = &self.diff {
            run.to_mut().input.text += &format!("\n\n{diff}");
        }
    }
}

#[derive(Default)]
pub(crate) struct Worktrees {
    /// Each clone and worktree has a lock. Only one process holds the volume, so they are no files.
    locks: Mutex<HashMap<PathBuf, Arc<RwLock<()>>>>,
    /// The key is a guest, or `None` for the owners. A run sweeps only the worktrees of its own.
    last_sweeps: Mutex<HashMap<Option<String>, Instant>>,
}

impl Worktrees {
    fn lock_of(&self, folder: &Path) -> Arc<RwLock<()>> {
        let mut locks = self.locks.lock();
        locks.retain(|_, lock| Arc::strong_count(lock) > 1);
        locks.entry(folder.to_owned()).or_default().clone()
    }

    /// Makes the run's worktree, or brings it up to date. Returns None if the run has none.
    pub(crate) async fn open(
        &self,
        run: &Run,
        environment: &ToolEnvironment,
    ) -> Result<Option<OpenWorktree>, Failure> {
        let (Some(worktree), Some(folders)) = (&run.worktree, &environment.worktree) else {
            return Ok(None);
        };
        let in_use = self.lock_of(&folders.work).read_owned().await;
        let changing_clone = self.lock_of(&folders.clone).write_owned().await;
        folders.create().map_err(volume_failure)?;
        let git = Git {
            environment,
            folders,
            run_key: &run.key,
        };
        let prepared = prepare::prepare(&git, worktree).await?;
        drop(changing_clone);
        let mut diff = None;
        if worktree.shows_diff {
            diff = Some(briefing::diff(&git, worktree, briefing::diff_bytes(run)).await);
        }
        Ok(Some(OpenWorktree {
            instructions: briefing::instructions(worktree, prepared.base.as_deref()),
            notices: prepared.notices,
            diff,
            _in_use: in_use,
        }))
    }

    /// Ends a run that had a worktree. This needs the run's key, so it comes before the reply.
    pub(crate) async fn close(&self, host: &Host, gateway: &Gateway, run: &Run) {
        if let Err(error) = note_pushed(host, run).await {
            tracing::warn!(run = %run.id, %error, "cannot note what a worktree has pushed");
        }
        if self.begin_sweep(run)
            && let Err(error) = self.sweep(host, gateway, run).await
        {
            tracing::warn!(run = %run.id, %error, "cannot look for old worktrees");
        }
    }

    /// Says whether a sweep is due, and if so counts it as done.
    fn begin_sweep(&self, run: &Run) -> bool {
        let guest = run.guest.as_ref().map(guest::name);
        let mut last_sweeps = self.last_sweeps.lock();
        let is_due = last_sweeps
            .get(&guest)
            .is_none_or(|at| at.elapsed() >= SWEEP_INTERVAL);
        if is_due {
            last_sweeps.insert(guest, Instant::now());
        }
        is_due
    }

    /// Removes the worktrees of Issues that are long closed.
    async fn sweep(&self, host: &Host, gateway: &Gateway, run: &Run) -> io::Result<()> {
        let guest = run.guest.as_ref().map(guest::name);
        let mut candidates = host.volume.worktrees(guest.as_deref());
        // Worktrees that must stay would otherwise keep the rest from their turn.
        candidates.shuffle(&mut rand::rng());
        candidates.truncate(SWEEP_ISSUES);
        let issues = Vec::from_iter(candidates.iter().map(|folders| folders.issue.clone()));
        let request = AgentRequest::LongClosed { issues };
        let closed: Vec<String> = gateway.ask(run, &request).await?;
        candidates.retain(|folders| closed.contains(&folders.issue));
        for folders in candidates {
            if let Err(error) = self.remove(host, run, &folders).await {
                tracing::warn!(issue = folders.issue, %error, "cannot remove a worktree");
            }
        }
        Ok(())
    }

    /// Leaves a worktree that is in use for a later sweep.
    async fn remove(
        &self,
        host: &Host,
        run: &Run,
        folders: &WorktreeFolders,
    ) -> Result<(), GitError> {
        let Ok(_unused) = self.lock_of(&folders.work).try_write_owned() else {
            return Ok(());
        };
        let Ok(_changing_clone) = self.lock_of(&folders.clone).try_write_owned() else {
            return Ok(());
        };
        let environment = ToolEnvironment::in_worktree(host, run, false, Some(folders.clone()))?;
        let git = Git {
            environment: &environment,
            folders,
            run_key: &run.key,
        };
        removal::remove_if_finished(&git).await
    }
}

async fn note_pushed(host: &Host, run: &Run) -> Result<(), GitError> {
    let environment = ToolEnvironment::of(host, run, false)?;
    let Some(folders) = &environment.worktree else {
        return Ok(());
    };
    let git = Git {
        environment: &environment,
        folders,
        run_key: &run.key,
    };
    progress::note_pushed(&git).await
}

/// Says whether the run's worktree has work that the remote lacks, or no work at all.
pub(crate) async fn check(host: &Host, run: &Run) -> WorktreeState {
    // Work that cannot be looked at must not pass for finished.
    read_state(host, run).await.unwrap_or_else(|error| {
        WorktreeState::Unfinished(format!("Your worktree cannot be checked: {error}"))
    })
}

async fn read_state(host: &Host, run: &Run) -> Result<WorktreeState, GitError> {
    let Some(worktree) = run.worktree.as_ref().filter(|worktree| worktree.may_push) else {
        return Ok(WorktreeState::Finished);
    };
    let environment = ToolEnvironment::of(host, run, false)?;
    let Some(folders) = &environment.worktree else {
        return Ok(WorktreeState::Finished);
    };
    let git = Git {
        environment: &environment,
        folders,
        run_key: &run.key,
    };
    // A small model does not think of its tool unless that is named. A program has tools of its own.
    let run_words = match run.adapter {
        None => "call exec with the command",
        Some(_) => "run",
    };
    progress::state(&git, worktree, run_words).await
}
