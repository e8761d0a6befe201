//! Removes the worktree of an Issue that is long closed.

use std::fs;

use super::{
    git::{Git, GitError},
    layout::{self, State},
    progress, refs,
};

/// Removes the worktree and its branch, unless they have work that is nowhere else. The caller
/// holds the locks of the clone and of the worktree.
pub(super) async fn remove_if_finished(git: &Git<'_>) -> Result<(), GitError> {
    git.with_folders(layout::remove_stale_locks).await?;
    let is_incomplete = git.with_folders(layout::state).await? == State::Incomplete;
    if !is_incomplete {
        let has_changes = !progress::changes(git, "normal").await?.is_empty();
        if has_changes || progress::has_own_commits(git, &["HEAD"]).await? {
            return Ok(());
        }
        let branch = progress::current_branch(git).await?;
        git.with_folders(layout::mark_incomplete).await?;
        if !branch.is_empty() {
            git.in_clone(&["update-ref", "-d", &refs::local(&branch)])
                .await?;
            let section = format!("branch.{branch}");
            // A branch that was never pushed has no settings.
            let _ = git
                .in_clone(&["config", "--remove-section", &section])
                .await;
        }
        let last_pushed = refs::last_pushed(&git.folders.issue);
        git.in_clone(&["update-ref", "-d", &last_pushed]).await?;
    }
    // Only the agent itself may change the folder above, so the sandbox cannot do this.
    let work = git.folders.work.clone();
    let removed = tokio::task::spawn_blocking(move || fs::remove_dir_all(work)).await;
    removed.map_err(std::io::Error::from)??;
    // A first run that failed early left no records.
    let _ = git
        .with_folders(|folders| fs::remove_dir_all(folders.records()))
        .await;
    Ok(())
}
