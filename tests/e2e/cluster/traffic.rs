//! Pods die and are upgraded while messages flow.

use std::{cell::Cell, time::Duration};

use cadre_harness::{Cluster, Company, HOME, until};
use futures::future::join_all;
use serde_json::{Value, json};

/// Sends one message as a careful client does: again with the same key until there is a reply.
async fn deliver(company: &Company<'_, Cluster>, user: &str, text: &str) {
    let body =
        json!({"model": "main", "user": user, "messages": [{"role": "user", "content": text}]});
    let attempt = async || {
        let response = company
            .post(&body)
            .header("idempotency-key", text)
            .timeout(Duration::from_secs(15))
            .send()
            .await
            .ok()?;
        let answer: Value = response.json().await.ok()?;
        Some(
            answer
                .pointer("/choices/0/message/content")
                .unwrap_or(&answer)
                .clone(),
        )
    };
    until("the reply", Some(json!(format!("echo: {text}"))), attempt).await;
}

#[tokio::test]
#[ignore = "needs tests/cluster/run"]
async fn no_message_is_lost_or_doubled_when_pods_are_deleted_or_upgraded() {
    let cluster = Cluster::installed().await;
    let company = Company::on(&cluster).await;
    let home = Company::existing(&cluster, HOME).await;
    let model = company.staff("openai-completions", json!({})).await;
    let sent = Cell::new(0);
    let done = Cell::new(false);
    let talk = async |user: &str| {
        let mut said = Vec::new();
        while !done.get() {
            let text = format!("{user}{}", said.len());
            deliver(&company, user, &text).await;
            said.push(text);
            sent.set(sent.get() + 1);
            tokio::time::sleep(Duration::from_millis(700)).await;
        }
        said
    };
    let more_replies = async || {
        let before = sent.get();
        until("whether replies go on", true, async || {
            sent.get() >= before + 6
        })
        .await;
    };
    let havoc = async {
        let password = home.get("secrets/cadre-postgresql").await["data"].clone();
        let gateways = "--selector=app.kubernetes.io/name=cadre-gateway";
        for (namespace, victims) in [
            (&home, &[gateways][..]),
            (
                &home,
                &["--selector=app.kubernetes.io/name=cadre-controller"],
            ),
            (&company, &["cadre-main-0"]),
            (&company, &["cadre-main-0", "--force", "--grace-period=0"]),
            (&home, &[gateways, "--force", "--grace-period=0"]),
            (&home, &["cadre-postgresql-0"]),
        ] {
            more_replies().await;
            namespace
                .kubectl(&[&["delete", "pod"], victims].concat())
                .await
                .unwrap();
        }
        for tag in ["2", "1"] {
            more_replies().await;
            cluster
                .install(&[&format!("--set-string=image.tag={tag}")])
                .await;
            let image = format!("localhost/cadre:{tag}");
            company
                .await_field(
                    "pods/cadre-main-0",
                    "/spec/containers/0/image",
                    image.as_str(),
                )
                .await;
            home.await_field(
                "deployments/cadre-gateway",
                "/spec/template/spec/containers/0/image",
                image,
            )
            .await;
            home.kubectl(&["rollout", "status", "deployment/cadre-gateway"])
                .await
                .unwrap();
        }
        more_replies().await;
        assert_eq!(home.get("secrets/cadre-postgresql").await["data"], password);
        done.set(true);
    };
    let (conversations, ()) = tokio::join!(join_all(["a", "b", "c"].map(talk)), havoc);

    for said in conversations {
        let last = format!("user: {}", said.last().unwrap());
        let history = model
            .seen()
            .into_iter()
            .rfind(|seen| seen.messages.last() == Some(&last))
            .unwrap()
            .messages;
        let expected: Vec<_> = said
            .iter()
            .flat_map(|text| [format!("user: {text}"), format!("assistant: echo: {text}")])
            .collect();
        assert_eq!(history, expected[..expected.len() - 1]);
    }
}
