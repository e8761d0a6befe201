//! The company itself: its goals, projects and dashboard.

use std::collections::BTreeMap;

use axum::http::StatusCode;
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

use super::{
    Nothing, Reply, agents,
    budgets::{self, Money, Month},
    desk::Desk,
    invalid, issues, missing,
    table::typed,
    writes::{given, slug},
};

const NAME: &str = "default";

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Company")]
pub(super) struct CompanyResponse {
    id: String,
    name: String,
    status: &'static str,
    #[serde(flatten)]
    month: Month,
    require_board_approval_for_new_agents: bool,
}

pub(super) fn display_name(desk: &Desk) -> String {
    desk.view
        .company
        .as_ref()
        .and_then(|company| company.spec.display_name.clone())
        .unwrap_or_else(|| desk.namespace.clone())
}

pub(super) async fn get(desk: Desk, _: Nothing) -> Reply<CompanyResponse> {
    let month = Money::read(&desk).await?.month(&desk, &Scope::Company);
    Ok(CompanyResponse {
        name: display_name(&desk),
        id: desk.namespace,
        status: "active",
        month,
        require_board_approval_for_new_agents: true,
    })
}

/// Sets the fields that `change` makes of the Company's spec, again if another writer was quicker.
async fn edit(desk: &mut Desk, change: impl Fn(Value) -> Reply<Value>) -> Reply<()> {
    for tries in 1.. {
        let written = match desk.find::<Company>(NAME) {
            Some(company) => {
                let patch = json!({"metadata": {"resourceVersion": company.resource_version()}, "spec": change(json!(company.spec))?});
                desk.merge::<Company>(NAME, patch).await
            }
            None => {
                desk.create(&Company::new(NAME, typed(&change(json!({}))?)?))
                    .await
            }
        };
        match written {
            Err(refusal) if refusal.0.status == StatusCode::CONFLICT && tries < 10 => {
                tokio::time::sleep(std::time::Duration::from_millis(20 * tries)).await
            }
            other => return other.map(drop),
        }
    }
    Ok(())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Update {
    name: Option<String>,
    /// 0 is no limit.
    budget_monthly_cents: Option<u32>,
}

pub(super) async fn update(
    mut desk: Desk,
    Update {
        name,
        budget_monthly_cents,
    }: Update,
) -> Reply<CompanyResponse> {
    budgets::check_monthly(&mut desk, Scope::Company, budget_monthly_cents).await?;
    if let Some(name) = name {
        edit(&mut desk, |_| Ok(json!({"displayName": name}))).await?;
        desk.log("company", NAME, "updated", json!({"name": name}))
            .await?;
    }
    budgets::set_monthly(&mut desk, Scope::Company, budget_monthly_cents).await?;
    get(desk, Nothing {}).await
}

/// Adds an entry named after `title` to a list of the Company's. Returns that name.
async fn append(desk: &mut Desk, kind: &str, title: &str, mut entry: Value) -> Reply<String> {
    let list = format!("{kind}s");
    let made_up = || format!("{kind}-{:.8}", uuid::Uuid::new_v4().to_string());
    let name = Some(slug(title))
        .filter(|name| !name.is_empty())
        .unwrap_or_else(made_up);
    entry["name"] = json!(name);
    let add = |spec: Value| {
        let entries = spec[&list].as_array().cloned().unwrap_or_default();
        if entries.iter().any(|other| other["name"] == name) {
            return Err(Denial::Conflict("one of that name exists").into());
        }
        Ok(json!({&list: ([entries, vec![given(entry.clone())]].concat())}))
    };
    edit(desk, add).await?;
    desk.log(kind, &name, "created", json!({})).await?;
    Ok(name)
}

#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Goal {
    id: String,
    name: String,
    title: String,
    description: Option<String>,
    level: &'static str,
    /// `achieved` or `cancelled` once its planning Issue is closed, `active` while that is open, else `planned`.
    status: &'static str,
    owner: Option<String>,
    owner_agent_id: Option<String>,
}

impl Goal {
    pub(super) fn of(desk: &Desk, goal: &cadre_crds::Goal) -> Self {
        let cadre_crds::Goal {
            name,
            title,
            description,
            owner,
            ..
        } = goal.clone();
        let plan = desk.view.issues.all.get(&format!("plan-{name}"));
        let status = match plan.map(|issue| cadre_rules::issues::published_phase(issue)) {
            Some(Some(IssuePhase::Done)) => "achieved",
            Some(Some(IssuePhase::Cancelled)) => "cancelled",
            Some(_) => "active",
            None => "planned",
        };
        Self {
            id: desk.id(&name),
            name,
            title,
            description,
            level: "company",
            status,
            owner_agent_id: desk.id_of(owner.as_ref()),
            owner,
        }
    }
}

