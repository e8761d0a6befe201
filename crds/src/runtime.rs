//! How the built-in agent remembers, queues and answers.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{DNS_LABEL, OBJECT_NAME};

/// What `memory_search` searches besides `MEMORY.md` and `memory/`, and how.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Memory {
    /// Further things to search.
    #[schemars(length(max = 16), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub collections: Option<Vec<Collection>>,
    /// The Agents that may search this one's conversations.
    #[schemars(length(max = 64), inner(length(max = 40), pattern(DNS_LABEL)))]
    pub share_with: Option<Vec<String>>,
    /// An embedding model of a Provider that speaks one of OpenAI's protocols, written as `model` is.
    /// Its calls are metered like any. Left out, search goes by keywords alone.
    #[schemars(length(min = 1, max = 256), pattern(r"^\S+$"))]
    pub embedding_model: Option<String>,
    /// Whether the agent is asked to save notes before old history is summarised. Left out, true.
    pub flush: Option<bool>,
}

/// A folder of the workspace, or an agent's conversations.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[schemars(extend("x-kubernetes-validations" = [{"rule": "has(self.path) != has(self.agent)", "message": "set either path or agent"}]))]
pub struct Collection {
    /// How results refer to it.
    #[schemars(length(max = 40), pattern(DNS_LABEL))]
    pub name: String,
    /// A folder, from the workspace.
    #[schemars(length(min = 1, max = 200))]
    pub path: Option<String>,
    /// Which of the folder's files, with `*` for any text. Left out, `*.md`.
    #[schemars(length(min = 1, max = 200))]
    pub pattern: Option<String>,
    /// An Agent. Until its `memory.shareWith` lists this one, `MemoryReady` is False.
    #[schemars(length(max = 40), pattern(DNS_LABEL))]
    pub agent: Option<String>,
}

/// What becomes of messages that arrive while their session has a run going.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Queue {
    /// `collect` merges them into one later turn, `steer` puts them into the run after its next tool
    /// call, `followup` gives each a turn, and `interrupt` stops the run for the newest. Left out,
    /// `collect`. With no field of `queue` set, each request on the chat route gets a turn of its own.
    pub mode: Option<QueueMode>,
    /// How long it must be quiet before they begin a turn. Left out, 1000.
    #[schemars(range(min = 0, max = 10_000))]
    pub debounce_ms: Option<i32>,
    /// How many may wait in one session. Left out, 20; with no field of `queue` set, all do.
    #[schemars(range(min = 1, max = 1000))]
    pub cap: Option<i32>,
    /// Past the cap, `old` fails the oldest, `summarize` (the default) also tells the agent how it
    /// began, and `new` refuses the newcomer.
    pub drop: Option<QueueDrop>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum QueueMode {
    #[default]
    Collect,
    Steer,
    Followup,
    Interrupt,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum QueueDrop {
    #[default]
    Summarize,
    Old,
    New,
}

/// Sends a reply in blocks, as they are written.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BlockStreaming {
    /// Left out, false.
    pub enabled: Option<bool>,
    /// `text_end` (the default) sends each block when it is whole, and `message_end` all at the end.
    #[serde(rename = "break")]
    pub break_: Option<BlockBreak>,
    /// No block is cut shorter than this. Left out, 800.
    #[schemars(range(min = 1, max = 100_000))]
    pub min_chars: Option<i32>,
    /// Left out, 1200.
    #[schemars(range(min = 40, max = 100_000))]
    pub max_chars: Option<i32>,
    /// Short blocks are merged, up to `maxChars`, until it has been quiet this long and they have
    /// `minChars`. 0 merges none. Left out, 1000.
    #[schemars(range(min = 0, max = 60_000))]
    pub coalesce_ms: Option<i32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BlockBreak {
    #[default]
    TextEnd,
    MessageEnd,
}

/// Messages between agents, through the session tools.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AgentToAgent {
    /// Left out, false.
    pub enabled: Option<bool>,
    /// Both agents must be listed. Names may hold `*`.
    #[schemars(length(max = 256), inner(length(min = 1, max = 40)))]
    pub allow: Option<Vec<String>>,
}

/// A skill for the company's agents, or settings for a bundled or workspace skill of that name.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Skill {
    /// The skill's name.
    #[schemars(length(max = 64), pattern(DNS_LABEL))]
    pub name: String,
    /// A ConfigMap whose keys are the skill's files, `SKILL.md` among them.
    pub config_map_ref: Option<ConfigMapRef>,
    /// False hides it from every agent.
    pub enabled: Option<bool>,
    /// Variables for the commands of agents that have it. Secrets go in `pod.env` instead.
    #[schemars(extend("maxProperties" = 32, "additionalProperties" = {"type": "string", "maxLength": 4096}))]
    pub env: Option<BTreeMap<String, String>>,
    /// Values that the skill's `requires.config` may name.
    #[schemars(extend("maxProperties" = 32, "additionalProperties" = {"type": "string", "maxLength": 4096}))]
    pub config: Option<BTreeMap<String, String>>,
}

/// A ConfigMap in this namespace.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ConfigMapRef {
    /// Its name.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub name: String,
}
