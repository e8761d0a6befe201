//! Telling requesters what the board has decided, once for each decision.

use std::collections::HashMap;

use cadre_crds::{Approval, ApprovalPhase};
use cadre_rules::{approvals, issues::is_closed};
use cadre_store::{Booking, Event, IssueRow, Tenant};
use kube::ResourceExt;
use serde_json::json;

use super::{COMMENT, event, wake};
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

/// A decision with an open Issue becomes a wake in its row. Returns the events to save with those rows.
pub(super) async fn tell(
    gateway: &Gateway,
    tenant: &Tenant,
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
        let note = spec.decision_note.as_ref().map(|note| format!(" The board says: {note}")).unwrap_or_default();
        let text = format!("The decision on approval {name} is: {outcome}.{note}");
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
        match (open.and_then(|issue| rows.get_mut(issue)), &spec.requested_by) {
            (Some(row), Some(requester)) => {
                row.progress.heard_of_a_decision();
                row.progress.wake(requester, &format!("approval_{outcome}"));
                events.entry(row.name.clone()).or_default().extend([
                    entry,
                    event(&row.name, COMMENT, json!({"body": text, "approval": name, "outcome": outcome})),
                ]);
            }
            (None, Some(requester)) => {
                let agent = AgentId { namespace: namespace.into(), name: requester.clone() };
                if wake::send(
                    gateway,
                    tenant,
                    agent,
                    &key,
                    text,
                    wake::of_approval(approval, outcome),
                    Booking::default(),
                )
                .await?
                {
                    tenant.log(&[entry]).await?;
                }
            }
            (_, None) => tenant.log(&[entry]).await?,
        }
    }
    Ok(events)
}
