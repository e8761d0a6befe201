//! The Approval with which the board lets one commit of a pull request be merged.

use std::sync::Arc;

use cadre_core::Core;
use cadre_crds::{Approval, ApprovalPhase, ApprovalSpec, ApprovalType, CheckState, Merge};
use cadre_rules::{
    approvals::phase,
    issues::{PullRequest, is_closed, published_phase},
};
use cadre_store::IssueRow;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, PostParams, Preconditions},
};

fn merge_of(pull_request: &PullRequest) -> Merge {
    let mut merge = Merge::default();
    merge.repository.clone_from(&pull_request.repository);
    merge.number = pull_request.number;
    merge.head_sha.clone_from(&pull_request.head_sha);
    merge
}

fn issue_of(approval: &Approval) -> Option<&str> {
    approval.spec.merge.as_ref()?;
    Some(approval.spec.issues.as_ref()?.first()?)
}

/// Returns the Approval that is about exactly this commit of this pull request.
pub(super) fn find(
    core: &Core,
    namespace: &str,
    issue: &str,
    pull_request: &PullRequest,
) -> Option<Arc<Approval>> {
    let merge = merge_of(pull_request);
    let approval = core
        .cluster
        .directory
        .approvals
        .get(namespace, &approval_name(issue, &pull_request.head_sha))?;
    (approval.spec.merge.as_ref() == Some(&merge)).then_some(approval)
}

pub fn approval_name(issue: &str, head_sha: &str) -> String {
    let start = format!("{issue:.200}");
    format!("merge-{}-{head_sha:.12}", start.trim_end_matches('.'))
}

/// Files the Approval. Its name follows from the commit, so doing this twice files one.
pub(super) async fn file(
    core: &Core,
    namespace: &str,
    row: &IssueRow,
    pull_request: &PullRequest,
) -> kube::Result<()> {
    let name = approval_name(&row.name, &pull_request.head_sha);
    // An earlier pull request of this Issue may have had the same commit.
    if let Some(other) = core.cluster.directory.approvals.get(namespace, &name) {
        delete(core, &other).await?;
    }
    let checks = match pull_request.checks {
        CheckState::Passed => "Its checks have passed.",
        _ => "It has no checks.",
    };
    let mut spec = ApprovalSpec::default();
    spec.type_ = ApprovalType::MergePullRequest;
    spec.merge = Some(merge_of(pull_request));
    spec.issues = Some(vec![row.name.clone()]);
    spec.rationale = Some(format!(
        "Merge {}, for: {}\n\n{checks} `cadre issue diff {}` shows its changes.",
        pull_request.url, row.spec.title, row.name
    ));
    let api = Api::namespaced(core.cluster.client.clone(), namespace);
    match api
        .create(&PostParams::default(), &Approval::new(&name, spec))
        .await
    {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        other => other.map(drop),
    }
}

/// Deletes an Approval, unless someone has changed or replaced it since it was read.
pub(super) async fn delete(core: &Core, approval: &Approval) -> kube::Result<()> {
    let preconditions = Preconditions {
        uid: approval.uid(),
        resource_version: approval.resource_version(),
    };
    let params = DeleteParams {
        preconditions: Some(preconditions),
        ..DeleteParams::default()
    };
    let namespace = approval.namespace().unwrap_or_default();
    let api = Api::<Approval>::namespaced(core.cluster.client.clone(), &namespace);
    match api.delete(&approval.name_any(), &params).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        other => other.map(drop),
    }
}

fn pending(core: &Core, namespace: &str) -> Vec<Arc<Approval>> {
    let mut all = core.cluster.directory.approvals.within(namespace);
    all.retain(|approval| {
        phase(approval) == ApprovalPhase::Pending && issue_of(approval).is_some()
    });
    all
}

/// Withdraws the Issue's undecided Approvals that are not about its open pull request's head.
pub(super) async fn withdraw_outdated(
    core: &Core,
    namespace: &str,
    row: &IssueRow,
) -> kube::Result<()> {
    let current = row
        .progress
        .pull_request
        .as_ref()
        .filter(|it| it.is_open())
        .map(merge_of);
    for approval in pending(core, namespace) {
        if issue_of(&approval) == Some(&row.name) && approval.spec.merge != current {
            delete(core, &approval).await?;
        }
    }
    Ok(())
}

/// Withdraws the undecided Approvals of merges whose Issue is closed or gone.
pub async fn withdraw_orphans(core: &Core, namespace: &str) -> kube::Result<()> {
    for approval in pending(core, namespace) {
        let issue =
            issue_of(&approval).and_then(|name| core.cluster.directory.issues.get(namespace, name));
        if issue.is_none_or(|issue| published_phase(&issue).is_some_and(is_closed)) {
            delete(core, &approval).await?;
        }
    }
    Ok(())
}
