//! Which objects a change makes due for a reconcile.

use std::{
    collections::HashSet,
    hash::Hash,
    sync::Arc,
    time::{Duration, Instant},
};

use cadre_crds::{Agent, Approval, Binding, Budget, Channel, Company, Issue, Provider, Routine};
use cadre_watch::{Edit, Kind};
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};

use crate::{Context, reconcile::Reconciled};

/// Sweeps are at least this far apart, so a burst of edits to one namespace costs few of them.
const SWEEP_SPACING: Duration = Duration::from_millis(50);

/// Things to look at. Each stands once, so a replica that never leads holds no more than its caches.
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

/// Namespace, empty for a cluster-scoped kind, and name.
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
    /// Namespaces in which the verdict on any object may have changed.
    pub(crate) namespaces: Due<String>,
    /// Namespaces whose Company, and so every agent's defaults, changed.
    defaults: Due<String>,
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

    /// Finds the objects that an edit to another one affects, by judging its namespace again. That
    /// needs no table of who depends on whom, and so cannot miss a dependency.
    pub(crate) async fn sweep(&self, context: &Context) {
        loop {
            let pause = tokio::select! {
                namespaces = self.namespaces.take() => {
                    let began = Instant::now();
                    with_tenants(namespaces, context).iter().for_each(|namespace| self.judge(context, namespace));
                    // Reconciles share this task, and get three quarters of it however large a company is.
                    SWEEP_SPACING.max(3 * began.elapsed())
                }
                namespaces = self.defaults.take() => {
                    for namespace in namespaces {
                        for agent in context.directory.agents.within(&namespace) {
                            self.agents.add((namespace.clone(), agent.name_any()));
                        }
                    }
                    SWEEP_SPACING
                }
            };
            tokio::time::sleep(pause).await;
        }
    }

    fn judge(&self, context: &Context, namespace: &str) {
        outdated::<Agent>(context, namespace, &self.agents);
        outdated::<Approval>(context, namespace, &self.approvals);
        outdated::<Binding>(context, namespace, &self.bindings);
        outdated::<Budget>(context, namespace, &self.budgets);
        outdated::<Channel>(context, namespace, &self.channels);
        outdated::<Company>(context, namespace, &self.companies);
        outdated::<Issue>(context, namespace, &self.issues);
        outdated::<Provider>(context, namespace, &self.providers);
        outdated::<Routine>(context, namespace, &self.routines);
    }
}

/// The host's Secrets decide whether tenants can use its Providers.
fn with_tenants(mut namespaces: HashSet<String>, context: &Context) -> HashSet<String> {
    if namespaces.contains(&context.options.namespace) {
        namespaces.extend(context.directory.agents.namespaces());
    }
    namespaces
}

fn outdated<K: Reconciled>(context: &Context, namespace: &str, due: &Due<Key>) {
    let view = context.directory.view(namespace);
    for object in K::cache(context).within(namespace) {
        if object.report(&view, context).news(&*object).is_some() {
            due.add((namespace.to_owned(), object.name_any()));
        }
    }
}
