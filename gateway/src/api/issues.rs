//! Reading, filing and moving Issues.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::{Path, Query, State, rejection::QueryRejection},
    http::{HeaderMap, StatusCode},
};
use cadre_crds::{FILED_BY_LABEL, Issue, IssuePhase, IssueSpec, Priority};
use cadre_rules::{
    budget::Amount,
    issues::{Denial, Hindrance, filed_by, is_closed},
};
use cadre_store::{IssueRow, Which};
use kube::{Api, ResourceExt, api::PostParams};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Reply, created, desk::Desk, ok, parse, refuse, thread};
use crate::{Gateway, auth::Right, error::ApiError, work};

/// How many Issues that agents filed a company may have as resources, open or lately closed.
const FILED: usize = 500;

fn summary(desk: &Desk, row: &IssueRow) -> Value {
    let (IssueRow { name, spec, progress, seen, .. }, id) = (row, |name: Option<&str>| name.map(|name| desk.id(name)));
    json!({
        "id": desk.id(name), "identifier": name, "companyId": desk.namespace, "title": spec.title,
        "status": progress.phase, "priority": spec.priority.unwrap_or_default(),
        "assigneeAgentId": id(progress.assignee.as_deref()), "createdByAgentId": id(row.filed_by.as_deref()),
        "parentId": id(spec.parent.as_deref()), "projectId": id(desk.view.issues.project(name).or(spec.project.as_deref())),
        "goalId": id(desk.view.goal_of(name).map(|goal| goal.name.as_str())),
        "checkoutRunId": progress.holder, "executionRunId": progress.holder, "halt": progress.halt,
        "spentCents": Amount { nanos: seen.nanos, tokens: 0 }.cents(), "createdAt": seen.created_at, "updatedAt": seen.updated_at,
    })
}

fn whole(desk: &Desk, row: &IssueRow) -> Reply {
    let (mut issue, issues) = (summary(desk, row), &desk.view.issues);
    let brief = |name: &String| {
        let other = issues.all.get(name);
        json!({"id": desk.id(name), "title": other.map(|issue| &issue.spec.title), "status": other.and_then(|issue| cadre_rules::issues::published_phase(issue))})
    };
    let blocks =
        issues.all.iter().filter(|(_, other)| other.spec.blocked_by.iter().flatten().any(|name| *name == row.name));
    issue["description"] = json!(row.spec.description);
    issue["ancestors"] = issues.lineage(&row.name).skip(1).map(|above| brief(&above.name_any())).collect();
    issue["children"] = issues.children(&row.name).iter().map(brief).collect();
    issue["blockedBy"] = row.spec.blocked_by.iter().flatten().map(brief).collect();
    issue["blocks"] = blocks.map(|(name, _)| brief(name)).collect();
    issue["goal"] = json!(desk.view.goal_of(&row.name));
    ok(issue)
}

