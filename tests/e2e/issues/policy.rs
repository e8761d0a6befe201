//! What the company API refuses, and that a refusal changes nothing.

use cadre_harness::{Act, Answer, Company, assert_has, http};
use reqwest::Method;
use serde_json::{Value, json};

use super::api::Hands;
use crate::{console::token_of, tools::call};

const API: &str = "openai-completions";

#[tokio::test]
async fn the_routes_allow_a_run_no_more_than_its_tools() {
    let (company, model) = Company::staffed(API, json!({"role": "ceo"})).await;
    let hands = Hands::of(&company, &model, "main", 1).await;
    let routine = json!({"title": "Poll", "triggers": [{"kind": "schedule", "cronExpression": "0 0 29 2 *"}]});
    let statuses = async || {
        let issue = hands
            .call(
                0,
                Method::POST,
                "companies/~/issues",
                json!({"title": "More"}),
            )
            .await
            .status;
        let made = hands
            .call(0, Method::POST, "companies/~/routines", routine.clone())
            .await
            .status;
        [
            issue,
            made,
            hands
                .call(0, Method::GET, "companies/~/org", json!({}))
                .await
                .status,
        ]
    };
    assert_eq!(statuses().await, [201, 201, 200]);
    company
        .patch("agents/main", json!({"tools": {"deny": ["cron"]}}))
        .await;
    assert_eq!(statuses().await, [201, 403, 200]);
    company
        .patch(
            "agents/main",
            json!({"tools": {"deny": ["issue_create", "exec."]}}),
        )
        .await;
    assert_eq!(statuses().await, [403, 403, 200]);
    assert_has(
        company
            .await_condition("agents/main", "ToolsReady", "False UnknownTool")
            .await,
        "tools.deny: exec.",
    );
    company
        .patch("agents/main", json!({"tools": null, "role": null}))
        .await;
    assert_eq!(statuses().await, [403, 403, 403]);
}

#[tokio::test]
async fn a_request_that_is_refused_in_one_part_changes_no_other() {
    let (company, _model) = Company::staffed(API, json!({"title": "Old"})).await;
    company
        .put(&[("Issue", "idea", json!({"title": "Old"}))])
        .await;
    super::await_phase(&company, "idea", "backlog").await;
    let change = json!({"title": "New", "status": "in_review"});
    assert_eq!(
        Answer::of(company.api(Method::PATCH, "issues/~.idea").json(&change))
            .await
            .status,
        422
    );
    assert_eq!(company.get("issues/idea").await["spec"]["title"], "Old");

    let editor = token_of(
        &company,
        "editor",
        "list,patch,create",
        &["agents", "companies"],
    )
    .await;
    for (path, change) in [
        ("agents/~.main", json!({"title": "New"})),
        ("companies/~", json!({"name": "New"})),
    ] {
        let mut change: Value = change;
        change["budgetMonthlyCents"] = json!(500);
        let url = format!(
            "{}/api/{}",
            company.up.url,
            path.replace('~', &company.name)
        );
        assert_eq!(
            Answer::of(http().patch(url).bearer_auth(&editor).json(&change))
                .await
                .status,
            403
        );
    }
    assert_eq!(company.get("agents/main").await["spec"]["title"], "Old");
    assert_eq!(
        company.get("companies/default").await["spec"]["displayName"],
        Value::Null
    );
    // Nor is a Budget left for an agent that cannot be made.
    let invalid = json!({"name": "new", "title": "x".repeat(5000), "budgetMonthlyCents": 500});
    assert_eq!(
        Answer::of(
            company
                .api(Method::POST, "companies/~/agents")
                .json(&invalid)
        )
        .await
        .status,
        422
    );
    assert_eq!(company.get("budgets").await["items"], json!([]));
}

#[tokio::test]
async fn an_agent_does_not_replace_a_version_of_the_plan_that_it_has_not_read() {
    let (company, model) = Company::staffed(API, json!({"role": "ceo"})).await;
    company
        .put(&[("Issue", "idea", json!({"title": "Idea"}))])
        .await;
    super::await_phase(&company, "idea", "backlog").await;
    let path = "issues/~.idea/documents/plan";
    let plan = |text: &str| ("issue_plan", json!({"issue": "idea", "plan": text}));
    let get = ("issue_get", json!({"issue": "idea"}));
    for draft in ["First", "Second"] {
        assert_has(
            call(&company, &model, "issue_plan", plan(draft).1).await,
            "saved.",
        );
    }

    let before = model.seen().len();
    let wait = (
        "exec",
        json!({"command": "until test -e go; do sleep 0.1; done"}),
    );
    model.will([
        Act::Call("", vec![get.clone()]),
        Act::Call("", vec![wait]),
        Act::Call("", vec![plan("Blind")]),
        Act::Say("Hm."),
    ]);
    let edit = async {
        cadre_harness::until("the calls", before + 2, async || model.seen().len()).await;
        let base = Answer::of(company.api(Method::GET, path)).await.body["latestRevisionId"].take();
        Answer::of(
            company
                .api(Method::PUT, path)
                .json(&json!({"body": "Edited", "baseRevisionId": base})),
        )
        .await;
        std::fs::write(company.volume("main").await.join("workspace/go"), "").unwrap();
    };
    tokio::join!(company.say("Plan"), edit);
    assert_has(model.last().messages.pop().unwrap(), "have not read");
    assert_eq!(
        Answer::of(company.api(Method::GET, path)).await.body["body"],
        "Edited"
    );
    model.will([
        Act::Call("", vec![get]),
        Act::Call("", vec![plan("Merged")]),
        Act::Say("Done."),
    ]);
    company.say("Again").await;
    assert_eq!(
        Answer::of(company.api(Method::GET, path)).await.body["body"],
        "Merged"
    );
}
