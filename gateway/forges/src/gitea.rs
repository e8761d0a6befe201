//! Pull requests on Gitea.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use cadre_crds::{CheckState, MergeMethod, PullRequestState};
use chrono::{DateTime, Utc};
use http::HeaderMap;
use moka::sync::Cache;
use serde::Deserialize;
use serde_json::json;

use crate::{
    Check, Feedback, Forge, ForgeError, ForgeIssue, Labelling, MergeOutcome, NewPullRequest,
    PullRequest,
    api::Api,
    diff,
    error::if_found,
    labels::Label,
    merge,
    remarks::{self, Entry, Kind},
    text,
};

/// Gitea calls a pull request unmergeable while it is still looking for conflicts, which it does
/// after every push. So a conflict is believed only after it has been read this many more times.
const CONFLICT_READS: usize = 10;
const CONFLICT_PAUSE: Duration = Duration::from_secs(1);
const MAX_KNOWN_CONFLICTS: u64 = 1000;

pub(crate) struct Gitea {
    api: Arc<Api>,
    /// Each key is a head commit and a base commit that have been found to conflict.
    known_conflicts: Cache<(String, String), ()>,
}

#[derive(Default, Deserialize)]
struct User {
    login: String,
}

#[derive(Deserialize)]
struct Branch {
    #[serde(rename = "ref")]
    name: String,
    sha: String,
    repo_id: i64,
}

#[derive(Deserialize)]
struct Pull {
    number: i64,
    html_url: String,
    state: String,
    #[serde(default)]
    draft: bool,
    mergeable: bool,
    merged: bool,
    merge_commit_sha: Option<String>,
    merged_by: Option<User>,
    head: Branch,
    base: Branch,
}

#[derive(Deserialize)]
struct Status {
    context: String,
    status: String,
    description: Option<String>,
    target_url: Option<String>,
}

/// This is a run of Gitea Actions, or one of its jobs.
#[derive(Deserialize)]
struct Action {
    id: i64,
    html_url: String,
}

#[derive(Deserialize)]
struct Review {
    id: i64,
    user: Option<User>,
    state: String,
    body: Option<String>,
    dismissed: bool,
    comments_count: i64,
    submitted_at: Option<DateTime<Utc>>,
}

#[derive(Deserialize)]
struct Comment {
    id: i64,
    user: Option<User>,
    body: Option<String>,
    created_at: Option<DateTime<Utc>>,
    path: Option<String>,
    /// This is the line in the new file, or 0 if the comment is on a line that was removed.
    #[serde(default)]
    position: i64,
    #[serde(default)]
    original_position: i64,
}

/// This is an entry of an issue's timeline.
#[derive(Deserialize)]
struct IssueEvent {
    id: i64,
    user: Option<User>,
    label: Option<Label>,
    /// For a label, this is `1` if it was set, and empty if it was removed.
    body: Option<String>,
}

impl Pull {
    /// A draft is never mergeable, so nothing can be said of its conflicts.
    fn may_conflict(&self) -> bool {
        self.state == "open" && !self.mergeable && !self.draft
    }

    fn commits(&self) -> (String, String) {
        (self.head.sha.clone(), self.base.sha.clone())
    }

    fn into_pull_request(self) -> PullRequest {
        let state = match (self.merged, self.state.as_str()) {
            (true, _) => PullRequestState::Merged,
            (false, "open") => PullRequestState::Open,
            (false, _) => PullRequestState::Closed,
        };
        PullRequest {
            number: self.number,
            url: self.html_url,
            state,
            head_sha: self.head.sha,
            base_branch: self.base.name,
            has_conflict: self.mergeable.then_some(false),
            merge_sha: self.merge_commit_sha.filter(|_| self.merged),
            merged_by: self.merged_by.map(|user| user.login),
        }
    }
}

impl Status {
    fn state(&self) -> CheckState {
        match self.status.as_str() {
            "success" | "warning" | "skipped" => CheckState::Passed,
            "failure" | "error" => CheckState::Failed,
            _ => CheckState::Pending,
        }
    }

    /// Returns the link to the job, if this is a failure of Gitea Actions.
    fn failed_job_link(&self) -> Option<&str> {
        let link = self.target_url.as_deref()?;
        (self.state() == CheckState::Failed && link.contains("/actions/runs/")).then_some(link)
    }

