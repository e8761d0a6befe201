//! Pull requests on GitHub.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use cadre_crds::{CheckState, MergeMethod, PullRequestState};
use chrono::{DateTime, Utc};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use moka::sync::Cache;
use serde::Deserialize;
use serde_json::json;

use crate::{
    Check, Feedback, Forge, ForgeError, ForgeIssue, Labelling, MergeOutcome, NewPullRequest,
    PullRequest,
    api::{Api, Listing},
    credential::Purpose,
    diff::{self, FileChange},
    error::if_found,
    labels::Label,
    merge,
    remarks::{self, Entry, Kind},
    text,
};

pub(crate) struct Github {
    api: Arc<Api>,
    owner: String,
    write_access: Cache<String, bool>,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

#[derive(Deserialize)]
struct Branch {
    #[serde(rename = "ref")]
    name: String,
    #[serde(default)]
    sha: String,
}

#[derive(Deserialize)]
struct Pull {
    number: i64,
    html_url: String,
    state: String,
    /// A list of pull requests leaves this out.
    #[serde(default)]
    merged: bool,
    mergeable: Option<bool>,
    /// Before the merge, this is a trial commit that is on no branch.
    merge_commit_sha: Option<String>,
    merged_by: Option<User>,
    head: Branch,
    base: Branch,
}

#[derive(Deserialize)]
struct Status {
    context: String,
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

#[derive(Deserialize)]
struct CheckRun {
    id: i64,
    name: String,
    /// This is null until the run has ended.
    conclusion: Option<String>,
    html_url: Option<String>,
    output: Option<Output>,
    app: Option<App>,
}

#[derive(Default, Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
}

#[derive(Deserialize)]
struct App {
    slug: Option<String>,
}

#[derive(Deserialize)]
struct Review {
    id: i64,
    user: Option<User>,
    state: String,
    body: Option<String>,
    submitted_at: Option<DateTime<Utc>>,
}

#[derive(Deserialize)]
struct Comment {
    id: i64,
    user: Option<User>,
    body: Option<String>,
    created_at: Option<DateTime<Utc>>,
    path: Option<String>,
    /// This is null once a later commit has changed the line.
    line: Option<i64>,
    original_line: Option<i64>,
}

#[derive(Deserialize)]
struct Access {
    permission: String,
}

#[derive(Deserialize)]
struct File {
    filename: String,
    previous_filename: Option<String>,
    status: String,
    patch: Option<String>,
}

#[derive(Deserialize)]
struct IssueEvent {
    id: i64,
    event: String,
    actor: Option<User>,
    label: Option<Label>,
}

impl Pull {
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
            has_conflict: self.mergeable.map(|is_mergeable| !is_mergeable),
            merge_sha: self.merge_commit_sha.filter(|_| self.merged),
            merged_by: self.merged_by.map(|user| user.login),
        }
    }
}

impl Status {
    fn into_check(self) -> Check {
        let state = match self.state.as_str() {
            "success" => CheckState::Passed,
            "failure" | "error" => CheckState::Failed,
            _ => CheckState::Pending,
        };
        Check {
            name: text::cut(&self.context, text::MAX_NAME_CHARS),
            state,
            summary: text::summary(&[self.description.as_deref()], self.target_url.as_deref()),
            job: None,
        }
    }
}

impl CheckRun {
    /// A workflow that starts again cancels its earlier runs, and GitHub still lists those. Other
    /// runs of one name all count, since two workflows may each have a job of that name.
    fn is_replaced(&self, runs: &[CheckRun]) -> bool {
        let is_later = |other: &CheckRun| other.name == self.name && other.id > self.id;
        self.conclusion.as_deref() == Some("cancelled") && runs.iter().any(is_later)
    }

    fn to_check(&self) -> Check {
        let conclusion = self.conclusion.as_deref();
        let state = match conclusion {
            None => CheckState::Pending,
            Some("success" | "neutral" | "skipped") => CheckState::Passed,
            Some(_) => CheckState::Failed,
        };
        let no_output = Output::default();
        let output = self.output.as_ref().unwrap_or(&no_output);
        let title = output.title.as_deref().or(conclusion);
        let words = [title, output.summary.as_deref()];
        // Only GitHub Actions keeps logs, and there a check run has the id of its job.
        let app = self.app.as_ref().and_then(|app| app.slug.as_deref());
        let has_log = app.is_none_or(|slug| slug == "github-actions");
        Check {
            name: text::cut(&self.name, text::MAX_NAME_CHARS),
            state,
            summary: text::summary(&words, self.html_url.as_deref()),
            job: has_log.then_some(self.id),
        }
    }
}

