//! Gives out the turns on Issues that are due. This is apart from `issue_status`, so that no turn
//! waits for a write.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use cadre_core::{
    Core,
    due_issues::Selection,
    supervisor::{Placement, Registration, Worker, WorkerError},
};
use cadre_services::work::{self, Leftovers};
use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::time::sleep;

use crate::RETRY;

const COMPANIES_AT_ONCE: usize = 4;

/// A company has one round at a time, and a long one holds up no other company's.
#[derive(Default)]
struct IssueScheduler {
    rounds: FuturesUnordered<BoxFuture<'static, (String, Leftovers)>>,
    /// These namespaces have a round in progress.
    busy: HashSet<String>,
    /// The key is a namespace.
    leftovers: HashMap<String, Leftovers>,
}

inventory::submit!(Registration::of::<IssueScheduler>());

impl Worker for IssueScheduler {
    const NAME: &'static str = "issue_scheduler";
    const RUNS_ON: Placement = Placement::Leader;

    async fn work(&mut self, core: &Arc<Core>) -> Result<(), WorkerError> {
        let queue = &core.work_queue.scheduling;
        while self.busy.len() < COMPANIES_AT_ONCE
            && let Some((namespace, due)) = queue.take_next(|it| self.busy.contains(it))
        {
            let leftovers = self.leftovers.remove(&namespace).unwrap_or_default();
            // An Issue that is named may have been the last one, and be deleted.
            if due.has_named_any || may_have_work(core, &namespace) {
                self.busy.insert(namespace.clone());
                let round = schedule(core.clone(), namespace, due, leftovers);
                self.rounds.push(round.boxed());
            }
        }
        Ok(())
    }

    async fn wait(&mut self, core: &Core) {
        tokio::select! {
            () = core.work_queue.scheduling.added() => (),
            Some((namespace, leftovers)) = self.rounds.next() => {
                self.busy.remove(&namespace);
                if !leftovers.is_empty() {
                    self.leftovers.insert(namespace, leftovers);
                }
            }
        }
    }
}

fn may_have_work(core: &Core, namespace: &str) -> bool {
    let view = core.cluster.view(namespace);
    !view.issues.all.is_empty()
        || view.goals().next().is_some()
        || core.cluster.directory.approvals.has_any(namespace)
}

async fn schedule(
    core: Arc<Core>,
    namespace: String,
    due: Selection,
    mut leftovers: Leftovers,
) -> (String, Leftovers) {
    let has_named_any = due.has_named_any;
    let scheduled = work::schedule(&core, &namespace, due, &mut leftovers).await;
    // A namespace that is being deleted has nothing left to try again for.
    if let Err(error) = scheduled
        && core
            .cluster
            .directory
            .namespaces
            .get("", &namespace)
            .is_some()
    {
        let error = error.message;
        tracing::warn!(namespace, error, "cannot give out work; trying again");
        sleep(RETRY).await;
        let again = Selection {
            has_named_any,
            ..Selection::all()
        };
        core.work_queue.scheduling.add(&namespace, again);
    }
    (namespace, leftovers)
}
