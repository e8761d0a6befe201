//! Agents' requests to the board. The gateway files and resubmits them, and has no right to decide.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
};
use cadre_crds::{Approval, ApprovalPhase, ApprovalSpec, ApprovalType, Hire};
use cadre_rules::{approvals::phase, hiring::Surroundings, issues::Denial};
use cadre_store::Event;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Refusal, Reply, created, desk::Desk, issues::slug, missing, ok, parse, refuse};
use crate::{Gateway, auth::Right};

/// How many of one agent's requests may be undecided.
const OPEN: usize = 20;

fn describe(desk: &Desk, approval: &Approval) -> Value {
    let spec = &approval.spec;
    let mut payload = spec
        .hire
        .as_ref()
        .map(|hire| json!(hire))
        .or(spec.override_.as_ref().map(|extra| json!(extra)))
        .unwrap_or(json!({}));
    payload["rationale"] = json!(spec.rationale);
    json!({
        "id": desk.id(&approval.name_any()), "type": spec.type_, "status": phase(approval), "payload": payload,
        "requestedByAgentId": spec.requested_by.as_deref().map(|name| desk.id(name)), "revision": spec.revision.unwrap_or(1),
        "decisionNote": spec.decision_note, "decidedByUserId": spec.decided_by,
    })
}

fn typed<T: DeserializeOwned>(payload: &Value) -> Result<T, Refusal> {
    serde_path_to_error::deserialize(payload)
        .map_err(|error| refuse(StatusCode::BAD_REQUEST, format!("payload: {:.300}", error.to_string())))
}

/// Puts `payload` into the proposal. What could not be carried out is refused now, while the agent can mend it.
fn propose(desk: &Desk, spec: &mut ApprovalSpec, payload: &Value) -> Result<(), Refusal> {
    let said = ["title", "rationale", "summary", "plan", "recommendedAction"]
        .iter()
        .filter_map(|field| payload[field].as_str());
    spec.rationale = Some(
        said.skip(usize::from(spec.type_ == ApprovalType::HireAgent && payload["title"].is_string()))
            .collect::<Vec<_>>()
            .join("\n\n"),
    );
    match spec.type_ {
        ApprovalType::HireAgent => {
            let mut hire: Hire = typed(payload)?;
            for agent in hire.reports_to.iter_mut().chain(&mut hire.like) {
                *agent = desk.name(agent).to_owned();
            }
            let directory = &desk.gateway.cluster.directory;
            let (bindings, budgets) =
                (&directory.bindings.within(&desk.namespace), &directory.budgets.within(&desk.namespace));
            let planned =
                desk.view.hire(&hire, Some(&desk.caller), "", &Surroundings { bindings, budgets, has_volume: false });
            planned.map_err(|obstacle| Denial::Invalid(obstacle.to_string()))?;
            spec.hire = Some(hire);
        }
        ApprovalType::BudgetOverride => spec.override_ = Some(typed(payload)?),
        ApprovalType::ApproveCeoStrategy if desk.view.org.ceo().is_some_and(|ceo| ceo != desk.caller) => {
            return Err(Denial::Forbidden("only the CEO proposes the strategy").into());
        }
        _ => (),
    }
    Ok(())
}

async fn log(desk: &Desk, approval: &Approval, action: &str) -> Result<(), Refusal> {
    let event = desk.event(&approval.name_any(), action, json!({"type": approval.spec.type_}));
    Ok(desk.tenant.log(&[Event { entity_type: "approval".into(), ..event }]).await?)
}

