//! Seeded interleavings of reserve, settle and expire, on real PostgreSQL.

use std::time::Duration;

use cadre_crds::BudgetPeriod;
use cadre_rules::{
    budget::{Ceiling, Limit, Scope},
    prices::Tokens,
};
use cadre_store::{Call, Charge, Days, Grouping, Lease, Store, Tenant};
use futures::future::join_all;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use uuid::Uuid;

const AGENTS: [&str; 3] = ["a", "b", "c"];
/// Nanodollars a token.
const RATE: i64 = 3;

/// What the ledger should hold for a call.
#[derive(Clone, Copy)]
struct Entry {
    id: Uuid,
    agent: &'static str,
    tokens: i64,
    overdue: bool,
    open: bool,
}

#[derive(Clone, Copy)]
enum Step {
    Reserve(Entry),
    /// With the tokens used, if they are known.
    Settle(Uuid, Option<i64>),
    Expire,
}

struct Case<'a> {
    store: &'a Store,
    replica: &'a Lease,
    tenant: Tenant,
    limits: [Limit; 3],
    entries: Vec<Entry>,
}

fn scopes(agent: &str) -> Vec<Scope> {
    [Scope::Company, Scope::Agent(agent.into())]
        .into_iter()
        .chain((agent != "c").then(|| Scope::Team("a".into())))
        .collect()
}

fn room(limit: &Limit) -> i64 {
    limit
        .ceiling
        .tokens
        .or(limit.ceiling.nanos.map(|nanos| nanos / RATE))
        .unwrap()
}

impl Case<'_> {
    fn covering(&self, agent: &str) -> Vec<&Limit> {
        self.limits
            .iter()
            .filter(|limit| scopes(agent).contains(&limit.scope))
            .collect()
    }

    fn sum(&self, limit: &Limit, open: bool) -> i64 {
        self.entries
            .iter()
            .filter(|entry| entry.open == open && scopes(entry.agent).contains(&limit.scope))
            .map(|entry| entry.tokens)
            .sum()
    }

    fn any_step(&self, rng: &mut StdRng) -> Step {
        let earlier = self.entries.get(rng.random_range(0..=self.entries.len()));
        match (rng.random_range(0..10), earlier) {
            (0, _) => Step::Expire,
            (1..6, Some(entry)) => Step::Settle(
                entry.id,
                rng.random_bool(0.8)
                    .then(|| rng.random_range(0..=entry.tokens)),
            ),
            _ => {
                let agent = AGENTS[rng.random_range(0..3)];
                let tokens = rng.random_range(1..60);
                Step::Reserve(Entry {
                    id: Uuid::now_v7(),
                    agent,
                    tokens,
                    overdue: rng.random_bool(0.3),
                    open: true,
                })
            }
        }
    }

    /// Returns the call that it opened.
    async fn take(&self, step: Step) -> Option<Entry> {
        match step {
            Step::Expire => drop(self.store.expire_calls().await.unwrap()),
            Step::Settle(id, used) => {
                let metered = |output| {
                    Charge::Metered(
                        Tokens {
                            output,
                            ..Tokens::default()
                        },
                        Some(RATE * output),
                    )
                };
                let charge = used.map_or(Charge::Estimated, |used| {
                    if used == 0 {
                        Charge::Failed
                    } else {
                        metered(used)
                    }
                });
                self.tenant.settle(id, charge).await.unwrap();
            }
            Step::Reserve(
                entry @ Entry {
                    id,
                    agent,
                    tokens,
                    overdue,
                    ..
                },
            ) => {
                let call = Call {
                    most_calls: i64::MAX,
                    allowance: None,
                    max_calls: i64::MAX,
                    id,
                    agent,
                    run: id,
                    project: None,
                    issue: None,
                    provider: "p",
                    model: "m",
                    scopes: &scopes(agent),
                    replica: self.replica,
                    time: Duration::from_secs(if overdue { 0 } else { 3600 }),
                    worst_input: 0,
                    worst_output: tokens,
                    worst_nanos: Some(RATE * tokens),
                };
                return self
                    .tenant
                    .reserve(&call, &self.covering(agent))
                    .await
                    .unwrap()
                    .then_some(entry);
            }
        }
        None
    }

    /// Alone, a step has one right outcome.
    async fn take_alone(&mut self, step: Step) {
        let opened = self.take(step).await;
        if let Step::Reserve(new) = step {
            let fits = |limit: &&Limit| {
                self.sum(limit, true) + self.sum(limit, false) + new.tokens <= room(limit)
            };
            assert_eq!(opened.is_some(), self.covering(new.agent).iter().all(fits));
        }
        for entry in self.entries.iter_mut().filter(|entry| entry.open) {
            match step {
                Step::Settle(id, used) if id == entry.id => {
                    (entry.open, entry.tokens) = (false, used.unwrap_or(entry.tokens))
                }
                Step::Expire => entry.open = !entry.overdue,
                _ => (),
            }
        }
        self.entries.extend(opened);
    }

    /// Together, they may go in any order, so the calls are read back.
    async fn take_together(&mut self, steps: &[Step]) {
        let opened = join_all(steps.iter().map(|step| self.take(*step))).await;
        self.entries.extend(opened.into_iter().flatten());
        for row in self.tenant.entries(Days::default(), 1000).await.unwrap() {
            let entry = self
                .entries
                .iter_mut()
                .find(|entry| entry.id == row.id)
                .unwrap();
            assert!(
                entry.open || entry.tokens == row.counts.output_tokens,
                "a closed call changed"
            );
            entry.open = row.state == "open";
            entry.tokens = row.counts.output_tokens;
        }
    }

    async fn check(&self) {
        let balances = self
            .tenant
            .balances(&Vec::from_iter(&self.limits))
            .await
            .unwrap();
        for limit in &self.limits {
            let standing = balances.of(limit);
            let spent = self.sum(limit, false);
            let held = self.sum(limit, true);
            assert_eq!(
                [
                    standing.spent.tokens,
                    standing.spent.nanos,
                    standing.held.tokens,
                    standing.held.nanos
                ],
                [spent, RATE * spent, held, RATE * held]
            );
            assert!(spent + held <= room(limit));
        }
    }
}

