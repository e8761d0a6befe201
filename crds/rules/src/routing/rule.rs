//! Describes a Binding in normal form, and its place in the order of precedence.

use cadre_crds::Binding;
use kube::ResourceExt;
use serde::Serialize;

use super::message::{
    Peer, PeerKind, RouteInput, comparable, normal_account, normal_channel, normal_id, normal_ids,
};

/// Lists the kinds of match, most specific first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(into = "String")]
pub enum Tier {
    #[strum(to_string = "broadcast")]
    Broadcast,
    #[strum(to_string = "binding.peer")]
    Peer,
    #[strum(to_string = "binding.peer.parent")]
    ParentPeer,
    #[strum(to_string = "binding.peer.wildcard")]
    AnyPeer,
    #[strum(to_string = "binding.guild+roles")]
    GuildRoles,
    #[strum(to_string = "binding.guild")]
    Guild,
    #[strum(to_string = "binding.team")]
    Team,
    #[strum(to_string = "binding.account")]
    Account,
    #[strum(to_string = "binding.channel")]
    Channel,
    #[strum(to_string = "default")]
    Default,
}

impl From<Tier> for String {
    fn from(tier: Tier) -> Self {
        tier.to_string()
    }
}

/// A slot is a tier with the value that it matches on, and Bindings are indexed by it. Peers are
/// told apart only as direct or not, since groups and channels match each other.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Slot {
    Peer { direct: bool, id: String },
    AnyPeer { direct: bool },
    GuildRoles(String),
    Guild(String),
    Team(String),
    Account(String),
    Channel,
}

impl Slot {
    pub(super) fn tier(&self) -> Tier {
        match self {
            Self::Peer { .. } => Tier::Peer,
            Self::AnyPeer { .. } => Tier::AnyPeer,
            Self::GuildRoles(_) => Tier::GuildRoles,
            Self::Guild(_) => Tier::Guild,
            Self::Team(_) => Tier::Team,
            Self::Account(_) => Tier::Account,
            Self::Channel => Tier::Channel,
        }
    }

    /// Returns the slots to look in for a normalised message, in order.
    pub(super) fn candidates(message: &RouteInput) -> Vec<(Tier, Self)> {
        let direct = |peer: &Peer| peer.kind == PeerKind::Direct;
        let exact = |peer: &Peer| Self::Peer {
            direct: direct(peer),
            id: comparable(&message.channel, &peer.id),
        };
        let own = |slot: Self| (slot.tier(), slot);
        [
            message.peer.as_ref().map(exact).map(own),
            message
                .parent_peer
                .as_ref()
                .map(|peer| (Tier::ParentPeer, exact(peer))),
            message.peer.as_ref().map(|peer| {
                own(Self::AnyPeer {
                    direct: direct(peer),
                })
            }),
            message.guild_id.clone().map(Self::GuildRoles).map(own),
            message.guild_id.clone().map(Self::Guild).map(own),
            message.team_id.clone().map(Self::Team).map(own),
            message.account_id.clone().map(Self::Account).map(own),
            Some(own(Self::Channel)),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

#[derive(Debug)]
pub(super) struct Rule {
    pub name: String,
    pub agent: String,
    pub priority: i32,
    pub channel: String,
    /// `None` means every account.
    pub account: Option<String>,
    peer: Option<Peer>,
    guild: Option<String>,
    team: Option<String>,
    roles: Vec<String>,
}

impl Rule {
    /// Returns `None` if the Binding's peer can match nothing.
    pub(super) fn of(binding: &Binding) -> Option<Self> {
        let matches = &binding.spec.matches;
        let peer = match &matches.peer {
            Some(peer) => Some(Peer {
                kind: peer.kind.clone().try_into().ok()?,
                id: normal_id(Some(&peer.id))?,
            }),
            None => None,
        };
        let account = matches.account_id.as_deref().map(str::trim);
        Some(Self {
            name: binding.name_any(),
            agent: binding.spec.agent.clone(),
            priority: binding.spec.priority.unwrap_or(0),
            channel: normal_channel(&matches.channel),
            account: match account {
                Some("*") => None,
                _ => Some(normal_account(account)),
            },
            peer,
            guild: normal_id(matches.guild_id.as_deref()),
            team: normal_id(matches.team_id.as_deref()),
            roles: normal_ids(matches.roles.as_deref().unwrap_or_default()),
        })
    }

    /// Returns the rule's slot. A Binding belongs to the first tier that describes it, and is not
    /// tried again lower down.
    pub(super) fn slot(&self) -> Slot {
        if let Some(Peer { kind, id }) = &self.peer {
            let direct = *kind == PeerKind::Direct;
            return if id == "*" {
                Slot::AnyPeer { direct }
            } else {
                Slot::Peer {
                    direct,
                    id: comparable(&self.channel, id),
                }
            };
        }
        match (self.guild.clone(), self.team.clone()) {
            (Some(guild), _) if self.roles.is_empty() => Slot::Guild(guild),
            (Some(guild), _) => Slot::GuildRoles(guild),
            (None, Some(team)) => Slot::Team(team),
            (None, None) => self.account.clone().map_or(Slot::Channel, Slot::Account),
        }
    }

    pub(super) fn takes_account(&self, account: &str) -> bool {
        self.account.as_deref().is_none_or(|own| own == account)
    }

    /// Returns whether every field holds for a message that was looked up in this rule's slot.
    pub(super) fn holds(&self, message: &RouteInput) -> bool {
        fits(&self.account, &message.account_id)
            && fits(&self.guild, &message.guild_id)
            && fits(&self.team, &message.team_id)
            && (self.roles.is_empty()
                || self
                    .roles
                    .iter()
                    .any(|role| message.member_role_ids.contains(role)))
    }

    /// Returns whether this rule holds for every message that `other`, in the same slot, holds for.
    pub(super) fn covers(&self, other: &Self) -> bool {
        let roles =
            !other.roles.is_empty() && other.roles.iter().all(|role| self.roles.contains(role));
        fits(&self.account, &other.account)
            && fits(&self.guild, &other.guild)
            && fits(&self.team, &other.team)
            && (self.roles.is_empty() || roles)
    }
}

fn fits(wanted: &Option<String>, found: &Option<String>) -> bool {
    wanted.is_none() || wanted == found
}
