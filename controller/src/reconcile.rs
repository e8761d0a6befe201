//! Runs the loop that every kind goes through.

use std::{convert::Infallible, sync::Arc, time::Duration};

use cadre_rules::CompanyView;
use cadre_watch::Cache;
use futures::{FutureExt, StreamExt, stream};
use kube::{
    ResourceExt,
    runtime::{
        applier,
        controller::{Action, Config},
        reflector::ObjectRef,
    },
};

use crate::{
    children::ChildError,
    context::Context,
    status::{self, HasStatus, Report},
    triggers::{ObjectKey, WorkQueue},
};

const CONCURRENCY: u16 = 32;
const RETRY: Duration = Duration::from_secs(5);

/// The controller reports on each kind that implements this trait.
pub(crate) trait Reconciled: HasStatus {
    fn cache(context: &Context) -> &Cache<Self>;

    /// Computes the status that the object should have, from the caches alone.
    fn report(&self, view: &CompanyView, context: &Context) -> Report;

    /// Applies the objects that this one owns. Returns when to reconcile again even if nothing
    /// changes.
    fn apply(
        &self,
        _: &CompanyView,
        _: &Context,
    ) -> impl Future<Output = Result<Option<Duration>, ChildError>> + Send {
        async { Ok(None) }
    }

    /// Amends the report after `apply` failed.
    fn report_failure(&self, report: Report, error: &ChildError) -> Report {
        report.not_ready(error.into(), error, false)
    }
}

/// Reconciles each object that falls due, one at a time for each object.
pub(crate) async fn run<K: Reconciled>(context: &Arc<Context>, due: &WorkQueue<ObjectKey>) {
    let queue = stream::repeat(due)
        .then(WorkQueue::take)
        .flat_map(stream::iter);
    let queue = queue.map(|ObjectKey { namespace, name }| {
        let mut object = ObjectRef::<K>::new(&name);
        if !namespace.is_empty() {
            object.namespace = Some(namespace);
        }
        Ok::<_, Infallible>(object)
    });
    let store = K::cache(context).store().clone();
    let reconcile = |object, context| reconcile_one::<K>(object, context).boxed();
    let retry = |_, _: &_, _| Action::requeue(RETRY);
    let config = Config::default().concurrency(CONCURRENCY);
    applier(reconcile, retry, context.clone(), store, queue, config)
        .for_each(async |_| ())
        .await;
}

async fn reconcile_one<K: Reconciled>(
    object: Arc<K>,
    context: Arc<Context>,
) -> Result<Action, ChildError> {
    if object.meta().deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    let view = context
        .directory
        .view(&object.namespace().unwrap_or_default());
    let applied = object.apply(&view, &context).await;
    let report = match &applied {
        Err(error) if error.is_reported() => {
            object.report_failure(object.report(&view, &context), error)
        }
        _ => object.report(&view, &context),
    };
    // Status goes out even when the apply failed: that is when people look at it.
    let published = status::publish(&*object, &report, &context).await;
    let result = published.map_err(ChildError::Api).and(applied);
    let kind = K::kind(&()).into_owned();
    let outcome = if result.is_ok() { "ok" } else { "error" };
    if let Err(error) = &result {
        let namespace = object.namespace();
        let name = object.name_any();
        tracing::warn!(kind, namespace, name, %error, "cannot reconcile");
    }
    context
        .metrics
        .reconciles
        .get_or_create(&[("kind", kind), ("result", outcome.into())])
        .inc();
    result.map(|again| again.map_or_else(Action::await_change, Action::requeue))
}
