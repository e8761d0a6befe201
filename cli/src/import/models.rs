//! The Providers that imported agents need.

use std::collections::HashMap;

use cadre_rules::builtin;
use serde_json::{Value, json};

use super::{
    address::{Reach, reach},
    report::{Report, Secret},
};
use crate::{manifest, values::items};

/// These are other systems' ids for built-in providers. Most stand for a subscription's login.
const OTHER_IDS: [(&str, &str); 14] = [
    ("claude-cli", "anthropic"),
    ("openai-codex", "openai"),
    ("codex", "openai"),
    ("codex-cli", "openai"),
    ("gemini", "google"),
    ("google-gemini-cli", "google"),
    ("minimax-portal", "minimax"),
    ("moonshotai", "moonshot"),
    ("opencode-zen", "opencode"),
    ("qwen", "dashscope"),
    ("vercel-ai-gateway", "vercel"),
    ("x-ai", "xai"),
    ("z-ai", "zai"),
    ("z.ai", "zai"),
];
/// These servers are at their usual addresses unless a setting says otherwise.
const LOCAL_SERVERS: [(&str, &str); 4] = [
    ("ollama", "http://127.0.0.1:11434/v1"),
    ("lmstudio", "http://127.0.0.1:1234/v1"),
    ("vllm", "http://127.0.0.1:8000/v1"),
    ("litellm", "http://127.0.0.1:4000/v1"),
];
/// A model that is named with no provider is known by how its name begins.
const MAKERS: [(&str, &str); 3] = [
    ("claude-", "anthropic"),
    ("gpt-", "openai"),
    ("gemini-", "google"),
];
const ALIAS_CHARS: usize = 64;

