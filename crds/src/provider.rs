use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{DNS_LABEL, SecretKeyRef, Status};

/// Where the models are, and the keys to them.
#[skip_serializing_none]
#[derive(CustomResource, JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "cadre.dev",
    version = "v1alpha1",
    kind = "Provider",
    namespaced,
    category = "cadre",
    status = "ProviderStatus",
    derive = "PartialEq",
    doc = "A model service. Its name is the prefix in model refs. One named anthropic, openai, google, openrouter, mistral or groq needs only credentials. Only the gateway reads them.",
    printcolumn(name = "API", type_ = "string", json_path = ".status.api"),
    printcolumn(name = "URL", type_ = "string", json_path = ".status.baseUrl"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ProviderSpec {
    /// The wire protocol. Left out, the built-in provider's, else `openai-completions`.
    pub api: Option<ProviderApi>,
    /// Where the service is, such as `http://vllm:8000/v1`. A built-in provider has its own.
    #[schemars(length(max = 2048), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^https?://[^/@?#[:space:]]+(/[^?#[:space:]]*)?$') && isURL(self)",
        "message": "baseUrl is an http or https URL with no user, password, query or fragment; put keys in credentials"
    }]))]
    pub base_url: Option<String>,
    /// A call uses the first of these that applies to its agent and can be read. Leave it out for
    /// a server that needs no key.
    #[schemars(length(max = 64))]
    pub credentials: Option<Vec<Credential>>,
    /// What Cadre should know of particular models. Others may be used too.
    #[schemars(length(max = 256), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["id"]))]
    pub models: Option<Vec<Model>>,
    /// How long the service may stay silent, before or within an answer. Left out, 2m.
    #[schemars(length(max = 12), pattern("^([1-9][0-9]{0,3}[sm])+$"))]
    pub timeout: Option<String>,
    /// The field in which an `openai-completions` service expects the output cap. Left out, the
    /// built-in provider's, else `max_tokens`.
    pub max_tokens_field: Option<MaxTokensField>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ProviderApi {
    #[default]
    OpenaiCompletions,
    AnthropicMessages,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MaxTokensField {
    #[default]
    MaxTokens,
    MaxCompletionTokens,
}

/// An API key, and who spends on it.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Credential {
    /// Where the key is. Until it can be read, `Ready` is False with reason `SecretNotFound`,
    /// `SecretNotLabelled` or `SecretKeyNotFound`.
    pub secret_key_ref: SecretKeyRef,
    /// The Agents whose calls use this key. Left out, every Agent in the namespace.
    #[schemars(length(max = 256), inner(length(max = 40), pattern(DNS_LABEL)))]
    pub agents: Option<Vec<String>>,
}

/// Facts about one model.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Model {
    /// The service's own name for the model.
    #[schemars(length(min = 1, max = 200), pattern(r"^\S+$"))]
    pub id: String,
    /// A short name that Agents may give as their `model`.
    #[schemars(length(max = 64), pattern(r"^[^/\s]+$"))]
    pub alias: Option<String>,
    /// How many tokens the model takes in. The oldest turns are left out to fit. Left out, 128000.
    #[schemars(range(min = 512, max = 100_000_000))]
    pub context_window: Option<i32>,
    /// Whether the model can call tools. If false it is offered none. Left out, true.
    pub tools: Option<bool>,
}

/// Whether the Provider can be called. The controller does not contact the service.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
#[non_exhaustive]
pub struct ProviderStatus {
    #[serde(flatten)]
    pub common: Status,
    /// The protocol in force.
    pub api: Option<ProviderApi>,
    /// The address in force.
    pub base_url: Option<String>,
}
