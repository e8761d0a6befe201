//! Money: reserving a call's worst case, settling it, and how Budgets stand.

use std::{collections::HashMap, time::Duration};

use cadre_crds::BudgetPeriod;
use cadre_rules::{
    allowance::Allowance,
    budget::{Amount, Ceiling, Limit, Scope, Standing, Stop},
    prices::Tokens,
};
use chrono::NaiveDate;
use uuid::Uuid;

use crate::{Lease, Result, Store, Tenant};

/// An attempt at a provider that has not begun.
pub struct Call<'a> {
    pub id: Uuid,
    pub agent: &'a str,
    pub run: Uuid,
    pub project: Option<&'a str>,
    pub issue: Option<&'a str>,
    pub provider: &'a str,
    pub model: &'a str,
    pub scopes: &'a [Scope],
    /// The call is overdue once this lease is lost, or `time` has passed.
    pub replica: &'a Lease,
    pub time: Duration,
    pub worst_input: i64,
    pub worst_output: i64,
    /// This is `None` if the model has no price.
    pub worst_nanos: Option<i64>,
    /// The tenant may have this many open calls, including this one.
    pub most_calls: i64,
    /// This is `None` for a cost that is only reported.
    pub allowance: Option<&'a Allowance>,
    /// The allowance may have this many calls, including this one.
    pub max_calls: i64,
}

/// How a call ended.
#[derive(Clone, Copy, Debug)]
pub enum Charge {
    Metered(Tokens, Option<i64>),
    /// It was made outside the proxy, and this is what its caller reported.
    Reported(Tokens, i64),
    /// Its usage is not known, so it costs its worst case.
    Estimated,
    /// Its input is known, and its output is taken at the cap.
    OutputEstimated(Tokens, Option<i64>),
    /// The provider refused it or never got it.
    Failed,
}

/// How some Budgets stood at one moment.
#[derive(Default)]
pub struct Balances {
    pub today: NaiveDate,
    standings: HashMap<String, Standing>,
}

impl Balances {
    pub fn of(&self, limit: &Limit) -> Standing {
        self.standings.get(&limit.name).cloned().unwrap_or_default()
    }

    pub fn stop(&self, limits: &[&Limit], agent: &str) -> Option<Stop> {
        limits
            .iter()
            .find_map(|limit| limit.stop(self.standings.get(&limit.name)?, agent))
    }
}

/// Some limits, as the parallel arrays that the ledger's statements take.
#[derive(Default)]
struct LimitArrays {
    names: Vec<String>,
    scopes: Vec<String>,
    periods: Vec<&'static str>,
    nanos: Vec<Option<i64>>,
    tokens: Vec<Option<i64>>,
}

impl LimitArrays {
    /// Takes each limit with its own ceiling.
    fn of(limits: &[&Limit]) -> Self {
        let mut arrays = Self::default();
        for limit in limits {
            arrays.push(limit, limit.ceiling);
        }
        arrays
    }

    fn push(&mut self, limit: &Limit, ceiling: Ceiling) {
        self.names.push(limit.name.clone());
        self.scopes.push(limit.scope.to_string());
        self.periods.push(period_kind(limit));
        self.nanos.push(ceiling.nanos);
        self.tokens.push(ceiling.tokens);
    }
}

