//! Reading Issues.

mod change;
mod file;

use cadre_crds::{IssuePhase, Priority};
use cadre_rules::{
    budget::Amount,
    issues::{halts, is_closed, published_phase},
};
use cadre_store::{IssueFilter, IssueRow};
pub(super) use change::{check_out, release, update};
use chrono::{DateTime, Utc};
pub(super) use file::{check_references, create};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    Nothing, Reply,
    company::{self, Goal, Project},
    desk::Desk,
    thread::{self, Comment},
};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "IssueSummary")]
pub(super) struct Summary {
    id: String,
    identifier: String,
    company_id: String,
    title: String,
    status: IssuePhase,
    priority: Priority,
    assignee_agent_id: Option<String>,
    created_by_agent_id: Option<String>,
    parent_id: Option<String>,
    project_id: Option<String>,
    goal_id: Option<String>,
    request_depth: usize,
    checkout_run_id: Option<String>,
    execution_run_id: Option<String>,
    active_run: Option<ActiveRun>,
    dependency_ready: bool,
    unresolved_blocker_count: usize,
    unresolved_blocker_issue_ids: Vec<String>,
    /// Why it waits for a person: `Question`, `Blocked`, `Review`, `NoProgress`, `HopLimit`, or a failed run's code.
    halt: Option<String>,
    spent_cents: i64,
    created_at: DateTime<Utc>,
    updated_at: DateTime<Utc>,
    started_at: Option<DateTime<Utc>>,
    completed_at: Option<DateTime<Utc>>,
    cancelled_at: Option<DateTime<Utc>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ActiveRun {
    id: Uuid,
    agent_id: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "IssueLink")]
struct Link {
    id: String,
    identifier: String,
    title: Option<String>,
    status: Option<IssuePhase>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Issue")]
pub(super) struct IssueResponse {
    #[serde(flatten)]
    summary: Summary,
    description: Option<String>,
    /// Why it cannot go on by itself, if it is open.
    hindrance: Option<Hindrance>,
    ancestors: Vec<Link>,
    children: Vec<Link>,
    blocked_by: Vec<Link>,
    blocks: Vec<Link>,
    project: Option<Project>,
    goal: Option<Goal>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "IssueHindrance")]
struct Hindrance {
    /// As in the Issue's condition `Workable`.
    reason: String,
    message: String,
}

fn hindrance(desk: &Desk, row: &IssueRow) -> Option<Hindrance> {
    let view = &desk.view;
    if let Some(reason) = row.progress.halt_reason() {
        return Some(Hindrance {
            reason: reason.into(),
            message: halts::explain(reason, &row.name),
        });
    }
    let why = view.hindrance(&row.name, |name| {
        published_phase(view.issues.all.get(name)?)
    });
    let why = why
        .or_else(|| view.absence(row.progress.assignee.as_deref()))
        .filter(|_| !is_closed(row.progress.phase))?;
    Some(Hindrance {
        reason: <&str>::from(&why).into(),
        message: why.to_string(),
    })
}

fn link(desk: &Desk, name: &str) -> Link {
    let other = desk.view.issues.all.get(name);
    let title = other.map(|issue| issue.spec.title.clone());
    let status = other.and_then(|issue| published_phase(issue));
    Link {
        id: desk.id(name),
        identifier: name.into(),
        title,
        status,
    }
}

fn blockers(row: &IssueRow) -> impl Iterator<Item = &String> {
    let in_spec = || row.spec.blocked_by.iter().flatten();
    in_spec().chain(
        row.progress
            .waits_for
            .iter()
            .filter(move |name| !in_spec().any(|other| other == *name)),
    )
}

fn ancestors(desk: &Desk, row: &IssueRow) -> Vec<Link> {
    desk.view
        .issues
        .lineage(&row.name)
        .skip(1)
        .map(|above| link(desk, &above.name_any()))
        .collect()
}

pub(super) fn summary(desk: &Desk, row: &IssueRow) -> Summary {
    let IssueRow {
        name,
        spec,
        progress,
        seen,
        ..
    } = row;
    let issues = &desk.view.issues;
    let unresolved = blockers(row)
        .map(|name| link(desk, name))
        .filter(|blocker| blocker.status != Some(IssuePhase::Done));
    let unresolved = Vec::from_iter(unresolved.map(|blocker| blocker.id));
    let closed_as = |phase| {
        seen.closed_at
            .or(Some(seen.updated_at))
            .filter(|_| progress.phase == phase)
    };
    Summary {
        id: desk.id(name),
        identifier: name.clone(),
        company_id: desk.namespace.clone(),
        title: spec.title.clone(),
        status: progress.phase,
        priority: spec.priority.unwrap_or_default(),
        assignee_agent_id: desk.id_of(progress.assignee.as_ref()),
        created_by_agent_id: desk.id_of(row.filed_by.as_ref()),
        parent_id: desk.id_of(spec.parent.as_ref()),
        project_id: desk.id_of(issues.project(name).or(spec.project.as_deref())),
        goal_id: desk.id_of(desk.view.goal_of(name).map(|goal| &goal.name)),
        request_depth: issues.lineage(name).skip(1).count(),
        checkout_run_id: progress.holder.clone(),
        execution_run_id: progress.holder.clone(),
        active_run: seen.live_run.map(|id| ActiveRun {
            id,
            agent_id: desk.id(&progress.turn.agent),
        }),
        dependency_ready: unresolved.is_empty(),
        unresolved_blocker_count: unresolved.len(),
        unresolved_blocker_issue_ids: unresolved,
        halt: progress.halt_reason().map(Into::into),
        spent_cents: Amount {
            nanos: seen.nanos,
            tokens: 0,
        }
        .cents(),
        created_at: seen.created_at,
        updated_at: seen.updated_at,
        started_at: seen.started_at,
        completed_at: closed_as(IssuePhase::Done),
        cancelled_at: closed_as(IssuePhase::Cancelled),
    }
}

