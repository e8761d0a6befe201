//! The ledger in Paperclip's shapes, and costs that did not pass the proxy.

use std::time::Duration;

use cadre_rules::{
    budget::{NANOS_A_CENT, Scope},
    issues::Denial,
    prices::Tokens,
};
use cadre_store::{Call, Charge, Grouping, Total};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    Reply,
    budgets::{Money, cents, percent},
    desk::Desk,
    invalid, missing,
};
use crate::{bus::Event, error::ApiError};

const MOST_CENTS: u32 = 1_000_000;

/// It counts in the period in which it is posted. An agent's goes to its run's Issue and project.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Cost {
    agent_id: String,
    provider: String,
    model: String,
    cost_cents: u32,
    #[serde(default)]
    input_tokens: u32,
    #[serde(default)]
    cached_input_tokens: u32,
    #[serde(default)]
    output_tokens: u32,
    issue_id: Option<String>,
    project_id: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct CostEvent {
    id: Uuid,
    #[serde(flatten)]
    cost: Cost,
}

pub(super) async fn report(desk: Desk, cost: Cost) -> Reply<CostEvent> {
    let agent = desk.name(&cost.agent_id);
    let view = &desk.view;
    let run = desk.run.as_ref();
    if run.is_some() && agent != desk.caller {
        return Err(Denial::Forbidden("an agent reports only its own costs").into());
    }
    view.agents.get(agent).ok_or_else(|| missing("agent"))?;
    if cost.cost_cents > MOST_CENTS
        || [&cost.provider, &cost.model]
            .iter()
            .any(|name| name.len() > 256 || name.contains(char::is_control))
    {
        return Err(invalid(format!(
            "costCents is at most {MOST_CENTS}, and provider and model are names of at most 256 bytes"
        )));
    }
    let attribution = run.map(|run| run.attribution.clone()).unwrap_or_default();
    let issue = match attribution.issue.or(desk.name_in(cost.issue_id.clone())) {
        Some(name) => Some(desk.issue(&name).await?.name),
        None => None,
    };
    let of_issue = issue
        .as_ref()
        .and_then(|issue| view.issues.project(issue))
        .map(String::from);
    let project = attribution
        .project
        .or(of_issue)
        .or(desk.name_in(cost.project_id.clone()));
    if project
        .as_ref()
        .is_some_and(|project| !view.has_project(project))
    {
        return Err(missing("project"));
    }

    let nanos = i64::from(cost.cost_cents) * NANOS_A_CENT;
    let cache_read = cost.cached_input_tokens.into();
    let tokens = Tokens {
        input: i64::from(cost.input_tokens) + cache_read,
        cache_read,
        output: cost.output_tokens.into(),
        ..Tokens::default()
    };
    let call = Call {
        id: Uuid::now_v7(),
        agent,
        run: run.and_then(|run| run.id.parse().ok()).unwrap_or_default(),
        project: project.as_deref(),
        issue: issue.as_deref(),
        provider: &cost.provider,
        model: &cost.model,
        scopes: &Vec::from_iter(
            view.scopes(agent, project.as_deref())
                .into_iter()
                .chain(issue.clone().map(Scope::Issue)),
        ),
        replica: &desk
            .gateway
            .membership
            .lease()
            .ok_or_else(ApiError::draining)?,
        time: Duration::from_secs(60),
        worst_input: tokens.input,
        worst_output: tokens.output,
        most_calls: i64::MAX,
        allowance: None,
        max_calls: i64::MAX,
        worst_nanos: Some(nanos),
    };
    // The money is spent already, so no Budget is asked.
    desk.tenant.reserve(&call, &[]).await?;
    desk.tenant
        .settle(call.id, Charge::Reported(tokens, nanos))
        .await?;
    desk.gateway
        .bus
        .publish(Event::Spent(desk.namespace.clone()));
    Ok(CostEvent { id: call.id, cost })
}

/// Days in UTC, both included, as `2027-01-31` or a timestamp. With neither, this month.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Span {
    from: Option<String>,
    to: Option<String>,
}

async fn totals(desk: &Desk, Span { from, to }: Span, by: Grouping) -> Reply<Vec<Total>> {
    let day = |text: Option<String>| {
        text.map(|text| format!("{text:.10}").parse().map_err(ApiError::invalid))
            .transpose()
    };
    Ok(desk
        .tenant
        .totals(by, crate::costs::days(day(from)?, day(to)?)?)
        .await?)
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct CostSummary {
    company_id: String,
    spend_cents: i64,
    budget_cents: i64,
    utilization_percent: f64,
}

pub(super) async fn summary(desk: Desk, span: Span) -> Reply<CostSummary> {
    let spend_cents = cents(
        totals(&desk, span, Grouping::Day)
            .await?
            .iter()
            .filter_map(|day| day.counts.nanodollars)
            .sum(),
    );
    let limit = Money::read(&desk)
        .await?
        .month(&desk, &Scope::Company)
        .budget_monthly_cents;
    let utilization_percent = percent(Some(spend_cents), limit);
    Ok(CostSummary {
        company_id: desk.namespace,
        spend_cents,
        budget_cents: limit.unwrap_or(0),
        utilization_percent,
    })
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Spend {
    cost_cents: i64,
    /// Those that were not read from a cache.
    input_tokens: i64,
    cached_input_tokens: i64,
    output_tokens: i64,
}

fn spend(Total { counts, .. }: &Total) -> Spend {
    Spend {
        cost_cents: cents(counts.nanodollars.unwrap_or(0)),
        input_tokens: counts.input_tokens - counts.cache_read_tokens,
        cached_input_tokens: counts.cache_read_tokens,
        output_tokens: counts.output_tokens,
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct AgentCosts {
    agent_id: String,
    agent_name: String,
    #[serde(flatten)]
    spend: Spend,
}

pub(super) async fn by_agent(desk: Desk, span: Span) -> Reply<Vec<AgentCosts>> {
    let describe = |total: &Total| {
        let agent_name = total.key.clone().filter(|agent| desk.oversees(agent))?;
        Some(AgentCosts {
            agent_id: desk.id(&agent_name),
            agent_name,
            spend: spend(total),
        })
    };
    Ok(totals(&desk, span, Grouping::Agent)
        .await?
        .iter()
        .filter_map(describe)
        .collect())
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ProjectCosts {
    project_id: String,
    project_name: String,
    #[serde(flatten)]
    spend: Spend,
}

pub(super) async fn by_project(desk: Desk, span: Span) -> Reply<Vec<ProjectCosts>> {
    let describe = |total: &Total| {
        let project_name = total.key.clone()?;
        Some(ProjectCosts {
            project_id: desk.id(&project_name),
            project_name,
            spend: spend(total),
        })
    };
    Ok(totals(&desk, span, Grouping::Project)
        .await?
        .iter()
        .filter_map(describe)
        .collect())
}
