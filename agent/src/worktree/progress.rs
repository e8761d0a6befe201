//! Says what a worktree has that the remote lacks.

use cadre_protocol::{Worktree, WorktreeState, fenced};

use super::{
    git::{Git, GitError},
    layout::{self, State},
    refs,
};

const ALL_REMOTE_BRANCHES: &str = "--remotes=origin";
const LISTING_BYTES: usize = 1000;

/// Lists the changes that are not committed. `untracked` is git's `no` or `normal`.
pub(super) async fn changes(git: &Git<'_>, untracked: &str) -> Result<String, GitError> {
    let untracked = format!("--untracked-files={untracked}");
    // A search for renames could need files that a partial clone lacks.
    let status = ["status", "--porcelain", "--no-renames", &untracked];
    git.excerpt(&status, LISTING_BYTES).await
}

/// Returns the worktree's branch, which is empty during a rebase.
pub(super) async fn current_branch(git: &Git<'_>) -> Result<String, GitError> {
    git.in_worktree(&["branch", "--show-current"]).await
}

pub(super) async fn is_on_branch(git: &Git<'_>, branch: &str) -> Result<bool, GitError> {
    Ok(current_branch(git).await? == branch)
}

/// Says whether `tips` have a commit that the remote was never seen to have.
pub(super) async fn has_own_commits(git: &Git<'_>, tips: &[&str]) -> Result<bool, GitError> {
    let last_pushed = refs::last_pushed(&git.folders.issue);
    git.is_ahead(tips, &[ALL_REMOTE_BRANCHES, &last_pushed])
        .await
}

/// Remembers the worktree's commit, if the remote has it.
pub(super) async fn note_pushed(git: &Git<'_>) -> Result<(), GitError> {
    let has_commits = git.is_ahead(&["HEAD"], &[]).await?;
    if has_commits && !git.is_ahead(&["HEAD"], &[ALL_REMOTE_BRANCHES]).await? {
        let last_pushed = refs::last_pushed(&git.folders.issue);
        git.in_worktree(&["update-ref", &last_pushed, "HEAD"])
            .await?;
    }
    Ok(())
}

/// Finds out what the model must still commit or push, and tells it how. `run_words` come before
/// the command.
pub(super) async fn state(
    git: &Git<'_>,
    worktree: &Worktree,
    run_words: &str,
) -> Result<WorktreeState, GitError> {
    if git.with_folders(layout::state).await? == State::Incomplete {
        return Ok(WorktreeState::Finished);
    }
    let branch = &worktree.branch;
    let local = refs::local(branch);
    let push = if is_on_branch(git, branch).await? {
        "git push".to_owned()
    } else {
        format!("git push origin HEAD:{local}")
    };
    let changes = changes(git, "normal").await?;
    if !changes.is_empty() {
        // Otherwise a small model takes this for an order to undo its work.
        let has_new_files = changes.lines().any(|line| line.starts_with("??"));
        let first = if has_new_files {
            "Delete the new files that do not belong, and then"
        } else {
            "Now"
        };
        return Ok(WorktreeState::Unfinished(format!(
            "Your worktree has changes that are not committed:\n{}\n{first} {run_words} \
             `git add -A && git commit -m \"What you changed\" && {push}`",
            fenced(&changes)
        )));
    }
    let remote = refs::remote(branch);
    let base = refs::base(worktree.base_branch.as_deref());
    let published = [remote.as_str(), base.as_str()];
    let fix = if git.is_ahead(&["HEAD"], &published).await? {
        push
    } else if git.is_ahead(&[&local], &published).await? {
        format!("git push origin {local}")
    } else if git.is_ahead(&[&remote], &[&base]).await? {
        note_pushed(git).await?;
        return Ok(WorktreeState::Finished);
    } else {
        return Ok(WorktreeState::Unchanged);
    };
    Ok(WorktreeState::Unfinished(format!(
        "Your worktree has commits that are not pushed to {branch}, so {run_words} `{fix}`"
    )))
}
