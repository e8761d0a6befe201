//! Messages that arrive in mid-run, replies in blocks, and slash commands.

use cadre_harness::{Act, Answer, Company, Model, assert_has, until};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::{API, leak};

/// Returns once the message is stored or refused.
async fn send(company: &Company<'_>, text: &str) -> JoinHandle<Answer> {
    let before = company.messages().await.len();
    let answer = tokio::spawn(Answer::of(company.post(&Company::body("main", text))));
    until("whether it is stored", true, async || {
        answer.is_finished() || company.messages().await.len() > before
    })
    .await;
    answer
}

/// Sends `texts` while the run for a first message waits for the model, and returns all the answers.
async fn in_mid_run(queue: Value, texts: &[&str]) -> (Vec<String>, Model) {
    let (company, model) = Company::staffed(API, json!({"queue": queue})).await;
    model.will([Act::Pause]);
    let mut waiting = vec![send(&company, "first").await];
    until("model calls", 1, async || model.seen().len()).await;
    for text in texts {
        waiting.push(send(&company, text).await);
    }
    model.release();
    let answers = futures::future::join_all(waiting)
        .await
        .into_iter()
        .map(Result::unwrap);
    (
        answers
            .map(|answer| {
                answer.body["error"]["code"]
                    .as_str()
                    .map_or_else(|| answer.text(), Into::into)
            })
            .collect(),
        model,
    )
}

#[tokio::test]
async fn each_mode_deals_with_messages_that_arrive_in_mid_run() {
    let merged = ["echo: first", "echo: a\n\nb", "echo: a\n\nb"];
    for (queue, expected) in [
        (
            json!({"mode": "followup", "debounceMs": 0}),
            ["echo: first", "echo: a", "echo: b"],
        ),
        (json!({"mode": "collect"}), merged),
        (json!({"cap": 5}), merged),
        (json!({"mode": "steer", "debounceMs": 10}), merged),
        (
            json!({"mode": "collect", "cap": 1, "drop": "new"}),
            ["echo: first", "echo: a", "QueueFull"],
        ),
        (
            json!({"mode": "collect", "cap": 1, "drop": "old"}),
            ["echo: first", "Dropped", "echo: b"],
        ),
        (
            json!({"mode": "collect", "cap": 1}),
            [
                "echo: first",
                "Dropped",
                "echo: [A full queue dropped an earlier message, which began: a]\nb",
            ],
        ),
    ] {
        assert_eq!(
            in_mid_run(queue.clone(), &["a", "b"]).await.0,
            expected,
            "{queue}"
        );
    }
    assert_eq!(
        in_mid_run(json!({"mode": "interrupt"}), &["a"]).await.0,
        ["Cancelled", "echo: a"]
    );
    assert_eq!(
        in_mid_run(json!({}), &["a", "/stop"]).await.0,
        ["Cancelled", "Cancelled", "Stopped."]
    );
}

#[tokio::test]
async fn a_debounce_takes_in_what_comes_after_the_run_has_ended() {
    let (company, model) = Company::staffed(
        API,
        json!({"queue": {"mode": "collect", "debounceMs": 10_000}}),
    )
    .await;
    model.will([Act::Pause]);
    let first = send(&company, "first").await;
    until("model calls", 1, async || model.seen().len()).await;
    let second = send(&company, "a").await;
    model.release();
    first.await.unwrap();
    assert_eq!(
        [company.say("b").await, second.await.unwrap().text()],
        ["echo: a\n\nb"; 2]
    );
}

