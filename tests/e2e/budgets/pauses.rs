//! Whom a Budget warns, stops and lets go again.

use cadre_harness::{Act, Answer, Company, assert_has, until};
use serde_json::{Value, json};

use super::{CENT, billed, booked, budget, frugal, priced};

const API: &str = "openai-completions";

#[tokio::test]
async fn an_agent_is_warned_then_paused_asleep_and_a_raise_answers_its_held_message() {
    let (company, model) = priced(API, frugal()).await;
    model.bill_the_most();
    budget(&company, "all", json!({"limitCents": 71})).await;
    for text in ["1", "2", "3", "4"] {
        company.say(text).await;
    }
    company
        .await_field(
            "budgets/all",
            "/status/spentCents",
            billed(&model) / CENT + 1,
        )
        .await;
    company
        .await_condition("budgets/all", "Warning", "False BelowWarning")
        .await;
    company.say("5").await;
    assert!(!model.last().system.contains("important"));
    company
        .await_condition("budgets/all", "Warning", "True BudgetWarning")
        .await;
    company.await_event("all", "BudgetWarning").await;

    // What is left pays for a shorter answer, which the model wastes.
    model.will([Act::CutOff("", Vec::new())]);
    company
        .ask("main", "6")
        .await
        .assert_error(402, "BudgetExhausted", "The message is stored");
    assert_has(model.last().system, "Put the most important work first");
    assert!((64..100).contains(&model.last().cap));
    assert_has(
        company
            .await_condition("agents/main", "Paused", "True BudgetExhausted")
            .await,
        "Budget all",
    );
    assert_has(
        company
            .await_condition("budgets/all", "Exhausted", "True BudgetExhausted")
            .await,
        "raise its limitCents",
    );
    company.await_event("main", "BudgetExhausted").await;
    company
        .await_field("agents/main", "/status/phase", "paused")
        .await;
    company
        .await_field("pods/cadre-main-0", "", Value::Null)
        .await;
    company
        .ask("main", "7")
        .await
        .assert_error(402, "BudgetExhausted", "next month");
    assert_eq!((model.seen().len(), company.messages().await.len()), (6, 6));
    assert!(booked(&company).await == billed(&model) && billed(&model) <= 71 * CENT);

    company
        .patch("budgets/all", json!({"limitCents": 200}))
        .await;
    assert_eq!(
        company
            .outcome(company.messages().await[0]["id"].as_str().unwrap())
            .await
            .text(),
        "echo: 6"
    );
    company
        .await_condition("agents/main", "Paused", "False NotPaused")
        .await;
    company
        .await_condition("budgets/all", "Exhausted", "False Available")
        .await;
    assert_eq!(
        company.get("agents/main").await["metadata"]["generation"],
        1
    );
}

#[tokio::test]
async fn a_refusal_pauses_one_agent_and_spend_at_the_limit_all_that_it_covers() {
    let (company, model) = priced(API, json!({"role": "ceo"})).await;
    let under = |manager: &str, instructions: String| json!({"reportsTo": manager, "instructions": instructions, "tools": {"profile": "minimal"}});
    company
        .put(&[
            ("Agent", "cto", under("main", "Lead.".into())),
            ("Agent", "dev", under("cto", "Be wordy. ".repeat(500))),
        ])
        .await;
    budget(
        &company,
        "team",
        json!({"scope": {"team": "cto"}, "limitTokens": 3000, "period": "day"}),
    )
    .await;
    budget(
        &company,
        "all",
        json!({"limitCents": 100_000, "period": "lifetime"}),
    )
    .await;

    company
        .ask("dev", "long")
        .await
        .assert_error(402, "BudgetExhausted", "too little left");
    company
        .await_condition("agents/dev", "Paused", "True BudgetExhausted")
        .await;
    assert_eq!(company.ask("cto", "short").await.text(), "echo: short");
    assert_has(
        company
            .await_condition("budgets/team", "Exhausted", "True BudgetExhausted")
            .await,
        "agent dev",
    );
    company
        .await_condition("agents/cto", "Paused", "False NotPaused")
        .await;

    company
        .patch("budgets/team", json!({"limitTokens": 14}))
        .await;
    assert_has(
        company
            .await_condition("agents/cto", "Paused", "True BudgetExhausted")
            .await,
        "limitTokens, or wait for the next day",
    );
    company
        .ask("cto", "more")
        .await
        .assert_error(402, "BudgetExhausted", "Budget team is spent");
    assert_eq!(
        company.say("outside the team").await,
        "echo: outside the team"
    );
    assert_eq!(model.seen().len(), 2);

    company
        .patch("agents/dev", json!({"reportsTo": "main"}))
        .await;
    until("model calls", 3, async || model.seen().len()).await;
    company
        .await_field("budgets/all", "/status/spentTokens", 45)
        .await;
    assert_eq!(
        company.get("budgets/team").await["status"]["spentTokens"],
        15
    );
}

