//! Agents, their runs, and the log.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Json,
    extract::{Path, Query, State, rejection::QueryRejection},
    http::{HeaderMap, StatusCode},
};
use cadre_crds::{AgentState, IssuePhase};
use cadre_rules::issues::{Denial, is_closed};
use cadre_store::{CADRE, Event, RunSummary, Which};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Reply, desk::Desk, missing, ok, refuse};
use crate::{
    Gateway,
    auth::Right,
    bus::{AgentId, News},
    error::ApiError,
};

/// Agents below this depth are listed as roots of their own, so that any JSON reader takes the tree.
const ORG_DEPTH: usize = 50;

fn describe(desk: &Desk, name: &str) -> Option<Value> {
    let agent = desk.gateway.cluster.directory.agents.get(&desk.namespace, name)?;
    let (spec, phase) = (&agent.spec, agent.status.as_ref().and_then(|status| status.phase));
    Some(json!({
        "id": desk.id(name), "companyId": desk.namespace, "name": name, "urlKey": name, "role": spec.role, "title": spec.title,
        "reportsTo": spec.reports_to.as_deref().map(|manager| desk.id(manager)), "capabilities": spec.capabilities, "status": phase,
    }))
}

pub(super) async fn get(State(gateway): State<Arc<Gateway>>, Path(id): Path<String>, headers: HeaderMap) -> Reply {
    let (desk, name) = Desk::at(gateway, &headers, &id, Right::List).await?;
    let name = if id == "me" { &desk.caller } else { &name };
    let mut agent = describe(&desk, name).ok_or_else(|| missing("agent"))?;
    agent["chainOfCommand"] = desk
        .view
        .org
        .chain_of_command(name)
        .iter()
        .take(ORG_DEPTH)
        .filter_map(|above| describe(&desk, above))
        .collect();
    ok(agent)
}

/// An agent whose place in the tree is not sound is a root.
pub(super) async fn org(State(gateway): State<Arc<Gateway>>, Path(company): Path<String>, headers: HeaderMap) -> Reply {
    let desk = Desk::open(gateway, &headers, Some(&company), Right::List).await?;
    let living = desk.view.agents.iter().filter(|(_, agent)| agent.spec.state != Some(AgentState::Terminated));
    let mut deepest_first: Vec<_> = living
        .map(|(name, agent)| (desk.view.org.chain_of_command(name).len(), name, &agent.spec.reports_to))
        .collect();
    deepest_first.sort_by_key(|(depth, ..)| std::cmp::Reverse(*depth));
    let mut reports: HashMap<Option<&String>, Vec<Value>> = HashMap::new();
    for (depth, name, manager) in deepest_first {
        let mut node = describe(&desk, name).unwrap_or_default();
        node["reports"] = reports.remove(&Some(name)).unwrap_or_default().into();
        reports.entry(manager.as_ref().filter(|_| depth % ORG_DEPTH > 0)).or_default().push(node);
    }
    ok(reports.remove(&None).unwrap_or_default().into())
}

/// Wakes it for its most urgent open Issue. With none, there is nothing to wake it for.
pub(super) async fn wake(State(gateway): State<Arc<Gateway>>, Path(id): Path<String>, headers: HeaderMap) -> Reply {
    let (desk, name) = Desk::at(gateway, &headers, &id, Right::EditIssues).await?;
    if desk.run.is_some() {
        return Err(Denial::Forbidden("an agent wakes another with a comment").into());
    }
    desk.view.agents.get(&name).ok_or_else(|| missing("agent"))?;
    if let Some(why) = desk.view.absence(Some(&name)) {
        return Err(refuse(StatusCode::CONFLICT, why));
    }
    let rows = desk.tenant.issues(Which::Listed(&[])).await?;
    let open = rows.iter().filter(|row| {
        row.progress.assignee.as_ref() == Some(&name)
            && !is_closed(row.progress.phase)
            && row.progress.phase != IssuePhase::Backlog
    });
    let Some(row) = open.min_by_key(|row| (row.spec.priority.unwrap_or_default(), row.seen.created_at)) else {
        return Ok((StatusCode::ACCEPTED, Json(json!({"status": "skipped"}))));
    };
    let edit = desk.edit(&row.name, |case| {
        case.progress.heard_of_a_decision();
        case.progress.wake(&name, "on_demand");
        Ok(vec![desk.event(&row.name, "issue.woken", json!({"agent": name}))])
    });
    edit.await?;
    Ok((StatusCode::ACCEPTED, Json(json!({"status": "queued", "issueId": desk.id(&row.name)}))))
}

