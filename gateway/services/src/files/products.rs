//! Lists, adds, changes and deletes work products. Pull requests and documents are listed with them,
//! but are not stored as such.

use cadre_core::error::{ServiceError, ServiceResult};
use cadre_crds::PullRequestState;
use cadre_protocol::files::LINKS_AN_ISSUE;
use cadre_store::{DocumentRow, FileRow, IssueRow, NewProduct, ProductRow};
use chrono::{DateTime, Utc};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::{
    attachments::{self, Attachment},
    check_changeable,
    deliverables::{self, Deliverable},
    parse_id, record,
};
use crate::{caller::Caller, permissions, work::DOCUMENT};

const TITLE_CHARS: usize = 256;
const URL_BYTES: usize = 2048;
const DETAILS_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "WorkProductType")]
pub enum Kind {
    #[default]
    Artifact,
    Document,
    PullRequest,
    Branch,
    Commit,
    PreviewUrl,
    RuntimeService,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "WorkProductStatus")]
enum Status {
    #[default]
    Active,
    Draft,
    ReadyForReview,
    Approved,
    ChangesRequested,
    Merged,
    Closed,
    Failed,
    Archived,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ReviewState {
    #[default]
    None,
    NeedsBoardReview,
    Approved,
    ChangesRequested,
}

/// This is what a work product's author says of it. The database stores this form, so its fields
/// are only ever added to.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    #[serde(rename = "type")]
    pub kind: Kind,
    pub title: String,
    /// This is an HTTP or HTTPS address.
    pub url: Option<String>,
    provider: Option<String>,
    external_id: Option<String>,
    #[serde(default)]
    status: Status,
    #[serde(default)]
    review_state: ReviewState,
    #[serde(default)]
    is_primary: bool,
    summary: Option<String>,
    /// `attachmentId` in this makes one of the Issue's files the work product.
    metadata: Option<Map<String, Value>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProductChange {
    title: Option<String>,
    url: Option<String>,
    status: Option<Status>,
    review_state: Option<ReviewState>,
    is_primary: Option<bool>,
    summary: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkProduct {
    id: String,
    company_id: String,
    /// This names a part, if a part delivered it.
    pub issue_id: String,
    #[serde(flatten)]
    pub details: Details,
    /// This is the version of the file that was delivered.
    pub attachment: Option<Attachment>,
    created_by_run_id: Option<Uuid>,
    created_at: DateTime<Utc>,
    updated_at: DateTime<Utc>,
}

impl WorkProduct {
    fn of(caller: &Caller, Deliverable { row, details, file }: Deliverable) -> Self {
        Self {
            id: caller.id(&row.id.to_string()),
            company_id: caller.namespace.clone(),
            issue_id: caller.id(&row.issue),
            details,
            attachment: file.map(|file| Attachment::of(caller, &file)),
            created_by_run_id: row.run,
            created_at: row.created_at,
            updated_at: row.updated_at,
        }
    }

    fn of_pull_request(caller: &Caller, row: &IssueRow) -> Option<Self> {
        let pull_request = row.progress.pull_request.as_ref()?;
        let status = match pull_request.state {
            PullRequestState::Merged => Status::Merged,
            PullRequestState::Closed => Status::Closed,
            _ => Status::ReadyForReview,
        };
        Some(Self {
            id: caller.id(&format!("{}-pull-request", row.name)),
            company_id: caller.namespace.clone(),
            issue_id: caller.id(&row.name),
            details: Details {
                kind: Kind::PullRequest,
                title: format!("{}#{}", pull_request.repository, pull_request.number),
                url: Some(pull_request.url.clone()),
                provider: Some("cadre".into()),
                external_id: Some(pull_request.number.to_string()),
                status,
                ..Details::default()
            },
            attachment: None,
            created_by_run_id: None,
            created_at: pull_request.head_since,
            updated_at: pull_request.head_since,
        })
    }

    fn of_document(caller: &Caller, issue: &str, document: DocumentRow) -> Self {
        let issue_id = caller.id(issue);
        let key = utf8_percent_encode(&document.key, NON_ALPHANUMERIC);
        Self {
            id: caller.id(&document.revision.to_string()),
            company_id: caller.namespace.clone(),
            details: Details {
                kind: Kind::Document,
                url: Some(format!("/api/issues/{issue_id}/documents/{key}")),
                title: document.key,
                provider: Some("cadre".into()),
                ..Details::default()
            },
            issue_id,
            attachment: None,
            created_by_run_id: document.run,
            created_at: document.updated_at,
            updated_at: document.updated_at,
        }
    }
}

pub(super) fn check_title(title: &str) -> ServiceResult<()> {
    let is_one_line = !title.trim().is_empty() && !title.contains(char::is_control);
    if is_one_line && title.chars().count() <= TITLE_CHARS {
        return Ok(());
    }
    Err(ServiceError::unprocessable(format!(
        "a title is one line of at most {TITLE_CHARS} characters"
    )))
}

/// Says whether the text may be shown as a link.
pub fn is_web_address(url: &str) -> bool {
    let rest = url.strip_prefix("https://").or(url.strip_prefix("http://"));
    let is_one_word = !url.contains(|c: char| c.is_whitespace() || c.is_control());
    is_one_word && url.len() <= URL_BYTES && rest.is_some_and(|rest| !rest.is_empty())
}

impl Details {
    /// Returns the text to store.
    fn checked(&self) -> ServiceResult<String> {
        check_title(&self.title)?;
        if self.url.as_deref().is_some_and(|url| !is_web_address(url)) {
            return Err(ServiceError::unprocessable(format!(
                "a url begins with https:// or http://, and has no spaces and at most {URL_BYTES} \
                 bytes; deliver a file by its path instead"
            )));
        }
        let text = json!(self).to_string();
        if text.len() > DETAILS_BYTES {
            return Err(ServiceError::unprocessable(format!(
                "a work product's fields have at most {} KiB together",
                DETAILS_BYTES >> 10
            )));
        }
        Ok(text)
    }
}

async fn store(
    caller: &Caller,
    issue: &str,
    details: &Details,
    file: Option<&FileRow>,
) -> ServiceResult<ProductRow> {
    let product = NewProduct {
        issue,
        name: file.map_or(details.title.trim(), |file| &file.name),
        file: file.map(|file| file.id),
        details: &details.checked()?,
        run: caller.run().map(|run| run.id),
    };
    caller.tenant.store_product(product).await?.ok_or_else(|| {
        ServiceError::unprocessable(format!(
            "an issue has at most {LINKS_AN_ISSUE} links; deliver a file that lists them"
        ))
    })
}

pub(super) async fn add_file(
    caller: &Caller,
    issue: &str,
    file: &FileRow,
    title: Option<&str>,
) -> ServiceResult<()> {
    let details = Details {
        title: title.unwrap_or(&file.name).into(),
        provider: Some("cadre".into()),
        ..Details::default()
    };
    store(caller, issue, &details, Some(file)).await?;
    Ok(())
}

async fn describe(caller: &Caller, row: ProductRow) -> ServiceResult<WorkProduct> {
    let deliverable = deliverables::read(&caller.tenant, vec![row]).await?.pop();
    Ok(WorkProduct::of(caller, deliverable.ok_or_else(missing)?))
}

fn missing() -> ServiceError {
    ServiceError::missing("work product that can be changed")
}

/// The same title again, or the same file, replaces the earlier work product.
pub async fn add(caller: &Caller, issue: &str, mut details: Details) -> ServiceResult<WorkProduct> {
    caller.check(permissions::DELIVER).await?;
    check_changeable(caller, issue).await?;
    let metadata = details.metadata.as_ref();
    let attachment_id = metadata.and_then(|fields| fields.get("attachmentId")?.as_str());
    let mut file = None;
    if let Some(id) = attachment_id {
        let found = attachments::find(caller, parse_id(caller, id)).await?;
        if found.issue.as_deref() != Some(issue) {
            return Err(ServiceError::missing("attachment"));
        }
        file = Some(found);
        details.url = None;
    }
    let row = store(caller, issue, &details, file.as_ref()).await?;
    let entry = json!({"title": details.title, "url": details.url});
    record(caller, issue, "issue.work_product_created", entry).await?;
    describe(caller, row).await
}

/// Lists what the Issue and its parts have delivered, their pull requests, and its own documents.
pub async fn list(caller: &Caller, issue: &str) -> ServiceResult<Vec<WorkProduct>> {
    caller.check(permissions::READ_ISSUE).await?;
    let tenant = &caller.tenant;
    let mut rows = vec![caller.readable_issue(issue).await?];
    for part in deliverables::live_parts(tenant, issue).await? {
        // A run may read what its Issue is part of, but not the other parts of that.
        if caller.is_person() || caller.readable_issue(&part.name).await.is_ok() {
            rows.push(part);
        }
    }
    let names = Vec::from_iter(rows.iter().map(|row| row.name.clone()));

    let mut products = Vec::new();
    for deliverable in deliverables::read(tenant, tenant.products_of(&names).await?).await? {
        products.push(WorkProduct::of(caller, deliverable));
    }
    for row in &rows {
        products.extend(WorkProduct::of_pull_request(caller, row));
    }
    for document in tenant.documents_of(issue, DOCUMENT).await? {
        products.push(WorkProduct::of_document(caller, issue, document));
    }
    Ok(products)
}

/// Returns the deliverables in the Issue's spec that are still missing.
pub async fn still_promised(caller: &Caller, issue: &str) -> ServiceResult<Vec<String>> {
    caller.check(permissions::READ_ISSUE).await?;
    let row = caller.readable_issue(issue).await?;
    Ok(deliverables::undelivered(&caller.tenant, &row).await?)
}

async fn changeable(caller: &Caller, id: &str) -> ServiceResult<ProductRow> {
    caller.check(permissions::DELIVER).await?;
    let row = caller.tenant.product(parse_id(caller, id)).await?;
    let row = row.ok_or_else(missing)?;
    check_changeable(caller, &row.issue).await?;
    Ok(row)
}

pub async fn change(
    caller: &Caller,
    id: &str,
    change: ProductChange,
) -> ServiceResult<WorkProduct> {
    let row = changeable(caller, id).await?;
    let before = describe(caller, row.clone()).await?.details;
    let details = Details {
        title: change.title.unwrap_or(before.title),
        url: change.url.or(before.url),
        status: change.status.unwrap_or(before.status),
        review_state: change.review_state.unwrap_or(before.review_state),
        is_primary: change.is_primary.unwrap_or(before.is_primary),
        summary: change.summary.or(before.summary),
        ..before
    };
    let text = details.checked()?;
    let changed = caller.tenant.change_product(row.id, &text).await?;
    let entry = json!({"title": details.title, "url": details.url});
    caller
        .log("issue", &row.issue, "work_product_updated", entry)
        .await?;
    describe(caller, changed.ok_or_else(missing)?).await
}

/// Its file stays attached to the Issue.
pub async fn remove(caller: &Caller, id: &str) -> ServiceResult<WorkProduct> {
    let row = changeable(caller, id).await?;
    caller.tenant.delete_product(row.id).await?;
    let entry = json!({"name": row.name});
    caller
        .log("issue", &row.issue, "work_product_deleted", entry)
        .await?;
    describe(caller, row).await
}

#[test]
fn only_a_web_address_is_a_link() {
    let longest = format!("https://{}", "a".repeat(URL_BYTES - "https://".len()));
    assert!(is_web_address("http://example.com/a?b=c") && is_web_address(&longest));
    for url in [
        "javascript:alert(1)",
        "file:///report.pdf",
        "https://",
        "https://a b",
        &format!("{longest}a"),
    ] {
        assert!(!is_web_address(url), "{url}");
    }
}

#[test]
fn a_title_is_one_short_line() {
    assert!(check_title(&"한".repeat(TITLE_CHARS)).is_ok());
    for title in [" ", "a\nb", "a\0", &"a".repeat(TITLE_CHARS + 1)] {
        assert!(check_title(title).is_err(), "{title}");
    }
}
