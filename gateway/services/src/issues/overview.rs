//! Shows people how Issues stand: why each waits, and what it has cost with its parts.

use cadre_core::error::ServiceResult;
use cadre_crds::IssuePhase;
use cadre_rules::issues::{is_closed, published_phase};
use cadre_store::{IssueFilter, IssueRow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AssigneeFields, Summary, hindrance, people::is_with, recent, summary};
use crate::{budgets::cents, caller::Caller, fields::typed, permissions};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "IssueOverview")]
pub struct Overview {
    #[serde(flatten)]
    summary: Summary,
    /// This is the reason in the Issue's condition `Workable`, if it waits for something.
    waiting: Option<String>,
    spent_with_parts_cents: i64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Filter {
    /// This is the name of an agent or a person, or `me`.
    assignee: Option<String>,
    /// This is a comma-separated list.
    status: Option<String>,
}

fn waiting(caller: &Caller, row: &IssueRow) -> Option<String> {
    let issues = &caller.view.issues;
    let progress = &row.progress;
    if is_closed(progress.phase) {
        return None;
    }
    if let Some(hindrance) = hindrance(caller, row) {
        return Some(hindrance.reason);
    }
    let is_open = |part: &String| {
        let phase = issues.all.get(part).and_then(|part| published_phase(part));
        !phase.is_some_and(is_closed)
    };
    let reason = match progress.phase {
        IssuePhase::InReview if progress.pull_request.is_some() => "AwaitingMerge",
        IssuePhase::InProgress if issues.awaits_approval(&row.name) => "AwaitingApproval",
        IssuePhase::InProgress if issues.children(&row.name).iter().any(is_open) => "Delegated",
        _ => return None,
    };
    Some(reason.into())
}

async fn describe(caller: &Caller, rows: &[IssueRow]) -> ServiceResult<Vec<Overview>> {
    let names = Vec::from_iter(rows.iter().map(|row| row.name.clone()));
    let spent = caller.tenant.spent_with_parts(&names).await?;
    let overview = |row: &IssueRow| Overview {
        summary: summary(caller, row),
        waiting: waiting(caller, row),
        spent_with_parts_cents: cents(spent.get(&row.name).copied().unwrap_or(0)),
    };
    Ok(rows.iter().map(overview).collect())
}

pub async fn list(caller: &Caller, filter: Filter) -> ServiceResult<Vec<Overview>> {
    caller.check(permissions::OVERSEE_ISSUES).await?;
    let mut rows = recent(caller).await?;
    let named = AssigneeFields {
        name: filter.assignee,
        agent_id: None,
        user_id: None,
    };
    if let Some(assignee) = caller.find_assignee(named)? {
        rows.retain(|row| is_with(row, &assignee));
    }
    if let Some(list) = filter.status {
        let names = Vec::from_iter(list.split(',').map(str::trim));
        let phases: Vec<IssuePhase> = typed(&names.into())?;
        rows.retain(|row| phases.contains(&row.progress.phase));
    }
    describe(caller, &rows).await
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "IssueParts")]
pub struct Parts {
    /// This is the cost of the Issue itself and of all its parts.
    spent_with_parts_cents: i64,
    parts: Vec<Overview>,
}

pub async fn parts(caller: &Caller, name: &str) -> ServiceResult<Parts> {
    caller.check(permissions::OVERSEE_ISSUES).await?;
    let name = caller.issue(name).await?.name;
    let names = caller.tenant.parts_of(&name).await?;
    let mut rows = caller.tenant.issues(IssueFilter::Named(&names)).await?;
    rows.sort_by_key(|row| row.seen.created_at);
    let spent = caller.tenant.spent_with_parts(&[name]).await?;
    Ok(Parts {
        spent_with_parts_cents: cents(spent.values().sum()),
        parts: describe(caller, &rows).await?,
    })
}