fn describe(desk: &Desk, row: &IssueRow) -> IssueResponse {
    let issues = &desk.view.issues;
    let blocks = issues.all.iter().filter(|(_, other)| {
        other
            .spec
            .blocked_by
            .iter()
            .flatten()
            .any(|name| *name == row.name)
    });
    IssueResponse {
        summary: summary(desk, row),
        description: row.spec.description.clone(),
        hindrance: hindrance(desk, row),
        ancestors: ancestors(desk, row),
        children: issues
            .children(&row.name)
            .iter()
            .map(|name| link(desk, name))
            .collect(),
        blocked_by: blockers(row).map(|name| link(desk, name)).collect(),
        blocks: blocks.map(|(name, _)| link(desk, name)).collect(),
        project: issues
            .project(&row.name)
            .and_then(|name| company::project(desk, name)),
        goal: desk
            .view
            .goal_of(&row.name)
            .map(|goal| Goal::of(desk, goal)),
    }
}

pub(super) async fn get(desk: Desk, _: Nothing) -> Reply<IssueResponse> {
    Ok(describe(&desk, &desk.readable_issue().await?))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Filter {
    assignee_agent_id: Option<String>,
    /// A comma-separated list.
    status: Option<String>,
    project_id: Option<String>,
    parent_id: Option<String>,
    /// Text in the name, title or description.
    q: Option<String>,
}

/// Those that the caller may see, most urgent first.
pub(super) async fn recent(desk: &Desk) -> Reply<Vec<IssueRow>> {
    let mut rows = desk.tenant.issues(IssueFilter::Recent).await?;
    rows.retain_mut(|row| {
        (row.listed || is_closed(row.progress.phase)) && desk.issue_edit(row).is_visible()
    });
    rows.sort_by_key(|row| row.spec.priority.unwrap_or_default());
    Ok(rows)
}

pub(super) async fn list(desk: Desk, filter: Filter) -> Reply<Vec<Summary>> {
    let words = filter.q.as_deref().unwrap_or_default().to_lowercase();
    let says = |row: &&IssueRow| {
        [&row.name, &row.spec.title]
            .into_iter()
            .chain(&row.spec.description)
            .any(|text| text.to_lowercase().contains(&words))
    };
    let is = |field: &Option<String>, wanted: &Option<String>| {
        wanted.is_none() || *field == desk.id_of(desk.name_in(wanted.clone()))
    };
    let wanted = |issue: &Summary| {
        is(&issue.assignee_agent_id, &filter.assignee_agent_id)
            && is(&issue.project_id, &filter.project_id)
            && is(&issue.parent_id, &filter.parent_id)
            && filter.status.as_ref().is_none_or(|list| {
                list.split(',')
                    .any(|status| serde_json::json!(issue.status) == status.trim())
            })
    };
    Ok(recent(&desk)
        .await?
        .iter()
        .filter(says)
        .map(|row| summary(&desk, row))
        .filter(wanted)
        .collect())
}

pub(super) async fn inbox(desk: Desk, _: Nothing) -> Reply<Vec<Summary>> {
    let assignee_agent_id = Some(desk.caller.clone());
    let status = Some("todo,in_progress,blocked".into());
    list(
        desk,
        Filter {
            assignee_agent_id,
            status,
            ..Filter::default()
        },
    )
    .await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Woken {
    wake_comment_id: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct HeartbeatContext {
    issue: IssueResponse,
    ancestors: Vec<Link>,
    project: Option<Project>,
    goal: Option<Goal>,
    wake_comment: Option<Comment>,
    /// Always empty: an Issue has documents, and no files.
    attachments: [String; 0],
    comment_cursor: CommentCursor,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct CommentCursor {
    total_comments: usize,
    latest_comment_id: Option<Uuid>,
    latest_comment_at: Option<DateTime<Utc>>,
}

pub(super) async fn context(
    desk: Desk,
    Woken { wake_comment_id }: Woken,
) -> Reply<HeartbeatContext> {
    let row = desk.readable_issue().await?;
    let thread = thread::read(&desk).await?;
    let issue = describe(&desk, &row);
    let wanted = wake_comment_id.and_then(|id| id.parse().ok());
    let (latest_comment_id, latest_comment_at) = thread
        .first()
        .map(|said| (said.id, said.created_at))
        .unzip();
    Ok(HeartbeatContext {
        ancestors: ancestors(&desk, &row),
        project: issue.project.clone(),
        goal: issue.goal.clone(),
        wake_comment: thread
            .iter()
            .find(|said| Some(said.id) == wanted)
            .map(|said| Comment::of(&desk, said)),
        attachments: [],
        comment_cursor: CommentCursor {
            total_comments: thread.len(),
            latest_comment_id,
            latest_comment_at,
        },
        issue,
    })
}
