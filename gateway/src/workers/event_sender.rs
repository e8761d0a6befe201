//! Sends this replica's events to the others, through PostgreSQL.
//!
//! `NOTIFY` takes a lock on the whole database, so it happens in batches and outside the turn.

use std::{sync::Arc, time::Duration};

use serde_json::json;
use tokio::time::{Instant, sleep, timeout_at};

use crate::{
    Gateway,
    bus::Event,
    supervisor::{Worker, WorkerError},
};

const BATCH: usize = 1000;
const RETRY: Duration = Duration::from_millis(500);
/// An event about spending waits this long for another to go with, since the end of its run is often that near.
const LINGER: Duration = Duration::from_millis(25);

#[derive(Default)]
pub(super) struct EventSender {
    batch: Vec<Event>,
    has_failed: bool,
}

impl Worker<Gateway> for EventSender {
    const NAME: &'static str = "event_sender";

    async fn work(&mut self, gateway: &Arc<Gateway>) -> Result<(), WorkerError> {
        if self.batch.is_empty() {
            return Ok(());
        }
        let encode = |event| json!([gateway.bus.replica, event]).to_string();
        let payloads = Vec::from_iter(self.batch.drain(..).map(encode));
        let sent = gateway.store.notify(&payloads).await;
        self.has_failed = sent.is_err();
        Ok(sent?)
    }

    async fn wait(&mut self, gateway: &Gateway) {
        let mut unsent = gateway.bus.unsent.lock().await;
        if self.has_failed {
            sleep(RETRY).await;
            // One event that makes everyone look again stands for all that have piled up.
            while unsent.try_recv().is_ok() {}
            self.batch.push(Event::Resync);
            return;
        }
        unsent.recv_many(&mut self.batch, BATCH).await;
        let deadline = Instant::now() + LINGER;
        while self
            .batch
            .iter()
            .all(|event| matches!(event, Event::Spent(_)))
            && Instant::now() < deadline
        {
            let _ = timeout_at(deadline, unsent.recv_many(&mut self.batch, BATCH)).await;
        }
    }
}
