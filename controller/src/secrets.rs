//! Which Secrets exist and which keys the labelled ones have. No value is kept.

use cadre_crds::CREDENTIAL_LABEL;
use cadre_rules::secrets::SecretProblem;
use cadre_watch::{Cache, Change, Watched};
use k8s_openapi::api::core::v1::Secret;
use kube::{Client, ResourceExt, core::PartialObjectMeta};

use crate::triggers::Triggers;

pub(crate) struct Secrets {
    names: Cache<PartialObjectMeta<Secret>>,
    labelled: Cache<Secret>,
}

impl Secrets {
    pub(crate) fn watch(client: &Client, triggers: &Triggers) -> Self {
        fn sweep<K: Watched>(triggers: &Triggers) -> impl Fn(Change<K>) + Send + use<K> {
            let due = triggers.namespaces.clone();
            move |change| due.add(change.object.namespace().unwrap_or_default())
        }
        let keep_name = |secret: &mut PartialObjectMeta<Secret>| secret.metadata.annotations = None;
        let keep_keys = |secret: &mut Secret| {
            let data = secret.data.get_or_insert_default();
            data.retain(|_, value| !std::mem::take(&mut value.0).trim_ascii().is_empty());
        };
        Self {
            names: Cache::start_trimmed(client, "", keep_name, sweep(triggers)),
            labelled: Cache::start_trimmed(client, &format!("{CREDENTIAL_LABEL}=true"), keep_keys, sweep(triggers)),
        }
    }

    pub(crate) async fn synced(&self) {
        tokio::join!(self.names.synced(), self.labelled.synced());
    }

    /// Whether the gateway can read this key.
    pub(crate) fn check(&self, namespace: &str, name: &str, key: &str) -> Result<(), SecretProblem> {
        let secret = self.labelled.get(namespace, name);
        // The two watches may be a moment apart, so the label decides rather than the other cache.
        let unlabelled = self
            .names
            .get(namespace, name)
            .is_some_and(|secret| secret.labels().get(CREDENTIAL_LABEL).is_none_or(|value| value != "true"));
        let (namespace, name, key) = (namespace.to_owned(), name.to_owned(), key.to_owned());
        match secret {
            Some(secret) if secret.data.as_ref().is_some_and(|data| data.contains_key(&key)) => Ok(()),
            Some(_) => Err(SecretProblem::SecretKeyNotFound { name, key }),
            None if unlabelled => Err(SecretProblem::SecretNotLabelled { namespace, name }),
            None => Err(SecretProblem::SecretNotFound { namespace, name, key }),
        }
    }
}
