//! Everything about chat platforms that is the same for all of them.
//!
//! ```text
//! listener, hooks ──► traffic in ──► sorter ──► inbox ──► … ──► outbox ──► traffic out ──► courier
//! ```
//!
//! A message is stored before it is acknowledged, and judged after. Any replica takes webhooks. All
//! else is done by the one that owns the account, a lane for each chat.

mod content;
mod delivery;
pub(crate) mod hooks;
mod inbound;
mod intake;
pub(crate) mod links;
mod listener;
pub(crate) mod owner;
pub(crate) mod pairing;
mod presence;
pub(crate) mod status;
mod wording;

use std::{collections::HashMap, sync::Arc, time::Duration};

use cadre_crds::{Channel, ChannelSpec};
use cadre_platforms::{Account, Fault, Platform};
use cadre_protocol::Address;
use cadre_rules::{
    CompanyView,
    channels::{
        Admission, Paired, Sender, Target, admit, admits_room, audience, audience_of_listed,
        has_aliases,
    },
    trust::{Audience, Origin, Party},
};
use cadre_store::Tenant;
pub(crate) use content::{Blocks, Content, NOTIFY_KEY, UNPROMPTED_KEY};
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
pub(crate) use wording::file_name;

use crate::{Gateway, error::ApiError};

const ID_BYTES: usize = 512;
/// How many files a replica holds in memory at once.
const TRANSFERS: usize = 4;
/// And how many more for those who follow a link, so that they hold up no message.
const DOWNLOADS: usize = 8;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ChannelId {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl ChannelId {
    fn of(channel: &Channel) -> Self {
        Self {
            namespace: channel.namespace().unwrap_or_default(),
            name: channel.name_any(),
        }
    }
}

/// An account, and its platform or why it has none.
pub(crate) type Opened = (Account, Result<Arc<dyn Platform>, Fault>);

/// The platforms that this replica has opened.
pub(crate) struct Accounts {
    pub(crate) opened: Mutex<HashMap<ChannelId, Opened>>,
    transfers: Semaphore,
    downloads: Arc<Semaphore>,
}

impl Accounts {
    pub(crate) fn new() -> Self {
        Self {
            opened: Mutex::default(),
            transfers: Semaphore::new(TRANSFERS),
            downloads: Semaphore::new(DOWNLOADS).into(),
        }
    }

    /// The same platform each time, until the account changes.
    pub(crate) fn open(&self, gateway: &Gateway, channel: &Channel) -> Opened {
        let id = ChannelId::of(channel);
        let read = |name: &str, key: &str| {
            Ok(
                String::from_utf8_lossy(&gateway.cluster.secret(&id.namespace, name, key)?.0)
                    .into(),
            )
        };
        let account = Account::of(&channel.spec, read);
        let mut opened = self.opened.lock();
        if let Some(known) = opened.get(&id).filter(|(known, _)| *known == account) {
            return known.clone();
        }
        let egress = gateway
            .egress
            .of(&id.namespace)
            .map_err(|error| Fault::refused(error.message));
        let platform = egress.and_then(|egress| cadre_platforms::open(&account, &egress));
        opened
            .entry(id)
            .insert_entry((account, platform))
            .get()
            .clone()
    }
}

pub(crate) struct Found {
    pub(crate) id: ChannelId,
    pub(crate) tenant: Tenant,
    pub(crate) channel: Arc<Channel>,
}

/// Every company's chat Channels. One whose rows cannot be reached now is left out.
pub(crate) async fn all(gateway: &Gateway) -> Vec<Found> {
    let mut all = Vec::new();
    for namespace in gateway.cluster.directory.channels.namespaces() {
        let channels = Vec::from_iter(gateway.cluster.view(&namespace).chat_channels().cloned());
        if !channels.is_empty()
            && let Ok(tenant) = gateway.cluster.tenant(&namespace).await
        {
            all.extend(channels.into_iter().map(|channel| Found {
                id: ChannelId::of(&channel),
                tenant: tenant.clone(),
                channel,
            }));
        }
    }
    all
}

/// Whether an id from outside can be stored, and put in a path or a line.
fn is_id(id: &str) -> bool {
    (1..=ID_BYTES).contains(&id.len()) && !id.contains(char::is_control)
}

pub(crate) fn is_sound(address: &Address) -> bool {
    [&address.chat]
        .into_iter()
        .chain(&address.thread)
        .chain(&address.message)
        .chain(&address.via)
        .all(|id| is_id(id))
}

pub(crate) fn address(
    channel: &Channel,
    Target {
        is_person,
        id,
        topic,
    }: &Target,
) -> Result<Address, ApiError> {
    let to = Address {
        channel: channel.name_any(),
        chat: id.clone(),
        is_person: *is_person,
        thread: topic.clone(),
        ..Address::default()
    };
    Some(to)
        .filter(is_sound)
        .ok_or_else(|| ApiError::invalid("that is no id of a person or a group"))
}

pub(crate) fn media_bytes(spec: &ChannelSpec) -> usize {
    (spec.media_max_mb.map_or(10, i32::unsigned_abs) as usize) << 20
}

/// Tries until the database takes it.
async fn persist<T, F: Future<Output = cadre_store::Result<T>>>(work: impl Fn() -> F) -> T {
    loop {
        match work().await {
            Ok(done) => return done,
            Err(error) => tracing::warn!(%error, "the database failed a Channel; trying again"),
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// A chat that Cadre may write to, though no message came from it.
pub(crate) struct Recipient {
    pub(crate) address: Address,
    /// Whether the Channel would hear a message from there.
    pub(crate) is_admitted: bool,
    pub(crate) party: Party,
}

pub(crate) async fn recipient(
    tenant: &Tenant,
    view: &CompanyView,
    channel: &Channel,
    target: &str,
) -> Result<Recipient, ApiError> {
    let spec = &channel.spec;
    let target = Target::parse(spec, target);
    let address = address(channel, &target)?;
    let route_input = target.route_input(spec);
    let sender = Sender {
        id: target.id.clone(),
        ..Sender::default()
    };
    let mut paired = Paired::No;
    if pairing::may_matter(channel, &route_input, &sender) {
        paired = pairing::standing(tenant, channel, &sender).await?;
    }
    let admission = if target.is_person {
        admit(spec, &route_input, &sender)
    } else {
        admits_room(spec, &route_input)
    };
    let is_admitted =
        admission.is_ok_and(|admission| admission != Admission::IfPaired || paired != Paired::No);
    let mut level = audience(spec, &route_input, &sender, paired);
    // A list may name them by an address or a mask that only their own messages show.
    if level == Audience::Stranger && target.is_person && has_aliases(spec) {
        let peer = Origin::Peer {
            channel: channel.name_any(),
            id: sender.id.clone(),
            is_direct: true,
        };
        if let Some(known) = tenant.last_audience(&peer.sender(Audience::Member)).await? {
            level = known.unwrap_or_else(|| audience_of_listed(spec));
        }
    }
    let party = view.party(&route_input, level);
    Ok(Recipient {
        address,
        is_admitted,
        party,
    })
}
