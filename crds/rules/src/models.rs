//! From a model ref to a service, a model id and a credential.

use std::sync::Arc;

use cadre_crds::{Agent, Model, Provider, SecretKeyRef};
use kube::ResourceExt;

use crate::{
    CompanyView,
    budget::Limit,
    builtin,
    endpoint::Endpoint,
    prices::{Listing, Prices, Tariff},
    secrets::SecretProblem,
    settings::Settings,
};

const CONTEXT_WINDOW: u32 = 128_000;
/// Unless told to, an agent fills no more of a window than this: each step pays for all of it.
const THRIFTY_WINDOW: u32 = 200_000;
/// Stands for the window of a model whose own is not known.
const LARGEST_WINDOW: u32 = 2 << 20;
/// The output cap of an agent that sets none. Reasoning counts against it, and so does a file that is written.
const OUTPUT_TOKENS: u32 = 16_384;
/// The same for a model with a window of at least [`THRIFTY_WINDOW`], since those allow longer answers too.
const LARGE_OUTPUT_TOKENS: u32 = 32_000;

/// Why no model can be called.
#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
pub enum ModelProblem {
    #[error(
        "no model is set; set spec.model on the Agent, or spec.agentDefaults.model on the Company"
    )]
    ModelNotSet,
    #[error(
        "model {0} is unknown; write it as provider/model, give a Provider's model that alias, or set the Company's defaultProvider"
    )]
    ModelNotFound(String),
    #[error("{alias} stands for both {first} and {second}; write one of those instead")]
    AliasAmbiguous {
        alias: String,
        first: String,
        second: String,
    },
    #[error(
        "model {model} needs a Provider named {provider} in this namespace; create it or change the model"
    )]
    ProviderNotFound { model: String, provider: String },
    #[error("Provider {0} is not a built-in one; set its spec.baseUrl")]
    BaseUrlMissing(String),
    #[error("Provider {0} needs an API key; add one to its spec.credentials")]
    CredentialMissing(String),
    #[error("no credential of Provider {provider} is for agent {agent}; add the agent to one")]
    CredentialNotGranted { provider: String, agent: String },
    #[error(
        "model {model} has no known price, and {budget} limits money; set its price, or defaultPrice, in the Provider"
    )]
    PriceUnknown { model: String, budget: String },
    #[error(
        "the adapter {adapter} speaks only {needed}, and model {model} does not; choose a model that does"
    )]
    ProtocolMismatch {
        adapter: &'static str,
        needed: &'static str,
        model: String,
    },
    #[error(
        "the adapter {0} has a shell, and spec.tools does not allow exec; allow it, or use the builtin adapter"
    )]
    ShellDenied(&'static str),
    #[error(
        "model {0} cannot embed, since its Provider speaks none of OpenAI's protocols; change memory.embeddingModel"
    )]
    EmbeddingUnsupported(String),
    #[error(
        "the host's Provider {0} has no key that can be read; tell the host, or create a Provider of your own"
    )]
    HostCredentialMissing(String),
    #[error("Provider {0}: {1}")]
    Secret(String, SecretProblem),
}

impl ModelProblem {
    /// The condition's reason.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Secret(_, problem) => problem.into(),
            other => other.into(),
        }
    }
}

/// A model whose Provider exists and has an address.
#[derive(Clone, Debug)]
pub struct ResolvedModel {
    pub provider: Arc<Provider>,
    /// Whether that is the host's.
    pub is_shared: bool,
    pub endpoint: Endpoint,
    pub id: String,
    /// How many tokens an agent fills.
    pub context_window: u32,
    /// The most tokens that the model may accept.
    pub max_input: u32,
    pub tools: bool,
    pub images: bool,
    pub streaming: bool,
    pub tariff: Option<Tariff>,
}

impl ResolvedModel {
    pub fn provider_name(&self) -> String {
        self.provider.name_any()
    }

    /// `provider/model`, which resolves to this model again.
    pub fn reference(&self) -> String {
        format!("{}/{}", self.provider_name(), self.id)
    }

