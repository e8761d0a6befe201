use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{DNS_LABEL, IssueSpec, NOT_BLANK, Status};

/// When, and what.
#[skip_serializing_none]
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "cadre.dev",
    version = "v1alpha1",
    kind = "Routine",
    namespaced,
    category = "cadre",
    status = "RoutineStatus",
    derive = "PartialEq",
    doc = "A schedule that files an Issue or sends a prompt, once for each of its times.",
    validation = Rule::new("size(self.metadata.name) <= 49").message("a Routine's name has at most 49 characters"),
    printcolumn(name = "Schedule", type_ = "string", json_path = ".spec.schedule"),
    printcolumn(name = "Time Zone", type_ = "string", json_path = ".spec.timeZone"),
    printcolumn(name = "Last", type_ = "date", json_path = ".status.runtime.lastScheduleTime"),
    printcolumn(name = "Next", type_ = "string", json_path = ".status.runtime.nextScheduleTime"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[x_kube(validation = Rule::new("has(self.issue) != has(self.prompt)").message("set either issue or prompt"))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RoutineSpec {
    /// Cron's five fields, such as `0 9 * * 1`, or a word such as `@daily`. One that does not parse
    /// makes `Ready` False with reason `ScheduleInvalid`.
    #[schemars(length(max = 256), pattern(NOT_BLANK))]
    pub schedule: String,
    /// The IANA time zone of the schedule, such as `Asia/Seoul`. Left out, UTC.
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
    /// The Issue to file. Its name is the Routine's, with the date and time in UTC.
    pub issue: Option<IssueSpec>,
    /// The message to send instead.
    pub prompt: Option<RoutinePrompt>,
    /// While the last Issue is open, `coalesce_if_active` (the default) wakes its assignee on that
    /// one, `skip_if_active` does nothing, and `always_enqueue` files another. The first two send
    /// no prompt while the last is unanswered.
    pub concurrency_policy: Option<ConcurrencyPolicy>,
    /// After the gateway was down, `skip_missed` (the default) drops times that are over 10 minutes
    /// past, and `enqueue_missed_with_cap` makes up the latest 25.
    pub catch_up_policy: Option<CatchUpPolicy>,
    /// True stops it. Times that pass meanwhile are never made up.
    pub suspend: Option<bool>,
}

/// A message to an agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RoutinePrompt {
    /// The Agent that gets it.
    #[schemars(length(max = 40), pattern(DNS_LABEL))]
    pub agent: String,
    /// What it is told.
    #[schemars(length(max = 65_536), pattern(NOT_BLANK))]
    pub text: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ConcurrencyPolicy {
    #[default]
    CoalesceIfActive,
    SkipIfActive,
    AlwaysEnqueue,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CatchUpPolicy {
    #[default]
    SkipMissed,
    EnqueueMissedWithCap,
}

/// The controller writes all of this but `runtime`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("default" = {"observedGeneration": -1}))]
#[non_exhaustive]
pub struct RoutineStatus {
    #[serde(flatten)]
    pub common: Status,
    /// What the gateway knows of this Routine, mirrored from its database.
    pub runtime: Option<RoutineRuntime>,
}

/// The gateway's part of a Routine's status.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RoutineRuntime {
    /// The last of its times for which it filed an Issue or sent its prompt.
    pub last_schedule_time: Option<String>,
    /// The next of its times.
    pub next_schedule_time: Option<String>,
}
