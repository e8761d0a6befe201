//! What a model reads when it is woken, and in the results of the company's tools.

use cadre_harness::{Act, Company, Model, assert_has};
use serde_json::json;

use super::{await_phase, await_runs, employ, set, turn, wake};
use crate::tools::call;

const API: &str = "anthropic-messages";

fn results(model: &Model) -> String {
    Vec::from_iter(
        model
            .last()
            .messages
            .into_iter()
            .filter(|said| said.starts_with("tool: ")),
    )
    .join("\n")
}

#[tokio::test]
async fn each_agent_of_a_delegation_is_told_its_task_first_and_only_its_own_moves() {
    let (company, boss) = Company::staffed(API, json!({"role": "ceo"})).await;
    company
        .patch(
            "companies/default",
            json!({"requireStrategyApproval": false}),
        )
        .await;
    let dev = employ(
        &company,
        "dev",
        json!({"role": "engineer", "reportsTo": "main", "capabilities": "Charts"}),
    )
    .await;
    let checker = employ(
        &company,
        "checker",
        json!({"role": "qa", "reportsTo": "main"}),
    )
    .await;
    let part = json!({"title": "Draw it", "description": "Use bars.", "assignee": "dev", "reviewer": "checker"});
    boss.will([turn(&[("issue_create", part)]), turn(&[set("done")])].concat());
    dev.will(turn(&[
        ("issue_get", json!({"issue": "chart"})),
        ("issue_update", json!({"status": "done"})),
    ]));
    checker.will(turn(&[(
        "issue_update",
        json!({"status": "done", "comment": "The bars are right."}),
    )]));
    let root = json!({"title": "Chart the incidents", "description": "In blue, please.", "assignee": "main"});
    company.put(&[("Issue", "chart", root)]).await;
    await_phase(&company, "chart", "done").await;
    await_runs(&company, 4).await;

    let first = &boss.seen()[0];
    assert!(
        first.messages[0].starts_with("user: Your task is the issue chart: Chart the incidents\n")
    );
    assert_has(&first.messages[0], "To have one of your reports do it");
    assert_has(&first.system, "- dev, engineer: Charts");
    assert_has(&first.system, "only if you deliver it");
    assert_has(results(&boss), "for dev. It starts now.");
    assert_has(
        wake(&boss),
        "is done: Draw it\nIts last comment, by checker:\n> The bars are right.",
    );

    for part in ["Use bars.", "In blue, please.", "Then checker reviews it"] {
        assert_has(wake(&dev), part);
    }
    assert!(!wake(&dev).contains("issue_create"));
    assert_has(
        results(&dev),
        "tool: chart (in_progress, with main): Chart the incidents",
    );
    assert_has(results(&dev), "now waits for checker to review it");
    assert!(wake(&checker).starts_with("user: Review the work of dev"));
    assert_has(wake(&checker), "by what the author has delivered");
    for model in [&boss, &dev, &checker] {
        let read = model.last().messages.concat();
        assert!(
            !read.contains("null") && !read.contains(&company.name),
            "{read}"
        );
    }

    assert_has(
        call(&company, &boss, "issue_list", json!({})).await,
        "Closed issues are left out",
    );
    assert_has(
        call(
            &company,
            &boss,
            "issue_list",
            json!({"since": "2020-01-01"}),
        )
        .await,
        "- chart (done",
    );
    assert_has(
        call(&company, &boss, "costs", json!({})).await,
        "dev: $0.00",
    );
}

