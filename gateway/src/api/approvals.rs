//! Requests to the board. The gateway files and resubmits agents', and has no right to decide.

use std::sync::Arc;

use axum::http::StatusCode;
use cadre_crds::{Approval, ApprovalPhase, ApprovalSpec, ApprovalType, Budget, Decision, Hire};
use cadre_rules::{
    approvals::{obstacle, phase, version},
    hiring::{Obstacle, Surroundings},
    issues::Denial,
};
use cadre_store::About;
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Nothing, Reply,
    desk::Desk,
    invalid, issues, missing, refuse,
    table::typed,
    thread::{self, Comment},
    writes::{named_after, replacing, wait_for_cache},
};

/// How many of one agent's requests may be undecided.
const OPEN: usize = 20;
const DECISION_TRIES: u32 = 5;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Approval")]
pub(super) struct Request {
    id: String,
    company_id: String,
    #[serde(rename = "type")]
    type_: ApprovalType,
    status: ApprovalPhase,
    payload: Value,
    requested_by_agent_id: Option<String>,
    revision: i32,
    /// Changes with each edit and each decision.
    version: String,
    decision_note: Option<String>,
    decided_by_user_id: Option<String>,
    decided_at: Option<String>,
}

pub(super) fn describe(desk: &Desk, approval: &Approval) -> Request {
    let spec = approval.spec.clone();
    let mut payload = spec
        .hire
        .as_ref()
        .map(|hire| json!(hire))
        .or(spec.override_.map(|extra| json!(extra)))
        .unwrap_or(json!({}));
    payload["rationale"] = json!(spec.rationale);
    spec.hire
        .iter()
        .for_each(|hire| payload["agentId"] = json!(desk.id(&hire.name)));
    let step = approval
        .status
        .as_ref()
        .and_then(|status| status.history.last())
        .filter(|step| json!(spec.decision) == step.step);
    Request {
        id: desk.id(&approval.name_any()),
        company_id: desk.namespace.clone(),
        type_: spec.type_,
        status: phase(approval),
        payload,
        requested_by_agent_id: desk.id_of(spec.requested_by),
        revision: spec.revision.unwrap_or(1),
        version: version(approval),
        decision_note: spec.decision_note,
        decided_by_user_id: spec.decided_by,
        decided_at: step.map(|step| step.at.clone()),
    }
}

/// Puts `payload` into the proposal. What could not be carried out is refused now, while it can be mended.
fn propose(desk: &Desk, spec: &mut ApprovalSpec, payload: &Value) -> Reply<()> {
    // A hire's `title` is its job title.
    let fields = &["title", "rationale", "summary", "plan", "recommendedAction"]
        [usize::from(spec.type_ == ApprovalType::HireAgent)..];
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
    spec.rationale = Some(Vec::from_iter(said).join("\n\n"));
    match spec.type_ {
        ApprovalType::HireAgent => {
            let mut hire: Hire = typed(payload)?;
            hire.reports_to = desk.name_in(hire.reports_to);
            hire.like = desk.name_in(hire.like);
            let bindings = &desk
                .gateway
                .cluster
                .directory
                .bindings
                .within(&desk.namespace);
            let around = Surroundings {
                bindings,
                budgets: &desk.all(),
                has_volume: false,
            };
            desk.view
                .hire(&hire, spec.requested_by.as_deref(), "", &around)
                .map_err(invalid)?;
            spec.hire = Some(hire);
        }
        ApprovalType::BudgetOverride => spec.override_ = Some(typed(payload)?),
        ApprovalType::ApproveCeoStrategy
            if desk.view.org.ceo().is_some_and(|ceo| !desk.oversees(ceo)) =>
        {
            return Err(Denial::Forbidden("only the CEO proposes the strategy").into());
        }
        _ => (),
    }
    Ok(())
}

