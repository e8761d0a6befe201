//! Resolves a model reference to a Provider and a model id.

use cadre_crds::{Agent, Model, Provider};
use chrono::{DateTime, Utc};
use kube::ResourceExt;

use super::CompanyView;
use crate::{
    builtin,
    clouds::{Bedrock, check_identity},
    endpoint::Endpoint,
    models::{DEFAULT_WINDOW_CAP, ModelProblem, ResolvedModel},
    prices::{AudioPrice, Listing, Prices, Purpose, Tariff},
    transcription::SpeechModel,
};

const CONTEXT_WINDOW: u32 = 128_000;
/// This stands for the window of a model whose own is not known.
const LARGEST_WINDOW: u32 = 2 << 20;

#[derive(Clone, Copy)]
struct ModelRef<'a> {
    provider: &'a str,
    id: &'a str,
}

fn declared<'a>(provider: &'a Provider, id: &str) -> Option<&'a Model> {
    provider
        .spec
        .models
        .iter()
        .flatten()
        .find(|model| model.id == id)
}

/// Returns the address by which the price tables know the Provider. A built-in provider keeps its
/// prices behind a relay.
fn listed_url(provider: &Provider, id: &str) -> Option<String> {
    let own = builtin::named(&provider.name_any()).map(|builtin| &builtin.maker(id).base_url);
    let url = own.or(provider.spec.base_url.as_ref())?;
    Some(Bedrock::at(url).map_or_else(|| url.clone(), |bedrock| bedrock.listed_url()))
}

/// Looks the model up in the price tables.
fn listing(prices: &Prices, provider: &Provider, id: &str, purpose: Purpose) -> Option<Listing> {
    prices.find(
        &listed_url(provider, id)?,
        id.trim_start_matches("models/"),
        purpose,
    )
}

impl CompanyView {
    /// Returns the company's own Providers by name, and then those that its host shares.
    pub fn all_providers(&self) -> impl Iterator<Item = (&String, &std::sync::Arc<Provider>)> {
        self.providers.iter().chain(&self.shared)
    }

    /// Resolves `reference`, which is split at its first slash. A bare name is an alias; or else a
    /// model of the default provider; or else a model of the one Provider that is known to have it.
    pub fn model(&self, reference: Option<&str>) -> Result<ResolvedModel, ModelProblem> {
        self.resolve(reference.ok_or(ModelProblem::ModelNotSet)?, Purpose::Chat)
    }

    fn resolve(&self, reference: &str, purpose: Purpose) -> Result<ResolvedModel, ModelProblem> {
        let ModelRef { provider: name, id } = match reference.split_once('/') {
            None => self.resolve_bare_name(reference, purpose)?,
            Some(("", _) | (_, "")) => return Err(ModelProblem::ModelNotFound(reference.into())),
            Some((provider, id)) => ModelRef { provider, id },
        };
        let provider = self
            .providers
            .get(name)
            .or(self.shared.get(name))
            .ok_or_else(|| ModelProblem::ProviderNotFound {
                model: reference.into(),
                provider: name.into(),
            })?;
        let is_shared = self.shared.contains_key(name);
        check_identity(provider, is_shared)?;
        let declared = declared(provider, id).cloned().unwrap_or_default();
        let listing = listing(&self.prices, provider, id, purpose);
        let own_window = declared.context_window.map(i32::unsigned_abs);
        let listed_window = listing.as_ref().and_then(|listing| listing.context_window);
        let default_price = provider.spec.default_price.map(Tariff::Own);
        Ok(ResolvedModel {
            endpoint: Endpoint::of(provider, id)?,
            provider: provider.clone(),
            is_shared,
            id: id.to_owned(),
            context_window: own_window
                .or(listed_window.map(|w| w.min(DEFAULT_WINDOW_CAP)))
                .unwrap_or(CONTEXT_WINDOW),
            max_input: own_window.max(listed_window).unwrap_or(LARGEST_WINDOW),
            tools: declared.tools.unwrap_or(true),
            images: declared.images.unwrap_or(true),
            streaming: declared.streaming.unwrap_or(true),
            tariff: declared
                .price
                .map(Tariff::Own)
                .or(listing.map(Tariff::Listed))
                .or(default_price),
        })
    }

    pub fn embedding_model(&self, reference: &str) -> Result<ResolvedModel, ModelProblem> {
        let model = self.resolve(reference, Purpose::Embedding)?;
        if model.endpoint.is_like_openai() {
            Ok(model)
        } else {
            Err(ModelProblem::EmbeddingUnsupported(reference.into()))
        }
    }