    fn into_check(self, jobs: &[Action]) -> Check {
        let link = self.failed_job_link();
        let job = link.and_then(|link| jobs.iter().find(|job| job.html_url.ends_with(link)));
        Check {
            name: text::cut(&self.context, text::MAX_NAME_CHARS),
            state: self.state(),
            summary: text::summary(&[self.description.as_deref()], self.target_url.as_deref()),
            job: job.map(|job| job.id),
        }
    }
}

impl Review {
    /// Returns `None` for a draft of a review, and for a request that someone should write one.
    fn into_entry(self) -> Option<Entry> {
        let kind = match self.state.as_str() {
            "COMMENT" => Kind::Comment,
            "REQUEST_CHANGES" if !self.dismissed => Kind::ChangeRequest,
            "REQUEST_CHANGES" | "APPROVED" => Kind::NoObjection,
            _ => return None,
        };
        let id = format!("review-{}", self.id);
        let entry = Entry::new(id, self.user?.login, self.body, self.submitted_at);
        Some(Entry { kind, ..entry })
    }
}

impl Comment {
    fn into_entry(self) -> Entry {
        let id = format!("comment-{}", self.id);
        let author = self.user.unwrap_or_default().login;
        let mut entry = Entry::new(id, author, self.body, self.created_at);
        let lines = [self.position, self.original_position];
        entry.remark.path = self.path;
        entry.remark.line = lines.into_iter().find(|line| *line > 0);
        entry
    }
}

impl Gitea {
    pub(crate) fn new(api: Arc<Api>) -> Self {
        Self {
            api,
            known_conflicts: Cache::new(MAX_KNOWN_CONFLICTS),
        }
    }

    async fn jobs(&self, commit: &str) -> Result<Vec<Action>, ForgeError> {
        let path = format!("/actions/runs?head_sha={commit}");
        let runs: Vec<Action> = self.api.list(&path, "/workflow_runs").await?;
        let mut jobs = Vec::new();
        for run in runs {
            let path = format!("/actions/runs/{}/jobs", run.id);
            jobs.extend(self.api.list::<Action>(&path, "/jobs").await?);
        }
        Ok(jobs)
    }

    /// Only an admin may ask for a user's permission, but those who can be assigned can write.
    async fn writers(&self) -> Result<BTreeSet<String>, ForgeError> {
        let users: Vec<User> = self.api.get("/assignees").await?;
        Ok(users.into_iter().map(|user| user.login).collect())
    }

    /// Gitea gives these lists whole, whichever page is asked for.
    async fn comments(&self, path: &str) -> Result<Vec<Entry>, ForgeError> {
        let comments: Option<Vec<Comment>> = self.api.get(path).await?;
        let comments = comments.unwrap_or_default();
        Ok(comments.into_iter().map(Comment::into_entry).collect())
    }
}

#[async_trait]
impl Forge for Gitea {
    /// The route `pulls/BASE/HEAD` is not used, since it may give a closed pull request, and misses
    /// one whose base was changed.
    async fn find_open(&self, branch: &str) -> Result<Option<PullRequest>, ForgeError> {
        let pulls: Vec<Pull> = self.api.list("/pulls?state=open", "").await?;
        // A stranger's fork may have a branch of the same name.
        let is_ours =
            |pull: &Pull| pull.head.name == branch && pull.head.repo_id == pull.base.repo_id;
        Ok(pulls.into_iter().find(is_ours).map(Pull::into_pull_request))
    }

    async fn create_pull_request(
        &self,
        new: NewPullRequest<'_>,
    ) -> Result<PullRequest, ForgeError> {
        let wanted = json!({
            "head": new.branch,
            "base": new.base_branch,
            "title": text::cut(new.title, text::MAX_NAME_CHARS),
            "body": text::cut(new.body, text::MAX_BODY_CHARS),
        });
        let answer = self.api.post("/pulls", &wanted).await?;
        Ok(answer.json::<Pull>().await?.into_pull_request())
    }

    async fn pull_request(&self, number: i64) -> Result<PullRequest, ForgeError> {
        let path = format!("/pulls/{number}");
        let mut pull: Pull = self.api.get(&path).await?;
        let commits = pull.commits();
        let is_suspect = |pull: &Pull| pull.may_conflict() && pull.commits() == commits;
        for _ in 0..CONFLICT_READS {
            if !is_suspect(&pull) || self.known_conflicts.contains_key(&commits) {
                break;
            }
            tokio::time::sleep(CONFLICT_PAUSE).await;
            pull = self.api.get(&path).await?;
        }
        if !is_suspect(&pull) {
            self.known_conflicts.invalidate(&commits);
            return Ok(pull.into_pull_request());
        }
        self.known_conflicts.insert(commits, ());
        Ok(PullRequest {
            has_conflict: Some(true),
            ..pull.into_pull_request()
        })
    }

