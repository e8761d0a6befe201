//! An Agent's conditions and phase.

use cadre_crds::{Agent, AgentPhase, AgentRuntime, AgentState, SecretKeyRef};
use cadre_rules::{CompanyView, secrets::SecretProblem, settings::Settings};
use kube::ResourceExt;

use crate::status::Report;

pub(super) fn runtime(agent: &Agent) -> Option<&AgentRuntime> {
    agent.status.as_ref()?.runtime.as_ref()
}

/// Whether the agent should have a pod.
pub(super) fn should_run(agent: &Agent, view: &CompanyView, settings: &Settings) -> bool {
    let wanted = settings.sleep_after.is_none() || runtime(agent).is_some_and(|runtime| runtime.wants_to_run);
    wanted && view.available(&agent.name_any()).is_ok()
}

pub(super) fn report(
    agent: &Agent,
    view: &CompanyView,
    check_secret: impl Fn(&SecretKeyRef) -> Result<(), SecretProblem>,
) -> Report {
    let (name, state) = (agent.name_any(), agent.spec.state.unwrap_or_default());
    let fault = view.org.fault(&name);
    let report = match state {
        AgentState::Terminated => Report::ready("Terminated", "it is terminated and takes no work"),
        _ => Report::ready("Reconciled", "its workload is in place"),
    };
    let report = match fault {
        Some(fault) => {
            report.not_ready(fault.into(), fault, fault.stalled()).condition("OrgValid", false, fault.into(), fault)
        }
        None => report.condition("OrgValid", true, "Valid", "its place in the org tree is sound"),
    };
    let report = match state {
        AgentState::Paused => report.condition("Paused", true, "Manual", "set spec.state to active to resume it"),
        _ => report.condition("Paused", false, "NotPaused", "nothing pauses it"),
    };

    let model = view.model(view.model_of(agent));
    let usable = model.as_ref().map_err(Clone::clone).and_then(|model| model.credential(&name, &check_secret));
    let report = match usable {
        Ok(_) => report.condition("ModelReady", true, "Resolved", "its model has a usable Provider"),
        Err(problem) => report.condition("ModelReady", false, problem.reason(), problem),
    };

    let first_seen = agent.status.as_ref().and_then(|status| status.first_seen_version.clone());
    report
        .field("phase", Some(phase(state, fault.is_some(), runtime(agent))))
        .field("chainOfCommand", Some(view.org.chain_of_command(&name)).filter(|chain| !chain.is_empty()))
        .field("model", model.ok().map(|model| model.reference()))
        .field("firstSeenVersion", first_seen.or_else(|| agent.resource_version()))
}

fn phase(state: AgentState, faulty: bool, runtime: Option<&AgentRuntime>) -> AgentPhase {
    match (state, runtime) {
        (AgentState::Terminated, _) => AgentPhase::Terminated,
        _ if faulty => AgentPhase::Invalid,
        (AgentState::Paused, _) => AgentPhase::Paused,
        (_, Some(runtime)) if runtime.running => AgentPhase::Running,
        (_, Some(runtime)) if runtime.last_failure.is_some() => AgentPhase::Error,
        (_, Some(runtime)) if runtime.connected => AgentPhase::Active,
        _ => AgentPhase::Idle,
    }
}
