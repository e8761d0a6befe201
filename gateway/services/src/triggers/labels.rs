//! Accepts an event for each time that a writer has set a Trigger's label on an open issue.

use cadre_core::{
    Core,
    bus::{Event, TriggerId},
    error::ServiceResult,
};
use cadre_crds::{Trigger, TriggerLabel};
use cadre_forges::LabelledIssue;
use cadre_rules::triggers::{Filing, ForgeIssueRef, digest, max_per_day};
use cadre_store::{Admission, Tenant};
use kube::ResourceExt;
use serde_json::json;

use super::{Arrival, accept};

/// Looks at the forge once, and keeps any failure for the Trigger's status.
pub async fn poll_labels(core: &Core, trigger: &Trigger) -> ServiceResult<()> {
    let Some(label) = &trigger.spec.label else {
        return Ok(());
    };
    let id = TriggerId::of(trigger);
    let tenant = core.cluster.tenant(&id.namespace).await?;
    let row = tenant.trigger(&id.name).await?;
    if row.is_limited(max_per_day(&trigger.spec)) {
        return Ok(());
    }
    let polled = accept_new(core, &tenant, trigger, label).await;
    let problem = polled.as_ref().err().map(|error| error.message.as_str());
    if problem != row.forge_problem.as_deref() {
        tenant.set_forge_problem(&id.name, problem).await?;
        core.bus.publish(Event::Trigger(id));
    }
    polled
}

async fn accept_new(
    core: &Core,
    tenant: &Tenant,
    trigger: &Trigger,
    label: &TriggerLabel,
) -> ServiceResult<()> {
    let namespace = trigger.namespace().unwrap_or_default();
    let repositories = &core.cluster.directory.repositories;
    let Some(repository) = repositories.get(&namespace, &label.repository) else {
        return Ok(());
    };
    let open = core.open_remote(&repository)?;
    let found = open.remote.labelled_by_writers(&label.name).await?;
    // The address is left out, so that moving the repository files nothing again.
    let delivery_of = |labelled: &LabelledIssue| {
        let parts = json!([
            label.repository,
            labelled.issue.number,
            labelled.labelling.id
        ]);
        digest(parts.to_string())
    };
    let deliveries = Vec::from_iter(found.iter().map(delivery_of));
    let name = trigger.name_any();
    let known = tenant.known_deliveries(&name, &deliveries).await?;
    for (labelled, delivery) in found.iter().zip(deliveries) {
        if known.contains(&delivery) {
            continue;
        }
        let arrival = Arrival {
            delivery,
            // The label may stay on an open issue for any length of time.
            lifetime: None,
            matter: None,
            filing: filing(trigger, label, labelled),
        };
        if accept(core, tenant, trigger, arrival).await? == Admission::Limited {
            break;
        }
    }
    Ok(())
}

fn filing(trigger: &Trigger, label: &TriggerLabel, labelled: &LabelledIssue) -> Filing {
    let LabelledIssue { issue, labelling } = labelled;
    let body = json!({
        "number": issue.number,
        "title": issue.title,
        "body": issue.body,
        "url": issue.url,
        "labelledBy": labelling.by,
    });
    let forge_issue = ForgeIssueRef {
        repository: label.repository.clone(),
        number: issue.number,
    };
    Filing::of_label(trigger, &body, forge_issue)
}