fn api(desk: &Desk) -> Api<Approval> {
    Api::namespaced(desk.gateway.cluster.client.clone(), &desk.namespace)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct New {
    #[serde(rename = "type")]
    type_: ApprovalType,
    payload: Value,
    issue_ids: Option<Vec<String>>,
}

pub(super) async fn create(
    State(gateway): State<Arc<Gateway>>,
    Path(company): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Reply {
    let desk = Desk::open(gateway, &headers, Some(&company), Right::ReadApprovals).await?;
    let (run, New { type_, payload, issue_ids }) = (desk.agents_run()?, parse(body).await?);
    let all = desk.gateway.cluster.directory.approvals.within(&desk.namespace);
    let own = all.iter().filter(|approval| approval.spec.requested_by.as_ref() == Some(&desk.caller));
    if own
        .filter(|approval| matches!(phase(approval), ApprovalPhase::Pending | ApprovalPhase::RevisionRequested))
        .count()
        >= OPEN
    {
        return Err(refuse(
            StatusCode::TOO_MANY_REQUESTS,
            format!("{OPEN} of your requests are undecided; wait for the board"),
        ));
    }
    let issues = issue_ids.map_or_else(
        || Vec::from_iter(run.booking.issue.clone()),
        |ids| ids.iter().map(|id| desk.name(id).to_owned()).collect(),
    );
    for issue in issues.iter().take(16) {
        desk.issue(issue).await?;
    }
    let mut spec = ApprovalSpec::default();
    (spec.type_, spec.requested_by, spec.issues) =
        (type_, Some(desk.caller.clone()), Some(issues).filter(|issues| !issues.is_empty()));
    propose(&desk, &mut spec, &payload)?;
    let mut approval = Approval::new("", spec);
    (approval.metadata.name, approval.metadata.generate_name) = (None, Some(slug(&json!(type_).to_string())));
    let approval = api(&desk).create(&PostParams::default(), &approval).await?;
    log(&desk, &approval, "approval.created").await?;
    created(describe(&desk, &approval))
}

/// One that the caller or an agent below it asked for.
fn visible(desk: &Desk, name: &str) -> Result<Arc<Approval>, Refusal> {
    let in_line = |approval: &Arc<Approval>| {
        approval.spec.requested_by.as_ref().is_some_and(|agent| desk.view.is_under(agent, &desk.caller))
    };
    let approval = desk.gateway.cluster.directory.approvals.get(&desk.namespace, name);
    approval.filter(|approval| desk.run.is_none() || in_line(approval)).ok_or_else(|| missing("approval"))
}

pub(super) async fn get(State(gateway): State<Arc<Gateway>>, Path(id): Path<String>, headers: HeaderMap) -> Reply {
    let (desk, name) = Desk::at(gateway, &headers, &id, Right::ReadApprovals).await?;
    ok(describe(&desk, &*visible(&desk, &name)?))
}

#[derive(Deserialize)]
struct Resubmission {
    payload: Option<Value>,
}

pub(super) async fn resubmit(
    State(gateway): State<Arc<Gateway>>,
    Path(id): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Reply {
    let (desk, name) = Desk::at(gateway, &headers, &id, Right::ReadApprovals).await?;
    desk.agents_run()?;
    let (before, Resubmission { payload }) = (visible(&desk, &name)?, parse(body).await?);
    if before.spec.requested_by.as_ref() != Some(&desk.caller) {
        return Err(Denial::Forbidden("only its requester resubmits an approval").into());
    }
    let mut spec = before.spec.clone();
    payload.map_or(Ok(()), |payload| propose(&desk, &mut spec, &payload))?;
    (spec.decision, spec.decided_by, spec.decided_revision, spec.decision_note) = (None, None, None, None);
    spec.revision = Some(spec.revision.unwrap_or(1) + 1);
    // In a merge patch, what the old spec had and the new one lacks must be null.
    let mut patch = json!({"spec": spec});
    for (old, new) in [(json!(before.spec), "/spec"), (json!(before.spec.hire), "/spec/hire")] {
        if let Some(new) = patch.pointer_mut(new).and_then(Value::as_object_mut) {
            old.as_object().into_iter().flatten().for_each(|(field, _)| _ = new.entry(field).or_insert(Value::Null));
        }
    }
    let approval = api(&desk).patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await?;
    log(&desk, &approval, "approval.resubmitted").await?;
    ok(describe(&desk, &approval))
}
