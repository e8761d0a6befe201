//! What an agent costs while it waits, and what its smallest prompt is. Run it with `cargo bench --bench agent`.

use std::time::Duration;

use cadre_harness::{Act, Company};
use serde_json::json;

#[tokio::main]
async fn main() {
    let (company, model) = Company::staffed("openai-completions", json!({"workspace": {"skipBootstrap": true}})).await;
    let resident = async || {
        tokio::time::sleep(Duration::from_secs(15)).await;
        let processes = company.up.process.lock().descendants();
        let (pid, _) = processes.iter().find(|(_, about)| about.contains("agent --confine")).unwrap();
        let status = std::fs::read_to_string(format!("/proc/{}/status", pid.as_raw_pid())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
    };
    company.say("ping").await;
    println!(
        "the request for a ping: {} bytes, with {} tools",
        model.last().body.to_string().len(),
        model.last().tools.len()
    );
    println!("idle after it: {:.1} MiB resident", resident().await);
    let notes = json!({"path": "MEMORY.md", "content": "A note.\n".repeat(1000)});
    model.will([Act::Call(
        "",
        vec![("write", notes), ("memory_search", json!({"query": "note"})), ("exec", json!({"command": "true"}))],
    )]);
    company.say("search").await;
    println!("idle after a search and a command: {:.1} MiB resident", resident().await);
}
