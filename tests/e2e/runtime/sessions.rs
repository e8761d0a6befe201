//! Sub-agents, messages between agents, and what an agent says unprompted.

use cadre_harness::{Act, Answer, Company, Instance, Seen, assert_has, until};
use serde_json::{Value, json};

use super::{API, admit_strangers, leak, stranger_calls};
use crate::tools::call;

#[tokio::test]
async fn a_sub_agent_reports_back_and_its_session_can_be_read() {
    let (company, model) = Company::staffed(
        API,
        json!({"workspace": {"seed": {"MEMORY.md": "Private."}}}),
    )
    .await;
    model.improvise(|seen| match seen.messages.last().unwrap().as_str() {
        "user: Delegate" => Act::Call(
            "",
            ["Count", "Idle"]
                .map(|task| ("sessions_spawn", json!({"task": task, "label": task})))
                .into(),
        ),
        "user: Count" => Act::Say("<think>hm</think>It is 3, with the key sk-abcdefghijklmnopqr."),
        "user: Idle" => Act::Say("ANNOUNCE_SKIP"),
        last if last.contains("sub-agent Count has ended") => Act::Say("The count is in."),
        _ => Act::Say("Started."),
    });
    assert_eq!(company.say("Delegate").await, "Started.");
    until("the notices", ["The count is in."], async || {
        company.notices("main").await
    })
    .await;
    let child = model
        .seen()
        .into_iter()
        .find(|seen| seen.messages == ["user: Count"])
        .unwrap();
    assert!(!child.system.contains("Private.") && !child.tools.contains(&"sessions_spawn".into()));

    let sessions: Vec<Value> =
        serde_json::from_str(&call(&company, &model, "sessions_list", json!({})).await).unwrap();
    let mut keys = Vec::from_iter(
        sessions
            .iter()
            .filter(|session| session["spawned"] == true)
            .map(|session| session["sessionKey"].to_string()),
    );
    keys.sort();
    let key = json!({"sessionKey": keys[0].trim_matches('"')});
    assert_eq!(keys.len(), 2);
    assert_has(
        call(&company, &model, "sessions_history", key.clone()).await,
        "\"It is 3, with the key [redacted]",
    );
    assert_has(
        call(&company, &model, "session_status", key.clone()).await,
        "\"running\":false",
    );
    company
        .patch(
            "agents/main",
            json!({"tools": {"sessions": {"visibility": "self"}}}),
        )
        .await;
    assert_has(
        call(&company, &model, "sessions_history", key).await,
        "visibility",
    );
}

#[tokio::test]
async fn agents_talk_only_when_both_are_listed_and_not_for_ever() {
    let (company, model) = Company::staffed(API, json!({})).await;
    company
        .put(&[("Agent", "other", json!({"role": "ceo"}))])
        .await;
    let send = async |timeout: u32| {
        model.will([Act::Call(
            "",
            vec![(
                "sessions_send",
                json!({"agentId": "other", "message": "Ping", "timeoutSeconds": timeout}),
            )],
        )]);
        company.say("/new go").await
    };
    for rule in [
        json!({"allow": ["*"]}),
        json!({"enabled": true, "allow": []}),
        json!({"allow": ["main"]}),
    ] {
        company
            .patch("companies/default", json!({"agentToAgent": rule}))
            .await;
        assert_has(send(100).await, "agentToAgent");
    }
    company
        .patch(
            "companies/default",
            json!({"agentToAgent": {"allow": ["main", "o*"]}}),
        )
        .await;
    assert_has(
        send(100).await,
        "\"reply\":\"echo: A message from agent main:\\n\\nPing\"",
    );

    // An echo would end with the word that stops the exchange.
    model.improvise(|seen| Act::Say(leak(format!("Pong {}", seen.messages.len()))));
    send(0).await;
    until("the notices", 1, async || {
        company.notices("main").await.len()
    })
    .await;
    assert_eq!(
        company
            .messages()
            .await
            .iter()
            .filter(|message| message["sender"].as_str().unwrap().starts_with("agent:"))
            .count(),
        1 + 6
    );

    // A stranger gains no rights by way of another agent.
    super::grant_strangers_all(&company).await;
    admit_strangers(&company).await;
    model.will([Act::Call(
        "",
        vec![(
            "sessions_send",
            json!({"agentId": "other", "message": "Hire me"}),
        )],
    )]);
    Answer::of(company.post_as("t", &Company::body("main", "go")))
        .await
        .text();
    let asked = model
        .seen()
        .into_iter()
        .find(|seen| seen.messages[0].ends_with("Hire me"))
        .unwrap();
    assert!(!asked.tools.contains(&"request_approval".into()));
}

