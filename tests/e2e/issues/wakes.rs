//! What wakes an agent, what does not, and what stops it.

use cadre_harness::{Act, Company, assert_has, until};
use serde_json::{Value, json};

use super::{await_phase, await_runs, employ, set, turn, wake};

const API: &str = "anthropic-messages";

#[tokio::test]
async fn blockers_go_first_and_a_finished_issue_is_never_rerun_unless_reopened() {
    let (company, model) = Company::staffed(
        API,
        json!({"tools": {"profile": "minimal"}, "heartbeat": {"every": "1s"}}),
    )
    .await;
    assert_has(
        company.cadre(&["wake", "main"], "").await.unwrap(),
        "no open Issue",
    );
    let second = json!({"title": "Second", "assignee": "main", "blockedBy": ["first"]});
    company
        .put(&[
            ("Issue", "second", second.clone()),
            (
                "Issue",
                "first",
                json!({"title": "First", "blockedBy": ["second"]}),
            ),
        ])
        .await;
    assert_has(
        company
            .await_condition("issues/first", "Stalled", "True Cycle")
            .await,
        "second",
    );
    company
        .patch("issues/first", json!({"blockedBy": null}))
        .await;
    company
        .await_condition("issues/second", "Workable", "False BlockedBy")
        .await;
    await_phase(&company, "first", "backlog").await;
    assert!(model.seen().is_empty() && company.get("pods/cadre-main-0").await.is_null());

    model.will([turn(&[set("done")]), turn(&[set("done")])].concat());
    company
        .patch("agents/main", json!({"maxConcurrent": 1}))
        .await;
    company
        .cadre(&["issue", "assign", "first", "main"], "")
        .await
        .unwrap();
    await_phase(&company, "second", "done").await;
    await_runs(&company, 2).await;
    assert_has(wake(&model), "The issues that it waited for are done.");

    company
        .kubectl(&["delete", "issue", "second"])
        .await
        .unwrap();
    company.put(&[("Issue", "second", second)]).await;
    await_phase(&company, "second", "done").await;
    model.will(
        [
            turn(&[set("blocked")]),
            turn(&[set("in_progress"), set("done")]),
        ]
        .concat(),
    );
    company
        .cadre(&["issue", "reopen", "second", "-m", "Once more."], "")
        .await
        .unwrap();
    await_runs(&company, 4).await;
    assert_has(wake(&model), "your regular look");
    assert_has(model.last().messages.concat(), "Once more.");
    await_phase(&company, "second", "done").await;
}

#[tokio::test]
async fn comments_in_mid_run_make_one_more_run_and_idle_runs_trip_the_breaker() {
    let (company, model) = Company::staffed(API, json!({})).await;
    model.will([Act::Pause]);
    company
        .cadre(
            &["issue", "create", "Dawdle", "--name=slow", "-a", "main"],
            "",
        )
        .await
        .unwrap();
    await_phase(&company, "slow", "in_progress").await;
    until("model calls", 1, async || model.seen().len()).await;
    for text in ["One", "Two\0", "Three @main"] {
        let comment = company
            .api(reqwest::Method::POST, "issues/~.slow/comments")
            .json(&json!({"body": text}));
        assert_eq!(comment.send().await.unwrap().status(), 201);
    }
    model.release();
    assert_has(
        company
            .await_condition("issues/slow", "Workable", "False NoProgress")
            .await,
        "cadre issue comment",
    );
    await_runs(&company, 4).await;
    assert!(
        ["One", "Two", "Three"].iter().all(|text| model.seen()[1]
            .messages
            .last()
            .unwrap()
            .contains(text))
    );

    model.will(turn(&[set("done")]));
    company.cadre(&["wake", "main"], "").await.unwrap();
    await_phase(&company, "slow", "done").await;
}

#[tokio::test]
async fn two_agents_who_mention_each_other_stop_at_the_hop_limit() {
    let (company, ping) = Company::staffed(API, json!({})).await;
    let pong = employ(&company, "pong", json!({})).await;
    for (model, other) in [(&ping, "@pong"), (&pong, "@Main")] {
        model.will(vec![turn(&[("issue_update", json!({"comment": other}))]); 30].concat());
    }
    company
        .put(&[(
            "Issue",
            "rally",
            json!({"title": "Rally", "assignee": "main"}),
        )])
        .await;
    company
        .await_condition("issues/rally", "Workable", "False HopLimit")
        .await;
    await_runs(&company, 25).await;
}

