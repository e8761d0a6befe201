//! The cap and the key are exact across replicas, and a kill loses and repeats nothing.

use cadre_harness::{
    Answer, Company, Instance,
    forges::{Fake, Forge, Kind, Person},
    http, until,
};
use futures::future::join_all;
use rustix::process::Signal;
use serde_json::json;

use super::{SECRET, add_trigger, await_issues, event_comments, request};

async fn await_ready(gateway: &str) {
    let is_ready = async || {
        let answer = http().get(format!("{gateway}/readyz")).send().await;
        answer.is_ok_and(|answer| answer.status() == 200)
    };
    until("whether the gateway is ready", true, is_ready).await;
}

#[tokio::test]
async fn a_burst_at_two_replicas_and_a_kill_make_each_issue_and_comment_once() {
    let up = Instance::start(&["--empty"], &[]);
    let company = Company::on(&up).await;
    let webhook = json!({"signature": "bearer", "key": "{{body.service}}"});
    let spec = json!({"webhook": webhook, "issue": {"priority": "low"}, "maxPerDay": 10});
    add_trigger(&company, "alerts", spec).await;
    let (_other, other_url) = up.another_gateway();
    await_ready(&other_url).await;

    // The forge has taken Cadre's comment, and the gateway has not heard.
    let fake = Fake::start(Kind::Github);
    company.secret("forge", fake.secret()).await;
    let number = fake.open_issue("Paint the page", "").await;
    fake.set_label(Person::Writer, number, "cadre").await;
    fake.lose_next_answer();
    let label =
        json!({"label": {"repository": "web", "name": "cadre"}, "issue": {"priority": "low"}});
    company
        .put(&[
            ("Repository", "web", fake.spec()),
            ("Trigger", "labels", label),
        ])
        .await;
    until("the forge's comments", 1, async || {
        fake.issue_comments(number).await.len()
    })
    .await;

    let gateways = [&up.url, &other_url];
    let burst = (0..30).map(|count| {
        let request = request(gateways[count % 2], &company, "alerts").bearer_auth(SECRET);
        Answer::of(request.json(&json!({"service": "shop", "count": count})))
    });
    let answers = join_all(burst).await;
    up.kill(&["gateway --identity=cadre-up"], Signal::KILL);
    await_ready(&up.url).await;

    let with =
        |outcome: &str| Vec::from_iter(answers.iter().filter(|it| it.body["outcome"] == outcome));
    let refused = answers.iter().filter(|answer| answer.status == 429);
    assert_eq!(
        (
            with("filed").len(),
            with("commented").len(),
            refused.count()
        ),
        (1, 9, 20)
    );
    await_issues(&company, 2).await;
    let issue = with("filed")[0].body["issue"].as_str().unwrap();
    assert_eq!(event_comments(&company, issue).await.len(), 9);
    assert_eq!(fake.issue_comments(number).await.len(), 1);
}
