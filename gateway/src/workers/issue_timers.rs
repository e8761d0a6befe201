//! Has the scheduler look at companies for what time alone changes.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use super::heartbeats::has_timers;
use crate::{
    Gateway,
    supervisor::{Worker, WorkerError},
};

/// Heartbeat timers are this exact.
const TICK: Duration = Duration::from_secs(5);
/// A company with no timers is looked at once in this many ticks, which is an hour.
const TICKS_A_SWEEP: u32 = 720;

#[derive(Default)]
pub(super) struct IssueTimers {
    ticks: u32,
}

impl Worker<Gateway> for IssueTimers {
    const NAME: &'static str = "issue_timers";

    async fn work(&mut self, gateway: &Arc<Gateway>) -> Result<(), WorkerError> {
        self.ticks = (self.ticks + 1) % TICKS_A_SWEEP;
        for namespace in gateway.cluster.directory.issues.namespaces() {
            if self.ticks == 0 || has_timers(&gateway.cluster.view(&namespace)) {
                gateway.work_queue.work_may_be_due(&namespace);
            }
        }
        Ok(())
    }

    async fn wait(&mut self, _: &Gateway) {
        sleep(TICK).await;
    }
}
