//! Wakes agents for `HEARTBEAT.md`. An agent whose file has no task is never woken to find that
//! out.

use std::{collections::HashMap, sync::Arc, time::Duration};

use cadre_core::{
    Core,
    bus::AgentId,
    error::ServiceResult,
    supervisor::{Placement, Registration, Worker, WorkerError},
};
use cadre_protocol::{Wake, has_tasks};
use cadre_rules::{
    CompanyView,
    settings::Settings,
    trust::{Origin, Party},
};
use cadre_services::{
    chats,
    inbox::{Body, Inbox, ReplyTo, SessionTarget, Source, Submission, board_session, had_room},
};
use chrono::Utc;
use tokio::time::sleep;

const TICK: Duration = Duration::from_secs(5);
const FILE: &str = "HEARTBEAT.md";
const PROMPT: &str = "This is a heartbeat. Do what HEARTBEAT.md says. \
    If nothing needs anyone's attention, reply HEARTBEAT_OK.";

/// Returns whether any agent of the company may have a timer.
fn has_timers(view: &CompanyView) -> bool {
    let defaults = view
        .company
        .iter()
        .filter_map(|company| company.spec.agent_defaults.as_ref());
    defaults
        .chain(view.agents.values().map(|agent| &agent.spec.settings))
        .any(|settings| settings.heartbeat.is_some())
}

/// Time is cut into slots of `every`, and each slot has at most one beat, whichever replica leads.
#[derive(Default)]
struct Heartbeats {
    /// This has the last slot that was dealt with for each agent.
    last_slots: HashMap<AgentId, u64>,
}

inventory::submit!(Registration::of::<Heartbeats>());

impl Worker for Heartbeats {
    const NAME: &'static str = "heartbeats";
    const RUNS_ON: Placement = Placement::Leader;

    async fn work(&mut self, core: &Arc<Core>) -> Result<(), WorkerError> {
        let before = std::mem::take(&mut self.last_slots);
        for namespace in core.cluster.directory.agents.namespaces() {
            let view = core.cluster.view(&namespace);
            if !has_timers(&view) {
                continue;
            }
            for (name, agent) in &view.agents {
                let settings = view.settings(agent);
                let Some(every) = settings.heartbeat else {
                    continue;
                };
                if view.absence(Some(name)).is_some() {
                    continue;
                }
                let id = AgentId {
                    namespace: namespace.clone(),
                    name: name.clone(),
                };
                let seconds = every.as_secs().max(1);
                let slot = Utc::now().timestamp().unsigned_abs() / seconds * seconds;
                if before.get(&id) == Some(&slot) || beat(core, &id, &settings, slot).await.is_ok()
                {
                    self.last_slots.insert(id, slot);
                }
            }
        }
        Ok(())
    }

    async fn wait(&mut self, _: &Core) {
        sleep(TICK).await;
    }
}

async fn beat(core: &Core, agent: &AgentId, settings: &Settings, slot: u64) -> ServiceResult<()> {
    let tenant = core.cluster.tenant(&agent.namespace).await?;
    let name = &agent.name;
    let found = tenant
        .activity(std::slice::from_ref(name))
        .await?
        .pop()
        .and_then(|activity| activity.findings());
    let has_work = if let Some(text) = settings.files.get(FILE) {
        has_tasks(text)
    } else if let Some(found) = found {
        found.has_tasks
    } else {
        settings.seed.get(FILE).is_some_and(|text| has_tasks(text))
    };
    let session_key = &format!("agent:{name}:heartbeat");
    if !has_work {
        return Ok(());
    }
    // A beat that waits for an Approval must not silence the next ones for days.
    let earlier = tenant.open_messages(name, session_key).await?;
    if earlier.iter().any(|beat| !beat.awaits_action) {
        return Ok(());
    }
    let view = core.cluster.view(&agent.namespace);
    let mut reply_to = ReplyTo {
        notice_in: Some(board_session(name)),
        ..ReplyTo::default()
    };
    // The beat knows no more than those who read its alerts.
    let mut party = Party::owner();
    if let Some(target) = &settings.heartbeat_to
        && let Ok(channel) = view.channel(&target.channel, Some(name))
    {
        match chats::recipient(&tenant, &view, channel, &target.to).await {
            Ok(recipient) => {
                reply_to.chat = Some(recipient.address);
                party = recipient.party;
            }
            Err(error) if error.retry_after.is_some() => return Err(error),
            // `to` is no id, so the alerts go to the board alone.
            Err(_) => (),
        }
    }
    let wake = Some(Wake {
        reasons: vec!["heartbeat_timer".into()],
        ..Wake::default()
    });
    let body = Body::Wake {
        text: PROMPT.into(),
        instructions: Vec::new(),
        wake,
    };
    let session = SessionTarget::Fresh(session_key.clone());
    let submission = Submission {
        reply_to,
        idempotency_key: Some(format!("heartbeat/{name}/{slot}")),
        ..Submission::new(
            agent.clone(),
            session,
            Source::new(Origin::Heartbeat, party),
            body,
        )
    };
    // With the queue full, this beat is left out.
    had_room(Inbox::new(core, &tenant).submit(submission).await)?;
    Ok(())
}
