//! What an Issue keeps of its branch and its pull request.

use cadre_crds::{CheckState, PullRequestState, PullRequestStatus};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::halts;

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
    /// The author has not fixed a failed check or a conflict, so a person must step in.
    pub is_stuck: bool,
    /// No agent that could pass the work has done so, so only the board may have it merged.
    pub needs_board: bool,
    /// It was closed before the agents had finished, so they go on if it is reopened.
    pub was_unfinished: bool,
    /// The forge has reported a conflict in each look since this time.
    pub conflict_since: Option<DateTime<Utc>>,
    /// Each fact that has been acted on has a key here, so that none is acted on twice.
    pub handled: Vec<String>,
}

impl PullRequest {
    pub fn is_open(&self) -> bool {
        self.state == PullRequestState::Open
    }

    pub(super) fn halt_reason(&self) -> Option<&'static str> {
        match self.state {
            PullRequestState::Closed => Some(halts::PULL_REQUEST_CLOSED),
            _ if self.is_stuck => Some(halts::FIX_LIMIT),
            _ => None,
        }
    }

    /// Notes the branch's last commit. What was known of an earlier one no longer counts.
    pub fn move_head(&mut self, head_sha: &str, now: DateTime<Utc>) {
        if self.head_sha != head_sha {
            self.head_sha = head_sha.into();
            self.head_since = now;
            self.checks = CheckState::None;
            self.conflict_since = None;
            self.is_stuck = false;
        }
    }

    /// Returns false if the fact of this key has been acted on before.
    pub fn handle(&mut self, key: &str) -> bool {
        let is_new = !self.has_handled(key);
        if is_new {
            self.handled.push(key.into());
        }
        is_new
    }

    pub fn has_handled(&self, key: &str) -> bool {
        self.handled.iter().any(|other| other == key)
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
