//! Clears up after replicas that have lost their lease, and notices a new day.

use std::{sync::Arc, time::Duration};

use cadre_core::{
    Core,
    bus::{AgentId, Event},
    supervisor::{Placement, Registration, Worker, WorkerError},
};
use chrono::NaiveDate;
use tokio::time::sleep;

use crate::leases::REPLICA_PREFIX;

const TICK: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Recovery {
    today: Option<NaiveDate>,
}

inventory::submit!(Registration::of::<Recovery>());

impl Worker for Recovery {
    const NAME: &'static str = "recovery";
    const RUNS_ON: Placement = Placement::Leader;

    async fn work(&mut self, core: &Arc<Core>) -> Result<(), WorkerError> {
        let Core { store, bus, .. } = &**core;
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

    async fn wait(&mut self, _: &Core) {
        sleep(TICK).await;
    }
}
