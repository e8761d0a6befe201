//! Builds the manifests that run one agent.
//!
//! Instructions, tools and the model are not in them. Those reach the agent with each run, so that
//! changing them restarts nothing.

use cadre_crds::{AGENT_LABEL, Agent, Egress};
use cadre_rules::{
    quantity::thousandths,
    settings::Settings,
    workload::{self, AUDIENCE, DATA_PATH, TOKEN_PATH},
};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{
    children::owner,
    options::Options,
    pods::{self, GATEWAY_LABEL},
};

/// These are the private, shared, link-local (cloud metadata), benchmarking, multicast and reserved
/// ranges.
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
/// The binary is copied to this folder when the image is not Cadre's.
const COPY_PATH: &str = "/.cadre";

pub(super) struct Workload<'a> {
    pub(super) agent: &'a Agent,
    pub(super) settings: Settings,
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
        let mut metadata = json!({
            "name": self.name(),
            "namespace": self.agent.namespace(),
            "labels": self.labels(),
        });
        if owned {
            metadata["ownerReferences"] = json!([owner(self.agent)]);
        }
        metadata
    }

    pub(super) fn account(&self) -> Value {
        json!({"metadata": self.metadata(true), "automountServiceAccountToken": false})
    }

    pub(super) fn network_policy(&self) -> Value {
        let mut egress = vec![
            json!({"to": [{
                "namespaceSelector": {
                    "matchLabels": {"kubernetes.io/metadata.name": self.options.namespace},
                },
                "podSelector": {"matchLabels": {GATEWAY_LABEL.key: GATEWAY_LABEL.value}},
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
        if self
            .settings
            .adapter
            .posts_within(&self.agent.namespace().unwrap_or_default())
        {
            egress.push(json!({"to": [{"podSelector": {}}]}));
        }
        json!({"metadata": self.metadata(true), "spec": {
            "podSelector": {"matchLabels": self.labels()},
            "policyTypes": ["Ingress", "Egress"],
            "ingress": [],
            "egress": egress,
        }})
    }

    /// Builds the claim. It depends on the `live` one, because a claim's class is fixed, and its
    /// size can only grow, and only once it is bound.
    pub(super) fn claim(&self, live: Option<&PersistentVolumeClaim>) -> Value {
        let volume = &self.settings.storage;
        let live = json!(live);
        let size = match live["spec"]["resources"]["requests"]["storage"].as_str() {
            Some(current)
                if live["status"]["phase"] != "Bound"
                    || thousandths(current) >= thousandths(&volume.size) =>
            {
                current
            }
            _ => &volume.size,
        };
        let mut spec =
            json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
        let class = if live.is_null() {
            volume.class.as_deref()
        } else {
            live["spec"]["storageClassName"].as_str()
        };
        if let Some(class) = class {
            spec["storageClassName"] = json!(class);
        }
        json!({"metadata": self.metadata(!volume.retain), "spec": spec})
    }

    pub(super) fn stateful_set(&self, awake: bool, retry_count: Option<u64>) -> Value {
        let mut metadata = self.metadata(true);
        metadata["annotations"]["cadre.dev/retry"] =
            json!(retry_count.map(|count| count.to_string()));
        json!({"metadata": metadata, "spec": {
            "replicas": i32::from(awake),
            // An ordered set does not replace a pod that never starts.
            "podManagementPolicy": "Parallel",
            // A rolling update would give a run in progress only the pod's own short grace.
            "updateStrategy": {"type": "OnDelete"},
            "revisionHistoryLimit": 1,
            "selector": {"matchLabels": self.labels()},
            "template": self.template(),
        }})
    }

    fn variables(&self) -> Value {
        let mut variables = vec![
            pods::literal("CADRE_GATEWAY", &self.options.gateway_url),
            pods::literal("CADRE_DATA", DATA_PATH),
            pods::literal("CADRE_TOKEN_FILE", &format!("{TOKEN_PATH}/token")),
        ];
        if let Some(command) = &self.settings.setup_command {
            variables.push(pods::literal("CADRE_SETUP_COMMAND", command));
            variables.push(pods::literal(
                "CADRE_SETUP_OFFLINE",
                &(self.settings.egress == Egress::None).to_string(),
            ));
        }
        variables
            .into_iter()
            .chain(self.settings.pod.env.iter().flatten().map(pods::variable))
            .collect()
    }

    pub(super) fn template(&self) -> Value {
        let settings = &self.settings.pod;
        let mut mounts = vec![
            json!({"name": "data", "mountPath": DATA_PATH}),
            json!({"name": "token", "mountPath": TOKEN_PATH, "readOnly": true}),
        ];
        let token = json!({"serviceAccountToken": {
            "audience": AUDIENCE,
            "expirationSeconds": 3600,
            "path": "token",
        }});
        let mut volumes = vec![
            json!({"name": "data", "persistentVolumeClaim": {"claimName": self.name()}}),
            json!({"name": "token", "projected": {"sources": [token]}}),
        ];
        let mut agent = pods::container("agent", &["agent"], self.options);
        agent["env"] = self.variables();
        let resources = pods::resources(settings.resources.as_ref(), "10m", "32Mi");
        agent["resources"] = pods::limit_memory(resources, self.settings.max_memory.as_deref());
        let copy = settings.image.as_ref().map(|image| {
            let mut copy = pods::container("copy-cadre", &["copy-to", COPY_PATH], self.options);
            copy["volumeMounts"] = json!([{"name": "cadre", "mountPath": COPY_PATH}]);
            copy["resources"] = agent["resources"].clone();
            volumes.push(json!({"name": "cadre", "emptyDir": {}}));
            mounts.push(json!({"name": "cadre", "mountPath": COPY_PATH, "readOnly": true}));
            agent["command"][0] = json!(format!("{COPY_PATH}/cadre"));
            agent["image"] = json!(image);
            agent["imagePullPolicy"] = Value::Null;
            [copy]
        });
        agent["volumeMounts"] = json!(mounts);
        let pod = json!({
            "serviceAccountName": self.name(),
            "automountServiceAccountToken": false,
            // The pause container is then process 1, and reaps what tools leave behind.
            "shareProcessNamespace": true,
            "terminationGracePeriodSeconds": 30,
            "runtimeClassName": settings.runtime_class_name,
            "imagePullSecrets": settings.image_pull_secrets,
            "initContainers": copy,
            "containers": [agent],
            "volumes": volumes,
        });
        pods::template(self.labels(), pod, Value::Null)
    }
}
