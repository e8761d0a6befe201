//! Holds what the gateway's pods and agents' pods have in common: how they are built, and how they
//! fail.

use cadre_crds::{Resources, Variable};
use cadre_rules::quantity::thousandths;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{digest::digest, options::Options};

pub(crate) struct Label {
    pub(crate) key: &'static str,
    pub(crate) value: &'static str,
}

pub(crate) const BINARY: &str = "/usr/local/bin/cadre";
/// The gateway's Service and agents' NetworkPolicies find the gateway's pods by this label.
pub(crate) const GATEWAY_LABEL: Label = Label {
    key: "app.kubernetes.io/name",
    value: "cadre-gateway",
};
/// This annotation on a pod holds the digest of the template that it came from.
const TEMPLATE: &str = "cadre.dev/template";
/// This default leaves room for a build or a coding program. Without a limit, one command could
/// take its node down.
const AGENT_MEMORY: &str = "2Gi";
const USER: i64 = 65532;

/// Completes a pod's `spec` so that it meets restricted Pod Security.
pub(crate) fn template(labels: Value, mut spec: Value, also_depends_on: Value) -> Value {
    spec["enableServiceLinks"] = json!(false);
    spec["securityContext"] = json!({
        "runAsNonRoot": true,
        "runAsUser": USER,
        "runAsGroup": USER,
        "fsGroup": USER,
        "fsGroupChangePolicy": "OnRootMismatch",
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    let digest = digest(&json!([spec, also_depends_on]));
    json!({"metadata": {"labels": labels, "annotations": {TEMPLATE: digest}}, "spec": spec})
}

pub(crate) fn digest_of(template: &Value) -> Option<&str> {
    template["metadata"]["annotations"][TEMPLATE].as_str()
}

pub(crate) fn is_from(pod: &Pod, template: &Value) -> bool {
    pod.annotations().get(TEMPLATE).map(String::as_str) == digest_of(template)
}

/// Returns a container of Cadre's own image that runs `cadre` with these arguments.
pub(crate) fn container(name: &str, arguments: &[&str], options: &Options) -> Value {
    json!({
        "name": name,
        "image": options.image,
        "imagePullPolicy": options.image_pull_policy,
        "command": ([&[BINARY], arguments].concat()),
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    })
}

/// Builds a variable with exactly this value. Unescaped, the kubelet would expand `$(NAME)` and
/// turn `$$` into `$`.
pub(crate) fn literal(name: &str, value: &str) -> Value {
    if value.is_empty() {
        return json!({"name": name, "value": null});
    }
    json!({"name": name, "value": value.replace('$', "$$")})
}

pub(crate) fn variable(variable: &Variable) -> Value {
    match &variable.value_from {
        Some(source) => json!({"name": variable.name, "valueFrom": source}),
        None => literal(
            &variable.name,
            variable.value.as_deref().unwrap_or_default(),
        ),
    }
}

/// Fills in default requests. A resource that has a limit gets none, because the default might
/// exceed the limit, and Kubernetes then requests the limit itself.
pub(crate) fn resources(given: Option<&Resources>, cpu: &str, memory: &str) -> Value {
    let mut resources = json!(given);
    for (name, default) in [("cpu", cpu), ("memory", memory)] {
        if resources["requests"][name].is_null()
            && resources.pointer(&format!("/limits/{name}")).is_none()
        {
            resources["requests"][name] = json!(default);
        }
    }
    resources
}

/// Gives an agent's container a memory limit if it has none, and caps its limit and request at the
/// host's `most`.
pub(crate) fn limit_memory(mut resources: Value, most: Option<&str>) -> Value {
    let amount = |quantity: &Value| {
        thousandths(
            &quantity
                .as_str()
                .map_or_else(|| quantity.to_string(), Into::into),
        )
    };
    if resources["limits"]["memory"].is_null() {
        let candidates = [json!(AGENT_MEMORY), resources["requests"]["memory"].clone()];
        resources["limits"]["memory"] = candidates
            .into_iter()
            .max_by_key(amount)
            .unwrap_or_default();
    }
    let Some(most) = most.map(Value::from) else {
        return resources;
    };
    for part in ["/limits/memory", "/requests/memory"] {
        // An amount that cannot be parsed could be of any size.
        let is_over =
            |given: &&mut Value| amount(given).is_none_or(|given| Some(given) > amount(&most));
        if let Some(given) = resources.pointer_mut(part).filter(is_over) {
            *given = most.clone();
        }
    }
    resources
}

/// Says why a pod does not run. The variant's name is the condition's reason. Each message stays
/// the same while the kubelet retries, and quotes nothing that a container printed, which may hold
/// a secret.
#[derive(Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
pub(crate) enum PodFault {
    #[error(
        "image {image} cannot be pulled; check its name and the pull secrets, or see `kubectl describe pod {pod}`"
    )]
    ImagePullFailed { pod: String, image: String },
    #[error("the kubelet cannot create its container: {0}")]
    ContainerRefused(String),
    #[error("sandbox.setupCommand fails; `kubectl logs {0}` has its output")]
    SetupFailed(String),
    #[error("its container keeps running out of memory; raise its memory limit")]
    OutOfMemory,
    #[error(
        "its container is in a crash loop, with exit code {code}; `kubectl logs --previous {pod}` says why"
    )]
    CrashLoop { pod: String, code: i32 },
}

