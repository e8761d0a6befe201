use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{SecretRef, Status};

const HTTP_URL: &str = r"^https?://[^\s/?#@]+(/[^\s?#]*)?$";
const BRANCH: &str = r"^[A-Za-z0-9_][-A-Za-z0-9_./]*$";

/// Where the code is, who may change it, and how changes are merged.
#[skip_serializing_none]
#[derive(CustomResource, JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "cadre.dev",
    version = "v1alpha1",
    kind = "Repository",
    plural = "repositories",
    shortname = "repo",
    namespaced,
    category = "cadre",
    status = "RepositoryStatus",
    derive = "PartialEq",
    doc = "A Git repository that agents reach through the gateway, which holds its token. Each Issue gets one branch and one pull request.",
    printcolumn(name = "URL", type_ = "string", json_path = ".spec.url"),
    printcolumn(name = "Forge", type_ = "string", json_path = ".status.forge"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Connection",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Connected\")].reason"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RepositorySpec {
    /// The HTTP or HTTPS address that `git clone` takes, with no user or password in it.
    #[schemars(length(max = 2048), pattern(HTTP_URL))]
    pub url: String,
    /// `github`, `gitlab`, `gitea`, or `git` for a server that has no pull requests. Left out, it is
    /// `github` on github.com, `gitlab` on gitlab.com, `gitea` on gitea.com and codeberg.org, and
    /// else `git`.
    pub forge: Option<ForgeKind>,
    /// The address of the forge's API. Left out, it follows from `url`.
    #[schemars(length(max = 2048), pattern(HTTP_URL))]
    pub api_url: Option<String>,
    /// A Secret with the key `token`, or with `appId` and `privateKey` for a GitHub App. Its key
    /// `signingSecret` admits webhooks. Left out, the gateway sends no credential.
    pub secret_ref: Option<SecretRef>,
    /// The Agents that may read it, and push the branch of an Issue that they have. `*` stands for
    /// any text, but a hire must be named in full. Left out, no agent may.
    #[schemars(length(max = 256), inner(length(min = 1, max = 40)))]
    pub agents: Option<Vec<String>>,
    /// The Agents that may only read it.
    #[schemars(length(max = 256), inner(length(min = 1, max = 40)))]
    pub readers: Option<Vec<String>>,
    /// The branch that work starts from and is merged into. Left out, the remote's default branch.
    #[schemars(length(max = 200), pattern(BRANCH))]
    pub base_branch: Option<String>,
    /// An Issue's branch is this text and the Issue's name. Left out, `cadre/`.
    #[schemars(length(max = 64), pattern(BRANCH))]
    pub branch_prefix: Option<String>,
    /// Once the checks pass, `approval` (the default) asks the board with an Approval, `auto`
    /// merges, and `manual` waits for someone to merge on the forge.
    pub merge: Option<MergePolicy>,
    /// `squash` (the default), `merge` or `rebase`.
    pub merge_method: Option<MergeMethod>,
    /// How often failed checks and conflicts wake the author before a person must step in. Left
    /// out, 3.
    #[schemars(range(min = 0, max = 20))]
    pub max_fix_rounds: Option<i32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ForgeKind {
    Github,
    Gitlab,
    Gitea,
    #[default]
    Git,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum MergePolicy {
    #[default]
    Approval,
    Manual,
    Auto,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum MergeMethod {
    #[default]
    Squash,
    Merge,
    Rebase,
}

/// `Connected` says whether the gateway can read it with its credential. The controller writes all
/// of this but `runtime`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
#[non_exhaustive]
pub struct RepositoryStatus {
    #[serde(flatten)]
    pub common: Status,
    /// The kind of forge that it is taken for.
    pub forge: Option<ForgeKind>,
    /// What the gateway found when it last tried it.
    pub runtime: Option<RepositoryRuntime>,
}

/// The gateway's part of a Repository's status.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RepositoryRuntime {
    /// The `metadata.generation` that was tried.
    pub generation: i64,
    /// Why it failed, if it did, such as `AuthFailed`, `NotFound` or `RateLimited`.
    pub reason: Option<String>,
    /// What failed, and the fix.
    pub message: Option<String>,
    /// The branch that the remote's HEAD names.
    pub default_branch: Option<String>,
}

/// An Issue's pull request, as the gateway last saw it on the forge.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PullRequestStatus {
    /// Its number on the forge.
    pub number: i64,
    /// Its page.
    pub url: String,
    /// `open`, `merged` or `closed`.
    pub state: PullRequestState,
    /// `none`, `pending`, `passed` or `failed`, for the commit `headSha`.
    pub checks: CheckState,
    /// The last commit of its branch.
    pub head_sha: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PullRequestState {
    #[default]
    Open,
    Merged,
    Closed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CheckState {
    #[default]
    None,
    Pending,
    Passed,
    Failed,
}
