//! A Budget for one Issue and its parts.

use cadre_harness::{Act, Answer, Company, Seen, assert_has, until};
use reqwest::Method;
use serde_json::{Value, json};

use super::{CENT, billed, booked, budget, priced};
use crate::issues::{await_phase, set};

const API: &str = "anthropic-messages";

fn last(seen: &Seen) -> &str {
    seen.messages.last().unwrap()
}

/// Closes the run's Issue, and then ends the turn.
fn finish(seen: &Seen) -> Act {
    if seen.body["messages"].to_string().contains("It is done.") {
        Act::Say("That is all.")
    } else {
        Act::Call("", vec![set("done")])
    }
}

#[tokio::test]
async fn parts_that_race_stop_at_the_limit_while_other_work_goes_on() {
    let (company, model) = priced(API, json!({"maxOutputTokens": 100})).await;
    model.bill_the_most();
    model.improvise(|seen| match last(seen) {
        "user: hello" => Act::Echo,
        _ => {
            let command = format!("echo {}", seen.messages.len());
            Act::Call("", vec![("exec", json!({"command": command}))])
        }
    });
    company
        .put(&[
            ("Issue", "top", json!({"title": "Top"})),
            (
                "Issue",
                "middle",
                json!({"title": "Middle", "parent": "top"}),
            ),
        ])
        .await;
    await_phase(&company, "middle", "backlog").await;
    let earlier = json!({"agentId": "main", "provider": "outside", "model": "painter", "costCents": 40, "issueId": "middle"});
    let report = company.api(Method::POST, "companies/~/cost-events");
    assert!(Answer::of(report.json(&earlier)).await.status < 300);
    company
        .await_field("issues/middle", "/status/spentCents", 40)
        .await;

    budget(
        &company,
        "cap",
        json!({"scope": {"issue": "top"}, "limitCents": 300}),
    )
    .await;
    let status = company.get("budgets/cap").await["status"].take();
    assert_eq!(status["spentCents"], 40);
    assert_eq!(status["runtime"]["period"], "lifetime");

    let leaves = ["a", "b", "c", "d"];
    let spec = json!({"title": "Count", "assignee": "main", "parent": "middle"});
    company
        .put(&leaves.map(|name| ("Issue", name, spec.clone())))
        .await;
    for issue in ["issues/a", "issues/top"] {
        let why = company.await_condition(issue, "Workable", "False BudgetExhausted");
        assert_has(why.await, "Budget cap");
    }
    let held = "select from inbox where tenant = $1 and state = 'queued'";
    until("held turns", 4, async || company.sql(held).await).await;
    let spent = booked(&company).await;
    assert_eq!(spent, billed(&model) + 40 * CENT);
    assert!((200 * CENT..=300 * CENT).contains(&spent), "{spent}");

    assert_has(company.say("hello").await, "echo");
    company
        .await_condition("agents/main", "Paused", "False NotPaused")
        .await;
    let shown = company
        .cadre(&["issue", "show", "top", "-o=json"], "")
        .await;
    let shown: Value = shown.unwrap().parse().unwrap();
    assert_eq!(shown["spentWithPartsCents"], (spent + CENT - 1) / CENT);
    assert_eq!(shown["parts"].as_array().unwrap().len(), 5);
    let listed = company.cadre(&["issue", "list", "-a=main"], "").await;
    assert_eq!(listed.unwrap().matches("BudgetExhausted").count(), 4);

    model.improvise(finish);
    let more =
        json!({"type": "budget_override", "override": {"budget": "cap", "extraCents": 2000}});
    company.put(&[("Approval", "more", more)]).await;
    company
        .await_field("approvals/more", "/status/phase", "pending")
        .await;
    company.cadre(&["approve", "more"], "").await.unwrap();
    for leaf in leaves {
        await_phase(&company, leaf, "done").await;
    }
}

#[tokio::test]
async fn a_new_issues_budget_holds_from_the_first_call_and_counts_its_sub_agent() {
    let (company, model) = priced(API, json!({"maxOutputTokens": 100})).await;
    model.improvise(|seen| match last(seen) {
        "user: Count" => Act::Say("There are 42."),
        text if text.starts_with("tool: ") => Act::Say("That is all."),
        text if text.contains("There are 42.") => Act::Call("", vec![set("done")]),
        _ => Act::Call("", vec![("sessions_spawn", json!({"task": "Count"}))]),
    });
    let create = async |assignee| {
        let arguments = [
            "issue",
            "create",
            "Stock",
            "--name=stock",
            "--budget=0",
            "-a",
            assignee,
        ];
        company.cadre(&arguments, "").await
    };
    assert_has(create("mian").await.unwrap_err(), "mian");
    assert_eq!(company.get("budgets").await["items"], json!([]));
    create("main").await.unwrap();
    company
        .await_condition("issues/stock", "Workable", "False BudgetExhausted")
        .await;
    let held = "select from inbox where tenant = $1 and state = 'queued'";
    until("held turns", 1, async || company.sql(held).await).await;
    assert!(model.seen().is_empty());

    company
        .patch("budgets/issue-stock", json!({"limitCents": 1000}))
        .await;
    await_phase(&company, "stock", "done").await;
    company.await_quiet().await;
    assert!(model.seen().iter().any(|seen| last(seen) == "user: Count"));
    let spent = "/status/runtime/spentNanodollars";
    company
        .await_field("budgets/issue-stock", spent, booked(&company).await)
        .await;
}

#[tokio::test]
async fn what_an_agent_files_stays_within_its_issues_budget() {
    let company = Company::new().await;
    let script = r#"echo "$PAPERCLIP_API_KEY" > key; sleep 900"#;
    let adapter = json!({"type": "process", "command": ["sh", "-c", script]});
    let other = json!({"title": "Other", "assignee": "main", "backlog": true});
    company
        .put(&[
            ("Agent", "main", json!({"adapter": adapter})),
            ("Issue", "other", other),
        ])
        .await;
    company
        .await_condition("agents/main", "Ready", "True Reconciled")
        .await;
    let create = [
        "issue",
        "create",
        "Capped",
        "--name=capped",
        "--budget=100",
        "-a=main",
    ];
    company.cadre(&create, "").await.unwrap();
    await_phase(&company, "capped", "in_progress").await;
    let file = company.volume("main").await.join("workspace/key");
    let read_key = || std::fs::read_to_string(&file).unwrap_or_default();
    until("whether the run has begun", true, async || {
        read_key().ends_with('\n')
    })
    .await;
    let file_issue = async |mut issue: Value| {
        issue["title"] = json!("More");
        let url = format!("{}/api/companies/{}/issues", company.up.url, company.name);
        let request = company.http().post(url).bearer_auth(read_key().trim());
        Answer::of(request.json(&issue)).await
    };

    let filed = file_issue(json!({})).await.body;
    assert_eq!(filed["parentId"], format!("{}.capped", company.name));
    let elsewhere = file_issue(json!({"parentId": "other"})).await;
    assert_eq!(elsewhere.status, 403);
    assert_has(&elsewhere.body["error"], "Budget issue-capped");
    assert_eq!(file_issue(json!({"budgetCents": 5})).await.status, 403);

    let cancelled = company.cadre(&["issue", "cancel", "capped"], "").await;
    assert_has(cancelled.unwrap(), "is a part of it and goes on");
    company.await_quiet().await;
}