    /// The most tokens that one call of this agent may produce.
    pub fn output_cap(&self, settings: &Settings) -> u32 {
        let usual = if self.context_window >= THRIFTY_WINDOW {
            LARGE_OUTPUT_TOKENS
        } else {
            OUTPUT_TOKENS
        };
        settings.max_output_tokens.unwrap_or(usual)
    }

    /// The credentials for `agent` that `read` can read in the Provider's namespace, in order. None, if the Provider has none.
    pub fn credentials<T>(
        &self,
        agent: &str,
        read: impl Fn(&str, &SecretKeyRef) -> Result<T, SecretProblem>,
    ) -> Result<Vec<T>, ModelProblem> {
        let all = self
            .provider
            .spec
            .credentials
            .as_deref()
            .unwrap_or_default();
        // A tenant can give an agent any name.
        let is_named =
            |names: &Vec<String>| !self.is_shared && names.iter().any(|name| name == agent);
        let granted = all
            .iter()
            .filter(|credential| credential.agents.as_ref().is_none_or(is_named));
        let mut readable = Vec::new();
        let mut first_problem = None;
        for credential in granted {
            match read(
                self.provider
                    .metadata
                    .namespace
                    .as_deref()
                    .unwrap_or_default(),
                &credential.secret_key_ref,
            ) {
                Ok(value) => readable.push(value),
                Err(problem) => first_problem = first_problem.or(Some(problem)),
            }
        }
        match first_problem {
            _ if all.is_empty() || !readable.is_empty() => Ok(readable),
            _ if self.is_shared => Err(ModelProblem::HostCredentialMissing(self.provider_name())),
            Some(problem) => Err(ModelProblem::Secret(self.provider_name(), problem)),
            None => Err(ModelProblem::CredentialNotGranted {
                provider: self.provider_name(),
                agent: agent.into(),
            }),
        }
    }

    /// An unknown price is never taken for zero.
    pub fn check_priced(&self, limits: &[&Limit]) -> Result<(), ModelProblem> {
        match limits
            .iter()
            .find(|limit| limit.ceiling.nanos.is_some())
            .filter(|_| self.tariff.is_none())
        {
            Some(limit) => Err(ModelProblem::PriceUnknown {
                model: self.reference(),
                budget: limit.to_string(),
            }),
            None => Ok(()),
        }
    }
}

fn facts<'a>(provider: &'a Provider, id: &str) -> Option<&'a Model> {
    provider
        .spec
        .models
        .iter()
        .flatten()
        .find(|model| model.id == id)
}

/// A built-in provider keeps its prices behind a relay.
fn listing(prices: &Prices, provider: &Provider, id: &str) -> Option<Listing> {
    let own = builtin::named(&provider.name_any()).map(|builtin| &builtin.maker(id).base_url);
    prices.find(
        own.or(provider.spec.base_url.as_ref())?,
        id.trim_start_matches("models/"),
    )
}

impl CompanyView {
    /// Splits `reference` at its first slash. A bare name is an alias, else a model of the default
    /// provider, else of the one Provider that is known to have it.
    pub fn model(&self, reference: Option<&str>) -> Result<ResolvedModel, ModelProblem> {
        let reference = reference.ok_or(ModelProblem::ModelNotSet)?;
        let (name, id) = match reference.split_once('/') {
            None => self.bare(reference)?,
            Some(("", _) | (_, "")) => return Err(ModelProblem::ModelNotFound(reference.into())),
            Some(parts) => parts,
        };
        let provider = self
            .providers
            .get(name)
            .or(self.shared.get(name))
            .ok_or_else(|| ModelProblem::ProviderNotFound {
                model: reference.into(),
                provider: name.into(),
            })?;
        let facts = facts(provider, id).cloned().unwrap_or_default();
        let listing = listing(&self.prices, provider, id);
        let own_window = facts.context_window.map(i32::unsigned_abs);
        let listed_window = listing.as_ref().and_then(|listing| listing.context_window);
        let default_price = provider.spec.default_price.map(Tariff::Own);
        Ok(ResolvedModel {
            endpoint: Endpoint::of(provider, id)?,
            provider: provider.clone(),
            is_shared: self.shared.contains_key(name),
            id: id.to_owned(),
            context_window: own_window
                .or(listed_window.map(|w| w.min(THRIFTY_WINDOW)))
                .unwrap_or(CONTEXT_WINDOW),
            max_input: own_window.max(listed_window).unwrap_or(LARGEST_WINDOW),
            tools: facts.tools.unwrap_or(true),
            images: facts.images.unwrap_or(true),
            streaming: facts.streaming.unwrap_or(true),
            tariff: facts
                .price
                .map(Tariff::Own)
                .or(listing.map(Tariff::Listed))
                .or(default_price),
        })
    }

