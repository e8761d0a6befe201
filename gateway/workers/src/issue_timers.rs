//! Has the scheduler look at companies for what time alone changes.

use std::{sync::Arc, time::Duration};

use cadre_core::{
    Core,
    supervisor::{Placement, Registration, Worker, WorkerError},
};
use tokio::time::sleep;

use crate::heartbeats::has_timers;

/// Heartbeat timers are this exact.
const TICK: Duration = Duration::from_secs(5);
/// A company with no timers is looked at once in this many ticks, which is an hour.
const TICKS_A_SWEEP: u32 = 720;

#[derive(Default)]
struct IssueTimers {
    ticks: u32,
}

inventory::submit!(Registration::of::<IssueTimers>());

impl Worker for IssueTimers {
    const NAME: &'static str = "issue_timers";
    const RUNS_ON: Placement = Placement::Leader;

    async fn work(&mut self, core: &Arc<Core>) -> Result<(), WorkerError> {
        self.ticks = (self.ticks + 1) % TICKS_A_SWEEP;
        for namespace in core.cluster.directory.issues.namespaces() {
            if self.ticks == 0 || has_timers(&core.cluster.view(&namespace)) {
                core.work_queue.work_may_be_due(&namespace);
            }
        }
        Ok(())
    }

    async fn wait(&mut self, _: &Core) {
        sleep(TICK).await;
    }
}
