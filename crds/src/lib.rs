//! The resources of `cadre.dev/v1alpha1`.
//!
//! Field comments become `kubectl explain`, so they speak to someone holding YAML. Later releases
//! add fields and variants, so every type is `#[non_exhaustive]`: start from `Default` or
//! deserialize, then set what you need.

// Both lints misread the derives: printer columns repeat their type, and `KubeSchema` copies the struct.
#![allow(clippy::duplicated_attributes, unreachable_pub)]

mod agent;
mod binding;
mod channel;
mod company;
mod provider;
mod settings;
mod shared;

pub use agent::*;
pub use binding::*;
pub use channel::*;
pub use company::*;
pub use provider::*;
pub use settings::*;
pub use shared::*;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

/// The label, set to `"true"`, without which the gateway does not read a Secret.
pub const CREDENTIAL_LABEL: &str = "cadre.dev/credential";

/// The label that names the Agent on each object of its workload.
pub const AGENT_LABEL: &str = "cadre.dev/agent";

/// The definition of every kind, in name order.
pub fn definitions() -> Vec<CustomResourceDefinition> {
    vec![Agent::crd(), Binding::crd(), Channel::crd(), Company::crd(), Provider::crd()]
}
