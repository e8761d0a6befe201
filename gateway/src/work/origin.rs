//! The conversation in which an agent filed an Issue or asked for an Approval hears how that ended.

use cadre_protocol::{Address, Input, Wake, quoted};
use cadre_rules::issues::{halts, is_closed};
use cadre_store::{Booking, CADRE, Cause, Handling, IssueRow, Result, Tenant};

use super::{thread_of, turn_end, wording};
use crate::{
    Gateway,
    asks::{self, HOPS},
    auth::is_from_person,
    bus::AgentId,
    channels::{Content, UNPROMPTED_KEY},
    post::{Letter, board_session},
};

const RESULT_CHARS: usize = 8000;

/// A conversation that is owed an outcome.
pub(super) struct Origin {
    pub(super) agent: AgentId,
    cause: Cause,
    /// The session in which people read what the agent then says.
    listener: String,
    is_shared: bool,
}

impl Origin {
    /// `None` unless a run did one of these `actions`, for a message that was not one of Cadre's own wakes.
    pub(super) async fn of(
        tenant: &Tenant,
        namespace: &str,
        kind: &str,
        name: &str,
        actions: &[&str],
    ) -> Result<Option<Self>> {
        let cause = tenant.cause_of(kind, name, actions).await?;
        let Some(cause) = cause.filter(|cause| cause.sender != CADRE) else { return Ok(None) };
        let session = tenant.session(&cause.agent, &cause.session_key).await?;
        let is_chat = is_from_person(&cause.sender) && session.is_some();
        let usual = if is_chat { cause.session_key.clone() } else { board_session(&cause.agent) };
        Ok(Some(Self {
            agent: AgentId { namespace: namespace.into(), name: cause.agent.clone() },
            listener: cause.announce_to.clone().unwrap_or(usual),
            is_shared: cause.input.shared_audience || session.is_some_and(|session| session.shared),
            cause,
        }))
    }

    fn chat(&self) -> Option<Address> {
        self.cause.input.address.clone().map(Address::unprompted)
    }

    /// Gives the agent a turn in that conversation, with `news` and then `request`. Returns whether it is stored.
    pub(super) async fn wake(
        &self,
        gateway: &Gateway,
        tenant: &Tenant,
        key: &str,
        news: &str,
        request: &str,
        wake: Wake,
    ) -> Result<bool> {
        let Cause { session_key, sender, project, input, .. } = &self.cause;
        // Each such turn may file more, and that must come to an end.
        if input.hops >= HOPS {
            return self.notify(gateway, tenant, key, news).await;
        }
        let letter = Letter {
            to: self.agent.clone(),
            session_key,
            sender: &asks::sender(&self.agent.name, sender),
            once: Some(key),
            input: Input {
                text: format!("{news}\n\n{request}"),
                instructions: input.instructions.clone(),
                shared_audience: self.is_shared,
                hops: input.hops + 1,
                address: self.chat(),
                wake: Some(wake),
                ..Input::default()
            },
            booking: Booking { project: project.clone(), issue: None },
            handling: Handling { announce_to: Some(&self.listener), ..Handling::default() },
        };
        Ok(letter.post(gateway, tenant).await?.is_some())
    }

    /// Tells its people directly, with no model, which may be the very thing that has failed.
    async fn notify(&self, gateway: &Gateway, tenant: &Tenant, key: &str, news: &str) -> Result<bool> {
        let Some(chat) = self.chat() else {
            return tenant.announce(&self.agent.name, &self.listener, news).await.map(|()| true);
        };
        Content::Text(news.into())
            .send(gateway, tenant, &self.agent.namespace, &format!("{UNPROMPTED_KEY}{key}"), &chat)
            .await
    }
}

/// Tells the conversation that filed the Issue, once, that it is closed or waits for a person.
pub(super) async fn report(gateway: &Gateway, tenant: &Tenant, namespace: &str, row: &mut IssueRow) -> Result<()> {
    // A part is heard of through its parent.
    if row.filed_by.is_none() || row.spec.parent.is_some() || turn_end::is_awaited(row) {
        return Ok(());
    }
    let progress = &row.progress;
    let phase = wording::phase_name(progress.phase);
    let halt = progress.halt_reason().filter(|_| !is_closed(progress.phase));
    let state = match halt {
        // Its retries are no news.
        Some(code) if halts::is_failure(code) => code.to_owned(),
        Some(reason) => format!("{reason}/{}", progress.turn.number),
        None if is_closed(progress.phase) => phase.clone(),
        None => {
            // It may have been reopened, and then its next end is news again.
            row.progress.reported.take_if(|state| ["done", "cancelled"].contains(&state.as_str()));
            return Ok(());
        }
    };
    if progress.reported.as_ref() == Some(&state) {
        return Ok(());
    }
    if let Some(origin) = Origin::of(tenant, namespace, "issue", &row.name, &["issue.filed"]).await? {
        let (name, title) = (&row.name, wording::one_line(&row.spec.title));
        let key = format!("outcome/{name}/{state}/{}", progress.turn.number);
        let last = tenant.events(thread_of(name), 1).await?.pop().filter(|said| said.details["failure"].is_null());
        let last_words = last.map(|said| {
            let body = format!("{:.RESULT_CHARS$}", said.details["body"].as_str().unwrap_or_default());
            format!("\n\nThe last comment, by {}:\n{}", wording::author(&said), quoted(&body))
        });
        let last_words = last_words.unwrap_or_default();
        let is_told = match halt {
            Some(reason) => {
                let news =
                    format!("The issue {name} ({title}) has stopped: {}.{last_words}", halts::explain(reason, name));
                origin.notify(gateway, tenant, &key, &news).await?
            }
            None => {
                let news = format!(
                    "The issue {name} ({title}), which was filed in this conversation, is {phase}.{last_words}"
                );
                let request = "Tell the person who asked how it ended. Do not file it again.";
                let why = Wake { reasons: vec!["issue_closed".into()], ..Wake::default() };
                origin.wake(gateway, tenant, &key, &news, request, why).await?
            }
        };
        if !is_told {
            return Ok(());
        }
    }
    row.progress.reported = Some(state);
    Ok(())
}