#[tokio::test]
async fn the_board_is_asked_once_when_a_manager_delegates_before_there_is_a_strategy() {
    let (company, _ceo) = Company::staffed(API, json!({"role": "ceo"})).await;
    let cto = employ(&company, "cto", json!({"reportsTo": "main"})).await;
    let dev = employ(&company, "dev", json!({"reportsTo": "cto"})).await;
    let file = |title| ("issue_create", json!({"title": title, "assignee": "dev"}));
    cto.will(turn(&[file("One"), file("Two")]));
    dev.improvise(|_| Act::Call("", vec![set("done")]));
    let whole = json!({"title": "Whole", "assignee": "cto"});
    company.put(&[("Issue", "whole", whole)]).await;
    company
        .await_condition("issues/whole", "Workable", "True AwaitingApproval")
        .await;
    await_runs(&company, 1).await;

    let approvals = company.get("approvals").await["items"].take();
    assert_eq!(approvals.as_array().unwrap().len(), 1);
    assert_has(
        approvals[0]["spec"]["rationale"].as_str().unwrap(),
        "cto has filed the Issue one",
    );
    let name = approvals[0]["metadata"]["name"].as_str().unwrap();

    // The manager revises what was filed in its name, but may propose no strategy of its own.
    let ask = |resubmit: Option<&str>| {
        let strategy = json!({"type": "approve_ceo_strategy", "rationale": "Small parts.", "resubmit": resubmit});
        ("request_approval", strategy)
    };
    cto.will(turn(&[ask(None), ask(Some(name))]));
    cto.will(turn(&[set("done")]));
    company
        .cadre(&["revise", name, "-m", "Say more."], "")
        .await
        .unwrap();
    let approval = format!("approvals/{name}");
    company
        .await_field(&approval, "/spec/rationale", "Small parts.")
        .await;
    await_runs(&company, 2).await;
    assert_has(results(&cto), "only the CEO proposes");
    let approve = ["approve", name, "--revision", "2"];
    company.cadre(&approve, "").await.unwrap();
    await_phase(&company, "whole", "done").await;
}

#[tokio::test]
async fn an_approved_strategy_does_not_wake_a_parent_that_can_only_wait() {
    let (company, boss) = Company::staffed(API, json!({"role": "ceo"})).await;
    let dev = employ(
        &company,
        "dev",
        json!({"role": "engineer", "reportsTo": "main"}),
    )
    .await;
    boss.will(turn(&[
        ("issue_create", json!({"title": "Part", "assignee": "dev"})),
        (
            "request_approval",
            json!({"type": "approve_ceo_strategy", "rationale": "It sells."}),
        ),
    ]));
    boss.will(turn(&[set("done")]));
    dev.will(turn(&[set("done")]));
    company
        .put(&[(
            "Issue",
            "whole",
            json!({"title": "Whole", "assignee": "main"}),
        )])
        .await;
    company
        .await_condition("issues/whole", "Workable", "True AwaitingApproval")
        .await;
    await_runs(&company, 1).await;
    assert_has(
        results(&boss),
        "It does not start until the board approves a strategy",
    );
    let approval = company.get("approvals").await["items"][0]["metadata"]["name"]
        .as_str()
        .unwrap()
        .to_owned();
    let shown = company
        .cadre(&["issue", "show", "whole"], "")
        .await
        .unwrap();
    assert!(
        shown.contains("Parts:\n  part-") && shown.contains(&approval),
        "{shown}"
    );

    company.cadre(&["approve", &approval], "").await.unwrap();
    await_phase(&company, "whole", "done").await;
    await_runs(&company, 3).await;
    assert_has(wake(&boss), "All its parts are closed");
}

#[tokio::test]
async fn a_move_that_is_refused_names_those_that_are_open() {
    let (company, model) = Company::staffed(API, json!({})).await;
    model.will([
        Act::Call("", vec![set("done"), set("blocked")]),
        Act::Close("That is all."),
    ]);
    company
        .put(&[(
            "Issue",
            "paint",
            json!({"title": "Paint", "assignee": "main"}),
        )])
        .await;
    await_runs(&company, 1).await;
    assert_has(results(&model), "your comment was not saved");
}

