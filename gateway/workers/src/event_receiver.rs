//! Receives the other replicas' events from PostgreSQL.

use std::{sync::Arc, time::Duration};

use cadre_core::{
    Core,
    bus::Event,
    supervisor::{Placement, Registration, Worker, WorkerError},
};
use cadre_store::Listener;
use tokio::time::sleep;
use uuid::Uuid;

const RETRY: Duration = Duration::from_millis(500);

#[derive(Default)]
struct EventReceiver {
    /// This is `None` while there is no connection.
    listener: Option<Listener>,
}

inventory::submit!(Registration::of::<EventReceiver>());

impl Worker for EventReceiver {
    const NAME: &'static str = "event_receiver";
    const RUNS_ON: Placement = Placement::EveryReplica;

    async fn work(&mut self, core: &Arc<Core>) -> Result<(), WorkerError> {
        let bus = &core.bus;
        let Some(mut listener) = self.listener.take() else {
            self.listener = Some(core.store.listen().await?);
            // Events may have been missed until now.
            bus.deliver(Event::Resync);
            return Ok(());
        };
        let Some(payload) = listener.next().await? else {
            return Ok(());
        };
        self.listener = Some(listener);
        // An event that cannot be read is from a later release.
        if let Ok((sender, event)) = serde_json::from_str::<(Uuid, Event)>(&payload)
            && sender != bus.replica
        {
            bus.deliver(event);
        }
        Ok(())
    }

    async fn wait(&mut self, _: &Core) {
        if self.listener.is_none() {
            sleep(RETRY).await;
        }
    }
}
