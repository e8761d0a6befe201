//! Why an Issue stops is named wherever it is shown, and it goes on when that is mended.

use cadre_harness::{Act, Company, KEY, assert_has, cadre, chats::Said};
use serde_json::json;

use super::{await_phase, await_runs, employ, set, turn, wake};
use crate::channels::on_telegram;

const API: &str = "anthropic-messages";

#[tokio::test]
async fn a_refused_key_halts_as_itself_after_one_run_and_a_good_key_resumes() {
    let (company, model, bot) = on_telegram(json!({})).await;
    bot.answer(Said::by(1, "hi")).await;
    let notify = json!([{"channel": "bot", "to": bot.person(1), "events": ["question"]}]);
    company
        .secret("key", json!({"apiKey": "sk-revoked-5555555555"}))
        .await;
    company
        .patch("companies/default", json!({"notify": notify}))
        .await;
    for name in ["first", "second"] {
        company
            .put(&[("Issue", name, json!({"title": "Paint", "assignee": "main"}))])
            .await;
        let advice = company
            .await_condition(
                &format!("issues/{name}"),
                "Workable",
                "False ProviderRefusedKey",
            )
            .await;
        assert_has(advice, "set a good one");
        assert_has(bot.next().await.text, "ProviderRefusedKey");
    }
    await_runs(&company, 3).await;
    let shown = company
        .cadre(&["issue", "show", "first"], "")
        .await
        .unwrap();
    for part in [
        "Waiting (ProviderRefusedKey)",
        "Latest runs",
        "Cost: $0.00",
        "Incorrect API key provided: [key]",
    ] {
        assert_has(&shown, part);
    }
    let mut doctor = cadre(&["doctor", "-n", &company.name]);
    let verdict = doctor
        .env("KUBECONFIG", company.up.dir.join("kubeconfig"))
        .output()
        .await
        .unwrap();
    assert_eq!(verdict.status.code(), Some(1));
    assert_has(
        String::from_utf8_lossy(&verdict.stdout),
        "ProviderRefusedKey",
    );

    model.improvise(
        |seen| match seen.messages.last().unwrap().starts_with("tool") {
            true => Act::Say("That is all."),
            false => Act::Call("", vec![set("done")]),
        },
    );
    company.secret("key", json!({"apiKey": KEY})).await;
    for name in ["first", "second"] {
        await_phase(&company, name, "done").await;
    }
}

#[tokio::test]
async fn an_unknown_model_halts_as_itself_and_a_known_one_resumes() {
    let (company, model) = Company::staffed(API, json!({"model": "fake/huge"})).await;
    company
        .put(&[(
            "Issue",
            "paint",
            json!({"title": "Paint", "assignee": "main"}),
        )])
        .await;
    company
        .await_condition("issues/paint", "Workable", "False ModelNotFound")
        .await;
    await_runs(&company, 1).await;
    model.will(turn(&[set("done")]));
    company
        .patch("agents/main", json!({"model": "fake/small"}))
        .await;
    await_phase(&company, "paint", "done").await;
}

#[tokio::test]
async fn a_managers_comment_unblocks_and_its_silence_goes_to_the_board() {
    let (company, boss) = Company::staffed(API, json!({"role": "ceo"})).await;
    let dev = employ(
        &company,
        "dev",
        json!({"role": "engineer", "reportsTo": "main"}),
    )
    .await;
    dev.will([turn(&[set("blocked")]), turn(&[set("blocked")])].concat());
    boss.will(turn(&[("issue_update", json!({"comment": "Use port 8."}))]));
    boss.will([Act::Say("I do not know.")]);
    company
        .put(&[("Issue", "hard", json!({"title": "Hard", "assignee": "dev"}))])
        .await;
    company
        .await_condition("issues/hard", "Workable", "False Blocked")
        .await;
    await_runs(&company, 4).await;
    company
        .await_field("issues/hard", "/status/runtime/halt", "Blocked")
        .await;
    for part in [
        "Your task is the issue hard",
        "Use port 8.",
        "Take the first step now",
    ] {
        assert_has(wake(&dev), part);
    }

    dev.will(turn(&[set("done")]));
    company
        .cadre(&["issue", "comment", "hard", "Use port 9."], "")
        .await
        .unwrap();
    await_phase(&company, "hard", "done").await;
}

#[tokio::test]
async fn a_model_that_repeats_one_call_is_warned_and_then_halted() {
    let (company, model) = Company::staffed(API, json!({})).await;
    model.improvise(|_| Act::Call("", vec![("exec", json!({"command": "false"}))]));
    company
        .put(&[(
            "Issue",
            "round",
            json!({"title": "Round", "assignee": "main"}),
        )])
        .await;
    company
        .await_condition("issues/round", "Workable", "False Looping")
        .await;
    await_runs(&company, 1).await;
    let warned = Vec::from_iter(
        model
            .seen()
            .iter()
            .map(|seen| seen.messages.concat().contains("Do something else")),
    );
    assert_eq!(warned, [false, false, false, true, true, true]);
}
