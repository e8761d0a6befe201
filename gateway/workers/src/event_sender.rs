//! Sends this replica's events to the others, through PostgreSQL.
//!
//! `NOTIFY` takes a lock on the whole database, so it happens in batches and outside the turn.

use std::{sync::Arc, time::Duration};

use cadre_core::{
    Core,
    bus::{Event, Unsent},
    supervisor::{Placement, Registration, Worker, WorkerError},
};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout_at};

const BATCH: usize = 1000;
const RETRY: Duration = Duration::from_millis(500);
/// An event that is not urgent waits this long for others to go with.
const LINGER: Duration = Duration::from_millis(25);

#[derive(Default)]
struct EventSender {
    batch: Vec<Unsent>,
    has_failed: bool,
}

inventory::submit!(Registration::of::<EventSender>());

impl Worker for EventSender {
    const NAME: &'static str = "event_sender";
    const RUNS_ON: Placement = Placement::EveryReplica;

    async fn work(&mut self, core: &Arc<Core>) -> Result<(), WorkerError> {
        if self.batch.is_empty() {
            return Ok(());
        }
        let encode = |unsent: Unsent| json!([core.bus.replica, unsent.event]).to_string();
        let payloads = Vec::from_iter(self.batch.drain(..).map(encode));
        let sent = core.store.notify(&payloads).await;
        self.has_failed = sent.is_err();
        Ok(sent?)
    }

    async fn wait(&mut self, core: &Core) {
        let mut unsent = core.bus.unsent.lock().await;
        if self.has_failed {
            sleep(RETRY).await;
            // One event that makes everyone look again stands for all that have piled up.
            while unsent.try_recv().is_ok() {}
            self.batch.push(Unsent {
                event: Event::Resync,
                is_urgent: true,
            });
            return;
        }
        unsent.recv_many(&mut self.batch, BATCH).await;
        let deadline = Instant::now() + LINGER;
        while !self.batch.iter().any(|unsent| unsent.is_urgent) && Instant::now() < deadline {
            let _ = timeout_at(deadline, unsent.recv_many(&mut self.batch, BATCH)).await;
        }
    }
}
