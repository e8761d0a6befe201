//! Clears up after replicas that have lost their lease, and notices a new day.

use std::{sync::Arc, time::Duration};

use chrono::NaiveDate;
use tokio::time::sleep;

use super::leases::REPLICA_PREFIX;
use crate::{
    Gateway,
    bus::{AgentId, News},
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
        for (namespace, link) in store.orphans().await? {
            let agent = AgentId {
                namespace,
                name: link.agent().into(),
            };
            let ended = link.disconnect().await?;
            bus.settled(&agent, &ended);
            bus.publish(News::Linked(agent));
        }
        for namespace in store.expire_calls().await? {
            bus.publish(News::Spent(namespace));
        }
        // A replica may have died between a commit and its event.
        if store.forget_expired(REPLICA_PREFIX).await? {
            bus.publish(News::Resync);
        }
        // Budgets begin new periods, which resumes the agents that they paused.
        let today = store.today().await?;
        if self.today.replace(today) != Some(today) {
            bus.publish(News::Resync);
        }
        Ok(())
    }

    async fn wait(&mut self, _: &Gateway) {
        sleep(TICK).await;
    }
}
