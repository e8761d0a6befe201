//! Publishes each Issue's progress, and deletes the closed Issues that Cadre itself filed.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use cadre_core::{
    Core,
    due_issues::Selection,
    supervisor::{Placement, Registration, Worker, WorkerError},
};
use cadre_crds::{Issue, IssueRuntime, ROUTINE_LABEL, TRIGGER_LABEL};
use cadre_rules::issues::{Issues, PullRequest, filed_by, is_closed, published_phase};
use cadre_store::{IssueFilter, IssueRow};
use indexmap::IndexMap;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Preconditions},
};
use tokio::time::sleep;

/// After its last write or an error the worker rests this long, so that quick changes make one write.
const REST: Duration = Duration::from_millis(200);
/// A closed Issue that an agent, a Routine or a Trigger filed stays a resource for this long.
const KEPT_SECONDS: f64 = 24.0 * 3600.0;

/// Companies take turns, with one write each.
#[derive(Default)]
struct IssueStatus {
    /// The keys are a namespace, and then an Issue's name.
    writes: HashMap<String, IndexMap<String, Write>>,
    must_rest: bool,
}

enum Write {
    Status(Box<IssueRuntime>),
    Deletion { uid: Option<String> },
}

inventory::submit!(Registration::of::<IssueStatus>());

impl Worker for IssueStatus {
    const NAME: &'static str = "issue_status";
    const RUNS_ON: Placement = Placement::Leader;

    async fn work(&mut self, core: &Arc<Core>) -> Result<(), WorkerError> {
        for (namespace, due) in core.work_queue.issue_statuses.take() {
            let writes = self.writes.entry(namespace.clone()).or_default();
            if let Err(error) = plan_writes(core, &namespace, due, writes).await {
                tracing::warn!(namespace, %error, "cannot read progress; trying again");
                // After a round over all of the company's Issues, its writes are planned afresh.
                writes.clear();
                core.work_queue.work_may_be_due(&namespace);
                self.must_rest = true;
            }
        }
        self.writes.retain(|_, writes| !writes.is_empty());
        self.must_rest |= !self.writes.is_empty();
        for (namespace, writes) in &mut self.writes {
            if let Some((name, write)) = writes.shift_remove_index(0)
                && let Err(error) = carry_out(core, namespace, &name, write).await
            {
                tracing::warn!(namespace, issue = name, %error, "cannot publish progress; trying again");
                // A write that is always refused must not hold up those of the other Issues.
                core.work_queue
                    .issue_alarms
                    .set(namespace, &name, Instant::now());
                core.status.pace().await;
            }
        }
        Ok(())
    }

    async fn wait(&mut self, core: &Core) {
        if self.writes.values().any(|writes| !writes.is_empty()) {
            return;
        }
        if std::mem::take(&mut self.must_rest) {
            sleep(REST).await;
        }
        core.work_queue.issue_statuses.added().await;
    }
}

/// Brings `writes` in line with the rows of the selected Issues.
async fn plan_writes(
    core: &Core,
    namespace: &str,
    due: Selection,
    writes: &mut IndexMap<String, Write>,
) -> Result<(), WorkerError> {
    let cluster = &core.cluster;
    if !cluster.directory.issues.has_any(namespace) {
        writes.clear();
        return Ok(());
    }
    let tenant = cluster.tenant(namespace).await;
    let tenant = tenant.map_err(|error| error.message)?;
    let names = Vec::from_iter(due.names);
    let which = if due.is_all {
        IssueFilter::Listed(&[])
    } else {
        IssueFilter::Named(&names)
    };
    let rows = tenant.issues(which).await?;
    let view = cluster.view(namespace);
    for row in rows {
        // The view's statuses may be old.
        let issue = cluster.directory.issues.get(namespace, &row.name);
        let issue = issue.filter(|_| row.listed);
        match issue.and_then(|issue| write_for(&issue, &row, &view.issues)) {
            Some(write) => writes.insert(row.name, write),
            None => writes.shift_remove(&row.name),
        };
    }
    Ok(())
}

fn write_for(issue: &Issue, row: &IssueRow, others: &Issues) -> Option<Write> {
    if has_expired(issue, row, others) {
        return Some(Write::Deletion { uid: issue.uid() });
    }
    let mut runtime = IssueRuntime::default();
    runtime.halt = row.progress.halt_reason().map(Into::into);
    runtime.closed_before = row.progress.is_reapplied.then_some(true);
    runtime.pull_request = row.progress.pull_request.as_ref().map(PullRequest::status);
    runtime.phase = row.progress.phase;
    runtime.assignee.clone_from(&row.progress.assignee);
    runtime
        .assignee_user
        .clone_from(&row.progress.assignee_user);
    runtime.spent_nanodollars = row.seen.nanos;
    let published = issue.status.as_ref().and_then(|it| it.runtime.as_ref());
    (published != Some(&runtime)).then(|| Write::Status(runtime.into()))
}

fn has_expired(issue: &Issue, row: &IssueRow, others: &Issues) -> bool {
    let has_label = |label| issue.labels().contains_key(label);
    let is_ours = filed_by(issue).is_some() || has_label(ROUTINE_LABEL) || has_label(TRIGGER_LABEL);
    let is_old = is_closed(row.progress.phase) && row.seen.quiet_seconds > KEPT_SECONDS;
    let is_open = |name: &String| {
        let phase = others.all.get(name).and_then(|it| published_phase(it));
        !phase.is_some_and(is_closed)
    };
    let parts = others.children(&row.name).iter();
    is_ours && is_old && !parts.chain(others.dependents(&row.name)).any(is_open)
}

async fn carry_out(
    core: &Core,
    namespace: &str,
    name: &str,
    write: Write,
) -> Result<(), WorkerError> {
    match write {
        Write::Status(runtime) => {
            core.status
                .write::<Issue>(namespace, name, &runtime)
                .await?
        }
        Write::Deletion { uid } => {
            let params = DeleteParams::default().preconditions(Preconditions {
                uid,
                resource_version: None,
            });
            let api = Api::<Issue>::namespaced(core.cluster.client.clone(), namespace);
            match api.delete(name, &params).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => (),
                other => drop(other?),
            }
            core.status.pace().await;
        }
    }
    Ok(())
}
