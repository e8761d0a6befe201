//! Does what a Routine is to do at one of its times. Doing that twice makes nothing twice.

use std::error::Error;

use cadre_core::{
    Core,
    bus::{AgentId, Event},
};
use cadre_crds::{ConcurrencyPolicy, FILED_BY_LABEL, Issue, ROUTINE_LABEL, Routine};
use cadre_protocol::Wake;
use cadre_rules::{
    allowance::{ALLOWANCE_ANNOTATION, Allowance},
    issues::{FILED, filed_by, is_closed},
    routines::firing,
    trust::{Audience, Origin},
};
use cadre_store::{CostAttribution, IssueFilter, LogEntry, Tenant};
use chrono::{DateTime, TimeDelta, Utc};
use kube::ResourceExt;
use serde_json::json;

use super::{
    COMMENT, event, file_once, follow,
    jobs::{self, PROJECT_ANNOTATION, SESSION_ANNOTATION},
    wake,
};
use crate::{
    chats::is_sound,
    inbox::{Body, Inbox, ReplyTo, SessionTarget, Source, Submission, had_room},
};

/// A job that fires later than this is told so.
const LATE: TimeDelta = TimeDelta::minutes(2);

/// A firing is one time at which a Routine's prompt is sent.
pub struct Firing {
    /// Sending one key twice stores one message.
    pub key: String,
    pub time: DateTime<Utc>,
    /// This is `None` if the firing has an allowance of its own.
    pub allowance: Option<Allowance>,
}

fn origin_of(routine: &Routine) -> Origin {
    if jobs::is_job(routine) {
        Origin::Job(routine.name_any())
    } else {
        Origin::Routine(routine.name_any())
    }
}

/// Sends a Routine's prompt, in a session of that Routine's own. Returns whether it is stored.
pub async fn prompt_for(
    core: &Core,
    tenant: &Tenant,
    routine: &Routine,
    to: AgentId,
    Firing {
        key,
        time,
        allowance,
    }: Firing,
) -> cadre_store::Result<bool> {
    let name = routine.name_any();
    let text = routine.spec.prompt.clone().unwrap_or_default().text;
    let source = Source {
        allowance,
        ..Source::new(origin_of(routine), jobs::party(routine))
    };
    let Some(listener) = routine.annotations().get(SESSION_ANNOTATION) else {
        // A program of the user's own gets the prompt as it was written.
        let instructions = vec![format!(
            "The routine {name} is due, and this is its prompt. Your reply goes to the board."
        )];
        let wake = Some(Wake {
            reasons: vec!["routine".into()],
            ..Wake::default()
        });
        let session = SessionTarget::Continued(format!("work:routine:{name}"));
        let submission = Submission::new(
            to,
            session,
            source,
            Body::Wake {
                text,
                instructions,
                wake,
            },
        );
        return wake::for_the_board(core, tenant, submission, key).await;
    };
    // The agent may have lost its Binding since the job was made.
    let view = core.cluster.view(&to.namespace);
    let chat = jobs::address(routine)
        .filter(|chat| is_sound(chat) && view.channel(&chat.channel, Some(&to.name)).is_ok());
    let platform = chat
        .as_ref()
        .and_then(|chat| view.channel(&chat.channel, None).ok());
    let reader = platform.map_or("the person that you made it for".into(), |channel| {
        format!("the {} chat", channel.spec.type_.as_str())
    });
    let due = if Utc::now() - time > LATE {
        format!(
            "was due on {}, and is late. Say so",
            time.with_timezone(&view.time_zone()).format("%F at %R")
        )
    } else {
        "is due now".into()
    };
    let text = format!(
        "Your job {name} {due}. Do it, and do not schedule it again. Your reply goes to \
         {reader}.\n\n{text}"
    );
    let session = SessionTarget::Fresh(format!("agent:{}:cron:{name}", to.name));
    let submission = Submission {
        reply_to: ReplyTo {
            chat,
            notice_in: Some(listener.clone()),
            ..ReplyTo::default()
        },
        attribution: CostAttribution {
            project: routine.annotations().get(PROJECT_ANNOTATION).cloned(),
            issue: None,
        },
        idempotency_key: Some(key),
        ..Submission::new(
            to,
            session,
            source,
            Body::Wake {
                text,
                instructions: Vec::new(),
                wake: None,
            },
        )
    };
    had_room(Inbox::new(core, tenant).submit(submission).await)
}

