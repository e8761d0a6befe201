//! Describes a Budget's limits, and what its spend means for the agents under it.

mod fit;
#[cfg(test)]
mod tests;

use std::fmt;

use cadre_crds::{Budget, BudgetPeriod, BudgetRuntime, BudgetScope};
use chrono::{Datelike, Months, NaiveDate};
pub use fit::{Fit, Patience, fit};
use kube::ResourceExt;

pub const NANOS_A_CENT: i64 = 10_000_000;

/// Counts money in billionths of a US dollar, and tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amount {
    pub nanos: i64,
    pub tokens: i64,
}

impl Amount {
    /// Returns the money in cents, rounded up.
    pub fn cents(self) -> i64 {
        self.nanos.saturating_add(NANOS_A_CENT - 1) / NANOS_A_CENT
    }
}

impl std::ops::Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            nanos: self.nanos.saturating_add(other.nanos),
            tokens: self.tokens.saturating_add(other.tokens),
        }
    }
}

/// Holds limits on either or both parts of an [`Amount`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ceiling {
    pub nanos: Option<i64>,
    pub tokens: Option<i64>,
}

impl Ceiling {
    /// Returns the limits for which `test(amount, limit)` holds, if there are any.
    fn filter(self, amount: Amount, test: impl Fn(i128, i128) -> bool) -> Option<Self> {
        let pick = |limit: Option<i64>, amount: i64| {
            limit.filter(|limit| test(amount.into(), (*limit).into()))
        };
        let picked = Self {
            nanos: pick(self.nanos, amount.nanos),
            tokens: pick(self.tokens, amount.tokens),
        };
        (picked != Self::default()).then_some(picked)
    }

    fn exceeded_by(self, amount: Amount) -> Option<Self> {
        self.filter(amount, |amount, limit| amount > limit)
    }
}

/// Says whose spend a counter adds up. Its text is the counter's key in the database.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Company,
    Team(String),
    Agent(String),
    Project(String),
    /// Its counter has the Issue's own calls. A limit on it adds the counters of the parts.
    Issue(String),
    /// This scope covers the calls that the host pays for. Only the host's plan has it.
    Host,
}

impl Scope {
    /// An Issue ends, so its money is given once.
    fn default_period(&self) -> BudgetPeriod {
        match self {
            Self::Issue(_) => BudgetPeriod::Lifetime,
            _ => BudgetPeriod::Month,
        }
    }

    /// Returns the agent that the scope names.
    pub fn agent(&self) -> Option<&str> {
        if let Self::Agent(name) | Self::Team(name) = self {
            Some(name)
        } else {
            None
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Company => write!(f, "company"),
            Self::Host => write!(f, "host"),
            Self::Team(name) => write!(f, "team/{name}"),
            Self::Agent(name) => write!(f, "agent/{name}"),
            Self::Issue(name) => write!(f, "issue/{name}"),
            Self::Project(name) => write!(f, "project/{name}"),
        }
    }
}

/// Holds a Budget's spec, with its defaults filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    pub name: String,
    pub scope: Scope,
    pub period: BudgetPeriod,
    pub ceiling: Ceiling,
    pub warn_percent: i32,
}

/// Says how a Budget stands in its current period.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    pub spent: Amount,
    /// This is the sum of the worst cases of the calls in progress.
    pub held: Amount,
    /// Approved overrides add this much to the limit on money.
    pub extra_nanos: i64,
    /// These agents were refused under this limit, or under one no lower.
    pub refused: Vec<String>,
}

/// Says why a Budget stops work.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{cause}; {remedy}{or_wait}")]
pub struct Stop {
    cause: String,
    remedy: &'static str,
    or_wait: &'static str,
}

impl Stop {
    pub const REASON: &str = "BudgetExhausted";
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.scope != Scope::Host {
            f.write_str("Budget ")?;
        }
        f.write_str(&self.name)
    }
}

impl Limit {
    pub fn of(budget: &Budget) -> Self {
        let spec = &budget.spec;
        let BudgetScope {
            agent,
            team,
            project,
            issue,
            ..
        } = spec.scope.clone().unwrap_or_default();
        let scope = agent
            .map(Scope::Agent)
            .or(team.map(Scope::Team))
            .or(project.map(Scope::Project))
            .or(issue.map(Scope::Issue))
            .unwrap_or(Scope::Company);
        let nanos = spec
            .limit_cents
            .map(|cents| cents.saturating_mul(NANOS_A_CENT));
        Self {
            name: budget.name_any(),
            period: spec.period.unwrap_or(scope.default_period()),
            scope,
            ceiling: Ceiling {
                nanos,
                tokens: spec.limit_tokens,
            },
            warn_percent: spec.warn_percent.unwrap_or(80),
        }
    }

