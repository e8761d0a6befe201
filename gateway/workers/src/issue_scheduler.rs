//! Gives out the turns on Issues that are due. This is apart from `issue_status`, so that no turn
//! waits for a write.

use std::{collections::HashSet, sync::Arc};

use cadre_core::{
    Core,
    supervisor::{Placement, Registration, Worker, WorkerError},
};
use cadre_services::work;
use futures::{StreamExt, stream};
use tokio::time::sleep;

use crate::RETRY;

const COMPANIES_AT_ONCE: usize = 4;

#[derive(Default)]
struct IssueScheduler {
    has_failed: bool,
}

inventory::submit!(Registration::of::<IssueScheduler>());

impl Worker for IssueScheduler {
    const NAME: &'static str = "issue_scheduler";
    const RUNS_ON: Placement = Placement::Leader;

    async fn work(&mut self, core: &Arc<Core>) -> Result<(), WorkerError> {
        let due = core.work_queue.scheduling.take().into_iter();
        let due = due.filter(|due| due.has_issue_changed || may_have_work(core, &due.namespace));
        let namespaces: HashSet<String> = due.map(|due| due.namespace).collect();
        let rounds = stream::iter(namespaces).map(|namespace| schedule(core, namespace));
        let succeeded: Vec<bool> = rounds.buffer_unordered(COMPANIES_AT_ONCE).collect().await;
        self.has_failed = succeeded.contains(&false);
        Ok(())
    }

    async fn wait(&mut self, core: &Core) {
        if self.has_failed {
            sleep(RETRY).await;
        }
        core.work_queue.scheduling.added().await;
    }
}

fn may_have_work(core: &Core, namespace: &str) -> bool {
    let view = core.cluster.view(namespace);
    !view.issues.all.is_empty()
        || view.goals().next().is_some()
        || core.cluster.directory.approvals.has_any(namespace)
}

/// Returns whether it succeeded.
async fn schedule(core: &Core, namespace: String) -> bool {
    let scheduled = work::schedule(core, &namespace).await;
    core.work_queue.issues.add(namespace.clone());
    let Err(error) = scheduled else { return true };
    // A namespace that is being deleted has nothing left to try again for.
    if core.cluster.directory.agents.has_any(&namespace) {
        tracing::warn!(
            namespace,
            error = error.message,
            "cannot give out work; trying again"
        );
        core.work_queue.issues_changed(&namespace);
    }
    false
}
