//! Two gateways and two controllers under traffic, while things break. The first five promises are then
//! checked from the fakes' own records. `CADRE_FAULT_SEED` and `CADRE_FAULT_ROUNDS` give other and longer runs.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use cadre_harness::{
    Act, Company, Instance, KEY, Model, Process,
    chats::{Kind, Said, TOKEN},
    free_port, run, until,
};
use futures::future::join_all;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};
use rustix::process::Signal;
use serde_json::json;
use tokio::time::sleep;

use super::API;
use crate::{
    budgets::{billed, booked, budget, frugal, price},
    channels::Bot,
};

pub(super) const GATEWAY: &str = "cadre gateway --identity=cadre-up";
pub(super) const CONTROLLER: &str = "cadre controller --identity=cadre-up";
/// Longer than a gateway's lease.
const FROZEN: Duration = Duration::from_secs(12);
const CAP_CENTS: i64 = 300;

#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    Kill(&'static str),
    KillTheOtherGateway,
    KillTheOtherController,
    KillAgents,
    RestartPostgres,
    Freeze(&'static str),
    HangProviders,
}

const FAULTS: [Fault; 10] = [
    Fault::Kill(GATEWAY),
    Fault::Kill(CONTROLLER),
    Fault::Kill("kube-apiserver --"),
    Fault::KillTheOtherGateway,
    Fault::KillTheOtherController,
    Fault::KillAgents,
    Fault::RestartPostgres,
    Fault::Freeze(GATEWAY),
    Fault::Freeze(CONTROLLER),
    Fault::HangProviders,
];

struct Tenant<'a> {
    company: Company<'a>,
    model: Model,
    bot: Bot,
}

pub(super) struct World<'a> {
    up: &'a Instance,
    port: u16,
    gateway: Process,
    controller: Process,
}

pub(super) fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |value| value.parse().unwrap())
}

impl<'a> World<'a> {
    pub(super) fn around(up: &'a Instance, port: u16) -> Self {
        Self {
            up,
            port,
            gateway: up.another_gateway_on(port).0,
            controller: up.another_controller(),
        }
    }

    /// Waits for one that an earlier fault took away.
    async fn signal(&self, process: &str, signal: Signal) {
        let count = async || {
            self.up
                .process
                .lock()
                .descendants()
                .iter()
                .filter(|(_, about)| about.contains(process))
                .count()
        };
        until(process, 1, count).await;
        self.up.kill(&[process], signal);
    }

    pub(super) async fn suffer(&mut self, fault: Fault, models: &[&Model]) {
        match fault {
            Fault::Kill(process) => self.signal(process, Signal::KILL).await,
            Fault::RestartPostgres => self.signal("postgres -D", Signal::QUIT).await,
            Fault::KillTheOtherGateway => {
                self.gateway.end(Signal::KILL);
                self.gateway = self.up.another_gateway_on(self.port).0;
            }
            Fault::KillTheOtherController => {
                self.controller.end(Signal::KILL);
                self.controller = self.up.another_controller();
            }
            Fault::KillAgents => {
                let agents = self
                    .up
                    .process
                    .lock()
                    .descendants()
                    .into_iter()
                    .filter(|(_, about)| about.contains("agent --confine"));
                agents.for_each(|(pid, _)| {
                    rustix::process::kill_process(pid, Signal::KILL).unwrap_or_default()
                });
            }
            Fault::Freeze(process) => {
                self.signal(process, Signal::STOP).await;
                sleep(FROZEN).await;
                self.up.kill(&[process], Signal::CONT);
            }
            Fault::HangProviders => models.iter().for_each(|model| model.will([Act::Hang])),
        }
    }
}

impl<'a> Tenant<'a> {
    async fn new(up: &'a Instance, port: u16) -> Self {
        let company = Company::on(up).await;
        let mut agent = frugal();
        agent["sleepAfter"] = json!("3s");
        agent["queue"] = json!({"mode": "followup", "debounceMs": 0, "cap": 1000});
        let model = company.staff(API, agent).await;
        let bot = Bot::new(&company, Kind::TelegramWebhook, "bot").await;
        price(&company).await;
        model.bill_the_most();
        company
            .patch("providers/fake", json!({"timeout": "2s"}))
            .await;
        bot.stage().post_to(vec![
            bot.hook(&company),
            bot.hook(&company)
                .replace(&up.url, &format!("http://127.0.0.1:{port}")),
        ]);
        bot.connect(
            &company,
            json!({"dmPolicy": "open", "sendsPerMinute": 1200}),
        )
        .await;
        Self {
            company,
            model,
            bot,
        }
    }

