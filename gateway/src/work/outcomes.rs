//! Telling requesters what the board has decided, once for each decision.

use std::collections::HashMap;

use cadre_crds::{Approval, ApprovalPhase, ApprovalType, IssuePhase};
use cadre_protocol::{Input, quoted};
use cadre_rules::{CompanyView, approvals, issues::is_closed};
use cadre_store::{Booking, Event, IssueRow, Tenant};
use kube::ResourceExt;
use serde_json::json;

use super::{COMMENT, event, origin::Origin, wake};
use crate::{Gateway, bus::AgentId};

/// The decision, once it has taken effect.
fn outcome(approval: &Approval) -> Option<&'static str> {
    match approvals::phase(approval) {
        ApprovalPhase::Approved => approvals::mark(approval).map(|_| "approved"),
        ApprovalPhase::Rejected => Some("rejected"),
        ApprovalPhase::RevisionRequested => Some("revision_requested"),
        _ => None,
    }
}

/// The decision together with the proposal, since the agent may no longer have that in view.
fn news(approval: &Approval, outcome: &str) -> String {
    let spec = &approval.spec;
    let verdict = if outcome == "revision_requested" { "sent back for revision" } else { outcome };
    let subject = match (&spec.hire, &spec.override_) {
        (Some(hire), _) => format!("the hire of {}", hire.name),
        (_, Some(extra)) => format!("{} more cents for the budget {}", extra.extra_cents, extra.budget),
        _ if spec.type_ == ApprovalType::ApproveCeoStrategy => "the strategy".into(),
        _ => "the request".into(),
    };
    let mut text = format!("The board has decided on approval {}: {subject} is {verdict}.", approval.name_any());
    for (heading, words) in [("It was proposed as", &spec.rationale), ("The board says", &spec.decision_note)] {
        if let Some(words) = words.as_deref().filter(|words| !words.trim().is_empty()) {
            text += &format!("\n\n{heading}:\n{}", quoted(&format!("{words:.4000}")));
        }
    }
    text
}

/// What the agent is to do about a decision.
fn request(outcome: &str) -> &'static str {
    match outcome {
        "approved" => "Go on with what was approved, and say what came of it.",
        "rejected" => "Do not do it. Say that it was rejected.",
        _ => "Revise it, and send it again with request_approval and resubmit.",
    }
}

/// An approved strategy lets the parts start, and leaves their parent nothing to do but wait for them.
fn can_only_wait(view: &CompanyView, approval: &Approval, row: &IssueRow, rows: &HashMap<String, IssueRow>) -> bool {
    let is_open = |part: &String| rows.get(part).is_some_and(|part| !is_closed(part.progress.phase));
    approval.spec.type_ == ApprovalType::ApproveCeoStrategy
        && approvals::phase(approval) == ApprovalPhase::Approved
        && row.progress.phase == IssuePhase::InProgress
        && view.issues.children(&row.name).iter().any(is_open)
}

/// A decision with an open Issue becomes a wake in its row. Returns the events to save with those rows.
pub(super) async fn tell(
    gateway: &Gateway,
    tenant: &Tenant,
    view: &CompanyView,
    namespace: &str,
    rows: &mut HashMap<String, IssueRow>,
) -> cadre_store::Result<HashMap<String, Vec<Event>>> {
    let (all, mut events) = (gateway.cluster.directory.approvals.within(namespace), HashMap::<_, Vec<_>>::new());
    let key = |approval: &Approval, outcome| {
        format!("approval/{}/{}/{outcome}", approval.name_any(), approval.spec.revision.unwrap_or(1))
    };
    let mut decided: HashMap<_, _> = all
        .iter()
        .filter_map(|approval| outcome(approval).map(|outcome| (key(approval, outcome), (approval, outcome))))
        .collect();
    if !decided.is_empty() {
        for told in tenant.logged(&Vec::from_iter(decided.keys().cloned())).await? {
            decided.remove(&told);
        }
    }
    for (key, (approval, outcome)) in decided {
        let (name, spec) = (approval.name_any(), &approval.spec);
        let text = news(approval, outcome);
        let details = json!({"decidedBy": spec.decided_by, "revision": spec.revision.unwrap_or(1)});
        let entry = Event {
            entity_type: "approval".into(),
            once: Some(key.clone()),
            ..event(&name, &format!("approval.{outcome}"), details)
        };
        let open = spec
            .issues
            .iter()
            .flatten()
            .find(|issue| rows.get(*issue).is_some_and(|row| row.listed && !is_closed(row.progress.phase)));
        let only_waits = open.is_some_and(|issue| can_only_wait(view, approval, &rows[issue], rows));
        match (open.and_then(|issue| rows.get_mut(issue)), &spec.requested_by) {
            (Some(row), Some(requester)) => {
                row.progress.heard_of_a_decision();
                if !only_waits {
                    row.progress.wake(requester, &format!("approval_{outcome}"));
                }
                events.entry(row.name.clone()).or_default().extend([
                    entry,
                    event(&row.name, COMMENT, json!({"body": text, "approval": name, "outcome": outcome})),
                ]);
            }
            (None, Some(requester)) => {
                let agent = AgentId { namespace: namespace.into(), name: requester.clone() };
                let why = wake::of_approval(approval, outcome);
                let asked = ["approval.created", "approval.resubmitted"];
                let origin = Origin::of(tenant, namespace, "approval", &name, &asked).await?;
                let is_told = match origin.filter(|origin| origin.agent == agent) {
                    Some(origin) => origin.wake(gateway, tenant, &key, &text, request(outcome), why).await?,
                    None => {
                        let input = Input {
                            text: format!("{text}\n\n{}", request(outcome)),
                            wake: Some(why),
                            ..Input::default()
                        };
                        wake::send(gateway, tenant, agent, &key, input, Booking::default()).await?
                    }
                };
                if is_told {
                    tenant.log(&[entry]).await?;
                }
            }
            (_, None) => tenant.log(&[entry]).await?,
        }
    }
    Ok(events)
}
