//! No agent spends without end, with no Budget and no price.

mod jobs;
mod subagents;

use cadre_harness::{Act, Company, Model, Seen, assert_has, chats::Said, until};
use serde_json::{Value, json};

use crate::{channels::on_telegram, issues::employ};

const API: &str = "anthropic-messages";

fn has_results(seen: &Seen) -> bool {
    seen.messages.last().unwrap().starts_with("tool: ")
}

/// In each turn, the model makes these calls and then ends.
fn always(model: &Model, calls: Vec<(&'static str, Value)>) {
    model.improvise(move |seen| {
        let can_call = calls
            .iter()
            .all(|(tool, _)| seen.tools.iter().any(|offered| offered == tool));
        if can_call && !has_results(seen) {
            Act::Call("", calls.clone())
        } else {
            Act::Say("Done.")
        }
    });
}

async fn await_calls(company: &Company<'_>, model: &Model, count: usize) {
    until("whether the calls are made", true, async || {
        model.seen().len() >= count
    })
    .await;
    company.await_quiet().await;
    assert_eq!(model.seen().len(), count);
}

#[tokio::test]
async fn sub_agents_that_multiply_stop_at_the_allowance_and_the_person_is_told_once() {
    let (company, model, bot) = on_telegram(json!({})).await;
    company
        .patch("companies/default", json!({"maxCalls": {"message": 20}}))
        .await;
    let spawn = ("sessions_spawn", json!({"task": "Help"}));
    model.improvise(
        move |seen| match seen.tools.contains(&"sessions_spawn".into()) {
            true if has_results(seen) => Act::Say("NO_REPLY"),
            true => Act::Call("", vec![spawn.clone(); 2]),
            false => Act::Say("Helped."),
        },
    );
    bot.say(Said::by(1, "Go")).await;
    await_calls(&company, &model, 20).await;
    assert_has(bot.next().await.text, "20 model calls");
    // One word begins another allowance, and no more.
    bot.say(Said::by(1, "go on")).await;
    await_calls(&company, &model, 40).await;
    assert_has(bot.next().await.text, "20 model calls");
    assert_eq!(bot.posts().await.len(), 2);
}

#[tokio::test]
async fn a_ring_of_agents_shares_the_default_allowance() {
    let (company, first) = Company::staffed(API, json!({})).await;
    company
        .patch(
            "companies/default",
            json!({"agentToAgent": {"enabled": true, "allow": ["*"]}}),
        )
        .await;
    let models = [
        first,
        employ(&company, "b", json!({})).await,
        employ(&company, "c", json!({})).await,
    ];
    for (model, next) in models.iter().zip(["b", "c", "main"]) {
        always(
            model,
            vec![(
                "sessions_send",
                json!({"agentId": next, "message": "Pass it on", "timeoutSeconds": 0}),
            )],
        );
    }
    company.say("Go").await;
    until("the notices of a stop", 1, async || {
        company
            .notices("main")
            .await
            .iter()
            .filter(|text| text.contains("250 model calls"))
            .count()
    })
    .await;
    company.await_quiet().await;
    assert_eq!(
        models.iter().map(|model| model.seen().len()).sum::<usize>(),
        250
    );
}

#[tokio::test]
async fn a_caller_who_waits_is_told_by_the_answer() {
    let (company, model) = Company::staffed(API, json!({})).await;
    company
        .patch("companies/default", json!({"maxCalls": {"message": 2}}))
        .await;
    let status = || Act::Call("", vec![("session_status", json!({}))]);
    // A call that is refused is free, so it does not count.
    model.will([Act::Limit(1), status(), status()]);
    company
        .ask("main", "Work")
        .await
        .assert_error(402, "CallLimit", "maxCalls.message");
    assert_eq!(
        (
            company.say("go on").await.as_str(),
            &*model.last().messages[0]
        ),
        ("echo: go on", "user: Work")
    );
    assert!(company.notices("main").await.is_empty());
}

fn filing() -> Vec<(&'static str, Value)> {
    vec![("issue_create", json!({"title": "More", "assignee": "main"})); 2]
}

#[tokio::test]
async fn the_issues_that_follow_from_one_share_its_allowance_until_a_person_comments() {
    let (company, model, bot) = on_telegram(json!({"role": "ceo"})).await;
    let notify = json!([{"channel": "bot", "to": bot.person(1)}]);
    let settings =
        json!({"maxCalls": {"issue": 10}, "requireStrategyApproval": false, "notify": notify});
    company.patch("companies/default", settings).await;
    always(&model, filing());
    company
        .put(&[("Issue", "top", json!({"title": "Top", "assignee": "main"}))])
        .await;
    assert_has(
        company
            .await_condition("issues/top", "Workable", "False CallLimit")
            .await,
        "cadre issue comment",
    );
    await_calls(&company, &model, 10).await;
    assert_has(bot.next().await.text, "CallLimit");
    company
        .cadre(&["issue", "comment", "top", "go on"], "")
        .await
        .unwrap();
    await_calls(&company, &model, 20).await;
    bot.next().await;
    // A higher limit lets it go on too.
    company
        .patch("companies/default", json!({"maxCalls": {"issue": 14}}))
        .await;
    await_calls(&company, &model, 24).await;
    bot.next().await;
    assert_eq!(bot.posts().await.len(), 3);
}

#[tokio::test]
async fn the_issues_that_a_chat_filed_stop_with_its_allowance_and_go_on_at_its_next_word() {
    let (company, model, bot) = on_telegram(json!({"role": "ceo"})).await;
    company
        .patch(
            "companies/default",
            json!({"maxCalls": {"message": 10}, "requireStrategyApproval": false}),
        )
        .await;
    always(&model, filing());
    assert_eq!(bot.answer(Said::by(1, "Plan it")).await.text, "Done.");
    await_calls(&company, &model, 10).await;
    assert_has(bot.next().await.text, "10 model calls");
    // The word's own turn files nothing, so the further calls are the stopped Issues'.
    model.will([Act::Say("Going on.")]);
    assert_eq!(bot.answer(Said::by(1, "go on")).await.text, "Going on.");
    await_calls(&company, &model, 21).await;
}