    async fn checks(&self, pull_request: &PullRequest) -> Result<Vec<Check>, ForgeError> {
        let commit = text::encode(&pull_request.head_sha);
        let path = format!("/commits/{commit}/status");
        let statuses: Vec<Status> = self.api.list(&path, "/statuses").await?;
        let mut jobs = Vec::new();
        let has_logs = statuses.iter().any(|one| one.failed_job_link().is_some());
        if has_logs {
            // An older Gitea does not list jobs, and then a failed check has only its summary.
            jobs = if_found(self.jobs(&commit).await)?.unwrap_or_default();
        }
        let checks = statuses.into_iter().map(|status| status.into_check(&jobs));
        Ok(checks.collect())
    }

    async fn log_tail(&self, job: i64) -> Result<String, ForgeError> {
        let path = format!("/actions/jobs/{job}/logs");
        self.api.log_tail(&path).await
    }

    async fn feedback(&self, number: i64) -> Result<Feedback, ForgeError> {
        let mut entries = self.comments(&format!("/issues/{number}/comments")).await?;
        let reviews_path = format!("/pulls/{number}/reviews");
        let reviews: Vec<Review> = self.api.list(&reviews_path, "").await?;
        if entries.is_empty() && reviews.is_empty() {
            return Ok(Feedback::default());
        }
        let writers = self.writers().await?;
        for review in reviews {
            let comments_path = format!("{reviews_path}/{}/comments", review.id);
            let has_comments = review.comments_count > 0;
            let Some(entry) = review.into_entry() else {
                continue;
            };
            let is_by_writer = writers.contains(&entry.remark.author);
            entries.push(entry);
            if has_comments && is_by_writer {
                entries.extend(self.comments(&comments_path).await?);
            }
        }
        Ok(remarks::feedback(entries, &writers))
    }

    async fn comment(&self, number: i64, body: &str) -> Result<(), ForgeError> {
        let path = format!("/issues/{number}/comments");
        let comment = json!({"body": remarks::mark_as_own(body)});
        self.api.post(&path, &comment).await?.successful().await?;
        Ok(())
    }

    async fn merge(
        &self,
        number: i64,
        head_sha: &str,
        method: MergeMethod,
    ) -> Result<MergeOutcome, ForgeError> {
        merge::require_commit(head_sha)?;
        let path = format!("/pulls/{number}/merge");
        let wanted = json!({"Do": merge::method_name(method), "head_commit_id": head_sha});
        let answer = self.api.post(&path, &wanted).await?;
        merge::outcome(self, number, head_sha, answer).await
    }

    async fn diff(&self, number: i64) -> Result<String, ForgeError> {
        let path = format!("/pulls/{number}.diff");
        let answer = self.api.read(&path, HeaderMap::new()).await?;
        diff::read(answer.successful().await?).await
    }

    async fn open_issues(&self, label: &str) -> Result<Vec<ForgeIssue>, ForgeError> {
        let path = format!(
            "/issues?state=open&type=issues&labels={}",
            text::encode(label)
        );
        Ok(self.api.start_of_list(&path, "").await?.items)
    }

    async fn labelling(&self, number: i64, label: &str) -> Result<Option<Labelling>, ForgeError> {
        // A page leaves out references from private repositories after it is cut, so a short one
        // need not be the last. With no page named, the timeline comes whole.
        let path = format!("/issues/{number}/timeline");
        let events: Option<Vec<IssueEvent>> = self.api.get(&path).await?;
        let sets_it = |event: &IssueEvent| {
            event.body.as_deref() == Some("1")
                && event.label.as_ref().is_some_and(|it| it.is(label))
        };
        let last = events
            .into_iter()
            .flatten()
            .filter(sets_it)
            .max_by_key(|event| event.id);
        let Some(IssueEvent {
            id,
            user: Some(user),
            ..
        }) = last
        else {
            return Ok(None);
        };
        let is_writer = self.writers().await?.contains(&user.login);
        Ok(is_writer.then_some(Labelling { id, by: user.login }))
    }

    async fn issue_comments(&self, number: i64) -> Result<Vec<String>, ForgeError> {
        let entries = self.comments(&format!("/issues/{number}/comments")).await?;
        Ok(entries.into_iter().map(|entry| entry.remark.body).collect())
    }
}
