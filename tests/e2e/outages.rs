//! What passes by itself is waited out.

use cadre_harness::{Act, Company, Instance, assert_has, chats::Said, until};
use rustix::process::Signal;
use serde_json::json;

use crate::channels::{Bot, on_telegram};

const API: &str = "openai-completions";

fn overloaded() -> Act {
    Act::Refuse(503, json!({"message": "Overloaded"}))
}

#[tokio::test]
async fn a_step_that_works_begins_the_count_of_failures_afresh() {
    let (company, model) = Company::staffed(API, json!({})).await;
    for step in 0..4 {
        let command = format!("echo {step} | tee -a log");
        model.will([
            Act::Limit(1),
            Act::Call("", vec![("exec", json!({"command": command}))]),
        ]);
    }
    model.will([
        overloaded(),
        Act::Call("", vec![("read", json!({"path": "log"}))]),
    ]);
    assert_eq!(company.say("go").await.trim_end(), "echo: 0\n1\n2\n3");
    assert_eq!(company.messages().await[0]["runs"], 1);
}

#[tokio::test]
async fn the_person_is_told_once_of_a_long_outage_and_then_answered() {
    let (company, model, bot) = on_telegram(json!({})).await;
    model.improvise(|_| overloaded());
    company
        .put(&[(
            "Issue",
            "paint",
            json!({"title": "Paint", "assignee": "main"}),
        )])
        .await;
    assert_has(
        bot.answer(Said::by(1, "hi")).await.text,
        "My model is not available just now",
    );
    let show = async || {
        company
            .cadre(&["issue", "show", "paint"], "")
            .await
            .unwrap()
    };
    until("whether the Issue says so", true, async || {
        show().await.contains("not available just now")
    })
    .await;

    let tries = model.seen().len();
    until("whether it has tried again", true, async || {
        model.seen().len() > tries
    })
    .await;
    model.improvise(|_| Act::Echo);
    assert_eq!(bot.next().await.text, "echo: hi");
    assert_eq!(show().await.matches("not available just now").count(), 1);
}

#[tokio::test]
async fn an_outage_holds_no_pod_and_survives_kills() {
    let up = Instance::start(&["--empty"], &[]);
    let company = Company::on(&up).await;
    let model = company.staff(API, json!({"sleepAfter": "1s"})).await;
    let bot = Bot::new(&company, cadre_harness::chats::Kind::TelegramPolling, "bot").await;
    bot.connect(&company, json!({"allowFrom": [bot.person(1)]}))
        .await;
    model.will([
        Act::Call(
            "",
            vec![("exec", json!({"command": "echo once | tee -a log"}))],
        ),
        Act::Limit(500),
    ]);
    assert_has(bot.answer(Said::by(1, "hi")).await.text, "rate limited");
    company
        .await_field("pods/cadre-main-0", "", serde_json::Value::Null)
        .await;

    up.restart(Signal::KILL);
    assert_eq!(company.messages().await[0]["state"], "queued");
    assert_eq!(model.seen().len(), 2);
    assert_eq!(
        company
            .sql("update inbox set resume_at = now() where tenant = $1 and resume_at is not null")
            .await,
        1
    );
    assert_eq!(bot.next().await.text, "echo: once");
    assert_eq!(model.seen().len(), 3);
}

#[tokio::test]
async fn keep_alive_comments_are_no_output_and_a_stop_closes_the_call() {
    let (company, model) = Company::staffed(API, json!({})).await;
    model.will([Act::KeepAlive]);
    let asked = tokio::spawn(company.post(&Company::body("main", "hi")).send());
    until("open streams", 1, async || model.kept_alive()).await;
    company.say("/stop").await;
    asked.await.unwrap().unwrap();
    until("open streams", 0, async || model.kept_alive()).await;

    company
        .patch("providers/fake", json!({"timeout": "1s"}))
        .await;
    model.will([Act::KeepAlive]);
    company
        .ask("main", "again")
        .await
        .assert_error(502, "ProviderTimeout", "spec.timeout");
}

#[tokio::test]
async fn a_connected_agent_answers_while_the_api_server_is_down() {
    let up = Instance::start(&["--empty"], &[]);
    let company = Company::on(&up).await;
    let model = company.staff(API, json!({})).await;
    let bot = Bot::new(&company, cadre_harness::chats::Kind::TelegramPolling, "bot").await;
    bot.connect(&company, json!({"allowFrom": [bot.person(1)]}))
        .await;
    bot.answer(Said::by(1, "before")).await;
    // With its supervisor stopped, the API server stays down.
    up.process.lock().signal(Signal::STOP);
    up.kill(&["kube-apiserver --"], Signal::KILL);
    // The gateway remembers a token's review for 10 seconds.
    tokio::time::sleep(std::time::Duration::from_secs(11)).await;
    assert_eq!(bot.answer(Said::by(1, "during")).await.text, "echo: during");
    assert_eq!(model.seen().len(), 2);
}
