//! Keeps background loops running.
//!
//! Each worker has a task of its own. One that panics is counted and started afresh. One that keeps
//! panicking stops the process, so that another replica takes its leases.

use std::{
    collections::VecDeque, error::Error, panic::AssertUnwindSafe, sync::Arc, time::Duration,
};

use chrono::Utc;
use futures::FutureExt;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep},
};
use tracing::Instrument;

use crate::{Core, bus::Event};

/// This many panics of one worker within [`PANIC_WINDOW`] stop the process.
const MAX_PANICS: usize = 5;
const PANIC_WINDOW: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(50);

pub type WorkerError = Box<dyn Error + Send + Sync>;

/// A worker is a background loop, which calls `work` and `wait` in turn. `C` is what it works with.
///
/// A worker may be stopped at any `await`, and then begins again from its `Default`. So it must
/// derive its work from stored state, and doing a round twice must be harmless.
pub trait Worker<C = Core>: Default + Send + 'static {
    /// This names the worker in logs and metrics.
    const NAME: &'static str;
    const RUNS_ON: Placement;

    /// Does one round. An error is logged, and the next round comes as usual.
    fn work(&mut self, context: &Arc<C>) -> impl Future<Output = Result<(), WorkerError>> + Send;

    /// Returns when the next round is due.
    fn wait(&mut self, context: &C) -> impl Future<Output = ()> + Send;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    EveryReplica,
    /// One replica at a time leads. A deposed leader's workers may overlap with the next one's.
    Leader,
}

/// A worker's file submits this to `inventory`, which is all that it takes to have it run.
pub struct Registration {
    placement: Placement,
    start: fn(&mut Supervisor<Core>),
}

inventory::collect!(Registration);

impl Registration {
    pub const fn of<W: Worker>() -> Self {
        Self {
            placement: W::RUNS_ON,
            start: Supervisor::start::<W>,
        }
    }
}

/// Starts every worker that is registered for this placement.
pub fn start_all(core: &Arc<Core>, placement: Placement) -> Supervisor<Core> {
    let mut supervisor = Supervisor::new(core);
    for worker in inventory::iter::<Registration> {
        if worker.placement == placement {
            (worker.start)(&mut supervisor);
        }
    }
    supervisor
}

impl Context for Core {
    fn health(&self) -> &Health {
        &self.health
    }

    fn after_panic(&self) {
        self.bus.publish(Event::Resync);
    }
}

/// Workers are given a context. It is a trait so that tests need no cluster.
pub trait Context: Send + Sync + 'static {
    fn health(&self) -> &Health;

    /// A worker has panicked, and may have dropped events that it had taken.
    fn after_panic(&self);
}

type ByWorker<M> = Family<[(&'static str, &'static str); 1], M>;

/// This records how the workers of this process are doing.
#[derive(Default)]
pub struct Health {
    panics: ByWorker<Counter>,
    last_success: ByWorker<Gauge>,
    broken: watch::Sender<Option<&'static str>>,
}

impl Health {
    pub fn register(registry: &mut Registry) -> Self {
        let health = Self::default();
        registry.register(
            "worker_panics",
            "Panics of background workers",
            health.panics.clone(),
        );
        registry.register(
            "worker_last_success_seconds",
            "The Unix time at which a background worker last finished a round",
            health.last_success.clone(),
        );
        health
    }

    /// Returns the name of a worker once it has been given up on.
    pub async fn broken_worker(&self) -> &'static str {
        let mut broken = self.broken.subscribe();
        // The wait cannot fail, because `self` holds the sender.
        let name = broken
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|name| *name);
        name.unwrap_or_default()
    }
}

/// A supervisor runs some workers. They stop when it is dropped.
pub struct Supervisor<C> {
    context: Arc<C>,
    tasks: JoinSet<()>,
}

impl<C: Context> Supervisor<C> {
    pub fn new(context: &Arc<C>) -> Self {
        Self {
            context: context.clone(),
            tasks: JoinSet::new(),
        }
    }

    pub fn start<W: Worker<C>>(&mut self) {
        let span = tracing::info_span!("worker", worker = W::NAME);
        self.tasks
            .spawn(keep_running::<C, W>(self.context.clone()).instrument(span));
    }

    /// Returns once every worker has stopped.
    pub async fn stop(mut self) {
        self.tasks.shutdown().await;
    }
}