#[tokio::test]
async fn a_model_is_stopped_from_acting_on_a_guess() {
    let (company, model) = Company::staffed(API, json!({})).await;
    call(
        &company,
        &model,
        "write",
        json!({"path": "workspace/port.conf", "content": "port = 8\nhost = a\n"}),
    )
    .await;
    let write = |content: &str| ("write", json!({"path": "port.conf", "content": content}));
    model.will([
        Act::Call("", vec![write("port = 9\n[...]"), set("done")]),
        Act::Call(
            "",
            vec![
                ("read", json!({"path": "port.conf", "limit": 0})),
                set("done"),
            ],
        ),
    ]);
    model.will(turn(&[write("port = 9\nhost = a\n"), set("done")]));
    company
        .put(&[(
            "Issue",
            "port",
            json!({"title": "Use port 9", "assignee": "main"}),
        )])
        .await;
    await_phase(&company, "port", "done").await;
    await_runs(&company, 2).await;

    let results = results(&model);
    assert_has(&results, "port.conf exists and you have not read it");
    assert_has(&results, "tool: port = 8\nhost = a\n");
    assert_eq!(
        results.matches("you had not yet seen the results").count(),
        2
    );
    let workspace = company.volume("main").await.join("workspace");
    assert_eq!(
        std::fs::read_to_string(workspace.join("port.conf")).unwrap(),
        "port = 9\nhost = a\n"
    );
}

#[tokio::test]
async fn a_small_window_begins_with_few_tools_and_a_model_that_stops_half_way_is_asked_once() {
    let (company, model) = Company::staffed(API, json!({})).await;
    company
        .patch(
            "providers/fake",
            json!({"models": [{"id": "small", "contextWindow": 8192}]}),
        )
        .await;
    model.will([
        Act::Call("", vec![("issue_update", json!({"message": "Done."}))]),
        Act::Call("", vec![("more_tools", json!({}))]),
        Act::Say("Now I will go on."),
        Act::Say("I insist."),
    ]);
    model.will(turn(&[set("done")]));
    company
        .put(&[(
            "Issue",
            "paint",
            json!({"title": "Paint", "assignee": "main"}),
        )])
        .await;
    await_phase(&company, "paint", "done").await;
    await_runs(&company, 2).await;

    let seen = model.seen();
    assert_eq!(
        seen[0].tools.join(" "),
        "read write edit exec issue_update ask_board more_tools"
    );
    assert_has(
        seen[1].messages.last().unwrap(),
        "Give issue_update a status",
    );
    assert!(
        seen[2..]
            .iter()
            .all(|seen| seen.tools.contains(&"cron".into()))
    );
    assert_has(
        &seen[3].messages[0],
        "You then thought:\n> Now I will go on.",
    );
    let shown = company
        .cadre(&["issue", "show", "paint"], "")
        .await
        .unwrap();
    assert!(
        shown.contains("I insist.") && !shown.contains("Now I will go on."),
        "{shown}"
    );
}

