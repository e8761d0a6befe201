//! A sub-agent's report, and replies between agents, as messages to the session that is owed them.

use cadre_protocol::{Address, Input, Outcome, Relay};
use cadre_store::{Booking, Claim, Handling, Tenant};
use uuid::Uuid;

use crate::{
    Gateway,
    auth::{CHANNEL_SENDER, is_from_channel},
    bus::AgentId,
    post::Letter,
};

/// What a stranger's message has led to has no more rights than that message.
pub(crate) fn sender(agent: &str, cause: &str) -> String {
    format!("{}agent:{agent}", if is_from_channel(cause) { CHANNEL_SENDER } else { "" })
}

/// A run whose outcome goes on.
pub(crate) struct Relayed {
    to: Relay,
    message: Uuid,
    session_key: String,
    sender: String,
    shared_audience: bool,
    hops: u32,
    address: Option<Address>,
    booking: Booking,
}

impl Relayed {
    pub(crate) fn of(claim: &Claim) -> Option<Self> {
        Some(Self {
            to: claim.input.relay.clone()?,
            message: claim.message,
            session_key: claim.session_key.clone(),
            sender: claim.sender.clone(),
            shared_audience: claim.input.shared_audience,
            hops: claim.input.hops,
            address: claim.input.address.clone(),
            booking: Booking { project: claim.project.clone(), issue: claim.issue.clone() },
        })
    }

    pub(crate) async fn pass_on(
        &self,
        gateway: &Gateway,
        tenant: &Tenant,
        from: &AgentId,
        outcome: &Outcome,
    ) -> cadre_store::Result<()> {
        let Relay { agent, session_key, turns_left, label, address } = &self.to;
        let said = match outcome {
            Outcome::Reply(reply) => format!("{:.32000}", reply.with_warning().trim()),
            Outcome::Failure(failure) => format!("It failed: {}", failure.message),
        };
        if said.is_empty() || !gateway.cluster.view(&from.namespace).may_talk(&from.name, agent) {
            return Ok(());
        }
        let goes_back = *turns_left > 0 && matches!(outcome, Outcome::Reply(_));
        let text = match label {
            Some(label) => {
                format!("Your sub-agent {label} has ended. Pass on what matters of this, or reply NO_REPLY.\n\n{said}")
            }
            None if goes_back => {
                format!("Agent {} replies. Answer it, or reply REPLY_SKIP to end the exchange.\n\n{said}", from.name)
            }
            None => format!("Agent {} replies, and ends the exchange.\n\n{said}", from.name),
        };
        let back = Relay {
            agent: from.name.clone(),
            session_key: self.session_key.clone(),
            turns_left: turns_left.saturating_sub(1),
            label: None,
            address: self.address.clone(),
        };
        let shared_audience =
            self.shared_audience || tenant.session(agent, session_key).await?.is_some_and(|session| session.shared);
        let letter = Letter {
            to: AgentId { namespace: from.namespace.clone(), name: agent.clone() },
            session_key,
            sender: &sender(&from.name, &self.sender),
            once: Some(&format!("relay/{}", self.message)),
            input: Input {
                text,
                shared_audience,
                hops: self.hops + 1,
                relay: goes_back.then_some(back),
                address: address.clone(),
                ..Input::default()
            },
            booking: self.booking.clone(),
            handling: Handling { announce_to: (!goes_back).then_some(session_key), ..Handling::default() },
        };
        letter.post(gateway, tenant).await.map(drop)
    }
}
