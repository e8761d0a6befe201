//! Approvals are requests to the board. The gateway files and resubmits those of agents, and has no
//! right to decide them.

mod comments;
mod deciding;
pub(crate) mod strategy;

use std::sync::Arc;

use cadre_core::error::{ServiceError, ServiceResult};
use cadre_crds::{ActionOutcome, Approval, ApprovalPhase, ApprovalSpec, ApprovalType, Hire};
use cadre_rules::{
    approvals::{phase, version},
    hiring::Surroundings,
    issues::Denial,
};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::deciding::latest_change;
pub use self::{
    comments::{Remark, comment, comments},
    deciding::{Verdict, decide},
};
use crate::{
    caller::Caller,
    fields::{given, replacing, typed},
    issues::{self},
    permissions,
    writes::named_after,
};

/// At most this many of one agent's requests may be undecided.
const MAX_UNDECIDED: usize = 20;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Approval")]
pub struct ApprovalResponse {
    pub id: String,
    company_id: String,
    #[serde(rename = "type")]
    type_: ApprovalType,
    status: ApprovalPhase,
    payload: Value,
    requested_by_agent_id: Option<String>,
    revision: i32,
    /// This changes with each edit and each decision.
    version: String,
    decision_note: Option<String>,
    decided_by_user_id: Option<String>,
    decided_at: Option<String>,
    /// This says what came of an action. It is null until then, and for other types.
    outcome: Option<ActionOutcome>,
    outcome_message: Option<String>,
}

pub fn describe(caller: &Caller, approval: &Approval) -> ApprovalResponse {
    let spec = approval.spec.clone();
    let mut payload = spec
        .hire
        .as_ref()
        .map(|hire| json!(hire))
        .or(spec.override_.map(|extra| json!(extra)))
        .or(spec.action.map(|action| json!(action)))
        .unwrap_or(json!({}));
    payload["rationale"] = json!(spec.rationale);
    if let Some(hire) = &spec.hire {
        payload["agentId"] = json!(caller.id(&hire.name));
    }
    let step = approval
        .status
        .as_ref()
        .and_then(|status| status.history.last())
        .filter(|step| json!(spec.decision) == step.step);
    let status = approval.status.as_ref();
    let runtime = status.and_then(|status| status.runtime.clone());
    let runtime = runtime.unwrap_or_default();
    ApprovalResponse {
        id: caller.id(&approval.name_any()),
        company_id: caller.namespace.clone(),
        type_: spec.type_,
        status: phase(approval),
        payload,
        requested_by_agent_id: caller.id_of(spec.requested_by),
        revision: spec.revision.unwrap_or(1),
        version: version(approval),
        decision_note: spec.decision_note,
        decided_by_user_id: spec.decided_by,
        decided_at: step.map(|step| step.at.clone()),
        outcome: runtime.outcome,
        outcome_message: runtime.message,
    }
}

/// Returns all that an Approval asks for, as one flat object.
pub fn proposal(approval: &Approval) -> Value {
    let spec = &approval.spec;
    let mut fields = serde_json::Map::new();
    for part in [
        json!({"rationale": spec.rationale}),
        json!(spec.hire),
        json!(spec.override_),
        json!(spec.merge),
    ] {
        fields.extend(part.as_object().cloned().unwrap_or_default());
    }
    given(Value::Object(fields))
}

const UNTRUSTED_PROPOSAL: &str =
    "An untrusted Trigger began this work, so a stranger may have steered what follows.";

