//! Turns outside events into Issues, in two steps. Any replica accepts an event, which stores it.
//! The leader then carries it out, and doing that twice makes nothing twice.

mod filing;
mod labels;

use std::time::Duration;

use cadre_core::{
    Core,
    bus::{AgentId, Event, TriggerId},
    error::{ErrorKind, ServiceError, ServiceResult},
};
use cadre_crds::{Trigger, TriggerRuntime};
use cadre_rules::triggers::{Filing, digest, limit_message, matter, max_per_day, mismatch};
use cadre_store::{Admission, NewEvent, Tenant};
use chrono::{DateTime, SecondsFormat, Utc};
use kube::ResourceExt;
use serde::Serialize;
use serde_json::Value;
use uuid::Uuid;

use crate::inbox::{Inbox, board_session};

pub use self::{
    filing::{Remaining, carry_out},
    labels::poll_labels,
};

/// A webhook that comes again within this time is a repeat.
const REPEAT_TIME: Duration = Duration::from_secs(7 * 24 * 3600);

/// The sender of a webhook is told this.
#[derive(Serialize)]
#[serde(tag = "outcome", rename_all = "lowercase")]
pub enum WebhookOutcome {
    Filed { issue: String },
    Commented { issue: String },
    Repeated { issue: String },
    Ignored { reason: String },
}

/// An event has come, and its source has been checked.
struct Arrival {
    delivery: String,
    lifetime: Option<Duration>,
    matter: Option<String>,
    filing: Filing,
}

/// Accepts a webhook whose signature has been checked. Its repeats have the same `delivery`.
pub async fn accept_webhook(
    core: &Core,
    trigger: &Trigger,
    delivery: &[u8],
    body: &Value,
) -> ServiceResult<WebhookOutcome> {
    let id = TriggerId::of(trigger);
    let spec = &trigger.spec;
    if spec.suspend == Some(true) {
        let message = "this Trigger is suspended; set its spec.suspend to false";
        return Err(ServiceError::new(ErrorKind::Conflict, "Suspended", message));
    }
    let tenant = core.cluster.tenant(&id.namespace).await?;
    if let Some(path) = spec.webhook.as_ref().and_then(|hook| mismatch(hook, body)) {
        tenant.ignore_event(&id.name).await?;
        core.bus.publish(Event::Trigger(id));
        let reason = format!("the body's {path} is not what the Trigger's match asks for");
        return Ok(WebhookOutcome::Ignored { reason });
    }
    let arrival = Arrival {
        delivery: digest(delivery),
        lifetime: Some(REPEAT_TIME),
        matter: matter(spec, body),
        filing: Filing::of_webhook(trigger, body),
    };
    match accept(core, &tenant, trigger, arrival).await? {
        Admission::Filed(issue) => Ok(WebhookOutcome::Filed { issue }),
        Admission::Commented(issue) => Ok(WebhookOutcome::Commented { issue }),
        Admission::Repeated(issue) => Ok(WebhookOutcome::Repeated { issue }),
        Admission::Limited => {
            let row = tenant.trigger(&id.name).await?;
            let seconds = (row.next_day - row.now).num_seconds() + 1;
            let refusal = ServiceError::new(ErrorKind::TooMany, "Limited", limit_message(trigger));
            Err(refusal.retry_after(seconds.try_into().unwrap_or(1)))
        }
    }
}

async fn accept(
    core: &Core,
    tenant: &Tenant,
    trigger: &Trigger,
    arrival: Arrival,
) -> cadre_store::Result<Admission> {
    let name = trigger.name_any();
    let id = Uuid::now_v7();
    let event = NewEvent {
        id,
        delivery: &arrival.delivery,
        lifetime: arrival.lifetime,
        matter: arrival.matter.as_deref(),
        issue: &issue_name(&name, id),
        filing: &arrival.filing,
        max_per_day: max_per_day(&trigger.spec),
    };
    let admission = tenant.accept_event(&name, event).await;
    // The event goes out after an error too, since the commit may have gone through.
    core.bus.publish(Event::Trigger(TriggerId::of(trigger)));
    admission
}

/// The end of an event's id is random.
fn issue_name(trigger: &str, event: Uuid) -> String {
    let digits = event.simple().to_string();
    format!("{trigger}-{}", &digits[digits.len() - 10..])
}

/// Returns the Trigger's `status.runtime`, and tells the board once a day if it is limited.
pub async fn report(core: &Core, trigger: &Trigger) -> ServiceResult<TriggerRuntime> {
    let TriggerId { namespace, name } = TriggerId::of(trigger);
    let tenant = core.cluster.tenant(&namespace).await?;
    let row = tenant.trigger(&name).await?;
    let text = |time: DateTime<Utc>| time.to_rfc3339_opts(SecondsFormat::Secs, true);
    let mut runtime = TriggerRuntime::default();
    if row.is_limited(max_per_day(&trigger.spec)) {
        let until = text(row.next_day);
        tell_of_limit(core, &tenant, trigger, &until).await?;
        runtime.limited_until = Some(until);
    }
    runtime.last_event_time = row.last_event_at.map(text);
    runtime.last_outcome = row.last_outcome;
    runtime.last_issue = row.last_issue;
    runtime.events_today = Some(row.events_today);
    runtime.forge_problem = row.forge_problem.filter(|_| trigger.spec.label.is_some());
    Ok(runtime)
}

/// The notice is among those of the agent that would have had the work.
async fn tell_of_limit(
    core: &Core,
    tenant: &Tenant,
    trigger: &Trigger,
    until: &str,
) -> cadre_store::Result<()> {
    let TriggerId { namespace, name } = TriggerId::of(trigger);
    let view = core.cluster.view(&namespace);
    let Some(agent) = trigger.spec.issue.assignee.as_deref().or(view.org.ceo()) else {
        return Ok(());
    };
    let agent = AgentId {
        namespace,
        name: agent.into(),
    };
    let text = format!("{}.", limit_message(trigger));
    let key = format!("trigger/{name}/{until}");
    let inbox = Inbox::new(core, tenant);
    let session = board_session(&agent.name);
    inbox.tell(&agent, &session, None, &text, &key).await?;
    Ok(())
}
