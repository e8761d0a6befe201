//! Reads from a pod's status why it does not run.

use std::time::Duration;

use k8s_openapi::{
    api::core::v1::{ContainerStatus, Pod, PodCondition},
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::Timestamp,
};
use kube::ResourceExt;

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
    #[error(
        "sandbox.setupCommand fails; `kubectl logs {0}` has its output, or under `cadre up` the state folder's logs"
    )]
    SetupFailed(String),
    #[error("its container keeps running out of memory; raise its memory limit")]
    OutOfMemory,
    #[error(
        "its container is in a crash loop, with exit code {code}; `kubectl logs --previous {pod}` says why, or under `cadre up` the state folder's logs"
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
        let lacked_memory = ended.reason.as_deref() == Some("OOMKilled");
        match ended.exit_code {
            0 => None,
            code if code == i32::from(cadre_rules::workload::SETUP_FAILED) => {
                let fault = if lacked_memory {
                    Self::OutOfMemory
                } else {
                    Self::SetupFailed(pod)
                };
                (!running || !working).then_some(fault)
            }
            // One crash is not a loop, and the interrupted runs are tried again.
            _ if running || container.restart_count == 0 => None,
            _ if lacked_memory => Some(Self::OutOfMemory),
            code => Some(Self::CrashLoop { pod, code }),
        }
    }
}

/// Returns why no node takes the pod. That often passes once a volume binds or a node is added.
pub(crate) fn unschedulable(pod: &Pod) -> Option<&str> {
    let refusal = condition(pod, "PodScheduled").filter(|scheduled| scheduled.status == "False")?;
    refusal.message.as_deref()
}

fn condition<'a>(pod: &'a Pod, type_: &str) -> Option<&'a PodCondition> {
    let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
    conditions.find(|condition| condition.type_ == type_)
}

pub(crate) fn is_ready(pod: &Pod) -> bool {
    condition(pod, "Ready").is_some_and(|ready| ready.status == "True")
}

/// Returns for how long the pod has had a node, if its only fault is that its containers do not run yet.
pub(crate) fn being_created_for(pod: &Pod) -> Option<Duration> {
    let scheduled =
        condition(pod, "PodScheduled").filter(|scheduled| scheduled.status == "True")?;
    let is_waiting = pod.status.as_ref()?.phase.as_deref() == Some("Pending")
        && pod.metadata.deletion_timestamp.is_none()
        && PodFault::of(pod, false).is_none();
    is_waiting.then(|| since(scheduled.last_transition_time.as_ref()))
}

pub(crate) fn age(object: &impl ResourceExt) -> Duration {
    since(object.meta().creation_timestamp.as_ref())
}

fn since(time: Option<&Time>) -> Duration {
    let passed = time.map(|time| Timestamp::now().duration_since(time.0));
    passed.unwrap_or_default().try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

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
        let starved = json!({"terminated": {"exitCode": 78, "reason": "OOMKilled"}});
        assert_eq!(fault(0, starved, Value::Null, false), Some("OutOfMemory"));
    }
}
