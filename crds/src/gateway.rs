use std::collections::BTreeMap;

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{KeyRef, Plan, Resources, Status, Variable};

/// How the gateway runs.
#[skip_serializing_none]
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "cadre.dev",
    version = "v1alpha1",
    kind = "CadreGateway",
    status = "CadreGatewayStatus",
    derive = "PartialEq",
    doc = "The gateway that all companies share. The chart makes this object, and the controller runs a Deployment, a Service and a PodDisruptionBudget named cadre-gateway from it, in the namespace where Cadre is installed.",
    validation = Rule::new("self.metadata.name == 'default'")
        .message("a cluster has one gateway; name this object `default`"),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Available", type_ = "integer", json_path = ".status.availableReplicas"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CadreGatewaySpec {
    /// How many pods. Each opens up to 16 database connections. Left out, 2.
    #[schemars(range(min = 0, max = 100))]
    pub replicas: Option<i32>,
    /// The PostgreSQL database, of version 14 or later.
    pub database: Database,
    /// Left out, requests of 50m `cpu` and 64Mi `memory`, and no limits.
    pub resources: Option<Resources>,
    /// Variables for the gateway, such as `HTTPS_PROXY`.
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub env: Option<Vec<Variable>>,
    /// Labels that a node must have.
    #[schemars(extend("maxProperties" = 16))]
    pub node_selector: Option<BTreeMap<String, String>>,
    /// The gateway's address on the internet. Files that a chat platform takes only by link are served under it.
    #[schemars(length(max = 512), pattern(r"^https?://[^/@?#\s]+(/[^?#\s]*)?$"))]
    pub public_url: Option<String>,
    /// Private networks that every tenant's URLs may reach, such as `10.20.0.0/16`. Besides these, a tenant
    /// reaches only public addresses and the Services with a selector in its own namespace.
    #[schemars(length(max = 256), extend("items" = {"type": "string", "format": "cidr", "maxLength": 64}))]
    pub allowed_networks: Option<Vec<String>>,
    /// What the host gives to tenants and allows them. The first that selects a namespace applies.
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = [{
        "rule": "self.all(a, self.exists_one(b, a.name == b.name))", "message": "two plans have one name"
    }]))]
    pub plans: Option<Vec<Plan>>,
    /// After how many days a settled message is deleted, with its reply and its runs. Left out, never.
    /// The files of an Issue are deleted as long after it closes. The ledger is always kept.
    #[schemars(range(min = 1, max = 36_500))]
    pub retention_days: Option<i32>,
}

/// Where the gateway keeps its state.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Database {
    /// Holds the database's URI, in the namespace where Cadre is installed. It needs no label. A
    /// change to it replaces the pods. Until it exists, `Ready` is False with reason `SecretNotFound`.
    pub secret_key_ref: KeyRef,
    /// If true and the Secret is missing, the controller creates it for the chart's own PostgreSQL,
    /// with a random `password`. It never changes or deletes it.
    pub bundled: Option<bool>,
}

/// `Ready` is True once every pod has the current spec and at least one serves.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
#[non_exhaustive]
pub struct CadreGatewayStatus {
    #[serde(flatten)]
    pub common: Status,
    /// How many pods serve.
    pub available_replicas: Option<i32>,
    /// Where Cadre is installed, which is how `cadre` finds the gateway.
    pub namespace: Option<String>,
}
