//! Merge requests on GitLab.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use cadre_crds::{CheckState, MergeMethod, PullRequestState};
use chrono::{DateTime, Utc};
use http::{HeaderMap, Method, StatusCode};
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

/// A Developer is the lowest role that may push.
const DEVELOPER_LEVEL: i64 = 30;

pub(crate) struct Gitlab {
    api: Arc<Api>,
    write_access: Cache<String, bool>,
}

#[derive(Deserialize)]
struct User {
    id: i64,
    username: String,
}

#[derive(Deserialize)]
struct MergeRequest {
    iid: i64,
    web_url: String,
    state: String,
    /// This is null while a new merge request is being prepared.
    sha: Option<String>,
    target_branch: String,
    source_project_id: Option<i64>,
    target_project_id: Option<i64>,
    detailed_merge_status: Option<String>,
    has_conflicts: Option<bool>,
    merge_commit_sha: Option<String>,
    squash_commit_sha: Option<String>,
    merge_user: Option<User>,
    head_pipeline: Option<Pipeline>,
}

#[derive(Deserialize)]
struct Pipeline {
    id: i64,
    sha: String,
    #[serde(rename = "ref", default)]
    ref_name: String,
    status: String,
    web_url: Option<String>,
}

#[derive(Deserialize)]
struct Commit {
    parent_ids: Vec<String>,
}

#[derive(Deserialize)]
struct Job {
    id: i64,
    name: String,
    status: String,
    #[serde(default)]
    allow_failure: bool,
    failure_reason: Option<String>,
    web_url: Option<String>,
}

#[derive(Deserialize)]
struct Note {
    id: i64,
    author: User,
    body: Option<String>,
    /// GitLab itself wrote this note, to tell of an event such as a push.
    #[serde(default)]
    system: bool,
    created_at: Option<DateTime<Utc>>,
    position: Option<Position>,
}

#[derive(Deserialize)]
struct Position {
    new_path: Option<String>,
    new_line: Option<i64>,
    old_line: Option<i64>,
}

#[derive(Deserialize)]
struct Reviewer {
    user: User,
    state: String,
    created_at: Option<DateTime<Utc>>,
}

#[derive(Deserialize)]
struct Member {
    access_level: i64,
}

#[derive(Deserialize)]
struct File {
    old_path: String,
    new_path: String,
    #[serde(default)]
    new_file: bool,
    #[serde(default)]
    deleted_file: bool,
    diff: Option<String>,
}

#[derive(Deserialize)]
struct LabelEvent {
    id: i64,
    action: String,
    user: Option<User>,
    label: Option<Label>,
}

impl MergeRequest {
    fn has_conflict(&self) -> Option<bool> {
        match self.detailed_merge_status.as_deref() {
            Some("unchecked" | "checking" | "preparing") => None,
            // The cure for both is that the author brings the branch up to date.
            Some("conflict" | "need_rebase") => Some(true),
            // The status names only the first obstacle, so a conflict may be behind another.
            _ => Some(self.has_conflicts == Some(true)),
        }
    }

    fn into_pull_request(self) -> PullRequest {
        let state = match self.state.as_str() {
            "merged" => PullRequestState::Merged,
            "closed" => PullRequestState::Closed,
            _ => PullRequestState::Open,
        };
        let is_merged = state == PullRequestState::Merged;
        let has_conflict = self.has_conflict();
        // A fast-forward makes no merge commit.
        let made_commit = self.merge_commit_sha.or(self.squash_commit_sha);
        let merge_sha = made_commit.or(self.sha.clone());
        let merged_by = self.merge_user.map(|user| user.username);
        PullRequest {
            number: self.iid,
            url: self.web_url,
            state,
            head_sha: self.sha.unwrap_or_default(),
            base_branch: self.target_branch,
            has_conflict,
            merge_sha: merge_sha.filter(|_| is_merged),
            merged_by: merged_by.filter(|_| is_merged),
        }
    }
}

