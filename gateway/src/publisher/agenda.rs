//! What the publisher has yet to look at.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use crate::bus::AgentId;

/// Changes to one agent within this time make one write.
const COALESCE: Duration = Duration::from_millis(400);

/// Whom the publisher should look at, and when. Each agent stands once in each lane.
#[derive(Default)]
pub(crate) struct Agenda {
    pub(super) lanes: Mutex<Lanes>,
    pub(super) wake_lane: Notify,
    pub(super) slow_lane: Notify,
    pub(super) budget_lane: Notify,
    pub(super) work_lane: Notify,
    pub(super) issue_lane: Notify,
}

#[derive(Default)]
pub(super) struct Lanes {
    pub(super) wakes: HashSet<AgentId>,
    due: HashMap<AgentId, Instant>,
    queue: BTreeSet<(Instant, AgentId)>,
    pub(super) companies: HashSet<String>,
    /// The namespaces whose Budgets to look at.
    pub(super) ledgers: HashSet<String>,
    /// The namespaces in which work may be due, and whether to look even if they have no Issue.
    pub(super) work: HashMap<String, bool>,
    /// The namespaces whose Issues' statuses to look at.
    pub(super) issues: HashSet<String>,
    pub(super) all: bool,
}

impl Agenda {
    pub(crate) fn has_work(&self, agent: AgentId) {
        self.lanes.lock().wakes.insert(agent.clone());
        self.wake_lane.notify_one();
        self.changed(agent);
    }

    pub(crate) fn changed(&self, agent: AgentId) {
        self.look_in(COALESCE, agent);
    }

    pub(crate) fn company_changed(&self, namespace: &str) {
        self.lanes.lock().companies.insert(namespace.to_owned());
        self.slow_lane.notify_one();
    }

    pub(crate) fn spent(&self, namespace: &str) {
        self.lanes.lock().ledgers.insert(namespace.to_owned());
        self.budget_lane.notify_one();
    }

    pub(crate) fn issues_changed(&self, namespace: &str) {
        self.lanes.lock().work.insert(namespace.to_owned(), true);
        self.work_lane.notify_one();
    }

    pub(crate) fn work_may_be_due(&self, namespace: &str) {
        self.lanes.lock().work.entry(namespace.to_owned()).or_default();
        self.work_lane.notify_one();
    }

    pub(crate) fn all_changed(&self) {
        self.lanes.lock().all = true;
        self.slow_lane.notify_one();
    }

    pub(super) fn look_in(&self, delay: Duration, agent: AgentId) {
        let (lanes, when) = (&mut *self.lanes.lock(), Instant::now() + delay);
        if lanes.due.get(&agent).is_some_and(|sooner| *sooner <= when) {
            return;
        }
        if let Some(later) = lanes.due.insert(agent.clone(), when) {
            lanes.queue.remove(&(later, agent.clone()));
        }
        lanes.queue.insert((when, agent));
        self.slow_lane.notify_one();
    }

    /// The agents that are due now, by namespace, and when the next one is.
    pub(super) fn take_due(&self) -> (BTreeMap<String, Vec<String>>, Option<Instant>) {
        let (lanes, now) = (&mut *self.lanes.lock(), Instant::now());
        let mut due: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (_, agent) in std::iter::from_fn(|| {
            lanes.queue.first().filter(|(when, _)| *when <= now)?;
            lanes.queue.pop_first()
        }) {
            lanes.due.remove(&agent);
            due.entry(agent.namespace).or_default().push(agent.name);
        }
        (due, lanes.queue.first().map(|(when, _)| *when))
    }
}
