//! What Cadre adds to a pod's start. Run it with `tests/cluster/run bench`.
//!
//! A wake is timed from sending a message to a sleeping agent until its reply, with a model that
//! answers at once. A bare start is timed from scaling up a StatefulSet with the same pod, volumes
//! included, until its shell has made one connection. The two alternate.

use std::time::{Duration, Instant};

use cadre_harness::{Cluster, Company};
use k8s_openapi::api::apps::v1::StatefulSet;
use kube::api::{Api, Patch, PatchParams};
use serde_json::{Value, json};
use tokio::net::TcpListener;

const ROUNDS: usize = 21;

fn median(times: &mut [Duration]) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1000.0
}

#[tokio::main]
async fn main() {
    let cluster = Cluster::installed().await;
    let company = Company::on(&cluster).await;
    let _model = company.staff("openai-completions", json!({"sleepAfter": "0s"})).await;
    let listener = TcpListener::bind((cluster.host, 0)).await.unwrap();
    let mut spec = company.get("statefulsets/cadre-main").await["spec"].take();
    let (labels, port) = (json!({"bench": "bare"}), listener.local_addr().unwrap().port());
    (spec["selector"]["matchLabels"], spec["template"]["metadata"]["labels"]) = (labels.clone(), labels);
    let script = format!("trap exit TERM; nc {} {port}; sleep 1000 & wait", cluster.host);
    spec["template"]["spec"]["containers"][0]["command"] = json!(["sh", "-c", script]);
    company
        .apply(
            &json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "bare"}, "spec": spec})
                .to_string(),
        )
        .await;
    let sets = Api::<StatefulSet>::namespaced(company.client(), &company.name);
    let scale = async |replicas: u8| {
        sets.patch("bare", &PatchParams::default(), &Patch::Merge(json!({"spec": {"replicas": replicas}})))
            .await
            .unwrap();
    };
    // The pause keeps one pod's teardown out of the next one's start, and out of step with the kubelet's timers.
    let gone = async |pod: &str| {
        company.await_field(pod, "", Value::Null).await;
        tokio::time::sleep(Duration::from_millis(rand::random_range(1000..2000))).await;
    };

    let (mut bare, mut wake) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let began = Instant::now();
        scale(1).await;
        listener.accept().await.unwrap();
        bare.push(began.elapsed());
        scale(0).await;
        gone("pods/bare-0").await;

        let began = Instant::now();
        assert_eq!(company.say("hi").await, "echo: hi");
        wake.push(began.elapsed());
        gone("pods/cadre-main-0").await;
    }
    let (bare, wake) = (median(&mut bare), median(&mut wake));
    println!("medians of {ROUNDS}: bare pod {bare:.0} ms, wake to reply {wake:.0} ms, added {:.0} ms", wake - bare);
}