pub(super) async fn get(State(gateway): State<Arc<Gateway>>, Path(id): Path<String>, headers: HeaderMap) -> Reply {
    let (desk, name) = Desk::at(gateway, &headers, &id, Right::ReadIssues).await?;
    whole(&desk, &desk.issue(&name).await?)
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Filter {
    assignee_agent_id: Option<String>,
    status: Option<String>,
    project_id: Option<String>,
    q: Option<String>,
}

async fn matching(desk: &Desk, filter: &Filter) -> Reply {
    let mut rows = desk.tenant.issues(Which::Recent).await?;
    rows.retain_mut(|row| (row.listed || is_closed(row.progress.phase)) && desk.case(row).is_visible());
    rows.sort_by_key(|row| row.spec.priority.unwrap_or_default());
    let is = |field: &Value, wanted: &Option<String>| wanted.as_ref().is_none_or(|id| *field == desk.id(desk.name(id)));
    let wanted = |issue: &Value| {
        let title = issue["title"].as_str().unwrap_or_default().to_lowercase();
        is(&issue["assigneeAgentId"], &filter.assignee_agent_id)
            && is(&issue["projectId"], &filter.project_id)
            && filter.status.as_ref().is_none_or(|list| list.split(',').any(|status| issue["status"] == status.trim()))
            && filter.q.as_ref().is_none_or(|words| title.contains(&words.to_lowercase()))
    };
    ok(rows.iter().map(|row| summary(desk, row)).filter(wanted).collect())
}

pub(super) async fn list(
    State(gateway): State<Arc<Gateway>>,
    Path(company): Path<String>,
    headers: HeaderMap,
    filter: Result<Query<Filter>, QueryRejection>,
) -> Reply {
    let desk = Desk::open(gateway, &headers, Some(&company), Right::ReadIssues).await?;
    matching(&desk, &filter.map_err(ApiError::invalid)?.0).await
}

pub(super) async fn inbox(State(gateway): State<Arc<Gateway>>, headers: HeaderMap) -> Reply {
    let desk = Desk::open(gateway, &headers, None, Right::ReadIssues).await?;
    let (assignee_agent_id, status) = (Some(desk.caller.clone()), Some("todo,in_progress,blocked".into()));
    matching(&desk, &Filter { assignee_agent_id, status, ..Filter::default() }).await
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct New {
    title: String,
    description: Option<String>,
    priority: Option<Priority>,
    assignee_agent_id: Option<String>,
    reviewer_agent_id: Option<String>,
    parent_id: Option<String>,
    project_id: Option<String>,
    blocked_by_issue_ids: Option<Vec<String>>,
}

/// The start of a generated name.
pub(super) fn slug(title: &str) -> String {
    let words = title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.take(5).map(|word| format!("{:.10}-", word.to_lowercase())).collect()
}

pub(super) async fn create(
    State(gateway): State<Arc<Gateway>>,
    Path(company): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Reply {
    let desk = Desk::open(gateway, &headers, Some(&company), Right::EditIssues).await?;
    let (run, view, new) = (desk.agents_run()?, &desk.view, parse::<New>(body).await?);
    let name = |id: Option<String>| id.map(|id| desk.name(&id).to_owned());
    let mut spec = IssueSpec::default();
    (spec.title, spec.description, spec.priority) = (new.title, new.description, new.priority);
    (spec.assignee, spec.reviewer, spec.parent) =
        (name(new.assignee_agent_id), name(new.reviewer_agent_id), name(new.parent_id));
    // Delegating is no way out of a project's Budget.
    spec.project = run.booking.project.clone().or(name(new.project_id));
    spec.blocked_by = new.blocked_by_issue_ids.map(|ids| ids.iter().map(|id| desk.name(id).to_owned()).collect());

    let absent = [&spec.assignee, &spec.reviewer]
        .into_iter()
        .filter_map(|agent| view.absence(agent.as_deref()))
        .find(|why| matches!(why, Hindrance::AgentNotFound(_)));
    let no_project = spec.project.clone().filter(|project| !view.has_project(project)).map(Hindrance::ProjectNotFound);
    if let Some(why) = absent.or(no_project) {
        return Err(Denial::Invalid(why.to_string()).into());
    }
    let in_line = |reviewer: &String| view.is_under(reviewer, &desk.caller) || view.is_under(&desk.caller, reviewer);
    if !spec.assignee.iter().all(|agent| view.is_under(agent, &desk.caller)) || !spec.reviewer.iter().all(in_line) {
        return Err(Denial::Forbidden("you may file work for yourself and those below you, with a reviewer in your line; for others, ask your manager").into());
    }
    for other in spec.parent.iter().chain(spec.blocked_by.iter().flatten().take(64)) {
        desk.issue(other).await?;
    }
    let above: Vec<_> =
        spec.parent.iter().flat_map(|parent| view.issues.lineage(parent)).map(|issue| issue.name_any()).collect();
    if spec.blocked_by.iter().flatten().any(|blocker| above.contains(blocker)) {
        return Err(Denial::Invalid("a part cannot wait for what it is part of".into()).into());
    }
    if view.issues.all.values().filter(|issue| filed_by(issue).is_some()).count() >= FILED {
        return Err(refuse(
            StatusCode::TOO_MANY_REQUESTS,
            format!("agents have filed {FILED} issues, open or closed in the last day; finish some first"),
        ));
    }

    let mut issue = Issue::new("", spec);
    (issue.metadata.name, issue.metadata.generate_name) =
        (None, Some(Some(slug(&issue.spec.title)).filter(|slug| !slug.is_empty()).unwrap_or("issue-".into())));
    issue.labels_mut().insert(FILED_BY_LABEL.into(), desk.caller.clone());
    issue.annotations_mut().insert(work::HOPS_ANNOTATION.into(), run.hops.to_string());
    let cluster = &desk.gateway.cluster;
    let issue = Api::<Issue>::namespaced(cluster.client.clone(), &desk.namespace)
        .create(&PostParams::default(), &issue)
        .await?;
    let mut row = IssueRow::default();
    work::follow(&mut row, &issue);
    desk.tenant.log(&[desk.event(&row.name, "issue.filed", json!({"title": row.spec.title}))]).await?;
    // The agent's next call may name it.
    for _ in (0..200).take_while(|_| cluster.directory.issues.get(&desk.namespace, &row.name).is_none()) {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    (row.seen.created_at, row.seen.updated_at) = (chrono::Utc::now(), chrono::Utc::now());
    created(summary(&desk, &row))
}

/// A spec's own fields are not among these: Cadre edits no spec for an agent.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Update {
    status: Option<IssuePhase>,
    assignee_agent_id: Option<String>,
    comment: Option<String>,
}

pub(super) async fn update(
    State(gateway): State<Arc<Gateway>>,
    Path(id): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Reply {
    let (desk, name) = Desk::at(gateway, &headers, &id, Right::EditIssues).await?;
    let Update { status, assignee_agent_id, comment } = parse(body).await?;
    let assignee = assignee_agent_id.as_deref().map(|id| desk.name(id));
    let edit = desk.edit(&name, |case| {
        let before = (case.progress.phase, case.progress.assignee.clone());
        status.map_or(Ok(()), |status| case.move_to(status))?;
        assignee.map_or(Ok(()), |agent| case.hand_to(agent))?;
        let now = json!({"status": case.progress.phase, "assignee": case.progress.assignee});
        let moved = (before != (case.progress.phase, case.progress.assignee.clone()))
            .then(|| desk.event(&name, "issue.updated", now));
        let said =
            comment.as_deref().filter(|text| !text.trim().is_empty()).map(|text| thread::say(&desk, &name, case, text));
        Ok(moved.into_iter().chain(said.transpose()?).collect())
    });
    whole(&desk, &edit.await?.0)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Checkout {
    agent_id: String,
    expected_statuses: Vec<IssuePhase>,
}

pub(super) async fn check_out(
    State(gateway): State<Arc<Gateway>>,
    Path(id): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Reply {
    let (desk, name) = Desk::at(gateway, &headers, &id, Right::EditIssues).await?;
    let Checkout { agent_id, expected_statuses } = parse(body).await?;
    if desk.name(&agent_id) != desk.caller {
        return Err(Denial::Forbidden("an agent checks an issue out only for itself").into());
    }
    // An issue that has just gone to someone outside the caller's line is a conflict all the same.
    let exists = desk.view.issues.all.contains_key(&name);
    let edit = desk.edit(&name, |case| {
        case.check_out(&expected_statuses).map(|()| vec![desk.event(&name, "issue.checked_out", json!({}))])
    });
    match edit.await {
        Err(refusal) if exists && refusal.0.status == StatusCode::NOT_FOUND => {
            Err(Denial::Conflict("another agent has this issue; do not try again").into())
        }
        edited => whole(&desk, &edited?.0),
    }
}

pub(super) async fn release(State(gateway): State<Arc<Gateway>>, Path(id): Path<String>, headers: HeaderMap) -> Reply {
    let (desk, name) = Desk::at(gateway, &headers, &id, Right::EditIssues).await?;
    whole(
        &desk,
        &desk
            .edit(&name, |case| case.release().map(|()| vec![desk.event(&name, "issue.released", json!({}))]))
            .await?
            .0,
    )
}
