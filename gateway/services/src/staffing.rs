//! Creates, changes, pauses and hires agents.

use cadre_core::error::{ServiceError, ServiceResult};
use cadre_crds::{Agent, AgentState, ApprovalType};
use cadre_rules::{budget::Scope, issues::Denial};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    agents::{self, ADAPTERS, AgentResponse},
    approvals, budgets,
    caller::Caller,
    fields::{given, slug, typed},
    permissions,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Fields {
    /// A new Agent is named after it. Later it changes only the name that the agent goes by.
    name: Option<String>,
    role: Option<String>,
    title: Option<String>,
    reports_to: Option<String>,
    capabilities: Option<String>,
    /// This is `builtin`, `process`, `http`, `claude_local` or `codex_local`.
    adapter_type: Option<String>,
    #[serde(default)]
    adapter_config: AdapterConfig,
    runtime_config: Option<RuntimeConfig>,
    /// A value of 0 means no limit.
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
    /// Returns the part of an Agent's spec that the fields set.
    fn spec(&self, caller: &Caller, name: &str) -> ServiceResult<Value> {
        let manager = caller.name_in(self.reports_to.clone());
        if manager.as_ref().is_some_and(|manager| {
            !caller.view.agents.contains_key(manager) || caller.view.is_under(manager, name)
        }) {
            return Err(ServiceError::unprocessable(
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
            ServiceError::unprocessable(format!(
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
        let command = config
            .command
            .as_ref()
            .map(|program| [std::slice::from_ref(program), &config.args].concat());
        Ok(given(json!({
            "role": self.role,
            "title": self.title,
            "reportsTo": manager,
            "capabilities": self.capabilities,
            "model": config.model,
            "identity": {"name": self.name.as_ref().filter(|shown| *shown != name)},
            "heartbeat": {"every": every},
            "adapter": {
                "type": kind,
                "cwd": config.cwd,
                "promptTemplate": config.prompt_template,
                "timeout": seconds(config.timeout_sec),
                "url": config.url,
                "command": command,
            },
        })))
    }
}

fn name_for(shown: Option<&str>) -> ServiceResult<String> {
    let name = slug(shown.unwrap_or_default());
    if name.is_empty() {
        return Err(ServiceError::unprocessable(
            "name needs a Latin letter or a digit",
        ));
    }
    Ok(name)
}

/// The body is read only once the caller is known to be a person, since an agent gets 409 whatever
/// it sends.
#[derive(Deserialize, JsonSchema)]
pub struct NewAgent(#[schemars(with = "Fields")] Value);

pub async fn create(
    caller: &mut Caller,
    NewAgent(fields): NewAgent,
) -> ServiceResult<AgentResponse> {
    caller.check(permissions::CREATE_AGENTS).await?;
    if caller.is_agent() {
        return Err(ServiceError::conflict(
            "a hire needs the board's approval; post it to agent-hires",
        ));
    }
    let fields: Fields = typed(&fields)?;
    let name = name_for(fields.name.as_deref())?;
    let agent = Agent::new(&name, typed(&fields.spec(caller, &name)?)?);
    if caller.view.agents.contains_key(&name) {
        return Err(Denial::Conflict("an agent of that name exists").into());
    }
    caller.dry_run().create(&agent).await?;
    // The Budget comes first, so that the agent never runs without it.
    budgets::set_monthly(
        caller,
        Scope::Agent(name.to_owned()),
        fields.budget_monthly_cents,
    )
    .await?;
    caller.create(&agent).await?;
    caller.log("agent", &name, "created", json!({})).await?;
    agents::named(caller, &name).await
}

pub async fn update(
    caller: &mut Caller,
    name: &str,
    fields: Fields,
) -> ServiceResult<AgentResponse> {
    caller.check(permissions::EDIT_AGENTS).await?;
    let agent = caller
        .find::<Agent>(name)
        .ok_or_else(|| ServiceError::missing("agent"))?;
    let spec = fields.spec(caller, name)?;
    budgets::check_monthly(
        caller,
        Scope::Agent(name.to_owned()),
        fields.budget_monthly_cents,
    )
    .await?;
    if spec != json!({}) {
        caller.patch(&*agent, spec).await?;
        caller.log("agent", name, "updated", json!({})).await?;
    }
    budgets::set_monthly(
        caller,
        Scope::Agent(name.to_owned()),
        fields.budget_monthly_cents,
    )
    .await?;
    agents::named(caller, name).await
}

pub async fn set_state(
    caller: &mut Caller,
    name: &str,
    state: AgentState,
) -> ServiceResult<AgentResponse> {
    caller.check(permissions::EDIT_AGENTS).await?;
    let agent = caller.find::<Agent>(name).filter(|agent| {
        agent.spec.state != Some(AgentState::Terminated) || state == AgentState::Terminated
    });
    let Some(agent) = agent else {
        agents::named(caller, name).await?;
        return Err(
            Denial::Conflict("the agent is terminated, or its hire awaits the board").into(),
        );
    };
    caller.patch(&*agent, json!({"state": state})).await?;
    caller
        .log("agent", name, "updated", json!({"state": state}))
        .await?;
    agents::named(caller, name).await
}

/// Paperclip's other fields of an agent are left out: a hire names no program or setting of its
/// own.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Proposal {
    name: String,
    role: Option<String>,
    title: Option<String>,
    reports_to: Option<String>,
    capabilities: Option<String>,
    instructions: Option<String>,
    model: Option<String>,
    rationale: Option<String>,
    /// The hire gets this agent's adapter and pod.
    like: Option<String>,
    /// If it is the requester's own, `like` is the requester.
    adapter_type: Option<String>,
    budget_monthly_cents: Option<u32>,
    source_issue_id: Option<String>,
    source_issue_ids: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hiring {
    agent: Option<AgentResponse>,
    approval: approvals::ApprovalResponse,
}

pub async fn hire(caller: &mut Caller, hire: Proposal) -> ServiceResult<Hiring> {
    caller.check(permissions::REQUEST_APPROVAL).await?;
    let requester = caller
        .view
        .agents
        .get(&caller.name)
        .filter(|_| caller.is_agent());
    let alike = requester.is_some_and(|agent| {
        hire.adapter_type.as_deref() == Some(agents::adapter_name(caller, agent))
    });
    let payload = given(json!({
        "name": name_for(Some(&hire.name))?,
        "role": hire.role,
        "title": hire.title,
        "reportsTo": hire.reports_to,
        "capabilities": hire.capabilities,
        "instructions": hire.instructions,
        "model": hire.model,
        "rationale": hire.rationale,
        "like": hire.like.or(alike.then(|| caller.name.clone())),
        "budgetMonthlyCents": hire.budget_monthly_cents,
    }));
    let issues = hire
        .source_issue_ids
        .or(hire.source_issue_id.map(|id| vec![id]));
    let approval = approvals::file(caller, ApprovalType::HireAgent, &payload, issues).await?;
    Ok(Hiring {
        agent: agents::candidate(caller, &approval),
        approval: approvals::describe(caller, &approval),
    })
}