fn describe_run(desk: &Desk, run: &RunSummary) -> Value {
    let status = match (run.ended_at, run.failure.as_deref()) {
        (None, _) => "running",
        (_, None) => "succeeded",
        (_, Some("Cancelled")) => "cancelled",
        (_, Some("Interrupted")) => "interrupted",
        (_, Some("DeadlineExceeded")) => "timed_out",
        _ => "failed",
    };
    json!({
        "id": desk.id(&run.id.to_string()), "agentId": desk.id(&run.agent), "status": status, "errorCode": run.failure,
        "invocationSource": if run.sender == CADRE { "automation" } else { "on_demand" },
        "issueId": run.issue.as_deref().map(|issue| desk.id(issue)), "startedAt": run.started_at, "finishedAt": run.ended_at,
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Filter {
    agent_id: Option<String>,
}

pub(super) async fn runs(
    State(gateway): State<Arc<Gateway>>,
    Path(company): Path<String>,
    headers: HeaderMap,
    filter: Result<Query<Filter>, QueryRejection>,
) -> Reply {
    let desk = Desk::open(gateway, &headers, Some(&company), Right::List).await?;
    let agent = filter.map_err(ApiError::invalid)?.0.agent_id.map(|id| desk.name(&id).replace(char::is_control, " "));
    let mut runs = desk.tenant.runs(agent.as_deref(), None).await?;
    runs.retain(|run| desk.run.is_none() || desk.view.is_under(&run.agent, &desk.caller));
    ok(runs.iter().map(|run| describe_run(&desk, run)).collect())
}

pub(super) async fn cancel(State(gateway): State<Arc<Gateway>>, Path(id): Path<String>, headers: HeaderMap) -> Reply {
    let (desk, name) = Desk::at(gateway, &headers, &id, Right::EditAgents).await?;
    if desk.run.is_some() {
        return Err(Denial::Forbidden("only the board cancels runs").into());
    }
    let run =
        desk.tenant.runs(None, Some(name.parse().unwrap_or_default())).await?.pop().ok_or_else(|| missing("run"))?;
    if run.ended_at.is_none() {
        // Else the Issue would be due again at once.
        if let Some(issue) = run.issue.as_deref().filter(|_| run.sender == CADRE) {
            desk.edit(issue, |case| {
                case.stop();
                Ok(Vec::new())
            })
            .await?;
        }
        desk.tenant
            .log(&[Event { entity_type: "run".into(), ..desk.event(&name, "run.cancelled", json!({})) }])
            .await?;
        desk.gateway
            .bus
            .publish(News::Cancel(AgentId { namespace: desk.namespace.clone(), name: run.agent.clone() }, run.id));
    }
    ok(describe_run(&desk, &run))
}

pub(super) async fn activity(
    State(gateway): State<Arc<Gateway>>,
    Path(company): Path<String>,
    headers: HeaderMap,
) -> Reply {
    let desk = Desk::open(gateway, &headers, Some(&company), Right::ReadIssues).await?;
    if desk.run.is_some() {
        return Err(Denial::Forbidden("only the board reads the log").into());
    }
    let describe = |event: &Event| {
        let agent = (event.actor_type == "agent").then(|| desk.id(&event.actor));
        json!({
            "id": event.id, "actorType": event.actor_type, "actorId": agent.as_ref().unwrap_or(&event.actor), "agentId": agent,
            "action": event.action, "entityType": event.entity_type, "entityId": desk.id(&event.entity),
            "runId": event.run.map(|run| desk.id(&run.to_string())), "details": event.details, "createdAt": event.created_at,
        })
    };
    ok(desk.tenant.events(None, 200).await?.iter().map(describe).collect())
}
