//! Types that several kinds use.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ChannelRuntime;

pub(crate) const DNS_LABEL: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
pub(crate) const OBJECT_NAME: &str = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$";
pub(crate) const NOT_BLANK: &str = r"\S";

/// What the controller last made of this object.
// The default keeps Flux and Helm from taking an object with no status for a healthy one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
#[non_exhaustive]
pub struct Status {
    /// The `metadata.generation` that this status describes; -1 until the controller has seen it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `Ready` is True when the object is valid and reconciled. `Stalled` is True when only an edit
    /// will help. Each message names the fix.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// A Channel's `runtime`. No other kind has it here.
    #[serde(default, rename = "runtime", skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub channel_runtime: Option<ChannelRuntime>,
}

/// A Secret in this namespace, labelled `cadre.dev/credential=true`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SecretRef {
    /// The Secret's name.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub name: String,
}

/// One key of a Secret in this namespace, labelled `cadre.dev/credential=true`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SecretKeyRef {
    /// The Secret's name.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub name: String,
    /// The key that holds the value.
    #[schemars(length(max = 253), pattern("^[-._a-zA-Z0-9]+$"))]
    pub key: String,
}