/// Returns whether it made something. `last` is the time for which it last did.
pub async fn fire(
    core: &Core,
    tenant: &Tenant,
    routine: &Routine,
    time: DateTime<Utc>,
    last: Option<DateTime<Utc>>,
) -> Result<bool, Box<dyn Error + Send + Sync>> {
    let name = routine.name_any();
    let namespace = routine.namespace().unwrap_or_default();
    let spec = &routine.spec;
    let policy = spec.concurrency_policy.unwrap_or_default();
    let earlier = last
        .filter(|_| policy != ConcurrencyPolicy::AlwaysEnqueue)
        .map(|last| firing(&name, last));
    let key = |firing: &str| format!("routine/{firing}");
    let firing = firing(&name, time);
    let entry = |action: &str| LogEntry {
        entity_type: "routine".into(),
        once: Some(key(&firing)),
        ..event(&name, action, json!({"time": time}))
    };

    let allowance = jobs::inherited_allowance(&core.cluster.view(&namespace), routine, time);
    let mut made = false;
    if let Some(prompt) = &spec.prompt {
        let sender = &origin_of(routine).sender(Audience::Owner);
        let unanswered = match tenant
            .find_message(sender, earlier.as_deref().map(key).as_deref())
            .await?
        {
            Some(message) => tenant
                .message(message, sender)
                .await?
                .is_some_and(|stored| stored.outcome.is_none()),
            None => false,
        };
        let agent = AgentId {
            namespace,
            name: prompt.agent.clone(),
        };
        let this = Firing {
            key: key(&firing),
            time,
            allowance,
        };
        made = !unanswered && prompt_for(core, tenant, routine, agent, this).await?;
    } else if let Some(mut open) = tenant
        .issues(IssueFilter::Named(earlier.as_slice()))
        .await?
        .pop()
        .filter(|row| row.listed && !is_closed(row.progress.phase))
    {
        if let Some(assignee) = open.progress.assignee.clone()
            && policy == ConcurrencyPolicy::CoalesceIfActive
        {
            open.progress.wake(&assignee, "routine_coalesced");
            let said = event(
                &open.name,
                COMMENT,
                json!({"body": format!("The routine {name} fell due again at {time}.")}),
            );
            if !tenant
                .save_issue(&open, &[entry("routine.coalesced"), said])
                .await?
            {
                return Err("its open Issue changed meanwhile".into());
            }
            core.bus.publish(Event::Issues(namespace));
        }
    } else if filed_by(routine).is_none() || core.cluster.view(&namespace).issues.filed() < FILED {
        let mut issue = Issue::new(&firing, spec.issue.clone().unwrap_or_default());
        issue
            .labels_mut()
            .insert(ROUTINE_LABEL.into(), name.clone());
        // What an agent's Routine files is that agent's filing, and passes the same gate.
        if let Some(agent) = filed_by(routine) {
            issue
                .labels_mut()
                .insert(FILED_BY_LABEL.into(), agent.into());
        }
        if let Some(mark) = jobs::party(routine).untrusted() {
            mark.put_on(&mut issue);
        }
        if let Some(allowance) = allowance {
            issue
                .annotations_mut()
                .insert(ALLOWANCE_ANNOTATION.into(), allowance.as_str().into());
        }
        file_once(core, &namespace, &issue).await?;
        // The next of several missed times must find this one open, before any watch has shown it.
        let mut row = Default::default();
        follow(&mut row, &issue);
        tenant
            .save_issue(
                &row,
                &[event(
                    &firing,
                    "issue.created",
                    json!({"title": issue.spec.title, "routine": name}),
                )],
            )
            .await?;
        made = true;
    }
    // A job that fires once is tried again, and not skipped.
    if made || !jobs::is_once(routine) {
        let action = if made {
            "routine.fired"
        } else {
            "routine.skipped"
        };
        tenant.log(&[entry(action)]).await?;
    }
    Ok(made)
}