impl PodFault {
    /// Returns the pod's fault, if it has one. `working` says that the container has got far
    /// enough, since its last restart, to do its job.
    pub(crate) fn of(pod: &Pod, working: bool) -> Option<Self> {
        if pod.metadata.deletion_timestamp.is_some() {
            return None;
        }
        let status = pod.status.as_ref()?;
        let mut containers = status
            .init_container_statuses
            .iter()
            .chain(&status.container_statuses)
            .flatten();
        containers.find_map(|container| Self::of_container(pod.name_any(), container, working))
    }

    fn of_container(pod: String, container: &ContainerStatus, working: bool) -> Option<Self> {
        let state = container.state.as_ref()?;
        let waiting = state.waiting.as_ref();
        match waiting.and_then(|waiting| waiting.reason.as_deref()) {
            Some(
                "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull",
            ) => {
                return Some(Self::ImagePullFailed {
                    pod,
                    image: container.image.clone(),
                });
            }
            Some("CreateContainerConfigError" | "CreateContainerError") => {
                return Some(Self::ContainerRefused(
                    waiting?.message.clone().unwrap_or_default(),
                ));
            }
            _ => (),
        }
        let last_ended = container.last_state.as_ref()?.terminated.as_ref();
        let ended = state.terminated.as_ref().or(last_ended)?;
        let running = state.running.is_some();
        match ended.exit_code {
            0 => None,
            code if code == i32::from(cadre_rules::workload::SETUP_FAILED) => {
                (!running || !working).then_some(Self::SetupFailed(pod))
            }
            // One crash is not a loop, and the interrupted runs are tried again.
            _ if running || container.restart_count == 0 => None,
            _ if ended.reason.as_deref() == Some("OOMKilled") => Some(Self::OutOfMemory),
            code => Some(Self::CrashLoop { pod, code }),
        }
    }
}

/// Returns why no node takes the pod. That often passes once a volume binds or a node is added.
pub(crate) fn unschedulable(pod: &Pod) -> Option<&str> {
    let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
    conditions
        .find(|condition| condition.type_ == "PodScheduled" && condition.status == "False")?
        .message
        .as_deref()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(restarts: i32, state: Value, last: Value, working: bool) -> Option<&'static str> {
        let container =
            json!({"restartCount": restarts, "state": state, "lastState": {"terminated": last}});
        let pod = serde_json::from_value(
            json!({"metadata": {"name": "p"}, "status": {"containerStatuses": [container]}}),
        );
        PodFault::of(&pod.unwrap(), working).map(Into::into)
    }

    #[test]
    fn a_single_death_or_a_recovery_is_no_fault() {
        let killed = json!({"exitCode": 137, "reason": "OOMKilled"});
        let setup = json!({"exitCode": 78});
        let running = json!({"running": {}});
        let backing_off = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        assert_eq!(
            fault(0, json!({"terminated": killed}), Value::Null, false),
            None
        );
        assert_eq!(fault(5, running.clone(), killed.clone(), false), None);
        assert_eq!(
            fault(1, backing_off.clone(), killed, true),
            Some("OutOfMemory")
        );
        assert_eq!(
            fault(1, backing_off, json!({"exitCode": 1}), false),
            Some("CrashLoop")
        );
        assert_eq!(
            fault(0, json!({"terminated": setup}), Value::Null, false),
            Some("SetupFailed")
        );
        assert_eq!(
            fault(1, running.clone(), setup.clone(), false),
            Some("SetupFailed")
        );
        assert_eq!(fault(1, running, setup, true), None);
    }

    #[test]
    fn an_agents_memory_has_a_limit_that_the_host_can_lower() {
        let memory = |given: Value, most| {
            let limited = limit_memory(
                resources(Some(&serde_json::from_value(given).unwrap()), "10m", "32Mi"),
                most,
            );
            format!(
                "{} {}",
                limited["requests"]["memory"], limited["limits"]["memory"]
            )
            .replace('"', "")
        };
        assert_eq!(memory(json!({}), None), "32Mi 2Gi");
        assert_eq!(
            memory(json!({"requests": {"memory": "3Gi"}}), None),
            "3Gi 3Gi"
        );
        assert_eq!(
            memory(json!({"requests": {"memory": "3Gi"}}), Some("1Gi")),
            "1Gi 1Gi"
        );
        assert_eq!(
            memory(json!({"limits": {"memory": "512Mi"}}), Some("1Gi")),
            "null 512Mi"
        );
        assert_eq!(memory(json!({}), Some("1Gi")), "32Mi 1Gi");
    }

    #[test]
    fn a_default_request_never_exceeds_a_limit() {
        let given = serde_json::from_value(json!({"limits": {"memory": "16Mi"}})).unwrap();
        assert_eq!(
            resources(Some(&given), "10m", "32Mi"),
            json!({"requests": {"cpu": "10m"}, "limits": {"memory": "16Mi"}})
        );
    }
}
