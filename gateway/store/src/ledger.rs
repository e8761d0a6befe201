//! Money: reserving a call's worst case, settling it, and how Budgets stand.

use std::{collections::HashMap, time::Duration};

use cadre_crds::BudgetPeriod;
use cadre_rules::{
    allowance::Allowance,
    budget::{Amount, Ceiling, Limit, Scope, Standing, Stop},
    prices::Tokens,
};
use chrono::NaiveDate;
use sqlx::{Arguments, postgres::PgArguments};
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
    /// It is overdue once this lease is lost, or `time` has passed.
    pub replica: &'a Lease,
    pub time: Duration,
    pub worst_input: i64,
    pub worst_output: i64,
    /// `None` if the model has no price.
    pub worst_nanos: Option<i64>,
    /// How many of the tenant's may be open, with this one.
    pub most_calls: i64,
    /// `None` for a cost that is only reported.
    pub allowance: Option<&'a Allowance>,
    /// How many calls that allowance may have, with this one.
    pub max_calls: i64,
}

/// How a call ended.
#[derive(Clone, Copy, Debug)]
pub enum Charge {
    Metered(Tokens, Option<i64>),
    /// It was made outside the proxy, and this is its caller's word.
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

impl Tenant {
    /// `$1` to `$5`: the tenant, and the scopes, kinds of period and ceilings of some limits.
    fn limit_arguments(&self, limits: &[(&Limit, Ceiling)]) -> Result<PgArguments> {
        let (scopes, kinds, nanos, tokens): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = limits
            .iter()
            .map(|(limit, most)| {
                (
                    limit.scope.to_string(),
                    kind(limit),
                    most.nanos,
                    most.tokens,
                )
            })
            .collect();
        let mut arguments = PgArguments::default();
        let added = [
            arguments.add(self.id),
            arguments.add(scopes),
            arguments.add(kinds),
            arguments.add(nanos),
            arguments.add(tokens),
        ];
        added
            .into_iter()
            .collect::<std::result::Result<(), _>>()
            .map_err(sqlx::Error::Encode)?;
        Ok(arguments)
    }

    pub async fn balances(&self, limits: &[&Limit]) -> Result<Balances> {
        type Row = (NaiveDate, i64, i64, i64, i64, i64, Vec<String>);
        let mut balances = Balances::default();
        if limits.is_empty() {
            return Ok(balances);
        }
        // A planner that sees the arrays' lengths plans anew each time, which takes 15 times as long as the query.
        let query = sqlx::query_as_with(
            "with given (scopes, kinds, nanos, tokens, names) as materialized (
                 select $2::text[], $3::text[], $4::bigint[], $5::bigint[], $6::text[])
             select ledger_today(), spent_nanos, spent_tokens, held_nanos, held_tokens, extra_nanos, refused
             from given, standings($1, scopes, kinds, nanos, tokens, names) order by place",
            self.limit_arguments(&whole(limits))?,
        );
        let rows: Vec<Row> = query.bind(names(limits)).fetch_all(&self.pool).await?;
        for (limit, (today, nanos, tokens, held_nanos, held_tokens, extra_nanos, refused)) in
            limits.iter().zip(rows)
        {
            let spent = Amount { nanos, tokens };
            let held = Amount {
                nanos: held_nanos,
                tokens: held_tokens,
            };
            balances.standings.insert(
                limit.name.clone(),
                Standing {
                    spent,
                    held,
                    extra_nanos,
                    refused,
                },
            );
            balances.today = today;
        }
        Ok(balances)
    }

    /// This month's nanodollars, by scope.
    pub async fn spent_this_month(&self) -> Result<HashMap<String, i64>> {
        let query = sqlx::query_as(
            "select scope, nanos from counters where tenant = $1 and period = ledger_period('month', ledger_today())",
        );
        Ok(query
            .bind(self.id)
            .fetch_all(&self.pool)
            .await?
            .into_iter()
            .collect())
    }

    pub async fn open_calls(&self) -> Result<i64> {
        let query =
            sqlx::query_scalar("select count(*) from calls where tenant = $1 and state = 'open'");
        Ok(query.bind(self.id).fetch_one(&self.pool).await?)
    }

