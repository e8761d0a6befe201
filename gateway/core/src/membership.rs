//! Keeps track of the leases that this replica holds.

use std::time::Duration;

use cadre_store::{Lease, Store};
use tokio::sync::watch;

#[derive(Default)]
pub struct Membership {
    /// The replica holds agents' connections and accounts under this lease.
    own: watch::Sender<Option<Lease>>,
    /// Only the leader has this lease.
    leadership: watch::Sender<Option<Lease>>,
}

impl Membership {
    pub fn lease(&self) -> Option<Lease> {
        self.own.borrow().clone()
    }

    pub fn set_lease(&self, lease: Option<Lease>) {
        self.own.send_replace(lease);
    }

    pub fn leadership(&self) -> Option<Lease> {
        self.leadership.borrow().clone()
    }

    pub fn set_leadership(&self, lease: Option<Lease>) {
        self.leadership.send_replace(lease);
    }

    pub async fn joined(&self) {
        // The wait cannot fail, because `self` holds the sender.
        let _ = self.own.subscribe().wait_for(Option::is_some).await;
    }

    pub async fn lost(&self, lease: &Lease) {
        let _ = self
            .own
            .subscribe()
            .wait_for(|now| now.as_ref() != Some(lease))
            .await;
    }

    /// Lets other replicas take over at once.
    pub async fn give_up(&self, store: &Store) {
        for lease in [self.leadership(), self.lease()].iter().flatten() {
            // If this fails, the lease runs out by itself.
            let _ = store.renew(lease, Duration::ZERO).await;
        }
    }
}