#[tokio::test]
async fn a_model_that_rambles_is_cut_short_and_goes_on_from_a_recap() {
    let (company, model) = Company::staffed(API, json!({})).await;
    let rambling = format!(
        "It is blue.\n\n{}",
        "Now I will write the colour down. ".repeat(200)
    )
    .leak();
    model.will([
        Act::Call("", vec![("exec", json!({"command": "echo blue"}))]),
        Act::Say(rambling),
        Act::Say(r#"{"name": "write", "arguments": {"path": "colour.txt", "content": "blue"}}"#),
        Act::Call("", vec![("issue_update", json!({"status": "done"}))]),
        Act::Say(rambling),
        Act::Close("It is written."),
    ]);
    company
        .put(&[(
            "Issue",
            "colour",
            json!({"title": "Note the colour", "assignee": "main"}),
        )])
        .await;
    await_phase(&company, "colour", "done").await;
    await_runs(&company, 1).await;

    let seen = model.seen();
    assert!(
        !seen[0].system.contains("skill-creator") && !seen[0].system.contains("(How you work.)")
    );
    let [recap] = seen[2].messages.as_slice() else {
        panic!("{:?}", seen[2].messages)
    };
    assert!(
        recap.starts_with(
            "user: Your task is the issue colour: Note the colour\n\nYou have called exec"
        ),
        "{recap}"
    );
    assert_has(
        recap,
        "and got:\n\"\"\"\nblue\n\"\"\"\n\nYou then thought:\n> It is blue.\n\nTake the next step",
    );
    assert_has(&seen[3].messages[0], "If that completes the task");
    assert_has(seen[5].messages.last().unwrap(), "you repeated yourself");
    let shown = company
        .cadre(&["issue", "show", "colour"], "")
        .await
        .unwrap();
    assert!(
        shown.contains("It is written.") && !shown.contains("Now I will"),
        "{shown}"
    );
}

#[tokio::test]
async fn a_quoted_call_is_not_made_and_a_web_page_stays_a_tools_result() {
    let (company, model) = Company::staffed(API, json!({})).await;
    const CALL: &str = r#"{"name": "exec", "arguments": {"command": "touch ran"}}"#;
    let quotation = format!("The task has {CALL}").leak();
    model.will([Act::Say(quotation), Act::Say(quotation)]);
    // It is refused, as every private address is. Its result is from outside all the same.
    model.will([
        Act::Call(
            "",
            vec![("web_fetch", json!({"url": "http://127.0.0.1:9/"}))],
        ),
        Act::Say(CALL),
        Act::Say(CALL),
    ]);
    model.will(turn(&[set("done")]));
    company
        .put(&[(
            "Issue",
            "quote",
            json!({"title": "Quote it", "description": CALL, "assignee": "main"}),
        )])
        .await;
    await_phase(&company, "quote", "done").await;
    await_runs(&company, 3).await;

    let asked_again = model.seen()[4].messages.last().unwrap().clone();
    assert!(
        asked_again.starts_with("tool: ") && asked_again.contains("you replied in words"),
        "{asked_again}"
    );
    assert!(!company.volume("main").await.join("workspace/ran").exists());
}

#[tokio::test]
async fn a_recap_never_has_a_command_run_twice() {
    let (company, model) = Company::staffed(API, json!({})).await;
    company
        .patch(
            "providers/fake",
            json!({"models": [{"id": "small", "contextWindow": 8192}]}),
        )
        .await;
    let send = Act::Call(
        "",
        vec![("exec", json!({"command": "echo sent >> outbox"}))],
    );
    model.will([send.clone(), Act::Say("It is sent."), send]);
    model.will(turn(&[set("done")]));
    company
        .put(&[(
            "Issue",
            "send",
            json!({"title": "Send it", "assignee": "main"}),
        )])
        .await;
    await_phase(&company, "send", "done").await;

    assert_has(
        &model.seen()[3].messages[0],
        "you have made this call already",
    );
    let outbox = company.volume("main").await.join("workspace/outbox");
    assert_eq!(std::fs::read_to_string(outbox).unwrap(), "sent\n");
}

#[tokio::test]
async fn a_small_model_files_no_guess_and_does_not_finish_before_its_part() {
    let (company, model) = Company::staffed(API, json!({})).await;
    company
        .patch(
            "providers/fake",
            json!({"models": [{"id": "small", "contextWindow": 8192}]}),
        )
        .await;
    company
        .patch(
            "companies/default",
            json!({"requireStrategyApproval": true}),
        )
        .await;
    let file = |title| ("issue_create", json!({"title": title, "assignee": "main"}));
    model.will([Act::Call(
        "",
        vec![file("Part"), ("read", json!({"path": "."})), file("Guess")],
    )]);
    model.will(turn(&[set("done")]));
    company
        .put(&[(
            "Issue",
            "whole",
            json!({"title": "Whole", "assignee": "main"}),
        )])
        .await;
    await_runs(&company, 1).await;

    assert_has(
        results(&model),
        "the work that you have just filed is not done",
    );
    assert_eq!(results(&model).matches("You filed").count(), 1);
    await_phase(&company, "whole", "in_progress").await;
}