impl Tenant {
    pub async fn balances(&self, limits: &[&Limit]) -> Result<Balances> {
        let mut balances = Balances::default();
        if limits.is_empty() {
            return Ok(balances);
        }
        let arrays = LimitArrays::of(limits);
        // `given` hides the arrays' lengths. A planner that sees them plans anew each time, which
        // takes 15 times as long as the query.
        let query = sqlx::query!(
            r#"with given (scopes, kinds, nanos, tokens, names) as materialized (
                   select $2::text[], $3::text[], $4::bigint[], $5::bigint[], $6::text[]
               )
               select ledger_today() as "today!",
                   spent_nanos as "spent_nanos!", spent_tokens as "spent_tokens!",
                   held_nanos as "held_nanos!", held_tokens as "held_tokens!",
                   extra_nanos as "extra_nanos!", refused as "refused!"
               from given, standings($1, scopes, kinds, nanos, tokens, names) order by place"#,
            self.id,
            &arrays.scopes,
            arrays.periods as _,
            arrays.nanos as _,
            arrays.tokens as _,
            &arrays.names,
        );
        let rows = query.fetch_all(&self.pool).await?;
        for (limit, row) in limits.iter().zip(rows) {
            let standing = Standing {
                spent: Amount {
                    nanos: row.spent_nanos,
                    tokens: row.spent_tokens,
                },
                held: Amount {
                    nanos: row.held_nanos,
                    tokens: row.held_tokens,
                },
                extra_nanos: row.extra_nanos,
                refused: row.refused,
            };
            balances.standings.insert(limit.name.clone(), standing);
            balances.today = row.today;
        }
        Ok(balances)
    }

    /// Returns the nanodollars that each scope has spent this month.
    pub async fn spent_this_month(&self) -> Result<HashMap<String, i64>> {
        let query = sqlx::query!(
            "select scope, nanos from counters
             where tenant = $1 and period = ledger_period('month', ledger_today())",
            self.id,
        );
        let rows = query.fetch_all(&self.pool).await?;
        Ok(rows.into_iter().map(|row| (row.scope, row.nanos)).collect())
    }

    pub async fn open_calls(&self) -> Result<i64> {
        let query = sqlx::query_scalar!(
            r#"select count(*) as "calls!" from calls where tenant = $1 and state = 'open'"#,
            self.id
        );
        Ok(query.fetch_one(&self.pool).await?)
    }

    /// Opens the call if there is a place for it, its allowance is not used up, its worst case fits
    /// all of `limits` and none of them has stopped its agent. Returns whether it was opened.
    pub async fn reserve(&self, call: &Call<'_>, limits: &[&Limit]) -> Result<bool> {
        let limits = LimitArrays::of(limits);
        let scopes = Vec::from_iter(call.scopes.iter().map(Scope::to_string));
        let allowance = call.allowance.map(Allowance::as_str);
        // `case` fixes the order of the tests, so that `has_place` takes the tenant's lock first.
        let query = sqlx::query!(
            "insert into calls (
                 tenant, agent, nanos, reserved_nanos, input_tokens, output_tokens,
                 id, run, project, issue, provider, model, scopes,
                 lease, lease_fence, deadline, allowance)
             select
                 $1, $6, $7, $7, $8::bigint, $9::bigint,
                 $10, $11, $12, $13, $14, $15, $16,
                 $17, $18, ledger_now() + $19::interval, $22
             where case
                 when not has_place($1, $21) then false
                 when calls_made($1, $22) >= $23 then false
                 else admit($1, $2, $3, $4, $5, $20, $6, $7, $8 + $9) end",
            self.id,             // $1
            &limits.scopes,      // $2
            limits.periods as _, // $3
            limits.nanos as _,   // $4
            limits.tokens as _,  // $5
            call.agent,          // $6
            call.worst_nanos,    // $7
            call.worst_input,    // $8
            call.worst_output,   // $9
            call.id,             // $10
            call.run,            // $11
            call.project,        // $12
            call.issue,          // $13
            call.provider,       // $14
            call.model,          // $15
            &scopes,             // $16
            call.replica.name,   // $17
            call.replica.fence,  // $18
            call.time as _,      // $19
            &limits.names,       // $20
            call.most_calls,     // $21
            allowance,           // $22
            call.max_calls,      // $23
        );
        let _permit = self.reserving.acquire().await;
        Ok(query.execute(&self.pool).await?.rows_affected() == 1)
    }

    /// Closes the call and adds it to its counters. A call that is closed already stays as it is.
    pub async fn settle(&self, call: Uuid, charge: Charge) -> Result<()> {
        let (state, tokens, nanos) = match charge {
            Charge::Metered(tokens, nanos) => ("metered", Some(tokens.consistent()), nanos),
            Charge::Reported(tokens, nanos) => ("reported", Some(tokens.consistent()), Some(nanos)),
            Charge::Estimated => ("estimated", None, None),
            Charge::OutputEstimated(tokens, nanos) => {
                ("estimated", Some(tokens.consistent()), nanos)
            }
            Charge::Failed => ("failed", Some(Tokens::default()), Some(0)),
        };
        let details = tokens.unwrap_or_default();
        // Counters are locked in one order, so that two calls cannot wait for each other.
        let query = sqlx::query!(
            "with closed as (
                 update calls set
                     state = case
                         when $4 > nanos or $5::bigint + $6::bigint > input_tokens + output_tokens
                         then 'overran' else $3 end,
                     ended_at = ledger_now(),
                     nanos = coalesce($4, nanos),
                     input_tokens = coalesce($5, input_tokens),
                     output_tokens = coalesce($6, output_tokens),
                     cache_read_tokens = $7, cache_write_tokens = $8, reasoning_tokens = $9
                 where tenant = $1 and id = $2 and state = 'open'
                 returning state, scopes, day, coalesce(nanos, 0) as nanos,
                     input_tokens + output_tokens as tokens
             )
             insert into counters as c
             select $1, scope, ledger_period(kind, day), nanos, tokens
             from closed, unnest(scopes) scope, unnest(array['day', 'month', 'lifetime']) kind
             where state <> 'failed' order by 2, 3
             on conflict (tenant, scope, period) do update
             set nanos = c.nanos + excluded.nanos, tokens = c.tokens + excluded.tokens",
            self.id,                            // $1
            call,                               // $2
            state,                              // $3
            nanos,                              // $4
            tokens.map(|tokens| tokens.input),  // $5
            tokens.map(|tokens| tokens.output), // $6
            details.cache_read,                 // $7
            details.cache_write,                // $8
            details.reasoning,                  // $9
        );
        let _permit = self.settling.acquire().await;
        query.execute(&self.pool).await?;
        Ok(())
    }

    /// Adds each override, named by its Approval's mark, to its Budget's current period. An
    /// override that was added before, in whatever period, is skipped.
    pub async fn grant(&self, overrides: &[(&str, &Limit, i64)]) -> Result<()> {
        if overrides.is_empty() {
            return Ok(());
        }
        let (marks, budgets, periods, nanos): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = overrides
            .iter()
            .map(|(mark, limit, nanos)| (*mark, limit.name.as_str(), period_kind(limit), *nanos))
            .collect();
        let query = sqlx::query!(
            "insert into grants
             select $1, approval, budget, ledger_period(kind, ledger_today()), nanos
             from unnest($2::text[], $3::text[], $4::text[], $5::bigint[])
                 o(approval, budget, kind, nanos)
             on conflict do nothing",
            self.id,
            marks as _,
            budgets as _,
            periods as _,
            &nanos,
        );
        query.execute(&self.pool).await?;
        Ok(())
    }

    /// Records which limits were too low for the agent's call on `day`. That pauses the agent.
    pub async fn refuse(
        &self,
        agent: &str,
        too_low: &[(&Limit, Ceiling)],
        day: NaiveDate,
    ) -> Result<()> {
        let mut limits = LimitArrays::default();
        for (limit, ceiling) in too_low {
            limits.push(limit, *ceiling);
        }
        let query = sqlx::query!(
            "insert into refusals as r
             select $1, scope, ledger_period(kind, $7), $6, max(nanos), max(tokens)
             from unnest($2::text[], $3::text[], $4::bigint[], $5::bigint[])
                 l(scope, kind, nanos, tokens)
             group by 2, 3 order by 2, 3
             on conflict (tenant, scope, period, agent) do update
             set nanos = greatest(r.nanos, excluded.nanos),
                 tokens = greatest(r.tokens, excluded.tokens)",
            self.id,
            &limits.scopes,
            limits.periods as _,
            limits.nanos as _,
            limits.tokens as _,
            agent,
            day,
        );
        query.execute(&self.pool).await?;
        Ok(())
    }
}

