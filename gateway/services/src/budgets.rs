//! Presents Budgets as Paperclip's monthly limits, policies and incidents. In all of these, 0 means
//! no limit.

use std::collections::HashMap;

use cadre_core::error::{ServiceError, ServiceResult};
use cadre_crds::{Budget, BudgetPeriod};
use cadre_rules::budget::{Amount, Limit, NANOS_A_CENT, Scope};
use cadre_store::{Balances, LogEntry};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    agents,
    caller::Caller,
    company,
    fields::{given, typed},
    permissions,
    writes::named_after,
};

pub fn cents(nanos: i64) -> i64 {
    Amount { nanos, tokens: 0 }.cents()
}

pub(crate) fn percent(spent: Option<i64>, limit: Option<i64>) -> f64 {
    match (spent, limit) {
        (Some(spent), Some(limit)) if limit > 0 => {
            (spent as f64 * 10_000.0 / limit as f64).round() / 100.0
        }
        _ => 0.0,
    }
}

/// Both are null for a caller who may not see them.
#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Month {
    pub(crate) budget_monthly_cents: Option<i64>,
    pub(crate) spent_monthly_cents: Option<i64>,
}

/// This is this month's spend by scope, if the caller may see it.
#[derive(Default)]
pub struct Money(Option<HashMap<String, i64>>);

fn limits_of<'a>(
    caller: &'a Caller,
    scope: &'a Scope,
    period: BudgetPeriod,
) -> impl Iterator<Item = &'a Limit> {
    caller
        .view
        .limits_of(scope)
        .filter(move |limit| limit.period == period)
}

impl Money {
    pub async fn read(caller: &Caller) -> ServiceResult<Self> {
        if caller.require("list", "budgets").await.is_err() {
            return Ok(Self(None));
        }
        Ok(Self(Some(caller.tenant.spent_this_month().await?)))
    }

    pub fn month(&self, caller: &Caller, scope: &Scope) -> Month {
        let Some(spent) = &self.0 else {
            return Month::default();
        };
        let lowest = limits_of(caller, scope, BudgetPeriod::Month)
            .filter_map(|limit| limit.ceiling.nanos)
            .min();
        let spent = spent.get(&scope.to_string()).copied();
        Month {
            budget_monthly_cents: Some(cents(lowest.unwrap_or(0))),
            spent_monthly_cents: Some(cents(spent.unwrap_or(0))),
        }
    }
}

/// Changes each Budget of this scope and period, or makes one.
async fn set(
    caller: &mut Caller,
    scope: Scope,
    period: BudgetPeriod,
    amount: u32,
    warn_percent: Option<u8>,
) -> ServiceResult<()> {
    let existing = Vec::from_iter(
        limits_of(caller, &scope, period).filter_map(|limit| caller.find::<Budget>(&limit.name)),
    );
    let limit = Some(amount).filter(|cents| *cents > 0);
    let text = scope.to_string();
    let mut fields = given(json!({"warnPercent": warn_percent}));
    fields["limitCents"] = json!(limit);
    let mut names = Vec::from_iter(existing.iter().map(|budget| budget.name_any()));
    for budget in &existing {
        match (limit, budget.spec.limit_tokens) {
            (None, None) => caller.delete(&**budget).await?,
            _ => drop(caller.patch(&**budget, fields.clone()).await?),
        }
    }
    if existing.is_empty() && limit.is_some() {
        fields["scope"] = json!(text.split_once('/').map(|(kind, name)| json!({kind: name})));
        fields["period"] = json!(period);
        // A hire's Budget is named like this too.
        let budget = Budget::new(&text.replace('/', "-"), typed(&fields)?);
        let is_taken = caller.find::<Budget>(&budget.name_any()).is_some();
        let budget = if is_taken {
            named_after(&text, budget)
        } else {
            budget
        };
        names.push(caller.create(&budget).await?.name_any());
    }
    for name in names {
        caller
            .log("budget", &name, "updated", json!({"limitCents": limit}))
            .await?;
    }
    Ok(())
}

pub(crate) async fn set_monthly(
    caller: &mut Caller,
    scope: Scope,
    amount: Option<u32>,
) -> ServiceResult<()> {
    let Some(amount) = amount else { return Ok(()) };
    set(caller, scope, BudgetPeriod::Month, amount, None).await
}