    fn in_force(&self, standing: &Standing) -> Ceiling {
        Ceiling {
            nanos: self
                .ceiling
                .nanos
                .map(|nanos| nanos.saturating_add(standing.extra_nanos)),
            ..self.ceiling
        }
    }

    pub fn is_reached(&self, standing: &Standing) -> bool {
        self.in_force(standing)
            .filter(standing.spent, |spent, limit| spent >= limit)
            .is_some()
    }

    pub fn warns(&self, standing: &Standing) -> bool {
        self.in_force(standing)
            .filter(standing.spent, |spent, limit| {
                spent * 100 >= limit * i128::from(self.warn_percent)
            })
            .is_some()
    }

    /// Returns why the Budget stops `agent`, if it does. A Budget that is spent stops all whom it
    /// covers. Until then, it stops those whom it refused.
    pub fn stop(&self, standing: &Standing, agent: &str) -> Option<Stop> {
        let ceiling = self.in_force(standing);
        if let Some(reached) = ceiling.filter(standing.spent, |spent, limit| spent >= limit) {
            return Some(self.stop_at(reached, format!("{self} is spent")));
        }
        if standing.refused.iter().any(|name| name == agent) {
            return Some(self.refusal(agent));
        }
        None
    }

    pub fn refusal(&self, agent: &str) -> Stop {
        let cause = format!("{self} has too little left for the next model call of agent {agent}");
        self.stop_at(self.ceiling, cause)
    }

    fn stop_at(&self, ceiling: Ceiling, cause: String) -> Stop {
        let remedy = match (ceiling.nanos, ceiling.tokens) {
            _ if self.scope == Scope::Host => {
                "ask for a higher monthlyCents, use a Provider of your own"
            }
            (Some(_), Some(_)) => "raise its limitCents and limitTokens",
            (Some(_), None) => "raise its limitCents",
            (None, _) => "raise its limitTokens",
        };
        let or_wait = match self.period {
            BudgetPeriod::Month => ", or wait for the next month (UTC)",
            BudgetPeriod::Day => ", or wait for the next day (UTC)",
            _ => "",
        };
        Stop {
            cause,
            remedy,
            or_wait,
        }
    }

    /// Builds the status that the gateway publishes.
    pub fn runtime(&self, standing: &Standing, today: NaiveDate) -> BudgetRuntime {
        let next = match self.period {
            BudgetPeriod::Month => today
                .with_day(1)
                .and_then(|first| first.checked_add_months(Months::new(1))),
            BudgetPeriod::Day => today.succ_opt(),
            _ => None,
        };
        let mut runtime = BudgetRuntime::default();
        runtime.scope = self.scope.to_string();
        runtime.period = self.period;
        runtime.spent_nanodollars = standing.spent.nanos;
        runtime.spent_tokens = standing.spent.tokens;
        runtime.extra_nanodollars = standing.extra_nanos;
        runtime.resets_at = next.map(|day| format!("{day}T00:00:00Z"));
        runtime.refused.clone_from(&standing.refused);
        runtime
    }

    /// Returns what the gateway last published, unless that was for another scope or period.
    pub fn published<'a>(&self, budget: &'a Budget) -> Option<&'a BudgetRuntime> {
        let runtime = budget.status.as_ref()?.runtime.as_ref();
        runtime.filter(|runtime| {
            runtime.period == self.period && runtime.scope == self.scope.to_string()
        })
    }

    pub fn published_standing(&self, budget: &Budget) -> Standing {
        let runtime = self.published(budget).cloned().unwrap_or_default();
        let spent = Amount {
            nanos: runtime.spent_nanodollars,
            tokens: runtime.spent_tokens,
        };
        Standing {
            spent,
            held: Amount::default(),
            extra_nanos: runtime.extra_nanodollars,
            refused: runtime.refused,
        }
    }
}

/// Returns the part of a Budget's status that decides whom it pauses. A view is out of date when
/// this changes.
pub fn pauses(budget: &Budget) -> (bool, i64, Vec<String>) {
    let limit = Limit::of(budget);
    let standing = limit.published_standing(budget);
    (
        limit.is_reached(&standing),
        standing.extra_nanos,
        standing.refused,
    )
}
