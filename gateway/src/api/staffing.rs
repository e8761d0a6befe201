//! Creating, changing, pausing and hiring agents.

use axum::http::StatusCode;
use cadre_crds::{Agent, AgentState, ApprovalType};
use cadre_rules::{budget::Scope, issues::Denial};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Reply,
    agents::{self, ADAPTERS, AgentResponse},
    approvals, budgets,
    desk::Desk,
    invalid, missing, refuse,
    table::typed,
    writes::{given, slug},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Fields {
    /// A new Agent is named after it. Later it changes only the name that the agent goes by.
    name: Option<String>,
    role: Option<String>,
    title: Option<String>,
    reports_to: Option<String>,
    capabilities: Option<String>,
    /// `builtin`, `process`, `http`, `claude_local` or `codex_local`.
    adapter_type: Option<String>,
    #[serde(default)]
    adapter_config: AdapterConfig,
    runtime_config: Option<RuntimeConfig>,
    /// 0 is no limit.
    budget_monthly_cents: Option<u32>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct AdapterConfig {
    command: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    cwd: Option<String>,
    model: Option<String>,
    prompt_template: Option<String>,
    timeout_sec: Option<u32>,
    url: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct RuntimeConfig {
    heartbeat: Option<Timer>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Timer {
    enabled: Option<bool>,
    interval_sec: Option<u32>,
}

impl Fields {
    /// The part of an Agent's spec that they set.
    fn spec(&self, desk: &Desk, name: &str) -> Reply<Value> {
        let manager = desk.name_in(self.reports_to.clone());
        if manager.as_ref().is_some_and(|manager| {
            !desk.view.agents.contains_key(manager) || desk.view.is_under(manager, name)
        }) {
            return Err(invalid(
                "reportsTo must be another agent of this company, and not one below this one",
            ));
        }
        let known = |name: &String| {
            ADAPTERS
                .iter()
                .find(|(other, _)| other == name)
                .map(|(_, kind)| *kind)
        };
        let unknown = || {
            invalid(format!(
                "adapterType is one of {}",
                ADAPTERS.map(|(name, _)| name).join(", ")
            ))
        };
        let kind = self
            .adapter_type
            .as_ref()
            .map(|name| known(name).ok_or_else(unknown))
            .transpose()?;
        let config = &self.adapter_config;
        let seconds = |count: Option<u32>| {
            count
                .filter(|count| *count > 0)
                .map(|count| format!("{count}s"))
        };
        let timer = self
            .runtime_config
            .as_ref()
            .and_then(|config| config.heartbeat.as_ref());
        let every = timer.map(|timer| {
            seconds(timer.interval_sec)
                .filter(|_| timer.enabled == Some(true))
                .unwrap_or("never".into())
        });
        Ok(given(json!({
            "role": self.role, "title": self.title, "reportsTo": manager, "capabilities": self.capabilities, "model": config.model,
            "identity": {"name": self.name.as_ref().filter(|shown| *shown != name)}, "heartbeat": {"every": every},
            "adapter": {"type": kind, "cwd": config.cwd, "promptTemplate": config.prompt_template, "timeout": seconds(config.timeout_sec),
                "url": config.url, "command": config.command.as_ref().map(|program| [std::slice::from_ref(program), &config.args].concat())},
        })))
    }
}

fn name_for(shown: Option<&str>) -> Reply<String> {
    Some(slug(shown.unwrap_or_default()))
        .filter(|name| !name.is_empty())
        .ok_or_else(|| invalid("name needs a Latin letter or a digit"))
}

/// Read only once the caller is known to be a person, since an agent gets 409 whatever it sends.
#[derive(Deserialize, JsonSchema)]
pub(super) struct New(#[schemars(with = "Fields")] Value);

pub(super) async fn create(mut desk: Desk, New(fields): New) -> Reply<AgentResponse> {
    if desk.run.is_some() {
        return Err(refuse(
            StatusCode::CONFLICT,
            "a hire needs the board's approval; post it to agent-hires",
        ));
    }
    let fields: Fields = typed(&fields)?;
    let name = name_for(fields.name.as_deref())?;
    let agent = Agent::new(&name, typed(&fields.spec(&desk, &name)?)?);
    if desk.view.agents.contains_key(&name) {
        return Err(Denial::Conflict("an agent of that name exists").into());
    }
    desk.is_dry_run = true;
    desk.create(&agent).await?;
    desk.is_dry_run = false;
    // The Budget comes first, so that the agent never runs without it.
    budgets::set_monthly(
        &mut desk,
        Scope::Agent(name.clone()),
        fields.budget_monthly_cents,
    )
    .await?;
    desk.create(&agent).await?;
    desk.log("agent", &name, "created", json!({})).await?;
    agents::named(&desk, &name).await
}

pub(super) async fn update(mut desk: Desk, fields: Fields) -> Reply<AgentResponse> {
    let name = desk.subject.clone();
    let agent = desk.find::<Agent>(&name).ok_or_else(|| missing("agent"))?;
    let spec = fields.spec(&desk, &name)?;
    budgets::check_monthly(
        &mut desk,
        Scope::Agent(name.clone()),
        fields.budget_monthly_cents,
    )
    .await?;
    if spec != json!({}) {
        desk.patch(&*agent, spec).await?;
        desk.log("agent", &name, "updated", json!({})).await?;
    }
    budgets::set_monthly(
        &mut desk,
        Scope::Agent(name.clone()),
        fields.budget_monthly_cents,
    )
    .await?;
    agents::named(&desk, &name).await
}

pub(super) async fn set_state(mut desk: Desk, state: AgentState) -> Reply<AgentResponse> {
    let name = desk.subject.clone();
    let agent = desk.find::<Agent>(&name).filter(|agent| {
        agent.spec.state != Some(AgentState::Terminated) || state == AgentState::Terminated
    });
    let Some(agent) = agent else {
        agents::named(&desk, &name).await?;
        return Err(
            Denial::Conflict("the agent is terminated, or its hire awaits the board").into(),
        );
    };
    desk.patch(&*agent, json!({"state": state})).await?;
    desk.log("agent", &name, "updated", json!({"state": state}))
        .await?;
    agents::named(&desk, &name).await
}

/// Paperclip's other fields of an agent are left out: a hire names no program or setting of its own.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Proposal {
    name: String,
    role: Option<String>,
    title: Option<String>,
    reports_to: Option<String>,
    capabilities: Option<String>,
    instructions: Option<String>,
    model: Option<String>,
    rationale: Option<String>,
    /// An agent whose adapter and pod the hire gets.
    like: Option<String>,
    /// If it is the requester's own, `like` is the requester.
    adapter_type: Option<String>,
    budget_monthly_cents: Option<u32>,
    source_issue_id: Option<String>,
    source_issue_ids: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Hiring {
    agent: Option<AgentResponse>,
    approval: approvals::Request,
}

pub(super) async fn hire(mut desk: Desk, hire: Proposal) -> Reply<Hiring> {
    let requester = desk
        .view
        .agents
        .get(&desk.caller)
        .filter(|_| desk.run.is_some());
    let alike = requester.is_some_and(|agent| {
        hire.adapter_type.as_deref() == Some(agents::adapter_name(&desk, agent))
    });
    let payload = given(json!({
        "name": name_for(Some(&hire.name))?, "role": hire.role, "title": hire.title, "reportsTo": hire.reports_to,
        "capabilities": hire.capabilities, "instructions": hire.instructions, "model": hire.model, "rationale": hire.rationale,
        "like": hire.like.or(alike.then(|| desk.caller.clone())), "budgetMonthlyCents": hire.budget_monthly_cents,
    }));
    let issues = hire
        .source_issue_ids
        .or(hire.source_issue_id.map(|id| vec![id]));
    let approval = approvals::file(&mut desk, ApprovalType::HireAgent, &payload, issues).await?;
    Ok(Hiring {
        agent: agents::candidate(&desk, &approval),
        approval: approvals::describe(&desk, &approval),
    })
}