/// Refuses what [`set_monthly`] would, and changes nothing. A request with several parts asks this
/// before its first write.
pub(crate) async fn check_monthly(
    caller: &Caller,
    scope: Scope,
    amount: Option<u32>,
) -> ServiceResult<()> {
    set_monthly(&mut caller.dry_run(), scope, amount).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Monthly {
    budget_monthly_cents: u32,
}

pub async fn set_for_company(
    caller: &mut Caller,
    monthly: Monthly,
) -> ServiceResult<company::CompanyResponse> {
    caller.check(permissions::EDIT_BUDGETS).await?;
    set_monthly(caller, Scope::Company, Some(monthly.budget_monthly_cents)).await?;
    company::describe(caller).await
}

pub async fn set_for_agent(
    caller: &mut Caller,
    name: &str,
    monthly: Monthly,
) -> ServiceResult<agents::AgentResponse> {
    caller.check(permissions::EDIT_BUDGETS).await?;
    caller
        .view
        .agents
        .get(name)
        .ok_or_else(|| ServiceError::missing("agent"))?;
    set_monthly(
        caller,
        Scope::Agent(name.to_owned()),
        Some(monthly.budget_monthly_cents),
    )
    .await?;
    agents::named(caller, name).await
}

const WINDOWS: [(&str, BudgetPeriod); 3] = [
    ("calendar_month_utc", BudgetPeriod::Month),
    ("calendar_day_utc", BudgetPeriod::Day),
    ("lifetime", BudgetPeriod::Lifetime),
];

#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    /// This is the Budget's id.
    policy_id: String,
    scope_type: String,
    scope_id: String,
    metric: &'static str,
    window_kind: &'static str,
    /// This includes what approved overrides add.
    amount: i64,
    observed_amount: i64,
    utilization_percent: f64,
    warn_percent: i32,
    hard_stop_enabled: bool,
    /// This is `ok`, `warning` or `hard_stop`.
    status: &'static str,
}

