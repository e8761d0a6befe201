//! The chat route when all goes well: sessions, streams, Channels and the prompt.

use futures::future::join_all;
use serde_json::{Value, json};

use cadre_harness::{Act, Answer, Company, Stream, assert_has, until};

pub(crate) const APIS: [&str; 4] = [
    "openai-completions",
    "anthropic-messages",
    "openai-responses",
    "google-generative-ai",
];

fn from(user: Option<&str>, text: &str) -> Value {
    json!({"model": "main", "user": user, "messages": [{"role": "user", "content": text}]})
}

#[tokio::test]
async fn a_reply_streams_while_the_model_still_speaks() {
    for api in APIS {
        let (company, model) = Company::staffed(api, json!({})).await;
        model.will([Act::Pause]);
        let mut stream = company.stream("nul\0 and 한글").await;
        assert_eq!(stream.read_to(Some("echo: ")).await.unwrap(), "echo: ");
        model.release();
        assert_eq!(stream.read_to(None).await.unwrap(), "echo: nul\0 and 한글");
        let stored = company.outcome(&stream.id).await;
        assert_eq!(
            (stored.text(), &stored.body["usage"]["total_tokens"]),
            (stream.text, &json!(15)),
            "{api}"
        );
    }
}

#[tokio::test]
async fn user_picks_a_session_and_without_it_the_callers_history_counts() {
    let (company, model) = Company::staffed("anthropic-messages", json!({})).await;
    for (user, text) in [
        (Some("a"), "1"),
        (Some("A"), "2"),
        (None, "3"),
        (Some("a"), "4"),
    ] {
        Answer::of(company.post(&from(user, text))).await.text();
    }
    assert_eq!(
        model.last().messages,
        ["user: 1", "assistant: echo: 1", "user: 4"]
    );

    let said = |role: &str, content: &str| json!({"role": role, "content": content});
    let messages = [
        said("system", "Be terse."),
        said("user", "x"),
        said("assistant", "y"),
        said("user", "z"),
    ];
    Answer::of(company.post(
        &json!({"model": "main", "messages": messages, "max_tokens": 7, "temperature": 0.5}),
    ))
    .await
    .text();
    let seen = model.last();
    assert_eq!(seen.messages, ["user: x", "assistant: y", "user: z"]);
    assert_has(seen.system, "Be terse.");
    assert_eq!(
        (&seen.body["max_tokens"], &seen.body["temperature"]),
        (&json!(7), &json!(0.5))
    );
}

#[tokio::test]
async fn a_session_starts_afresh_on_request_and_when_stale() {
    let (company, model) = Company::staffed("openai-completions", json!({})).await;
    company.say("old").await;
    company.say("/new fake/large first").await;
    company.say("second").await;
    assert_eq!(
        model.last().messages,
        ["user: first", "assistant: echo: first", "user: second"]
    );
    assert_eq!(model.last().body["model"], "large");

    company
        .patch(
            "companies/default",
            json!({"session": {"reset": {"mode": "idle", "idleMinutes": 10}}}),
        )
        .await;
    let database = sqlx::PgPool::connect(&company.up.database_uri("postgres"))
        .await
        .unwrap();
    // A session is in use for as long as its last reply is fresh.
    let age = "with own as (select id from tenants where namespace = $1), replies as (
            update outbox set created_at = created_at - interval '11 minutes'
            where message in (select id from inbox where tenant in (table own)))
        update sessions set last_used = last_used - interval '11 minutes'
        where tenant in (table own)";
    sqlx::query(age)
        .bind(&company.name)
        .execute(&database)
        .await
        .unwrap();
    company.say("later").await;
    assert_eq!(
        (model.last().messages, model.last().body["model"].clone()),
        (vec!["user: later".into()], json!("small"))
    );
    assert_eq!(
        std::fs::read_dir(company.volume("main").await.join("sessions"))
            .unwrap()
            .count(),
        3
    );
}

#[tokio::test]
async fn sessions_run_side_by_side_up_to_the_limit_and_each_in_order() {
    let (company, model) =
        Company::staffed("openai-completions", json!({"maxConcurrent": 2})).await;
    model.will([Act::Pause, Act::Pause]);
    let mut asked = Vec::new();
    for (user, text) in [("a", "a1"), ("a", "a2"), ("b", "b1"), ("c", "c1")] {
        asked.push(tokio::spawn(Answer::of(
            company.post(&from(Some(user), text)),
        )));
        until("stored messages", asked.len(), async || {
            company.messages().await.len()
        })
        .await;
    }
    until("model calls", 2, async || model.seen().len()).await;
    let states: Vec<_> = company
        .messages()
        .await
        .iter()
        .rev()
        .map(|message| message["state"].clone())
        .collect();
    assert_eq!(states, ["running", "queued", "running", "queued"]);
    model.release();
    let replies: Vec<_> = join_all(asked)
        .await
        .into_iter()
        .map(|answer| answer.unwrap().text())
        .collect();
    assert_eq!(replies, ["echo: a1", "echo: a2", "echo: b1", "echo: c1"]);
    assert!(
        model
            .seen()
            .iter()
            .any(|seen| seen.messages == ["user: a1", "assistant: echo: a1", "user: a2"])
    );
}

