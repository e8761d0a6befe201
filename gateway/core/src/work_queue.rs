//! The work queue has what the leader's workers have yet to look at. Each entry is in it once,
//! however often it is added.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    hash::Hash,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

use crate::{
    bus::{AgentId, TriggerId},
    due_issues::{DueIssues, IssueAlarms, Selection},
    remotes::RepositoryId,
};

/// Changes to one agent within this time make one write.
const COALESCE: Duration = Duration::from_millis(400);

#[derive(Default)]
pub struct WorkQueue {
    /// These agents may have to be woken.
    pub wakes: Pending<AgentId>,
    /// The status of these namespaces' Budgets may be out of date.
    pub budgets: Pending<String>,
    /// A turn may be due on these Issues, or on those that are linked to them.
    pub scheduling: DueIssues,
    /// These Issues join `scheduling` when their time has come.
    pub issue_alarms: IssueAlarms,
    /// The status of these Issues may be out of date.
    pub issue_statuses: DueIssues,
    /// The pull requests of these Repositories are to be looked at now.
    pub forges: Pending<RepositoryId>,
    /// The labels on these Repositories' issues are to be looked at now.
    pub labels: Pending<RepositoryId>,
    /// These Triggers have news.
    pub triggers: Pending<TriggerId>,
    /// The connection to these Repositories is to be tried now.
    pub failed_remotes: Pending<RepositoryId>,
    /// This is notified when a held action may have a next step.
    pub actions: Notify,
    agents: Mutex<DueAgents>,
    agents_changed: Notify,
}

/// These are the entries that one worker has yet to take.
pub struct Pending<T> {
    entries: Mutex<HashSet<T>>,
    added: Notify,
}

impl<T> Default for Pending<T> {
    fn default() -> Self {
        Self {
            entries: Mutex::default(),
            added: Notify::new(),
        }
    }
}

impl<T: Eq + Hash> Pending<T> {
    pub fn add(&self, entry: T) {
        self.entries.lock().insert(entry);
        self.added.notify_one();
    }

    pub fn take(&self) -> HashSet<T> {
        std::mem::take(&mut self.entries.lock())
    }

    pub async fn added(&self) {
        self.added.notified().await;
    }
}

/// These are the agents whose status may be out of date, each with the time at which to look.
#[derive(Default)]
struct DueAgents {
    times: HashMap<AgentId, Instant>,
    in_order: BTreeSet<(Instant, AgentId)>,
    wide: WideChanges,
}

/// These changes may concern many agents.
#[derive(Default)]
pub struct WideChanges {
    pub companies: HashSet<String>,
    pub everything: bool,
}

impl WorkQueue {
    pub fn has_work(&self, agent: AgentId) {
        self.wakes.add(agent.clone());
        self.changed(agent);
    }

    pub fn changed(&self, agent: AgentId) {
        self.look_in(COALESCE, agent);
    }

    pub fn company_changed(&self, namespace: &str) {
        self.agents
            .lock()
            .wide
            .companies
            .insert(namespace.to_owned());
        self.agents_changed.notify_one();
    }

    pub fn all_changed(&self) {
        self.agents.lock().wide.everything = true;
        self.agents_changed.notify_one();
    }

    pub fn spent(&self, namespace: &str) {
        self.budgets.add(namespace.to_owned());
    }

    /// Has the scheduler look at all of the company's Issues.
    pub fn work_may_be_due(&self, namespace: &str) {
        self.scheduling.add(namespace, Selection::all());
    }

    /// Queues the agent for a look after `delay`, unless it is due sooner already.
    pub fn look_in(&self, delay: Duration, agent: AgentId) {
        let when = Instant::now() + delay;
        let mut due = self.agents.lock();
        if due.times.get(&agent).is_some_and(|sooner| *sooner <= when) {
            return;
        }
        if let Some(later) = due.times.insert(agent.clone(), when) {
            due.in_order.remove(&(later, agent.clone()));
        }
        due.in_order.insert((when, agent));
        self.agents_changed.notify_one();
    }

    pub fn take_wide_changes(&self) -> WideChanges {
        std::mem::take(&mut self.agents.lock().wide)
    }

    /// Returns the names of the agents that are due now, by namespace.
    pub fn take_due_agents(&self) -> BTreeMap<String, Vec<String>> {
        let now = Instant::now();
        let mut due = self.agents.lock();
        let mut names: BTreeMap<_, Vec<_>> = BTreeMap::new();
        while due.in_order.first().is_some_and(|(when, _)| *when <= now)
            && let Some((_, agent)) = due.in_order.pop_first()
        {
            due.times.remove(&agent);
            names.entry(agent.namespace).or_default().push(agent.name);
        }
        names
    }

    /// Returns when an agent may be due.
    pub async fn agents_due(&self) {
        let next = self.agents.lock().in_order.first().map(|(when, _)| *when);
        tokio::select! {
            () = self.agents_changed.notified() => (),
            () = sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => (),
        }
    }
}

#[test]
fn an_agent_is_due_once_at_the_earliest_of_its_times() {
    let work_queue = WorkQueue::default();
    let agent = |name: &str| AgentId {
        namespace: "acme".into(),
        name: name.into(),
    };
    for seconds in [3600, 0, 60] {
        work_queue.look_in(Duration::from_secs(seconds), agent("cto"));
    }
    work_queue.look_in(Duration::from_secs(3600), agent("ceo"));
    assert_eq!(work_queue.take_due_agents()["acme"], ["cto"]);
    assert_eq!(work_queue.agents.lock().in_order.len(), 1);
}
