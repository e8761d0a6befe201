//! Messages that Cadre or an agent sends, rather than a caller who waits.

use cadre_protocol::Input;
use cadre_store::{Accepted, Booking, Continuation, Handling, Incoming, Tenant};
use uuid::Uuid;

use crate::{
    Gateway,
    bus::{AgentId, News},
};

/// The senders of heartbeats and of the `cron` tool's prompts. Each of their messages begins its
/// session afresh. Unlike Cadre's own wakes, they bring no tools with them.
pub(crate) const TIMER: &str = "timer";
pub(crate) const CRON: &str = "cron";

pub(crate) struct Letter<'a> {
    pub(crate) to: AgentId,
    pub(crate) session_key: &'a str,
    pub(crate) sender: &'a str,
    /// Sending one key twice stores one message.
    pub(crate) once: Option<&'a str>,
    pub(crate) input: Input,
    pub(crate) booking: Booking,
    pub(crate) handling: Handling<'a>,
}

/// Where an agent's notices go that are for nobody in particular, such as a heartbeat's.
pub(crate) fn board_session(agent: &str) -> String {
    format!("agent:{agent}:board")
}

impl Letter<'_> {
    /// Returns the stored message, or `None` if the agent's queue is full.
    pub(crate) async fn post(self, gateway: &Gateway, tenant: &Tenant) -> cadre_store::Result<Option<Uuid>> {
        let Self { to, session_key, sender, once, input, booking, handling } = self;
        let reset = matches!(sender, TIMER | CRON);
        let (id, continuation) = (Uuid::now_v7(), Some(Continuation { reset, stale_before: None, model: None }));
        let (input, booking) = (&input, &booking);
        let message = Incoming {
            id,
            agent: &to.name,
            session_key,
            continuation,
            sender,
            dedupe_key: once,
            streamed: false,
            input,
            booking,
            handling,
        };
        Ok(match tenant.accept(&message).await? {
            Accepted::Stored => {
                gateway.metrics.messages.inc();
                gateway.bus.publish(News::Work(to));
                Some(id)
            }
            Accepted::Duplicate(first) => Some(first),
            Accepted::QueueFull => None,
        })
    }
}