#[tokio::test]
async fn one_idempotency_key_is_answered_once() {
    let (company, model) = Company::staffed("openai-completions", json!({})).await;
    let send = || {
        Answer::of(
            company
                .post(&from(Some("a"), "once"))
                .header("idempotency-key", "k"),
        )
    };
    let mut answers = join_all((0..8).map(|_| send())).await;
    answers.push(send().await);
    assert!(
        answers
            .iter()
            .all(|answer| answer.text() == "echo: once"
                && answer.body["id"] == answers[0].body["id"])
    );
    assert_eq!(model.seen().len(), 1);
}

#[tokio::test]
async fn a_message_is_answered_after_its_caller_has_left() {
    let (company, model) = Company::staffed("openai-completions", json!({})).await;
    model.will([Act::Pause]);
    let mut stream = company.stream("bye").await;
    stream.read_to(Some("echo: ")).await.unwrap();
    let Stream { id, .. } = { stream };
    model.release();
    assert_eq!(company.outcome(&id).await.text(), "echo: bye");
}

#[tokio::test]
async fn with_a_channels_token_bindings_choose_the_agent_and_memory_stays_private() {
    let memory = json!({"identity": {"name": "Desk"}, "workspace": {"seed": {"MEMORY.md": "The safe's code."}}});
    let (company, model) = Company::staffed("openai-completions", memory).await;
    let bind = |agent: &str, id: &str| json!({"agent": agent, "match": {"channel": "api", "peer": {"kind": "direct", "id": id}}});
    company.secret("web", json!({"token": "web-token\n"})).await;
    company
        .put(&[
            ("Agent", "vip", json!({})),
            ("Binding", "vip", bind("vip", "Kim")),
            ("Binding", "lost", bind("gone", "lee")),
            (
                "Channel",
                "web",
                json!({"type": "api", "secretRef": {"name": "web"}}),
            ),
        ])
        .await;
    company
        .await_condition("channels/web", "Ready", "True Reconciled")
        .await;
    let ask = |user, text| Answer::of(company.post_as("web-token", &from(Some(user), text)));

    assert_eq!(ask("Kim", "1").await.body["model"], "vip");
    assert_eq!(ask("kim", "2").await.body["model"], "main");
    ask("park", "3").await.text();
    assert_eq!(model.last().messages, ["user: 3"]);
    assert!(
        model.last().system.starts_with("You are Desk") && !model.last().system.contains("safe")
    );
    company.say("4").await;
    assert_has(model.last().system, "The safe's code.");

    ask("lee", "5")
        .await
        .assert_error(409, "Held", "agent gone does not exist");
    company
        .patch("channels/web", json!({"unmatched": "hold"}))
        .await;
    ask("park", "6")
        .await
        .assert_error(409, "Held", "unmatched: hold");
}

#[tokio::test]
async fn identity_links_and_dm_scope_join_sessions() {
    let (company, model) = Company::staffed("openai-completions", json!({})).await;
    company.secret("web", json!({"token": "t"})).await;
    company
        .put(&[(
            "Channel",
            "web",
            json!({"type": "api", "secretRef": {"name": "web"}}),
        )])
        .await;
    let links = json!([{"name": "sam", "ids": ["api:work", "home"]}]);
    company
        .patch(
            "companies/default",
            json!({"session": {"dmScope": "per-peer", "identityLinks": links}}),
        )
        .await;
    for user in ["work", "sam", "home"] {
        Answer::of(company.post_as("t", &from(Some(user), user)))
            .await
            .text();
    }
    assert_eq!(
        model.last().messages,
        ["user: work", "assistant: echo: work", "user: home"]
    );
}

#[tokio::test]
async fn the_prompt_is_built_from_the_spec_and_the_workspace() {
    let workspace = json!({"files": {"SOUL.md": "Kind.", "TOOLS.md": " ", "IDENTITY.md": ""}, "seed": {"USER.md": "Call me Sam."}});
    let spec = json!({"role": "ceo", "title": "Chief", "instructions": "Be brief.", "workspace": workspace, "tools": {"profile": "minimal"}});
    let (company, model) = Company::staffed("openai-completions", spec).await;
    company.say("1").await;
    let expected = model.last().system;
    let files =
        "\n\n## AGENTS.md\n\nBe brief.\n\n## SOUL.md\n\nKind.\n\n## USER.md\n\nCall me Sam.";
    assert!(
        expected.starts_with("You are main, Chief.\n\n- Ask before") && expected.ends_with(files),
        "{expected}"
    );

    std::fs::write(
        company.volume("main").await.join("workspace/USER.md"),
        "\u{feff}Call me\r\nKim.\r\n",
    )
    .unwrap();
    company.say("2").await;
    assert_eq!(model.last().system, expected.replace(" Sam", "\nKim"));
}

#[tokio::test]
async fn old_turns_give_way_to_a_small_context_window() {
    let (company, model) = Company::staffed(
        "openai-completions",
        json!({"tools": {"profile": "minimal"}}),
    )
    .await;
    company
        .patch(
            "providers/fake",
            json!({"models": [{"id": "small", "contextWindow": 1000}]}),
        )
        .await;
    for letter in ["a", "b", "c", "d"] {
        company.say(&letter.repeat(250)).await;
    }
    let seen = model.last();
    assert!(
        seen.messages[0].starts_with("user: [A summary"),
        "{:?}",
        seen.messages
    );
    assert!(seen.messages.last().unwrap().ends_with(&"d".repeat(250)));
    assert!(seen.body["max_tokens"].as_u64().unwrap() <= 500);
}