    /// Resolves a model that transcribes, with the price that it has `at` this time.
    pub fn speech_model(
        &self,
        reference: &str,
        at: DateTime<Utc>,
    ) -> Result<SpeechModel, ModelProblem> {
        let model = self.model(Some(reference))?;
        if !model.endpoint.is_like_openai() {
            return Err(ModelProblem::TranscriptionUnsupported(reference.into()));
        }
        let provider = &model.provider;
        let own = declared(provider, &model.id).and_then(AudioPrice::declared);
        let listed = || {
            let url = listed_url(provider, &model.id)?;
            self.prices.find_audio(&url, &model.id, at)
        };
        let default = provider.spec.default_price.map(AudioPrice::by_token);
        let price = own.or_else(listed).or(default);
        Ok(SpeechModel { model, price })
    }

    /// Returns the agent's model and its fallbacks, as far as they resolve.
    pub fn models_of(&self, agent: &Agent) -> Vec<ResolvedModel> {
        let fallbacks = self.fallbacks_of(agent).iter().map(String::as_str);
        self.model_of(agent)
            .into_iter()
            .chain(fallbacks)
            .filter_map(|name| self.model(Some(name)).ok())
            .collect()
    }

    /// Returns whether a word in a message is meant as a model. The default provider would take any
    /// word.
    pub fn names_model(&self, word: &str) -> bool {
        (word.contains('/') || self.aliased(word).next().is_some())
            && self.model(Some(word)).is_ok()
    }

    fn aliased<'a>(&'a self, alias: &'a str) -> impl Iterator<Item = ModelRef<'a>> {
        self.all_providers().flat_map(move |(name, provider)| {
            let models = provider.spec.models.iter().flatten();
            models
                .filter(move |m| m.alias.as_deref() == Some(alias))
                .map(|m| ModelRef {
                    provider: name,
                    id: &m.id,
                })
        })
    }

    fn resolve_bare_name<'a>(
        &'a self,
        word: &'a str,
        purpose: Purpose,
    ) -> Result<ModelRef<'a>, ModelProblem> {
        let mut found: Vec<_> = self.aliased(word).collect();
        if found.is_empty() {
            let has_it = |provider: &Provider| {
                declared(provider, word).is_some()
                    || listing(&self.prices, provider, word, purpose).is_some()
            };
            found = match self
                .company
                .as_ref()
                .and_then(|company| company.spec.default_provider.as_deref())
            {
                Some(default) => vec![ModelRef {
                    provider: default,
                    id: word,
                }],
                None => self
                    .all_providers()
                    .filter(|(_, p)| has_it(p))
                    .map(|(name, _)| ModelRef {
                        provider: name,
                        id: word,
                    })
                    .collect(),
            };
        }
        match found[..] {
            [] => Err(ModelProblem::ModelNotFound(word.into())),
            [only] => Ok(only),
            [first, second, ..] => Err(ModelProblem::AliasAmbiguous {
                alias: word.into(),
                first: format!("{}/{}", first.provider, first.id),
                second: format!("{}/{}", second.provider, second.id),
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use cadre_crds::SecretKeyRef;
    use serde_json::json;

    use super::*;
    use crate::{Objects, secrets::SecretProblem, testing::object};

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
    fn a_rate_for_input_alone_prices_embeddings_and_no_chat() {
        let keys = json!({"credentials": [{"secretKeyRef": {"name": "key", "key": "apiKey"}}]});
        let view = CompanyView::new(Objects {
            providers: vec![object("openai", keys)],
            ..Objects::default()
        });
        for reference in ["openai/text-embedding-3-small", "text-embedding-3-small"] {
            let tariff = view.embedding_model(reference).unwrap().tariff.unwrap();
            let two_cents = Some(20_000_000);
            assert_eq!(tariff.worst(1_000_000, 0, false, Utc::now()), two_cents);
        }
        let for_chat = view.model(Some("openai/text-embedding-3-small")).unwrap();
        assert!(for_chat.tariff.is_none());
    }

    #[test]
    fn the_clouds_need_no_prices_and_no_key_header() {
        use cadre_crds::KeyHeader::{Authorization, XApiKey, XGoogApiKey};
        let messages = Some("anthropic-messages");
        let vertex = "https://aiplatform.googleapis.com/v1/projects/p/locations/global";
        let mantle = "https://bedrock-mantle.us-east-1.api.aws/anthropic";
        let foundry = "https://acme.services.ai.azure.com/anthropic";
        for (url, api, id, header) in [
            (
                mantle,
                messages,
                "anthropic.claude-sonnet-4-6",
                Authorization,
            ),
            (vertex, None, "claude-sonnet-4-6", XGoogApiKey),
            (vertex, None, "gemini-3.8-flash", XGoogApiKey),
            (
                "https://acme.openai.azure.com/openai/v1",
                None,
                "gpt-5.4",
                Authorization,
            ),
            (foundry, messages, "claude-sonnet-4-6", XApiKey),
        ] {
            let view = CompanyView::new(Objects {
                providers: vec![object("cloud", json!({"baseUrl": url, "api": api}))],
                ..Objects::default()
            });
            let model = view.model(Some(&format!("cloud/{id}"))).unwrap();
            assert_eq!(model.endpoint.key_header, header, "{url}");
            assert!(model.tariff.is_some(), "{url} {id}");
        }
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
