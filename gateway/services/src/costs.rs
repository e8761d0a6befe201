//! Presents the ledger in Paperclip's shapes, and records costs that did not pass the proxy.

use std::time::Duration;

use cadre_core::{
    bus::Event,
    error::{ServiceError, ServiceResult},
};
use cadre_rules::{
    budget::{NANOS_A_CENT, Scope},
    issues::Denial,
    prices::Tokens,
};
use cadre_store::{Call, Charge, Days, Grouping, Total};
use chrono::{Datelike, NaiveDate};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    budgets::{Money, cents, percent},
    caller::Caller,
    permissions,
};

const MAX_CENTS: u32 = 1_000_000;

/// A cost counts in the period in which it is posted. An agent's cost goes to its run's Issue and
/// project.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cost {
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
pub struct CostEvent {
    id: Uuid,
    #[serde(flatten)]
    cost: Cost,
}

pub async fn report(caller: &Caller, cost: Cost) -> ServiceResult<CostEvent> {
    caller.check(permissions::REPORT_COSTS).await?;
    let agent = caller.name_of(&cost.agent_id);
    let view = &caller.view;
    let run = caller.run();
    if run.is_some() && agent != caller.name {
        return Err(Denial::Forbidden("an agent reports only its own costs").into());
    }
    view.agents
        .get(agent)
        .ok_or_else(|| ServiceError::missing("agent"))?;
    if cost.cost_cents > MAX_CENTS
        || [&cost.provider, &cost.model]
            .iter()
            .any(|name| name.len() > 256 || name.contains(char::is_control))
    {
        return Err(ServiceError::unprocessable(format!(
            "costCents is at most {MAX_CENTS}, and provider and model are names of at most \
             256 bytes"
        )));
    }
    let own_issue = run.and_then(|run| run.issue()).map(String::from);
    let own_project = run.and_then(|run| run.attribution.project.clone());
    let issue = match own_issue.or(caller.name_in(cost.issue_id.clone())) {
        Some(name) => Some(caller.issue(&name).await?.name),
        None => None,
    };
    let of_issue = issue
        .as_ref()
        .and_then(|issue| view.issues.project(issue))
        .map(String::from);
    let project = own_project
        .or(of_issue)
        .or(caller.name_in(cost.project_id.clone()));
    if project
        .as_ref()
        .is_some_and(|project| !view.has_project(project))
    {
        return Err(ServiceError::missing("project"));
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
        run: run.map(|run| run.id).unwrap_or_default(),
        project: project.as_deref(),
        issue: issue.as_deref(),
        provider: &cost.provider,
        model: &cost.model,
        scopes: &Vec::from_iter(
            view.scopes(agent, project.as_deref())
                .into_iter()
                .chain(issue.clone().map(Scope::Issue)),
        ),
        replica: &caller
            .core
            .replica
            .membership
            .lease()
            .ok_or_else(ServiceError::draining)?,
        time: Duration::from_secs(60),
        worst_input: tokens.input,
        worst_output: tokens.output,
        most_calls: i64::MAX,
        allowance: None,
        max_calls: i64::MAX,
        worst_nanos: Some(nanos),
    };
    // The money is spent already, so no Budget is asked.
    caller.tenant.reserve(&call, &[]).await?;
    caller
        .tenant
        .settle(call.id, Charge::Reported(tokens, nanos))
        .await?;
    let bus = &caller.core.bus;
    bus.publish(Event::Spent(caller.namespace.clone()));
    if let Some(issue) = &issue {
        bus.issue_changed(&caller.namespace, issue);
    }
    Ok(CostEvent { id: call.id, cost })
}

/// Both ends are days in UTC and are included. Each is written as `2027-01-31` or as a timestamp.
/// With neither, the span is this month.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Span {
    pub from: Option<String>,
    pub to: Option<String>,
}

async fn totals(
    caller: &Caller,
    Span { from, to }: Span,
    by: Grouping,
) -> ServiceResult<Vec<Total>> {
    let day = |text: Option<String>| {
        text.map(|text| format!("{text:.10}").parse().map_err(ServiceError::invalid))
            .transpose()
    };
    Ok(caller
        .tenant
        .totals(by, days(day(from)?, day(to)?)?)
        .await?)
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CostSummary {
    company_id: String,
    spend_cents: i64,
    budget_cents: i64,
    utilization_percent: f64,
}

pub async fn summary(caller: &Caller, span: Span) -> ServiceResult<CostSummary> {
    caller.check(permissions::READ_COSTS).await?;
    let spend_cents = cents(
        totals(caller, span, Grouping::Day)
            .await?
            .iter()
            .filter_map(|day| day.counts.nanodollars)
            .sum(),
    );
    let limit = Money::read(caller)
        .await?
        .month(caller, &Scope::Company)
        .budget_monthly_cents;
    let utilization_percent = percent(Some(spend_cents), limit);
    Ok(CostSummary {
        company_id: caller.namespace.clone(),
        spend_cents,
        budget_cents: limit.unwrap_or(0),
        utilization_percent,
    })
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spend {
    pub cost_cents: i64,
    /// These are the input tokens that were not read from a cache.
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
pub struct AgentCosts {
    agent_id: String,
    pub agent_name: String,
    #[serde(flatten)]
    pub spend: Spend,
}

pub async fn by_agent(caller: &Caller, span: Span) -> ServiceResult<Vec<AgentCosts>> {
    caller.check(permissions::READ_COSTS).await?;
    let describe = |total: &Total| {
        let agent_name = total.key.clone().filter(|agent| caller.oversees(agent))?;
        Some(AgentCosts {
            agent_id: caller.id(&agent_name),
            agent_name,
            spend: spend(total),
        })
    };
    Ok(totals(caller, span, Grouping::Agent)
        .await?
        .iter()
        .filter_map(describe)
        .collect())
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProjectCosts {
    project_id: String,
    project_name: String,
    #[serde(flatten)]
    spend: Spend,
}

pub async fn by_project(caller: &Caller, span: Span) -> ServiceResult<Vec<ProjectCosts>> {
    caller.check(permissions::READ_COSTS).await?;
    let describe = |total: &Total| {
        let project_name = total.key.clone()?;
        Some(ProjectCosts {
            project_id: caller.id(&project_name),
            project_name,
            spend: spend(total),
        })
    };
    Ok(totals(caller, span, Grouping::Project)
        .await?
        .iter()
        .filter_map(describe)
        .collect())
}

/// Checks a range of days, of which either end may be open.
pub fn days(from: Option<NaiveDate>, to: Option<NaiveDate>) -> ServiceResult<Days> {
    if from
        .iter()
        .chain(&to)
        .any(|day| !(1970..=9999).contains(&day.year()))
    {
        return Err(ServiceError::invalid(
            "from and to are days written as 2027-01-31",
        ));
    }
    if to.is_some_and(|to| from > Some(to)) {
        return Err(ServiceError::invalid("from is later than to"));
    }
    Ok(Days { from, to })
}

#[test]
fn a_range_of_days_may_be_open_but_not_reversed() {
    let january = |day| NaiveDate::from_ymd_opt(2027, 1, day);
    assert!(days(None, january(1)).is_ok());
    assert!(days(january(1), january(1)).is_ok());
    let reversed = days(january(2), january(1)).err().unwrap();
    assert_eq!(reversed.message, "from is later than to");
    assert!(days(NaiveDate::from_ymd_opt(1969, 12, 31), None).is_err());
}
