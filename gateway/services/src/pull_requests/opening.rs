//! Opens an Issue's pull request, once its work is pushed.

use std::time::Duration;

use cadre_core::{
    Core,
    bus::Event,
    error::{ServiceError, ServiceResult},
    principal::ActiveRun,
};
use cadre_crds::PullRequestStatus;
use cadre_forges::NewPullRequest;
use cadre_protocol::WorktreeState;
use cadre_rules::{CompanyView, issues::PullRequest, triggers::ForgeIssueRef};
use cadre_store::IssueRow;
use chrono::Utc;
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Pushed, wording};
use crate::{caller::Caller, issues::thread::check_text, permissions, work::COMMENT_BYTES};

const WORKTREE_CHECK_TIME: Duration = Duration::from_secs(30);
const TITLE_CHARS: usize = 250;

const NO_COMMIT: &str = "the repository is unchanged, since your branch has no commit. Make the \
    change in your working folder, with relative paths, and then commit it and run `git push`. Only \
    if the issue asks for no change there, finish it with noCommit";

/// Refuses unless the run's pod says that all of its work is on the remote.
async fn check_worktree(core: &Core, run: &ActiveRun, needs_commit: bool) -> ServiceResult<()> {
    let mut answers = core.bus.worktrees.subscribe(run.id);
    core.bus
        .publish(Event::CheckWorktree(run.agent_id.clone(), run.id));
    let Ok(mut answer) = tokio::time::timeout(WORKTREE_CHECK_TIME, answers.next()).await else {
        return Err(ServiceError::unavailable(
            "WorktreeUnchecked",
            "your worktree could not be checked; try again",
        ));
    };
    match answer.pop() {
        Some(WorktreeState::Unfinished(words)) => Err(ServiceError::conflict(words)),
        Some(WorktreeState::Unchanged) if needs_commit => Err(ServiceError::conflict(NO_COMMIT)),
        _ => Ok(()),
    }
}

/// Says whether the Issue's result can be somewhere else than on its own branch.
fn has_other_results(view: &CompanyView, row: &IssueRow) -> bool {
    let has_parts = !view.issues.children(&row.name).is_empty();
    let has_deliverables = row.spec.deliverables.iter().flatten().next().is_some();
    has_parts || has_deliverables
}

/// Sees that an agent who finishes an Issue has pushed its work, and that this has a pull request.
pub(crate) async fn before_finishing(
    caller: &Caller,
    row: &IssueRow,
    comment: Option<&str>,
    expects_commit: bool,
) -> ServiceResult<()> {
    if let Some(run) = caller.run()
        && run.issue() == Some(&row.name)
        && row.progress.may_push(&caller.name)
    {
        let needs_commit = expects_commit && !has_other_results(&caller.view, row);
        check_worktree(&caller.core, run, needs_commit).await?;
    }
    let Some(pushed) = Pushed::of(&caller.core, &caller.view, row)? else {
        return Ok(());
    };
    if pushed.open.remote.forge().is_some() {
        let text = Proposal {
            title: None,
            body: comment.map(Into::into),
        };
        ensure_open(caller, row, &pushed, text).await?;
    } else {
        let head = pushed.open.remote.branch_head(&pushed.branch).await?;
        let edit = caller.edit(&row.name, |issue_edit| {
            issue_edit.progress.finished_commit.clone_from(&head);
            Ok(Vec::new())
        });
        edit.await?;
    }
    Ok(())
}

/// Returns the number of the forge's own issue, if a label on that filed this Issue.
fn forge_issue(view: &CompanyView, row: &IssueRow, pushed: &Pushed) -> Option<i64> {
    let closed = ForgeIssueRef::closed_by(&**view.issues.all.get(&row.name)?)?;
    (closed.repository == pushed.repository.name_any()).then_some(closed.number)
}

/// Returns the Issue's open pull request, and opens one if it has none. Returns `None` if the branch
/// has no commit of its own.
async fn ensure_open(
    caller: &Caller,
    row: &IssueRow,
    pushed: &Pushed,
    text: Proposal,
) -> ServiceResult<Option<PullRequest>> {
    let remote = &pushed.open.remote;
    let Some(head) = remote.branch_head(&pushed.branch).await? else {
        return Ok(None);
    };
    let mut made = None;
    if row.progress.pull_request.is_none() {
        let base_branch = pushed.base_branch().await?;
        if remote.branch_head(&base_branch).await?.as_ref() == Some(&head) {
            return Ok(None);
        }
        let title = text.title.as_deref().unwrap_or(&row.spec.title);
        let mut body = wording::description(text.body.as_deref(), &caller.name, &row.name);
        if let Some(number) = forge_issue(&caller.view, row, pushed) {
            // It comes first, where no unclosed block of code can hide it from the forge.
            body = format!("Closes #{number}\n\n{body}");
        }
        let new = NewPullRequest {
            branch: &pushed.branch,
            base_branch: &base_branch,
            title: &format!("{:.TITLE_CHARS$}", title.replace(char::is_control, " ")),
            body: &body,
        };
        // The forge is asked by the branch first, so a repeat after a crash makes no second one.
        let found = pushed.forge()?.open_pull_request(new).await?;
        made = Some(PullRequest {
            repository: pushed.repository.name_any(),
            number: found.number,
            url: found.url,
            ..PullRequest::default()
        });
    }

    let edit = caller.edit(&row.name, |issue_edit| {
        let progress = &mut *issue_edit.progress;
        let mut entries = Vec::new();
        if let (None, Some(made)) = (&progress.pull_request, &made) {
            progress.pull_request = Some(made.clone());
            progress.made_headway();
            let details = json!({"number": made.number, "url": made.url});
            entries.push(caller.event(&row.name, "issue.pull_request_opened", details));
        }
        // Git knows the head at once, while a forge's API may show the last one for a moment.
        if let Some(pull_request) = &mut progress.pull_request {
            pull_request.move_head(&head, Utc::now());
        }
        Ok(entries)
    });
    Ok(edit.await?.0.progress.pull_request)
}

#[derive(Deserialize, JsonSchema)]
pub struct Proposal {
    /// Left out, this is the Issue's title.
    pub title: Option<String>,
    pub body: Option<String>,
}

/// Opens the pull request before the work is finished, so that checks can run on it.
pub async fn open(
    caller: &Caller,
    name: &str,
    proposal: Proposal,
) -> ServiceResult<PullRequestStatus> {
    caller.check(permissions::WRITE_PULL_REQUEST).await?;
    let row = caller.issue(name).await?;
    let is_own = caller.run().is_some_and(|run| run.issue() == Some(name));
    if !is_own || !row.progress.may_push(&caller.name) {
        return Err(ServiceError::forbidden(
            "only the run that works on an issue opens its pull request",
        ));
    }
    if let Some(body) = &proposal.body {
        check_text(body, COMMENT_BYTES)?;
    }
    let nothing =
        || ServiceError::conflict("the issue's branch has no commit yet; commit, and run git push");
    let pushed = Pushed::of(&caller.core, &caller.view, &row)?.ok_or_else(nothing)?;
    let pull_request = ensure_open(caller, &row, &pushed, proposal).await?;
    Ok(pull_request.ok_or_else(nothing)?.status())
}