fn check_state(status: &str) -> CheckState {
    match status {
        "success" | "skipped" => CheckState::Passed,
        "failed" | "canceled" => CheckState::Failed,
        _ => CheckState::Pending,
    }
}

impl Job {
    fn into_check(self) -> Check {
        let state = match self.status.as_str() {
            "failed" | "canceled" | "manual" if self.allow_failure => CheckState::Passed,
            status => check_state(status),
        };
        let words = [Some(self.status.as_str()), self.failure_reason.as_deref()];
        Check {
            name: text::cut(&self.name, text::MAX_NAME_CHARS),
            state,
            summary: text::summary(&words, self.web_url.as_deref()),
            job: Some(self.id),
        }
    }
}

impl Pipeline {
    /// The pipeline is a check of its own when no job accounts for its state, as when its file is
    /// invalid, or a child pipeline or an outside service decides it.
    fn checks(&self, jobs: Vec<Job>) -> Vec<Check> {
        let mut checks = Vec::from_iter(jobs.into_iter().map(Job::into_check));
        let state = check_state(&self.status);
        if checks.iter().all(|check| check.state != state) {
            checks.push(Check {
                name: "pipeline".into(),
                state,
                summary: text::summary(&[Some(self.status.as_str())], self.web_url.as_deref()),
                job: None,
            });
        }
        checks
    }
}

impl Note {
    fn into_entry(self) -> Entry {
        let id = format!("note-{}", self.id);
        let mut entry = Entry::new(id, self.author.username, self.body, self.created_at);
        if let Some(position) = self.position {
            entry.remark.path = position.new_path;
            entry.remark.line = position.new_line.or(position.old_line);
        }
        entry
    }
}

impl Reviewer {
    /// GitLab keeps only each reviewer's present state. Their words are notes.
    fn into_change_request(self) -> Entry {
        let id = format!("reviewer-{}", self.user.id);
        Entry {
            kind: Kind::ChangeRequest,
            ..Entry::new(id, self.user.username, None, self.created_at)
        }
    }
}

impl File {
    fn into_change(self) -> FileChange {
        FileChange {
            old_path: self.old_path,
            new_path: self.new_path,
            is_added: self.new_file,
            is_removed: self.deleted_file,
            hunks: self.diff.unwrap_or_default(),
        }
    }
}

/// GitLab carries out a line such as `/merge` in a description or a note, with the token's rights.
/// An agent's text must stay text, so such a slash is escaped.
fn without_quick_actions(body: &str) -> String {
    // GitLab drops carriage returns before it looks for commands.
    let body = text::cut(body, text::MAX_BODY_CHARS).replace('\r', "");
    let mut escaped = String::new();
    for line in body.split_inclusive('\n') {
        let after_slash = line.trim_start().strip_prefix('/');
        if after_slash.is_some_and(|rest| rest.starts_with(char::is_alphabetic)) {
            escaped += &line.replacen('/', "\\/", 1);
        } else {
            escaped += line;
        }
    }
    escaped
}

impl Gitlab {
    pub(crate) fn new(api: Arc<Api>) -> Self {
        Self {
            api,
            write_access: remarks::access_cache(),
        }
    }

    async fn merge_request(&self, number: i64) -> Result<MergeRequest, ForgeError> {
        self.api.get(&format!("/merge_requests/{number}")).await
    }

    /// After a push, `head_pipeline` is the earlier commit's until a new pipeline exists.
    async fn has_tested(&self, pipeline: &Pipeline, head_sha: &str) -> Result<bool, ForgeError> {
        if pipeline.sha == head_sha {
            return Ok(true);
        }
        // A pipeline for merged results runs on a trial merge, of which the head is a parent.
        let name = &pipeline.ref_name;
        let is_trial = name.ends_with("/merge") || name.ends_with("/train");
        if !name.starts_with("refs/merge-requests/") || !is_trial {
            return Ok(false);
        }
        let path = format!("/repository/commits/{}", text::encode(&pipeline.sha));
        let commit: Commit = self.api.get(&path).await?;
        Ok(commit.parent_ids.iter().any(|parent| parent == head_sha))
    }

