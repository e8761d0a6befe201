//! Tracks which Secrets exist and which keys the labelled ones have. No value is kept.

use cadre_crds::{AGENT_VISIBLE_LABEL, CREDENTIAL_LABEL};
use cadre_rules::secrets::{SecretProblem, Withheld};
use cadre_watch::{Cache, Change, Watched};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, ResourceExt, core::PartialObjectMeta};

use crate::triggers::Triggers;

pub(crate) struct Secrets {
    names: Cache<PartialObjectMeta<Secret>>,
    labelled: Cache<Secret>,
}

impl Secrets {
    pub(crate) fn watch(client: &Client, home: &str, triggers: &Triggers) -> Self {
        fn on_change<K: Watched>(
            triggers: &Triggers,
            home: &str,
        ) -> impl Fn(Change<K>) + Send + use<K> {
            let triggers = triggers.clone();
            let home = home.to_owned();
            move |change| {
                let namespace = change.object.namespace().unwrap_or_default();
                if namespace == home {
                    triggers.gateway_changed();
                }
                triggers.namespaces.add(namespace);
            }
        }
        let keep_name = |secret: &mut PartialObjectMeta<Secret>| secret.metadata.annotations = None;
        let keep_keys = |secret: &mut Secret| {
            let data = secret.data.get_or_insert_default();
            data.retain(|_, value| !std::mem::take(&mut value.0).trim_ascii().is_empty());
        };
        Self {
            names: Cache::start_on(
                Api::all(client.clone()),
                "",
                keep_name,
                on_change(triggers, home),
            ),
            labelled: Cache::start_on(
                Api::all(client.clone()),
                &format!("{CREDENTIAL_LABEL}=true"),
                keep_keys,
                on_change(triggers, home),
            ),
        }
    }

    pub(crate) async fn synced(&self) {
        tokio::join!(self.names.synced(), self.labelled.synced());
    }

    pub(crate) fn version(&self, namespace: &str, name: &str) -> Option<String> {
        self.names.get(namespace, name)?.resource_version()
    }

    /// Checks that an agent's pod may have this Secret.
    pub(crate) fn check_visible(&self, namespace: &str, name: &str) -> Result<(), Withheld> {
        match self.names.get(namespace, name) {
            None => Err(Withheld::SecretNotFound(name.into())),
            Some(secret) if has_label(&secret, CREDENTIAL_LABEL) => {
                Err(Withheld::SecretIsCredential(name.into()))
            }
            Some(secret) if has_label(&secret, AGENT_VISIBLE_LABEL) => Ok(()),
            Some(_) => Err(Withheld::SecretNotAgentVisible {
                namespace: namespace.into(),
                name: name.into(),
            }),
        }
    }

    /// Checks that the gateway can read this key.
    pub(crate) fn check(
        &self,
        namespace: &str,
        name: &str,
        key: &str,
    ) -> Result<(), SecretProblem> {
        let secret = self.labelled.get(namespace, name);
        // The two watches may be a moment apart, so the label decides rather than the other cache.
        let unlabelled = self
            .names
            .get(namespace, name)
            .is_some_and(|secret| !has_label(&secret, CREDENTIAL_LABEL));
        let namespace = namespace.to_owned();
        let name = name.to_owned();
        let key = key.to_owned();
        match secret {
            Some(secret)
                if secret
                    .data
                    .as_ref()
                    .is_some_and(|data| data.contains_key(&key)) =>
            {
                Ok(())
            }
            Some(_) => Err(SecretProblem::SecretKeyNotFound { name, key }),
            None if unlabelled => Err(SecretProblem::SecretNotLabelled { namespace, name }),
            None => Err(SecretProblem::SecretNotFound {
                namespace,
                name,
                key,
            }),
        }
    }
}

fn has_label(secret: &PartialObjectMeta<Secret>, label: &str) -> bool {
    secret
        .labels()
        .get(label)
        .is_some_and(|value| value == "true")
}
