//! From a model ref to a service, a model id and a credential.

use std::{sync::Arc, time::Duration};

use cadre_crds::{MaxTokensField, Provider, ProviderApi, SecretKeyRef};
use kube::ResourceExt;

use crate::{CompanyView, builtin, secrets::SecretProblem, settings::duration_or};

const CONTEXT_WINDOW: u32 = 128_000;
const TIMEOUT: Duration = Duration::from_secs(120);

/// Why no model can be called.
#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
pub enum ModelProblem {
    #[error("no model is set; set spec.model on the Agent, or spec.agentDefaults.model on the Company")]
    ModelNotSet,
    #[error("model {0} is unknown; write it as provider/model, or give a Provider's model that alias")]
    ModelNotFound(String),
    #[error("alias {alias} stands for both {first} and {second}; use one of those, or rename an alias")]
    AliasAmbiguous { alias: String, first: String, second: String },
    #[error("model {model} needs a Provider named {provider} in this namespace; create it or change the model")]
    ProviderNotFound { model: String, provider: String },
    #[error("Provider {0} is not a built-in one; set its spec.baseUrl")]
    BaseUrlMissing(String),
    #[error("Provider {0} needs an API key; add one to its spec.credentials")]
    CredentialMissing(String),
    #[error("no credential of Provider {provider} is for agent {agent}; add the agent to one")]
    CredentialNotGranted { provider: String, agent: String },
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

/// How to reach a Provider, with the built-in values filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub api: ProviderApi,
    pub base_url: String,
    pub max_tokens_field: MaxTokensField,
    pub stream_options: bool,
    pub timeout: Duration,
}

impl Endpoint {
    pub fn of(provider: &Provider) -> Result<Self, ModelProblem> {
        let (name, spec) = (provider.name_any(), &provider.spec);
        let builtin = builtin::named(&name);
        let base_url = match (&spec.base_url, builtin) {
            (Some(url), _) => url.trim_end_matches('/'),
            (None, None) => return Err(ModelProblem::BaseUrlMissing(name)),
            (None, Some(_)) if spec.credentials.as_deref().unwrap_or_default().is_empty() => {
                return Err(ModelProblem::CredentialMissing(name));
            }
            (None, Some(builtin)) => builtin.base_url,
        };
        Ok(Self {
            api: spec.api.or(builtin.map(|b| b.api)).unwrap_or_default(),
            base_url: base_url.to_owned(),
            max_tokens_field: spec.max_tokens_field.or(builtin.map(|b| b.max_tokens_field)).unwrap_or_default(),
            stream_options: builtin.is_none_or(|b| b.stream_options),
            timeout: duration_or(spec.timeout.as_deref(), TIMEOUT),
        })
    }

    /// The one URL that the proxy calls.
    pub fn url(&self) -> String {
        match self.api {
            // Anthropic's SDKs take the base without `/v1`, and many guides write it with.
            ProviderApi::AnthropicMessages => format!("{}/v1/messages", self.base_url.trim_end_matches("/v1")),
            _ => format!("{}/chat/completions", self.base_url),
        }
    }
}

/// A model whose Provider exists and has an address.
#[derive(Clone, Debug)]
pub struct ResolvedModel {
    provider: Arc<Provider>,
    pub endpoint: Endpoint,
    pub id: String,
    pub context_window: u32,
    pub tools: bool,
}

impl ResolvedModel {
    pub fn provider_name(&self) -> String {
        self.provider.name_any()
    }

    /// `provider/model`, which resolves to this model again.
    pub fn reference(&self) -> String {
        format!("{}/{}", self.provider_name(), self.id)
    }