fn period_kind(limit: &Limit) -> &'static str {
    match limit.period {
        BudgetPeriod::Day => "day",
        BudgetPeriod::Month => "month",
        _ => "lifetime",
    }
}

impl Store {
    /// Returns the day in UTC, by the ledger's clock.
    pub async fn today(&self) -> Result<NaiveDate> {
        let query = sqlx::query_scalar!(r#"select ledger_today() as "today!""#);
        Ok(query.fetch_one(&self.pool).await?)
    }

    /// Charges their worst case to the calls that are past their deadline or whose replica has lost
    /// its lease. Returns their namespaces.
    pub async fn expire_calls(&self) -> Result<Vec<String>> {
        let query = sqlx::query!(
            "select t.namespace, c.tenant, c.id from calls c join tenants t on t.id = c.tenant
             where c.state = 'open' and (c.deadline <= ledger_now() or not exists (
                 select from leases l
                 where l.name = c.lease and l.fence = c.lease_fence and l.expires_at > now()))
             order by c.tenant limit 200",
        );
        let mut namespaces = Vec::new();
        for call in query.fetch_all(&self.pool).await? {
            let tenant = self.bind(call.tenant);
            tenant.settle(call.id, Charge::Estimated).await?;
            namespaces.push(call.namespace);
        }
        namespaces.dedup();
        Ok(namespaces)
    }
}
