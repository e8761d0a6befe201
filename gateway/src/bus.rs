//! News between the parts of a replica, and through PostgreSQL between replicas.
//!
//! News is only a hint to look at the database. It goes out after the commit that it tells of, and
//! whenever some may have been lost, everyone is told to look again.

use std::{collections::HashMap, hash::Hash, sync::Arc};

use cadre_store::Way;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, mpsc};
use uuid::Uuid;

use crate::{agenda::Agenda, cluster::Tenants};

/// Even as `\u0000` escapes, this much text fits a notification's 8000 bytes.
const PIECE_BYTES: usize = 1200;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct AgentId {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum News {
    /// A message waits for the agent.
    Work(AgentId),
    /// The agent's connection changed hands, or ended.
    Linked(AgentId),
    /// These messages have their outcome, or wait again.
    Settled(AgentId, Vec<Uuid>),
    /// A piece of a reply, `offset` bytes into its run's text.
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
    /// An Issue of this namespace was changed.
    Issues(String),
    /// This run is to stop.
    Cancel(AgentId, Uuid),
    /// Something waits in a queue of one of this namespace's accounts.
    Traffic(String, Way),
    /// The tools of a run of this namespace have printed something.
    Output(String),
    /// An account has been given up.
    Vacated,
    /// Some news may have been lost, a new day has begun, or a namespace has other rows.
    Resync,
}

/// What an agent's connection hears.
#[derive(Clone, Copy)]
pub(crate) enum Nudge {
    Work,
    /// It may no longer be the agent's current connection.
    Doubt,
    Cancel(Uuid),
}

/// What a caller who waits for a reply hears.
#[derive(Clone)]
pub(crate) enum Progress {
    Text { offset: usize, text: String },
    Notice(String),
    Look,
}

pub(crate) struct Bus {
    pub(crate) agents: Topics<AgentId, Nudge>,
    pub(crate) messages: Topics<Uuid, Progress>,
    /// By namespace: who may take work there may have changed.
    pub(crate) companies: Topics<String, ()>,
    /// By namespace: a reservation has ended.
    pub(crate) ledgers: Topics<String, ()>,
    /// By namespace: something that the console shows may have changed.
    pub(crate) watchers: Topics<String, ()>,
    /// By namespace and queue.
    pub(crate) traffic: Topics<(String, Way), ()>,
    /// Which accounts this replica should own may have changed.
    pub(crate) accounts: Notify,
    /// Tells this process's own events from the others'.
    pub(crate) replica: Uuid,
    /// The events that the other replicas have yet to be sent.
    pub(crate) unsent: tokio::sync::Mutex<mpsc::UnboundedReceiver<News>>,
    agenda: Arc<Agenda>,
    tenants: Tenants,
    outgoing: mpsc::UnboundedSender<News>,
}

impl Bus {
    pub(crate) fn new(agenda: Arc<Agenda>, tenants: Tenants) -> Self {
        let (outgoing, unsent) = mpsc::unbounded_channel();
        Self {
            agents: Topics::default(),
            messages: Topics::default(),
            companies: Topics::default(),
            ledgers: Topics::default(),
            watchers: Topics::default(),
            traffic: Topics::default(),
            accounts: Notify::new(),
            replica: Uuid::new_v4(),
            unsent: unsent.into(),
            agenda,
            tenants,
            outgoing,
        }
    }

    pub(crate) fn publish(&self, news: News) {
        self.deliver(news.clone());
        // This cannot fail, because `self` holds the receiver.
        let _ = self.outgoing.send(news);
    }

    /// Passes a piece of a reply to whoever waits for it. If nobody does here, they may elsewhere.
    pub(crate) fn text(&self, message: Uuid, mut offset: usize, mut text: &str) {
        if self.messages.send(
            &message,
            Progress::Text {
                offset,
                text: text.into(),
            },
        ) {
            return;
        }
        while !text.is_empty() {
            let (piece, rest) = text.split_at(text.floor_char_boundary(PIECE_BYTES));
            let _ = self.outgoing.send(News::Text {
                message,
                offset,
                text: piece.into(),
            });
            offset = offset + piece.len();
            text = rest;
        }
    }

    /// Tells this replica alone.
    pub(crate) fn deliver(&self, news: News) {
        if let News::Work(AgentId { namespace, .. })
        | News::Settled(AgentId { namespace, .. }, _)
        | News::Spent(namespace)
        | News::Issues(namespace)
        | News::Traffic(namespace, _)
        | News::Output(namespace) = &news
        {
            self.watchers.send(namespace, ());
        }
        match news {
            News::Output(_) => (),
            News::Work(agent) => {
                self.agents.send(&agent, Nudge::Work);
                self.agenda.has_work(agent);
            }
            News::Linked(agent) => {
                self.agents.send(&agent, Nudge::Doubt);
                self.agenda.changed(agent);
            }
            News::Settled(agent, messages) => {
                for message in &messages {
                    self.messages.send(message, Progress::Look);
                }
                self.traffic.send(&(agent.namespace.clone(), Way::Out), ());
                self.agenda.work_may_be_due(&agent.namespace);
                self.agenda.changed(agent);
            }
            News::Issues(namespace) => self.agenda.issues_changed(&namespace),
            News::Cancel(agent, run) => drop(self.agents.send(&agent, Nudge::Cancel(run))),
            News::Text {
                message,
                offset,
                text,
            } => drop(
                self.messages
                    .send(&message, Progress::Text { offset, text }),
            ),
            News::Waiting(message, notice) => {
                drop(self.messages.send(&message, Progress::Notice(notice)))
            }
            News::Spent(namespace) => {
                self.ledgers.send(&namespace, ());
                self.agenda.spent(&namespace);
            }
            News::Refused(namespace) => {
                self.companies.send(&namespace, ());
                self.agenda.spent(&namespace);
            }
            News::Traffic(namespace, way) => drop(self.traffic.send(&(namespace, way), ())),
            News::Vacated => self.accounts.notify_one(),
            News::Resync => {
                self.tenants.invalidate_all();
                self.traffic.send_all(());
                self.agents.send_all(Nudge::Doubt);
                self.messages.send_all(Progress::Look);
                self.agenda.all_changed();
            }
        }
    }

    pub(crate) fn settled(&self, agent: &AgentId, messages: &[Uuid]) {
        for some in messages.chunks(100) {
            self.publish(News::Settled(agent.clone(), some.to_vec()));
        }
    }
}

type Subscribers<K, V> = Arc<Mutex<HashMap<K, Vec<mpsc::UnboundedSender<V>>>>>;

pub(crate) struct Topics<K, V>(Subscribers<K, V>);

/// Leaves its topic when dropped.
pub(crate) struct Subscription<K: Eq + Hash, V> {
    receiver: mpsc::UnboundedReceiver<V>,
    key: K,
    all: Subscribers<K, V>,
}

impl<K, V> Default for Topics<K, V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Topics<K, V> {
    pub(crate) fn subscribe(&self, key: K) -> Subscription<K, V> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.0.lock().entry(key.clone()).or_default().push(sender);
        Subscription {
            receiver,
            key,
            all: self.0.clone(),
        }
    }

    /// Whether anyone heard.
    pub(crate) fn send(&self, key: &K, value: V) -> bool {
        self.0
            .lock()
            .get(key)
            .into_iter()
            .flatten()
            .filter(|to| to.send(value.clone()).is_ok())
            .count()
            > 0
    }

    fn send_all(&self, value: V) {
        self.0
            .lock()
            .values()
            .flatten()
            .for_each(|to| drop(to.send(value.clone())));
    }
}

impl<K: Eq + Hash, V> Subscription<K, V> {
    /// All that has come since the last call, and at least one.
    pub(crate) async fn next(&mut self) -> Vec<V> {
        let mut values = Vec::new();
        self.receiver.recv_many(&mut values, usize::MAX).await;
        values
    }
}

impl<K: Eq + Hash, V> Drop for Subscription<K, V> {
    fn drop(&mut self) {
        self.receiver.close();
        let mut all = self.all.lock();
        if let Some(others) = all.get_mut(&self.key) {
            others.retain(|to| !to.is_closed());
            if others.is_empty() {
                all.remove(&self.key);
            }
        }
    }
}
