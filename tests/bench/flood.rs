//! How much one tenant's flood slows another's turns. Run it with `cargo bench --bench flood`.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use cadre_harness::{Act, Company};
use serde_json::json;
use tokio::task::JoinSet;

const TURNS: usize = 200;
const ROUNDS: usize = 5;
const CLIENTS: usize = 256;

/// In milliseconds.
async fn turns(company: &Company<'_>) -> Vec<f64> {
    let (http, token, mut times) = (company.http(), company.up.admin_token(), Vec::new());
    for _ in 0..TURNS {
        let (body, began) =
            (json!({"model": "main", "messages": [{"role": "user", "content": "ping"}]}), Instant::now());
        let response = http.post(company.url("chat/completions")).bearer_auth(&token).json(&body).send().await.unwrap();
        response.error_for_status().unwrap().bytes().await.unwrap();
        times.push(began.elapsed().as_secs_f64() * 1000.0);
    }
    times
}

fn percentile(times: &mut [f64], percent: usize) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() * percent / 100]
}

#[tokio::main]
async fn main() {
    let agent = json!({"workspace": {"skipBootstrap": true}, "tools": {"allow": []}});
    let (quiet, _model) = Company::staffed("anthropic-messages", agent.clone()).await;
    let (loud, model) = Company::staffed("anthropic-messages", agent).await;
    // Its model hangs, so that its agent, which on a cluster has a pod's limits, takes none of the cores.
    model.improvise(|_| Act::Hang);
    turns(&quiet).await;

    let (mut alone, mut flooded, sent, mut seconds) = (Vec::new(), Vec::new(), Arc::new(AtomicUsize::new(0)), 0.0);
    for _ in 0..ROUNDS {
        alone.extend(turns(&quiet).await);
        let (mut flood, began) = (JoinSet::new(), Instant::now());
        let request = loud.post(
            &json!({"model": "main", "stream": true, "messages": [{"role": "user", "content": "a".repeat(1000)}]}),
        );
        for _ in 0..CLIENTS {
            let (request, sent) = (request.try_clone().unwrap(), sent.clone());
            // Each sends again as soon as its message is stored or refused, and heeds no Retry-After.
            flood.spawn(async move {
                loop {
                    drop(request.try_clone().unwrap().send().await);
                    sent.fetch_add(1, Ordering::Relaxed);
                }
            });
        }
        tokio::time::sleep(Duration::from_secs(3)).await;
        flooded.extend(turns(&quiet).await);
        flood.shutdown().await;
        seconds += began.elapsed().as_secs_f64();
        tokio::time::sleep(Duration::from_secs(3)).await;
    }
    println!("the flood: {CLIENTS} clients, {:.0} requests a second", sent.load(Ordering::Relaxed) as f64 / seconds);
    for percent in [50, 99] {
        let (alone, flooded) = (percentile(&mut alone, percent), percentile(&mut flooded, percent));
        println!("p{percent}: {alone:.1} ms alone, {flooded:.1} ms beside it, {:.2} times", flooded / alone);
    }
}
