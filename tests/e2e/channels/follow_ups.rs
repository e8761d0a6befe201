//! A chat hears how what it caused has ended, and its agent knows what the chat was told.

use cadre_harness::{Act, assert_has, chats::Said, until};
use serde_json::json;

use super::on_telegram;
use crate::issues::{employ, set, turn};

#[tokio::test]
async fn the_decision_on_an_approval_is_the_next_turn_of_the_chat_that_asked() {
    let (company, model, bot) = on_telegram(json!({"role": "ceo"})).await;
    let request = json!({"type": "request_board_approval", "rationale": "A desk for 300 dollars."});
    model.will([
        Act::Call("", vec![("request_approval", request)]),
        Act::Say("I have asked."),
        Act::Say("Ordered."),
    ]);
    bot.answer(Said::by(1, "Buy a desk")).await;
    let approval = company.get("approvals").await["items"][0]["metadata"]["name"]
        .as_str()
        .unwrap()
        .to_owned();
    company.cadre(&["approve", &approval], "").await.unwrap();
    let post = bot.next().await;
    assert_eq!((post.to, &*post.text), (bot.person(1), "Ordered."));
    let messages = model.last().messages;
    assert_has(&messages[0], "Buy a desk");
    assert_has(
        messages.last().unwrap(),
        "is approved.\n\nIt was proposed as:\n> A desk for 300 dollars.",
    );
}

#[tokio::test]
async fn the_chat_that_caused_an_issue_hears_that_it_has_stopped_and_how_it_ended() {
    let (company, ceo, bot) = on_telegram(json!({"role": "ceo"})).await;
    company
        .patch(
            "companies/default",
            json!({"requireStrategyApproval": false}),
        )
        .await;
    let cto = employ(&company, "cto", json!({"role": "cto", "reportsTo": "main"})).await;
    ceo.will([
        Act::Call(
            "",
            vec![("issue_create", json!({"title": "Count", "assignee": "cto"}))],
        ),
        Act::Say("Filed."),
    ]);
    cto.will([Act::Pause]);
    cto.will(turn(&[("ask_board", json!({"question": "Which suite?"}))]));
    bot.answer(Said::by(1, "Have the cto count our tests and tell me."))
        .await;
    cto.release();
    assert_has(bot.next().await.text, "Which suite?");

    cto.will([
        Act::Call(
            "",
            vec![
                set("in_progress"),
                ("issue_update", json!({"status": "done"})),
            ],
        ),
        Act::Say("41."),
    ]);
    ceo.will([Act::Say("We have 41 tests.")]);
    let issue = company.get("issues").await["items"][0]["metadata"]["name"]
        .as_str()
        .unwrap()
        .to_owned();
    company
        .cadre(&["issue", "comment", &issue, "All of them."], "")
        .await
        .unwrap();
    assert_eq!(bot.next().await.text, "We have 41 tests.");
    let messages = ceo.last().messages;
    assert_has(&messages[0], "count our tests");
    assert_has(
        messages.last().unwrap(),
        "is done.\n\nThe last comment, by cto:\n> 41.",
    );
}

#[tokio::test]
async fn what_a_heartbeat_or_cadre_sent_to_a_chat_is_in_its_next_turn_once() {
    let (company, model, bot) = on_telegram(json!({})).await;
    model.improvise(|seen| {
        if seen.system.contains("Check invoices") {
            Act::Say("HEARTBEAT_OK")
        } else {
            Act::Echo
        }
    });
    model.will([Act::Say("Invoice 4417 is overdue.")]);
    let heartbeat = json!({"every": "1s", "target": "telegram", "to": bot.person(1)});
    let workspace = json!({"files": {"HEARTBEAT.md": "- Check invoices"}});
    company
        .patch(
            "agents/main",
            json!({"heartbeat": heartbeat, "workspace": workspace}),
        )
        .await;
    bot.next().await;
    company
        .patch("agents/main", json!({"heartbeat": null}))
        .await;
    company
        .patch(
            "companies/default",
            json!({"notify": [{"channel": "bot", "to": bot.person(1)}]}),
        )
        .await;
    company
        .put(&[(
            "Approval",
            "office",
            json!({"type": "request_board_approval"}),
        )])
        .await;
    bot.next().await;
    until("unsent messages", json!(0), async || {
        bot.status(&company).await["queues"]["unsent"].take()
    })
    .await;

    model.will([Act::Say("I will."), Act::Say("Welcome.")]);
    bot.answer(Said::by(1, "yes please")).await;
    bot.answer(Said::by(1, "thanks")).await;
    let read = model.last().messages.concat();
    let places = ["4417", "Approval office", "yes please"].map(|part| read.rfind(part));
    assert!(
        places[0].is_some() && places.is_sorted() && read.matches("4417").count() == 1,
        "{read}"
    );
}

#[tokio::test]
async fn a_chat_is_told_of_a_reply_that_was_cut_or_empty() {
    let (_company, model, bot) = on_telegram(json!({})).await;
    model.will([Act::CutOff("Step 2: delete the", Vec::new())]);
    let cut = bot.answer(Said::by(1, "1")).await.text;
    assert!(
        cut.starts_with("Step 2: delete the") && cut.contains("maxOutputTokens"),
        "{cut}"
    );
    model.will(vec![Act::Say(""); 3]);
    assert_has(bot.answer(Said::by(1, "2")).await.text, "empty or filtered");
}