    /// Opens the call if there is a place for it, its allowance is not used up, its worst case fits all of `limits`
    /// and none of them has stopped its agent.
    pub async fn reserve(&self, call: &Call<'_>, limits: &[&Limit]) -> Result<bool> {
        let query = sqlx::query_with(
            "insert into calls (tenant, agent, nanos, reserved_nanos, input_tokens, output_tokens,
                                id, run, project, issue, provider, model, scopes, lease, lease_fence, deadline, allowance)
             select $1, $6, $7, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, ledger_now() + $19, $22
            where case when not has_place($1, $21) then false when calls_made($1, $22) >= $23 then false
                else admit($1, $2, $3, $4, $5, $20, $6, $7, $8 + $9) end",
            self.limit_arguments(&whole(limits))?,
        );
        let query = query
            .bind(call.agent)
            .bind(call.worst_nanos)
            .bind(call.worst_input)
            .bind(call.worst_output);
        let query = query
            .bind(call.id)
            .bind(call.run)
            .bind(call.project)
            .bind(call.issue);
        let query = query
            .bind(call.provider)
            .bind(call.model)
            .bind(Vec::from_iter(call.scopes.iter().map(Scope::to_string)));
        let query = query
            .bind(&call.replica.name)
            .bind(call.replica.fence)
            .bind(call.time)
            .bind(names(limits));
        let query = query
            .bind(call.most_calls)
            .bind(call.allowance.map(Allowance::as_str))
            .bind(call.max_calls);
        let _turn = self.reserving.acquire().await;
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
        // Counters are locked in one order, so that two calls cannot wait for each other.
        let query = sqlx::query(
            "with closed as (
                 update calls set
                     state = case when $4 > nanos or $5 + $6 > input_tokens + output_tokens then 'overran' else $3 end,
                     nanos = coalesce($4, nanos), input_tokens = coalesce($5, input_tokens),
                     output_tokens = coalesce($6, output_tokens),
                     cache_read_tokens = $7, cache_write_tokens = $8, reasoning_tokens = $9
                 where tenant = $1 and id = $2 and state = 'open'
                 returning state, scopes, day, coalesce(nanos, 0) as nanos, input_tokens + output_tokens as tokens
             )
             insert into counters as c
             select $1, scope, ledger_period(kind, day), nanos, tokens
             from closed, unnest(scopes) scope, unnest(array['day', 'month', 'lifetime']) kind
             where state <> 'failed' order by 2, 3
             on conflict (tenant, scope, period) do update set nanos = c.nanos + excluded.nanos, tokens = c.tokens + excluded.tokens",
        );
        let query = query.bind(self.id).bind(call).bind(state).bind(nanos);
        let query = query
            .bind(tokens.map(|tokens| tokens.input))
            .bind(tokens.map(|tokens| tokens.output));
        let Tokens {
            cache_read,
            cache_write,
            reasoning,
            ..
        } = tokens.unwrap_or_default();
        let _turn = self.settling.acquire().await;
        query
            .bind(cache_read)
            .bind(cache_write)
            .bind(reasoning)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    /// Adds each override, named by its Approval's mark, to its Budget's current period. One that was
    /// added before, in whatever period, is passed over.
    pub async fn grant(&self, overrides: &[(&str, &Limit, i64)]) -> Result<()> {
        if overrides.is_empty() {
            return Ok(());
        }
        let (marks, budgets, kinds, nanos): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = overrides
            .iter()
            .map(|(mark, limit, nanos)| (*mark, limit.name.as_str(), kind(limit), *nanos))
            .collect();
        let query = sqlx::query(
            "insert into grants select $1, approval, budget, ledger_period(kind, ledger_today()), nanos
             from unnest($2::text[], $3::text[], $4::text[], $5::bigint[]) o(approval, budget, kind, nanos)
             on conflict do nothing",
        );
        query
            .bind(self.id)
            .bind(marks)
            .bind(budgets)
            .bind(kinds)
            .bind(nanos)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    /// Notes which limits were too low for the agent's call on `day`, which pauses it.
    pub async fn refuse(
        &self,
        agent: &str,
        too_low: &[(&Limit, Ceiling)],
        day: NaiveDate,
    ) -> Result<()> {
        let query = sqlx::query_with(
            "insert into refusals as r
             select $1, scope, ledger_period(kind, $7), $6, max(nanos), max(tokens)
             from unnest($2::text[], $3::text[], $4::bigint[], $5::bigint[]) l(scope, kind, nanos, tokens)
             group by 2, 3 order by 2, 3
             on conflict (tenant, scope, period, agent) do update
             set nanos = greatest(r.nanos, excluded.nanos), tokens = greatest(r.tokens, excluded.tokens)",
            self.limit_arguments(too_low)?,
        );
        query.bind(agent).bind(day).execute(&self.pool).await?;
        Ok(())
    }
}

fn kind(limit: &Limit) -> &'static str {
    match limit.period {
        BudgetPeriod::Day => "day",
        BudgetPeriod::Month => "month",
        _ => "lifetime",
    }
}

fn names<'a>(limits: &[&'a Limit]) -> Vec<&'a str> {
    limits.iter().map(|limit| limit.name.as_str()).collect()
}

fn whole<'a>(limits: &[&'a Limit]) -> Vec<(&'a Limit, Ceiling)> {
    limits.iter().map(|limit| (*limit, limit.ceiling)).collect()
}

impl Store {
    /// The day in UTC, by the ledger's clock.
    pub async fn today(&self) -> Result<NaiveDate> {
        Ok(sqlx::query_scalar("select ledger_today()")
            .fetch_one(&self.pool)
            .await?)
    }

    /// Charges their worst case to the calls that are past their deadline or whose replica has lost
    /// its lease. Returns their namespaces.
    pub async fn expire_calls(&self) -> Result<Vec<String>> {
        let query = sqlx::query_as(
            "select t.namespace, c.tenant, c.id from calls c join tenants t on t.id = c.tenant
             where c.state = 'open' and (c.deadline <= ledger_now() or not exists (
                 select from leases l where l.name = c.lease and l.fence = c.lease_fence and l.expires_at > now()))
             order by c.tenant limit 200",
        );
        let overdue: Vec<(String, i64, Uuid)> = query.fetch_all(&self.pool).await?;
        let mut namespaces = Vec::new();
        for (namespace, tenant, call) in overdue {
            self.bind(tenant).settle(call, Charge::Estimated).await?;
            namespaces.push(namespace);
        }
        namespaces.dedup();
        Ok(namespaces)
    }
}