async fn keep_running<C: Context, W: Worker<C>>(context: Arc<C>) {
    let health = context.health();
    let panic_count = health.panics.get_or_create(&[("worker", W::NAME)]).clone();
    let mut recent_panics = VecDeque::new();
    loop {
        // The rounds end only by a panic, which the panic hook has printed.
        let _ = AssertUnwindSafe(rounds::<C, W>(&context))
            .catch_unwind()
            .await;
        panic_count.inc();
        recent_panics.retain(|time: &Instant| time.elapsed() < PANIC_WINDOW);
        recent_panics.push_back(Instant::now());
        if recent_panics.len() >= MAX_PANICS {
            tracing::error!("a worker keeps panicking; stopping this replica");
            health.broken.send_replace(Some(W::NAME));
            return;
        }
        tracing::error!("a worker panicked; starting it again");
        sleep(FIRST_PAUSE * (1 << recent_panics.len())).await;
        context.after_panic();
    }
}

async fn rounds<C: Context, W: Worker<C>>(context: &Arc<C>) {
    let last_success = context
        .health()
        .last_success
        .get_or_create(&[("worker", W::NAME)])
        .clone();
    let mut worker = W::default();
    loop {
        match worker.work(context).await {
            Ok(()) => {
                last_success.set(Utc::now().timestamp());
            }
            Err(error) => tracing::warn!(%error, "a round failed; trying again"),
        }
        worker.wait(context).await;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    use super::*;

    #[derive(Default)]
    struct Counts {
        health: Health,
        /// The flaky worker panics in this many of its first rounds.
        panics: u32,
        flaky_rounds: AtomicU32,
        failed_rounds: AtomicU32,
        recoveries: AtomicU32,
    }

    impl Context for Counts {
        fn health(&self) -> &Health {
            &self.health
        }

        fn after_panic(&self) {
            self.recoveries.fetch_add(1, Relaxed);
        }
    }

    #[derive(Default)]
    struct Flaky;

    impl Worker<Counts> for Flaky {
        const NAME: &'static str = "flaky";
        const RUNS_ON: Placement = Placement::Leader;

        async fn work(&mut self, counts: &Arc<Counts>) -> Result<(), WorkerError> {
            let round = counts.flaky_rounds.fetch_add(1, Relaxed) + 1;
            assert!(round > counts.panics, "this panic is meant");
            Ok(())
        }

        async fn wait(&mut self, _: &Counts) {
            sleep(Duration::from_millis(1)).await;
        }
    }

    #[derive(Default)]
    struct Failing;

    impl Worker<Counts> for Failing {
        const NAME: &'static str = "failing";
        const RUNS_ON: Placement = Placement::Leader;

        async fn work(&mut self, counts: &Arc<Counts>) -> Result<(), WorkerError> {
            counts.failed_rounds.fetch_add(1, Relaxed);
            Err("the database is away".into())
        }

        async fn wait(&mut self, _: &Counts) {
            sleep(Duration::from_millis(1)).await;
        }
    }

    fn supervise(panics: u32) -> (Arc<Counts>, Supervisor<Counts>) {
        let counts = Arc::new(Counts {
            panics,
            ..Counts::default()
        });
        let mut supervisor = Supervisor::new(&counts);
        supervisor.start::<Flaky>();
        supervisor.start::<Failing>();
        (counts, supervisor)
    }

    #[tokio::test]
    async fn a_worker_that_panics_is_restarted_and_holds_no_other_back() {
        let (counts, _supervisor) = supervise(2);
        let health = &counts.health;
        let last_success = |name| health.last_success.get_or_create(&[("worker", name)]).get();
        while last_success("flaky") == 0 {
            sleep(Duration::from_millis(1)).await;
        }
        assert_eq!(health.panics.get_or_create(&[("worker", "flaky")]).get(), 2);
        assert_eq!(counts.recoveries.load(Relaxed), 2);
        assert_eq!(*health.broken.borrow(), None);
        assert!(counts.failed_rounds.load(Relaxed) > 1);
        assert_eq!(last_success("failing"), 0);
    }

    #[tokio::test]
    async fn a_worker_that_keeps_panicking_is_given_up_on() {
        let (counts, _supervisor) = supervise(u32::MAX);
        assert_eq!(counts.health.broken_worker().await, "flaky");
        assert_eq!(counts.flaky_rounds.load(Relaxed), 5);
    }
}