impl Review {
    /// Returns `None` for a draft of a review, and for one whose author's account is gone.
    fn into_entry(self) -> Option<Entry> {
        let kind = match self.state.as_str() {
            "COMMENTED" => Kind::Comment,
            "CHANGES_REQUESTED" => Kind::ChangeRequest,
            "APPROVED" | "DISMISSED" => Kind::NoObjection,
            _ => return None,
        };
        let id = format!("review-{}", self.id);
        let entry = Entry::new(id, self.user?.login, self.body, self.submitted_at);
        Some(Entry { kind, ..entry })
    }
}

impl Comment {
    fn into_entry(self) -> Option<Entry> {
        // Comments on lines are numbered apart from the others.
        let id = match self.path {
            Some(_) => format!("line-{}", self.id),
            None => format!("comment-{}", self.id),
        };
        let mut entry = Entry::new(id, self.user?.login, self.body, self.created_at);
        entry.remark.path = self.path;
        entry.remark.line = self.line.or(self.original_line);
        Some(entry)
    }
}

impl File {
    fn into_change(self) -> FileChange {
        FileChange {
            old_path: self.previous_filename.unwrap_or(self.filename.clone()),
            new_path: self.filename,
            is_added: self.status == "added",
            is_removed: self.status == "removed",
            hunks: self.patch.unwrap_or_default(),
        }
    }
}

impl Github {
    /// `path` is the repository's, such as `acme/web`.
    pub(crate) fn new(api: Arc<Api>, path: &str) -> Self {
        Self {
            api,
            owner: path.split('/').next().unwrap_or_default().into(),
            write_access: remarks::access_cache(),
        }
    }

    async fn can_write(&self, login: &str) -> Result<bool, ForgeError> {
        if let Some(known) = self.write_access.get(login) {
            return Ok(known);
        }
        let path = format!("/collaborators/{}/permission", text::encode(login));
        let access: Option<Access> = if_found(self.api.get(&path).await)?;
        let permission = access.map(|access| access.permission);
        let can_write = matches!(permission.as_deref(), Some("admin" | "maintain" | "write"));
        self.write_access.insert(login.into(), can_write);
        Ok(can_write)
    }
}

#[async_trait]
impl Forge for Github {
    async fn find_open(&self, branch: &str) -> Result<Option<PullRequest>, ForgeError> {
        let head = text::encode(&format!("{}:{branch}", self.owner));
        let path = format!("/pulls?state=open&head={head}");
        let pulls: Vec<Pull> = self.api.list(&path, "").await?;
        let found = pulls.into_iter().find(|pull| pull.head.name == branch);
        Ok(found.map(Pull::into_pull_request))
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
        let pull: Pull = self.api.get(&format!("/pulls/{number}")).await?;
        Ok(pull.into_pull_request())
    }

    async fn checks(&self, pull_request: &PullRequest) -> Result<Vec<Check>, ForgeError> {
        let commit = text::encode(&pull_request.head_sha);
        let path = format!("/commits/{commit}/status");
        let statuses: Vec<Status> = self.api.list(&path, "/statuses").await?;
        let path = format!("/commits/{commit}/check-runs");
        let runs: Vec<CheckRun> = self.api.list(&path, "/check_runs").await?;

        let mut checks = Vec::from_iter(statuses.into_iter().map(Status::into_check));
        let current_runs = runs.iter().filter(|run| !run.is_replaced(&runs));
        checks.extend(current_runs.map(CheckRun::to_check));
        Ok(checks)
    }

    async fn log_tail(&self, job: i64) -> Result<String, ForgeError> {
        let path = format!("/actions/jobs/{job}/logs");
        self.api.log_tail(&path).await
    }

