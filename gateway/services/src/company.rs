//! Serves the company itself: its goals, projects and dashboard.

use std::collections::BTreeMap;

use cadre_core::error::{ErrorKind, ServiceError, ServiceResult};
use cadre_crds::{Approval, ApprovalPhase, Company, IssuePhase};
use cadre_rules::{
    approvals::phase,
    budget::Scope,
    issues::{Denial, is_closed},
};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    agents,
    budgets::{self, Money, Month},
    caller::Caller,
    fields::{given, slug, typed},
    issues, permissions,
};

const NAME: &str = "default";

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Company")]
pub struct CompanyResponse {
    id: String,
    name: String,
    status: &'static str,
    #[serde(flatten)]
    month: Month,
    require_board_approval_for_new_agents: bool,
}

pub fn display_name(caller: &Caller) -> String {
    caller
        .view
        .company
        .as_ref()
        .and_then(|company| company.spec.display_name.clone())
        .unwrap_or_else(|| caller.namespace.clone())
}

pub async fn get(caller: &Caller) -> ServiceResult<CompanyResponse> {
    caller.check(permissions::READ_ORG).await?;
    describe(caller).await
}

pub async fn describe(caller: &Caller) -> ServiceResult<CompanyResponse> {
    let month = Money::read(caller).await?.month(caller, &Scope::Company);
    Ok(CompanyResponse {
        name: display_name(caller),
        id: caller.namespace.clone(),
        status: "active",
        month,
        require_board_approval_for_new_agents: true,
    })
}

/// Sets the fields that `change` derives from the Company's spec. It tries again if another writer
/// was quicker.
async fn edit(
    caller: &mut Caller,
    change: impl Fn(Value) -> ServiceResult<Value>,
) -> ServiceResult<()> {
    for tries in 1.. {
        let written = match caller.find::<Company>(NAME) {
            Some(company) => {
                let patch = json!({
                    "metadata": {"resourceVersion": company.resource_version()},
                    "spec": change(json!(company.spec))?,
                });
                caller.merge::<Company>(NAME, patch).await
            }
            None => {
                caller
                    .create(&Company::new(NAME, typed(&change(json!({}))?)?))
                    .await
            }
        };
        match written {
            Err(refusal) if refusal.kind == ErrorKind::Conflict && tries < 10 => {
                tokio::time::sleep(std::time::Duration::from_millis(20 * tries)).await
            }
            other => return other.map(drop),
        }
    }
    Ok(())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Update {
    name: Option<String>,
    /// A value of 0 means no limit.
    budget_monthly_cents: Option<u32>,
}

pub async fn update(
    caller: &mut Caller,
    Update {
        name,
        budget_monthly_cents,
    }: Update,
) -> ServiceResult<CompanyResponse> {
    caller.check(permissions::OVERSEE_COMPANY).await?;
    budgets::check_monthly(caller, Scope::Company, budget_monthly_cents).await?;
    if let Some(name) = name {
        edit(caller, |_| Ok(json!({"displayName": name}))).await?;
        caller
            .log("company", NAME, "updated", json!({"name": name}))
            .await?;
    }
    budgets::set_monthly(caller, Scope::Company, budget_monthly_cents).await?;
    describe(caller).await
}

/// Adds an entry named after `title` to a list of the Company's. Returns that name.
async fn append(
    caller: &mut Caller,
    kind: &str,
    title: &str,
    mut entry: Value,
) -> ServiceResult<String> {
    let list = format!("{kind}s");
    let mut name = slug(title);
    if name.is_empty() {
        name = format!("{kind}-{:.8}", uuid::Uuid::new_v4().to_string());
    }
    entry["name"] = json!(name);
    let add = |spec: Value| {
        let entries = spec[&list].as_array().cloned().unwrap_or_default();
        if entries.iter().any(|other| other["name"] == name) {
            return Err(Denial::Conflict("one of that name exists").into());
        }
        Ok(json!({&list: ([entries, vec![given(entry.clone())]].concat())}))
    };
    edit(caller, add).await?;
    caller.log(kind, &name, "created", json!({})).await?;
    Ok(name)
}

#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Goal {
    id: String,
    name: String,
    title: String,
    description: Option<String>,
    level: &'static str,
    /// This is `achieved` or `cancelled` once the goal's planning Issue is closed, `active` while
    /// that is open, and otherwise `planned`.
    status: &'static str,
    owner: Option<String>,
    owner_agent_id: Option<String>,
}

impl Goal {
    pub fn of(caller: &Caller, goal: &cadre_crds::Goal) -> Self {
        let cadre_crds::Goal {
            name,
            title,
            description,
            owner,
            ..
        } = goal.clone();
        let plan = caller.view.issues.all.get(&format!("plan-{name}"));
        let status = match plan.map(|issue| cadre_rules::issues::published_phase(issue)) {
            Some(Some(IssuePhase::Done)) => "achieved",
            Some(Some(IssuePhase::Cancelled)) => "cancelled",
            Some(_) => "active",
            None => "planned",
        };
        Self {
            id: caller.id(&name),
            name,
            title,
            description,
            level: "company",
            status,
            owner_agent_id: caller.id_of(owner.as_ref()),
            owner,
        }
    }
}