fn look_up(table: &[(&str, &'static str)], id: &str) -> Option<&'static str> {
    table
        .iter()
        .find(|(key, _)| *key == id)
        .map(|(_, value)| *value)
}

fn normal_id(id: &str) -> String {
    id.trim().to_lowercase()
}

struct Provider {
    /// The imported system calls the provider by this id.
    id: String,
    name: String,
    spec: Value,
    /// This is None if the imported settings do not say where the key is.
    key: Option<Secret>,
}

impl Provider {
    /// Only a server of one's own is taken to need no key.
    fn usual_key(&self) -> Option<Secret> {
        let builtin = builtin::named(&self.name);
        if let Some(variable) = builtin.and_then(|builtin| builtin.key_variables.first()) {
            return Some(Secret::Variable(variable.clone()));
        }
        let is_hosted = self.spec["baseUrl"]
            .as_str()
            .is_none_or(|url| reach(url) == Reach::Anyone);
        is_hosted.then(|| Secret::Elsewhere(format!("your API key for {}", self.id)))
    }
}

pub(super) struct Providers {
    report: Report,
    all: Vec<Provider>,
    /// Each key is an alias in lower case, and its value is what the alias stood for.
    aliases: HashMap<String, String>,
}

impl Providers {
    pub(super) fn new(report: &Report) -> Self {
        Self {
            report: report.clone(),
            all: Vec::new(),
            aliases: HashMap::new(),
        }
    }

    /// Returns whether the provider was added, which takes an address or a name that has one.
    pub(super) fn add(&mut self, id: &str, mut spec: Value, key: Option<Secret>) -> bool {
        let id = normal_id(id);
        let mut wanted = manifest::label(&id, "provider", 50);
        if spec["baseUrl"].is_null() && builtin::named(&wanted).is_none() {
            if let Some(url) = look_up(&LOCAL_SERVERS, &id) {
                spec["baseUrl"] = url.into();
            } else if let Some(ours) = look_up(&OTHER_IDS, &id) {
                self.report.note(format_args!(
                    "The provider {id} is now {ours}, which bills an API key and takes no login."
                ));
                wanted = ours.into();
            } else {
                return false;
            }
        }
        // Under another name, a built-in provider would have no address.
        if spec["baseUrl"].is_null() && self.all.iter().any(|provider| provider.name == wanted) {
            return true;
        }
        let taken = self.all.iter().map(|provider| provider.name.clone());
        let names = Vec::from_iter(taken.chain([wanted]));
        let name = manifest::labels(&names, "provider", 54)
            .pop()
            .unwrap_or_default();
        self.all.push(Provider {
            id,
            name,
            spec,
            key,
        });
        true
    }

    fn position(&self, id: &str) -> Option<usize> {
        let id = normal_id(id);
        let ours = look_up(&OTHER_IDS, &id).unwrap_or(&id);
        let by_id = self.all.iter().position(|provider| provider.id == id);
        by_id.or_else(|| self.all.iter().position(|provider| provider.name == ours))
    }

    fn provider(&mut self, id: &str) -> Option<&mut Provider> {
        if self.position(id).is_none() && !self.add(id, json!({}), None) {
            self.report.note(format_args!(
                "Cadre does not know the provider {}. Apply a Provider of that name, with its \
                 baseUrl and a key.",
                manifest::label(id, "provider", 50)
            ));
        }
        let position = self.position(id)?;
        self.all.get_mut(position)
    }

    /// Records that a provider has a key, wherever that is. Returns false if it is not imported.
    pub(super) fn has_key(&mut self, id: &str, place: String) -> bool {
        let Some(position) = self.position(id) else {
            return false;
        };
        let provider = &mut self.all[position];
        if provider.key.is_none() {
            provider.key = Some(Secret::Elsewhere(place));
        }
        true
    }

    /// Returns `provider/model` for an alias, or for a model that is named with no provider.
    fn in_full(&self, name: &str) -> Option<String> {
        if let Some(reference) = self.aliases.get(&name.to_lowercase()) {
            return Some(reference.clone());
        }
        let lists_it =
            |provider: &&Provider| items(&provider.spec["models"]).any(|model| model["id"] == name);
        let listing = self.all.iter().find(lists_it).map(|provider| &*provider.id);
        let maker = MAKERS.iter().find(|(start, _)| name.starts_with(start));
        let id = listing.or(maker.map(|(_, id)| *id))?;
        Some(format!("{id}/{name}"))
    }

    /// Returns Cadre's reference to the same model, and adds its Provider to the manifests.
    pub(super) fn model(&mut self, reference: &str) -> String {
        let mut reference = reference.trim().to_owned();
        if !reference.contains('/') {
            reference = self.in_full(&reference).unwrap_or(reference);
        }
        let Some((id, model)) = reference.split_once('/') else {
            return reference;
        };
        let name = match self.provider(id) {
            Some(provider) => provider.name.clone(),
            None => manifest::label(id, "provider", 50),
        };
        format!("{name}/{}", model.trim())
    }

    /// Does the same for `--model`. A local server that is named there is the user's own Provider,
    /// whose address a guess must not replace.
    pub(super) fn chosen_model(&mut self, reference: &str) -> String {
        match reference.split_once('/') {
            Some((id, _)) if look_up(&LOCAL_SERVERS, id).is_some() => reference.into(),
            _ => self.model(reference),
        }
    }

    /// Returns whether the alias is in the manifests, which takes the model's Provider.
    pub(super) fn alias(&mut self, reference: &str, alias: &str) -> bool {
        self.aliases.insert(alias.to_lowercase(), reference.into());
        let report = self.report.clone();
        let Some((id, model)) = reference.split_once('/') else {
            return false;
        };
        let Some(Provider { spec, .. }) = self.provider(id) else {
            return false;
        };
        let words = alias.split(|c: char| c.is_whitespace() || c == '/');
        let joined = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
        let ours = format!("{joined:.ALIAS_CHARS$}");
        if ours.is_empty() {
            return false;
        }
        if ours != alias {
            report.note(format_args!(
                "The alias {alias:?} is now {ours}, since an alias has no spaces or slashes and at \
                 most {ALIAS_CHARS} characters."
            ));
        }
        let mut models = spec["models"].as_array().cloned().unwrap_or_default();
        match models.iter_mut().find(|known| known["id"] == model) {
            Some(known) => known["alias"] = ours.into(),
            None => models.push(json!({"id": model, "alias": ours})),
        }
        spec["models"] = models.into();
        true
    }

    /// Returns the Providers, and reports the credentials that they need.
    pub(super) fn manifests(self) -> Vec<Value> {
        let manifest = |mut provider: Provider| {
            if let Some(key) = provider.key.take().or_else(|| provider.usual_key()) {
                let secret = format!("{}-key", provider.name);
                self.report.credential(&secret, "apiKey", key);
                provider.spec["credentials"] =
                    json!([{"secretKeyRef": {"name": secret, "key": "apiKey"}}]);
            }
            manifest::of("Provider", &provider.name, provider.spec)
        };
        self.all.into_iter().map(manifest).collect()
    }
}
