//! Interactions are questions to the board. Each is an entry of its Issue's thread, and a person's
//! next word settles it.

use cadre_core::error::{ServiceError, ServiceResult};
use cadre_rules::issues::Denial;
use cadre_store::LogEntry;
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::thread::{self, check_text};
use crate::{
    caller::Caller,
    permissions,
    work::{COMMENT_BYTES, QUESTION},
};

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "InteractionKind")]
pub enum Kind {
    #[default]
    AskUserQuestions,
    RequestConfirmation,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Interaction {
    id: Uuid,
    issue_id: String,
    kind: Kind,
    /// This is `pending`, `accepted`, `rejected` or `answered`.
    status: String,
    payload: Value,
    idempotency_key: Option<String>,
    /// This has the `answers` or `reason` that were given, and the `comment` that the agent reads.
    result: Option<Value>,
    created_at: DateTime<Utc>,
}

/// Returns the interactions oldest first, out of a thread that has the newest first.
fn all(caller: &Caller, thread: &[LogEntry]) -> Vec<Interaction> {
    let describe = |(place, asked): (usize, &LogEntry)| {
        let later = || {
            thread[..place]
                .iter()
                .rev()
                .filter(|said| said.actor_type == "user")
                .map(|said| &said.details)
        };
        let answer = later()
            .find(|said| said["interaction"].is_null() || said["interaction"] == json!(asked.id));
        let status = match answer {
            Some(said) => said["status"].as_str().unwrap_or("answered"),
            None => "pending",
        };
        let payload = match asked.details.get("payload") {
            Some(payload) => payload.clone(),
            None => json!({"prompt": asked.details["body"]}),
        };
        let result = answer.map(|said| {
            json!({
                "answers": said["answers"],
                "reason": said["reason"],
                "comment": said["body"],
            })
        });
        Interaction {
            id: asked.id,
            issue_id: caller.id(&asked.entity),
            kind: Kind::deserialize(&asked.details["kind"]).unwrap_or_default(),
            status: status.into(),
            payload,
            idempotency_key: asked.details["idempotencyKey"].as_str().map(Into::into),
            result,
            created_at: asked.created_at,
        }
    };
    thread
        .iter()
        .enumerate()
        .rev()
        .filter(|(_, said)| said.action == QUESTION)
        .map(describe)
        .collect()
}

async fn find(
    caller: &Caller,
    name: &str,
    wanted: impl Fn(&Interaction) -> bool,
) -> ServiceResult<Option<Interaction>> {
    Ok(all(caller, &thread::read(caller, name).await?)
        .into_iter()
        .find(wanted))
}

pub async fn list(caller: &Caller, name: &str) -> ServiceResult<Vec<Interaction>> {
    caller.check(permissions::READ_ISSUE).await?;
    Ok(all(caller, &thread::read(caller, name).await?))
}

/// Whatever its `continuationPolicy`, the answer wakes the assignee.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NewInteraction {
    pub kind: Kind,
    /// This has a `prompt`, or `questions` that each have one and may have `options` with a
    /// `label`.
    pub payload: Value,
    pub idempotency_key: Option<String>,
}

pub async fn ask(
    caller: &Caller,
    name: &str,
    NewInteraction {
        kind,
        payload,
        idempotency_key,
    }: NewInteraction,
) -> ServiceResult<Interaction> {
    caller.check(permissions::ASK_BOARD).await?;
    if let Some(earlier) = find(caller, name, |other| {
        idempotency_key.is_some() && other.idempotency_key == idempotency_key
    })
    .await?
    {
        return Ok(earlier);
    }
    let items_of = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let mut lines = Vec::new();
    for question in items_of(&payload["questions"]).iter().chain([&payload]) {
        lines.extend(
            ["prompt", "detailsMarkdown"]
                .iter()
                .filter_map(|field| question[field].as_str())
                .map(String::from),
        );
        lines.extend(
            items_of(&question["options"])
                .iter()
                .filter_map(|option| Some(format!("- {}", option["label"].as_str()?))),
        );
    }
    let details = json!({
        "body": lines.join("\n"),
        "kind": kind,
        "payload": payload,
        "idempotencyKey": idempotency_key,
    });
    check_text(&lines.join("\n"), COMMENT_BYTES)?;
    check_text(&details.to_string(), 4 * COMMENT_BYTES)?;
    let edit = caller.edit(name, |issue_edit| {
        issue_edit
            .ask_board()
            .map(|()| vec![caller.event(name, QUESTION, details.clone())])
    });
    all(caller, &edit.await?.1)
        .pop()
        .ok_or_else(|| ServiceError::missing("interaction"))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    answers: Option<Value>,
    reason: Option<String>,
    summary_markdown: Option<String>,
}

pub async fn settle(
    caller: &Caller,
    name: &str,
    key: &str,
    answer: Answer,
    status: &str,
) -> ServiceResult<Interaction> {
    caller.check(permissions::DIRECT_ISSUES).await?;
    let has_key = |other: &Interaction| key.parse() == Ok(other.id);
    let asked = find(caller, name, has_key)
        .await?
        .ok_or_else(|| ServiceError::missing("interaction"))?;
    if asked.status != "pending" {
        return Err(Denial::Conflict("it has been settled already").into());
    }
    let mut lines = vec![format!("The question is {status}.")];
    lines.extend(answer.reason.clone());
    lines.extend(answer.summary_markdown);
    lines.extend(answer.answers.as_ref().map(Value::to_string));
    let text = lines.join("\n");
    let edit = caller.edit(name, |issue_edit| {
        let said = thread::say(caller, name, issue_edit, &text)?;
        let details = json!({
            "body": text,
            "interaction": asked.id,
            "status": status,
            "answers": answer.answers,
            "reason": answer.reason,
        });
        Ok(vec![LogEntry { details, ..said }])
    });
    edit.await?;
    find(caller, name, has_key)
        .await?
        .ok_or_else(|| ServiceError::missing("interaction"))
}
