//! Passes values to the subscribers of a key, within one process.

use std::{collections::HashMap, hash::Hash, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::mpsc;

type Subscribers<K, V> = Arc<Mutex<HashMap<K, Vec<mpsc::UnboundedSender<V>>>>>;

pub struct Topics<K, V>(Subscribers<K, V>);

/// A subscription leaves its topic when it is dropped.
pub struct Subscription<K: Eq + Hash, V> {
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
    pub fn subscribe(&self, key: K) -> Subscription<K, V> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.0.lock().entry(key.clone()).or_default().push(sender);
        Subscription {
            receiver,
            key,
            all: self.0.clone(),
        }
    }

    /// Returns whether any subscriber received the value.
    pub fn send(&self, key: &K, value: V) -> bool {
        let topics = self.0.lock();
        let mut is_received = false;
        for subscriber in topics.get(key).into_iter().flatten() {
            is_received |= subscriber.send(value.clone()).is_ok();
        }
        is_received
    }

    pub(crate) fn has_subscriber(&self, key: &K) -> bool {
        self.0.lock().contains_key(key)
    }

    pub(crate) fn send_all(&self, value: V) {
        let topics = self.0.lock();
        for subscriber in topics.values().flatten() {
            let _ = subscriber.send(value.clone());
        }
    }
}

impl<K: Eq + Hash, V> Subscription<K, V> {
    /// Waits for a value, and returns all that have come since the last call.
    pub async fn next(&mut self) -> Vec<V> {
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

#[test]
fn a_topic_reaches_only_its_current_subscribers() {
    let topics = Topics::<&str, u8>::default();
    let mut subscription = topics.subscribe("acme");
    assert!(topics.send(&"acme", 1));
    assert!(!topics.send(&"other", 2));
    topics.send_all(3);
    assert_eq!(subscription.receiver.try_recv().ok(), Some(1));
    assert_eq!(subscription.receiver.try_recv().ok(), Some(3));

    drop(subscription);
    assert!(!topics.send(&"acme", 4));
    assert!(topics.0.lock().is_empty());
}
