//! What Cadre adds to a pod's start. Run it with `tests/cluster/run bench`.
//!
//! A wake is timed from sending a message to a sleeping agent until its reply, with a model that
//! answers at once. A bare start is timed from scaling up a StatefulSet with the same pod, volumes
//! included, until its shell has made one connection. The two alternate.

use std::time::Duration;

use cadre_harness::{Cluster, Company};
use k8s_openapi::api::apps::v1::StatefulSet;
use kube::api::{Api, Patch, PatchParams};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::measure::{Target::AtMost, Times, report};

const ROUNDS: usize = 21;

pub(crate) async fn run() {
    let cluster = Cluster::installed().await;
    let company = Company::on(&cluster).await;
    let _model = company
        .staff("openai-completions", json!({"sleepAfter": "0s"}))
        .await;
    let listener = TcpListener::bind((cluster.host, 0)).await.unwrap();
    let mut spec = company.get("statefulsets/cadre-main").await["spec"].take();
    let labels = json!({"bench": "bare"});
    let port = listener.local_addr().unwrap().port();
    spec["selector"]["matchLabels"] = labels.clone();
    spec["template"]["metadata"]["labels"] = labels;
    let script = format!(
        "trap exit TERM; nc {} {port}; sleep 1000 & wait",
        cluster.host
    );
    spec["template"]["spec"]["containers"][0]["command"] = json!(["sh", "-c", script]);
    company
        .apply(
            &json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "bare"}, "spec": spec})
                .to_string(),
        )
        .await;
    let sets = Api::<StatefulSet>::namespaced(company.client(), &company.name);
    let scale = async |replicas: u8| {
        sets.patch(
            "bare",
            &PatchParams::default(),
            &Patch::Merge(json!({"spec": {"replicas": replicas}})),
        )
        .await
        .unwrap();
    };
    // The pause keeps one pod's teardown out of the next one's start, and out of step with the kubelet's timers.
    let gone = async |pod: &str| {
        company.await_field(pod, "", Value::Null).await;
        tokio::time::sleep(Duration::from_millis(rand::random_range(1000..2000))).await;
    };

    let mut bare = Times::default();
    let mut wake = Times::default();
    for _ in 0..ROUNDS {
        bare.take(async { tokio::join!(scale(1), listener.accept()) })
            .await
            .1
            .unwrap();
        scale(0).await;
        gone("pods/bare-0").await;

        assert_eq!(wake.take(company.say("hi")).await, "echo: hi");
        gone("pods/cadre-main-0").await;
    }
    let bare = bare.median();
    let wake = wake.median();
    report(
        "added to a pod's start, ms",
        format!("{wake:.0} ms to a reply, a bare pod {bare:.0} ms"),
        wake - bare,
        AtMost(500.0),
    );
}
