//! Sends the reports of sub-agents that the end of a run has not sent.

use std::{sync::Arc, time::Duration};

use cadre_core::{
    Core,
    supervisor::{Placement, Registration, Worker, WorkerError},
};
use cadre_services::inbox::Inbox;
use tokio::time::sleep;

const TICK: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Reports;

inventory::submit!(Registration::of::<Reports>());

impl Worker for Reports {
    const NAME: &'static str = "reports";
    const RUNS_ON: Placement = Placement::Leader;

    async fn work(&mut self, core: &Arc<Core>) -> Result<(), WorkerError> {
        let mut result = Ok(());
        for owed in core.store.unreported().await? {
            let tenant = core.store.bind(owed.tenant);
            let sent = Inbox::new(core, &tenant)
                .report(&owed.namespace, owed.message)
                .await;
            // A report that fails holds no other back.
            result = result.and(sent);
        }
        Ok(result?)
    }

    async fn wait(&mut self, _: &Core) {
        sleep(TICK).await;
    }
}