    /// Each from one of nine people in turn. Returns how many.
    async fn write(&self, is_over: &AtomicBool) -> usize {
        let mut count = 0;
        while !is_over.load(Ordering::Relaxed) {
            self.bot
                .say(Said::by(
                    1 + count as u32 % 9,
                    format!("{}-{count}", self.company.name),
                ))
                .await;
            count += 1;
            sleep(Duration::from_millis(700)).await;
        }
        count
    }

    async fn check_answers(&self, written: usize) {
        let Self { company, bot, .. } = self;
        let settled = async || {
            let listed = company
                .cadre(&["messages", "--limit=1000", "-o=json"], "")
                .await
                .unwrap_or_default();
            let all: Vec<serde_json::Value> = serde_json::from_str(&listed).unwrap_or_default();
            all.iter()
                .filter(|message| {
                    !["queued", "running"].contains(&message["state"].as_str().unwrap())
                })
                .count()
        };
        until("the messages that are settled", written.min(1000), settled).await;
        let unanswered = async || {
            let posts = bot.posts().await;
            let is_answered = |number: usize| {
                let to = bot.person(1 + number as u32 % 9);
                let text = format!("{}-{number}", company.name);
                posts
                    .iter()
                    .any(|post| post.to == to && post.text.ends_with(&text))
            };
            let failures = posts
                .iter()
                .filter(|post| post.text.starts_with("Sorry"))
                .count();
            assert!(failures < written / 4, "{failures} of {written} failed");
            (0..written)
                .filter(|number| !is_answered(*number))
                .count()
                .saturating_sub(failures)
        };
        until(
            "the messages with neither an answer nor an apology",
            0,
            unanswered,
        )
        .await;
    }

    async fn check_secrecy(&self, other: &Self) {
        let volume = self.company.volume("main").await;
        let mut grep = tokio::process::Command::new("grep");
        let found = run(
            grep.args(["-rlF", "-e", KEY, "-e", TOKEN, "-e", &other.company.name])
                .arg(volume),
            "",
        )
        .await;
        assert_eq!(found.unwrap_or_default(), "");
        let prompts = String::from_iter(self.model.seen().iter().map(|seen| seen.body.to_string()));
        let posts = String::from_iter(self.bot.posts().await.into_iter().map(|post| post.text));
        let leaks = BTreeSet::from_iter(
            [KEY, TOKEN, &other.company.name]
                .into_iter()
                .filter(|part| prompts.contains(part) || posts.contains(part)),
        );
        assert!(
            leaks.is_empty() && prompts.contains(&self.company.name),
            "{leaks:?}"
        );
    }
}

#[tokio::test]
async fn the_five_promises_hold_whatever_breaks() {
    let up = Instance::start(&["--empty"], &[]);
    let port = free_port();
    let mut world = World::around(&up, port);
    let tenants = [Tenant::new(&up, port).await, Tenant::new(&up, port).await];
    let capped = &tenants[0];
    let is_over = AtomicBool::new(false);
    budget(
        &capped.company,
        "cap",
        json!({"limitCents": CAP_CENTS, "period": "lifetime"}),
    )
    .await;

    let mut random = StdRng::seed_from_u64(setting("CADRE_FAULT_SEED", 7));
    let havoc = async {
        for _ in 0..setting("CADRE_FAULT_ROUNDS", 1) {
            let mut faults = FAULTS;
            faults.shuffle(&mut random);
            for fault in faults {
                sleep(Duration::from_millis(random.random_range(1000..4000))).await;
                println!("{fault:?}");
                world
                    .suffer(fault, &[&tenants[0].model, &tenants[1].model])
                    .await;
            }
        }
        is_over.store(true, Ordering::Relaxed);
    };
    let (written, ()) = tokio::join!(
        join_all(tenants.iter().map(|tenant| tenant.write(&is_over))),
        havoc
    );

    tenants[1].check_answers(written[1]).await;
    capped
        .company
        .await_condition("agents/main", "Paused", "True BudgetExhausted")
        .await;
    let bill = billed(&capped.model);
    let ledger = booked(&capped.company).await;
    assert!(
        bill > 0 && bill <= ledger && ledger <= CAP_CENTS * 10_000_000,
        "billed {bill}, booked {ledger}"
    );
    capped
        .company
        .patch("budgets/cap", json!({"limitCents": 100_000_000}))
        .await;
    capped.check_answers(written[0]).await;

    for (tenant, other) in [(&tenants[0], &tenants[1]), (&tenants[1], &tenants[0])] {
        let calls = tenant.model.seen().len();
        tenant.check_secrecy(other).await;
        tenant
            .company
            .await_field("statefulsets/cadre-main", "/spec/replicas", 0)
            .await;
        tenant
            .company
            .await_field("pods/cadre-main-0", "", serde_json::Value::Null)
            .await;
        assert_eq!(tenant.model.seen().len(), calls);
        assert!(billed(&tenant.model) <= booked(&tenant.company).await);
    }
}
