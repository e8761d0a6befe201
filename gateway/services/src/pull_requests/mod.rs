//! An Issue's one pull request. The gateway calls the forge, so no agent needs its token.

mod approval;
mod opening;
mod poll;
mod wording;

use std::sync::Arc;

use cadre_core::{
    Core,
    error::{ServiceError, ServiceResult},
    remotes::OpenRemote,
};
use cadre_crds::{CheckState, PullRequestStatus, Repository};
use cadre_forges::Forge;
use cadre_rules::{CompanyView, access::Action, issues::PullRequest};
use cadre_store::IssueRow;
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

pub(crate) use self::opening::before_finishing;
pub use self::{
    approval::{approval_name, withdraw_orphans},
    opening::{Proposal, open},
    poll::{NextPoll, poll},
};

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
