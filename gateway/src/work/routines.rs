//! What a Routine does at one of its times. Doing it twice makes nothing twice.

use std::error::Error;

use cadre_crds::{ConcurrencyPolicy, FILED_BY_LABEL, Issue, ROUTINE_LABEL, Routine};
use cadre_protocol::{Address, Input, Wake};
use cadre_rules::{
    issues::{FILED, filed_by, is_closed},
    routines::firing,
};
use cadre_store::{Booking, CADRE, Event, Handling, Tenant, Which};
use chrono::{DateTime, Utc};
use kube::ResourceExt;
use serde_json::json;

use super::{COMMENT, event, file_once, follow, wake};
use crate::{
    Gateway,
    bus::{AgentId, News},
    channels::is_sound,
    post::{CRON, Letter},
};

/// On a Routine that the `cron` tool made: the session and the chat that hear its replies, the
/// project that pays, and whether it is deleted after its first time.
pub(crate) const SESSION_ANNOTATION: &str = "cadre.dev/session";
pub(crate) const ADDRESS_ANNOTATION: &str = "cadre.dev/address";
pub(crate) const PROJECT_ANNOTATION: &str = "cadre.dev/project";
pub(crate) const ONCE_ANNOTATION: &str = "cadre.dev/once";

/// Sends a Routine's prompt. Returns whether it is stored.
pub(crate) async fn prompt_for(
    gateway: &Gateway,
    tenant: &Tenant,
    routine: &Routine,
    to: AgentId,
    key: &str,
) -> cadre_store::Result<bool> {
    let name = routine.name_any();
    let text = routine.spec.prompt.clone().unwrap_or_default().text;
    let (why, noted) = (Wake { reasons: vec!["routine".into()], ..Wake::default() }, routine.annotations());
    let Some(listener) = noted.get(SESSION_ANNOTATION) else {
        // A program of the user's own gets the prompt as it was written.
        let instructions =
            vec![format!("The routine {name} is due, and this is its prompt. Your reply goes to the board.")];
        let input = Input { text, instructions, wake: Some(why), ..Input::default() };
        return wake::send(gateway, tenant, to, key, input, Booking::default()).await;
    };
    let address = noted.get(ADDRESS_ANNOTATION).and_then(|json| serde_json::from_str::<Address>(json).ok());
    // It may have lost its Binding since.
    let view = gateway.cluster.view(&to.namespace);
    let address = address.filter(|address| is_sound(address) && view.channel(&address.channel, Some(&to.name)).is_ok());
    let platform = address.as_ref().and_then(|address| view.channel(&address.channel, None).ok());
    let reader = platform.map_or("the person that you made it for".into(), |channel| {
        format!("the {} chat", channel.spec.type_.as_str())
    });
    let text = format!(
        "Your job {name} is due now. Do it, and do not schedule it again. Your reply goes to {reader}.\n\n{text}"
    );
    let letter = Letter {
        session_key: &format!("agent:{}:cron:{name}", to.name),
        to,
        sender: CRON,
        once: Some(key),
        input: Input { text, address, ..Input::default() },
        booking: Booking { project: noted.get(PROJECT_ANNOTATION).cloned(), issue: None },
        handling: Handling { announce_to: Some(listener), ..Handling::default() },
    };
    Ok(letter.post(gateway, tenant).await?.is_some())
}

/// Returns whether it made something. `last` is the time for which it last did.
pub(crate) async fn fire(
    gateway: &Gateway,
    tenant: &Tenant,
    routine: &Routine,
    time: DateTime<Utc>,
    last: Option<DateTime<Utc>>,
) -> Result<bool, Box<dyn Error + Send + Sync>> {
    let (name, namespace, spec) = (routine.name_any(), routine.namespace().unwrap_or_default(), &routine.spec);
    let policy = spec.concurrency_policy.unwrap_or_default();
    let earlier = last.filter(|_| policy != ConcurrencyPolicy::AlwaysEnqueue).map(|last| firing(&name, last));
    let (firing, key) = (firing(&name, time), |firing: &str| format!("routine/{firing}"));
    let entry = |action: &str| Event {
        entity_type: "routine".into(),
        once: Some(key(&firing)),
        ..event(&name, action, json!({"time": time}))
    };

    let mut made = false;
    if let Some(prompt) = &spec.prompt {
        let sender = if routine.annotations().contains_key(SESSION_ANNOTATION) { CRON } else { CADRE };
        let unanswered = match tenant.find_message(sender, earlier.as_deref().map(key).as_deref()).await? {
            Some(message) => tenant.message(message, sender).await?.is_some_and(|stored| stored.outcome.is_none()),
            None => false,
        };
        let agent = AgentId { namespace, name: prompt.agent.clone() };
        made = !unanswered && prompt_for(gateway, tenant, routine, agent, &key(&firing)).await?;
    } else if let Some(mut open) = tenant
        .issues(Which::Named(earlier.as_slice()))
        .await?
        .pop()
        .filter(|row| row.listed && !is_closed(row.progress.phase))
    {
        if let Some(assignee) = open.progress.assignee.clone().filter(|_| policy == ConcurrencyPolicy::CoalesceIfActive)
        {
            open.progress.wake(&assignee, "routine_coalesced");
            let said =
                event(&open.name, COMMENT, json!({"body": format!("The routine {name} fell due again at {time}.")}));
            if !tenant.save_issue(&open, &[entry("routine.coalesced"), said]).await? {
                return Err("its open Issue changed meanwhile".into());
            }
            gateway.bus.publish(News::Issues(namespace));
        }
    } else if filed_by(routine).is_none() || gateway.cluster.view(&namespace).issues.filed() < FILED {
        let mut issue = Issue::new(&firing, spec.issue.clone().unwrap_or_default());
        issue.labels_mut().insert(ROUTINE_LABEL.into(), name.clone());
        // What an agent's Routine files is that agent's filing, and passes the same gate.
        issue.labels_mut().extend(filed_by(routine).map(|agent| (FILED_BY_LABEL.into(), agent.into())));
        file_once(gateway, &namespace, &issue).await?;
        // The next of several missed times must find this one open, before any watch has shown it.
        let mut row = Default::default();
        follow(&mut row, &issue);
        tenant
            .save_issue(&row, &[event(&firing, "issue.created", json!({"title": issue.spec.title, "routine": name}))])
            .await?;
        made = true;
    }
    tenant.log(&[entry(if made { "routine.fired" } else { "routine.skipped" })]).await?;
    Ok(made)
}
