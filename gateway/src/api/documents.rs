//! An Issue's documents. Each revision is an entry of the log.

use axum::http::StatusCode;
use cadre_rules::issues::{Denial, IssueEdit};
use cadre_store::{About, LogEntry};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use super::{Nothing, Reply, desk::Desk, missing, refuse, thread::check_text};
use crate::work::DOCUMENT;

const DOCUMENT_BYTES: usize = 256 << 10;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Document {
    key: String,
    title: Option<String>,
    format: &'static str,
    body: String,
    latest_revision_id: Uuid,
    /// The agent that wrote that revision, unless a person did.
    updated_by_agent_id: Option<String>,
}

fn describe(desk: &Desk, revision: &LogEntry) -> Document {
    let text = |field: &str| revision.details[field].as_str().map(String::from);
    let body = text("body").unwrap_or_default();
    Document {
        key: desk.key.clone(),
        title: text("title"),
        format: "markdown",
        body,
        latest_revision_id: revision.id,
        updated_by_agent_id: (revision.actor_type == "agent").then(|| desk.id(&revision.actor)),
    }
}

async fn latest(desk: &Desk) -> Reply<Option<LogEntry>> {
    let about = About {
        entity: Some(("issue", &desk.subject)),
        actions: &[DOCUMENT],
        key: Some(&desk.key),
    };
    Ok(desk.tenant.events(about, 1).await?.pop())
}

pub(super) async fn get(desk: Desk, _: Nothing) -> Reply<Document> {
    desk.readable_issue().await?;
    Ok(describe(
        &desk,
        &latest(&desk).await?.ok_or_else(|| missing("document"))?,
    ))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Revision {
    title: Option<String>,
    body: String,
    /// The document's `latestRevisionId`, if it exists.
    base_revision_id: Option<Uuid>,
}

pub(super) async fn put(
    desk: Desk,
    Revision {
        title,
        body,
        base_revision_id,
    }: Revision,
) -> Reply<Document> {
    check_text(&body, DOCUMENT_BYTES)?;
    if desk.key.len() > 64 || title.as_ref().is_some_and(|title| title.len() > 1024) {
        return Err(refuse(
            StatusCode::BAD_REQUEST,
            "a key is at most 64 bytes, and a title 1024",
        ));
    }
    loop {
        // In this order, a revision that comes between the two reads fails the save.
        let row = desk.issue(&desk.subject).await?;
        if latest(&desk).await?.map(|revision| revision.id) != base_revision_id {
            return Err(Denial::Conflict(
                "baseRevisionId is not the latest revision; read the document again",
            )
            .into());
        }
        let revise = |issue_edit: &mut IssueEdit| {
            issue_edit.progress.made_headway();
            Ok(vec![desk.event(
                &desk.subject,
                DOCUMENT,
                json!({"key": desk.key, "title": title, "body": body}),
            )])
        };
        if let Some((_, events)) = desk.try_edit(row, revise).await? {
            return Ok(describe(&desk, &events[0]));
        }
    }
}
