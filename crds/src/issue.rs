use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{DNS_LABEL, NOT_BLANK, OBJECT_NAME, PullRequestStatus, Status};

/// What is to be done, and by whom. Progress is in status, and never changes this.
#[skip_serializing_none]
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "cadre.dev",
    version = "v1alpha1",
    kind = "Issue",
    namespaced,
    category = "cadre",
    status = "IssueStatus",
    derive = "PartialEq",
    doc = "A piece of work for an agent or a person. Its progress is kept by name, so applying a finished Issue again never reruns it.",
    selectable = ".status.phase",
    selectable = ".status.assignee",
    printcolumn(name = "Title", type_ = "string", json_path = ".spec.title"),
    printcolumn(name = "Assignee", type_ = "string", json_path = ".status.assignee"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(
        name = "Work",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Workable\")].reason"
    ),
    printcolumn(
        name = "PR",
        type_ = "integer",
        json_path = ".status.pullRequest.number"
    ),
    printcolumn(
        name = "Checks",
        type_ = "string",
        json_path = ".status.pullRequest.checks"
    ),
    printcolumn(name = "Cents", type_ = "integer", json_path = ".status.spentCents"),
    printcolumn(
        name = "Priority",
        type_ = "string",
        json_path = ".spec.priority",
        priority = 1
    ),
    printcolumn(
        name = "Goal",
        type_ = "string",
        json_path = ".status.goal",
        priority = 1
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[x_kube(validation = Rule::new("!(has(self.assignee) && has(self.assigneeUser))").message("set assignee or assigneeUser, but not both"))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct IssueSpec {
    /// One line.
    #[schemars(length(max = 256), pattern(NOT_BLANK))]
    pub title: String,
    /// The rest, in Markdown.
    #[schemars(length(max = 65_536))]
    pub description: Option<String>,
    /// `critical`, `high`, `medium` (the default) or `low`. Of the Issues that can start at one
    /// moment, the higher goes first.
    pub priority: Option<Priority>,
    /// The Agent that does it. With one, it starts as `todo`, else as `backlog`. Changing this
    /// reassigns it; an agent's own handover shows in status only.
    #[schemars(length(max = 40), pattern(DNS_LABEL))]
    pub assignee: Option<String>,
    /// The Kubernetes user name of the person who does it, instead of `assignee`. The Issue is then
    /// `todo` and starts no run, and the Company's `notify` tells the person.
    #[schemars(length(max = 253), pattern(NOT_BLANK))]
    pub assignee_user: Option<String>,
    /// The Agent that gets it, `in_review`, when another agent has finished it.
    #[schemars(length(max = 40), pattern(DNS_LABEL))]
    pub reviewer: Option<String>,
    /// True keeps it from starting.
    pub backlog: Option<bool>,
    /// True cancels it, and stops its run.
    pub cancelled: Option<bool>,
    /// The Issue that this is part of. That one's assignee is woken when all its parts are closed.
    #[schemars(length(max = 253))]
    pub parent: Option<String>,
    /// The Company's project to book it to. Left out, its parent's.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub project: Option<String>,
    /// The Company's goal that it serves. Left out, its project's, else its parent's.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub goal: Option<String>,
    /// Issues that must be `done` first. One that is cancelled or missing still blocks.
    #[schemars(length(max = 64), inner(length(max = 253)))]
    pub blocked_by: Option<Vec<String>>,
    /// The names of files, or titles of links, that it must deliver. An agent cannot finish it until
    /// it or one of its parts has delivered each.
    #[schemars(length(max = 50), inner(length(max = 255), pattern(NOT_BLANK)))]
    pub deliverables: Option<Vec<String>>,
    /// The Repository whose code it changes. Left out, its parent's, else its project's.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub repository: Option<String>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Priority {
    Critical,
    High,
    #[default]
    Medium,
    Low,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum IssuePhase {
    #[default]
    Backlog,
    Todo,
    InProgress,
    InReview,
    Done,
    Blocked,
    Cancelled,
}

/// `Workable` is False, with the cause, while an open Issue cannot go on. The controller writes all
/// of this but `runtime`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
#[non_exhaustive]
pub struct IssueStatus {
    #[serde(flatten)]
    pub common: Status,
    /// `backlog`, `todo`, `in_progress`, `in_review`, `done`, `blocked` or `cancelled`.
    pub phase: Option<IssuePhase>,
    /// Who has it now: an Agent's name, or a person's user name.
    pub assignee: Option<String>,
    /// The goal that it serves, through its project and parents.
    pub goal: Option<String>,
    /// What its own runs have cost, rounded up.
    pub spent_cents: Option<i64>,
    /// Its pull request, once it has one.
    pub pull_request: Option<PullRequestStatus>,
    /// What the gateway knows of this Issue, mirrored from its database.
    pub runtime: Option<IssueRuntime>,
}

/// The gateway's part of an Issue's status.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct IssueRuntime {
    /// Its phase.
    pub phase: IssuePhase,
    /// The Agent that has it now.
    pub assignee: Option<String>,
    /// The user name of the person who has it now.
    pub assignee_user: Option<String>,
    /// Its cost, in billionths of a US dollar.
    pub spent_nanodollars: i64,
    /// Why it waits for a person, if it does: `Question`, `Blocked`, `Review`, `NoProgress`, `HopLimit`,
    /// `CallLimit`, `FixLimit`, `PullRequestClosed`, or the code with which its last run failed.
    pub halt: Option<String>,
    /// True if an earlier Issue of this name and content was closed, so that this one does not run.
    pub closed_before: Option<bool>,
    /// Its pull request, once it has one.
    pub pull_request: Option<PullRequestStatus>,
}
