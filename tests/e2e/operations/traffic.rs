//! Pods die and are upgraded while messages flow.

use std::{cell::Cell, time::Duration};

use cadre_harness::{Cluster, Company, HOME, Model, until};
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

/// Three people talk to the agent `main` until they are told to stop.
#[derive(Default)]
pub(super) struct Traffic {
    replies: Cell<usize>,
    is_over: Cell<bool>,
}

impl Traffic {
    pub(super) async fn more_replies(&self, when: &str) {
        let before = self.replies.get();
        until(&format!("whether replies go on {when}"), true, async || {
            self.replies.get() >= before + 6
        })
        .await;
    }

    async fn talk(&self, company: &Company<'_, Cluster>, user: &str) -> Vec<String> {
        let mut said = Vec::new();
        while !self.is_over.get() {
            let text = format!("{user}{}", said.len());
            deliver(company, user, &text).await;
            said.push(text);
            self.replies.set(self.replies.get() + 1);
            tokio::time::sleep(Duration::from_millis(700)).await;
        }
        said
    }

    /// Checks by the model's own record that no message was lost or doubled meanwhile.
    pub(super) async fn during(
        &self,
        company: &Company<'_, Cluster>,
        model: &Model,
        havoc: impl Future<Output = ()>,
    ) {
        let havoc = async {
            self.more_replies("at first").await;
            havoc.await;
            self.more_replies("in the end").await;
            self.is_over.set(true);
        };
        let people = ["a", "b", "c"].map(|user| self.talk(company, user));
        let (conversations, ()) = tokio::join!(join_all(people), havoc);
        println!("{} messages were answered", self.replies.get());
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
}

#[tokio::test]
#[ignore = "needs scripts/test-operations"]
async fn no_message_is_lost_or_doubled_when_pods_are_deleted() {
    let cluster = Cluster::installed().await;
    let company = Company::on(&cluster).await;
    let home = Company::existing(&cluster, HOME).await;
    let model = company.staff(super::API, json!({})).await;
    let traffic = Traffic::default();
    let havoc = async {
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
            traffic.more_replies("after a deletion").await;
            namespace
                .kubectl(&[&["delete", "pod"], victims].concat())
                .await
                .unwrap();
        }
    };
    traffic.during(&company, &model, havoc).await;
}
