//! Creates the small company that `cadre up` starts with, on whichever model is at hand.

use anyhow::{Result, ensure};
use base64::prelude::*;
use cadre_crds::CREDENTIAL_LABEL;
use cadre_rules::builtin::{BUILTINS, Builtin, is_priced};
use kube::Client;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    folder::{Folder, State},
    install::variable,
    manifests::apply,
    starter,
};

const AGENTS: &str = include_str!("quickstart.yaml");
const BUDGET: &str = "quickstart";
const MONTHLY_CENTS: u32 = 2000;
const MONTHLY_TOKENS: u32 = 20_000_000;

pub(crate) struct Quickstart {
    keys: Vec<(&'static Builtin, String)>,
    pub(crate) model: String,
}

pub(crate) fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({
        "apiVersion": "cadre.dev/v1alpha1",
        "kind": kind,
        "metadata": {"name": name, "namespace": "default"},
        "spec": spec,
    })
}

impl Quickstart {
    /// Chooses the model. It is the one asked for; or else the last one, while its provider has a
    /// key here or no other has; or else that of the first provider with a key; or else the
    /// starter.
    pub(crate) fn from_environment(asked: Option<&str>, state: &State) -> Result<Self> {
        let key = |builtin: &'static Builtin| {
            Some((
                builtin,
                builtin
                    .key_variables
                    .iter()
                    .find_map(|name| variable(name))?,
            ))
        };
        let keys: Vec<_> = BUILTINS.iter().filter_map(key).collect();
        let provider = |model: &str| {
            model
                .split_once('/')
                .map(|(provider, _)| provider.to_owned())
        };
        let has_key = |model: &str| {
            keys.iter()
                .any(|(builtin, _)| provider(model).as_deref() == Some(&*builtin.name))
        };
        ensure!(
            asked.is_none_or(|model| provider(model).is_some()),
            "--model is written provider/model"
        );
        let last = state
            .model
            .as_deref()
            .filter(|model| keys.is_empty() || has_key(model));
        let first = keys
            .first()
            .map(|(builtin, _)| format!("{}/{}", builtin.name, builtin.quickstart_model));
        let model = asked
            .or(last)
            .map(Into::into)
            .or(first)
            .unwrap_or_else(|| starter::MODEL.into());
        Ok(Self { keys, model })
    }

    /// Applies the keys on every start. The agents are applied only on the first, and then belong
    /// to the user.
    pub(crate) async fn apply(&self, client: &Client, folder: &mut Folder) -> Result<()> {
        for (Builtin { name, .. }, key) in &self.keys {
            let metadata =
                json!({"name": name, "namespace": "default", "labels": {CREDENTIAL_LABEL: "true"}});
            let data = json!({"apiKey": BASE64_STANDARD.encode(key)});
            apply(
                client,
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}),
                true,
            )
            .await?;
            let mut spec =
                json!({"credentials": [{"secretKeyRef": {"name": name, "key": "apiKey"}}]});
            // The vendors' SDKs read this too, and a key that was made for a relay must go only
            // there.
            if let Some(url) = variable(&format!("{}_BASE_URL", name.to_uppercase())) {
                spec["baseUrl"] = json!(url);
            }
            unless_edited(apply(client, resource("Provider", name, spec), false).await)?;
        }
        let mut defaults = json!({"model": self.model});
        if self.model == starter::MODEL {
            defaults["maxOutputTokens"] = json!(starter::OUTPUT_TOKENS);
        }
        let first_start = folder.state.model.is_none();
        if folder.state.model.as_ref() != Some(&self.model) {
            let company = resource(
                "Company",
                "default",
                json!({"displayName": "Acme", "agentDefaults": defaults}),
            );
            unless_edited(apply(client, company, false).await)?;
            unless_edited(apply(client, resource("Budget", BUDGET, self.budget()), false).await)?;
        }
        if first_start {
            for agent in serde_yaml::Deserializer::from_str(AGENTS) {
                unless_edited(apply(client, Value::deserialize(agent)?, false).await)?;
            }
        }
        folder.state.model = Some(self.model.clone());
        folder.save()
    }

    /// Returns the Budget's spec. It limits tokens if the model has no price, because a limit on
    /// money would refuse that model.
    fn budget(&self) -> Value {
        if is_priced(&self.model) {
            json!({"limitCents": MONTHLY_CENTS})
        } else {
            json!({"limitTokens": MONTHLY_TOKENS})
        }
    }

    pub(crate) fn summary(&self) -> String {
        if self.model == starter::MODEL {
            let variables: Vec<_> = BUILTINS
                .iter()
                .filter_map(|builtin| builtin.key_variables.first().cloned())
                .collect();
            return format!(
                "The agents use a tiny starter model on this machine. It can chat, but it cannot use tools.\n\
                 For a capable one, start again with one of these set:\n{}",
                variables.join(", ")
            );
        }
        let providers: Vec<_> = self
            .keys
            .iter()
            .map(|(builtin, _)| &*builtin.name)
            .collect();
        let found = if providers.is_empty() {
            "none".into()
        } else {
            providers.join(", ")
        };
        format!(
            "The quickstart's model is {}. Providers from keys in the environment: {found}.\n\
             `kubectl get budgets` shows what the company may spend.",
            self.model
        )
    }
}

fn unless_edited(applied: kube::Result<()>) -> kube::Result<()> {
    match applied {
        Err(kube::Error::Api(status)) if status.is_conflict() => {
            eprintln!("Keeping your edit. {}", status.message);
            Ok(())
        }
        other => other,
    }
}
