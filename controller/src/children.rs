//! Applies the objects that the controller keeps in place for one of Cadre's resources.

use cadre_rules::quantity::thousandths;
use cadre_watch::{Cache, Watched};
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Resource,
    api::{Patch, PatchParams},
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{context::Context, digest::digest, options::NAME, pods::Label};

/// This label marks what the controller made. The controller touches no other object.
pub(crate) const MANAGED_BY: Label = Label {
    key: "app.kubernetes.io/managed-by",
    value: NAME,
};

/// This annotation holds a digest of the applied manifest. Comparing fields shows what someone
/// changed, but only a digest shows that a field is no longer wanted.
const DIGEST: &str = "cadre.dev/digest";

/// Says why an owned object could not be applied. The variant's name is the condition's reason.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
pub(crate) enum ChildError {
    #[error("{kind} {name} exists and is not Cadre's; delete it, or give this object another name")]
    WorkloadConflict { kind: String, name: String },
    #[error("the API server refused {kind} {name}: {message}")]
    WorkloadRefused {
        kind: String,
        name: String,
        message: String,
    },
    #[error(
        "its volume keeps its old size: {0}; set storage.size back, or let the storage class expand"
    )]
    ResizeRefused(String),
    #[error("Kubernetes refuses its pod: {0}")]
    PodRefused(String),
    #[error(transparent)]
    Api(#[from] kube::Error),
}

impl ChildError {
    /// Returns whether the error is about the object, rather than a passing failure of the API
    /// server.
    pub(crate) fn is_reported(&self) -> bool {
        !matches!(self, Self::Api(_))
    }
}

pub(crate) fn owner(object: &impl Resource<DynamicType = ()>) -> Value {
    let mut owner = json!(object.controller_owner_ref(&()));
    // On some clusters, blocking would need a right to the owner's finalizers.
    owner["blockOwnerDeletion"] = Value::Null;
    owner
}

/// Drops null fields, which stand for settings that nobody made.
fn prune(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(prune);
        }
        Value::Array(items) => items.iter_mut().for_each(prune),
        _ => (),
    }
}

/// Applies `wanted`, a manifest without its kind, unless the cached object already has all of its
/// fields.
pub(crate) async fn ensure<K>(
    context: &Context,
    cache: &Cache<K>,
    mut wanted: Value,
) -> Result<(), ChildError>
where
    K: Watched + Resource<Scope = NamespaceResourceScope> + Serialize,
{
    let text = |field: &str| {
        wanted["metadata"][field]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    };
    let namespace = text("namespace");
    let name = text("name");
    let kind = K::kind(&()).into_owned();
    prune(&mut wanted);
    wanted["apiVersion"] = json!(K::api_version(&()));
    wanted["kind"] = json!(kind);
    wanted["metadata"]["labels"][MANAGED_BY.key] = json!(MANAGED_BY.value);
    wanted["metadata"]["annotations"][DIGEST] = json!(digest(&wanted));

    let api = Api::<K>::namespaced(context.client.clone(), &namespace);
    let live = match cache.get(&namespace, &name) {
        Some(cached) => Some(json!(cached)),
        // The cache holds only what carries the label, and may be a moment behind.
        None => api.get_opt(&name).await?.map(|live| json!(live)),
    };
    if let Some(mut live) = live {
        // The items of a list come without `apiVersion` and `kind`.
        live["apiVersion"] = wanted["apiVersion"].clone();
        live["kind"] = wanted["kind"].clone();
        // An object that is being deleted causes another reconcile when it is gone.
        if covers(&live, &wanted) || !live["metadata"]["deletionTimestamp"].is_null() {
            return Ok(());
        }
        let metadata = &live["metadata"];
        if metadata["labels"][MANAGED_BY.key] != MANAGED_BY.value
            && metadata["annotations"][DIGEST].is_null()
        {
            return Err(ChildError::WorkloadConflict { kind, name });
        }
    }
    context.metrics.writes.inc();
    match api
        .patch_metadata(
            &name,
            &PatchParams::apply(NAME).force(),
            &Patch::Apply(wanted),
        )
        .await
    {
        Err(kube::Error::Api(status)) if status.is_forbidden() || status.is_invalid() => {
            Err(ChildError::WorkloadRefused {
                kind,
                name,
                message: status.message,
            })
        }
        other => Ok(other.map(drop)?),
    }
}

/// An apply replaces these fields whole, so an addition to one of them is drift too.
const ATOMIC_FIELDS: [&str; 6] = [
    "command",
    "egress",
    "ingress",
    "podSelector",
    "policyTypes",
    "selector",
];

/// Returns whether `live` has every field of `wanted`. The API server and others may add their own.
fn covers(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Null) => true,
        (_, Value::Object(fields)) => fields.iter().all(|(name, wanted)| match &live[name] {
            live if ATOMIC_FIELDS.contains(&name.as_str()) && !live.is_null() => live == wanted,
            live if let ("requests" | "limits", Some(amounts)) =
                (name.as_str(), wanted.as_object()) =>
            {
                let amount = |value: &Value| thousandths(value.to_string().trim_matches('"'));
                amounts
                    .iter()
                    .all(|(resource, wanted)| amount(&live[resource]) == amount(wanted))
            }
            live => covers(live, wanted),
        }),
        (Value::Null, Value::Array(items)) => items.is_empty(),
        (Value::Array(live), Value::Array(wanted)) => wanted
            .iter()
            .all(|wanted| live.iter().any(|live| covers(live, wanted))),
        _ => live == wanted,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_respelt_quantity_is_no_drift() {
        let wanted = json!({"limits": {"cpu": 2, "memory": "1.5Gi"}});
        assert!(covers(
            &json!({"limits": {"cpu": "2", "memory": "1536Mi"}}),
            &wanted
        ));
        assert!(!covers(
            &json!({"limits": {"cpu": "2m", "memory": "1536Mi"}}),
            &wanted
        ));
    }

    #[test]
    fn changes_and_removals_are_drift_and_additions_only_to_a_whole_field() {
        let wanted = json!({"replicas": 1, "env": [{"name": "A"}], "ingress": [], "class": null});
        assert!(covers(
            &json!({"replicas": 1, "env": [{"name": "B"}, {"name": "A", "x": 1}], "class": "a"}),
            &wanted
        ));
        assert!(!covers(
            &json!({"replicas": 2, "env": [{"name": "A"}]}),
            &wanted
        ));
        assert!(!covers(&json!({"replicas": 1}), &wanted));
        assert!(!covers(
            &json!({"replicas": 1, "env": [{"name": "A"}], "ingress": [{}]}),
            &wanted
        ));
    }
}
