//! Clears up after replicas that have lost their lease, and notices a new day.

use std::{sync::Arc, time::Duration};

use chrono::NaiveDate;
use tokio::time::sleep;

use super::leases::REPLICA_PREFIX;
use crate::{
    Gateway,
    bus::{AgentId, Event},
    supervisor::{Worker, WorkerError},
};

const TICK: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Recovery {
    today: Option<NaiveDate>,
}

impl Worker<Gateway> for Recovery {
    const NAME: &'static str = "recovery";

    async fn work(&mut self, gateway: &Arc<Gateway>) -> Result<(), WorkerError> {
        let Gateway { store, bus, .. } = &**gateway;
        for (namespace, agent_lease) in store.orphans().await? {
            let agent = AgentId {
                namespace,
                name: agent_lease.agent().into(),
            };
            let ended = agent_lease.disconnect().await?;
            bus.settled(&agent, &ended);
            bus.publish(Event::Linked(agent));
        }
        for namespace in store.expire_calls().await? {
            bus.publish(Event::Spent(namespace));
        }
        // A replica may have died between a commit and its event.
        if store.forget_expired(REPLICA_PREFIX).await? {
            bus.publish(Event::Resync);
        }
        // Budgets begin new periods, which resumes the agents that they paused.
        let today = store.today().await?;
        if self.today.replace(today) != Some(today) {
            bus.publish(Event::Resync);
        }
        Ok(())
    }

    async fn wait(&mut self, _: &Gateway) {
        sleep(TICK).await;
    }
}
