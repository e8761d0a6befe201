//! Reads and writes an Issue's documents. Each revision is an entry of the log.

use cadre_core::error::{ServiceError, ServiceResult};
use cadre_rules::issues::{Denial, IssueEdit};
use cadre_store::{About, Entity, LogEntry};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use super::thread::check_text;
use crate::{caller::Caller, permissions, work::DOCUMENT};

/// This is the key of the document that the tools and the console show.
pub const PLAN: &str = "plan";
const DOCUMENT_BYTES: usize = 256 << 10;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Document {
    key: String,
    title: Option<String>,
    format: &'static str,
    pub body: String,
    pub latest_revision_id: Uuid,
    /// This is the agent that wrote that revision, unless a person did.
    pub updated_by_agent_id: Option<String>,
}

fn describe(caller: &Caller, key: &str, revision: &LogEntry) -> Document {
    let text = |field: &str| revision.details[field].as_str().map(String::from);
    let body = text("body").unwrap_or_default();
    Document {
        key: key.into(),
        title: text("title"),
        format: "markdown",
        body,
        latest_revision_id: revision.id,
        updated_by_agent_id: (revision.actor_type == "agent").then(|| caller.id(&revision.actor)),
    }
}

pub(super) async fn latest(
    caller: &Caller,
    name: &str,
    key: &str,
) -> ServiceResult<Option<LogEntry>> {
    let about = About {
        entity: Some(Entity {
            kind: "issue",
            name,
        }),
        actions: &[DOCUMENT],
        key: Some(key),
    };
    Ok(caller.tenant.events(about, 1).await?.pop())
}

pub async fn find(caller: &Caller, name: &str, key: &str) -> ServiceResult<Option<Document>> {
    caller.check(permissions::READ_DOCUMENTS).await?;
    caller.readable_issue(name).await?;
    let revision = latest(caller, name, key).await?;
    Ok(revision.map(|revision| describe(caller, key, &revision)))
}

pub async fn get(caller: &Caller, name: &str, key: &str) -> ServiceResult<Document> {
    find(caller, name, key)
        .await?
        .ok_or_else(|| ServiceError::missing("document"))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub title: Option<String>,
    pub body: String,
    /// This is the document's `latestRevisionId`, if it exists.
    pub base_revision_id: Option<Uuid>,
}

pub async fn put(
    caller: &Caller,
    name: &str,
    key: &str,
    Revision {
        title,
        body,
        base_revision_id,
    }: Revision,
) -> ServiceResult<Document> {
    caller.check(permissions::WRITE_DOCUMENTS).await?;
    check_text(&body, DOCUMENT_BYTES)?;
    if key.len() > 64 || title.as_ref().is_some_and(|title| title.len() > 1024) {
        return Err(ServiceError::invalid(
            "a key is at most 64 bytes, and a title 1024",
        ));
    }
    loop {
        // In this order, a revision that comes between the two reads fails the save.
        let row = caller.issue(name).await?;
        if latest(caller, name, key).await?.map(|revision| revision.id) != base_revision_id {
            return Err(Denial::Conflict(
                "baseRevisionId is not the latest revision; read the document again",
            )
            .into());
        }
        let revise = |issue_edit: &mut IssueEdit| {
            issue_edit.progress.made_headway();
            Ok(vec![caller.event(
                name,
                DOCUMENT,
                json!({"key": key, "title": title, "body": body}),
            )])
        };
        if let Some((_, events)) = caller.try_edit(row, revise).await? {
            return Ok(describe(caller, key, &events[0]));
        }
    }
}
