//! Shows what model calls have cost: by day, agent and model, and against each Budget.

use std::{collections::HashMap, sync::Arc};

use cadre_crds::{Budget, BudgetPeriod};
use cadre_rules::budget::{Limit, Scope};
use cadre_store::{Days, Grouping, Total};
use chrono::{Datelike, Months, NaiveDate};
use maud::{Markup, html};

use super::{
    parts::{self, by_name, dollars, empty, grouped, heading},
    visit::{Page, Visit},
};

const BARS: usize = 12;

pub(super) fn budgets(budgets: &[Arc<Budget>]) -> Markup {
    html! {
        @for budget in budgets { (parts::budget(budget)) }
        @if budgets.is_empty() {
            (empty("chart", "No Budget yet", html! { "Nothing limits spend until you apply one." }))
        }
    }
}

/// Amounts are in dollars, or in tokens if no call had a price.
#[derive(Clone, Copy)]
struct Unit {
    is_money: bool,
}

impl Unit {
    fn of(self, total: &Total) -> i64 {
        if self.is_money {
            total.counts.nanodollars.unwrap_or(0)
        } else {
            total.counts.input_tokens + total.counts.output_tokens
        }
    }

    fn show(self, amount: i64) -> String {
        if self.is_money {
            dollars(amount)
        } else {
            format!("{} tokens", grouped(amount))
        }
    }
}

/// `allowance` is a day's share of the company's Budget.
fn by_day(totals: &[Total], first: NaiveDate, unit: Unit, allowance: Option<i64>) -> Markup {
    let amounts = HashMap::<_, _>::from_iter(
        totals
            .iter()
            .map(|total| (total.key.clone().unwrap_or_default(), unit.of(total))),
    );
    let days = Vec::from_iter(
        first
            .iter_days()
            .take(first.num_days_in_month().into())
            .map(|day| (day, amounts.get(&day.to_string()).copied().unwrap_or(0))),
    );
    let top = days
        .iter()
        .map(|(_, amount)| *amount)
        .chain(allowance)
        .max()
        .unwrap_or(0)
        .max(1);
    let height = |amount: i64| 100.0 * amount as f64 / top as f64;
    let step = 100.0 / days.len() as f64;
    html! {
        div.row.muted {
            span { (unit.show(top)) }
            @if let Some(allowance) = allowance {
                span.legend { (unit.show(allowance)) " a day keeps to the Budget" }
            }
        }
        svg.days
            viewBox="0 0 100 100"
            preserveAspectRatio="none"
            role="img"
            aria-label="Spend by day"
        {
            @for level in [0, 50, 100] { line x1="0" x2="100" y1=(level) y2=(level) {} }
            @for (place, (day, amount)) in days.iter().enumerate() {
                rect
                    x=((place as f64 + 0.15) * step)
                    width=(0.7 * step)
                    y=(100.0 - height(*amount))
                    height=(height(*amount))
                {
                    title { (day.format("%-d %b")) ": " (unit.show(*amount)) }
                }
            }
            @if let Some(level) = allowance.map(|allowance| 100.0 - height(allowance)) {
                line.limit x1="0" x2="100" y1=(level) y2=(level) {}
            }
        }
        div.row.muted {
            @for place in [0, days.len() / 2, days.len() - 1] {
                span { (days[place].0.format("%-d %b")) }
            }
        }
    }
}

/// `limit` gives the most that a key may spend, if anything does.
fn bars(
    mut totals: Vec<Total>,
    unit: Unit,
    label: impl Fn(&str) -> Markup,
    limit: impl Fn(&str) -> Option<i64>,
) -> Markup {
    totals.sort_by_key(|total| -unit.of(total));
    let top = totals.first().map_or(0, |total| unit.of(total)).max(1);
    html! {
        @for (key, amount) in
            totals
                .iter()
                .take(BARS)
                .map(|total| (total.key.as_deref().unwrap_or("none"), unit.of(total)))
        {
            div.gauge {
                div.row {
                    (label(key))
                    span.figure {
                        (unit.show(amount))
                        @if let Some(most) = limit(key) { span.muted { " of " (unit.show(most)) } }
                    }
                }
                progress.busy max=(top) value=(amount) aria-label=(key) {}
            }
        }
        @if totals.len() > BARS {
            p.muted { code { "cadre costs" } " has the other " (totals.len() - BARS) "." }
        }
        @if totals.is_empty() { p.muted { "No model call in this month." } }
    }
}

pub(super) async fn show(visit: Visit) -> Page {
    let tenant = visit.open("budgets").await?.tenant;
    let today = visit.core.store.today().await?;
    let asked = visit
        .query_field("month")
        .and_then(|month| format!("{month}-01").parse::<NaiveDate>().ok());
    let first = asked
        .filter(|day| day.year() >= 2000 && *day <= today)
        .or(today.with_day(1))
        .unwrap_or(today);
    let before = first - Months::new(1);
    let after = first + Months::new(1);
    let totals = |by| {
        tenant.totals(
            by,
            Days {
                from: Some(first),
                to: after.pred_opt(),
            },
        )
    };
    let (days, agents, models) = tokio::try_join!(
        totals(Grouping::Day),
        totals(Grouping::Agent),
        totals(Grouping::Model)
    )?;
    let unit = Unit {
        is_money: days.is_empty() || days.iter().any(|day| day.counts.nanodollars > Some(0)),
    };
    let ceiling = |limit: &Limit| {
        if unit.is_money {
            limit.ceiling.nanos
        } else {
            limit.ceiling.tokens
        }
    };
    let most = |scope: Scope, period| {
        visit
            .view
            .limits_of(&scope)
            .filter(|limit| limit.period == period)
            .filter_map(ceiling)
            .min()
    };
    let spread = most(Scope::Company, BudgetPeriod::Month)
        .map(|most| most / i64::from(first.num_days_in_month()));
    let allowance = spread
        .into_iter()
        .chain(most(Scope::Company, BudgetPeriod::Day))
        .min();
    let sum = days.iter().map(|day| unit.of(day)).sum();
    let (calls, unpriced) = days.iter().fold((0, 0), |(calls, unpriced), day| {
        (calls + day.calls, unpriced + day.unpriced)
    });
    let month = |day: NaiveDate| {
        html! {
            a.button href={ "?month=" (day.format("%Y-%m")) } { (day.format("%B")) }
        }
    };
    let about = html! {
        (unit.show(sum)) " in " (first.format("%B %Y")) ", over " (grouped(calls)) " model calls."
        @if unit.is_money && unpriced > 0 { " " (grouped(unpriced)) " had no price." }
    };
    let content = html! {
        (heading("Costs", about, html! { (month(before)) @if after <= today { (month(after)) } }))
        div.stack {
            section.card { h2 { "By day" } (by_day(&days, first, unit, allowance)) }
            div.thirds {
                section.card {
                    h2 { "By agent" }
                    (bars(
                        agents,
                        unit,
                        |name| visit.agent_link(name),
                        |name| most(Scope::Agent(name.into()), BudgetPeriod::Month),
                    ))
                }
                section.card {
                    h2 { "By model" }
                    (bars(models, unit, |name| html! { span.clip { (name) } }, |_| None))
                }
                section.card {
                    h2 { "Budgets now" }
                    (budgets(
                        &by_name(visit.core.cluster.directory.budgets.within(&visit.namespace)),
                    ))
                }
            }
        }
    };
    visit.page("costs", "Costs", content).await
}