/// Puts `payload` into the proposal. What could not be carried out is refused now, while it can be
/// mended.
fn propose(caller: &Caller, spec: &mut ApprovalSpec, payload: &Value) -> ServiceResult<()> {
    // A hire's `title` is its job title.
    let fields: &[&str] = if spec.type_ == ApprovalType::HireAgent {
        &["rationale", "summary", "plan", "recommendedAction"]
    } else {
        &["title", "rationale", "summary", "plan", "recommendedAction"]
    };
    let risks = payload["risks"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .map(|risk| format!("Risk: {risk}"));
    let said = fields
        .iter()
        .filter_map(|field| payload[field].as_str())
        .map(String::from)
        .chain(risks);
    let is_untrusted = caller
        .run()
        .is_some_and(|run| run.provenance.party.untrusted().is_some());
    let warning = is_untrusted.then(|| UNTRUSTED_PROPOSAL.to_owned());
    spec.rationale = Some(Vec::from_iter(warning.into_iter().chain(said)).join("\n\n"));
    match spec.type_ {
        // A hire's instructions would reach the owners' runs.
        ApprovalType::HireAgent if is_untrusted => {
            return Err(Denial::Forbidden(
                "work that an outside event began cannot propose a hire",
            )
            .into());
        }
        ApprovalType::HireAgent => {
            let mut hire: Hire = typed(payload)?;
            hire.reports_to = caller.name_in(hire.reports_to);
            hire.like = caller.name_in(hire.like);
            let bindings = &caller
                .core
                .cluster
                .directory
                .bindings
                .within(&caller.namespace);
            let surroundings = Surroundings {
                bindings,
                budgets: &caller.all(),
                has_volume: false,
            };
            caller
                .view
                .hire(&hire, spec.requested_by.as_deref(), "", &surroundings)
                .map_err(ServiceError::unprocessable)?;
            spec.hire = Some(hire);
        }
        ApprovalType::Action => {
            return Err(ServiceError::unprocessable(
                "Cadre files the Approval of an action itself, when the action is tried",
            ));
        }
        ApprovalType::BudgetOverride => spec.override_ = Some(typed(payload)?),
        _ => (),
    }
    Ok(())
}

pub async fn file(
    caller: &mut Caller,
    type_: ApprovalType,
    payload: &Value,
    issue_ids: Option<Vec<String>>,
) -> ServiceResult<Approval> {
    let mut spec = ApprovalSpec::default();
    spec.type_ = type_;
    spec.requested_by = caller.is_agent().then(|| caller.name.clone());
    let undecided = |approval: &&Arc<Approval>| {
        matches!(
            phase(approval),
            ApprovalPhase::Pending | ApprovalPhase::RevisionRequested
        )
    };
    let own = caller
        .all::<Approval>()
        .iter()
        .filter(undecided)
        .filter(|other| other.spec.action.is_none())
        .filter(|other| other.spec.requested_by == spec.requested_by)
        .count();
    if caller.is_agent() && own >= MAX_UNDECIDED {
        return Err(ServiceError::too_many(format!(
            "{MAX_UNDECIDED} of your requests are undecided; wait for the board"
        )));
    }
    let issue_of_run = || Some(vec![caller.run()?.issue()?.to_owned()]);
    spec.issues = caller
        .names_in(issue_ids)
        .or_else(issue_of_run)
        .filter(|issues| !issues.is_empty());
    for issue in spec.issues.iter().flatten().take(16) {
        caller.issue(issue).await?;
    }
    propose(caller, &mut spec, payload)?;
    let approval = caller
        .create(&named_after(
            &json!(type_).to_string(),
            Approval::new("", spec),
        ))
        .await?;
    caller
        .log(
            "approval",
            &approval.name_any(),
            "created",
            json!({"type": type_}),
        )
        .await?;
    Ok(approval)
}

/// The requester is the caller, whatever `requestedByAgentId` says.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NewApproval {
    #[serde(rename = "type")]
    pub type_: ApprovalType,
    pub payload: Value,
    /// If this is left out, it is the Issue that the run is for.
    pub issue_ids: Option<Vec<String>>,
}