#[tokio::test]
async fn blocked_work_goes_to_the_manager_and_the_board_stops_runs() {
    let (company, boss) = Company::staffed(API, json!({"role": "ceo"})).await;
    let dev = employ(
        &company,
        "dev",
        json!({"role": "engineer", "reportsTo": "main"}),
    )
    .await;
    dev.will(turn(&[
        set("cancelled"),
        (
            "issue_create",
            json!({"title": "You do it", "assignee": "main"}),
        ),
        set("blocked"),
    ]));
    boss.will(turn(&[set("todo")]));
    dev.will([Act::Hang, Act::Hang]);
    company
        .put(&[("Issue", "hard", json!({"title": "Hard", "assignee": "dev"}))])
        .await;
    until("model calls", 3, async || dev.seen().len()).await;
    assert_has(wake(&boss), "Help dev, who is blocked");
    let results = dev.seen()[1].messages.concat();
    assert!(
        results.contains("cannot be cancelled; pass it to your manager")
            && results.contains("ask your manager"),
        "{results}"
    );

    let runs: Value = company
        .cadre(&["runs", "dev", "-o=json"], "")
        .await
        .unwrap()
        .parse()
        .unwrap();
    company
        .cadre(&["runs", "--cancel", runs[0]["id"].as_str().unwrap()], "")
        .await
        .unwrap();
    await_runs(&company, 3).await;
    company
        .await_condition("issues/hard", "Workable", "False Blocked")
        .await;
    company
        .cadre(&["issue", "comment", "hard", "Try", "again"], "")
        .await
        .unwrap();
    until("model calls", 4, async || dev.seen().len()).await;
    company
        .patch("issues/hard", json!({"cancelled": true}))
        .await;
    await_phase(&company, "hard", "cancelled").await;
    await_runs(&company, 4).await;
    assert_eq!(
        company
            .cadre(&["runs"], "")
            .await
            .unwrap()
            .matches("cancelled")
            .count(),
        2
    );
}

#[tokio::test]
async fn an_issue_goes_on_after_its_agent_is_killed_and_after_a_pause() {
    let (company, model) = Company::staffed(API, json!({})).await;
    model.will([Act::Hang, Act::Hang]);
    company
        .put(&[(
            "Issue",
            "long",
            json!({"title": "Long", "assignee": "main"}),
        )])
        .await;
    until("model calls", 1, async || model.seen().len()).await;
    company.kill_agent("main");
    until("model calls", 2, async || model.seen().len()).await;
    company.cadre(&["pause", "main"], "").await.unwrap();
    company
        .await_condition("issues/long", "Workable", "False AssigneePaused")
        .await;
    model.will(turn(&[set("done")]));
    company.cadre(&["resume", "main"], "").await.unwrap();
    await_phase(&company, "long", "done").await;
    assert_eq!(company.messages().await.len(), 1);
}

#[tokio::test]
async fn a_budget_stop_ends_an_agents_heartbeats() {
    let (company, model) = crate::budgets::priced(
        "openai-completions",
        json!({"heartbeat": {"every": "1s"}, "maxOutputTokens": 100}),
    )
    .await;
    model.will(turn(&[set("blocked")]));
    company
        .put(&[(
            "Issue",
            "waiting",
            json!({"title": "Waiting", "assignee": "main"}),
        )])
        .await;
    cadre_harness::until("whether a timer has fired", true, async || {
        model.seen().len() > 2
    })
    .await;
    crate::budgets::budget(&company, "cap", json!({"limitCents": 0})).await;
    company
        .await_condition("agents/main", "Paused", "True BudgetExhausted")
        .await;
    company.await_field("pods", "/items", json!([])).await;
    let before = (company.messages().await.len(), model.seen().len());
    // Two ticks of the timer.
    tokio::time::sleep(std::time::Duration::from_secs(11)).await;
    assert_eq!((company.messages().await.len(), model.seen().len()), before);
}
