//! What is written on an Issue: comments, questions to the board, and documents.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
};
use cadre_crds::IssuePhase;
use cadre_rules::issues::{Case, Denial, is_closed};
use cadre_store::Event;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Refusal, Reply, created, desk::Desk, missing, ok, parse, refuse};
use crate::{
    Gateway,
    auth::Right,
    work::{COMMENT, DOCUMENT, QUESTION},
};

const COMMENT_BYTES: usize = 32 << 10;
const DOCUMENT_BYTES: usize = 256 << 10;
const COMMENTS: u16 = 1000;
/// An Issue's documents are looked for among this many of their latest revisions.
const REVISIONS: u16 = 200;

fn check_text(text: &str, bytes: usize) -> Result<(), Denial> {
    let fits = !text.trim().is_empty() && text.len() <= bytes;
    if fits { Ok(()) } else { Err(Denial::Invalid(format!("the text is empty, or longer than {} KiB", bytes >> 10))) }
}

pub(super) fn say(desk: &Desk, issue: &str, case: &mut Case, text: &str) -> Result<Event, Denial> {
    check_text(text, COMMENT_BYTES)?;
    case.comment(text);
    Ok(desk.event(issue, COMMENT, json!({"body": text})))
}

fn as_comment(desk: &Desk, said: &Event) -> Value {
    json!({
        "id": said.id, "issueId": desk.id(&said.entity), "body": said.details["body"], "createdAt": said.created_at,
        "authorAgentId": (said.actor_type == "agent").then(|| desk.id(&said.actor)),
        "authorUserId": (said.actor_type == "user").then_some(&said.actor),
        "question": said.action == QUESTION,
    })
}

/// Newest first.
pub(super) async fn comments(State(gateway): State<Arc<Gateway>>, Path(id): Path<String>, headers: HeaderMap) -> Reply {
    let (desk, name) = Desk::at(gateway, &headers, &id, Right::ReadIssues).await?;
    desk.issue(&name).await?;
    let thread = desk.tenant.events(Some((&name, &[COMMENT, QUESTION])), COMMENTS).await?;
    ok(thread.iter().map(|said| as_comment(&desk, said)).collect())
}

#[derive(Deserialize)]
struct Comment {
    body: String,
    reopen: Option<bool>,
}

pub(super) async fn comment(
    State(gateway): State<Arc<Gateway>>,
    Path(id): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Reply {
    let (desk, name) = Desk::at(gateway, &headers, &id, Right::EditIssues).await?;
    let Comment { body, reopen } = parse(body).await?;
    let edit = desk.edit(&name, |case| {
        let (phase, by_person) = (case.progress.phase, desk.run.is_none());
        let reopens = is_closed(phase) && reopen.unwrap_or(by_person && case.spec.cancelled != Some(true));
        if reopens || (by_person && phase == IssuePhase::Blocked) {
            case.move_to(IssuePhase::Todo)?;
        }
        Ok(vec![say(&desk, &name, case, &body)?])
    });
    created(as_comment(&desk, &edit.await?.1[0]))
}

#[derive(Deserialize)]
struct Interaction {
    kind: String,
    payload: Value,
}

/// Both kinds are answered by a person's comment.
pub(super) async fn ask(
    State(gateway): State<Arc<Gateway>>,
    Path(id): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Reply {
    let (desk, name) = Desk::at(gateway, &headers, &id, Right::EditIssues).await?;
    desk.agents_run()?;
    let Interaction { kind, payload } = parse(body).await?;
    if !["ask_user_questions", "request_confirmation"].contains(&kind.as_str()) {
        return Err(refuse(StatusCode::BAD_REQUEST, "kind is ask_user_questions or request_confirmation"));
    }
    let questions = payload["questions"].as_array().into_iter().flatten().chain([&payload]);
    let text = questions.filter_map(|question| question["prompt"].as_str()).collect::<Vec<_>>().join("\n");
    check_text(&text, COMMENT_BYTES)?;
    let (_, events) = desk
        .edit(&name, |case| case.ask_board().map(|()| vec![desk.event(&name, QUESTION, json!({"body": text}))]))
        .await?;
    created(json!({"id": events[0].id, "issueId": desk.id(&name), "kind": kind, "status": "pending"}))
}

async fn latest(desk: &Desk, issue: &str, key: &str) -> Result<Option<Event>, Refusal> {
    Ok(desk
        .tenant
        .events(Some((issue, &[DOCUMENT])), REVISIONS)
        .await?
        .into_iter()
        .find(|revision| revision.details["key"] == key))
}

fn as_document(revision: &Event) -> Reply {
    let mut document = revision.details.clone();
    (document["format"], document["latestRevisionId"]) = (json!("markdown"), json!(revision.id));
    ok(document)
}

pub(super) async fn document(
    State(gateway): State<Arc<Gateway>>,
    Path((id, key)): Path<(String, String)>,
    headers: HeaderMap,
) -> Reply {
    let (desk, name) = Desk::at(gateway, &headers, &id, Right::ReadIssues).await?;
    desk.issue(&name).await?;
    as_document(&latest(&desk, &name, &key).await?.ok_or_else(|| missing("document"))?)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    title: Option<String>,
    body: String,
    base_revision_id: Option<uuid::Uuid>,
}

pub(super) async fn put_document(
    State(gateway): State<Arc<Gateway>>,
    Path((id, key)): Path<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Reply {
    let (desk, name) = Desk::at(gateway, &headers, &id, Right::EditIssues).await?;
    let Document { title, body, base_revision_id } = parse(body).await?;
    check_text(&body, DOCUMENT_BYTES)?;
    if key.len() > 64 || title.as_ref().is_some_and(|title| title.len() > 1024) {
        return Err(refuse(StatusCode::BAD_REQUEST, "a key is at most 64 bytes, and a title 1024"));
    }
    loop {
        // In this order, a revision that comes between the two reads fails the save.
        let row = desk.issue(&name).await?;
        if latest(&desk, &name, &key).await?.map(|revision| revision.id) != base_revision_id {
            return Err(Denial::Conflict("baseRevisionId is not the latest revision; read the document again").into());
        }
        let revise = |case: &mut Case| {
            case.progress.made_headway();
            Ok(vec![desk.event(&name, DOCUMENT, json!({"key": key, "title": title, "body": body}))])
        };
        if let Some((_, events)) = desk.try_edit(row, revise).await? {
            return as_document(&events[0]);
        }
    }
}
