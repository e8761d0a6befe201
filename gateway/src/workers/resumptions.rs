//! Lets suspended messages go on when their time has come.

use std::{sync::Arc, time::Duration};

use cadre_store::Resumed;
use tokio::time::sleep;

use crate::{
    Gateway,
    bus::{AgentId, Event},
    supervisor::{Worker, WorkerError},
};

const TICK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Resumptions;

impl Worker<Gateway> for Resumptions {
    const NAME: &'static str = "resumptions";

    async fn work(&mut self, gateway: &Arc<Gateway>) -> Result<(), WorkerError> {
        let resumed = gateway.store.resume_due().await;
        // After an error the commit may have gone through, and nothing says for whom.
        let resumed = resumed.inspect_err(|_| gateway.bus.publish(Event::Resync))?;
        for Resumed { namespace, agent } in resumed {
            gateway.bus.publish(Event::Work(AgentId {
                namespace,
                name: agent,
            }));
        }
        Ok(())
    }

    async fn wait(&mut self, _: &Gateway) {
        sleep(TICK).await;
    }
}
