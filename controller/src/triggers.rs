//! Decides which objects a change makes due for a reconcile.

use std::{collections::HashSet, hash::Hash, sync::Arc};

use cadre_watch::{Edit, Kind};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};

/// Holds the items that wait to be looked at. Each is held once, so a replica that never leads
/// holds no more than its caches do.
pub(crate) struct Due<T>(Arc<(Mutex<HashSet<T>>, Notify)>);

impl<T> Default for Due<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Due<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Eq + Hash> Due<T> {
    pub(crate) fn add(&self, item: T) {
        self.0.0.lock().insert(item);
        self.0.1.notify_one();
    }

    pub(crate) async fn take(&self) -> HashSet<T> {
        self.0.1.notified().await;
        std::mem::take(&mut self.0.0.lock())
    }
}

/// Identifies an object. The namespace is empty for a cluster-scoped kind.
pub(crate) type Key = (String, String);

#[derive(Clone, Default)]
pub(crate) struct Triggers {
    pub(crate) agents: Due<Key>,
    pub(crate) approvals: Due<Key>,
    pub(crate) bindings: Due<Key>,
    pub(crate) budgets: Due<Key>,
    pub(crate) channels: Due<Key>,
    pub(crate) companies: Due<Key>,
    pub(crate) issues: Due<Key>,
    pub(crate) providers: Due<Key>,
    pub(crate) routines: Due<Key>,
    pub(crate) gateways: Due<Key>,
    /// In these namespaces, the status of any object may be out of date.
    pub(crate) namespaces: Due<String>,
    /// In these namespaces the Company changed, and with it every agent's defaults.
    pub(crate) defaults: Due<String>,
}

impl Triggers {
    pub(crate) fn gateway_changed(&self) {
        self.gateways.add((String::new(), "default".into()));
    }

    pub(crate) async fn follow(self, mut edits: mpsc::UnboundedReceiver<Edit>) {
        while let Some(Edit {
            kind,
            namespace,
            name,
            changes_view,
        }) = edits.recv().await
        {
            if changes_view {
                self.namespaces.add(namespace.clone());
            }
            if changes_view && kind == Kind::Company {
                self.defaults.add(namespace.clone());
            }
            let due = match kind {
                Kind::Agent => &self.agents,
                Kind::Approval => &self.approvals,
                Kind::Binding => &self.bindings,
                Kind::Budget => &self.budgets,
                Kind::Channel => &self.channels,
                Kind::Company => &self.companies,
                Kind::Issue => &self.issues,
                Kind::Provider => &self.providers,
                Kind::Routine => &self.routines,
            };
            due.add((namespace, name));
        }
    }
}
