//! Tells this replica's connections, callers and workers of changes to resources.

use std::sync::Arc;

use cadre_watch::{Edit, Kind};

use crate::{
    Gateway,
    bus::AgentId,
    supervisor::{Worker, WorkerError},
};

#[derive(Default)]
pub(super) struct Edits {
    next: Option<Edit>,
}

impl Worker<Gateway> for Edits {
    const NAME: &'static str = "edits";

    async fn work(&mut self, gateway: &Arc<Gateway>) -> Result<(), WorkerError> {
        if let Some(edit) = self.next.take() {
            announce(gateway, edit);
        }
        Ok(())
    }

    async fn wait(&mut self, gateway: &Gateway) {
        self.next = gateway.cluster.edits.lock().await.recv().await;
        if self.next.is_none() {
            // The watches end only with the process.
            std::future::pending().await
        }
    }
}

fn announce(
    gateway: &Gateway,
    Edit {
        kind,
        namespace,
        name,
        changes_view,
    }: Edit,
) {
    gateway.bus.watchers.send(&namespace, ());
    if kind == Kind::Issue {
        gateway.work_queue.issues_changed(&namespace);
        return;
    }
    if kind == Kind::Channel && changes_view {
        gateway.bus.accounts.notify_one();
    }
    let agent = (kind == Kind::Agent).then(|| AgentId {
        namespace: namespace.clone(),
        name,
    });
    if changes_view
        || agent
            .as_ref()
            .is_some_and(|agent| gateway.cluster.can_start(agent).is_err())
    {
        gateway.bus.companies.send(&namespace, ());
    }
    if changes_view {
        gateway.work_queue.company_changed(&namespace);
        gateway.work_queue.work_may_be_due(&namespace);
    }
    if matches!(kind, Kind::Approval | Kind::Budget) {
        gateway.work_queue.spent(&namespace);
    }
    if let Some(agent) = agent {
        gateway.work_queue.changed(agent);
    }
}
