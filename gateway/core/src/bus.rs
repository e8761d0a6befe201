//! The bus carries events between the parts of a replica, and through PostgreSQL between replicas.
//!
//! An event is only a hint to look at the database. It goes out after the commit that it tells of.
//! Whenever one may have been lost, everyone is told to look again.

use std::sync::Arc;

use cadre_protocol::WorktreeState;
use cadre_store::Direction;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, mpsc};
use uuid::Uuid;

use crate::{
    cluster::Tenants, due_issues::Selection, remotes::RepositoryId, topics::Topics,
    work_queue::WorkQueue,
};

/// Even as `\u0000` escapes, this much text fits a notification's 8000 bytes.
const PIECE_BYTES: usize = 1200;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TriggerId {
    pub namespace: String,
    pub name: String,
}

impl TriggerId {
    pub fn of(trigger: &cadre_crds::Trigger) -> Self {
        Self {
            namespace: trigger.metadata.namespace.clone().unwrap_or_default(),
            name: trigger.metadata.name.clone().unwrap_or_default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AgentId {
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    /// A message waits for the agent.
    Work(AgentId),
    /// The agent's connection changed hands, or ended.
    Linked(AgentId),
    /// These messages have their outcome, or wait again.
    Settled(AgentId, Vec<Uuid>),
    /// This is a piece of a reply. It begins `offset` bytes into its run's text.
    Text {
        message: Uuid,
        offset: usize,
        text: String,
    },
    /// This message waits for its model, and its sender is to be told so in these words.
    Waiting(Uuid, String),
    /// A model call of this namespace was settled.
    Spent(String),
    /// A Budget refused an agent of this namespace.
    Refused(String),
    /// This Issue was changed.
    Issue { namespace: String, name: String },
    /// Any Issue of this namespace may have to stop or go on.
    Issues(String),
    /// This run is to stop.
    Cancel(AgentId, Uuid),
    /// Something waits in a queue of one of this namespace's accounts.
    Traffic(String, Direction),
    /// The tools of a run of this namespace have printed something.
    Output(String),
    /// This run's agent is to say whether all of its work is pushed.
    CheckWorktree(AgentId, Uuid),
    /// This is the agent's answer for this run.
    WorktreeChecked(Uuid, WorktreeState),
    /// Something has changed on this Repository's forge.
    Forge(RepositoryId),
    /// A call with this Repository's credential has failed.
    RemoteFailed(RepositoryId),
    /// This Trigger has a new event, or its status is out of date.
    Trigger(TriggerId),
    /// An account has been given up.
    Vacated,
    /// Some events may have been lost, a new day has begun, or a namespace has other rows.
    Resync,
}

/// An agent's connection receives these signals.
#[derive(Clone, Copy)]
pub enum Signal {
    Work,
    /// It may no longer be the agent's current connection.
    Recheck,
    Cancel(Uuid),
    CheckWorktree(Uuid),
}

/// A caller who waits for a reply receives these updates.
#[derive(Clone)]
pub enum Progress {
    Text { offset: usize, text: String },
    Notice(String),
    Look,
}

/// This event has yet to be sent to the other replicas.
pub struct Unsent {
    pub event: Event,
    /// A turn on another replica may be waiting for it.
    pub is_urgent: bool,
}

pub struct Bus {
    pub agents: Topics<AgentId, Signal>,
    pub messages: Topics<Uuid, Progress>,
    /// The key is a run.
    pub worktrees: Topics<Uuid, WorktreeState>,
    /// This tells a namespace's subscribers that who may take work there may have changed.
    pub companies: Topics<String, ()>,
    /// This tells a namespace's subscribers that a reservation has ended.
    pub ledgers: Topics<String, ()>,
    /// This tells a namespace's subscribers that something in the console may have changed.
    pub watchers: Topics<String, ()>,
    /// The key is a namespace and the direction of a queue.
    pub traffic: Topics<(String, Direction), ()>,
    /// This is notified when the accounts that this replica should own may have changed.
    pub accounts: Notify,
    /// This id tells this process's own events from the others'.
    pub replica: Uuid,
    pub unsent: tokio::sync::Mutex<mpsc::UnboundedReceiver<Unsent>>,
    work_queue: Arc<WorkQueue>,
    tenants: Tenants,
    outgoing: mpsc::UnboundedSender<Unsent>,
}

impl Bus {
    pub fn new(work_queue: Arc<WorkQueue>, tenants: Tenants) -> Self {
        let (outgoing, unsent) = mpsc::unbounded_channel();
        Self {
            agents: Topics::default(),
            messages: Topics::default(),
            worktrees: Topics::default(),
            companies: Topics::default(),
            ledgers: Topics::default(),
            watchers: Topics::default(),
            traffic: Topics::default(),
            accounts: Notify::new(),
            replica: Uuid::new_v4(),
            unsent: unsent.into(),
            work_queue,
            tenants,
            outgoing,
        }
    }

    pub fn publish(&self, event: Event) {
        let is_urgent = self.may_be_awaited_elsewhere(&event);
        self.deliver(event.clone());
        self.send_to_others(Unsent { event, is_urgent });
    }

    /// If an agent or a caller is on this replica, the others need its events only for status.
    fn may_be_awaited_elsewhere(&self, event: &Event) -> bool {
        match event {
            Event::Spent(_) => false,
            Event::Work(agent) => !self.agents.has_subscriber(agent),
            Event::Settled(_, messages) => {
                !messages.iter().all(|id| self.messages.has_subscriber(id))
            }
            _ => true,
        }
    }

    fn send_to_others(&self, unsent: Unsent) {
        // This cannot fail, because `self` holds the receiver.
        let _ = self.outgoing.send(unsent);
    }

    /// Passes a piece of a reply to whoever waits for it. If nobody does here, they may elsewhere.
    pub fn text(&self, message: Uuid, mut offset: usize, mut text: &str) {
        let progress = Progress::Text {
            offset,
            text: text.into(),
        };
        if self.messages.send(&message, progress) {
            return;
        }
        while !text.is_empty() {
            let (piece, rest) = text.split_at(text.floor_char_boundary(PIECE_BYTES));
            let event = Event::Text {
                message,
                offset,
                text: piece.into(),
            };
            self.send_to_others(Unsent {
                event,
                is_urgent: true,
            });
            offset += piece.len();
            text = rest;
        }
    }

    /// Tells this replica alone.
    pub fn deliver(&self, event: Event) {
        if let Event::Work(AgentId { namespace, .. })
        | Event::Settled(AgentId { namespace, .. }, _)
        | Event::Spent(namespace)
        | Event::Issue { namespace, .. }
        | Event::Issues(namespace)
        | Event::Traffic(namespace, _)
        | Event::Output(namespace) = &event
        {
            self.watchers.send(namespace, ());
        }
        match event {
            Event::Output(_) => (),
            Event::Work(agent) => {
                self.agents.send(&agent, Signal::Work);
                self.work_queue.has_work(agent);
            }
            Event::Linked(agent) => {
                self.agents.send(&agent, Signal::Recheck);
                self.work_queue.changed(agent);
            }
            Event::Settled(agent, messages) => {
                for message in &messages {
                    self.messages.send(message, Progress::Look);
                }
                self.traffic
                    .send(&(agent.namespace.clone(), Direction::Out), ());
                let settled = Selection::of_messages(messages);
                self.work_queue.scheduling.add(&agent.namespace, settled);
                self.work_queue.changed(agent);
            }
            Event::Issue { namespace, name } => {
                let changed = Selection::named([name]);
                self.work_queue.scheduling.add(&namespace, changed);
            }
            Event::Issues(namespace) => self.work_queue.work_may_be_due(&namespace),
            Event::Cancel(agent, run) => {
                self.agents.send(&agent, Signal::Cancel(run));
            }
            Event::Text {
                message,
                offset,
                text,
            } => {
                self.messages
                    .send(&message, Progress::Text { offset, text });
            }
            Event::Waiting(message, notice) => {
                self.messages.send(&message, Progress::Notice(notice));
            }
            Event::Spent(namespace) => {
                self.ledgers.send(&namespace, ());
                self.work_queue.spent(&namespace);
            }
            Event::Refused(namespace) => {
                self.companies.send(&namespace, ());
                self.work_queue.spent(&namespace);
            }
            Event::Traffic(namespace, direction) => {
                self.traffic.send(&(namespace, direction), ());
            }
            Event::CheckWorktree(agent, run) => {
                self.agents.send(&agent, Signal::CheckWorktree(run));
            }
            Event::WorktreeChecked(run, state) => {
                self.worktrees.send(&run, state);
            }
            Event::Forge(repository) => {
                self.work_queue.labels.add(repository.clone());
                self.work_queue.forges.add(repository);
            }
            Event::Trigger(trigger) => self.work_queue.triggers.add(trigger),
            Event::RemoteFailed(repository) => self.work_queue.failed_remotes.add(repository),
            Event::Vacated => self.accounts.notify_one(),
            Event::Resync => {
                self.tenants.invalidate_all();
                self.traffic.send_all(());
                self.agents.send_all(Signal::Recheck);
                self.messages.send_all(Progress::Look);
                self.work_queue.all_changed();
            }
        }
    }

    pub fn issue_changed(&self, namespace: &str, name: &str) {
        self.publish(Event::Issue {
            namespace: namespace.into(),
            name: name.into(),
        });
    }

    pub fn settled(&self, agent: &AgentId, messages: &[Uuid]) {
        for batch in messages.chunks(100) {
            self.publish(Event::Settled(agent.clone(), batch.to_vec()));
        }
    }
}

#[test]
fn an_event_is_urgent_unless_this_replica_has_whoever_waits_for_it() {
    let bus = Bus::new(Arc::default(), Tenants::new(1));
    let agent = AgentId {
        namespace: "acme".into(),
        name: "cto".into(),
    };
    let [first, second] = [1, 2].map(Uuid::from_u128);
    let urgencies = || {
        bus.publish(Event::Work(agent.clone()));
        bus.settled(&agent, &[first]);
        bus.settled(&agent, &[first, second]);
        let mut unsent = bus.unsent.try_lock().unwrap();
        [(); 3].map(|()| unsent.try_recv().unwrap().is_urgent)
    };
    let here = (
        bus.agents.subscribe(agent.clone()),
        bus.messages.subscribe(first),
    );
    assert_eq!(urgencies(), [false, false, true]);
    drop(here);
    assert_eq!(urgencies(), [true; 3]);
}
