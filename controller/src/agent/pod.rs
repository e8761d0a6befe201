//! Replaces an agent's outdated pod, and finds out why its StatefulSet has created none.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Event, Pod};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, Preconditions},
};

use crate::{caches::CachedStatefulSet, children::ChildError, context::Context};

/// Kubernetes usually creates a pod well within this time.
pub(super) const CREATION_TIME: Duration = Duration::from_secs(2);
const RETRY_SECONDS: u64 = 15;
/// This is longer than any run. The agent exits as soon as its runs have ended.
const DRAIN_SECONDS: u32 = 3660;

/// Returns a number that changes now and then while a pod is absent. Kubernetes backs off for up to
/// a quarter of an hour after a refusal, but tries at once when the StatefulSet changes.
pub(super) fn retry_count(absent_for: Duration) -> Option<u64> {
    let count = absent_for.as_secs() / RETRY_SECONDS;
    if count > 0 { Some(count) } else { None }
}

/// Fails if a quota or Pod Security refused the pod. A StatefulSet reports that only in an Event.
pub(super) async fn check_refusal(
    context: &Context,
    set: &CachedStatefulSet,
) -> Result<(), ChildError> {
    let api =
        Api::<Event>::namespaced(context.client.clone(), &set.namespace().unwrap_or_default());
    let fields = format!(
        "reason=FailedCreate,involvedObject.uid={}",
        set.uid().unwrap_or_default()
    );
    let newest = api
        .list(&ListParams::default().fields(&fields))
        .await?
        .into_iter()
        .max_by_key(|event| event.last_timestamp.clone());
    match newest.and_then(|event| event.message) {
        Some(message) => Err(ChildError::PodRefused(
            message
                .rsplit("failed error: ")
                .next()
                .unwrap_or_default()
                .into(),
        )),
        None => Ok(()),
    }
}

/// Deletes an outdated pod, so that the StatefulSet creates a new one. The long grace is given here
/// and not in the pod's spec, where it would also slow a node's drain and make a namespace's
/// deletion wait for half of it.
pub(super) async fn replace(context: &Context, pod: &Pod) -> Result<(), ChildError> {
    let api = Api::<Pod>::namespaced(context.client.clone(), &pod.namespace().unwrap_or_default());
    let preconditions = Some(Preconditions {
        uid: pod.uid(),
        resource_version: None,
    });
    let params = DeleteParams {
        grace_period_seconds: Some(DRAIN_SECONDS),
        preconditions,
        ..DeleteParams::default()
    };
    context.metrics.writes.inc();
    match api.delete(&pod.name_any(), &params).await {
        Err(kube::Error::Api(status)) if status.is_not_found() || status.is_conflict() => Ok(()),
        other => Ok(other.map(drop)?),
    }
}
