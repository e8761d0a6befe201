//! Slash commands and directives. Those that the gateway can answer wake nobody and are not stored.

use cadre_crds::Queue;
use cadre_protocol::{Command as ForAgent, Failure, Input};
use cadre_rules::{
    CompanyView, Unavailable,
    budget::{Amount, Scope},
    commands::{Command, HELP, Preferences},
    reset::ResetCommand,
};
use cadre_store::Tenant;
use serde_json::json;

use super::queue;
use crate::{Gateway, bus::AgentId, error::ApiError};

/// What the agent is asked after a bare `/new` or `/reset`.
const GREETING: &str = "A new conversation has begun. Greet me in one sentence.";

pub(crate) struct Conversation<'a> {
    pub(crate) gateway: &'a Gateway,
    pub(crate) tenant: &'a Tenant,
    pub(crate) view: &'a CompanyView,
    pub(crate) agent: &'a AgentId,
    pub(crate) key: &'a str,
    pub(crate) sender: &'a str,
    /// In force if the agent sets no field of `queue`.
    pub(crate) usual_queue: &'a Queue,
}

/// What `/new` or `/reset` asks for.
#[derive(Default)]
pub(crate) struct Restart {
    pub(crate) reset: bool,
    /// The new session's model as it was named, and as it resolves.
    pub(crate) chosen: Option<String>,
    pub(crate) model: Option<String>,
}

impl Restart {
    /// Takes the command off the message.
    pub(crate) fn take(view: &CompanyView, input: &mut Input) -> Self {
        // Strangers do not get to pick a dearer model.
        let is_model = |word: &str| !input.shared_audience && view.names_model(word);
        let Some(ResetCommand { model, text }) = ResetCommand::parse(&input.text, is_model) else {
            return Self::default();
        };
        let resolved = model.and_then(|word| view.model(Some(word)).ok()).map(|model| model.reference());
        let restart = Self { reset: true, chosen: model.map(Into::into), model: resolved };
        input.text = if text.is_empty() { GREETING } else { text }.to_owned();
        restart
    }
}

pub(crate) enum Heard {
    Answered(String),
    /// It goes to the agent, with this queue and maybe a model for it alone.
    Message(Queue, Option<String>),
}

impl Conversation<'_> {
    /// A stranger has only `/stop` and `/help`. Their other slashes are text.
    pub(crate) async fn hear(&self, input: &mut Input) -> Result<Heard, ApiError> {
        let Self { gateway, tenant, view, agent, key, sender, usual_queue } = *self;
        let spec = view.agents.get(&agent.name).ok_or_else(|| Unavailable::AgentNotFound(agent.name.clone()))?;
        let (session, settings) = (tenant.session(&agent.name, key).await?, view.settings(spec));
        // A platform's chat is told what it was really sent.
        if let Some(session) = session.as_ref().filter(|_| input.address.is_none()) {
            input.sent_meanwhile = tenant.notices_meanwhile(session).await?;
        }
        let own_queue = if settings.queue == Queue::default() { usual_queue } else { &settings.queue };
        let before = session.as_ref().map(|session| session.preferences()).transpose()?.unwrap_or_default();
        let (mut wanted, text) = (before.clone(), input.text.clone());
        let (model, text) =
            if input.shared_audience { (None, &*text) } else { wanted.apply(&text).map_err(ApiError::invalid)? };
        if wanted.elevated == Some(true) && before.elevated != Some(true) && !settings.tools.may_elevate(sender) {
            return Err(ApiError::invalid(format!(
                "{sender} is not in the agent's tools.elevated.allowFrom, or that is not enabled"
            )));
        }
        let resolve = |name| view.model(Some(name)).map(|model| model.reference());
        let model =
            model.map(|name| Some(name).filter(|name| *name != "default").map(resolve).transpose()).transpose()?;
        let own_model = || session.as_ref().and_then(|session| session.model.clone());
        let describe = |model: Option<String>, set: &Preferences| {
            let switch = |on: bool| if on { "on" } else { "off" };
            let queue = super::queue::mode_of(&set.queue_over(own_queue));
            let model = model.or(view.model_of(spec).map(Into::into)).unwrap_or("none".into());
            let (verbose, elevated) =
                (switch(set.verbose.unwrap_or(settings.verbose)), switch(set.elevated == Some(true)));
            format!(
                "Model: {model}\nQueue: {}\nVerbose: {verbose}\nElevated: {elevated}",
                json!(queue).as_str().unwrap_or("followup")
            )
        };
        if text.trim().is_empty() && text != input.text {
            tenant.prefer(&agent.name, key, &wanted, model.as_ref().map(Option::as_deref)).await?;
            return Ok(Heard::Answered(describe(model.unwrap_or_else(own_model), &wanted)));
        }

        let answer = match Command::parse(text) {
            Some(Command::Stop) => {
                let stopped = queue::clear(
                    gateway,
                    tenant,
                    agent,
                    key,
                    None,
                    Failure::permanent("Cancelled", "it was stopped with /stop"),
                )
                .await?;
                Some(if stopped { "Stopped." } else { "Nothing was running." }.into())
            }
            Some(Command::Help) if input.shared_audience => {
                Some(Vec::from_iter(["/new, /reset: start afresh"].into_iter().chain(HELP.lines().nth(1))).join("\n"))
            }
            _ if input.shared_audience => None,
            Some(Command::Help) => Some(HELP.into()),
            Some(Command::Whoami) => Some(format!("You are {sender}, in the session {key}.")),
            Some(Command::Status) => {
                let open = tenant.open_messages(&agent.name, key).await?;
                let running = open.iter().filter(|open| open.run.is_some()).count();
                Some(format!(
                    "Agent: {}\n{}\nRunning: {running}\nWaiting: {}",
                    agent.name,
                    describe(own_model(), &wanted),
                    open.len() - running
                ))
            }
            Some(Command::Usage) => {
                let nanos = tenant
                    .spent_this_month()
                    .await?
                    .get(&Scope::Agent(agent.name.clone()).to_string())
                    .copied()
                    .unwrap_or(0);
                let cents = Amount { nanos, tokens: 0 }.cents();
                Some(format!("Agent {} has spent ${}.{:02} this month.", agent.name, cents / 100, cents % 100))
            }
            Some(Command::Compact(hint)) => input.command.replace(ForAgent::Compact { hint: hint.into() }).and(None),
            Some(Command::Skill(name, given)) => {
                input.command.replace(ForAgent::Skill { name: name.into(), input: given.into() }).and(None)
            }
            None => None,
        };
        (input.text, input.verbose, input.elevated) = (text.into(), wanted.verbose, wanted.elevated == Some(true));
        let model = model.and_then(|model| model.or(view.model_of(spec).map(Into::into)));
        Ok(answer.map_or_else(|| Heard::Message(wanted.queue_over(own_queue), model), Heard::Answered))
    }
}
