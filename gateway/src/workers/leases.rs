//! Renews this replica's leases, and runs the leader's workers while it leads.

use std::{sync::Arc, time::Duration};

use cadre_store::Lease;
use tokio::time::sleep;

use crate::{
    Gateway,
    bus::Event,
    supervisor::{Supervisor, Worker, WorkerError},
};

/// A replica that has been silent this long is taken for dead.
const TERM: Duration = Duration::from_secs(10);
const RENEWAL: Duration = Duration::from_secs(2);
const LEADER_LEASE: &str = "publisher";
/// Each replica's own lease has this before its identity.
pub(super) const REPLICA_PREFIX: &str = "replica/";

#[derive(Default)]
pub(super) struct Leases {
    leading: Option<Leading>,
}

struct Leading {
    lease: Lease,
    workers: Supervisor<Gateway>,
}

impl Worker<Gateway> for Leases {
    const NAME: &'static str = "leases";

    async fn work(&mut self, gateway: &Arc<Gateway>) -> Result<(), WorkerError> {
        let membership = &gateway.membership;
        let own_name = format!("{REPLICA_PREFIX}{}", gateway.options.identity);
        let own = hold(gateway, &own_name, membership.lease()).await?;
        if own != membership.lease() {
            membership.set_lease(own);
            // An earlier process of this name may have died between a commit and its event.
            gateway.bus.publish(Event::Resync);
        }
        let leadership = hold(gateway, LEADER_LEASE, membership.leadership()).await?;
        membership.set_leadership(leadership.clone());
        self.follow(gateway, leadership).await;
        Ok(())
    }

    async fn wait(&mut self, _: &Gateway) {
        sleep(RENEWAL).await;
    }
}

impl Leases {
    async fn follow(&mut self, gateway: &Arc<Gateway>, leadership: Option<Lease>) {
        if let Some(deposed) = self
            .leading
            .take_if(|leading| Some(&leading.lease) != leadership.as_ref())
        {
            deposed.workers.stop().await;
            gateway.metrics.unbound_tenants.set(0);
        }
        if let (Some(lease), None) = (leadership, &self.leading) {
            tracing::info!("publishing status");
            gateway.work_queue.all_changed();
            let workers = super::on_the_leader(gateway);
            self.leading = Some(Leading { lease, workers });
        }
    }
}

/// Renews the lease that is held, or else tries to take it.
async fn hold(
    gateway: &Gateway,
    name: &str,
    held: Option<Lease>,
) -> cadre_store::Result<Option<Lease>> {
    let store = &gateway.store;
    match held {
        Some(lease) if store.renew(&lease, TERM).await? => Ok(Some(lease)),
        _ => store.acquire(name, &gateway.options.identity, TERM).await,
    }
}
