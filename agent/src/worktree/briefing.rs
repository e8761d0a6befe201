//! Tells a model of its worktree.

use cadre_protocol::{Run, Worktree, fenced};

use super::{
    git::{Git, GitError},
    refs,
};

const STAT_BYTES: usize = 4 << 10;
const DIFF_BYTES: usize = 48 << 10;

/// Returns a section for the system prompt.
pub(super) fn instructions(worktree: &Worktree, base: Option<&str>) -> String {
    let Worktree { remote, branch, .. } = worktree;
    let mut text = format!(
        "\n\n## Your repository\n\nYour working folder is a git worktree of the repository {}, on \
         the branch {branch}. ",
        remote.name
    );
    text += &match base {
        Some(base) => format!("Its base is origin/{base}. "),
        None => "The repository has no base branch yet. ".to_owned(),
    };
    if !worktree.may_push {
        return text + "You may not push, so do not commit either.";
    }
    text += "Stay on this branch, which is the only one that you may push. Before you finish the \
             issue, commit your changes and run `git push`.";
    if worktree.has_pull_requests {
        text += " Finishing the issue opens its pull request.";
    }
    text
}

/// Returns how much of a diff the run's message takes, which is about a sixth of a model's window.
pub(super) fn diff_bytes(run: &Run) -> usize {
    match &run.model {
        Some(model) => DIFF_BYTES.min(model.context_window as usize / 2),
        None => DIFF_BYTES,
    }
}

/// Returns the branch's changes against the base, as the end of a message.
pub(super) async fn diff(git: &Git<'_>, worktree: &Worktree, bytes: usize) -> String {
    match read_diff(git, worktree, bytes).await {
        Ok(text) => text,
        Err(error) => format!(
            "The branch's changes cannot be shown:\n{}",
            fenced(&error.to_string())
        ),
    }
}

async fn read_diff(git: &Git<'_>, worktree: &Worktree, bytes: usize) -> Result<String, GitError> {
    let branch = &worktree.branch;
    let base = refs::base(worktree.base_branch.as_deref());
    // A review is of what was pushed, even if this worktree could not follow it.
    let mut tip = refs::remote(branch);
    if !worktree.owns_branch || !git.has_refs(&tip).await? {
        tip = "HEAD".to_owned();
    }
    let range = format!("{base}...{tip}");
    let show = ["diff", "--no-color", "--no-ext-diff", "--no-textconv"];
    let show_stat = [&show[..], &["--stat=120", range.as_str(), "--"][..]].concat();
    let stat = git.excerpt(&show_stat, STAT_BYTES).await?;
    if stat.is_empty() {
        return Ok(format!(
            "The branch {branch} has no changes against its base."
        ));
    }
    let show_patch = [&show[..], &[range.as_str(), "--"][..]].concat();
    let patch = git.excerpt(&show_patch, bytes).await?;
    Ok(format!(
        "These are the changes of the branch {branch}, from `git diff {range}`:\n{}",
        fenced(&format!("{stat}\n\n{patch}"))
    ))
}