    async fn add_note(&self, path: &str, body: &str) -> Result<(), ForgeError> {
        let note = json!({"body": remarks::mark_as_own(&without_quick_actions(body))});
        self.api.post(path, &note).await?.successful().await?;
        Ok(())
    }

    async fn can_write(&self, user: &User) -> Result<bool, ForgeError> {
        let id = user.id.to_string();
        if let Some(known) = self.write_access.get(&id) {
            return Ok(known);
        }
        let path = format!("/members/all/{id}");
        let member: Option<Member> = if_found(self.api.get(&path).await)?;
        let can_write = member.is_some_and(|member| member.access_level >= DEVELOPER_LEVEL);
        self.write_access.insert(id, can_write);
        Ok(can_write)
    }
}

#[async_trait]
impl Forge for Gitlab {
    async fn find_open(&self, branch: &str) -> Result<Option<PullRequest>, ForgeError> {
        let branch = text::encode(branch);
        let path = format!("/merge_requests?state=opened&source_branch={branch}");
        let requests: Vec<MergeRequest> = self.api.list(&path, "").await?;
        // A stranger's fork may have a branch of the same name.
        let is_ours = |one: &MergeRequest| one.source_project_id == one.target_project_id;
        let found = requests.into_iter().find(is_ours);
        Ok(found.map(MergeRequest::into_pull_request))
    }

    async fn create_pull_request(
        &self,
        new: NewPullRequest<'_>,
    ) -> Result<PullRequest, ForgeError> {
        let wanted = json!({
            "source_branch": new.branch,
            "target_branch": new.base_branch,
            "title": text::cut(new.title, text::MAX_NAME_CHARS),
            "description": without_quick_actions(new.body),
        });
        let answer = self.api.post("/merge_requests", &wanted).await?;
        Ok(answer.json::<MergeRequest>().await?.into_pull_request())
    }

    async fn pull_request(&self, number: i64) -> Result<PullRequest, ForgeError> {
        Ok(self.merge_request(number).await?.into_pull_request())
    }

    async fn checks(&self, pull_request: &PullRequest) -> Result<Vec<Check>, ForgeError> {
        let request = self.merge_request(pull_request.number).await?;
        let Some(pipeline) = request.head_pipeline else {
            return Ok(Vec::new());
        };
        // `[skip ci]` in a commit's message skips the whole pipeline, which must not count as a pass.
        let is_skipped = pipeline.status == "skipped";
        if is_skipped || !self.has_tested(&pipeline, &pull_request.head_sha).await? {
            return Ok(Vec::new());
        }
        let path = format!("/pipelines/{}/jobs", pipeline.id);
        let jobs: Vec<Job> = self.api.list(&path, "").await?;
        Ok(pipeline.checks(jobs))
    }

    async fn log_tail(&self, job: i64) -> Result<String, ForgeError> {
        self.api.log_tail(&format!("/jobs/{job}/trace")).await
    }

    async fn feedback(&self, number: i64) -> Result<Feedback, ForgeError> {
        let path = format!("/merge_requests/{number}/notes?sort=asc");
        let notes: Vec<Note> = self.api.list(&path, "").await?;
        let path = format!("/merge_requests/{number}/reviewers");
        let reviewers: Option<Vec<Reviewer>> = if_found(self.api.list(&path, "").await)?;

        let mut entries = Vec::new();
        let mut writers = BTreeSet::new();
        for reviewer in reviewers.unwrap_or_default() {
            if reviewer.state == "requested_changes" && self.can_write(&reviewer.user).await? {
                writers.insert(reviewer.user.username.clone());
                entries.push(reviewer.into_change_request());
            }
        }
        for note in notes {
            if !note.system && self.can_write(&note.author).await? {
                writers.insert(note.author.username.clone());
                entries.push(note.into_entry());
            }
        }
        Ok(remarks::feedback(entries, &writers))
    }

