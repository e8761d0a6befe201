//! What an agent is told of the Git repositories that a run may use.

use serde::{Deserialize, Serialize};

/// The git proxy serves a Repository under this path and its name, with the run's key as the bearer.
pub const GIT_PATH: &str = "/git";

/// A run may read this Repository through the git proxy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GitRemote {
    /// This is the Repository's name, which is a valid name for a folder.
    pub name: String,
    /// This is its real address, with no slash at the end. On a forge it ends in `.git`.
    pub url: String,
}

/// A run for an Issue works in a worktree of that Issue's Repository.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Worktree {
    /// This is the Issue that woke the run, or the one for which a sub-agent was started.
    pub issue: String,
    pub remote: GitRemote,
    /// This is the Issue's one branch, such as `cadre/ship-login`.
    pub branch: String,
    /// `None` stands for the remote's HEAD.
    pub base_branch: Option<String>,
    /// The Issue has pushed its branch. Until then, a remote branch of that name is someone else's.
    pub owns_branch: bool,
    pub may_push: bool,
    /// The run reviews the work, so the branch's changes are added to its message.
    pub shows_diff: bool,
    pub has_pull_requests: bool,
}

/// This is how a run's worktree stands when the run wants to finish its Issue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum WorktreeState {
    /// The run has nothing left to push, or may push nothing.
    Finished,
    /// The run may push, but its branch has no commit that the base lacks.
    Unchanged,
    /// These words tell the model what work is not on the remote yet, and what to do about it.
    Unfinished(String),
}
