//! Gathers what an Issue and its parts have delivered, and holds an agent to the Issue's promises.

use cadre_core::error::{ServiceError, ServiceResult};
use cadre_crds::IssuePhase;
use cadre_rules::issues::deliverables::missing;
use cadre_store::{FileRow, IssueFilter, IssueRow, ProductRow, Result, Tenant};

use super::products::Details;
use crate::caller::Caller;

/// This is a stored work product, together with its file if it has one.
pub(crate) struct Deliverable {
    pub(crate) row: ProductRow,
    pub(crate) details: Details,
    pub(crate) file: Option<FileRow>,
}

pub(super) async fn read(tenant: &Tenant, rows: Vec<ProductRow>) -> Result<Vec<Deliverable>> {
    let ids = Vec::from_iter(rows.iter().filter_map(|row| row.file));
    let mut files = Vec::new();
    if !ids.is_empty() {
        files = tenant.files_with_ids(&ids).await?;
    }
    let mut deliverables = Vec::new();
    for row in rows {
        deliverables.push(Deliverable {
            details: serde_json::from_str(&row.details)?,
            file: files.iter().find(|file| Some(file.id) == row.file).cloned(),
            row,
        });
    }
    Ok(deliverables)
}

/// Returns an Issue's parts at any depth, without those that were cancelled.
pub(super) async fn live_parts(tenant: &Tenant, issue: &str) -> Result<Vec<IssueRow>> {
    let names = tenant.parts_of(issue).await?;
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let mut parts = tenant.issues(IssueFilter::Named(&names)).await?;
    parts.retain(|part| part.progress.phase != IssuePhase::Cancelled);
    parts.sort_by_key(|part| part.seen.created_at);
    Ok(parts)
}

/// Returns the Issue's own deliverables, and then those of its parts.
pub(crate) async fn of(tenant: &Tenant, issue: &str) -> Result<Vec<Deliverable>> {
    let mut names = vec![issue.to_owned()];
    let parts = live_parts(tenant, issue).await?;
    names.extend(parts.into_iter().map(|part| part.name));
    read(tenant, tenant.products_of(&names).await?).await
}

/// Returns the deliverables in the Issue's spec that neither it nor a part has delivered.
pub(crate) async fn undelivered(tenant: &Tenant, row: &IssueRow) -> Result<Vec<String>> {
    let promised = row.spec.deliverables.as_deref().unwrap_or_default();
    if promised.is_empty() {
        return Ok(Vec::new());
    }
    let deliverables = of(tenant, &row.name).await?;
    let mut delivered = Vec::new();
    for Deliverable { row, details, file } in &deliverables {
        // A title alone is nothing that anyone could open.
        if file.is_some() || details.url.is_some() {
            delivered.extend([row.name.as_str(), details.title.as_str()]);
        }
    }
    let missing = missing(promised, &delivered);
    Ok(missing.into_iter().map(String::from).collect())
}

/// Refuses an agent who would finish the Issue, or send it to review, before it has kept its
/// promises. A person may close it all the same.
pub(crate) async fn check_before_finishing(caller: &Caller, row: &IssueRow) -> ServiceResult<()> {
    if !caller.is_agent() || row.progress.phase == IssuePhase::Done {
        return Ok(());
    }
    let missing = undelivered(&caller.tenant, row).await?;
    if missing.is_empty() {
        return Ok(());
    }
    let remedy = if row.progress.phase == IssuePhase::InReview {
        "Send it back with the status todo"
    } else {
        "Hand each over with deliver, under that name, and then finish"
    };
    Err(ServiceError::unprocessable(format!(
        "the issue promises deliverables that are missing: {}. {remedy}",
        missing.join(", ")
    )))
}
