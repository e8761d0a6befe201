//! Reads and changes Routines. An agent makes and changes only its own, which file Issues for
//! itself.

use std::sync::Arc;

use cadre_core::error::{ServiceError, ServiceResult};
use cadre_crds::{CatchUpPolicy, ConcurrencyPolicy, Priority, Routine, RoutineSpec};
use cadre_protocol::ToolName;
use cadre_rules::{
    Assignee,
    access::Action,
    issues::{Denial, filed_by},
    routines::Schedule,
};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    caller::Caller,
    fields::{given, typed},
    issues::{self, AssigneeFields},
    permissions,
    work::jobs,
    writes::named_after,
};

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
pub struct Fields {
    title: Option<String>,
    description: Option<String>,
    assignee_agent_id: Option<String>,
    /// This is a user name, a name in the Company's `people`, or `me`.
    assignee_user_id: Option<String>,
    project_id: Option<String>,
    goal_id: Option<String>,
    parent_issue_id: Option<String>,
    /// This names the Repository of each Issue.
    #[serde(skip_serializing_if = "Option::is_none")]
    repository: Option<String>,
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
pub struct RoutineResponse {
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

fn describe(caller: &Caller, routine: &Routine) -> RoutineResponse {
    let spec = routine.spec.clone();
    let runtime = routine
        .status
        .clone()
        .and_then(|status| status.runtime)
        .unwrap_or_default();
    let issue = spec.issue.clone().unwrap_or_default();
    let fields = Fields {
        assignee_agent_id: caller.id_of(assignee(&spec)),
        assignee_user_id: issue.assignee_user,
        title: Some(if spec.issue.is_some() {
            issue.title
        } else {
            routine.name_any()
        }),
        description: issue.description.or(spec.prompt.map(|prompt| prompt.text)),
        project_id: caller.id_of(issue.project),
        goal_id: caller.id_of(issue.goal),
        parent_issue_id: caller.id_of(issue.parent),
        repository: issue.repository,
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
        id: caller.id(&routine.name_any()),
        fields,
        last_triggered_at: runtime.last_schedule_time,
        next_run_at: runtime.next_schedule_time,
    }
}

impl Fields {
    /// Checks the fields, and returns the part of a Routine's spec that they set.
    async fn spec(self, caller: &Caller) -> ServiceResult<Value> {
        let named = caller.find_assignee(AssigneeFields {
            name: None,
            agent_id: self.assignee_agent_id,
            user_id: self.assignee_user_id,
        })?;
        let assignee = named.as_ref().and_then(Assignee::agent);
        let mut parent = caller.name_in(self.parent_issue_id);
        if caller.is_agent() && named.is_some() && assignee != Some(caller.name.as_str()) {
            return Err(Denial::Forbidden("an agent manages only routines for itself").into());
        }
        if let Some(parent) = &parent {
            caller.issue(parent).await?;
        }
        // To pause or reword a Routine is not to move it under the Issue of the caller's run.
        if self.triggers.is_some() || parent.is_some() {
            parent = caller.parent_within_budgets(parent).await?;
        }
        let project = caller
            .run()
            .and_then(|run| run.attribution.project.clone())
            .or(caller.name_in(self.project_id));
        let repository = caller.name_in(self.repository);
        issues::check_references(
            caller,
            &typed(
                &json!({"title": "", "assignee": assignee, "project": project, "repository": repository}),
            )?,
        )?;
        let (schedule, zone) = match self.triggers {
            Some(
                [
                    Trigger::Schedule {
                        cron_expression,
                        timezone,
                    },
                ],
            ) => (Some(cron_expression), Some(timezone)),
            None => (None, None),
        };
        let mut spec = given(json!({
            "schedule": schedule,
            "timeZone": zone,
            "suspend": self.status.map(|status| status == RoutineState::Paused),
            "concurrencyPolicy": self.concurrency_policy,
            "catchUpPolicy": self.catch_up_policy,
            "issue": {
                "title": self.title,
                "description": self.description,
                "priority": self.priority,
                "project": project,
                "goal": caller.name_in(self.goal_id),
                "parent": parent,
                "repository": repository,
            },
        }));
        if let Some(named) = &named {
            // In a patch, the one that is null is removed.
            spec["issue"]["assignee"] = json!(named.agent());
            spec["issue"]["assigneeUser"] = json!(named.user());
        }
        if schedule.is_some() {
            Schedule::of(&typed(&json!({"schedule": schedule, "timeZone": zone}))?)
                .map_err(ServiceError::unprocessable)?;
        }
        Ok(spec)
    }
}

fn is_for_callers_party(caller: &Caller, routine: &Routine) -> bool {
    caller
        .run()
        .is_some_and(|run| run.provenance.party == jobs::party(routine))
}

pub async fn list(caller: &Caller) -> ServiceResult<Vec<RoutineResponse>> {
    caller.check(permissions::READ_ROUTINES).await?;
    let is_visible = |routine: &Arc<Routine>| {
        caller.oversees(assignee(&routine.spec).unwrap_or_default())
            && (caller.is_person() || is_for_callers_party(caller, routine))
    };
    let visible = caller.all::<Routine>().into_iter().filter(is_visible);
    Ok(visible.map(|routine| describe(caller, &routine)).collect())
}

pub async fn create(caller: &mut Caller, mut fields: Fields) -> ServiceResult<RoutineResponse> {
    caller.check(permissions::CREATE_ROUTINES).await?;
    let is_own = caller.is_agent() && fields.assignee_user_id.is_none();
    let agent = is_own.then(|| caller.name.clone());
    let title = fields.title.clone().filter(|_| fields.triggers.is_some());
    let title = title.ok_or_else(|| {
        ServiceError::invalid("a routine needs a title, and one trigger of the kind schedule")
    })?;
    fields.assignee_agent_id = fields.assignee_agent_id.or(agent);
    let mut routine = named_after(
        &title,
        Routine::new("", typed(&fields.spec(caller).await?)?),
    );
    if let Some(run) = caller.run() {
        // Each firing files an Issue in the agent's name.
        run.authorize(&caller.view, Action::ActInCompany(&[ToolName::IssueCreate]))?;
        let agent = caller
            .view
            .agents
            .get(&caller.name)
            .ok_or_else(|| ServiceError::missing("agent"))?;

        jobs::claim(&caller.core, &mut routine, agent, &run.provenance)
            .map_err(ServiceError::too_many)?;
        jobs::note_schedule(&caller.view, &mut routine, &run.provenance)
            .map_err(ServiceError::unprocessable)?;
    }
    let routine = caller.create(&routine).await?;
    caller
        .log(
            "routine",
            &routine.name_any(),
            "created",
            json!({"title": title}),
        )
        .await?;
    Ok(describe(caller, &routine))
}

fn editable(caller: &Caller, name: &str) -> ServiceResult<Arc<Routine>> {
    let routine = caller
        .find::<Routine>(name)
        .ok_or_else(|| ServiceError::missing("routine"))?;
    let is_own =
        filed_by(&*routine) == Some(&caller.name) && is_for_callers_party(caller, &routine);
    if !caller.is_person() && !is_own {
        return Err(Denial::Forbidden("an agent changes only the routines that it made").into());
    }
    Ok(routine)
}

pub async fn update(
    caller: &mut Caller,
    name: &str,
    fields: Fields,
) -> ServiceResult<RoutineResponse> {
    caller.check(permissions::EDIT_ROUTINES).await?;
    let routine = editable(caller, name)?;
    let spec = fields.spec(caller).await?;
    let mut patch = json!({"metadata": {"uid": routine.uid()}, "spec": spec});
    if let Some(run) = caller.run()
        && spec["schedule"].is_string()
    {
        let mut changed = (*routine).clone();
        changed.spec.schedule = typed(&spec["schedule"])?;
        changed.spec.time_zone =
            typed::<Option<String>>(&spec["timeZone"])?.or(changed.spec.time_zone);
        jobs::note_schedule(&caller.view, &mut changed, &run.provenance)
            .map_err(ServiceError::unprocessable)?;
        patch["metadata"]["annotations"] = json!(changed.annotations());
    }
    let routine = caller.merge::<Routine>(name, patch).await?;
    caller.log("routine", name, "updated", json!({})).await?;
    Ok(describe(caller, &routine))
}

pub async fn delete(caller: &mut Caller, name: &str) -> ServiceResult<RoutineResponse> {
    caller.check(permissions::DELETE_ROUTINES).await?;
    let routine = editable(caller, name)?;
    caller.delete(&*routine).await?;
    caller.log("routine", name, "deleted", json!({})).await?;
    Ok(describe(caller, &routine))
}
