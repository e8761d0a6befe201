//! Finds the objects whose status is out of date because another object changed.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use cadre_crds::{Agent, Approval, Binding, Budget, Channel, Company, Issue, Provider, Routine};
use kube::ResourceExt;

use crate::{
    context::Context,
    reconcile::Reconciled,
    triggers::{Due, Key, Triggers},
};

/// Sweeps are at least this far apart, so a burst of edits to one namespace costs few of them.
const SWEEP_SPACING: Duration = Duration::from_millis(50);

/// Finds the objects that an edit to another one affects, by judging its namespace again. That
/// needs no table of who depends on whom, and so cannot miss a dependency.
pub(crate) async fn run(triggers: &Triggers, context: &Context) {
    loop {
        let pause = tokio::select! {
            namespaces = triggers.namespaces.take() => {
                let began = Instant::now();
                with_tenants(namespaces, context).iter().for_each(|namespace| judge(triggers, context, namespace));
                // Reconciles share this task, and get three quarters of it however large a company
                // is.
                SWEEP_SPACING.max(3 * began.elapsed())
            }
            namespaces = triggers.defaults.take() => {
                for namespace in namespaces {
                    for agent in context.directory.agents.within(&namespace) {
                        triggers.agents.add((namespace.clone(), agent.name_any()));
                    }
                }
                SWEEP_SPACING
            }
        };
        tokio::time::sleep(pause).await;
    }
}

fn judge(triggers: &Triggers, context: &Context, namespace: &str) {
    outdated::<Agent>(context, namespace, &triggers.agents);
    outdated::<Approval>(context, namespace, &triggers.approvals);
    outdated::<Binding>(context, namespace, &triggers.bindings);
    outdated::<Budget>(context, namespace, &triggers.budgets);
    outdated::<Channel>(context, namespace, &triggers.channels);
    outdated::<Company>(context, namespace, &triggers.companies);
    outdated::<Issue>(context, namespace, &triggers.issues);
    outdated::<Provider>(context, namespace, &triggers.providers);
    outdated::<Routine>(context, namespace, &triggers.routines);
}

/// Adds every tenant's namespace if the host's is among `namespaces`, because the host's Secrets
/// decide whether tenants can use its Providers.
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
