//! Half an hour of steady traffic: one-off turns, sessions, and an agent that sleeps and wakes.

use std::time::Duration;

use cadre_harness::{Company, Instance};
use serde_json::json;
use tokio::time::{interval, sleep};

use crate::{
    firm,
    measure::{self, AGENT, CONTROLLER, GATEWAY, Target::AtMost, report, send},
    model,
};

const MINUTES: usize = 30;
const COLUMNS: [&str; 7] = [
    "gateway MiB",
    "controller MiB",
    "agent MiB",
    "gateway's files",
    "connections",
    "rows",
    "tables MiB",
];

pub(crate) async fn run() {
    let up = Instance::start(&["--empty"], &[]);
    let company = firm::found(&up, &model::start().await, json!({})).await;
    let host =
        json!({"retentionDays": 1, "database": {"secretKeyRef": {"name": "none", "key": "uri"}}});
    company
        .put(&[
            ("CadreGateway", "default", host),
            ("Agent", "napper", json!({"sleepAfter": "2s"})),
        ])
        .await;
    let turn = firm::turn(&company);
    let database = sqlx::PgPool::connect(&up.database_uri("postgres"))
        .await
        .unwrap();
    send(&turn).await;
    let pids = [GATEWAY, CONTROLLER, AGENT].map(|command| measure::pid(&up, command));
    let steady = async |request, millis| {
        let mut ticks = interval(Duration::from_millis(millis));
        loop {
            ticks.tick().await;
            send(&request).await;
        }
    };
    let watch = async {
        let mut samples = Vec::new();
        println!("  minute, {}", COLUMNS.join(", "));
        for minute in 1..=MINUTES {
            sleep(Duration::from_secs(60)).await;
            // Three minutes stand for the day of retention.
            let age = "update inbox set received_at = now() - interval '2 days' where received_at < now() - interval '3 minutes'";
            sqlx::query(age).execute(&database).await.unwrap();
            // The ledger is kept for good.
            let sizes = sqlx::query_as(
                "select (select count(*) from pg_stat_activity where application_name = 'cadre-gateway')::float8,
                        sum(n_live_tup)::float8, sum(pg_total_relation_size(relid))::float8 / 1048576
                 from pg_stat_user_tables where relname <> 'calls'",
            );
            let (connections, rows, size): (f64, f64, f64) =
                sizes.fetch_one(&database).await.unwrap();
            let [gateway, controller, agent] = pids.map(|pid| measure::memory(pid, "VmRSS"));
            let files = std::fs::read_dir(format!("/proc/{}/fd", pids[0]))
                .unwrap()
                .count() as f64;
            samples.push([gateway, controller, agent, files, connections, rows, size]);
            println!(
                "  {minute}, {}",
                samples[minute - 1]
                    .map(|value| format!("{value:.1}"))
                    .join(", ")
            );
        }
        samples
    };
    let samples = tokio::select! {
        samples = watch => samples,
        () = steady(turn, 100) => return,
        () = steady(company.post(&Company::body("main", "ping")), 2000) => return,
        () = steady(company.post(&Company::body("napper", "ping")), 15_000) => return,
    };
    for (column, name) in COLUMNS.into_iter().enumerate() {
        let [middle, last] = [1, 2].map(|third| {
            samples[third * MINUTES / 3..][..MINUTES / 3]
                .iter()
                .map(|row| row[column])
                .fold(0.0, f64::max)
        });
        report(
            name,
            format!("at most {middle:.1} in the second third, and {last:.1} in the last"),
            last / middle,
            AtMost(1.1),
        );
    }
}
