//! Names refs in full, so that git takes none for an option, a tag or a file.

pub(super) const REMOTE_BRANCHES: &str = "refs/remotes/origin/";
pub(super) const REMOTE_HEAD: &str = "refs/remotes/origin/HEAD";

pub(super) fn local(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

pub(super) fn remote(branch: &str) -> String {
    format!("{REMOTE_BRANCHES}{branch}")
}

/// Returns the remote's base branch, where `None` stands for its HEAD.
pub(super) fn base(branch: Option<&str>) -> String {
    branch.map_or_else(|| REMOTE_HEAD.to_owned(), remote)
}

/// This ref keeps the last commit of an Issue's worktree that the remote was seen to have. It
/// outlasts a force-push, and the deletion of the branch after a squash.
pub(super) fn last_pushed(issue: &str) -> String {
    format!("refs/cadre/pushed/{issue}")
}