    pub fn embedding_model(&self, reference: &str) -> Result<ResolvedModel, ModelProblem> {
        let model = self.model(Some(reference))?;
        if model.endpoint.embeds() {
            Ok(model)
        } else {
            Err(ModelProblem::EmbeddingUnsupported(reference.into()))
        }
    }

    /// The agent's model and its fallbacks, as far as they resolve.
    pub fn models_of(&self, agent: &Agent) -> Vec<ResolvedModel> {
        let fallbacks = self.fallbacks_of(agent).iter().map(String::as_str);
        self.model_of(agent)
            .into_iter()
            .chain(fallbacks)
            .filter_map(|name| self.model(Some(name)).ok())
            .collect()
    }

    /// Whether a word in a message is meant as a model. The default provider would take any word.
    pub fn names_model(&self, word: &str) -> bool {
        (word.contains('/') || self.aliased(word).next().is_some())
            && self.model(Some(word)).is_ok()
    }

    fn aliased<'a>(&'a self, alias: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.providers
            .iter()
            .chain(&self.shared)
            .flat_map(move |(name, provider)| {
                let models = provider.spec.models.iter().flatten();
                models
                    .filter(move |m| m.alias.as_deref() == Some(alias))
                    .map(|m| (name.as_str(), m.id.as_str()))
            })
    }

    fn bare<'a>(&'a self, word: &'a str) -> Result<(&'a str, &'a str), ModelProblem> {
        let mut found: Vec<_> = self.aliased(word).collect();
        if found.is_empty() {
            let has_it = |provider: &Provider| {
                facts(provider, word).is_some() || listing(&self.prices, provider, word).is_some()
            };
            found = match self
                .company
                .as_ref()
                .and_then(|company| company.spec.default_provider.as_deref())
            {
                Some(default) => vec![(default, word)],
                None => self
                    .providers
                    .iter()
                    .chain(&self.shared)
                    .filter(|(_, p)| has_it(p))
                    .map(|(name, _)| (&**name, word))
                    .collect(),
            };
        }
        match found[..] {
            [] => Err(ModelProblem::ModelNotFound(word.into())),
            [only] => Ok(only),
            [first, second, ..] => Err(ModelProblem::AliasAmbiguous {
                alias: word.into(),
                first: format!("{}/{}", first.0, first.1),
                second: format!("{}/{}", second.0, second.1),
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Objects, testing::object};

    fn view() -> CompanyView {
        let key = |name: &str| json!({"name": name, "key": "apiKey"});
        let providers = vec![
            object(
                "openrouter",
                json!({"credentials": [
                {"secretKeyRef": key("gone"), "agents": ["cto", "dev"]},
                {"secretKeyRef": key("spare"), "agents": ["cto"]}]}),
            ),
            object(
                "local",
                json!({"api": "anthropic-messages", "baseUrl": "http://box/v1/", "models": [
                {"id": "org/big", "alias": "big", "contextWindow": 8192, "tools": false},
                {"id": "a", "alias": "twin"}, {"id": "b", "alias": "twin"}]}),
            ),
            object("anthropic", json!({})),
            object("custom", json!({})),
        ];
        CompanyView::new(Objects {
            providers,
            ..Objects::default()
        })
    }

    #[test]
    fn a_ref_splits_at_its_first_slash_and_a_bare_name_is_an_alias() {
        let model = view().model(Some("openrouter/moonshotai/kimi-k2")).unwrap();
        assert_eq!(model.id, "moonshotai/kimi-k2");
        assert_eq!(
            model.endpoint.url("", false),
            "https://openrouter.ai/api/v1/chat/completions"
        );

        let model = view().model(Some("big")).unwrap();
        assert_eq!(
            (
                model.reference().as_str(),
                model.context_window,
                model.tools
            ),
            ("local/org/big", 8192, false)
        );
        assert_eq!(model.endpoint.url("", false), "http://box/v1/messages");
    }

    #[test]
    fn each_mistake_has_its_own_reason() {
        let reason = |model| view().model(model).unwrap_err().reason();
        assert_eq!(reason(None), "ModelNotSet");
        assert_eq!(reason(Some("small")), "ModelNotFound");
        assert_eq!(reason(Some("local/")), "ModelNotFound");
        assert_eq!(reason(Some("twin")), "AliasAmbiguous");
        assert_eq!(reason(Some("groq/x")), "ProviderNotFound");
        assert_eq!(reason(Some("anthropic/x")), "CredentialMissing");
        assert_eq!(reason(Some("custom/x")), "BaseUrlMissing");
    }

    #[test]
    fn an_agent_gets_the_readable_credentials_granted_to_it() {
        let read = |_: &str, key: &SecretKeyRef| match key.name.as_str() {
            "gone" => Err(SecretProblem::SecretKeyNotFound {
                name: key.name.clone(),
                key: key.key.clone(),
            }),
            name => Ok(name.to_owned()),
        };
        let model = view().model(Some("openrouter/x")).unwrap();
        assert_eq!(model.credentials("cto", read), Ok(vec!["spare".to_owned()]));
        assert_eq!(
            model.credentials("dev", read).unwrap_err().reason(),
            "SecretKeyNotFound"
        );
        assert_eq!(
            model.credentials("intern", read).unwrap_err().reason(),
            "CredentialNotGranted"
        );
        assert_eq!(
            view()
                .model(Some("big"))
                .unwrap()
                .credentials("intern", read),
            Ok(Vec::new())
        );
    }

    #[test]
    fn a_bare_name_goes_to_the_default_provider_else_to_the_one_that_has_it() {
        let view = |company| {
            let providers = ["anthropic", "local"]
                .map(|name| object(name, json!({"baseUrl": "http://relay"})))
                .into();
            CompanyView::new(Objects {
                providers,
                company: Some(object("default", company)),
                ..Objects::default()
            })
        };
        assert_eq!(
            view(json!({}))
                .model(Some("claude-sonnet-4-6"))
                .unwrap()
                .reference(),
            "anthropic/claude-sonnet-4-6"
        );
        assert_eq!(
            view(json!({})).model(Some("hello")).unwrap_err().reason(),
            "ModelNotFound"
        );
        let view = view(json!({"defaultProvider": "local"}));
        assert_eq!(
            view.model(Some("hello")).unwrap().reference(),
            "local/hello"
        );
        assert!(!view.names_model("hello") && view.names_model("local/hello"));
    }

    #[test]
    fn a_models_own_price_beats_the_table_which_beats_the_default() {
        let price = |output: u32| json!({"input": 0, "output": output});
        let spec = json!({"baseUrl": "http://relay", "defaultPrice": price(1), "models": [{"id": "claude-haiku-4-5", "price": price(2)}]});
        let view = CompanyView::new(Objects {
            providers: vec![object("anthropic", spec)],
            ..Objects::default()
        });
        let rate = |id| {
            view.model(Some(id))
                .unwrap()
                .tariff
                .unwrap()
                .worst(0, 1, false, Default::default())
                .unwrap()
        };
        let rates = [
            "anthropic/claude-haiku-4-5",
            "anthropic/claude-sonnet-4-6",
            "anthropic/new",
        ]
        .map(rate);
        assert_eq!(rates, [2000, 15_000, 1000]);
    }
}
