//! Routines. An agent makes and changes only its own, which file Issues for itself.

use std::sync::Arc;

use axum::http::StatusCode;
use cadre_crds::{CatchUpPolicy, ConcurrencyPolicy, Priority, Routine, RoutineSpec};
use cadre_rules::{
    issues::{Denial, filed_by},
    routines::Schedule,
};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Nothing, Reply,
    desk::Desk,
    invalid, issues, missing, refuse,
    table::typed,
    writes::{given, named_after},
};
use crate::work::jobs;

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum RoutineState {
    Active,
    Paused,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", tag = "kind")]
enum Trigger {
    #[serde(rename_all = "camelCase")]
    Schedule {
        cron_expression: String,
        timezone: Option<String>,
    },
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Fields {
    title: Option<String>,
    description: Option<String>,
    assignee_agent_id: Option<String>,
    project_id: Option<String>,
    goal_id: Option<String>,
    parent_issue_id: Option<String>,
    priority: Option<Priority>,
    status: Option<RoutineState>,
    concurrency_policy: Option<ConcurrencyPolicy>,
    catch_up_policy: Option<CatchUpPolicy>,
    /// A Routine has exactly one.
    triggers: Option<[Trigger; 1]>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Routine")]
pub(super) struct RoutineResponse {
    id: String,
    #[serde(flatten)]
    fields: Fields,
    last_triggered_at: Option<String>,
    next_run_at: Option<String>,
}

fn assignee(spec: &RoutineSpec) -> Option<&str> {
    spec.prompt
        .as_ref()
        .map(|prompt| prompt.agent.as_str())
        .or_else(|| spec.issue.as_ref()?.assignee.as_deref())
}

fn describe(desk: &Desk, routine: &Routine) -> RoutineResponse {
    let spec = routine.spec.clone();
    let runtime = routine
        .status
        .clone()
        .and_then(|status| status.runtime)
        .unwrap_or_default();
    let issue = spec.issue.clone().unwrap_or_default();
    let fields = Fields {
        assignee_agent_id: desk.id_of(assignee(&spec)),
        title: Some(if spec.issue.is_some() {
            issue.title
        } else {
            routine.name_any()
        }),
        description: issue.description.or(spec.prompt.map(|prompt| prompt.text)),
        project_id: desk.id_of(issue.project),
        goal_id: desk.id_of(issue.goal),
        parent_issue_id: desk.id_of(issue.parent),
        priority: Some(issue.priority.unwrap_or_default()),
        status: Some(if spec.suspend == Some(true) {
            RoutineState::Paused
        } else {
            RoutineState::Active
        }),
        concurrency_policy: Some(spec.concurrency_policy.unwrap_or_default()),
        catch_up_policy: Some(spec.catch_up_policy.unwrap_or_default()),
        triggers: Some([Trigger::Schedule {
            cron_expression: spec.schedule,
            timezone: spec.time_zone,
        }]),
    };
    RoutineResponse {
        id: desk.id(&routine.name_any()),
        fields,
        last_triggered_at: runtime.last_schedule_time,
        next_run_at: runtime.next_schedule_time,
    }
}

impl Fields {
    /// The part of a Routine's spec that they set, once it has been checked.
    async fn spec(self, desk: &Desk) -> Reply<Value> {
        let assignee = desk.name_in(self.assignee_agent_id);
        let parent = desk.name_in(self.parent_issue_id);
        if desk.run.is_some() && assignee.as_ref().is_some_and(|agent| *agent != desk.caller) {
            return Err(Denial::Forbidden("an agent manages only routines for itself").into());
        }
        if let Some(parent) = &parent {
            desk.issue(parent).await?;
        }
        let project = desk
            .run
            .as_ref()
            .and_then(|run| run.attribution.project.clone())
            .or(desk.name_in(self.project_id));
        issues::check_references(
            desk,
            &typed(&json!({"title": "", "assignee": assignee, "project": project}))?,
        )?;
        let (schedule, zone) = self
            .triggers
            .map(
                |[
                    Trigger::Schedule {
                        cron_expression,
                        timezone,
                    },
                ]| (cron_expression, timezone),
            )
            .unzip();
        let spec = given(json!({
            "schedule": schedule, "timeZone": zone, "suspend": self.status.map(|status| status == RoutineState::Paused),
            "concurrencyPolicy": self.concurrency_policy, "catchUpPolicy": self.catch_up_policy,
            "issue": {"title": self.title, "description": self.description, "priority": self.priority, "assignee": assignee,
                "project": project, "goal": desk.name_in(self.goal_id), "parent": parent},
        }));
        if schedule.is_some() {
            Schedule::of(&typed(&json!({"schedule": schedule, "timeZone": zone}))?)
                .map_err(invalid)?;
        }
        Ok(spec)
    }
}

pub(super) async fn list(desk: Desk, _: Nothing) -> Reply<Vec<RoutineResponse>> {
    let is_visible = |routine: &Arc<Routine>| {
        desk.oversees(assignee(&routine.spec).unwrap_or_default())
            && (desk.run.is_none() || jobs::party(routine).is_owner())
    };
    let visible = desk.all::<Routine>().into_iter().filter(is_visible);
    Ok(visible.map(|routine| describe(&desk, &routine)).collect())
}

pub(super) async fn create(mut desk: Desk, mut fields: Fields) -> Reply<RoutineResponse> {
    let agent = desk.run.is_some().then(|| desk.caller.clone());
    let title = fields.title.clone().filter(|_| fields.triggers.is_some());
    let title = title.ok_or_else(|| {
        refuse(
            StatusCode::BAD_REQUEST,
            "a routine needs a title, and one trigger of the kind schedule",
        )
    })?;
    fields.assignee_agent_id = fields.assignee_agent_id.or(agent);
    let mut routine = named_after(&title, Routine::new("", typed(&fields.spec(&desk).await?)?));
    if let Some(run) = &desk.run {
        // Each firing files an Issue in the agent's name.
        run.require(&["issue_create"])?;
        let agent = desk
            .view
            .agents
            .get(&desk.caller)
            .ok_or_else(|| missing("agent"))?;
        let too_many = |why| refuse(StatusCode::TOO_MANY_REQUESTS, why);
        jobs::claim(&desk.gateway, &mut routine, agent, &run.provenance).map_err(too_many)?;
        jobs::note_schedule(&desk.view, &mut routine, &run.provenance).map_err(invalid)?;
    }
    let routine = desk.create(&routine).await?;
    desk.log(
        "routine",
        &routine.name_any(),
        "created",
        json!({"title": title}),
    )
    .await?;
    Ok(describe(&desk, &routine))
}

fn subject(desk: &Desk) -> Reply<Arc<Routine>> {
    let routine = desk
        .find::<Routine>(&desk.subject)
        .ok_or_else(|| missing("routine"))?;
    match desk.run.is_none()
        || (filed_by(&*routine) == Some(&desk.caller) && jobs::party(&routine).is_owner())
    {
        true => Ok(routine),
        false => Err(Denial::Forbidden("an agent changes only the routines that it made").into()),
    }
}

pub(super) async fn update(mut desk: Desk, fields: Fields) -> Reply<RoutineResponse> {
    let routine = subject(&desk)?;
    let spec = fields.spec(&desk).await?;
    let mut patch = json!({"metadata": {"uid": routine.uid()}, "spec": spec});
    if let Some(run) = desk.run.as_ref().filter(|_| spec["schedule"].is_string()) {
        let mut changed = (*routine).clone();
        changed.spec.schedule = typed(&spec["schedule"])?;
        changed.spec.time_zone =
            typed::<Option<String>>(&spec["timeZone"])?.or(changed.spec.time_zone);
        jobs::note_schedule(&desk.view, &mut changed, &run.provenance).map_err(invalid)?;
        patch["metadata"]["annotations"] = json!(changed.annotations());
    }
    let routine = desk.merge::<Routine>(&desk.subject.clone(), patch).await?;
    desk.log("routine", &desk.subject, "updated", json!({}))
        .await?;
    Ok(describe(&desk, &routine))
}

pub(super) async fn delete(mut desk: Desk, _: Nothing) -> Reply<RoutineResponse> {
    let routine = subject(&desk)?;
    desk.delete(&*routine).await?;
    desk.log("routine", &desk.subject, "deleted", json!({}))
        .await?;
    Ok(describe(&desk, &routine))
}
