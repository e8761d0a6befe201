//! Brings the clone and the worktree up to date before a run, and never discards local work.

use cadre_protocol::{Worktree, fenced};

use super::{
    git::{Git, GitError},
    layout::{self, State},
    progress,
    refs::{self, REMOTE_BRANCHES, REMOTE_HEAD},
};
use crate::volume::WorktreeFolders;

pub(super) struct Prepared {
    /// This is the base branch's name. The remote may have none yet.
    pub(super) base: Option<String>,
    /// The model is told these, since the worktree is not as it would expect.
    pub(super) notices: Vec<String>,
}

/// The caller holds the clone's lock.
pub(super) async fn prepare(git: &Git<'_>, worktree: &Worktree) -> Result<Prepared, GitError> {
    git.with_folders(layout::remove_stale_locks).await?;
    set_up_clone(git, worktree).await?;
    let branch = refs::local(&worktree.branch);
    let tie = move |folders: &WorktreeFolders| layout::tie(folders, &branch);
    let state = git.with_folders(tie).await?;
    if state == State::Whole {
        // The fetch may take away the proof that these commits were pushed.
        progress::note_pushed(git).await?;
    }

    let mut notices = Vec::new();
    match fetch(git, worktree).await {
        Ok(()) => (),
        Err(error) if state == State::Whole => notices.push(format!(
            "The repository could not be fetched, so your worktree may be out of date:\n{}",
            fenced(&error.to_string())
        )),
        Err(error) => return Err(error),
    }
    let base = find_base(git, worktree).await?;
    let pushed_branch = refs::remote(&worktree.branch);
    let start = if worktree.owns_branch && git.has_refs(&pushed_branch).await? {
        Some(pushed_branch)
    } else {
        base.as_deref().map(refs::remote)
    };
    match (state, start) {
        (State::Whole, Some(start)) => notices.extend(catch_up(git, worktree, &start).await?),
        (State::Whole, None) => (),
        (_, start) => check_out(git, worktree, start.as_deref(), state).await?,
    }
    progress::note_pushed(git).await?;
    Ok(Prepared { base, notices })
}

/// Unlike `git clone`, these steps finish a clone that is half made, and follow a new URL.
async fn set_up_clone(git: &Git<'_>, worktree: &Worktree) -> Result<(), GitError> {
    git.in_clone(&["init", "--quiet", "--bare"]).await?;
    let remote_key = format!("branch.{}.remote", worktree.branch);
    let merge_key = format!("branch.{}.merge", worktree.branch);
    let branch = refs::local(&worktree.branch);
    let mut settings = vec![
        ("remote.origin.url", worktree.remote.url.as_str()),
        // `--force-with-lease` needs a tracking ref for the branch.
        ("remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*"),
        ("push.default", "current"),
        ("push.autoSetupRemote", "true"),
    ];
    if worktree.owns_branch {
        settings.push((remote_key.as_str(), "origin"));
        settings.push((merge_key.as_str(), branch.as_str()));
    }
    for (key, value) in settings {
        git.in_clone(&["config", "--replace-all", key, value])
            .await?;
    }
    Ok(())
}

async fn fetch(git: &Git<'_>, worktree: &Worktree) -> Result<(), GitError> {
    let fetch = [
        "fetch",
        "--quiet",
        "--prune",
        "--filter=blob:none",
        "--no-recurse-submodules",
        "origin",
    ];
    git.in_clone(&fetch).await?;
    if worktree.base_branch.is_some() {
        return Ok(());
    }
    let ask_for_head = ["remote", "set-head", "origin", "--auto"];
    match git.in_clone(&ask_for_head).await {
        // An empty repository has no HEAD.
        Err(GitError::Failed { words, .. }) if words.contains("determine remote HEAD") => Ok(()),
        other => other.map(drop),
    }
}

