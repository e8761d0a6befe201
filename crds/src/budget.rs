use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{DNS_LABEL, OBJECT_NAME, Status};

/// What may be spent, by whom, and over what time.
#[skip_serializing_none]
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "cadre.dev",
    version = "v1alpha1",
    kind = "Budget",
    namespaced,
    category = "cadre",
    status = "BudgetStatus",
    derive = "PartialEq",
    doc = "A hard limit on model spend. No model call starts unless its worst case fits every Budget that covers it. Spend is counted whether or not a Budget exists, so deleting one resets nothing.",
    printcolumn(name = "Scope", type_ = "string", json_path = ".status.scope"),
    printcolumn(
        name = "Spent Cents",
        type_ = "integer",
        json_path = ".status.spentCents"
    ),
    printcolumn(
        name = "Limit Cents",
        type_ = "integer",
        json_path = ".spec.limitCents"
    ),
    printcolumn(
        name = "Extra Cents",
        type_ = "integer",
        json_path = ".status.extraCents"
    ),
    printcolumn(
        name = "Spent Tokens",
        type_ = "integer",
        json_path = ".status.spentTokens",
        priority = 1
    ),
    printcolumn(
        name = "Limit Tokens",
        type_ = "integer",
        json_path = ".spec.limitTokens",
        priority = 1
    ),
    printcolumn(name = "Resets", type_ = "string", json_path = ".status.resetsAt"),
    printcolumn(
        name = "Warning",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Warning\")].status"
    ),
    printcolumn(
        name = "Exhausted",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Exhausted\")].status"
    ),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[x_kube(
    validation = Rule::new("has(self.limitCents) || has(self.limitTokens)")
        .message("set limitCents, limitTokens or both")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BudgetSpec {
    /// Whose calls count. Left out, the whole company's.
    pub scope: Option<BudgetScope>,
    /// The most US cents that may be spent in a period; 0 is nothing. Under this limit, a model
    /// with no known price cannot be called.
    #[schemars(range(min = 0, max = 100_000_000_000i64))]
    pub limit_cents: Option<i64>,
    /// The most tokens that may be used in a period: input, cached or not, and output.
    #[schemars(range(min = 0, max = 1_000_000_000_000_000i64))]
    pub limit_tokens: Option<i64>,
    /// `month` or `day`, by the calendar in UTC, or `lifetime`. Left out, `lifetime` for an Issue
    /// and `month` for any other scope.
    pub period: Option<BudgetPeriod>,
    /// At this share of a limit, `Warning` turns True and agents are told to put important work
    /// first. Left out, 80.
    #[schemars(range(min = 1, max = 100))]
    pub warn_percent: Option<i32>,
}

/// At most one of these. Until what it names exists, `Ready` is False with reason `AgentNotFound`,
/// `ProjectNotFound` or `IssueNotFound`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.agent), has(self.team), has(self.project), has(self.issue)].filter(given, given).size() <= 1",
    "message": "a scope is one of agent, team, project and issue; write a Budget for each"
}]))]
#[non_exhaustive]
pub struct BudgetScope {
    /// One Agent.
    #[schemars(length(max = 40), pattern(DNS_LABEL))]
    pub agent: Option<String>,
    /// An Agent and all below it in the org tree.
    #[schemars(length(max = 40), pattern(DNS_LABEL))]
    pub team: Option<String>,
    /// Work on one of the Company's `projects`, whoever does it.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub project: Option<String>,
    /// Work on one Issue and its parts at any depth, whoever does it.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub issue: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BudgetPeriod {
    #[default]
    Month,
    Day,
    Lifetime,
}

/// `Warning` is True from `warnPercent` on, and `Exhausted` while the Budget stops any work. The
/// controller writes all of this but `runtime`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
#[non_exhaustive]
pub struct BudgetStatus {
    #[serde(flatten)]
    pub common: Status,
    /// `company`, `team/NAME`, `agent/NAME`, `project/NAME` or `issue/NAME`.
    pub scope: Option<String>,
    /// Spent in this period, rounded up.
    pub spent_cents: Option<i64>,
    /// What approved overrides add to `limitCents` in this period.
    pub extra_cents: Option<i64>,
    /// Tokens used in this period.
    pub spent_tokens: Option<i64>,
    /// When the next period begins. A lifetime Budget has none.
    pub resets_at: Option<String>,
    /// What the gateway knows of this Budget, mirrored from its database.
    pub runtime: Option<BudgetRuntime>,
}

/// The gateway's part of a Budget's status.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BudgetRuntime {
    /// The scope that these figures are of.
    pub scope: String,
    /// The kind of period that they are of.
    pub period: BudgetPeriod,
    /// Spent, in billionths of a US dollar.
    pub spent_nanodollars: i64,
    /// What overrides add to the limit, in the same unit.
    #[serde(default)]
    pub extra_nanodollars: i64,
    /// Tokens used.
    pub spent_tokens: i64,
    /// When the next period begins.
    pub resets_at: Option<String>,
    /// The Agents whose next call did not fit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<String>,
}