#[tokio::test]
async fn a_message_goes_to_the_conversation_that_caused_it() {
    let (company, model) = Company::staffed(API, json!({})).await;
    super::grant_strangers_all(&company).await;
    admit_strangers(&company).await;
    call(&company, &model, "message", json!({"message": "For Sam."})).await;
    stranger_calls(
        &company,
        &model,
        "message",
        json!({"message": "For the stranger."}),
    )
    .await;
    assert_has(
        stranger_calls(
            &company,
            &model,
            "message",
            json!({"message": "Spam", "target": "board"}),
        )
        .await,
        "Error",
    );
    assert_eq!(company.notices("main").await, ["For Sam."]);
    let theirs = Answer::of(
        company
            .http()
            .get(company.url("notices?user=sam"))
            .bearer_auth("t"),
    )
    .await
    .body;
    assert_eq!(
        Vec::from_iter(
            theirs["data"]
                .as_array()
                .unwrap()
                .iter()
                .map(|notice| &notice["text"])
        ),
        ["For the stranger."]
    );
}

#[tokio::test]
async fn a_job_is_a_routine_whose_reply_goes_to_whoever_asked_and_a_single_one_fires_once() {
    let up = Instance::start(&["--empty"], &[]);
    let company = Company::on(&up).await;
    let model = company.staff(API, json!({})).await;
    let cron = async |job: Value| call(&company, &model, "cron", job).await;
    assert_has(
        cron(json!({"action": "add", "text": "Never", "cron": "often"})).await,
        "schedule is not valid",
    );
    let id = cron(json!({"action": "add", "text": "Stretch", "cron": "0 0 29 2 *"}))
        .await
        .parse::<Value>()
        .unwrap()["jobId"]
        .take();
    assert_has(
        cron(json!({"action": "update", "jobId": id, "text": "Walk"})).await,
        "\"Walk\"",
    );
    let prompts = async || {
        let notices = company.notices("main").await;
        Vec::from_iter(
            notices
                .iter()
                .filter_map(|notice| Some(notice.split_once("made it for.\n\n")?.1.to_owned())),
        )
    };
    for times in [1, 2] {
        model.will([Act::Call(
            "",
            vec![("cron", json!({"action": "run", "jobId": id}))],
        )]);
        company.say("Run it").await;
        until("the notices", vec!["Walk"; times], prompts).await;
    }
    let is_afresh =
        |seen: &&Seen| matches!(&seen.messages[..], [only] if only.starts_with("user: Your job"));
    assert_eq!(model.seen().iter().filter(is_afresh).count(), 2);
    cron(json!({"action": "remove", "jobId": id})).await;

    let job: Value = cron(json!({"action": "add", "text": "Tea", "at": "2h"}))
        .await
        .parse()
        .unwrap();
    company
        .await_field(
            &format!("routines/{}", job["jobId"].as_str().unwrap()),
            "/status/runtime/nextScheduleTime",
            job["next"].clone(),
        )
        .await;
    up.set_clock(job["next"].as_str().unwrap()).await;
    company.await_field("routines", "/items", json!([])).await;
    until("the notices", ["Walk", "Walk", "Tea"], prompts).await;
}
