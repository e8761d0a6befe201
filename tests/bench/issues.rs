//! From filing an issue until the `process` adapter has started, beside Paperclip.

use std::time::Duration;

use cadre_crds::Issue;
use cadre_harness::{Answer, Instance, http};
use kube::Api;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::{net::TcpListener, time::timeout};

use crate::{
    firm,
    measure::{Target::AtLeast, Times, report},
    model, peers,
};

const ROUNDS: usize = 21;

pub(crate) async fn beside_paperclip() {
    let up = Instance::start(&["--empty"], &[]);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    // It runs until its issue is done, so that nobody is woken again.
    let script = format!(
        "read < /dev/tcp/127.0.0.1/{}; true",
        listener.local_addr().unwrap().port()
    );
    let main = json!({"sleepAfter": "never", "adapter": {"type": "process", "command": ["bash", "-c", script]}});
    let company = firm::found(&up, &model::start().await, main).await;
    let peer = peers::paperclip(&up).await;
    let ask = async |method: Method, path: &str, body: Value| {
        let answer = Answer::of(
            http()
                .request(method, format!("{}/api/{path}", peer.url))
                .json(&body),
        )
        .await;
        assert!(answer.status < 300, "{path}: {answer:?}");
        answer.body["id"].as_str().unwrap().to_owned()
    };
    let theirs = ask(
        Method::POST,
        "companies",
        json!({"name": "Acme", "budgetMonthlyCents": 100_000}),
    )
    .await;
    let agent = json!({"name": "main", "role": "ceo", "adapterType": "process", "adapterConfig": {"command": "bash", "args": ["-c", script]}});
    let agent = ask(Method::POST, &format!("companies/{theirs}/agents"), agent).await;
    company
        .await_field("agents/main", "/status/phase", "active")
        .await;

    let issues = Api::<Issue>::namespaced(company.client(), &company.name);
    let done = json!({"status": "done"});
    let params = Default::default();
    let mut own = Times::default();
    let mut other = Times::default();
    let started = async || {
        timeout(Duration::from_secs(60), listener.accept())
            .await
            .expect("no adapter started")
            .unwrap()
    };
    let settle = async || {
        while timeout(Duration::from_secs(2), listener.accept())
            .await
            .is_ok()
        {}
    };
    for round in 0..ROUNDS {
        let name = format!("work-{round}");
        let title = format!("Work {round}");
        let issue = Issue::new(
            &name,
            serde_json::from_value(json!({"title": title, "assignee": "main"})).unwrap(),
        );
        let (made, run) = own
            .take(async { tokio::join!(issues.create(&params, &issue), started()) })
            .await;
        made.unwrap();
        company
            .api(Method::PATCH, &format!("issues/~.{name}"))
            .json(&done)
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
        drop(run);
        settle().await;

        let path = format!("companies/{theirs}/issues");
        let issue = json!({"title": title, "status": "todo", "assigneeAgentId": agent});
        let (id, run) = other
            .take(async { tokio::join!(ask(Method::POST, &path, issue), started()) })
            .await;
        ask(Method::PATCH, &format!("issues/{id}"), done.clone()).await;
        drop(run);
        settle().await;
    }
    let own = own.median();
    let other = other.median();
    report(
        "issue to adapter, p50",
        format!("{own:.1} ms, Paperclip {other:.0} ms"),
        other / own,
        AtLeast(8.0),
    );
}