    /// The first credential for `agent` that `read` can read, or `None` if the Provider has none.
    pub fn credential<T>(
        &self,
        agent: &str,
        read: impl Fn(&SecretKeyRef) -> Result<T, SecretProblem>,
    ) -> Result<Option<T>, ModelProblem> {
        let all = self.provider.spec.credentials.as_deref().unwrap_or_default();
        let granted = all.iter().filter(|c| c.agents.as_ref().is_none_or(|names| names.iter().any(|n| n == agent)));
        let mut first_problem = None;
        for credential in granted {
            match read(&credential.secret_key_ref) {
                Ok(value) => return Ok(Some(value)),
                Err(problem) => first_problem = first_problem.or(Some(problem)),
            }
        }
        match first_problem {
            Some(problem) => Err(ModelProblem::Secret(self.provider_name(), problem)),
            None if all.is_empty() => Ok(None),
            None => Err(ModelProblem::CredentialNotGranted { provider: self.provider_name(), agent: agent.into() }),
        }
    }
}

impl CompanyView {
    /// Splits `reference` at its first slash; a bare name is an alias.
    pub fn model(&self, reference: Option<&str>) -> Result<ResolvedModel, ModelProblem> {
        let reference = reference.ok_or(ModelProblem::ModelNotSet)?;
        let (name, id) = match reference.split_once('/') {
            None => self.alias(reference)?,
            Some(("", _) | (_, "")) => return Err(ModelProblem::ModelNotFound(reference.into())),
            Some(parts) => parts,
        };
        let provider = self
            .providers
            .get(name)
            .ok_or_else(|| ModelProblem::ProviderNotFound { model: reference.into(), provider: name.into() })?;
        let facts = provider.spec.models.iter().flatten().find(|model| model.id == id);
        Ok(ResolvedModel {
            endpoint: Endpoint::of(provider)?,
            provider: provider.clone(),
            id: id.to_owned(),
            context_window: facts.and_then(|m| m.context_window).map_or(CONTEXT_WINDOW, i32::unsigned_abs),
            tools: facts.and_then(|m| m.tools).unwrap_or(true),
        })
    }

    fn alias(&self, alias: &str) -> Result<(&str, &str), ModelProblem> {
        let mut found = self.providers.iter().flat_map(|(name, provider)| {
            let models = provider.spec.models.iter().flatten();
            models.filter(|m| m.alias.as_deref() == Some(alias)).map(|m| (name.as_str(), m.id.as_str()))
        });
        match (found.next(), found.next()) {
            (None, _) => Err(ModelProblem::ModelNotFound(alias.into())),
            (Some(only), None) => Ok(only),
            (Some(first), Some(second)) => Err(ModelProblem::AliasAmbiguous {
                alias: alias.into(),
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
        CompanyView::new(Objects { providers, ..Objects::default() })
    }

    #[test]
    fn a_ref_splits_at_its_first_slash_and_a_bare_name_is_an_alias() {
        let model = view().model(Some("openrouter/moonshotai/kimi-k2")).unwrap();
        assert_eq!(model.id, "moonshotai/kimi-k2");
        assert_eq!(model.endpoint.url(), "https://openrouter.ai/api/v1/chat/completions");

        let model = view().model(Some("big")).unwrap();
        assert_eq!((model.reference().as_str(), model.context_window, model.tools), ("local/org/big", 8192, false));
        assert_eq!(model.endpoint.url(), "http://box/v1/messages");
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
    fn an_agent_gets_the_first_readable_credential_granted_to_it() {
        let read = |key: &SecretKeyRef| match key.name.as_str() {
            "gone" => Err(SecretProblem::SecretKeyNotFound { name: key.name.clone(), key: key.key.clone() }),
            name => Ok(name.to_owned()),
        };
        let model = view().model(Some("openrouter/x")).unwrap();
        assert_eq!(model.credential("cto", read), Ok(Some("spare".into())));
        assert_eq!(model.credential("dev", read).unwrap_err().reason(), "SecretKeyNotFound");
        assert_eq!(model.credential("intern", read).unwrap_err().reason(), "CredentialNotGranted");
        assert_eq!(view().model(Some("big")).unwrap().credential("intern", read), Ok(None));
    }
}