#[tokio::test]
async fn a_steering_message_skips_the_remaining_calls_and_survives_a_crash() {
    for api in crate::chat::APIS {
        let (company, model) = Company::staffed(api, json!({})).await;
        assert_has(company.say("/queue steer debounce:0").await, "Queue: steer");
        let shell = |command: &str| ("exec", json!({"command": command}));
        model.will([
            Act::Call(
                "",
                vec![
                    shell("until [ -e go ]; do sleep 0.1; done; echo one"),
                    shell("touch ran"),
                ],
            ),
            Act::Hang,
        ]);
        let first = send(&company, "Paint it red").await;
        until("model calls", 1, async || model.seen().len()).await;
        let second = send(&company, "No, blue").await;
        let workspace = company.volume("main").await.join("workspace");
        std::fs::write(workspace.join("go"), "").unwrap();
        until("model calls", 2, async || model.seen().len()).await;
        company.kill_agent("main");
        assert_eq!(
            [first.await.unwrap().text(), second.await.unwrap().text()],
            ["echo: No, blue"; 2]
        );
        assert_eq!(
            model.last().messages[3..5],
            ["tool: one\n", "tool: Skipped due to queued user message."]
        );
        assert!(
            !workspace.join("ran").exists() && model.last().messages == model.seen()[1].messages
        );
    }
}

#[tokio::test]
async fn blocks_are_off_by_default_and_are_cut_merged_and_held_as_set() {
    let (company, model) = Company::staffed(API, json!({})).await;
    let paragraph = format!("{}\n\n", "Some words here. ".repeat(29).trim_end());
    let sizes = async |settings: Value| {
        company
            .patch("agents/main", json!({"blockStreaming": settings}))
            .await;
        model.will([
            Act::Call("Wait.", vec![("exec", json!({"command": "true"}))]),
            Act::Say(leak(paragraph.repeat(5))),
        ]);
        let mut body = Company::body("main", "go");
        body["stream"] = json!(true);
        let events = company
            .post(&body)
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap();
        let chunks = events
            .lines()
            .filter_map(|line| line.strip_prefix("data: ")?.parse::<Value>().ok());
        let blocks = Vec::from_iter(chunks.filter_map(|chunk| {
            chunk["choices"][0]["delta"]["content"]
                .as_str()
                .filter(|text| !text.is_empty())
                .map(String::from)
        }));
        assert_eq!(blocks.concat(), format!("Wait.\n\n{}", paragraph.repeat(5)));
        Vec::from_iter(blocks.iter().map(String::len))
    };
    assert!(sizes(json!({})).await.len() > 300);
    assert_eq!(
        sizes(json!({"enabled": true, "coalesceMs": 0})).await,
        [5, 990, 988, 494]
    );
    assert_eq!(sizes(json!({"coalesceMs": 60_000})).await, [995, 988, 494]);
    assert_eq!(
        sizes(json!({"coalesceMs": 0, "break": "message_end"})).await,
        [995, 988, 494]
    );
}

#[tokio::test]
async fn commands_wake_nobody_and_directives_last_only_when_sent_alone() {
    let (company, model) = Company::staffed(API, json!({})).await;
    assert_has(
        company.stream("/help").await.read_to(None).await.unwrap(),
        "/compact",
    );
    assert_has(company.say("/status").await, "Model: fake/small");
    assert_eq!(
        company.say("/usage").await,
        "Agent main has spent $0.00 this month."
    );
    company
        .ask("main", "/verbose loud")
        .await
        .assert_error(400, "InvalidRequest", "/verbose");
    assert_eq!(company.get("pods").await["items"], json!([]));

    let reply = async |text: &str| {
        model.will([
            Act::Call("", vec![("exec", json!({"command": "true"}))]),
            Act::Say("Done."),
        ]);
        (company.say(text).await, model.last().model)
    };
    let loud = ("[exec: true]\n\nDone.".into(), "large".into());
    let quiet = ("Done.".into(), "small".into());
    assert_eq!(reply("/verbose on /model fake/large go").await, loud);
    assert_eq!(model.last().messages[0], "user: go");
    assert_eq!(reply("/etc/hosts is a file").await, quiet);
    company.say("/verbose on /model fake/large").await;
    assert_eq!(reply("go").await, loud);
    company.say("/verbose off /model default").await;
    assert_eq!(reply("go").await, quiet);
}
