//! Sends the reports of sub-agents that the end of a run has not sent.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use crate::{
    Gateway,
    supervisor::{Worker, WorkerError},
};

const TICK: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Reports;

impl Worker<Gateway> for Reports {
    const NAME: &'static str = "reports";

    async fn work(&mut self, gateway: &Arc<Gateway>) -> Result<(), WorkerError> {
        let mut result = Ok(());
        for owed in gateway.store.unreported().await? {
            let tenant = gateway.store.bind(owed.tenant);
            let sent = gateway
                .inbox(&tenant)
                .report(&owed.namespace, owed.message)
                .await;
            // A report that fails holds no other back.
            result = result.and(sent);
        }
        Ok(result?)
    }

    async fn wait(&mut self, _: &Gateway) {
        sleep(TICK).await;
    }
}
