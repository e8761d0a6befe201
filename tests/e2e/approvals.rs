//! Approvals, hires, and the board's commands.

use cadre_harness::{Company, assert_has, until};
use serde_json::{Value, json};

use crate::budgets::{budget, frugal, priced};

const API: &str = "openai-completions";

async fn patch_as(
    company: &Company<'_>,
    user: &str,
    approval: &str,
    patch: Value,
) -> Result<String, String> {
    company
        .kubectl(&[
            "patch",
            "approval",
            approval,
            "--as",
            user,
            "--type=merge",
            "-p",
            &patch.to_string(),
        ])
        .await
}

/// `clerk` may write Approvals, and `sam` and `kim` may also approve.
async fn seat_the_board(company: &Company<'_>) {
    for (role, verbs, users) in [
        ("clerk", json!([]), &["clerk"][..]),
        ("board", json!(["approve"]), &["sam", "kim"]),
    ] {
        let rule = |verbs: Value| json!({"apiGroups": ["cadre.dev"], "resources": ["approvals"], "verbs": verbs});
        let mut rules = vec![rule(json!(["get", "create", "patch"]))];
        rules.extend((verbs != json!([])).then(|| rule(verbs)));
        company.apply(&json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": role}, "rules": rules}).to_string()).await;
        for user in users {
            company
                .kubectl(&[
                    "create",
                    "rolebinding",
                    user,
                    "--role",
                    role,
                    "--user",
                    user,
                ])
                .await
                .unwrap();
        }
    }
}

#[tokio::test]
async fn only_those_who_may_approve_decide_and_only_in_their_own_name() {
    let company = Company::new().await;
    seat_the_board(&company).await;
    let create = async |user: &str, name: &str, spec: Value| {
        company
            .up
            .kubectl(
                &["-n", &company.name, "--as", user, "create", "-f-"],
                &Company::manifest("Approval", name, &spec),
            )
            .await
    };
    create("clerk", "ask", json!({"type": "request_board_approval"}))
        .await
        .unwrap();
    assert_has(
        create(
            "clerk",
            "sly",
            json!({"type": "request_board_approval", "decision": "approved"}),
        )
        .await
        .unwrap_err(),
        "verb approve",
    );
    let decide = async |user: &str, spec: Value| {
        patch_as(&company, user, "ask", json!({"spec": spec})).await
    };
    let agent = format!("system:serviceaccount:{}:cadre-main", company.name);
    for (user, cause) in [
        ("clerk", "verb approve"),
        ("cadre-controller", "verb approve"),
        ("cadre-gateway", "forbidden"),
        (&agent, "forbidden"),
    ] {
        assert_has(
            decide(user, json!({"decision": "approved"}))
                .await
                .unwrap_err(),
            cause,
        );
    }
    assert_has(
        decide("sam", json!({"decision": "approved", "decidedBy": "kim"}))
            .await
            .unwrap_err(),
        "your own user name",
    );

    decide(
        "sam",
        json!({"decision": "revision_requested", "decidedBy": "sam"}),
    )
    .await
    .unwrap();
    assert_has(
        decide("clerk", json!({"decisionNote": "Looks great"}))
            .await
            .unwrap_err(),
        "verb approve",
    );
    assert_has(
        decide("clerk", json!({"decision": null, "decidedBy": null}))
            .await
            .unwrap_err(),
        "frozen",
    );
    assert_has(
        decide("kim", json!({"decision": "approved"}))
            .await
            .unwrap_err(),
        "your own user name",
    );
    decide("kim", json!({"decision": "approved", "decidedBy": null}))
        .await
        .unwrap();
    company
        .await_condition("approvals/ask", "Ready", "True Approved")
        .await;
    assert_has(
        decide("sam", json!({"decision": "rejected"}))
            .await
            .unwrap_err(),
        "final",
    );
    let unmark = json!({"metadata": {"annotations": {"cadre.dev/carried-out": null}}});
    assert_has(
        patch_as(&company, "clerk", "ask", unmark)
            .await
            .unwrap_err(),
        "only Cadre's controller",
    );
}

#[tokio::test]
async fn a_hire_is_sent_back_approved_as_seen_made_once_and_stays_deleted() {
    let (company, model) = priced(
        API,
        json!({"role": "ceo", "model": "fake/large", "tools": {"deny": ["exec", "group:company"]}}),
    )
    .await;
    seat_the_board(&company).await;
    let hire = json!({"name": "reviewer", "role": "engineer", "title": "no", "capabilities": "1_000", "budgetMonthlyCents": 90_000});
    company
        .put(&[(
            "Approval",
            "hire",
            json!({"type": "hire_agent", "requestedBy": "main", "hire": hire}),
        )])
        .await;
    company.await_event("hire", "AwaitingDecision").await;
    let edit = async |user: &str, spec: Value| {
        patch_as(&company, user, "hire", json!({"spec": spec})).await
    };
    let cheaper = |revision: u8| json!({"hire": {"budgetMonthlyCents": 5000}, "revision": revision, "decision": null, "decidedBy": null, "decidedRevision": null, "decisionNote": null});
    assert_has(edit("clerk", cheaper(1)).await.unwrap_err(), "frozen");
    assert_has(
        edit("clerk", cheaper(2)).await.unwrap_err(),
        "only in a resubmission",
    );

    company
        .cadre(&["revise", "hire", "-m", "Too dear."], "")
        .await
        .unwrap();
    company
        .await_field("approvals/hire", "/status/phase", "revision_requested")
        .await;
    edit("clerk", cheaper(2)).await.unwrap();
    for stale in [
        json!({"decision": "approved"}),
        json!({"decision": "approved", "decidedRevision": 1}),
    ] {
        assert_has(
            edit("sam", stale).await.unwrap_err(),
            "decidedRevision must equal revision",
        );
    }
    assert_has(
        company.cadre(&["approve", "hire"], "").await.unwrap_err(),
        "budgetMonthlyCents: 5000",
    );
    assert_eq!(company.get("agents/reviewer").await, Value::Null);
    edit(
        "sam",
        json!({"decision": "approved", "decidedRevision": 2, "decidedBy": "sam"}),
    )
    .await
    .unwrap();
    company
        .await_condition("approvals/hire", "Ready", "True Approved")
        .await;
    let history = company.get("approvals/hire").await["status"]["history"].clone();
    let steps: Vec<_> = history
        .as_array()
        .unwrap()
        .iter()
        .map(|step| step["step"].as_str().unwrap())
        .collect();
    assert_eq!(
        steps,
        ["submitted", "revision_requested", "resubmitted", "approved"]
    );
    assert!(
        history[1]["note"] == "Too dear."
            && history[1]["by"].is_string()
            && history[3]["by"] == "sam",
        "{history}"
    );
    assert_has(
        company
            .cadre(&["approve", "approval/hire"], "")
            .await
            .unwrap(),
        "already",
    );
    assert_has(
        company.cadre(&["reject", "hire"], "").await.unwrap_err(),
        "final",
    );

    // The requester is told of both decisions.
    until("answered messages", 2, async || {
        company
            .messages()
            .await
            .iter()
            .filter(|message| message["state"] == "answered")
            .count()
    })
    .await;
    assert_has(
        &model.last().messages[0],
        "the hire of reviewer is sent back for revision.\n\nThe board says:\n> Too dear.",
    );
    budget(
        &company,
        "boss",
        json!({"scope": {"agent": "main"}, "limitTokens": 100_000}),
    )
    .await;
    assert_eq!(company.ask("reviewer", "hi").await.text(), "echo: hi");
    let has = |name: &str| model.last().tools.iter().any(|tool| tool == name);
    assert_eq!(
        ["read", "write", "exec", "process"].map(has),
        [true, true, false, false]
    );
    for (name, tokens) in [("budgets/boss", 45), ("budgets/agent-reviewer", 15)] {
        company
            .await_field(name, "/status/spentTokens", tokens)
            .await;
    }
    let made = company.get("agents/reviewer").await;
    assert_eq!(
        (
            &made["metadata"]["ownerReferences"],
            &made["spec"]["reportsTo"]
        ),
        (&Value::Null, &json!("main"))
    );
    let exported = company
        .cadre(&["export", "agent", "reviewer"], "")
        .await
        .unwrap();

    company
        .kubectl(&[
            "delete",
            "agent/reviewer",
            "budget/agent-reviewer",
            "pvc/cadre-reviewer",
        ])
        .await
        .unwrap();
    // A restore gives the Approval another UID and no status.
    let mut restored = company.get("approvals/hire").await;
    restored["metadata"] = json!({"name": "hire", "annotations": {"cadre.dev/carried-out": restored["metadata"]["uid"]}});
    company.kubectl(&["delete", "approval/hire"]).await.unwrap();
    company.apply(&restored.to_string()).await;
    company
        .await_condition("approvals/hire", "Ready", "True Approved")
        .await;
    assert_eq!(company.get("agents/reviewer").await, Value::Null);

    company.apply(&exported).await;
    let again = company.get("agents/reviewer").await;
    assert_eq!(
        (&again["spec"], &again["metadata"]["labels"]),
        (&made["spec"], &made["metadata"]["labels"])
    );
    assert_eq!(
        company.get("budgets/agent-reviewer").await["spec"]["limitCents"],
        5000
    );
}

#[tokio::test]
async fn of_two_hires_with_one_name_one_is_made_and_a_kept_volume_takes_the_name_too() {
    let (company, _model) = Company::staffed(API, json!({})).await;
    let hire = |title: &str| json!({"type": "hire_agent", "requestedBy": "main", "hire": {"name": "twin", "title": title}, "decision": "approved"});
    company
        .put(&[("Approval", "a", hire("a")), ("Approval", "b", hire("b"))])
        .await;
    company
        .await_field("agents/twin", "/status/phase", "idle")
        .await;
    let winner = company.get("agents/twin").await["spec"]["title"].clone();
    let loser = if winner == "a" {
        "approvals/b"
    } else {
        "approvals/a"
    };
    assert_has(
        company
            .await_condition(loser, "Ready", "False NameTaken")
            .await,
        "that Agent exists",
    );

    company.kubectl(&["delete", loser]).await.unwrap();
    company.kubectl(&["delete", "agent/twin"]).await.unwrap();
    company
        .put(&[(
            "Approval",
            "c",
            json!({"type": "hire_agent", "hire": {"name": "twin"}}),
        )])
        .await;
    assert_has(
        company
            .await_condition("approvals/c", "Ready", "False NameTaken")
            .await,
        "volume",
    );
    assert_has(
        company.cadre(&["approve", "c"], "").await.unwrap_err(),
        "cadre revise c",
    );
    company.cadre(&["reject", "c"], "").await.unwrap();
    company
        .await_condition("approvals/c", "Ready", "True Rejected")
        .await;
    let unsafe_hire =
        json!({"type": "hire_agent", "hire": {"name": "x", "pod": {"image": "mine"}}});
    assert_has(
        company
            .try_apply(&Company::manifest("Approval", "d", &unsafe_hire))
            .await
            .unwrap_err(),
        "unknown field",
    );
}

#[tokio::test]
async fn an_override_resumes_a_stopped_agent_and_leaves_the_budgets_spec_alone() {
    let (company, model) = priced(API, frugal()).await;
    model.bill_the_most();
    company
        .put(&[(
            "Approval",
            "more",
            json!({"type": "budget_override", "override": {"budget": "all", "extraCents": 15}}),
        )])
        .await;
    company
        .await_condition("approvals/more", "Ready", "False BudgetNotFound")
        .await;
    budget(&company, "all", json!({"limitCents": 15})).await;
    company.say("1").await;
    company
        .ask("main", "2")
        .await
        .assert_error(402, "BudgetExhausted", "stored");
    company
        .await_condition("agents/main", "Paused", "True BudgetExhausted")
        .await;
    company.cadre(&["approve", "more"], "").await.unwrap();
    assert_eq!(
        company
            .outcome(company.messages().await[0]["id"].as_str().unwrap())
            .await
            .text(),
        "echo: 2"
    );
    company
        .await_field("budgets/all", "/status/extraCents", 15)
        .await;
    company
        .ask("main", "3")
        .await
        .assert_error(402, "BudgetExhausted", "Budget all");
    assert_eq!(
        (
            model.seen().len(),
            &company.get("budgets/all").await["metadata"]["generation"]
        ),
        (2, &json!(1))
    );
}

#[tokio::test]
async fn org_shows_the_tree_with_what_pause_and_resume_did() {
    let (company, _model) = priced(API, json!({"role": "ceo"})).await;
    company
        .put(&[
            ("Agent", "cto", json!({"role": "cto", "reportsTo": "main"})),
            ("Agent", "loop", json!({"reportsTo": "loop"})),
        ])
        .await;
    company.say("hi").await;
    company.cadre(&["pause", "cto"], "").await.unwrap();
    let lines = async || {
        Vec::from_iter(
            company
                .cadre(&["org"], "")
                .await
                .unwrap()
                .lines()
                .skip(1)
                .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")),
        )
    };
    until(
        "the tree",
        [
            "main ceo active $0.01",
            "└─ cto cto paused (Manual) $0.00",
            "loop - invalid (Cycle) $0.00",
        ],
        lines,
    )
    .await;
    company.cadre(&["resume", "cto"], "").await.unwrap();
    company
        .await_field("agents/cto", "/status/phase", "idle")
        .await;

    company
        .patch("agents/cto", json!({"state": "terminated"}))
        .await;
    assert_has(
        company.cadre(&["resume", "cto"], "").await.unwrap_err(),
        "termination cannot be undone",
    );
    assert_has(
        company.cadre(&["pause", "Nobody?"], "").await.unwrap_err(),
        "kubectl get agents",
    );
}