#[tokio::test]
async fn a_projects_budget_holds_that_projects_work_alone() {
    let (company, model) = priced(API, json!({"sleepAfter": "0s"})).await;
    budget(
        &company,
        "site",
        json!({"scope": {"project": "website"}, "limitCents": 1}),
    )
    .await;
    company
        .await_condition("budgets/site", "Ready", "False ProjectNotFound")
        .await;
    let ask = async || {
        company
            .cadre(&["chat", "main", "--project=website", "Build it"], "")
            .await
            .unwrap_err()
    };
    assert_has(ask().await, "no project website");
    company
        .patch(
            "companies/default",
            json!({"projects": [{"name": "website"}]}),
        )
        .await;
    assert_has(ask().await, "Budget site has too little left");
    company
        .await_condition("budgets/site", "Exhausted", "True BudgetExhausted")
        .await;
    assert_eq!(company.say("other work").await, "echo: other work");
    company
        .await_field("pods/cadre-main-0", "", Value::Null)
        .await;
    company
        .await_condition("agents/main", "Paused", "False NotPaused")
        .await;

    company
        .kubectl(&["delete", "budget", "site"])
        .await
        .unwrap();
    until("model calls", 2, async || model.seen().len()).await;
    booked(&company).await;
    assert_eq!(
        Vec::from_iter(
            company
                .calls()
                .await
                .iter()
                .map(|call| call["project"].clone())
        ),
        [json!(null), json!("website")]
    );
}

#[tokio::test]
async fn spend_is_older_than_its_budget_and_outlives_it_and_the_agent() {
    let (company, model) = priced(API, frugal()).await;
    model.bill_the_most();
    company.say("before any Budget").await;
    let spec = json!({"scope": {"agent": "main"}, "limitCents": 11});
    for _ in 0..2 {
        budget(&company, "own", spec.clone()).await;
        assert_eq!(company.get("budgets/own").await["status"]["spentCents"], 12);
        company
            .ask("main", "no")
            .await
            .assert_error(402, "BudgetExhausted", "Budget own is spent");
        company
            .kubectl(&["delete", "budget/own", "agent/main"])
            .await
            .unwrap();
        company.put(&[("Agent", "main", frugal())]).await;
    }
    company
        .await_condition("agents/main", "Paused", "False NotPaused")
        .await;
    assert_eq!(model.seen().len(), 1);
}

#[tokio::test]
async fn a_call_is_settled_against_the_team_that_it_was_reserved_in() {
    let (company, model) = priced(API, json!({"reportsTo": "old"})).await;
    company
        .put(&[("Agent", "old", json!({})), ("Agent", "new", json!({}))])
        .await;
    for team in ["old", "new"] {
        budget(
            &company,
            team,
            json!({"scope": {"team": team}, "limitTokens": 100_000}),
        )
        .await;
    }
    model.will([Act::Pause]);
    let mut stream = company.stream("moving").await;
    stream.read_to(Some("echo: ")).await.unwrap();
    company
        .patch("agents/main", json!({"reportsTo": "new"}))
        .await;
    model.release();
    stream.read_to(None).await.unwrap();
    company.say("1").await;
    company.say("2").await;
    company
        .await_field("budgets/new", "/status/spentTokens", 30)
        .await;
    company
        .await_field("budgets/old", "/status/spentTokens", 15)
        .await;
}

