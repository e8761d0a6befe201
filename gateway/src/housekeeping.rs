//! This replica's leases, and clearing up after replicas that lost theirs.

use std::{sync::Arc, time::Duration};

use cadre_store::{Error, Lease, Store};
use chrono::NaiveDate;
use tokio::{sync::watch, task::JoinSet};

use crate::{
    Gateway,
    bus::{AgentId, News},
    host, publisher,
};

/// A replica that has been silent this long is taken for dead.
const TERM: Duration = Duration::from_secs(10);
const BEAT: Duration = Duration::from_secs(2);
const SWEEP: Duration = Duration::from_secs(60);
const REPLICA: &str = "replica/";

/// The lease under which this replica holds agents' connections.
#[derive(Default)]
pub(crate) struct Membership(watch::Sender<Option<Lease>>);

impl Membership {
    pub(crate) fn lease(&self) -> Option<Lease> {
        self.0.borrow().clone()
    }

    pub(crate) async fn joined(&self) {
        // The sender is `self`.
        let _ = self.0.subscribe().wait_for(Option::is_some).await;
    }

    pub(crate) async fn lost(&self, lease: &Lease) {
        let _ = self.0.subscribe().wait_for(|now| now.as_ref() != Some(lease)).await;
    }
}

/// Waits for a database that is still starting, since nothing orders the pods of a release.
pub(crate) async fn migrate(store: &Store) -> Result<(), Error> {
    loop {
        match store.migrate().await {
            Err(error) if error.is_outage() => tracing::warn!(%error, "waiting for the database"),
            other => return other,
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Runs until the gateway has stopped, then gives the leases up.
pub(crate) async fn run(gateway: Arc<Gateway>) {
    let mut keeper = Keeper { gateway: &gateway, publishing: None, publisher: JoinSet::new(), today: None };
    while !gateway.stopped.is_cancelled() {
        if let Err(error) = keeper.beat().await {
            tracing::warn!(%error, "cannot keep this replica's leases");
        }
        gateway.stopped.run_until_cancelled(tokio::time::sleep(BEAT)).await;
    }
    for lease in [keeper.publishing, gateway.membership.lease()].iter().flatten() {
        // Failing that, it runs out.
        let _ = gateway.store.renew(lease, Duration::ZERO).await;
    }
}

async fn sweep(gateway: Arc<Gateway>) {
    let Gateway { store, cluster, metrics, .. } = &*gateway;
    let once = || async {
        let unbound = store.holdings().await?.iter().filter(|holding| !host::is_bound(&gateway, holding)).count();
        metrics.unbound_tenants.set(unbound as i64);
        store.sweep_traffic().await?;
        store.sweep_console().await?;
        match cluster.directory.gateway().and_then(|gateway| gateway.spec.retention_days) {
            Some(days) => store.retain(days).await,
            None => Ok(()),
        }
    };
    loop {
        if let Err(error) = once().await {
            tracing::warn!(%error, "cannot clear out old rows");
        }
        tokio::time::sleep(SWEEP).await;
    }
}

struct Keeper<'a> {
    gateway: &'a Arc<Gateway>,
    publishing: Option<Lease>,
    publisher: JoinSet<()>,
    today: Option<NaiveDate>,
}

impl Keeper<'_> {
    async fn hold(&self, name: &str, held: Option<Lease>) -> Result<Option<Lease>, Error> {
        let store = &self.gateway.store;
        match held {
            Some(lease) if store.renew(&lease, TERM).await? => Ok(Some(lease)),
            _ => store.acquire(name, &self.gateway.options.identity, TERM).await,
        }
    }

    async fn beat(&mut self) -> Result<(), Error> {
        let Gateway { membership, store, bus, options, .. } = &**self.gateway;
        let lease = self.hold(&format!("{REPLICA}{}", options.identity), membership.lease()).await?;
        // Its former self may have died between a commit and the news of it.
        let mut news_lost = lease != membership.lease();
        membership.0.send_replace(lease);

        let publishing = self.hold("publisher", self.publishing.clone()).await?;
        if publishing != self.publishing {
            self.publisher.shutdown().await;
            self.gateway.metrics.unbound_tenants.set(0);
            if publishing.is_some() {
                tracing::info!("publishing status");
                self.publisher.spawn(publisher::run(self.gateway.clone()));
                self.publisher.spawn(sweep(self.gateway.clone()));
            }
            self.publishing = publishing;
        }
        if self.publishing.is_some() {
            for (namespace, link) in store.orphans().await? {
                let agent = AgentId { namespace, name: link.agent().into() };
                bus.settled(&agent, &link.disconnect().await?);
                bus.publish(News::Linked(agent));
            }
            store.expire_calls().await?.into_iter().for_each(|namespace| bus.publish(News::Spent(namespace)));
            news_lost |= store.forget_expired(REPLICA).await?;
            // Budgets begin new periods, which resumes the agents that they paused.
            let today = Some(store.today().await?);
            news_lost |= std::mem::replace(&mut self.today, today) != today;
        }
        if news_lost {
            bus.publish(News::Resync);
        }
        Ok(())
    }
}
