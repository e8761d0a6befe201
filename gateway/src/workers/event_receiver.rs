//! Receives the other replicas' events from PostgreSQL.

use std::{sync::Arc, time::Duration};

use cadre_store::Listener;
use tokio::time::sleep;
use uuid::Uuid;

use crate::{
    Gateway,
    bus::Event,
    supervisor::{Worker, WorkerError},
};

const RETRY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct EventReceiver {
    /// This is `None` while there is no connection.
    listener: Option<Listener>,
}

impl Worker<Gateway> for EventReceiver {
    const NAME: &'static str = "event_receiver";

    async fn work(&mut self, gateway: &Arc<Gateway>) -> Result<(), WorkerError> {
        let bus = &gateway.bus;
        let Some(mut listener) = self.listener.take() else {
            self.listener = Some(gateway.store.listen().await?);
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

    async fn wait(&mut self, _: &Gateway) {
        if self.listener.is_none() {
            sleep(RETRY).await;
        }
    }
}
