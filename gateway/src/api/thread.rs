//! An Issue's comments.

use cadre_crds::IssuePhase;
use cadre_rules::issues::{Denial, IssueEdit, is_closed};
use cadre_store::LogEntry;
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use super::{Nothing, Reply, desk::Desk, missing};
use crate::work::{COMMENT, COMMENT_BYTES, QUESTION, thread_of};

pub(super) const COMMENTS: u16 = 1000;

pub(super) fn check_text(text: &str, bytes: usize) -> Result<(), Denial> {
    let fits = !text.trim().is_empty() && text.len() <= bytes;
    if fits {
        Ok(())
    } else {
        Err(Denial::Invalid(format!(
            "the text is empty, or longer than {} KiB",
            bytes >> 10
        )))
    }
}

pub(super) fn say(desk: &Desk, issue_edit: &mut IssueEdit, text: &str) -> Result<LogEntry, Denial> {
    check_text(text, COMMENT_BYTES)?;
    issue_edit.comment(text);
    Ok(desk.event(&desk.subject, COMMENT, json!({"body": text})))
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Comment {
    id: Uuid,
    #[serde(skip_serializing_if = "Option::is_none")]
    issue_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval_id: Option<String>,
    body: String,
    author_agent_id: Option<String>,
    author_user_id: Option<String>,
    /// Whether it is a question to the board.
    question: bool,
    created_at: DateTime<Utc>,
}

impl Comment {
    pub(super) fn of(desk: &Desk, said: &LogEntry) -> Self {
        let on = |kind: &str| (said.entity_type == kind).then(|| desk.id(&said.entity));
        Self {
            id: said.id,
            issue_id: on("issue"),
            approval_id: on("approval"),
            body: said.details["body"].as_str().unwrap_or_default().into(),
            author_agent_id: (said.actor_type == "agent").then(|| desk.id(&said.actor)),
            author_user_id: (said.actor_type == "user").then(|| said.actor.clone()),
            question: said.action == QUESTION,
            created_at: said.created_at,
        }
    }
}

/// The comments and questions on the path's Issue, newest first.
pub(super) async fn read(desk: &Desk) -> Reply<Vec<LogEntry>> {
    desk.readable_issue().await?;
    Ok(desk
        .tenant
        .events(thread_of(&desk.subject), COMMENTS)
        .await?)
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Order {
    Asc,
    Desc,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Page {
    /// Only those that follow this one, in the order asked for.
    #[serde(alias = "afterCommentId")]
    after: Option<Uuid>,
    /// Left out, `desc`: newest first.
    order: Option<Order>,
    limit: Option<usize>,
}

pub(super) async fn comments(
    desk: Desk,
    Page {
        after,
        order,
        limit,
    }: Page,
) -> Reply<Vec<Comment>> {
    let mut thread = read(&desk).await?;
    if order == Some(Order::Asc) {
        thread.reverse();
    }
    let place = |id| {
        thread
            .iter()
            .position(|said| said.id == id)
            .ok_or_else(|| missing("comment"))
    };
    let first = after.map(place).transpose()?.map_or(0, |place| place + 1);
    Ok(thread[first..]
        .iter()
        .take(limit.unwrap_or(usize::MAX))
        .map(|said| Comment::of(&desk, said))
        .collect())
}

pub(super) async fn one(desk: Desk, _: Nothing) -> Reply<Comment> {
    let said = read(&desk)
        .await?
        .into_iter()
        .find(|said| desk.key.parse() == Ok(said.id));
    Ok(Comment::of(&desk, &said.ok_or_else(|| missing("comment"))?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct New {
    body: String,
    /// True also reopens a closed Issue. A comment alone never does.
    reopen: Option<bool>,
}

pub(super) async fn comment(desk: Desk, New { body, reopen }: New) -> Reply<Comment> {
    let edit = desk.edit(&desk.subject, |issue_edit| {
        if is_closed(issue_edit.progress.phase) && reopen == Some(true) {
            issue_edit.move_to(IssuePhase::Todo)?
        } else {
            issue_edit.answer()?
        }
        Ok(vec![say(&desk, issue_edit, &body)?])
    });
    Ok(Comment::of(&desk, &edit.await?.1[0]))
}
