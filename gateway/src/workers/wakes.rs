//! Wakes the sleeping agents that have work. This is apart from `agent_status`, so that no wake waits in its queue.

use std::sync::Arc;

use futures::{StreamExt, stream};

use super::agent_status::{Urgency, publish, published};
use crate::{
    Gateway,
    bus::AgentId,
    supervisor::{Worker, WorkerError},
};

const AT_ONCE: usize = 16;

#[derive(Default)]
pub(super) struct Wakes;

impl Worker<Gateway> for Wakes {
    const NAME: &'static str = "wakes";

    async fn work(&mut self, gateway: &Arc<Gateway>) -> Result<(), WorkerError> {
        let wake = |agent: AgentId| async move {
            let is_asleep = published(gateway, &agent).is_some_and(|runtime| !runtime.wants_to_run);
            if is_asleep {
                publish(gateway, &agent.namespace, vec![agent.name], Urgency::Wake).await;
            }
        };
        stream::iter(gateway.work_queue.wakes.take())
            .for_each_concurrent(AT_ONCE, wake)
            .await;
        Ok(())
    }

    async fn wait(&mut self, gateway: &Gateway) {
        gateway.work_queue.wakes.added().await;
    }
}
