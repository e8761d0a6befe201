//! The manifests that run one agent.
//!
//! Instructions, tools and the model are not in them. Those reach the agent with each run, so that
//! changing them restarts nothing.

use cadre_crds::{AGENT_LABEL, Agent, Egress};
use cadre_rules::{
    settings::Settings,
    workload::{self, AUDIENCE, DATA_PATH, TOKEN_PATH},
};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use crate::Options;

/// Private, shared, link-local (cloud metadata), benchmarking, multicast and reserved ranges.
const NOT_PUBLIC_V4: [&str; 9] = [
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "224.0.0.0/3",
];
const USER: i64 = 65532;

pub(super) struct Workload<'a> {
    pub(super) agent: &'a Agent,
    pub(super) settings: &'a Settings,
    pub(super) options: &'a Options,
}

impl Workload<'_> {
    pub(super) fn name(&self) -> String {
        workload::name(&self.agent.name_any())
    }

    fn labels(&self) -> Value {
        json!({AGENT_LABEL: self.agent.name_any()})
    }

    fn metadata(&self, owned: bool) -> Value {
        let mut metadata = json!({"name": self.name(), "namespace": self.agent.namespace(), "labels": self.labels()});
        if let Some(mut owner) = self.agent.controller_owner_ref(&()).filter(|_| owned) {
            // Blocking would take a right to the Agent's finalizers on some clusters.
            owner.block_owner_deletion = None;
            metadata["ownerReferences"] = json!([owner]);
        }
        metadata
    }

    pub(super) fn account(&self) -> Value {
        json!({"metadata": self.metadata(true), "automountServiceAccountToken": false})
    }

    pub(super) fn network_policy(&self) -> Value {
        let mut egress = vec![
            json!({"to": [{
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.options.namespace}},
                "podSelector": {"matchLabels": {"app.kubernetes.io/name": "cadre-gateway"}},
            }]}),
            // Name servers run in the cluster or on a link-local address of the node.
            json!({
                "to": [{"namespaceSelector": {}}, {"ipBlock": {"cidr": "169.254.0.0/16"}}],
                "ports": [{"protocol": "UDP", "port": 53}, {"protocol": "TCP", "port": 53}],
            }),
        ];
        if self.settings.egress == Egress::Public {
            egress.push(json!({"to": [
                {"ipBlock": {"cidr": "0.0.0.0/0", "except": NOT_PUBLIC_V4}},
                {"ipBlock": {"cidr": "2000::/3"}},
            ]}));
        }
        json!({"metadata": self.metadata(true), "spec": {
            "podSelector": {"matchLabels": self.labels()},
            "policyTypes": ["Ingress", "Egress"],
            "ingress": [],
            "egress": egress,
        }})
    }

    /// A claim's class is fixed, and it can only grow, once it is bound. So `live` has a say.
    pub(super) fn claim(&self, live: Option<&PersistentVolumeClaim>) -> Value {
        let (volume, live) = (&self.settings.storage, json!(live));
        let size = match live["spec"]["resources"]["requests"]["storage"].as_str() {
            Some(has) if live["status"]["phase"] != "Bound" || bytes(has) >= bytes(&volume.size) => has,
            _ => &volume.size,
        };
        let mut spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
        let class = if live.is_null() { volume.class.as_deref() } else { live["spec"]["storageClassName"].as_str() };
        if let Some(class) = class {
            spec["storageClassName"] = json!(class);
        }
        json!({"metadata": self.metadata(!volume.retain), "spec": spec})
    }

    pub(super) fn stateful_set(&self, awake: bool) -> Value {
        json!({"metadata": self.metadata(true), "spec": {
            "replicas": i32::from(awake),
            // An ordered set waits for a pod that never starts before it takes a corrected template.
            "podManagementPolicy": "Parallel",
            "revisionHistoryLimit": 1,
            "selector": {"matchLabels": self.labels()},
            "template": {"metadata": {"labels": self.labels()}, "spec": self.pod()},
        }})
    }

    fn pod(&self) -> Value {
        json!({
            "serviceAccountName": self.name(),
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": 30,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": USER,
                "runAsGroup": USER,
                "fsGroup": USER,
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [{
                "name": "agent",
                "image": self.options.image,
                "command": ["/usr/local/bin/cadre", "agent"],
                "env": [
                    {"name": "CADRE_GATEWAY", "value": self.options.gateway_url},
                    {"name": "CADRE_DATA", "value": DATA_PATH},
                    {"name": "CADRE_TOKEN_FILE", "value": format!("{TOKEN_PATH}/token")},
                ],
                "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}},
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
                "volumeMounts": [
                    {"name": "data", "mountPath": DATA_PATH},
                    {"name": "token", "mountPath": TOKEN_PATH, "readOnly": true},
                ],
            }],
            "volumes": [
                {"name": "data", "persistentVolumeClaim": {"claimName": self.name()}},
                {"name": "token", "projected": {"sources": [
                    {"serviceAccountToken": {"audience": AUDIENCE, "expirationSeconds": 3600, "path": "token"}},
                ]}},
            ],
        })
    }
}

/// The size that a Kubernetes quantity such as `1.5Gi` stands for.
fn bytes(quantity: &str) -> f64 {
    let (number, unit) = quantity.split_at(quantity.find(char::is_alphabetic).unwrap_or(quantity.len()));
    let power = unit.chars().next().and_then(|prefix| "KMGTPE".find(prefix.to_ascii_uppercase()));
    let scale = match (unit, power) {
        ("m", _) => 1e-3,
        (_, Some(power)) => if unit.ends_with('i') { 1024f64 } else { 1000f64 }.powi(power as i32 + 1),
        _ => 1.0,
    };
    (number.parse::<f64>().unwrap_or_default() * scale).round()
}

#[cfg(test)]
mod tests {
    use super::bytes;

    #[test]
    fn quantities_compare_by_value_however_the_api_server_rewrites_them() {
        assert_eq!(bytes("1.5Gi"), bytes("1536Mi"));
        assert_eq!(bytes("1.1Gi"), bytes("1181116006400m"));
        assert_eq!(bytes("1000M"), bytes("1G"));
        assert_eq!(bytes("1.001M"), bytes("1001k"));
        assert!(bytes("1Gi") > bytes("1G"));
    }
}
