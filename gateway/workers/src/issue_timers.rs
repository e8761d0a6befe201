//! Has the scheduler look at companies for what time alone changes.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use cadre_core::{
    Core,
    due_issues::Selection,
    supervisor::{Placement, Registration, Worker, WorkerError},
};
use tokio::time::sleep;

/// An Issue's alarm is this exact.
const TICK: Duration = Duration::from_secs(5);
/// All of a company's Issues are looked at once in this many ticks, which is five minutes.
const TICKS_A_SWEEP: u32 = 60;

#[derive(Default)]
struct IssueTimers {
    ticks: u32,
}

inventory::submit!(Registration::of::<IssueTimers>());

impl Worker for IssueTimers {
    const NAME: &'static str = "issue_timers";
    const RUNS_ON: Placement = Placement::Leader;

    async fn work(&mut self, core: &Arc<Core>) -> Result<(), WorkerError> {
        let queues = &core.work_queue;
        for (namespace, name) in queues.issue_alarms.take_due(Instant::now()) {
            queues.scheduling.add(&namespace, Selection::named([name]));
        }
        self.ticks = (self.ticks + 1) % TICKS_A_SWEEP;
        if self.ticks == 0 {
            for namespace in core.cluster.directory.issues.namespaces() {
                queues.work_may_be_due(&namespace);
            }
        }
        Ok(())
    }

    async fn wait(&mut self, _: &Core) {
        sleep(TICK).await;
    }
}