#[tokio::test]
async fn a_call_waits_for_open_reservations_rather_than_take_a_lower_cap() {
    let (company, model) = priced(API, frugal()).await;
    budget(&company, "all", json!({"limitCents": 15})).await;
    model.will([Act::Pause]);
    let mut first = company.stream("first").await;
    first.read_to(Some("echo: ")).await.unwrap();
    let second = tokio::spawn(Answer::of(company.post(
        &json!({"model": "main", "messages": [{"role": "user", "content": "second"}]}),
    )));
    until("the second message", json!("running"), async || {
        json!(
            company
                .messages()
                .await
                .get(1)
                .and(company.messages().await.first())
        )["state"]
            .clone()
    })
    .await;
    assert_eq!(model.seen().len(), 1);
    model.release();
    assert_eq!(
        (second.await.unwrap().text(), model.last().cap),
        ("echo: second".into(), 100)
    );
}

#[tokio::test]
async fn require_budget_pauses_the_uncovered_and_a_limit_of_zero_allows_nothing() {
    let (company, model) = priced(API, frugal()).await;
    company
        .patch("companies/default", json!({"requireBudget": true}))
        .await;
    company
        .await_condition("agents/main", "Paused", "True BudgetRequired")
        .await;
    company
        .ask("main", "hi")
        .await
        .assert_error(402, "BudgetRequired", "create one");
    budget(
        &company,
        "own",
        json!({"scope": {"agent": "main"}, "limitCents": 0}),
    )
    .await;
    company
        .await_condition("agents/main", "Paused", "True BudgetExhausted")
        .await;
    company
        .ask("main", "hi")
        .await
        .assert_error(402, "BudgetExhausted", "is spent");
    assert!(model.seen().is_empty());
    company
        .patch("budgets/own", json!({"limitCents": 100}))
        .await;
    assert_eq!(company.say("hi").await, "echo: hi");

    for (spec, cause) in [
        (json!({}), "set limitCents, limitTokens or both"),
        (json!({"limitCents": -1}), "greater than or equal to 0"),
        (
            json!({"limitCents": 1, "scope": {"agent": "a", "team": "a"}}),
            "write a Budget for each",
        ),
    ] {
        assert_has(
            company
                .try_apply(&Company::manifest("Budget", "bad", &spec))
                .await
                .unwrap_err(),
            cause,
        );
    }
}

#[tokio::test]
async fn an_unknown_price_is_never_zero_and_an_own_key_is_never_metered() {
    let (company, model) = Company::staffed(API, json!({})).await;
    budget(&company, "all", json!({"limitTokens": 100_000})).await;
    company.say("tokens can be counted").await;
    assert_eq!(company.calls().await[0]["nanodollars"], Value::Null);
    company
        .patch("budgets/all", json!({"limitCents": 100}))
        .await;
    assert_has(
        company
            .await_condition("agents/main", "ModelReady", "False PriceUnknown")
            .await,
        "defaultPrice",
    );
    company
        .ask("main", "money cannot")
        .await
        .assert_error(503, "PriceUnknown", "fake/small");
    assert_eq!(model.seen().len(), 1);

    company
        .await_condition("agents/main", "Metered", "True Proxied")
        .await;
    company
        .patch(
            "agents/main",
            json!({"pod": {"env": [{"name": "OPENAI_API_KEY", "value": "mine"}]}}),
        )
        .await;
    assert_has(
        company
            .await_condition("agents/main", "Metered", "False OwnKey")
            .await,
        "OPENAI_API_KEY",
    );
}
