//! People have Issues too.

use cadre_harness::{Act, Answer, Company, assert_has};
use reqwest::Method;
use serde_json::{Value, json};

use super::{api::Hands, await_phase, await_runs, employ, set, turn, wake};
use crate::channels::on_telegram;

const API: &str = "anthropic-messages";
const KIM: &str = "kim@example.com";

/// The tests act as the user `admin`, so they are sam.
fn people() -> Value {
    json!([{"name": "sam", "user": "admin", "title": "Founder"}, {"name": "kim", "user": KIM}])
}

async fn issue_command(company: &Company<'_>, words: &[&str]) -> Result<String, String> {
    company.cadre(&[&["issue"], words].concat(), "").await
}

/// Returns the names of the Issues that a user has.
async fn issues_of(company: &Company<'_>, user: &str) -> Vec<String> {
    let path = format!("companies/~/issues?assigneeUserId={user}");
    let listed = Answer::of(company.api(Method::GET, &path)).await.body;
    let issues = listed.as_array().unwrap().iter();
    issues
        .map(|issue| issue["identifier"].as_str().unwrap().into())
        .collect()
}

#[tokio::test]
async fn a_person_is_told_of_a_step_and_their_answer_reaches_the_agents_that_waited() {
    let (company, model, bot) = on_telegram(json!({"role": "ceo"})).await;
    let events = ["assignment", "mention", "question"];
    let notify =
        json!([{"channel": "bot", "to": bot.person(1), "person": "sam", "events": events}]);
    company
        .patch(
            "companies/default",
            json!({"people": people(), "notify": notify}),
        )
        .await;
    let step = json!({"title": "Sign the lease", "description": "By Friday.", "assignee": "Sam"});
    model.will(turn(&[("org_chart", json!({})), ("issue_create", step)]));
    let office = json!({"title": "Rent an office", "assignee": "main"});
    company.put(&[("Issue", "office", office)]).await;

    let notice = bot.next().await.text;
    assert_has(&notice, "is for sam, from main");
    assert_has(&notice, "By Friday.");
    await_runs(&company, 1).await;
    let read = model.last().messages.concat();
    assert_has(&read, "- sam, Founder (a person)");
    assert_has(&read, "for sam. It waits for that person");
    let lease = issues_of(&company, "me").await.remove(0);
    assert_has(&notice, &format!("cadre issue done {lease}"));
    let workable = company
        .await_condition(
            &format!("issues/{lease}"),
            "Workable",
            "True AwaitingPerson",
        )
        .await;
    assert_has(workable, "it waits for sam");
    await_phase(&company, &lease, "todo").await;
    assert_has(company.kubectl(&["get", "issues"]).await.unwrap(), "admin");

    let mover = employ(&company, "mover", json!({"identity": {"name": "Mo Ver"}})).await;
    let moving = json!({"title": "Move in", "assignee": "mover", "blockedBy": [lease]});
    company.put(&[("Issue", "move", moving)]).await;
    company
        .await_condition("issues/move", "Workable", "False BlockedBy")
        .await;
    model.will(turn(&[set("in_review")]));
    mover.will([Act::Call("", vec![("issue_get", json!({"issue": lease}))])]);
    mover.will(turn(&[set("done")]));
    issue_command(&company, &["done", &lease, "-m", "We have floor 3."])
        .await
        .unwrap();
    await_phase(&company, "move", "done").await;
    await_runs(&company, 3).await;
    let result = "Sign the lease\nIts last comment, by sam of the board:\n> We have floor 3.";
    assert_has(wake(&model), result);
    assert_has(wake(&mover), result);
    assert_has(mover.last().messages.concat(), "(done, with sam)");

    // The CEO has no manager, so the board reviews its work.
    assert_has(bot.next().await.text, "its result waits for the board");
    issue_command(&company, &["done", "office"]).await.unwrap();

    // This recipient hears only of sam, and nothing in code is a mention.
    for text in ["@kim, not `@sam` or `@mover`", "@SAM and @mo ver, thanks!"] {
        issue_command(&company, &["comment", "office", text])
            .await
            .unwrap();
    }
    let notice = bot.next().await.text;
    assert_has(&notice, "mentions sam");
    assert_has(&notice, "thanks!");
    await_runs(&company, 4).await;
    assert_has(wake(&mover), "A comment mentions you.");
}

