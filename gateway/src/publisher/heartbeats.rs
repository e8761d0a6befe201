//! Waking agents for `HEARTBEAT.md`. One whose file has no task is never woken to find that out.

use std::{collections::HashMap, time::Duration};

use cadre_protocol::{Wake, has_tasks};
use cadre_rules::{
    CompanyView,
    settings::Settings,
    trust::{Origin, Party},
};
use chrono::Utc;
use tokio::time::sleep;

use super::Publisher;
use crate::{
    bus::AgentId,
    channels,
    error::ApiError,
    inbox::{Body, ReplyTo, SessionTarget, Source, Submission, board_session, had_room},
};

const TICK: Duration = Duration::from_secs(5);
const FILE: &str = "HEARTBEAT.md";
const PROMPT: &str = "This is a heartbeat. Do what HEARTBEAT.md says. \
    If nothing needs anyone's attention, reply HEARTBEAT_OK.";

/// Whether any agent of the company may have a timer.
pub(super) fn has_timers(view: &CompanyView) -> bool {
    let defaults = view.company.iter().filter_map(|company| company.spec.agent_defaults.as_ref());
    defaults.chain(view.agents.values().map(|agent| &agent.spec.settings)).any(|settings| settings.heartbeat.is_some())
}

impl Publisher<'_> {
    /// Time is cut into slots of `every`, and each slot has at most one beat, whichever replica leads.
    pub(super) async fn heartbeat_lane(&self) {
        let (cluster, mut dealt_with) = (&self.0.cluster, HashMap::new());
        loop {
            sleep(TICK).await;
            let before = std::mem::take(&mut dealt_with);
            for namespace in cluster.directory.agents.namespaces() {
                let view = Some(cluster.view(&namespace)).filter(|view| has_timers(view));
                let Some(view) = view else { continue };
                for (name, agent) in view.agents.iter().filter(|(name, _)| view.absence(Some(name)).is_none()) {
                    let (settings, id) =
                        (view.settings(agent), AgentId { namespace: namespace.clone(), name: name.clone() });
                    let Some(every) = settings.heartbeat.map(|every| every.as_secs().max(1)) else { continue };
                    let slot = Utc::now().timestamp().unsigned_abs() / every * every;
                    if before.get(&id) == Some(&slot) || self.beat(&id, &settings, slot).await.is_ok() {
                        dealt_with.insert(id, slot);
                    }
                }
            }
        }
    }

    async fn beat(&self, agent: &AgentId, settings: &Settings, slot: u64) -> Result<(), ApiError> {
        let (tenant, name) = (self.0.cluster.tenant(&agent.namespace).await?, &agent.name);
        let found = tenant.activity(std::slice::from_ref(name)).await?.pop().and_then(|activity| activity.findings());
        let own = || found.map(|found| found.has_tasks).or_else(|| settings.seed.get(FILE).map(|text| has_tasks(text)));
        let session_key = &format!("agent:{name}:heartbeat");
        if settings.files.get(FILE).map(|text| has_tasks(text)).or_else(own) != Some(true)
            || !tenant.open_messages(name, session_key).await?.is_empty()
        {
            return Ok(());
        }
        let view = self.0.cluster.view(&agent.namespace);
        let mut reply_to = ReplyTo { notice_in: Some(board_session(name)), ..ReplyTo::default() };
        // The beat knows no more than those who read its alerts.
        let mut party = Party::owner();
        if let Some((channel, to)) = &settings.heartbeat_to
            && let Ok(channel) = view.channel(channel, Some(name))
        {
            match channels::recipient(&tenant, &view, channel, to).await {
                Ok(recipient) => (reply_to.chat, party) = (Some(recipient.address), recipient.party),
                Err(error) if error.retry_after.is_some() => return Err(error),
                // `to` is no id, so the alerts go to the board alone.
                Err(_) => (),
            }
        }
        let wake = Some(Wake { reasons: vec!["heartbeat_timer".into()], ..Wake::default() });
        let body = Body::Wake { text: PROMPT.into(), instructions: Vec::new(), wake };
        let session = SessionTarget::Fresh(session_key.clone());
        let submission = Submission {
            reply_to,
            idempotency_key: Some(format!("heartbeat/{name}/{slot}")),
            ..Submission::new(agent.clone(), session, Source::new(Origin::Heartbeat, party), body)
        };
        // With the queue full, this beat is left out.
        had_room(self.0.inbox(&tenant).submit(submission).await)?;
        Ok(())
    }
}