fn policy(caller: &Caller, limit: &Limit, balances: &Balances) -> Policy {
    let standing = balances.of(limit);
    let text = limit.scope.to_string();
    let (kind, scope_id) = text
        .split_once('/')
        .map_or((&*text, caller.namespace.clone()), |(kind, name)| {
            (kind, caller.id(name))
        });
    let amount = limit.ceiling.nanos.map_or(0, |nanos| {
        nanos.saturating_add(standing.extra_nanos) / NANOS_A_CENT
    });
    let stops = limit.is_reached(&standing) || !standing.refused.is_empty();
    Policy {
        policy_id: caller.id(&limit.name),
        scope_type: kind.into(),
        scope_id,
        metric: "billed_cents",
        window_kind: WINDOWS
            .iter()
            .find(|(_, period)| *period == limit.period)
            .map_or("lifetime", |(name, _)| name),
        amount,
        observed_amount: standing.spent.cents(),
        utilization_percent: percent(Some(standing.spent.cents()), Some(amount)),
        warn_percent: limit.warn_percent,
        hard_stop_enabled: true,
        status: if stops {
            "hard_stop"
        } else if limit.warns(&standing) {
            "warning"
        } else {
            "ok"
        },
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NewPolicy {
    /// This is `company`, `agent`, `team`, `project` or `issue`.
    scope_type: String,
    scope_id: String,
    /// This is `calendar_month_utc`, `calendar_day_utc` or `lifetime`. If it is left out, a
    /// project's or an Issue's is `lifetime`.
    window_kind: Option<String>,
    amount: u32,
    warn_percent: Option<u8>,
    /// A Budget always stops work, so false is refused.
    hard_stop_enabled: Option<bool>,
}

/// Returns `None` if the amount was 0, and so no Budget is left.
pub async fn set_policy(caller: &mut Caller, new: NewPolicy) -> ServiceResult<Option<Policy>> {
    caller.check(permissions::EDIT_BUDGETS).await?;
    let name = caller.name_of(&new.scope_id).to_owned();
    let scope = match new.scope_type.as_str() {
        "company" if name == caller.namespace => Scope::Company,
        "agent" if caller.view.agents.contains_key(&name) => Scope::Agent(name),
        "team" if caller.view.agents.contains_key(&name) => Scope::Team(name),
        "project" if caller.view.has_project(&name) => Scope::Project(name),
        "issue" if caller.view.issues.all.contains_key(&name) => Scope::Issue(name),
        _ => return Err(ServiceError::missing("scope")),
    };
    let default_window = if matches!(scope, Scope::Project(_) | Scope::Issue(_)) {
        "lifetime"
    } else {
        "calendar_month_utc"
    };
    let window = new.window_kind.as_deref().unwrap_or(default_window);
    let (_, period) = WINDOWS
        .into_iter()
        .find(|(name, _)| *name == window)
        .ok_or_else(|| ServiceError::unprocessable("windowKind is unknown"))?;
    if new.hard_stop_enabled == Some(false) {
        return Err(ServiceError::unprocessable(
            "a Budget always stops work at its limit; for a warning alone, set a high amount \
             and a low warnPercent",
        ));
    }
    set(caller, scope.clone(), period, new.amount, new.warn_percent).await?;
    let Some(limit) = limits_of(caller, &scope, period).next() else {
        return Ok(None);
    };
    Ok(Some(policy(
        caller,
        limit,
        &caller.tenant.balances(&[limit]).await?,
    )))
}

/// An incident is a Budget that warns or stops work.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Incident {
    id: String,
    #[serde(flatten)]
    policy: Policy,
    /// This is `soft` or `hard`.
    threshold_type: &'static str,
    amount_limit: i64,
    amount_observed: i64,
}

impl Incident {
    fn of(policy: Policy, status: &'static str) -> Self {
        Self {
            id: policy.policy_id.clone(),
            threshold_type: if policy.status == "hard_stop" {
                "hard"
            } else {
                "soft"
            },
            amount_limit: policy.amount,
            amount_observed: policy.observed_amount,
            policy: Policy { status, ..policy },
        }
    }
}

/// Returns the key that the log has once the board has dismissed a Budget's incident, at this limit
/// and in this period.
fn dismissal_key(limit: &Limit, balances: &Balances, policy: &Policy) -> String {
    let resets = limit
        .runtime(&balances.of(limit), balances.today)
        .resets_at
        .unwrap_or_default();
    format!(
        "budget/{}/{resets}/{}/{}",
        limit.name, policy.amount, policy.status
    )
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BudgetOverview {
    policies: Vec<Policy>,
    pub(crate) active_incidents: Vec<Incident>,
}

pub async fn standing(caller: &Caller) -> ServiceResult<BudgetOverview> {
    let own_issue = caller
        .run()
        .and_then(|run| run.attribution.issue.as_deref());
    let over_own_issue = caller.tenant.issue_limits(&caller.view, own_issue).await?;
    let concerns = |limit: &&Limit| {
        // The scope would name an Issue that may be outside an agent's line.
        if matches!(limit.scope, Scope::Issue(_)) {
            return caller.is_person() || over_own_issue.contains(limit);
        }
        limit.scope.agent().is_none_or(|agent| {
            caller.oversees(agent) || caller.view.may_cover(limit, &caller.name)
        })
    };
    let mut limits = Vec::from_iter(caller.view.all_limits().filter(concerns));
    limits.sort_by_key(|limit| &limit.name);
    let balances = caller.tenant.balances(&limits).await?;
    let policies = Vec::from_iter(limits.iter().map(|limit| policy(caller, limit, &balances)));
    let keys = Vec::from_iter(
        limits
            .iter()
            .zip(&policies)
            .map(|(limit, policy)| dismissal_key(limit, &balances, policy)),
    );
    let dismissed = caller.tenant.logged(&keys).await?;
    let open = policies
        .iter()
        .zip(&keys)
        .filter(|(policy, key)| policy.status != "ok" && !dismissed.contains(key));
    Ok(BudgetOverview {
        active_incidents: open
            .map(|(policy, _)| Incident::of(policy.clone(), "open"))
            .collect(),
        policies,
    })
}

pub async fn overview(caller: &Caller) -> ServiceResult<BudgetOverview> {
    caller.check(permissions::READ_COSTS).await?;
    standing(caller).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    RaiseBudgetAndResume,
    KeepPaused,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Resolution {
    action: Action,
    /// This is the new limit, which must be above what is spent.
    amount: Option<u32>,
    decision_note: Option<String>,
}

pub async fn resolve(
    caller: &mut Caller,
    key: &str,
    Resolution {
        action,
        amount,
        decision_note,
    }: Resolution,
) -> ServiceResult<Incident> {
    caller.check(permissions::EDIT_BUDGETS).await?;
    let budget = caller
        .find::<Budget>(caller.name_of(key))
        .ok_or_else(|| ServiceError::missing("incident"))?;
    let limit = Limit::of(&budget);
    let balances = caller.tenant.balances(&[&limit]).await?;
    let policy = policy(caller, &limit, &balances);
    if policy.status == "ok" {
        return Err(ServiceError::missing("incident"));
    }
    let details =
        json!({"note": decision_note.map(|note| format!("{note:.2048}")), "limitCents": amount});
    if let Action::KeepPaused = action {
        let event = caller.event(&limit.name, "budget.incident_dismissed", details);
        caller
            .tenant
            .log(&[LogEntry {
                entity_type: "budget".into(),
                once: Some(dismissal_key(&limit, &balances, &policy)),
                ..event
            }])
            .await?;
        return Ok(Incident::of(policy, "dismissed"));
    }
    let amount = amount.filter(|cents| i64::from(*cents) > policy.observed_amount);
    let amount = amount.ok_or_else(|| {
        ServiceError::unprocessable(format!(
            "amount must be above the {} cents that are spent",
            policy.observed_amount
        ))
    })?;
    caller
        .patch(&*budget, json!({"limitCents": amount}))
        .await?;
    caller
        .log("budget", &limit.name, "incident_resolved", details)
        .await?;
    Ok(Incident::of(policy, "resolved"))
}

#[test]
fn a_percentage_has_two_decimals_and_is_zero_without_a_limit() {
    assert_eq!(percent(Some(1), Some(3)), 33.33);
    assert_eq!(percent(Some(300), Some(200)), 150.0);
    assert_eq!(percent(Some(5), Some(0)), 0.0);
    assert_eq!(percent(None, Some(5)), 0.0);
}
