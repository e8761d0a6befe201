//! What an Issue keeps of its branch and its pull request.

use cadre_crds::{CheckState, PullRequestState, PullRequestStatus};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

/// An Issue owns this branch, because it did not exist when a run first pushed it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OwnedBranch {
    /// This is the address of the repository, so that the claim does not pass to another.
    pub url: String,
    pub name: String,
}

/// The database stores this as part of an Issue's progress, so its fields are only ever added to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PullRequest {
    /// This is the name of its Repository.
    pub repository: String,
    pub number: i64,
    pub url: String,
    pub state: PullRequestState,
    pub checks: CheckState,
    pub head_sha: String,
    /// The gateway first saw `head_sha` at this time.
    pub head_since: DateTime<Utc>,
    /// The merge made this commit on the base branch.
    pub merge_sha: Option<String>,
    /// This person approved the merge in Cadre, or else this user of the forge merged it.
    pub merged_by: Option<String>,
    /// Failed checks and conflicts have woken the author this often since a person last stepped in.
    pub fix_rounds: u32,
    /// Each fact that has been acted on has a key here, so that none is acted on twice.
    pub handled: Vec<String>,
}

impl PullRequest {
    pub fn is_open(&self) -> bool {
        self.state == PullRequestState::Open
    }

    pub fn status(&self) -> PullRequestStatus {
        let mut status = PullRequestStatus::default();
        status.number = self.number;
        status.url.clone_from(&self.url);
        status.state = self.state;
        status.checks = self.checks;
        status.head_sha.clone_from(&self.head_sha);
        status
    }
}