pub(super) async fn goals(desk: Desk, _: Nothing) -> Reply<Vec<Goal>> {
    Ok(desk
        .view
        .goals()
        .map(|goal| Goal::of(&desk, goal))
        .collect())
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct NewGoal {
    title: String,
    description: Option<String>,
    /// This agent gets an Issue to plan for it.
    owner_agent_id: Option<String>,
}

pub(super) async fn add_goal(mut desk: Desk, new: NewGoal) -> Reply<Goal> {
    let entry = json!({"title": new.title, "description": new.description, "owner": desk.name_in(new.owner_agent_id)});
    let name = append(&mut desk, "goal", &new.title, entry).await?;
    Ok(Goal::of(
        &desk,
        desk.view
            .goals()
            .find(|goal| goal.name == name)
            .ok_or_else(|| missing("goal"))?,
    ))
}

#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Project {
    id: String,
    pub(super) name: String,
    goal_id: Option<String>,
    goal_ids: Vec<String>,
}

pub(super) fn all_projects(desk: &Desk) -> impl Iterator<Item = Project> {
    desk.view
        .company
        .iter()
        .flat_map(|company| company.spec.projects.iter().flatten())
        .map(|project| {
            let goal_id = desk.id_of(project.goal.as_ref());
            Project {
                id: desk.id(&project.name),
                name: project.name.clone(),
                goal_ids: Vec::from_iter(goal_id.clone()),
                goal_id,
            }
        })
}

pub(super) fn project(desk: &Desk, name: &str) -> Option<Project> {
    all_projects(desk).find(|project| project.name == name)
}

pub(super) async fn projects(desk: Desk, _: Nothing) -> Reply<Vec<Project>> {
    Ok(all_projects(&desk).collect())
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct NewProject {
    name: String,
    goal_id: Option<String>,
    /// At most one.
    #[serde(default)]
    goal_ids: Vec<String>,
}

pub(super) async fn add_project(mut desk: Desk, mut new: NewProject) -> Reply<Project> {
    let goal = desk.name_in(new.goal_ids.pop().or(new.goal_id));
    if !new.goal_ids.is_empty()
        || goal
            .as_ref()
            .is_some_and(|name| !desk.view.goals().any(|goal| goal.name == *name))
    {
        return Err(invalid(
            "a project serves one goal of this company, or none",
        ));
    }
    let name = append(&mut desk, "project", &new.name, json!({"goal": goal})).await?;
    project(&desk, &name).ok_or_else(|| missing("project"))
}

type Counts = BTreeMap<&'static str, usize>;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Dashboard {
    company_id: String,
    /// `active`, `running`, `paused` and `error`.
    agents: Counts,
    /// `open`, `inProgress`, `blocked` and `done`, of the Issues that the caller may see.
    tasks: Counts,
    costs: MonthCosts,
    pending_approvals: usize,
    /// `activeIncidents` and `pausedAgents`.
    budgets: Counts,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct MonthCosts {
    month_spend_cents: Option<i64>,
    month_budget_cents: Option<i64>,
    month_utilization_percent: f64,
}

pub(super) async fn dashboard(desk: Desk, _: Nothing) -> Reply<Dashboard> {
    for resource in ["agents", "issues", "approvals"] {
        desk.require("list", resource).await?;
    }
    let rows = issues::recent(&desk).await?;
    let members = desk
        .view
        .agents
        .values()
        .map(|agent| agents::member(&desk, agent).status);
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
    } = Money::read(&desk).await?.month(&desk, &Scope::Company);
    let stopped = desk
        .view
        .agents
        .keys()
        .filter(|agent| desk.view.published_stop(agent).is_some())
        .count();
    Ok(Dashboard {
        company_id: desk.namespace.clone(),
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
        pending_approvals: desk
            .all::<Approval>()
            .iter()
            .filter(|approval| phase(approval) == ApprovalPhase::Pending)
            .count(),
        budgets: [
            (
                "activeIncidents",
                budgets::standing(&desk).await?.active_incidents.len(),
            ),
            ("pausedAgents", stopped),
        ]
        .into(),
    })
}