/// Returns the name of the base branch, if the remote has it.
async fn find_base(git: &Git<'_>, worktree: &Worktree) -> Result<Option<String>, GitError> {
    if let Some(base) = &worktree.base_branch {
        let exists = git.has_refs(&refs::remote(base)).await?;
        return Ok(exists.then(|| base.clone()));
    }
    let show_target = ["for-each-ref", "--format=%(symref)", REMOTE_HEAD];
    let target = git.in_clone(&show_target).await?;
    Ok(target.strip_prefix(REMOTE_BRANCHES).map(String::from))
}

async fn check_out(
    git: &Git<'_>,
    worktree: &Worktree,
    start: Option<&str>,
    state: State,
) -> Result<(), GitError> {
    let branch = refs::local(&worktree.branch);
    // A branch that is here already may have commits that are nowhere else.
    let is_kept = git.has_refs(&branch).await?
        && (state == State::Unindexed || progress::has_own_commits(git, &[&branch]).await?);
    match start {
        _ if is_kept => (),
        Some(start) => {
            git.in_clone(&["update-ref", &branch, start]).await?;
        }
        None if git.has_refs(REMOTE_BRANCHES).await? => {
            let missing = match &worktree.base_branch {
                Some(base) => format!("branch {base}"),
                None => "default branch".to_owned(),
            };
            return Err(GitError::NoBase(missing));
        }
        // The repository is empty, so the branch begins with its first commit.
        None => (),
    }
    if state == State::Unindexed {
        git.in_worktree(&["reset", "--quiet", "--mixed"]).await?;
        return Ok(());
    }
    git.in_worktree(&["reset", "--quiet", "--hard"]).await?;
    Ok(git.with_folders(layout::mark_complete).await?)
}

/// Switches to the new branch of an Issue that was reopened, if that leaves no work behind. Returns
/// whether it did.
async fn begin_branch(git: &Git<'_>, branch: &str, start: &str) -> Result<bool, GitError> {
    let has_work = !progress::changes(git, "no").await?.is_empty()
        || progress::has_own_commits(git, &["HEAD"]).await?;
    if has_work || git.has_refs(&refs::local(branch)).await? {
        return Ok(false);
    }
    let switch = ["switch", "--quiet", "--no-track", "--create", branch, start];
    Ok(git.in_worktree(&switch).await.is_ok())
}

/// Moves the worktree to `start` if that loses nothing. Returns a notice if the model must see to
/// it.
async fn catch_up(
    git: &Git<'_>,
    worktree: &Worktree,
    start: &str,
) -> Result<Option<String>, GitError> {
    let branch = &worktree.branch;
    if !progress::is_on_branch(git, branch).await? && !begin_branch(git, branch, start).await? {
        return Ok(Some(format!(
            "Your worktree is not on the branch {branch}. Look at `git status`, and bring your \
             work back to that branch."
        )));
    }
    let is_pushed_branch = start == refs::remote(branch);
    let is_behind = git.is_ahead(&[start], &["HEAD"]).await?;
    let is_ahead = git.is_ahead(&["HEAD"], &[start]).await?;
    // If the remote has deleted the Issue's branch, these may be the last copies of its commits.
    let may_follow = is_pushed_branch || !worktree.owns_branch;
    let is_rewritten = is_ahead && may_follow && !progress::has_own_commits(git, &["HEAD"]).await?;
    if !is_behind && !is_rewritten {
        return Ok(None);
    }
    let loses_no_commit = !is_ahead || is_rewritten;
    if loses_no_commit && progress::changes(git, "no").await?.is_empty() {
        // Either command stops rather than overwrite an untracked file.
        let update = if is_rewritten {
            ["reset", "--quiet", "--keep", start]
        } else {
            ["merge", "--quiet", "--ff-only", start]
        };
        let moved = git.in_worktree(&update).await;
        return Ok(moved.err().map(|error| {
            let words = fenced(&error.to_string());
            format!("Your worktree is out of date, and could not be updated:\n{words}")
        }));
    }
    // It is usual for the base to move on while work is under way.
    Ok(is_pushed_branch.then(|| {
        format!(
            "The branch {branch} has changed on the remote, and your worktree has work that is not \
             there. Commit it, and run `git pull --rebase` before you push."
        )
    }))
}
