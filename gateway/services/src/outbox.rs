//! The outbox has what waits to be sent to chats.

use cadre_core::{
    Core,
    bus::{AgentId, Event},
};
use cadre_protocol::{Address, Failure, Reply, codes};
use cadre_rules::settings::Settings;
use cadre_store::{Claim, Direction, Dispatch, Result, Tenant};
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

/// The outbox stores this form. The first two variants are a run's `Outcome`, as the database
/// copies it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Content {
    Reply(Reply),
    Failure(Failure),
    /// The text is Markdown.
    Text(String),
    File {
        id: Uuid,
        owner: Uuid,
        name: String,
    },
    Reaction(String),
}

/// A key begins with this if what it sends is not part of a turn of its chat. That chat's next turn
/// is told of it.
pub const UNPROMPTED_KEY: &str = "unprompted/";
/// This is the same kind of prefix, for `Company.spec.notify`.
pub const NOTIFY_KEY: &str = "notify/";

impl Content {
    /// Returns what people read of it. It is empty if they get nothing.
    pub fn shown(&self) -> String {
        match self {
            Self::Reply(reply) => reply.with_warning(),
            Self::Failure(failure) => failure_notice(failure).unwrap_or_default(),
            Self::Text(text) | Self::Reaction(text) => text.clone(),
            Self::File { name, .. } => format!("📎 {name}"),
        }
    }

    /// One `key` is sent once. Returns whether the queue had room.
    pub async fn send(
        &self,
        core: &Core,
        tenant: &Tenant,
        namespace: &str,
        key: &str,
        to: &Address,
    ) -> Result<bool> {
        let message = if let Self::File { owner, .. } = self {
            Some(*owner)
        } else {
            None
        };
        let stored = tenant
            .dispatch(Dispatch {
                key,
                to,
                body: &json!(self).to_string(),
                message,
            })
            .await;
        core.bus
            .publish(Event::Traffic(namespace.into(), Direction::Out));
        stored
    }
}

/// Returns what is left to send of `text` once `told` has been sent. A rerun or a fallback model
/// may say something else. Then it returns everything from the paragraph in which the two differ.
fn unsaid<'a>(told: &str, text: &'a str) -> &'a str {
    let common = text.floor_char_boundary(
        told.bytes()
            .zip(text.bytes())
            .take_while(|(one, other)| one == other)
            .count(),
    );
    if common == told.len() || common == text.len() {
        return &text[common..];
    }
    let paragraph_start = text[..common].rfind("\n\n").unwrap_or(0);
    &text[paragraph_start..]
}

/// This is a reply that goes to its chat block by block.
pub struct Blocks {
    to: Address,
    /// This run and earlier ones have sent this text.
    told: String,
    /// This run has said this text.
    said: String,
}

impl Blocks {
    pub fn of(claim: &Claim, settings: &Settings) -> Result<Option<Self>> {
        let is_wanted = claim.streamed
            && settings.block_streaming.enabled == Some(true)
            && claim.input.relay.is_none();
        let Some(to) = claim.input.address.clone().filter(|_| is_wanted) else {
            return Ok(None);
        };
        Ok(Some(Self {
            to,
            told: claim.told()?,
            said: String::new(),
        }))
    }

    /// `block` comes `offset` bytes into the run's text.
    pub async fn pass_on(
        &mut self,
        core: &Core,
        tenant: &Tenant,
        agent: &AgentId,
        run: Uuid,
        offset: usize,
        block: &str,
    ) -> Result<()> {
        self.said.truncate(offset);
        self.said += block;
        let unsent = rest_of(&self.told, &self.said);
        if unsent.trim().is_empty() {
            return Ok(());
        }
        let to = Address {
            quotes: self.to.quotes && self.told.is_empty(),
            ..self.to.clone()
        };
        tenant
            .dispatch_block(
                run,
                &to,
                &json!(Content::Text(unsent)).to_string(),
                &self.said,
            )
            .await?;
        core.bus
            .publish(Event::Traffic(agent.namespace.clone(), Direction::Out));
        self.told.clone_from(&self.said);
        Ok(())
    }
}

/// Returns what [`unsaid`] does, as Markdown that stands alone: a code block that began earlier is
/// fenced again.
pub fn rest_of(told: &str, text: &str) -> String {
    let rest = unsaid(told, text);
    let fences = Vec::from_iter(
        text[..text.len() - rest.len()]
            .lines()
            .filter(|line| line.starts_with("```")),
    );
    let is_in_code = fences.len() % 2 == 1 && !rest.trim().is_empty();
    match fences.last() {
        Some(opening) if is_in_code => format!("{opening}\n{rest}"),
        _ => rest.into(),
    }
}

/// Names only the kind of failure, since anyone may be reading. Returns `None` if the sender
/// brought it about, or is told in another way.
fn failure_notice(failure: &Failure) -> Option<String> {
    let is_expected = matches!(
        &*failure.code,
        codes::CANCELLED | "Dropped" | codes::CALL_LIMIT
    );
    if is_expected {
        return None;
    }
    let hint = match &*failure.code {
        "OutputCutOff" => {
            " My answer was cut off at the output limit, which is my maxOutputTokens."
        }
        "ProviderDeclined" => " The model gave an empty or filtered answer.",
        "ProviderRefused" | "ContextOverflow" => " If it happens again, /new starts afresh.",
        _ => "",
    };
    Some(format!(
        "Sorry, I could not answer that ({}).{hint}",
        failure.code
    ))
}

#[test]
fn only_what_is_new_is_sent_and_code_stays_code() {
    for (told, text, rest) in [
        ("", "a", "a"),
        ("a\n\n", "a\n\nb", "b"),
        ("a\n\nb", "a", ""),
        ("a\n\n한 b", "a\n\n할 c", "\n\n할 c"),
        ("```sh\nls\n", "```sh\nls\n# x\n```", "```sh\n# x\n```"),
    ] {
        assert_eq!(rest_of(told, text), rest);
    }
}

#[test]
fn a_chat_is_told_only_the_code_of_a_failure() {
    let notice = |code| failure_notice(&Failure::permanent(code, "private details"));
    assert_eq!(
        notice(codes::BILLING).unwrap(),
        "Sorry, I could not answer that (ProviderBilling)."
    );
    assert_eq!(notice(codes::CANCELLED), None);
}
