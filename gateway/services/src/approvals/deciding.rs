//! Records the board's decision on an Approval.

use super::{ApprovalResponse, describe, visible};
use crate::{actions::stored, caller::Caller, permissions, writes::wait_for_cache};
use cadre_core::error::{ErrorKind, ServiceError, ServiceResult};
use cadre_crds::{Approval, ApprovalPhase, Budget, Decision};
use cadre_rules::{
    approvals::{obstacle, phase, version},
    hiring::Obstacle,
};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

const DECISION_TRIES: u32 = 5;

/// The schema allows a decision's note this many characters.
const NOTE_CHARS: usize = 2048;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    pub(crate) decision_note: Option<String>,
    /// This is the revision that was read. It is needed once a proposal has been resubmitted.
    pub(crate) decided_revision: Option<i32>,
    /// This is the `version` that was read. If it has changed since, the decision is refused.
    pub(crate) seen_version: Option<String>,
}

/// Says what has become of an Approval, for someone who decided on an earlier version of it.
pub(crate) fn latest_change(approval: &Approval) -> String {
    let spec = &approval.spec;
    let by = spec.decided_by.as_deref().unwrap_or("someone");
    let change = match phase(approval) {
        ApprovalPhase::Approved => format!("{by} has approved it"),
        ApprovalPhase::Rejected => format!("{by} has rejected it"),
        ApprovalPhase::RevisionRequested => format!("{by} has asked for a revision"),
        _ => format!(
            "it has changed, and is at revision {}",
            spec.revision.unwrap_or(1)
        ),
    };
    let note = spec
        .decision_note
        .as_deref()
        .map(|note| format!(" (\"{note:.300}\")"))
        .unwrap_or_default();
    format!("{change}{note}")
}

/// An approval is final, so one that could not be carried out is refused.
async fn check_feasible(caller: &Caller, approval: &Approval) -> ServiceResult<()> {
    if approval.spec.action.is_some() {
        return stored::check_approvable(caller, approval).await;
    }
    let has_cents = |name: &str| {
        caller
            .find::<Budget>(name)
            .is_some_and(|budget| budget.spec.limit_cents.is_some())
    };
    let budget = approval
        .spec
        .override_
        .as_ref()
        .map(|extra| &extra.budget)
        .filter(|name| !has_cents(name));
    let missing = budget.map(|name| Obstacle::BudgetNotFound(name.clone()).to_string());
    match missing.as_deref().or(obstacle(approval)) {
        Some(why) => Err(ServiceError::conflict(format!(
            "It cannot be carried out: {why}. Ask for a revision instead."
        ))),
        None => Ok(()),
    }
}

pub async fn decide(
    caller: &mut Caller,
    name: &str,
    verdict: Verdict,
    decision: Decision,
) -> ServiceResult<ApprovalResponse> {
    caller.check(permissions::DECIDE_APPROVALS).await?;
    if verdict
        .decision_note
        .as_ref()
        .is_some_and(|note| note.chars().count() > NOTE_CHARS)
    {
        return Err(ServiceError::unprocessable(format!(
            "A note may have at most {NOTE_CHARS} characters. Shorten it, and decide again."
        )));
    }
    let mut tries = 0;
    loop {
        let before = visible(caller, name)?;
        let is_stale = verdict
            .seen_version
            .as_ref()
            .is_some_and(|seen| *seen != version(&before));
        let is_made = before.spec.decision == Some(decision);
        let would_lose_note = is_made
            && verdict.decision_note.is_some()
            && verdict.decision_note != before.spec.decision_note;
        if is_stale || would_lose_note {
            let change = latest_change(&before);
            return Err(ServiceError::conflict(format!(
                "Meanwhile {change}. Your decision and your note were not saved."
            )));
        }
        if is_made {
            return Ok(describe(caller, &before));
        }
        if decision == Decision::Approved && before.spec.decision != Some(Decision::Rejected) {
            check_feasible(caller, &before).await?;
        }
        if decision == Decision::RevisionRequested && before.spec.action.is_some() {
            return Err(ServiceError::unprocessable(
                "An action cannot be revised. Reject it with a note, and the agent may ask for another.",
            ));
        }
        let decided = json!({
            "decision": decision,
            "decidedBy": caller.name,
            "decidedRevision": verdict.decided_revision,
            "decisionNote": verdict.decision_note,
        });
        let patch =
            json!({"metadata": {"resourceVersion": before.resource_version()}, "spec": decided});
        tries += 1;
        match caller.merge::<Approval>(&before.name_any(), patch).await {
            // The cache is behind. What was written meanwhile may be only its status.
            Err(refusal) if refusal.kind == ErrorKind::Conflict && tries < DECISION_TRIES => {
                let has_moved = || {
                    visible(caller, name).map_or(true, |now| {
                        now.resource_version() != before.resource_version()
                    })
                };
                wait_for_cache(|| std::future::ready(has_moved())).await;
            }
            written => return Ok(describe(caller, &written?)),
        }
    }
}
