//! How much one tenant's flood slows another's turns.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use cadre_harness::{Act, Company, Instance};
use serde_json::json;
use tokio::task::JoinSet;

use crate::{
    firm,
    measure::{Target::AtMost, Times, report},
    model,
};

const TURNS: usize = 200;
const ROUNDS: usize = 5;
const CLIENTS: usize = 256;

pub(crate) async fn run() {
    let up = Instance::start(&["--empty"], &[]);
    let quiet = firm::turn(&firm::found(&up, &model::start().await, json!({})).await);
    let loud = Company::on(&up).await;
    // Its model hangs, so that its agent, which on a cluster has a pod's limits, takes none of the cores.
    loud.staff("openai-completions", json!({}))
        .await
        .improvise(|_| Act::Hang);
    Times::default().add(TURNS, &quiet).await;

    let mut alone = Times::default();
    let mut flooded = Times::default();
    let sent = Arc::new(AtomicUsize::new(0));
    let mut seconds = 0.0;
    for _ in 0..ROUNDS {
        alone.add(TURNS, &quiet).await;
        let mut flood = JoinSet::new();
        let began = Instant::now();
        let request = loud.post(
            &json!({"model": "main", "stream": true, "messages": [{"role": "user", "content": "a".repeat(1000)}]}),
        );
        for _ in 0..CLIENTS {
            let request = request.try_clone().unwrap();
            let sent = sent.clone();
            // Each sends again as soon as its message is stored or refused, and heeds no Retry-After.
            flood.spawn(async move {
                loop {
                    drop(request.try_clone().unwrap().send().await);
                    sent.fetch_add(1, Ordering::Relaxed);
                }
            });
        }
        tokio::time::sleep(Duration::from_secs(3)).await;
        flooded.add(TURNS, &quiet).await;
        flood.shutdown().await;
        seconds += began.elapsed().as_secs_f64();
        tokio::time::sleep(Duration::from_secs(3)).await;
    }
    println!(
        "  the flood: {CLIENTS} clients, {:.0} requests a second",
        sent.load(Ordering::Relaxed) as f64 / seconds
    );
    for percent in [50, 99] {
        let alone = alone.percentile(percent);
        let flooded = flooded.percentile(percent);
        report(
            &format!("p{percent}"),
            format!("{alone:.1} ms alone, {flooded:.1} ms beside it"),
            flooded / alone,
            AtMost(2.0),
        );
    }
}
