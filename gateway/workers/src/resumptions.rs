//! Lets suspended messages go on when their time has come.

use std::{sync::Arc, time::Duration};

use cadre_core::{
    Core,
    bus::{AgentId, Event},
    supervisor::{Placement, Registration, Worker, WorkerError},
};
use cadre_store::Resumed;
use tokio::time::sleep;

const TICK: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Resumptions;

inventory::submit!(Registration::of::<Resumptions>());

impl Worker for Resumptions {
    const NAME: &'static str = "resumptions";
    const RUNS_ON: Placement = Placement::Leader;

    async fn work(&mut self, core: &Arc<Core>) -> Result<(), WorkerError> {
        let resumed = core.store.resume_due().await;
        // After an error the commit may have gone through, and nothing says for whom.
        let resumed = resumed.inspect_err(|_| core.bus.publish(Event::Resync))?;
        for Resumed { namespace, agent } in resumed {
            core.bus.publish(Event::Work(AgentId {
                namespace,
                name: agent,
            }));
        }
        Ok(())
    }

    async fn wait(&mut self, _: &Core) {
        sleep(TICK).await;
    }
}
