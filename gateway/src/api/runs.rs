//! Runs, wakes on demand, and the log.

use axum::http::StatusCode;
use cadre_crds::IssuePhase;
use cadre_protocol::{Failure, codes};
use cadre_rules::{issues::is_closed, trust::Origin};
use cadre_store::{About, IssueFilter, LogEntry, RunSummary};
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Nothing, Reply, desk::Desk, missing, refuse};
use crate::bus::{AgentId, Event};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Wakeup {
    payload: Option<WakeFor>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct WakeFor {
    /// Left out, the agent's most urgent open Issue.
    issue_id: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Woken {
    /// `queued`, or `skipped` if the agent has no such Issue.
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    issue_id: Option<String>,
}

pub(super) async fn wake(desk: Desk, Wakeup { payload }: Wakeup) -> Reply<Woken> {
    let name = &desk.subject;
    let wanted = desk.name_in(payload.and_then(|payload| payload.issue_id));
    desk.view.agents.get(name).ok_or_else(|| missing("agent"))?;
    if let Some(why) = desk.view.absence(Some(name)) {
        return Err(refuse(StatusCode::CONFLICT, why));
    }
    let rows = desk.tenant.issues(IssueFilter::Listed(&[])).await?;
    let open = rows.iter().filter(|row| {
        row.progress.assignee.as_ref() == Some(name)
            && !is_closed(row.progress.phase)
            && row.progress.phase != IssuePhase::Backlog
            && wanted.as_ref().is_none_or(|wanted| *wanted == row.name)
    });
    let Some(row) =
        open.min_by_key(|row| (row.spec.priority.unwrap_or_default(), row.seen.created_at))
    else {
        return Ok(Woken {
            status: "skipped",
            issue_id: None,
        });
    };
    let edit = desk.edit(&row.name, |issue_edit| {
        issue_edit.progress.heard_of_a_decision();
        issue_edit.progress.wake(name, "on_demand");
        Ok(vec![desk.event(
            &row.name,
            "issue.woken",
            json!({"agent": name}),
        )])
    });
    edit.await?;
    Ok(Woken {
        status: "queued",
        issue_id: Some(desk.id(&row.name)),
    })
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Run {
    id: String,
    agent_id: String,
    /// `running`, `succeeded`, `failed`, `cancelled`, `interrupted` or `timed_out`.
    status: &'static str,
    error_code: Option<String>,
    invocation_source: &'static str,
    issue_id: Option<String>,
    started_at: DateTime<Utc>,
    finished_at: Option<DateTime<Utc>>,
}

fn describe(desk: &Desk, run: RunSummary) -> Run {
    let status = match (run.ended_at, run.failure.as_deref()) {
        (None, _) => "running",
        (_, None) => "succeeded",
        (_, Some("Cancelled")) => "cancelled",
        (_, Some("Interrupted" | "Suspended")) => "interrupted",
        (_, Some("DeadlineExceeded")) => "timed_out",
        _ => "failed",
    };
    Run {
        id: desk.id(&run.id.to_string()),
        agent_id: desk.id(&run.agent),
        status,
        error_code: run.failure,
        invocation_source: match &run.provenance.origin {
            Origin::Heartbeat | Origin::Job(_) => "timer",
            origin if origin.is_person() => "on_demand",
            _ => "automation",
        },
        issue_id: desk.id_of(run.issue),
        started_at: run.started_at,
        finished_at: run.ended_at,
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Filter {
    agent_id: Option<String>,
}

pub(super) async fn list(desk: Desk, filter: Filter) -> Reply<Vec<Run>> {
    let agent = desk
        .name_in(filter.agent_id)
        .map(|name| name.replace(char::is_control, " "));
    let runs = desk.tenant.runs(agent.as_deref(), None).await?;
    Ok(runs
        .into_iter()
        .filter(|run| desk.oversees(&run.agent))
        .map(|run| describe(&desk, run))
        .collect())
}

pub(super) async fn of_issue(desk: Desk, _: Nothing) -> Reply<Vec<Run>> {
    let runs = desk
        .tenant
        .runs_for(&desk.issue(&desk.subject).await?.name)
        .await?;
    Ok(runs
        .into_iter()
        .filter(|run| desk.oversees(&run.agent))
        .map(|run| describe(&desk, run))
        .collect())
}

pub(super) async fn cancel(desk: Desk, _: Nothing) -> Reply<Run> {
    let run = desk
        .tenant
        .runs(None, Some(desk.subject.parse().unwrap_or_default()))
        .await?
        .pop()
        .ok_or_else(|| missing("run"))?;
    if run.ended_at.is_none() {
        // Else the Issue would be due again at once.
        if let Some(issue) = run.provenance.origin.issue() {
            let stop = desk.edit(issue, |issue_edit| {
                issue_edit.stop();
                Ok(Vec::new())
            });
            stop.await?;
        }
        let agent = AgentId {
            namespace: desk.namespace.clone(),
            name: run.agent.clone(),
        };
        let why = Failure::permanent(codes::CANCELLED, "the run was cancelled");
        desk.tenant.cancel(run.message, why).await?;
        desk.gateway.bus.settled(&agent, &[run.message]);
        desk.gateway.bus.publish(Event::Cancel(agent, run.id));
        desk.log("run", &desk.subject, "cancelled", json!({}))
            .await?;
    }
    Ok(describe(&desk, run))
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Activity {
    id: Uuid,
    /// `user`, `agent` or `system`.
    actor_type: String,
    actor_id: String,
    agent_id: Option<String>,
    action: String,
    entity_type: String,
    entity_id: String,
    run_id: Option<String>,
    details: Value,
    created_at: DateTime<Utc>,
}

pub(super) async fn activity(desk: Desk, _: Nothing) -> Reply<Vec<Activity>> {
    let describe = |LogEntry {
                        id,
                        entity_type,
                        entity,
                        action,
                        actor_type,
                        actor,
                        run,
                        details,
                        created_at,
                        ..
                    }| {
        let agent_id = (actor_type == "agent").then(|| desk.id(&actor));
        let actor_id = agent_id.clone().unwrap_or(actor);
        let run_id = desk.id_of(run.map(|run| run.to_string()));
        Activity {
            id,
            actor_type,
            actor_id,
            agent_id,
            action,
            entity_type,
            entity_id: desk.id(&entity),
            run_id,
            details,
            created_at,
        }
    };
    Ok(desk
        .tenant
        .events(About::default(), 200)
        .await?
        .into_iter()
        .map(describe)
        .collect())
}
