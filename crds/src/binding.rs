use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{DNS_LABEL, NOT_BLANK, Status};

/// Which messages go to which agent.
#[skip_serializing_none]
#[derive(CustomResource, JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "cadre.dev",
    version = "v1alpha1",
    kind = "Binding",
    namespaced,
    category = "cadre",
    shortname = "bind",
    status = "BindingStatus",
    derive = "PartialEq",
    doc = "Sends a channel's messages to an Agent. The most specific Binding wins: peer, parent peer, any peer, guild and roles, guild, team, account, channel. Core Kubernetes owns the word `bindings`, so use `kubectl get bind`.",
    printcolumn(name = "Agent", type_ = "string", json_path = ".spec.agent"),
    printcolumn(name = "Channel", type_ = "string", json_path = ".spec.match.channel"),
    printcolumn(name = "Tier", type_ = "string", json_path = ".status.tier"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[non_exhaustive]
pub struct BindingSpec {
    /// The Agent in this namespace that gets the messages. Until it exists, `Ready` is False with
    /// reason `AgentNotFound`, and the messages go to nobody else.
    #[schemars(length(max = 40), pattern(DNS_LABEL))]
    pub agent: String,
    /// Among equally specific Bindings the higher priority wins, then the first name. Left out, 0.
    #[schemars(range(min = -1_000_000, max = 1_000_000))]
    pub priority: Option<i32>,
    /// Every field set here must hold. If an earlier Binding takes all the same messages,
    /// `Shadowed` is True and names it.
    #[serde(rename = "match")]
    pub matches: BindingMatch,
}

/// The messages that a Binding takes.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BindingMatch {
    /// A Channel's `type`, such as `api`. Case is ignored.
    #[schemars(length(max = 64), pattern(NOT_BLANK))]
    pub channel: String,
    /// A Channel's `accountId`, or `"*"` for all of them. Left out, only the account `default`. If
    /// no Channel fits, `Ready` is False with reason `AccountNotFound`.
    #[schemars(length(max = 128))]
    pub account_id: Option<String>,
    /// One conversation, or all of one kind.
    pub peer: Option<PeerMatch>,
    /// A Discord server's id, in quotes.
    #[schemars(length(max = 256))]
    pub guild_id: Option<String>,
    /// Role ids, of which the sender must have one. Empty is the same as left out.
    #[schemars(length(max = 256), inner(length(max = 256)))]
    pub roles: Option<Vec<String>>,
    /// A Slack workspace's id.
    #[schemars(length(max = 256))]
    pub team_id: Option<String>,
}

/// A conversation on a channel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PeerMatch {
    /// `direct` (or `dm`), `group` or `channel`. The last two match each other.
    #[schemars(extend("enum" = ["direct", "dm", "group", "channel"]))]
    pub kind: String,
    /// The platform's id, in quotes and in its exact case, or `"*"` for any.
    #[schemars(length(max = 256), pattern(NOT_BLANK))]
    pub id: String,
}

/// Whether the Binding can take any message.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("default" = {"observedGeneration": -1}))]
#[non_exhaustive]
pub struct BindingStatus {
    #[serde(flatten)]
    pub common: Status,
    /// How specific the Binding is, as `cadre route` reports it in `matchedBy`.
    pub tier: Option<String>,
}
