//! Deletes old rows, and counts the tenants whose namespace is gone.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use crate::{
    Gateway, host,
    supervisor::{Worker, WorkerError},
};

const TICK: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Retention;

impl Worker<Gateway> for Retention {
    const NAME: &'static str = "retention";

    async fn work(&mut self, gateway: &Arc<Gateway>) -> Result<(), WorkerError> {
        let store = &gateway.store;
        let tenants = store.tenant_summaries().await?;
        let unbound = tenants
            .iter()
            .filter(|tenant| !host::is_bound(gateway, tenant));
        gateway.metrics.unbound_tenants.set(unbound.count() as i64);

        store.sweep_traffic().await?;
        store.sweep_console().await?;
        let installation = gateway.cluster.directory.gateway();
        if let Some(days) = installation.and_then(|installation| installation.spec.retention_days) {
            store.retain(days).await?;
        }
        Ok(())
    }

    async fn wait(&mut self, _: &Gateway) {
        sleep(TICK).await;
    }
}
