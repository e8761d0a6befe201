//! A sub-agent's report reaches its parent, unless a person has stopped both.

use cadre_harness::{Act, Company, Instance, assert_has, chats::Said, until};
use serde_json::json;

use super::{API, has_results};
use crate::{channels::on_telegram, hosting::host};

fn spawn(task: &str) -> Act {
    Act::Call("", vec![("sessions_spawn", json!({"task": task}))])
}

#[tokio::test]
async fn a_report_that_the_allowance_stopped_is_in_the_next_turn() {
    let (company, model, bot) = on_telegram(json!({})).await;
    company
        .patch("companies/default", json!({"maxCalls": {"message": 3}}))
        .await;
    model.improvise(|seen| match seen.messages.last().unwrap().as_str() {
        "user: Go" => spawn("Count"),
        "user: Count" => Act::Say("There are 42."),
        _ => Act::Say("Fine."),
    });
    assert_eq!(bot.answer(Said::by(1, "Go")).await.text, "Fine.");
    assert_has(bot.next().await.text, "3 model calls");
    company.await_quiet().await;
    bot.answer(Said::by(1, "go on")).await;
    assert_has(model.last().messages.pop().unwrap(), "There are 42.");
}

#[tokio::test]
async fn an_issue_waits_for_its_sub_agent_and_the_report_is_its_next_turn() {
    let (company, model) = Company::staffed(API, json!({})).await;
    let done = (
        "issue_update",
        json!({"status": "done", "comment": "It is 42."}),
    );
    model.improvise(move |seen| match seen.messages.last().unwrap() {
        last if last == "user: Count" => Act::Pause,
        last if last.contains("has ended, and reports:\n> echo: Count") => {
            Act::Call("", vec![done.clone()])
        }
        _ if has_results(seen) => {
            Act::Say("I have left the counting to a sub-agent, and will go on with its report.")
        }
        _ => spawn("Count"),
    });
    company
        .put(&[(
            "Issue",
            "count",
            json!({"title": "Count the stock", "assignee": "main"}),
        )])
        .await;
    let turns = async || {
        let messages = company.messages().await.into_iter();
        Vec::from_iter(
            messages
                .filter(|message| message["sender"] == "cadre")
                .map(|mut turn| turn["state"].take()),
        )
    };
    until("the Issue's turns", vec![json!("answered")], turns).await;
    // A later Issue is given out by a round that has seen the end of that turn.
    company
        .put(&[("Issue", "later", json!({"title": "Later", "backlog": true}))])
        .await;
    company
        .await_field("issues/later", "/status/runtime/phase", "backlog")
        .await;
    assert_eq!(turns().await.len(), 1);

    model.release();
    company
        .await_field("issues/count", "/status/phase", "done")
        .await;
    assert_eq!(turns().await.len(), 2);
}

#[tokio::test]
async fn stop_ends_the_sub_agents_too_and_no_report_starts_the_session_again() {
    let (company, model) = Company::staffed(API, json!({})).await;
    model.will([spawn("Dig")]);
    model.improvise(|seen| {
        if has_results(seen) {
            Act::Say("Started.")
        } else {
            Act::Hang
        }
    });
    company.say("Go").await;
    until("the calls", 3, async || model.seen().len()).await;
    assert_eq!(company.say("/stop").await, "Stopped.");
    company.await_quiet().await;
    assert_eq!((model.seen().len(), company.messages().await.len()), (3, 2));
}

#[tokio::test]
async fn a_report_is_sent_though_no_run_ended_its_message() {
    let (company, model) = Company::staffed(API, json!({})).await;
    company
        .patch(
            "companies/default",
            json!({"agentToAgent": {"enabled": true, "allow": ["*"]}}),
        )
        .await;
    let helper = crate::issues::employ(&company, "helper", json!({})).await;
    helper.improvise(|_| Act::Hang);
    model.will([
        Act::Call(
            "",
            vec![(
                "sessions_spawn",
                json!({"task": "Dig", "agentId": "helper"}),
            )],
        ),
        Act::Say("Started."),
    ]);
    company.say("Go").await;
    until("the helper's calls", 1, async || helper.seen().len()).await;
    company
        .sql("update inbox set failures = 2 where tenant = $1 and agent = 'helper'")
        .await;
    company.kill_agent("helper");
    until("the notices", 1, async || {
        company.notices("main").await.len()
    })
    .await;
    assert_has(
        company.notices("main").await.concat(),
        "connection was lost",
    );
}

#[tokio::test]
async fn a_full_inbox_takes_a_report_and_retention_leaves_no_session_and_wakes_nobody() {
    let up = Instance::start(&["--empty"], &[]);
    host(
        &up,
        json!({"plans": [{"name": "tiny", "maxInboxBytes": 2048}]}),
    )
    .await;
    let company = Company::on(&up).await;
    let model = company.staff(API, json!({})).await;
    // While this agent's long message is open, the company's inbox is full.
    let sleeper = crate::issues::employ(&company, "sleeper", json!({})).await;
    sleeper.will([Act::Hang]);
    model.will([spawn("Dig")]);
    model.improvise(|seen| match seen.messages.last().unwrap().as_str() {
        "user: Dig" => Act::Pause,
        _ => Act::Say("Noted."),
    });
    company.say("Go").await;
    until("the calls", 3, async || model.seen().len()).await;
    tokio::spawn(
        company
            .post(&Company::body("sleeper", &"long ".repeat(1000)))
            .send(),
    );
    until("the sleeper's calls", 1, async || sleeper.seen().len()).await;
    company
        .ask("main", "More")
        .await
        .assert_error(429, "QueueFull", "maxInboxBytes");
    model.release();
    until("the notices", 1, async || {
        company.notices("main").await.len()
    })
    .await;
    assert_has(model.last().messages.pop().unwrap(), "echo: Dig");

    company.ask("sleeper", "/stop").await;
    model.will(crate::issues::turn(&[crate::issues::set("done")]));
    company
        .put(&[(
            "Issue",
            "ship",
            json!({"title": "Ship", "assignee": "main"}),
        )])
        .await;
    crate::issues::await_phase(&company, "ship", "done").await;
    company.await_quiet().await;
    company
        .sql("update inbox set received_at = now() - interval '2 days' where tenant = $1")
        .await;
    company
        .sql("update sessions set last_used = now() - interval '2 days' where tenant = $1")
        .await;
    host(&up, json!({"retentionDays": 1})).await;
    // A gateway sweeps as it starts.
    up.kill(
        &["gateway --identity=cadre-up"],
        rustix::process::Signal::KILL,
    );
    let rows =
        "select from inbox where tenant = $1 union all select from sessions where tenant = $1";
    until("the rows that are left", 0, async || {
        company.sql(rows).await
    })
    .await;
    until("whether the gateway is back", true, async || {
        company.cadre(&["messages"], "").await.is_ok()
    })
    .await;
    let calls = model.seen().len();
    company.say("Hello").await;
    company.await_quiet().await;
    assert_eq!(model.seen().len(), calls + 1);
}
