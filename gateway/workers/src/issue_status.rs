//! Publishes each Issue's progress, and deletes the closed Issues that Cadre itself filed.

use std::{collections::HashSet, sync::Arc, time::Duration};

use cadre_core::{
    Core,
    supervisor::{Placement, Registration, Worker, WorkerError},
};
use cadre_crds::{Issue, IssueRuntime, ROUTINE_LABEL, TRIGGER_LABEL};
use cadre_rules::issues::{PullRequest, filed_by, is_closed, published_phase};
use cadre_store::IssueFilter;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Preconditions},
};
use tokio::time::sleep;

const ROUND: Duration = Duration::from_millis(200);
/// A closed Issue that an agent, a Routine or a Trigger filed stays a resource for this long.
const KEPT_SECONDS: f64 = 24.0 * 3600.0;

#[derive(Default)]
struct IssueStatus;

inventory::submit!(Registration::of::<IssueStatus>());

impl Worker for IssueStatus {
    const NAME: &'static str = "issue_status";
    const RUNS_ON: Placement = Placement::Leader;

    async fn work(&mut self, core: &Arc<Core>) -> Result<(), WorkerError> {
        for namespace in core.work_queue.issues.take() {
            if let Err(error) = publish_issues(core, &namespace).await {
                tracing::warn!(namespace, %error, "cannot publish progress; trying again");
                core.work_queue.work_may_be_due(&namespace);
            }
        }
        Ok(())
    }

    async fn wait(&mut self, core: &Core) {
        sleep(ROUND).await;
        core.work_queue.issues.added().await;
    }
}

async fn publish_issues(core: &Core, namespace: &str) -> Result<(), WorkerError> {
    let cluster = &core.cluster;
    let issues = cluster.directory.issues.within(namespace);
    if issues.is_empty() {
        return Ok(());
    }
    let open = issues
        .iter()
        .filter(|issue| !published_phase(issue).is_some_and(is_closed));
    let needed: HashSet<_> = open
        .flat_map(|issue| {
            issue
                .spec
                .blocked_by
                .iter()
                .flatten()
                .chain(&issue.spec.parent)
        })
        .collect();
    let tenant = cluster
        .tenant(namespace)
        .await
        .map_err(|error| error.message)?;
    let api = Api::<Issue>::namespaced(cluster.client.clone(), namespace);
    for row in tenant.issues(IssueFilter::Listed(&[])).await? {
        let Some(issue) = cluster.directory.issues.get(namespace, &row.name) else {
            continue;
        };
        let mut runtime = IssueRuntime::default();
        runtime.halt = row.progress.halt_reason().map(Into::into);
        runtime.closed_before = row.progress.is_reapplied.then_some(true);
        runtime.pull_request = row.progress.pull_request.as_ref().map(PullRequest::status);
        runtime.phase = row.progress.phase;
        runtime.assignee = row.progress.assignee;
        runtime.assignee_user = row.progress.assignee_user;
        runtime.spent_nanodollars = row.seen.nanos;
        let stale = is_closed(runtime.phase)
            && row.seen.quiet_seconds > KEPT_SECONDS
            && !needed.contains(&row.name);
        let has_label = |label| issue.labels().contains_key(label);
        let is_ours =
            filed_by(&*issue).is_some() || has_label(ROUTINE_LABEL) || has_label(TRIGGER_LABEL);
        if stale && is_ours {
            let preconditions = Some(Preconditions {
                uid: issue.uid(),
                resource_version: None,
            });
            let params = DeleteParams {
                preconditions,
                ..DeleteParams::default()
            };
            match api.delete(&row.name, &params).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => (),
                other => drop(other?),
            }
        } else if issue
            .status
            .as_ref()
            .and_then(|status| status.runtime.as_ref())
            != Some(&runtime)
        {
            core.status
                .write_unpaced::<Issue>(namespace, &row.name, &runtime)
                .await?;
        } else {
            continue;
        }
        core.status.pace().await;
    }
    Ok(())
}