    async fn feedback(&self, number: i64) -> Result<Feedback, ForgeError> {
        let path = format!("/pulls/{number}/reviews");
        let reviews: Vec<Review> = self.api.list(&path, "").await?;
        let mut entries = Vec::from_iter(reviews.into_iter().filter_map(Review::into_entry));
        for place in ["pulls", "issues"] {
            let path = format!("/{place}/{number}/comments");
            let comments: Vec<Comment> = self.api.list(&path, "").await?;
            entries.extend(comments.into_iter().filter_map(Comment::into_entry));
        }
        let mut writers = BTreeSet::new();
        for entry in &entries {
            if !entry.is_own() && self.can_write(&entry.remark.author).await? {
                writers.insert(entry.remark.author.clone());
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
        let wanted = json!({"merge_method": merge::method_name(method), "sha": head_sha});
        let answer = self
            .api
            .write(Method::PUT, &path, Purpose::Push, &wanted)
            .await?;
        if answer.status() == StatusCode::CONFLICT {
            return Ok(MergeOutcome::HeadMoved);
        }
        merge::outcome(self, number, head_sha, answer).await
    }

    async fn diff(&self, number: i64) -> Result<String, ForgeError> {
        let mut headers = HeaderMap::new();
        let media_type = HeaderValue::from_static("application/vnd.github.diff");
        headers.insert(header::ACCEPT, media_type);
        let answer = self.api.read(&format!("/pulls/{number}"), headers).await?;
        if answer.status() != StatusCode::NOT_ACCEPTABLE {
            return diff::read(answer.successful().await?).await;
        }
        // GitHub makes no diff of more than 300 files or 20,000 lines, but still lists the files.
        let path = format!("/pulls/{number}/files");
        let files: Listing<File> = self.api.start_of_list(&path, "").await?;
        let changes = files.items.into_iter().map(File::into_change);
        Ok(diff::join(changes, files.is_whole))
    }

    async fn open_issues(&self, label: &str) -> Result<Vec<ForgeIssue>, ForgeError> {
        let path = format!("/issues?state=open&labels={}", text::encode(label));
        Ok(self.api.start_of_list(&path, "").await?.items)
    }

    async fn labelling(&self, number: i64, label: &str) -> Result<Option<Labelling>, ForgeError> {
        let path = format!("/issues/{number}/events");
        let events: Listing<IssueEvent> = self.api.start_of_list(&path, "").await?;
        let sets_it = |event: &IssueEvent| {
            event.event == "labeled" && event.label.as_ref().is_some_and(|it| it.is(label))
        };
        let last = events
            .items
            .into_iter()
            .filter(sets_it)
            .max_by_key(|event| event.id);
        // In a list that is cut, the last one may be missing.
        let Some(IssueEvent {
            id,
            actor: Some(user),
            ..
        }) = last.filter(|_| events.is_whole)
        else {
            return Ok(None);
        };
        let is_writer = self.can_write(&user.login).await?;
        Ok(is_writer.then_some(Labelling { id, by: user.login }))
    }

    async fn issue_comments(&self, number: i64) -> Result<Vec<String>, ForgeError> {
        let path = format!("/issues/{number}/comments");
        let comments: Vec<Comment> = self.api.list(&path, "").await?;
        Ok(comments
            .into_iter()
            .filter_map(|comment| comment.body)
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(id: i64, conclusion: Option<&str>) -> CheckRun {
        let run = json!({"id": id, "name": "test", "conclusion": conclusion});
        serde_json::from_value(run).unwrap()
    }

    #[test]
    fn a_run_passes_only_with_a_harmless_conclusion() {
        let state = |conclusion| run(1, conclusion).to_check().state;
        assert_eq!(state(None), CheckState::Pending);
        assert_eq!(state(Some("skipped")), CheckState::Passed);
        assert_eq!(state(Some("timed_out")), CheckState::Failed);
    }

    #[test]
    fn a_later_run_replaces_a_cancelled_one_and_hides_no_failure() {
        let later = [run(2, Some("success"))];
        assert!(run(1, Some("cancelled")).is_replaced(&later));
        assert!(!run(3, Some("cancelled")).is_replaced(&later));
        assert!(!run(1, Some("failure")).is_replaced(&later));
    }

    #[test]
    fn the_trial_commit_of_an_open_pull_request_is_no_merge() {
        let pull = json!({
            "number": 7, "html_url": "page", "state": "open", "mergeable": null,
            "merge_commit_sha": "trial", "head": {"ref": "fix", "sha": "a"}, "base": {"ref": "main"},
        });
        let pull: Pull = serde_json::from_value(pull).unwrap();
        let found = pull.into_pull_request();
        assert_eq!((found.merge_sha, found.has_conflict), (None, None));
    }
}
