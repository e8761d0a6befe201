//! An Issue's one pull request. The gateway calls the forge, so no agent needs its token.

mod approval;
mod poll;
mod wording;

use std::{sync::Arc, time::Duration};

use cadre_core::{
    Core,
    bus::Event,
    error::{ServiceError, ServiceResult},
    principal::ActiveRun,
    remotes::OpenRemote,
};
use cadre_crds::{CheckState, PullRequestStatus, Repository};
use cadre_forges::{Forge, NewPullRequest};
use cadre_rules::{CompanyView, access::Action, issues::PullRequest, triggers::ForgeIssueRef};
use cadre_store::IssueRow;
use chrono::Utc;
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    caller::Caller,
    issues::thread::check_text,
    permissions,
    work::{COMMENT, COMMENT_BYTES},
};

pub use self::{
    approval::{approval_name, withdraw_orphans},
    poll::{NextPoll, poll},
};

const WORKTREE_CHECK_TIME: Duration = Duration::from_secs(30);
const TITLE_CHARS: usize = 250;

/// This is the place where an Issue's branch was pushed.
struct Pushed {
    repository: Arc<Repository>,
    open: Arc<OpenRemote>,
    branch: String,
}

impl Pushed {
    /// Returns `None` if the Issue has pushed nothing to the Repository that it has now.
    fn of(core: &Core, view: &CompanyView, row: &IssueRow) -> ServiceResult<Option<Self>> {
        let (Some(repository), Some(branch)) =
            (view.repository_of(&row.name), &row.progress.branch)
        else {
            return Ok(None);
        };
        let open = core.open_remote(repository)?;
        if branch.url != open.location.clone_url {
            return Ok(None);
        }
        Ok(Some(Self {
            repository: repository.clone(),
            open,
            branch: branch.name.clone(),
        }))
    }

    fn forge(&self) -> ServiceResult<&dyn Forge> {
        let branch = &self.branch;
        let base = self
            .repository
            .spec
            .base_branch
            .as_deref()
            .unwrap_or("HEAD");
        let message = format!(
            "its Repository is plain Git, which has no pull requests; in a checkout that has the \
             branch, run `git diff {base}...{branch}`"
        );
        self.open
            .remote
            .forge()
            .ok_or_else(|| ServiceError::conflict(message))
    }

    async fn base_branch(&self) -> ServiceResult<String> {
        if let Some(base) = &self.repository.spec.base_branch {
            return Ok(base.clone());
        }
        let message = "the repository has no default branch; set the Repository's baseBranch";
        self.open
            .remote
            .default_branch()
            .await?
            .ok_or_else(|| ServiceError::conflict(message))
    }
}

/// This is a pull request that Cadre knows, with the way to its forge.
struct Opened {
    pushed: Pushed,
    pull_request: PullRequest,
}

async fn opened(caller: &Caller, name: &str) -> ServiceResult<Opened> {
    let row = caller.readable_issue(name).await?;
    let none = || ServiceError::conflict("the issue has no pull request yet");
    let pushed = Pushed::of(&caller.core, &caller.view, &row)?.ok_or_else(none)?;
    if let Some(run) = caller.run() {
        run.authorize(
            &caller.view,
            Action::ReadRepository(&pushed.repository.name_any()),
        )?;
    }
    pushed.forge()?;
    Ok(Opened {
        pushed,
        pull_request: row.progress.pull_request.ok_or_else(none)?,
    })
}

/// Refuses unless the run's pod says that all of its work is on the remote.
async fn check_worktree(core: &Core, run: &ActiveRun) -> ServiceResult<()> {
    let mut answers = core.bus.worktrees.subscribe(run.id);
    core.bus
        .publish(Event::CheckWorktree(run.agent_id.clone(), run.id));
    let Ok(mut answer) = tokio::time::timeout(WORKTREE_CHECK_TIME, answers.next()).await else {
        return Err(ServiceError::unavailable(
            "WorktreeUnchecked",
            "your worktree could not be checked; try again",
        ));
    };
    match answer.pop().flatten() {
        Some(unfinished) => Err(ServiceError::conflict(unfinished)),
        None => Ok(()),
    }
}

