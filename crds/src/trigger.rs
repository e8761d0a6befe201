use std::collections::BTreeMap;

use kube::{CustomResource, KubeSchema};
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;

use crate::{IssueSpec, NOT_BLANK, OBJECT_NAME, SecretRef, Status};

/// This label marks an Issue that a Trigger filed. Its value is that Trigger.
pub const TRIGGER_LABEL: &str = "cadre.dev/trigger";

const USUAL_TITLE: &str = "{{body.title}}";

/// Which events count, and the Issue that each one files.
#[skip_serializing_none]
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "cadre.dev",
    version = "v1alpha1",
    kind = "Trigger",
    namespaced,
    category = "cadre",
    status = "TriggerStatus",
    derive = "PartialEq",
    doc = "An outside event that files an Issue: a signed webhook, or a label on a forge's issue.",
    validation = Rule::new("size(self.metadata.name) <= 49").message("a Trigger's name has at most 49 characters"),
    printcolumn(name = "Last", type_ = "date", json_path = ".status.runtime.lastEventTime"),
    printcolumn(name = "Outcome", type_ = "string", json_path = ".status.runtime.lastOutcome"),
    printcolumn(name = "Issue", type_ = "string", json_path = ".status.runtime.lastIssue"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[x_kube(
    validation = Rule::new("has(self.webhook) != has(self.label)").message("set either webhook or label"),
    validation = Rule::new("!has(self.label) || !has(self.issue.repository) || self.issue.repository == self.label.repository").message("a label's Issue gets the label's Repository; leave issue.repository out"),
    validation = Rule::new("!has(self.issue.parent) || (has(self.trusted) && self.trusted)").message("a part's result is passed to its parent's agent, so issue.parent needs trusted: true")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TriggerSpec {
    /// Takes JSON of at most 1 MiB at `POST /triggers/NAMESPACE/NAME` on the gateway.
    pub webhook: Option<TriggerWebhook>,
    /// Takes the open issues of a forge on which someone with write access has set a label.
    pub label: Option<TriggerLabel>,
    /// The Issue to file. In its `title` and `description`, `{{body.a.b}}` stands for that field of
    /// the event. Left out, the title is `{{body.title}}`. The event follows the description as
    /// quoted text.
    #[serde(deserialize_with = "with_usual_title")]
    #[schemars(transform = make_title_optional)]
    pub issue: IssueSpec,
    /// How many Issues and comments it may make in one day in UTC. Past that, `Limited` is True and
    /// a webhook gets 429. Left out, 20.
    #[schemars(range(min = 1, max = 1000))]
    pub max_per_day: Option<i32>,
    /// Left out or false, the work on its Issues gets no private memory and merges nothing without
    /// an Approval. Set it only if no stranger can write any part of an event.
    pub trusted: Option<bool>,
    /// True stops it. A webhook then gets 409, and labels wait.
    pub suspend: Option<bool>,
}

fn with_usual_title<'de, D: Deserializer<'de>>(deserializer: D) -> Result<IssueSpec, D::Error> {
    let mut fields = Map::deserialize(deserializer)?;
    fields.entry("title").or_insert(USUAL_TITLE.into());
    serde_json::from_value(Value::Object(fields)).map_err(D::Error::custom)
}

/// The title is an Issue's only required field.
fn make_title_optional(schema: &mut Schema) {
    schema.remove("required");
}

/// Who may send events, and which of them count.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TriggerWebhook {
    /// A Secret with the key `signingSecret`. No webhook is taken without it.
    pub secret_ref: SecretRef,
    /// `standard` (the default) is Standard Webhooks, `github` is the `X-Hub-Signature-256` of
    /// GitHub and Gitea, and `bearer` is the secret itself as `Authorization: Bearer`.
    pub signature: Option<WebhookSignature>,
    /// Each key is a dotted path in the body, which must have this value. Put a number or `true` in
    /// quotes. Any other event gets 200 and files nothing.
    #[serde(rename = "match")]
    #[schemars(extend("maxProperties" = 16, "additionalProperties" = {"type": "string", "maxLength": 1024}))]
    pub match_: Option<BTreeMap<String, String>>,
    /// A template such as `{{body.groupKey}}`. While the Issue of one key is open, a further event
    /// with that key is a comment on it. Left out, each event files an Issue.
    #[schemars(length(max = 1024), pattern(NOT_BLANK))]
    pub key: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum WebhookSignature {
    #[default]
    Standard,
    Github,
    Bearer,
}

/// A label on a forge.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TriggerLabel {
    /// A Repository on GitHub, GitLab or Gitea. The Issue gets it too.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub repository: String,
    /// The label's name, which has no comma.
    #[schemars(length(max = 255), pattern(r"^[^,\s]([^,]*[^,\s])?$"))]
    pub name: String,
}

/// `Limited` is True while it has reached `maxPerDay`. The controller writes all of this but
/// `runtime`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("default" = {"observedGeneration": -1}))]
#[non_exhaustive]
pub struct TriggerStatus {
    #[serde(flatten)]
    pub common: Status,
    /// What the gateway knows of this Trigger, mirrored from its database.
    pub runtime: Option<TriggerRuntime>,
}

/// The gateway's part of a Trigger's status.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct TriggerRuntime {
    /// When the last event came. A request that is not signed, or is not JSON, is no event.
    pub last_event_time: Option<String>,
    /// What came of it: `filed`, `commented`, `repeated`, `ignored` or `limited`.
    pub last_outcome: Option<String>,
    /// The Issue that it led to.
    pub last_issue: Option<String>,
    /// How many Issues and comments it has made today.
    pub events_today: Option<i64>,
    /// It has refused an event for `maxPerDay`, and takes none before this time.
    pub limited_until: Option<String>,
    /// Why a stored event cannot be carried out yet.
    pub filing_problem: Option<String>,
    /// Why the forge's issues cannot be read.
    pub forge_problem: Option<String>,
}
