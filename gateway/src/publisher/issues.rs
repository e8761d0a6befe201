//! Giving out work, and mirroring each Issue's progress. They are apart, so that no wake waits for a write.

use std::{collections::HashSet, error::Error, time::Duration};

use cadre_crds::{Issue, IssueRuntime, ROUTINE_LABEL};
use cadre_rules::issues::{filed_by, is_closed, published_phase};
use cadre_store::Which;
use futures::{StreamExt, stream};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Preconditions},
};
use tokio::time::sleep;

use super::{Publisher, RETRY};
use crate::work;

const ROUND: Duration = Duration::from_millis(200);
/// Heartbeat timers are this exact.
const TICK: Duration = Duration::from_secs(5);
/// Every company is looked at once in this many ticks, for what time alone changes.
const TICKS_A_SWEEP: usize = 720;
/// How long a closed Issue that an agent or a Routine filed stays a resource.
const KEPT_SECONDS: f64 = 24.0 * 3600.0;

impl Publisher<'_> {
    pub(super) fn namespaces(&self) -> HashSet<String> {
        let directory = &self.0.cluster.directory;
        directory.agents.namespaces().into_iter().chain(directory.issues.namespaces()).collect()
    }

    pub(super) async fn timers(&self) {
        let cluster = &self.0.cluster;
        for tick in 1.. {
            sleep(TICK).await;
            for namespace in cluster.directory.issues.namespaces() {
                if tick % TICKS_A_SWEEP == 0 || super::heartbeats::has_timers(&cluster.view(&namespace)) {
                    self.0.agenda.work_may_be_due(&namespace);
                }
            }
        }
    }

    pub(super) async fn work_lane(&self) {
        let (agenda, cluster) = (&self.0.agenda, &self.0.cluster);
        loop {
            agenda.work_lane.notified().await;
            let due = std::mem::take(&mut agenda.lanes.lock().work);
            let look = |(namespace, surely): (String, bool)| async move {
                let (view, directory) = (cluster.view(&namespace), &cluster.directory);
                if !surely
                    && view.issues.all.is_empty()
                    && view.goals().next().is_none()
                    && !directory.approvals.has_any(&namespace)
                {
                    return true;
                }
                let given = work::give_out(self.0, &namespace).await.map_err(|error| error.message);
                agenda.lanes.lock().issues.insert(namespace.clone());
                agenda.issue_lane.notify_one();
                let Err(error) = given else { return true };
                // A namespace that is being deleted has nothing left to try again for.
                if directory.agents.has_any(&namespace) {
                    tracing::warn!(namespace, error, "cannot give out work; trying again");
                    agenda.issues_changed(&namespace);
                }
                false
            };
            if stream::iter(due).map(look).buffer_unordered(4).collect::<Vec<_>>().await.contains(&false) {
                sleep(RETRY).await;
            }
        }
    }

    pub(super) async fn issue_lane(&self) {
        let agenda = &self.0.agenda;
        loop {
            agenda.issue_lane.notified().await;
            let namespaces = std::mem::take(&mut agenda.lanes.lock().issues);
            for namespace in namespaces {
                if let Err(error) = self.publish_issues(&namespace).await {
                    tracing::warn!(namespace, %error, "cannot publish progress; trying again");
                    agenda.work_may_be_due(&namespace);
                }
            }
            sleep(ROUND).await;
        }
    }

    async fn publish_issues(&self, namespace: &str) -> Result<(), Box<dyn Error + Send + Sync>> {
        let cluster = &self.0.cluster;
        let issues = cluster.directory.issues.within(namespace);
        if issues.is_empty() {
            return Ok(());
        }
        let open = issues.iter().filter(|issue| !published_phase(issue).is_some_and(is_closed));
        let needed: HashSet<_> =
            open.flat_map(|issue| issue.spec.blocked_by.iter().flatten().chain(&issue.spec.parent)).collect();
        let tenant = cluster.tenant(namespace).await.map_err(|error| error.message)?;
        let api = Api::<Issue>::namespaced(cluster.client.clone(), namespace);
        for row in tenant.issues(Which::Listed(&[])).await? {
            let Some(issue) = cluster.directory.issues.get(namespace, &row.name) else { continue };
            let mut runtime = IssueRuntime::default();
            runtime.halt = row.progress.halt_reason().map(Into::into);
            runtime.closed_before = row.progress.is_reapplied.then_some(true);
            runtime.phase = row.progress.phase;
            runtime.assignee = row.progress.assignee;
            runtime.spent_nanodollars = row.seen.nanos;
            let stale =
                is_closed(runtime.phase) && row.seen.quiet_seconds > KEPT_SECONDS && !needed.contains(&row.name);
            if stale && (filed_by(&*issue).is_some() || issue.labels().contains_key(ROUTINE_LABEL)) {
                let preconditions = Some(Preconditions { uid: issue.uid(), resource_version: None });
                match api.delete(&row.name, &DeleteParams { preconditions, ..DeleteParams::default() }).await {
                    Err(kube::Error::Api(status)) if status.is_not_found() => (),
                    other => drop(other?),
                }
            } else if issue.status.as_ref().and_then(|status| status.runtime.as_ref()) != Some(&runtime) {
                self.write::<Issue>(namespace, &row.name, &runtime).await?;
            } else {
                continue;
            }
            self.pace().await;
        }
        Ok(())
    }
}