/// Sees that an agent who finishes an Issue has pushed its work, and that this has a pull request.
pub(crate) async fn before_finishing(
    caller: &Caller,
    row: &IssueRow,
    comment: Option<&str>,
) -> ServiceResult<()> {
    if let Some(run) = caller.run()
        && run.issue() == Some(&row.name)
        && row.progress.may_push(&caller.name)
    {
        check_worktree(&caller.core, run).await?;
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

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PullRequestResponse {
    #[serde(flatten)]
    pub status: PullRequestStatus,
    /// This is null while the forge has not worked it out.
    pub has_conflict: Option<bool>,
    pub each_check: Vec<CheckResponse>,
}

#[derive(Serialize, JsonSchema)]
pub struct CheckResponse {
    pub name: String,
    pub state: CheckState,
}

/// Returns the pull request as the forge has it now.
pub async fn get(caller: &Caller, name: &str) -> ServiceResult<PullRequestResponse> {
    caller.check(permissions::READ_PULL_REQUEST).await?;
    let Opened {
        pushed,
        pull_request,
    } = opened(caller, name).await?;
    let forge = pushed.forge()?;
    let found = forge.pull_request(pull_request.number).await?;
    let checks = forge.checks(&found).await?;
    let mut status = pull_request.status();
    status.state = found.state;
    status.head_sha = found.head_sha;
    status.checks = cadre_rules::issues::merging::overall(checks.iter().map(|check| check.state));
    let each_check = checks
        .into_iter()
        .map(|check| CheckResponse {
            name: check.name,
            state: check.state,
        })
        .collect();
    Ok(PullRequestResponse {
        status,
        has_conflict: found.has_conflict,
        each_check,
    })
}

#[derive(Serialize, JsonSchema)]
pub struct Logs {
    /// This has each failed check, with the end of its log.
    pub text: String,
}

pub async fn logs(caller: &Caller, name: &str) -> ServiceResult<Logs> {
    caller.check(permissions::READ_PULL_REQUEST).await?;
    let Opened {
        pushed,
        pull_request,
    } = opened(caller, name).await?;
    let forge = pushed.forge()?;
    let checks = forge
        .checks(&forge.pull_request(pull_request.number).await?)
        .await?;
    Ok(Logs {
        text: wording::failed_checks(forge, &checks).await,
    })
}

#[derive(Serialize, JsonSchema)]
pub struct Diff {
    /// This is a unified diff, which is cut at 4 MiB.
    pub diff: String,
}

pub async fn diff(caller: &Caller, name: &str) -> ServiceResult<Diff> {
    caller.check(permissions::READ_PULL_REQUEST).await?;
    let Opened {
        pushed,
        pull_request,
    } = opened(caller, name).await?;
    Ok(Diff {
        diff: pushed.forge()?.diff(pull_request.number).await?,
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct NewComment {
    pub body: String,
}

/// Comments on the pull request, and keeps the comment in the Issue's thread too.
pub async fn comment(
    caller: &Caller,
    name: &str,
    NewComment { body }: NewComment,
) -> ServiceResult<PullRequestStatus> {
    caller.check(permissions::WRITE_PULL_REQUEST).await?;
    check_text(&body, COMMENT_BYTES)?;
    if caller.run().and_then(|run| run.issue()) != Some(name) {
        return Err(ServiceError::forbidden(
            "a run comments only on its own issue's pull request",
        ));
    }
    let Opened {
        pushed,
        pull_request,
    } = opened(caller, name).await?;
    pushed
        .forge()?
        .comment(pull_request.number, &wording::signed(&body, &caller.name))
        .await?;
    let entry = caller.event(
        name,
        COMMENT,
        json!({"body": format!("On the pull request:\n\n{body}")}),
    );
    caller.tenant.log(&[entry]).await?;
    Ok(pull_request.status())
}

/// Names a new receipt on the Issue's pull request. That may be public, so it gets only the digest
/// and a link. The receipt does not depend on this, so a failure is only logged.
pub async fn announce_receipt(core: &Core, namespace: &str, row: &IssueRow, digest: &str) {
    let view = core.cluster.view(namespace);
    let (Some(pull_request), Ok(Some(pushed))) =
        (&row.progress.pull_request, Pushed::of(core, &view, row))
    else {
        return;
    };
    let Ok(forge) = pushed.forge() else { return };
    let mut text = format!("Cadre has signed a receipt for this work. Its digest is `{digest}`.");
    if let Some(url) = core
        .cluster
        .directory
        .gateway()
        .and_then(|gateway| gateway.spec.public_url.clone())
    {
        text += &format!(
            "\n\n{}/console/{namespace}/issues/{}",
            url.trim_end_matches('/'),
            row.name
        );
    }
    if let Err(error) = forge.comment(pull_request.number, &text).await {
        tracing::warn!(namespace, issue = row.name, %error, "cannot name a receipt on its pull request");
    }
}