#[tokio::test]
async fn no_order_of_reserve_settle_and_expire_passes_a_limit_or_loses_a_charge() {
    let store = &crate::store::store().await;
    let replica = &store
        .acquire("r", "r", Duration::from_secs(3600))
        .await
        .unwrap()
        .unwrap();
    for seed in 0..40 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut limit = |scope: Scope, period, in_money: bool| {
            let tokens = rng.random_range(50..400);
            let ceiling = Ceiling {
                nanos: in_money.then_some(RATE * tokens),
                tokens: (!in_money).then_some(tokens),
            };
            Limit {
                name: scope.to_string(),
                scope,
                period,
                ceiling,
                warn_percent: 80,
            }
        };
        let limits = [
            limit(Scope::Company, BudgetPeriod::Lifetime, true),
            limit(Scope::Team("a".into()), BudgetPeriod::Month, false),
            limit(Scope::Agent("b".into()), BudgetPeriod::Day, true),
        ];
        let tenant = store.tenant("n", &seed.to_string()).await.unwrap();
        let mut case = Case {
            store,
            replica,
            tenant,
            limits,
            entries: Vec::new(),
        };
        println!("seed {seed}");
        for _ in 0..12 {
            let steps: Vec<_> = (0..12).map(|_| case.any_step(rng)).collect();
            if rng.random_bool(0.4) {
                case.take_together(&steps).await
            } else {
                case.take_alone(steps[0]).await
            }
            case.check().await;
        }
        let totals = case
            .tenant
            .totals(Grouping::Agent, Days::default())
            .await
            .unwrap();
        assert_eq!(
            totals
                .iter()
                .map(|total| total.counts.output_tokens)
                .sum::<i64>(),
            case.sum(&case.limits[0], false)
        );
    }
}
