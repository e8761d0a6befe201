//! `examples/company`, from its goal to its end, with scripted models.

use cadre_harness::{Answer, Company, Model, assert_has, repository, until};
use reqwest::Method;
use serde_json::{Value, json};

use super::{await_phase, cast, set, turn, wake};
use crate::budgets::{budget, priced};

/// The name of the object whose name begins so, once there is one and its maker's run has ended.
async fn made(company: &Company<'_>, kind: &str, start: &str, maker: &Model) -> String {
    let find = async || {
        let all = company.get(kind).await;
        all["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item["metadata"]["name"].as_str().unwrap().to_owned())
            .find(|name| name.starts_with(start))
    };
    until(&format!("whether {start} exists"), true, async || {
        find().await.is_some()
    })
    .await;
    until("whether its maker is done", true, async || {
        maker.last().messages.last().unwrap().starts_with("tool")
    })
    .await;
    find().await.unwrap()
}

#[tokio::test]
async fn a_goal_is_planned_approved_delegated_staffed_unblocked_funded_and_reached() {
    let (company, _unused) = priced("openai-completions", json!({})).await;
    let (ceo, ceos_model) = cast(&company, "ceo").await;
    let (cto, ctos_model) = cast(&company, "cto").await;
    let (dev, devs_model) = cast(&company, "dev").await;
    let approve = async |name: &str, spec: Value| {
        company
            .kubectl(&[
                "patch",
                "approval",
                name,
                "--type=merge",
                "-p",
                &json!({"spec": spec}).to_string(),
            ])
            .await
            .unwrap();
    };

    ceo.will(turn(&[
        ("issue_plan", json!({"plan": "Build a site."})),
        (
            "issue_create",
            json!({"title": "Build the site", "assignee": "cto", "project": "site"}),
        ),
        (
            "request_approval",
            json!({"type": "approve_ceo_strategy", "rationale": "Sites sell."}),
        ),
    ]));
    // The goal comes last, once the agents have their fakes.
    let example = |file: &str| format!("{}/examples/company/{file}", repository().display());
    company
        .kubectl(&[
            "apply",
            "-f",
            &example("agents.yaml"),
            "-f",
            &example("money.yaml"),
        ])
        .await
        .unwrap();
    company
        .patch("agents/ceo", json!({"model": ceos_model}))
        .await;
    company
        .patch("agents/cto", json!({"model": ctos_model}))
        .await;
    company
        .patch("budgets/company", json!({"limitCents": 100_000}))
        .await;
    company
        .kubectl(&["apply", "-f", &example("company.yaml")])
        .await
        .unwrap();
    let strategy = made(&company, "approvals", "approve-ceo-strategy-", &ceo).await;
    let build = made(&company, "issues", "build-the-site-", &ceo).await;
    company
        .await_condition(
            &format!("issues/{build}"),
            "Workable",
            "False StrategyNotApproved",
        )
        .await;
    assert!(cto.seen().is_empty());

    let hire = |cents: u32, resubmit: &str| {
        (
            "request_approval",
            json!({"type": "hire_agent", "rationale": "I need hands.", "name": "dev", "role": "engineer",
            "model": devs_model, "budgetMonthlyCents": cents, "resubmit": resubmit}),
        )
    };
    cto.will(turn(&[hire(900_000, "")]));
    approve(&strategy, json!({"decision": "approved"})).await;
    let hiring = made(&company, "approvals", "hire-agent-", &cto).await;
    company
        .await_condition(
            &format!("issues/{build}"),
            "Workable",
            "True AwaitingApproval",
        )
        .await;
    cto.will(turn(&[hire(5000, &hiring)]));
    company
        .cadre(&["revise", &hiring, "-m", "Too dear."], "")
        .await
        .unwrap();
    company
        .await_field(&format!("approvals/{hiring}"), "/spec/revision", 2)
        .await;
    assert_has(wake(&cto), "Too dear.");

    cto.will(turn(&[(
        "issue_create",
        json!({"title": "Write the page", "assignee": "dev", "reviewer": "cto", "project": "other"}),
    )]));
    dev.will(turn(&[("ask_board", json!({"question": "Which colour?"}))]));
    approve(
        &hiring,
        json!({"decision": "approved", "decidedRevision": 2}),
    )
    .await;
    let page = made(&company, "issues", "write-the-page-", &cto).await;
    company
        .await_condition(&format!("issues/{page}"), "Workable", "False Question")
        .await;
    assert_has(
        company.cadre(&["issue", "show", &page], "").await.unwrap(),
        "dev asks the board:\n  Which colour?",
    );
    company
        .await_field("agents/dev", "/status/runtime/running", false)
        .await;

    budget(
        &company,
        "dev",
        json!({"scope": {"agent": "dev"}, "limitCents": 3}),
    )
    .await;
    company
        .cadre(&["issue", "comment", &page, "Blue."], "")
        .await
        .unwrap();
    company
        .await_condition(
            &format!("issues/{page}"),
            "Workable",
            "False AssigneePaused",
        )
        .await;
    dev.will(turn(&[set("done")]).into_iter().chain(turn(&[set("done")])));
    cto.will(
        [
            turn(&[set("todo")]),
            turn(&[set("done")]),
            turn(&[set("done")]),
        ]
        .concat(),
    );
    ceo.will(turn(&[set("done")]));
    let extra = json!({"type": "budget_override", "override": {"budget": "dev", "extraCents": 2000}, "decision": "approved"});
    company.put(&[("Approval", "more", extra)]).await;

    for issue in [&page, &build, "plan-launch"] {
        await_phase(&company, issue, "done").await;
        let status = company.get(&format!("issues/{issue}")).await["status"].take();
        assert!(
            status["goal"] == "launch" && status["spentCents"].as_i64() > Some(0),
            "{status}"
        );
    }
    assert_has(wake(&dev), "The review has sent it back");
    assert_has(dev.last().messages.concat(), "Blue.");
    assert_has(wake(&ceo), "All its parts are closed");
    assert!(
        company
            .calls()
            .await
            .iter()
            .all(|call| (call["project"] == "site") == (call["agent"] != "ceo"))
    );
    let log = Answer::of(company.api(Method::GET, "companies/~/activity"))
        .await
        .body;
    let by = |action: &str| {
        log.as_array()
            .unwrap()
            .iter()
            .find(|entry| entry["action"] == action)
            .unwrap()["actorId"]
            .clone()
    };
    assert_eq!(
        [by("issue.question_asked"), by("approval.resubmitted")],
        ["dev", "cto"].map(|name| format!("{}.{name}", company.name))
    );

    // A day later, what agents filed has left etcd and can still be read.
    let database = sqlx::PgPool::connect(&company.up.database_uri("postgres"))
        .await
        .unwrap();
    super::await_runs(
        &company,
        company
            .messages()
            .await
            .iter()
            .map(|message| message["runs"].as_u64().unwrap() as usize)
            .sum(),
    )
    .await;
    for age in [
        "update issues set updated_at = updated_at - interval '25 hours' where tenant = (select id from tenants where namespace = $1)",
        "update outbox set created_at = created_at - interval '25 hours' where tenant = (select id from tenants where namespace = $1)",
    ] {
        sqlx::query(age)
            .bind(&company.name)
            .execute(&database)
            .await
            .unwrap();
    }
    company
        .kubectl(&["delete", "issue", "plan-launch"])
        .await
        .unwrap();
    company.await_field("issues", "/items", json!([])).await;
    assert_has(
        company.cadre(&["issue", "show", &page], "").await.unwrap(),
        "done, with dev",
    );
}