pub(super) async fn file(
    desk: &mut Desk,
    type_: ApprovalType,
    payload: &Value,
    issue_ids: Option<Vec<String>>,
) -> Reply<Approval> {
    let mut spec = ApprovalSpec::default();
    spec.type_ = type_;
    spec.requested_by = desk.run.is_some().then(|| desk.caller.clone());
    let undecided = |approval: &&Arc<Approval>| {
        matches!(
            phase(approval),
            ApprovalPhase::Pending | ApprovalPhase::RevisionRequested
        )
    };
    let own = desk
        .all::<Approval>()
        .iter()
        .filter(undecided)
        .filter(|other| other.spec.requested_by == spec.requested_by)
        .count();
    if desk.run.is_some() && own >= OPEN {
        return Err(refuse(
            StatusCode::TOO_MANY_REQUESTS,
            format!("{OPEN} of your requests are undecided; wait for the board"),
        ));
    }
    let at_hand = || {
        desk.run
            .as_ref()?
            .attribution
            .issue
            .clone()
            .map(|issue| vec![issue])
    };
    spec.issues = desk
        .names_in(issue_ids)
        .or_else(at_hand)
        .filter(|issues| !issues.is_empty());
    for issue in spec.issues.iter().flatten().take(16) {
        desk.issue(issue).await?;
    }
    propose(desk, &mut spec, payload)?;
    let approval = desk
        .create(&named_after(
            &json!(type_).to_string(),
            Approval::new("", spec),
        ))
        .await?;
    desk.log(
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
pub(super) struct New {
    #[serde(rename = "type")]
    type_: ApprovalType,
    payload: Value,
    /// Left out, the Issue that the run is for.
    issue_ids: Option<Vec<String>>,
}

pub(super) async fn create(
    mut desk: Desk,
    New {
        type_,
        payload,
        issue_ids,
    }: New,
) -> Reply<Request> {
    let approval = file(&mut desk, type_, &payload, issue_ids).await?;
    Ok(describe(&desk, &approval))
}

/// An agent sees those that it or an agent below it asked for.
pub(super) fn is_visible(desk: &Desk, approval: &Approval) -> bool {
    desk.oversees(approval.spec.requested_by.as_deref().unwrap_or_default())
}

fn subject(desk: &Desk) -> Reply<Arc<Approval>> {
    desk.find(&desk.subject)
        .filter(|approval| is_visible(desk, approval))
        .ok_or_else(|| missing("approval"))
}

pub(super) async fn get(desk: Desk, _: Nothing) -> Reply<Request> {
    Ok(describe(&desk, &*subject(&desk)?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Filter {
    status: Option<ApprovalPhase>,
}

pub(super) async fn list(desk: Desk, Filter { status }: Filter) -> Reply<Vec<Request>> {
    let wanted = |approval: &Arc<Approval>| {
        is_visible(&desk, approval) && status.is_none_or(|status| status == phase(approval))
    };
    Ok(desk
        .all()
        .into_iter()
        .filter(wanted)
        .map(|approval| describe(&desk, &approval))
        .collect())
}

pub(super) async fn of_issue(desk: Desk, _: Nothing) -> Reply<Vec<Request>> {
    desk.issue(&desk.subject).await?;
    let is_linked = |approval: &Arc<Approval>| {
        approval
            .spec
            .issues
            .iter()
            .flatten()
            .any(|issue| *issue == desk.subject)
    };
    let linked = desk
        .all()
        .into_iter()
        .filter(is_linked)
        .filter(|approval| is_visible(&desk, approval));
    Ok(linked.map(|approval| describe(&desk, &approval)).collect())
}

pub(super) async fn issues(desk: Desk, _: Nothing) -> Reply<Vec<issues::Summary>> {
    let names = subject(&desk)?.spec.issues.clone().unwrap_or_default();
    let mut rows = desk
        .tenant
        .issues(cadre_store::IssueFilter::Named(&names))
        .await?;
    rows.retain_mut(|row| desk.issue_edit(row).is_visible());
    Ok(rows.iter().map(|row| issues::summary(&desk, row)).collect())
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Resubmission {
    payload: Option<Value>,
}

pub(super) async fn resubmit(
    mut desk: Desk,
    Resubmission { payload }: Resubmission,
) -> Reply<Request> {
    let before = subject(&desk)?;
    if desk.run.is_some() && before.spec.requested_by.as_ref() != Some(&desk.caller) {
        return Err(Denial::Forbidden("only its requester resubmits an approval").into());
    }
    let mut spec = before.spec.clone();
    payload.map_or(Ok(()), |payload| propose(&desk, &mut spec, &payload))?;
    spec.decision = None;
    spec.decided_by = None;
    spec.decided_revision = None;
    spec.decision_note = None;
    spec.revision = Some(spec.revision.unwrap_or(1) + 1);
    let approval = desk
        .patch(&*before, replacing(&json!(before.spec), json!(spec)))
        .await?;
    desk.log(
        "approval",
        &desk.subject,
        "resubmitted",
        json!({"type": spec.type_}),
    )
    .await?;
    Ok(describe(&desk, &approval))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Verdict {
    decision_note: Option<String>,
    /// The revision that was read. It is needed once a proposal has been resubmitted.
    decided_revision: Option<i32>,
    /// The `version` that was read. If it has changed since, the decision is refused.
    seen_version: Option<String>,
}

/// What has become of an Approval, for someone who decided on an earlier version of it.
fn what_changed(approval: &Approval) -> String {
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
    format!("Meanwhile {change}{note}. Your decision and your note were not saved.")
}

/// An approval is final, so one that could not be carried out is refused.
fn check_feasible(desk: &Desk, approval: &Approval) -> Reply<()> {
    let has_cents = |name: &str| {
        desk.find::<Budget>(name)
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
        Some(why) => Err(refuse(
            StatusCode::CONFLICT,
            format!("It cannot be carried out: {why}. Ask for a revision instead."),
        )),
        None => Ok(()),
    }
}

pub(super) async fn decide(mut desk: Desk, verdict: Verdict, decision: Decision) -> Reply<Request> {
    let mut tries = 0;
    loop {
        let before = subject(&desk)?;
        let is_stale = verdict
            .seen_version
            .as_ref()
            .is_some_and(|seen| *seen != version(&before));
        let is_made = before.spec.decision == Some(decision);
        let would_lose_note = is_made
            && verdict.decision_note.is_some()
            && verdict.decision_note != before.spec.decision_note;
        if is_stale || would_lose_note {
            return Err(refuse(StatusCode::CONFLICT, what_changed(&before)));
        }
        if is_made {
            return Ok(describe(&desk, &before));
        }
        if decision == Decision::Approved && before.spec.decision != Some(Decision::Rejected) {
            check_feasible(&desk, &before)?;
        }
        let decided = json!({"decision": decision, "decidedBy": desk.caller, "decidedRevision": verdict.decided_revision, "decisionNote": verdict.decision_note});
        let patch =
            json!({"metadata": {"resourceVersion": before.resource_version()}, "spec": decided});
        tries += 1;
        match desk.merge::<Approval>(&before.name_any(), patch).await {
            // The cache is behind. What was written meanwhile may be only its status.
            Err(refusal) if refusal.0.status == StatusCode::CONFLICT && tries < DECISION_TRIES => {
                let has_moved = || {
                    subject(&desk).map_or(true, |now| {
                        now.resource_version() != before.resource_version()
                    })
                };
                wait_for_cache(|| std::future::ready(has_moved())).await;
            }
            written => return Ok(describe(&desk, &written?)),
        }
    }
}

pub(super) async fn comments(desk: Desk, _: Nothing) -> Reply<Vec<Comment>> {
    subject(&desk)?;
    let about = About {
        entity: Some(("approval", &desk.subject)),
        actions: &["approval.comment_added"],
        key: None,
    };
    Ok(desk
        .tenant
        .events(about, thread::COMMENTS)
        .await?
        .iter()
        .rev()
        .map(|said| Comment::of(&desk, said))
        .collect())
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Remark {
    body: String,
}

pub(super) async fn comment(desk: Desk, Remark { body }: Remark) -> Reply<Comment> {
    subject(&desk)?;
    thread::check_text(&body, crate::work::COMMENT_BYTES)?;
    Ok(Comment::of(
        &desk,
        &desk
            .log(
                "approval",
                &desk.subject,
                "comment_added",
                json!({"body": body}),
            )
            .await?,
    ))
}