    async fn comment(&self, number: i64, body: &str) -> Result<(), ForgeError> {
        let path = format!("/merge_requests/{number}/notes");
        self.add_note(&path, body).await
    }

    async fn merge(
        &self,
        number: i64,
        head_sha: &str,
        method: MergeMethod,
    ) -> Result<MergeOutcome, ForgeError> {
        merge::require_commit(head_sha)?;
        let path = format!("/merge_requests/{number}/merge");
        // The project's own settings choose between a merge commit and a fast-forward.
        let wanted = json!({"sha": head_sha, "squash": method == MergeMethod::Squash});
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
        let path = format!("/merge_requests/{number}/raw_diffs");
        let answer = self.api.read(&path, HeaderMap::new()).await?;
        if answer.status() != StatusCode::NOT_FOUND {
            return diff::read(answer.successful().await?).await;
        }
        // An older GitLab only lists the files.
        let path = format!("/merge_requests/{number}/diffs");
        let files: Listing<File> = self.api.start_of_list(&path, "").await?;
        let changes = files.items.into_iter().map(File::into_change);
        Ok(diff::join(changes, files.is_whole))
    }

    async fn open_issues(&self, label: &str) -> Result<Vec<ForgeIssue>, ForgeError> {
        let path = format!("/issues?state=opened&labels={}", text::encode(label));
        Ok(self.api.start_of_list(&path, "").await?.items)
    }

    async fn labelling(&self, number: i64, label: &str) -> Result<Option<Labelling>, ForgeError> {
        let path = format!("/issues/{number}/resource_label_events");
        let events: Listing<LabelEvent> = self.api.start_of_list(&path, "").await?;
        let sets_it = |event: &LabelEvent| {
            event.action == "add" && event.label.as_ref().is_some_and(|it| it.is(label))
        };
        let last = events
            .items
            .into_iter()
            .filter(sets_it)
            .max_by_key(|event| event.id);
        // In a list that is cut, the last one may be missing.
        let Some(LabelEvent {
            id,
            user: Some(user),
            ..
        }) = last.filter(|_| events.is_whole)
        else {
            return Ok(None);
        };
        let is_writer = self.can_write(&user).await?;
        Ok(is_writer.then_some(Labelling {
            id,
            by: user.username,
        }))
    }

    async fn issue_comments(&self, number: i64) -> Result<Vec<String>, ForgeError> {
        let notes: Vec<Note> = self
            .api
            .list(&format!("/issues/{number}/notes"), "")
            .await?;
        Ok(notes.into_iter().filter_map(|note| note.body).collect())
    }

    async fn comment_on_issue(&self, number: i64, body: &str) -> Result<(), ForgeError> {
        self.add_note(&format!("/issues/{number}/notes"), body)
            .await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn an_agents_text_holds_no_command() {
        assert_eq!(
            without_quick_actions("/merge\r\nsee a/b\n\r/\rapprove\n // note\n /close"),
            "\\/merge\nsee a/b\n\\/approve\n // note\n \\/close"
        );
    }

    fn checks(status: &str, job: Value) -> String {
        let pipeline = json!({"id": 1, "sha": "a", "status": status});
        let pipeline: Pipeline = serde_json::from_value(pipeline).unwrap();
        let checks = pipeline.checks(vec![serde_json::from_value(job).unwrap()]);
        let describe = |check: &Check| format!("{} {:?}", check.name, check.state);
        Vec::from_iter(checks.iter().map(describe)).join(", ")
    }

    #[test]
    fn a_pipeline_is_a_check_when_no_job_accounts_for_its_state() {
        let failed = json!({"id": 2, "name": "test", "status": "failed"});
        assert_eq!(checks("failed", failed.clone()), "test Failed");
        assert_eq!(checks("running", failed), "test Failed, pipeline Pending");

        let optional = json!({"id": 2, "name": "lint", "status": "failed", "allow_failure": true});
        assert_eq!(checks("success", optional.clone()), "lint Passed");
        assert_eq!(checks("failed", optional), "lint Passed, pipeline Failed");
    }
}
