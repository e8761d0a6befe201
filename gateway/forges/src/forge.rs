//! What Cadre asks of a forge that has pull requests.

use async_trait::async_trait;
use cadre_crds::{CheckState, MergeMethod, PullRequestState};

use crate::{ForgeError, ForgeIssue, Labelling};

pub struct NewPullRequest<'a> {
    pub branch: &'a str,
    pub base_branch: &'a str,
    pub title: &'a str,
    pub body: &'a str,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PullRequest {
    pub number: i64,
    pub url: String,
    pub state: PullRequestState,
    pub head_sha: String,
    pub base_branch: String,
    /// This is `None` while the forge has not worked it out.
    pub has_conflict: Option<bool>,
    pub merge_sha: Option<String>,
    pub merged_by: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub name: String,
    /// This is never `CheckState::None`. A neutral or skipped check has passed.
    pub state: CheckState,
    /// This is what the forge says of the result, with the link to its details.
    pub summary: String,
    /// The forge keeps a log for the job of this id.
    pub job: Option<i64>,
}

/// A review, a comment on a line or a comment on the whole, by someone who has write access.
#[derive(Clone, Debug, PartialEq)]
pub struct Remark {
    /// This is unique among a pull request's remarks, and never changes.
    pub id: String,
    pub author: String,
    pub body: String,
    pub path: Option<String>,
    pub line: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Feedback {
    /// The oldest comes first. Cadre's own comments, strangers', and approving reviews are left out.
    pub remarks: Vec<Remark>,
    /// The latest review of someone with write access asks for changes.
    pub changes_requested: bool,
}

#[derive(Debug, PartialEq)]
pub enum MergeOutcome {
    Merged,
    /// The branch has another commit now.
    HeadMoved,
    /// The forge will not merge it now, for this reason. That may pass.
    Refused(String),
}

#[async_trait]
pub trait Forge: Send + Sync {
    /// Returns the branch's open pull request, and makes one only if it has none.
    async fn open_pull_request(&self, new: NewPullRequest<'_>) -> Result<PullRequest, ForgeError> {
        let branch = new.branch;
        if let Some(open) = self.find_open(branch).await? {
            return Ok(open);
        }
        match self.create_pull_request(new).await {
            // Another caller may have made it in the meantime.
            Err(refusal @ ForgeError::Refused(_)) => self.find_open(branch).await?.ok_or(refusal),
            created => created,
        }
    }

    /// Returns the open pull request of this branch of the repository itself, and never a fork's.
    async fn find_open(&self, branch: &str) -> Result<Option<PullRequest>, ForgeError>;

    async fn create_pull_request(&self, new: NewPullRequest<'_>)
    -> Result<PullRequest, ForgeError>;

    async fn pull_request(&self, number: i64) -> Result<PullRequest, ForgeError>;

    /// Returns the latest result of each check of the pull request's head commit.
    async fn checks(&self, pull_request: &PullRequest) -> Result<Vec<Check>, ForgeError>;

    /// Returns the last 4 KiB of a job's log.
    async fn log_tail(&self, job: i64) -> Result<String, ForgeError>;

    async fn feedback(&self, number: i64) -> Result<Feedback, ForgeError>;

    /// The comment is marked as Cadre's own, since its account may be a person's too.
    async fn comment(&self, number: i64, body: &str) -> Result<(), ForgeError>;

    /// Merges only if the head is still `head_sha`.
    async fn merge(
        &self,
        number: i64,
        head_sha: &str,
        method: MergeMethod,
    ) -> Result<MergeOutcome, ForgeError>;

    /// Returns the unified diff. One over 4 MiB is cut, with a last line that says so.
    async fn diff(&self, number: i64) -> Result<String, ForgeError>;

    /// Returns up to about 3,000 open issues that have this label, and perhaps others too.
    async fn open_issues(&self, label: &str) -> Result<Vec<ForgeIssue>, ForgeError>;

    /// Returns the last time that the label was set on an issue, if a writer set it then.
    async fn labelling(&self, number: i64, label: &str) -> Result<Option<Labelling>, ForgeError>;

    /// Returns the text of each comment on an issue.
    async fn issue_comments(&self, number: i64) -> Result<Vec<String>, ForgeError>;

    /// On most forges, issues and pull requests share their numbers and their comments.
    async fn comment_on_issue(&self, number: i64, body: &str) -> Result<(), ForgeError> {
        self.comment(number, body).await
    }
}
