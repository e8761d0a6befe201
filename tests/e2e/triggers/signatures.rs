//! Only a signed request that is JSON is an event, and a replay is no new one.

use std::{collections::BTreeMap, net::Ipv4Addr};

use cadre_harness::{
    Answer, Company,
    forges::{Forge, Gitea},
    programs, repository, run,
};
use serde_json::json;
use tokio::process::Command;

use super::{SECRET, add_trigger, await_issues, issue_of, request};

type Headers = BTreeMap<String, String>;

async fn sign(secret: &str, id: &str, seconds_ago: u32, body: &str) -> Headers {
    let mut python = Command::new(programs::python().await);
    python.arg(repository().join("tests/sdk/standard_webhook.py"));
    python
        .args([secret, id, &seconds_ago.to_string()])
        .env_clear();
    serde_json::from_str(&run(&mut python, body).await.unwrap()).unwrap()
}

async fn post(company: &Company<'_>, trigger: &str, headers: &Headers, body: &str) -> Answer {
    let mut request = request(&company.up.url, company, trigger);
    for (name, value) in headers {
        request = request.header(name, value);
    }
    Answer::of(request.body(body.to_owned())).await
}

#[tokio::test]
async fn the_standard_webhooks_library_is_admitted_and_bad_requests_file_nothing() {
    let company = Company::new().await;
    add_trigger(&company, "orders", json!({"issue": {"priority": "low"}})).await;
    let signed = async |id: &str, body: &str| {
        post(&company, "orders", &sign(SECRET, id, 0, body).await, body).await
    };
    let body = r#"{"title": "Refund order 7"}"#;

    let good = sign(SECRET, "one", 0, body).await;
    let bearer = Headers::from([("authorization".into(), format!("Bearer {SECRET}"))]);
    let mut renamed = good.clone();
    renamed.insert("webhook-id".into(), "two".into());
    for (trigger, headers, body) in [
        ("orders", &Headers::new(), body),
        ("orders", &bearer, body),
        (
            "orders",
            &sign("whsec_b3RoZXI=", "one", 0, body).await,
            body,
        ),
        ("orders", &sign(SECRET, "one", 600, body).await, body),
        ("orders", &renamed, body),
        ("orders", &good, "{}"),
        ("absent", &good, body),
    ] {
        let answer = post(&company, trigger, headers, body).await;
        answer.assert_error(401, "Unauthenticated", "signingSecret");
    }
    signed("form", "title=Refund")
        .await
        .assert_error(400, "InvalidRequest", "not JSON");

    let padded = |bytes: usize| format!("\"{}\"", "x".repeat(bytes - 2));
    signed("big", &padded((1 << 20) + 1))
        .await
        .assert_error(413, "BodyTooLarge", "1 MiB");
    let largest = issue_of(&signed("big", &padded(1 << 20)).await, "filed");

    let issue = issue_of(&signed("one", body).await, "filed");
    assert_eq!(issue_of(&signed("one", body).await, "repeated"), issue);
    issue_of(&signed("two", body).await, "filed");
    await_issues(&company, 3).await;
    assert_eq!(
        company.get(&format!("issues/{issue}")).await["spec"]["title"],
        "Refund order 7"
    );
    let largest = company.get(&format!("issues/{largest}")).await;
    let description = largest["spec"]["description"].as_str().unwrap();
    assert_eq!(description.split_once('\n').unwrap().1.len(), 16 << 10);

    // After 7 days, an id is new again.
    let age =
        "update trigger_events set expires_at = expires_at - interval '7 days' where tenant = $1";
    company.sql(age).await;
    assert_ne!(issue_of(&signed("one", body).await, "filed"), issue);
}

#[tokio::test]
async fn giteas_own_webhook_files_an_issue_and_a_replay_under_another_id_does_not() {
    let company = Company::new().await;
    let spec = json!({
        "webhook": {"signature": "github", "match": {"action": "opened"}},
        "issue": {"title": "Triage #{{body.issue.number}}: {{body.issue.title}}"},
    });
    add_trigger(&company, "triage", spec).await;
    let gitea = Gitea::create_repository(Ipv4Addr::LOCALHOST).await;
    let url = format!("{}/triggers/{}/triage", company.up.url, company.name);
    gitea.add_webhook(&url, SECRET).await;
    gitea.open_issue("The page is grey", "It was blue.").await;
    let issues = await_issues(&company, 1).await;
    assert_eq!(issues[0]["spec"]["title"], "Triage #1: The page is grey");

    let body = r#"{"action": "opened"}"#;
    let deliver = async |secret: &str, id: &str| {
        let (name, signature) = gitea.sign(secret, body);
        let mut headers = Headers::from([(name.into(), signature)]);
        for name in ["x-github-delivery", "idempotency-key", "webhook-id"] {
            headers.insert(name.into(), id.into());
        }
        post(&company, "triage", &headers, body).await
    };
    assert_eq!(deliver("a guess", "one").await.status, 401);
    let issue = issue_of(&deliver(SECRET, "one").await, "filed");
    assert_eq!(issue_of(&deliver(SECRET, "two").await, "repeated"), issue);
}
