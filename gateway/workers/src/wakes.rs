//! Wakes the sleeping agents that have work. This is apart from `agent_status`, so that no wake
//! waits in its queue.

use std::sync::Arc;

use cadre_core::{
    Core,
    bus::AgentId,
    supervisor::{Placement, Registration, Worker, WorkerError},
};
use futures::{StreamExt, stream};

use crate::agent_status::{Urgency, publish, published};

const AT_ONCE: usize = 16;

#[derive(Default)]
struct Wakes;

inventory::submit!(Registration::of::<Wakes>());

impl Worker for Wakes {
    const NAME: &'static str = "wakes";
    const RUNS_ON: Placement = Placement::Leader;

    async fn work(&mut self, core: &Arc<Core>) -> Result<(), WorkerError> {
        let wake = |agent: AgentId| async move {
            let is_asleep = published(core, &agent).is_some_and(|runtime| !runtime.wants_to_run);
            if is_asleep {
                publish(core, &agent.namespace, vec![agent.name], Urgency::Wake).await;
            }
        };
        stream::iter(core.work_queue.wakes.take())
            .for_each_concurrent(AT_ONCE, wake)
            .await;
        Ok(())
    }

    async fn wait(&mut self, core: &Core) {
        core.work_queue.wakes.added().await;
    }
}
