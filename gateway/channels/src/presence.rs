//! Shows people who wait that the agent is typing, or tells them once that it is paused.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use cadre_crds::AgentState;
use cadre_protocol::Address;
use cadre_services::outbox::Content;
use cadre_store::Awaited;
use futures::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use crate::{owner::Owner, retry_query, wording};

/// Indicators count against a platform's limits, so only this many chats get one at a time.
const CHATS: usize = 10;
/// Two rounds are at least this far apart.
const SPACING: Duration = Duration::from_millis(250);

pub(super) async fn run(owner: &Owner) {
    let core = &owner.core;
    let namespace = &owner.id.namespace;
    let mut edits = core.bus.companies.subscribe(namespace.clone());
    let mut told = HashSet::new();
    let mut shown = HashMap::new();
    loop {
        let awaited = retry_query(|| owner.account_lease.awaited()).await;
        let (view, _) = owner.current();
        let read = |Awaited {
                        agent,
                        message,
                        address,
                    }| {
            Some((
                agent,
                message,
                serde_json::from_str::<Address>(&address).ok()?,
            ))
        };
        let (working, paused): (Vec<_>, Vec<_>) = awaited
            .into_iter()
            .filter_map(read)
            .partition(|(agent, ..)| view.takes_work(agent));

        let before = std::mem::take(&mut told);
        // A terminated agent's messages fail, and people are told that instead.
        let is_coming_back = |agent: &String| {
            view.agents
                .get(agent)
                .is_some_and(|agent| agent.spec.state != Some(AgentState::Terminated))
        };
        for (_, message, to) in paused.iter().filter(|(agent, ..)| is_coming_back(agent)) {
            if told.insert(*message) && !before.contains(message) {
                let notice = Content::Text(wording::PAUSED.into());
                let key = format!("paused/{message}");
                retry_query(|| notice.send(core, owner.tenant(), namespace, &key, to)).await;
            }
        }

        let renewal = owner.capabilities.typing.filter(|_| !working.is_empty());
        shown.retain(|_, since: &mut Instant| {
            renewal.is_some_and(|renewal| since.elapsed() < renewal)
        });
        let chats = working.iter().filter(|_| renewal.is_some()).take(CHATS);
        let due = Vec::from_iter(
            chats
                .filter(|(_, message, _)| !shown.contains_key(message))
                .take(CHATS.saturating_sub(shown.len())),
        );
        shown.extend(due.iter().map(|(_, message, _)| (*message, Instant::now())));
        // An indicator that fails is ignored.
        let show = join_all(due.iter().map(|(.., to)| owner.platform.show_typing(to)));
        let _ = tokio::join!(timeout(Duration::from_secs(3), show), sleep(SPACING));
        tokio::select! {
            () = owner.awaited.notified() => (),
            _ = edits.next() => (),
            () = sleep(renewal.unwrap_or_default() / 4), if renewal.is_some() => (),
        }
    }
}
