//! Gives out the turns on Issues that are due. This is apart from `issue_status`, so that no turn waits for a write.

use std::{collections::HashSet, sync::Arc};

use futures::{StreamExt, stream};
use tokio::time::sleep;

use super::RETRY;
use crate::{
    Gateway,
    supervisor::{Worker, WorkerError},
    work,
};

const COMPANIES_AT_ONCE: usize = 4;

#[derive(Default)]
pub(super) struct IssueScheduler {
    has_failed: bool,
}

impl Worker<Gateway> for IssueScheduler {
    const NAME: &'static str = "issue_scheduler";

    async fn work(&mut self, gateway: &Arc<Gateway>) -> Result<(), WorkerError> {
        let due = gateway.work_queue.scheduling.take().into_iter();
        let due = due.filter(|due| due.has_issue_changed || may_have_work(gateway, &due.namespace));
        let namespaces: HashSet<String> = due.map(|due| due.namespace).collect();
        let rounds = stream::iter(namespaces).map(|namespace| schedule(gateway, namespace));
        let succeeded: Vec<bool> = rounds.buffer_unordered(COMPANIES_AT_ONCE).collect().await;
        self.has_failed = succeeded.contains(&false);
        Ok(())
    }

    async fn wait(&mut self, gateway: &Gateway) {
        if self.has_failed {
            sleep(RETRY).await;
        }
        gateway.work_queue.scheduling.added().await;
    }
}

fn may_have_work(gateway: &Gateway, namespace: &str) -> bool {
    let view = gateway.cluster.view(namespace);
    !view.issues.all.is_empty()
        || view.goals().next().is_some()
        || gateway.cluster.directory.approvals.has_any(namespace)
}

/// Returns whether it succeeded.
async fn schedule(gateway: &Gateway, namespace: String) -> bool {
    let scheduled = work::schedule(gateway, &namespace).await;
    gateway.work_queue.issues.add(namespace.clone());
    let Err(error) = scheduled else { return true };
    // A namespace that is being deleted has nothing left to try again for.
    if gateway.cluster.directory.agents.has_any(&namespace) {
        tracing::warn!(
            namespace,
            error = error.message,
            "cannot give out work; trying again"
        );
        gateway.work_queue.issues_changed(&namespace);
    }
    false
}
