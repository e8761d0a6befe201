//! Gives a new Issue a Budget, and keeps what an agent files within the Budget of its run's Issue.

use std::time::Duration;

use cadre_core::error::{ErrorKind, ServiceError, ServiceResult};
use cadre_crds::{Budget, BudgetScope, BudgetSpec, Issue};
use cadre_rules::budget::Limit;
use kube::ResourceExt;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::{caller::Caller, files::uploads};

/// A new Budget has this long to come into force.
const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(20);

impl Caller {
    /// Returns the Issue that the caller's run is charged to, if a Budget covers that Issue.
    pub async fn budgeted_issue(&self) -> ServiceResult<Option<String>> {
        let issue = self.run().and_then(|run| run.attribution.issue.clone());
        let limits = self.tenant.issue_limits(&self.view, issue.as_deref());
        let is_covered = !limits.await?.is_empty();
        Ok(issue.filter(|_| is_covered))
    }

    /// Returns the parent that an Issue gets, if the caller asks for `wanted`. Filing work is no way
    /// out of a Budget, so under one it is a part of the run's Issue unless it has another parent
    /// that the same Budgets cover.
    pub(crate) async fn parent_within_budgets(
        &self,
        wanted: Option<String>,
    ) -> ServiceResult<Option<String>> {
        let Some(own) = self.budgeted_issue().await? else {
            return Ok(wanted);
        };
        let Some(wanted) = wanted else {
            return Ok(Some(own));
        };
        let over_own = self.tenant.issue_limits(&self.view, Some(&own)).await?;
        let over_wanted = self.tenant.issue_limits(&self.view, Some(&wanted)).await?;
        match over_own.iter().find(|limit| !over_wanted.contains(limit)) {
            None => Ok(Some(wanted)),
            Some(limit) => Err(ServiceError::forbidden(format!(
                "{limit} covers your work and not {wanted}; file this as a part of {own}"
            ))),
        }
    }
}

/// Creates the Budget first, and the Issue only once that is in force. If the Issue is not created,
/// the Budget is deleted again.
pub(super) async fn create_with_budget(
    caller: &mut Caller,
    mut issue: Issue,
    cents: u32,
    upload_ids: &[String],
) -> ServiceResult<Issue> {
    if caller.is_agent() {
        return Err(ServiceError::forbidden(
            "only a person gives an issue a budget",
        ));
    }
    // The trial also has the API server choose the name that the Budget must refer to.
    let name = caller.dry_run().create(&issue).await?.name_any();
    issue.metadata.name = Some(name.clone());
    issue.metadata.generate_name = None;
    let budget = put_budget(caller, budget_for(&name, cents)).await?;
    // The first error is the one to report. A Budget that is left says `IssueNotFound`.
    if let Err(error) = wait_until_in_force(caller, &budget).await {
        let _ = caller.delete(&budget).await;
        return Err(error);
    }
    let created = uploads::create_with(caller, issue, upload_ids).await;
    match &created {
        Ok(_) => {
            let details = json!({"limitCents": cents});
            caller
                .log("budget", &budget.name_any(), "updated", details)
                .await?;
        }
        // The API server gave no answer, or another request was quicker, so the Issue may exist.
        Err(error) if matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Conflict) => (),
        Err(_) => drop(caller.delete(&budget).await),
    }
    created
}

/// A deleted Issue of this name may have left its Budget, which then gets the new limit.
async fn put_budget(caller: &mut Caller, budget: Budget) -> ServiceResult<Budget> {
    match caller.find::<Budget>(&budget.name_any()) {
        Some(left) if left.spec.scope == budget.spec.scope => {
            caller.patch(&*left, json!(budget.spec)).await
        }
        _ => caller.create(&budget).await,
    }
}

fn budget_for(issue: &str, cents: u32) -> Budget {
    let mut scope = BudgetScope::default();
    scope.issue = Some(issue.into());
    let mut spec = BudgetSpec::default();
    spec.scope = Some(scope);
    spec.limit_cents = Some(cents.into());
    Budget::new(&format!("issue-{issue}"), spec)
}

/// The leader publishes a Budget's spend once it has the Budget, and it alone starts an Issue.
async fn wait_until_in_force(caller: &Caller, budget: &Budget) -> ServiceResult<()> {
    let limit = Limit::of(budget);
    let is_published = || {
        let cached = caller.find::<Budget>(&limit.name);
        cached.is_some_and(|budget| limit.published(&budget).is_some())
    };
    let published = async {
        while !is_published() {
            sleep(POLL).await;
        }
    };
    timeout(PATIENCE, published).await.map_err(|_| {
        let message = "the Budget has not come into force, so the issue is not filed; try again";
        ServiceError::unavailable("BudgetNotInForce", message)
    })
}