#[tokio::test]
async fn a_person_starts_blocks_hands_over_and_finishes_work_and_a_typo_is_refused() {
    let (company, model) = Company::staffed(API, json!({})).await;
    company
        .patch("companies/default", json!({"people": people()}))
        .await;
    let run = async |words: &[&str]| issue_command(&company, words).await;
    for flag in ["--assignee=mian", "--reviewer=mian"] {
        let refusal = run(&["create", "Pay", flag]).await.unwrap_err();
        assert_has(refusal, "nearest agents: main. The nearest people: ");
    }
    let both = json!({"title": "Pay", "assignee": "main", "assigneeUser": KIM});
    let routine = json!({"schedule": "0 9 1 1 *", "issue": both});
    for manifest in [
        Company::manifest("Issue", "both", &both),
        Company::manifest("Routine", "both", &routine),
    ] {
        assert_has(company.try_apply(&manifest).await.unwrap_err(), "not both");
    }

    run(&["create", "Pay", "--name=pay", "-a", "me"])
        .await
        .unwrap();
    run(&["start", "pay"]).await.unwrap();
    await_phase(&company, "pay", "in_progress").await;
    run(&["block", "pay", "-m", "The bank is shut."])
        .await
        .unwrap();
    run(&["comment", "pay", "It still is."]).await.unwrap();
    assert_has(run(&["show", "pay"]).await.unwrap(), "blocked, with sam");
    assert_has(
        run(&["assign", "pay", "kmi"]).await.unwrap_err(),
        "people: kim",
    );
    run(&["assign", "pay", "kim"]).await.unwrap();
    company
        .await_field("issues/pay", "/status/assignee", KIM)
        .await;
    assert_eq!(issues_of(&company, "kim").await, ["pay"]);
    assert!(issues_of(&company, "me").await.is_empty() && model.seen().is_empty());

    model.will(turn(&[set("blocked")]));
    run(&["assign", "pay", "main"]).await.unwrap();
    await_runs(&company, 1).await;
    run(&["assign", "pay", KIM]).await.unwrap();
    let spec = company.get("issues/pay").await["spec"].take();
    assert_eq!(spec, json!({"title": "Pay", "assigneeUser": KIM}));
    let cancel = company.api(Method::PATCH, "issues/~.pay");
    let cancelled = Answer::of(cancel.json(&json!({"status": "cancelled"}))).await;
    assert_eq!(cancelled.body["status"], "cancelled");

    run(&["create", "Sweep", "--name=sweep"]).await.unwrap();
    run(&["done", "sweep"]).await.unwrap();
    await_phase(&company, "sweep", "done").await;
    await_runs(&company, 1).await;
}

#[tokio::test]
async fn an_agent_files_twenty_for_a_listed_person_and_finishes_none_of_them() {
    let (company, model) = Company::staffed(API, json!({"role": "ceo"})).await;
    company
        .patch("companies/default", json!({"people": people()}))
        .await;
    let hands = Hands::of(&company, &model, "main", 1).await;
    let file = async |user: &str| {
        let new = json!({"title": "Sign", "assigneeUserId": user});
        hands.call(0, Method::POST, "companies/~/issues", new).await
    };
    assert_eq!(file("stranger@example.com").await.status, 422);
    let first = file("kim").await.body;
    assert_eq!(first["assigneeUserId"], KIM);
    for _ in 1..20 {
        assert_eq!(file(KIM).await.status, 201);
    }
    assert_eq!(file("kim").await.status, 429);
    assert_eq!(file("sam").await.status, 201);

    let path = format!("issues/{}", first["identifier"].as_str().unwrap());
    for (change, status) in [
        (json!({"status": "in_progress"}), 403),
        (json!({"assigneeAgentId": "main"}), 403),
        (json!({"title": "Sign something else"}), 403),
        (json!({"status": "cancelled"}), 200),
    ] {
        let answer = hands.call(0, Method::PATCH, &path, change).await;
        assert_eq!(answer.status, status, "{answer:?}");
    }
    assert_eq!(file("kim").await.status, 201);
}
