//! What a Routine does at one of its times. Doing it twice makes nothing twice.

use std::error::Error;

use cadre_crds::{ConcurrencyPolicy, Issue, ROUTINE_LABEL, Routine};
use cadre_rules::{issues::is_closed, routines::firing};
use cadre_store::{Booking, CADRE, Event, Tenant, Which};
use chrono::{DateTime, Utc};
use kube::{Api, ResourceExt, api::PostParams};
use serde_json::json;

use super::{COMMENT, event, follow, wake};
use crate::{
    Gateway,
    bus::{AgentId, News},
};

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
        let unanswered = match tenant.find_message(CADRE, earlier.as_deref().map(key).as_deref()).await? {
            Some(message) => tenant.message(message, CADRE).await?.is_some_and(|stored| stored.outcome.is_none()),
            None => false,
        };
        let agent = AgentId { namespace, name: prompt.agent.clone() };
        made = !unanswered
            && wake::send(gateway, tenant, agent, &key(&firing), prompt.text.clone(), Booking::default()).await?;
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
    } else {
        let mut issue = Issue::new(&firing, spec.issue.clone().unwrap_or_default());
        issue.labels_mut().insert(ROUTINE_LABEL.into(), name.clone());
        match Api::<Issue>::namespaced(gateway.cluster.client.clone(), &namespace)
            .create(&PostParams::default(), &issue)
            .await
        {
            Err(kube::Error::Api(status)) if status.is_already_exists() => (),
            other => drop(other?),
        }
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
