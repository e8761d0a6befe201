use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{NOT_BLANK, SecretRef, Status};

/// The account, and how to sign in to it.
#[skip_serializing_none]
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "cadre.dev",
    version = "v1alpha1",
    kind = "Channel",
    namespaced,
    category = "cadre",
    status = "Status",
    derive = "PartialEq",
    doc = "One account on one platform, through which people reach agents. Bindings choose the agent.",
    printcolumn(name = "Type", type_ = "string", json_path = ".spec.type"),
    printcolumn(name = "Account", type_ = "string", json_path = ".spec.accountId"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[x_kube(validation = Rule::new("self.type != 'api' || has(self.secretRef)")
    .message("an api Channel needs secretRef: a Secret whose key `token` callers present"))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ChannelSpec {
    /// `api` opens the OpenAI-compatible chat route to whoever has the Secret's `token`.
    #[serde(rename = "type")]
    pub type_: ChannelType,
    /// The name by which Bindings choose this account. Left out, `default`. Of two Channels with
    /// one type and account, the newer has `Ready` False with reason `DuplicateAccount`.
    #[schemars(length(max = 64), pattern(NOT_BLANK))]
    pub account_id: Option<String>,
    /// The Secret whose key `token` belongs to this account.
    pub secret_ref: Option<SecretRef>,
    /// What becomes of a message that no Binding takes: it goes to the company's `defaultAgent`
    /// (the default), or with `hold` to nobody.
    pub unmatched: Option<Unmatched>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ChannelType {
    #[default]
    Api,
}

impl ChannelType {
    /// The name that Bindings and session keys use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Api => "api",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Unmatched {
    #[default]
    DefaultAgent,
    Hold,
}