pub async fn create(
    caller: &mut Caller,
    NewApproval {
        type_,
        payload,
        issue_ids,
    }: NewApproval,
) -> ServiceResult<ApprovalResponse> {
    caller.check(permissions::REQUEST_APPROVAL).await?;
    if type_ == ApprovalType::ApproveCeoStrategy {
        strategy::check_proposer(caller)?;
    }
    let approval = file(caller, type_, &payload, issue_ids).await?;
    Ok(describe(caller, &approval))
}

/// An agent sees those that it or an agent below it asked for.
pub(crate) fn is_visible(caller: &Caller, approval: &Approval) -> bool {
    caller.oversees(approval.spec.requested_by.as_deref().unwrap_or_default())
        && caller.reaches(cadre_rules::trust::Untrusted::of(approval).as_ref())
}

fn visible(caller: &Caller, name: &str) -> ServiceResult<Arc<Approval>> {
    caller
        .find(name)
        .filter(|approval| is_visible(caller, approval))
        .ok_or_else(|| ServiceError::missing("approval"))
}

pub async fn get(caller: &Caller, name: &str) -> ServiceResult<ApprovalResponse> {
    caller.check(permissions::READ_APPROVALS).await?;
    Ok(describe(caller, &*visible(caller, name)?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Filter {
    status: Option<ApprovalPhase>,
}

pub async fn list(
    caller: &Caller,
    Filter { status }: Filter,
) -> ServiceResult<Vec<ApprovalResponse>> {
    caller.check(permissions::READ_APPROVALS).await?;
    let wanted = |approval: &Arc<Approval>| {
        is_visible(caller, approval) && status.is_none_or(|status| status == phase(approval))
    };
    Ok(caller
        .all()
        .into_iter()
        .filter(wanted)
        .map(|approval| describe(caller, &approval))
        .collect())
}

pub async fn of_issue(caller: &Caller, name: &str) -> ServiceResult<Vec<ApprovalResponse>> {
    caller.check(permissions::READ_APPROVALS).await?;
    caller.issue(name).await?;
    let is_linked = |approval: &Arc<Approval>| {
        approval
            .spec
            .issues
            .iter()
            .flatten()
            .any(|issue| *issue == name)
    };
    let linked = caller
        .all()
        .into_iter()
        .filter(is_linked)
        .filter(|approval| is_visible(caller, approval));
    Ok(linked.map(|approval| describe(caller, &approval)).collect())
}

pub async fn issues(caller: &Caller, name: &str) -> ServiceResult<Vec<issues::Summary>> {
    caller.check(permissions::LIST_ISSUES).await?;
    let names = visible(caller, name)?
        .spec
        .issues
        .clone()
        .unwrap_or_default();
    let mut rows = caller
        .tenant
        .issues(cadre_store::IssueFilter::Named(&names))
        .await?;
    rows.retain_mut(|row| caller.sees(row));
    Ok(rows
        .iter()
        .map(|row| issues::summary(caller, row))
        .collect())
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Resubmission {
    pub payload: Option<Value>,
}

pub async fn resubmit(
    caller: &mut Caller,
    name: &str,
    Resubmission { payload }: Resubmission,
) -> ServiceResult<ApprovalResponse> {
    caller.check(permissions::EDIT_APPROVALS).await?;
    let before = visible(caller, name)?;
    if caller.is_agent() && before.spec.requested_by.as_ref() != Some(&caller.name) {
        return Err(Denial::Forbidden("only its requester resubmits an approval").into());
    }
    let mut spec = before.spec.clone();
    if let Some(payload) = payload {
        propose(caller, &mut spec, &payload)?;
    }
    spec.decision = None;
    spec.decided_by = None;
    spec.decided_revision = None;
    spec.decision_note = None;
    spec.revision = Some(spec.revision.unwrap_or(1) + 1);
    let approval = caller
        .patch(&*before, replacing(&json!(before.spec), json!(spec)))
        .await?;
    caller
        .log("approval", name, "resubmitted", json!({"type": spec.type_}))
        .await?;
    Ok(describe(caller, &approval))
}