pub async fn goals(caller: &Caller) -> ServiceResult<Vec<Goal>> {
    caller.check(permissions::READ_GOALS).await?;
    Ok(caller
        .view
        .goals()
        .map(|goal| Goal::of(caller, goal))
        .collect())
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NewGoal {
    title: String,
    description: Option<String>,
    /// This agent gets an Issue to plan for it.
    owner_agent_id: Option<String>,
}

pub async fn add_goal(caller: &mut Caller, new: NewGoal) -> ServiceResult<Goal> {
    caller.check(permissions::EDIT_COMPANY).await?;
    let entry = json!({
        "title": new.title,
        "description": new.description,
        "owner": caller.name_in(new.owner_agent_id),
    });
    let name = append(caller, "goal", &new.title, entry).await?;
    Ok(Goal::of(
        caller,
        caller
            .view
            .goals()
            .find(|goal| goal.name == name)
            .ok_or_else(|| ServiceError::missing("goal"))?,
    ))
}

#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Project {
    id: String,
    pub name: String,
    goal_id: Option<String>,
    goal_ids: Vec<String>,
}

pub(crate) fn all_projects(caller: &Caller) -> impl Iterator<Item = Project> {
    caller
        .view
        .company
        .iter()
        .flat_map(|company| company.spec.projects.iter().flatten())
        .map(|project| {
            let goal_id = caller.id_of(project.goal.as_ref());
            Project {
                id: caller.id(&project.name),
                name: project.name.clone(),
                goal_ids: Vec::from_iter(goal_id.clone()),
                goal_id,
            }
        })
}

pub fn project(caller: &Caller, name: &str) -> Option<Project> {
    all_projects(caller).find(|project| project.name == name)
}

pub async fn projects(caller: &Caller) -> ServiceResult<Vec<Project>> {
    caller.check(permissions::READ_GOALS).await?;
    Ok(all_projects(caller).collect())
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NewProject {
    name: String,
    goal_id: Option<String>,
    /// This holds at most one id.
    #[serde(default)]
    goal_ids: Vec<String>,
}

pub async fn add_project(caller: &mut Caller, mut new: NewProject) -> ServiceResult<Project> {
    caller.check(permissions::EDIT_COMPANY).await?;
    let goal = caller.name_in(new.goal_ids.pop().or(new.goal_id));
    if !new.goal_ids.is_empty()
        || goal
            .as_ref()
            .is_some_and(|name| !caller.view.goals().any(|goal| goal.name == *name))
    {
        return Err(ServiceError::unprocessable(
            "a project serves one goal of this company, or none",
        ));
    }
    let name = append(caller, "project", &new.name, json!({"goal": goal})).await?;
    project(caller, &name).ok_or_else(|| ServiceError::missing("project"))
}

type Counts = BTreeMap<&'static str, usize>;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Dashboard {
    company_id: String,
    /// The keys are `active`, `running`, `paused` and `error`.
    agents: Counts,
    /// The keys are `open`, `inProgress`, `blocked` and `done`. They count the Issues that the
    /// caller may see.
    tasks: Counts,
    costs: MonthCosts,
    pending_approvals: usize,
    /// The keys are `activeIncidents` and `pausedAgents`.
    budgets: Counts,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct MonthCosts {
    month_spend_cents: Option<i64>,
    month_budget_cents: Option<i64>,
    month_utilization_percent: f64,
}

pub async fn dashboard(caller: &Caller) -> ServiceResult<Dashboard> {
    caller.check(permissions::READ_COSTS).await?;
    for resource in ["agents", "issues", "approvals"] {
        caller.require("list", resource).await?;
    }
    let rows = issues::recent(caller).await?;
    let members = caller
        .view
        .agents
        .values()
        .map(|agent| agents::member(caller, agent).status);
    let agents = |statuses: &[&str]| {
        members
            .clone()
            .filter(|status| statuses.contains(&status.as_str()))
            .count()
    };
    let tasks =
        |holds: fn(IssuePhase) -> bool| rows.iter().filter(|row| holds(row.progress.phase)).count();
    let Month {
        budget_monthly_cents: limit,
        spent_monthly_cents: spent,
    } = Money::read(caller).await?.month(caller, &Scope::Company);
    let stopped = caller
        .view
        .agents
        .keys()
        .filter(|agent| caller.view.published_stop(agent).is_some())
        .count();
    Ok(Dashboard {
        company_id: caller.namespace.clone(),
        agents: [
            ("active", agents(&["idle", "active"])),
            ("running", agents(&["running"])),
            ("paused", agents(&["paused"])),
            ("error", agents(&["error", "invalid"])),
        ]
        .into(),
        tasks: [
            ("open", tasks(|phase| !is_closed(phase))),
            ("inProgress", tasks(|phase| phase == IssuePhase::InProgress)),
            ("blocked", tasks(|phase| phase == IssuePhase::Blocked)),
            ("done", tasks(|phase| phase == IssuePhase::Done)),
        ]
        .into(),
        costs: MonthCosts {
            month_spend_cents: spent,
            month_budget_cents: limit,
            month_utilization_percent: budgets::percent(spent, limit),
        },
        pending_approvals: caller
            .all::<Approval>()
            .iter()
            .filter(|approval| phase(approval) == ApprovalPhase::Pending)
            .count(),
        budgets: [
            (
                "activeIncidents",
                budgets::standing(caller).await?.active_incidents.len(),
            ),
            ("pausedAgents", stopped),
        ]
        .into(),
    })
}
