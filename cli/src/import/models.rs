//! The Providers that imported agents need.

use cadre_rules::builtin;
use serde_json::{Value, json};

use super::report::{Report, Secret};
use crate::manifest;

struct Provider {
    /// The imported system calls the provider by this id.
    id: String,
    name: String,
    spec: Value,
}

pub(super) struct Providers {
    report: Report,
    all: Vec<Provider>,
}

impl Providers {
    pub(super) fn new(report: &Report) -> Self {
        Self {
            report: report.clone(),
            all: Vec::new(),
        }
    }

    /// If `key` is None, a built-in provider reads its usual variable, and any other needs no key.
    pub(super) fn add(&mut self, id: &str, mut spec: Value, key: Option<Secret>) {
        let names = Vec::from_iter(
            self.all
                .iter()
                .map(|provider| provider.name.clone())
                .chain([manifest::label(id, "provider", 50)]),
        );
        let name = manifest::labels(&names, "provider", 54)
            .pop()
            .unwrap_or_default();
        let usual = builtin::named(&name)
            .and_then(|builtin| builtin.key_variables.first().cloned())
            .map(Secret::Variable);
        if let Some(key) = key.or(usual) {
            let secret = format!("{name}-key");
            self.report.credential(&secret, "apiKey", key);
            spec["credentials"] = json!([{"secretKeyRef": {"name": secret, "key": "apiKey"}}]);
        }
        self.all.push(Provider {
            id: id.trim().to_lowercase(),
            name,
            spec,
        });
    }

    fn provider(&mut self, id: &str) -> Option<&mut Provider> {
        let id = id.trim().to_lowercase();
        if self.all.iter().all(|provider| provider.id != id) {
            if builtin::named(&id).is_none() {
                self.report.note(format_args!(
                    "Cadre does not know the provider {id}. Apply a Provider of that name, with \
                     its baseUrl and a key."
                ));
                return None;
            }
            self.add(&id, json!({}), None);
        }
        self.all.iter_mut().find(|provider| provider.id == id)
    }

    /// Returns Cadre's reference to the same model, and adds its Provider to the manifests.
    pub(super) fn model(&mut self, reference: &str) -> String {
        let Some((id, model)) = reference.trim().split_once('/') else {
            return reference.trim().into();
        };
        let name = match self.provider(id) {
            Some(provider) => provider.name.clone(),
            None => manifest::label(id, "provider", 50),
        };
        format!("{name}/{model}")
    }

    pub(super) fn alias(&mut self, reference: &str, alias: &str) {
        let Some((id, model)) = reference.split_once('/') else {
            return;
        };
        let Some(Provider { spec, .. }) = self.provider(id) else {
            return;
        };
        let mut models = spec["models"].as_array().cloned().unwrap_or_default();
        match models.iter_mut().find(|known| known["id"] == model) {
            Some(known) => known["alias"] = alias.into(),
            None => models.push(json!({"id": model, "alias": alias})),
        }
        spec["models"] = models.into();
    }

    pub(super) fn manifests(self) -> impl Iterator<Item = Value> {
        self.all
            .into_iter()
            .map(|provider| manifest::of("Provider", &provider.name, provider.spec))
    }
}
