//! A stored message is answered or visibly failed, whichever process dies.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use cadre_harness::{Act, Answer, Company, Instance, Model, Stream, assert_has, until};

const GATEWAY: &[&str] = &["gateway --identity=cadre-up"];

/// Starts a turn that has run a tool and is in the middle of its answer, with a message queued behind it.
async fn mid_turn(company: &Company<'_>, model: &Model, name: &str) -> [String; 2] {
    model.will([
        Act::Call(
            "",
            vec![(
                "exec",
                json!({"command": format!("echo {name} | tee -a ran")}),
            )],
        ),
        Act::Pause,
    ]);
    let mut stream = company.stream(name).await;
    stream.read_to(Some("echo: ")).await.unwrap();
    let stored = company.messages().await.len();
    tokio::spawn(
        company
            .post(&Company::body("main", &format!("after {name}")))
            .send(),
    );
    until("stored messages", stored + 1, async || {
        company.messages().await.len()
    })
    .await;
    [
        stream.id,
        company.messages().await[0]["id"].as_str().unwrap().into(),
    ]
}

async fn assert_both_answered(company: &Company<'_>, [first, second]: [String; 2], name: &str) {
    assert_eq!(
        company.outcome(&first).await.text(),
        format!("echo: {name}\n")
    );
    assert_eq!(
        company.outcome(&second).await.text(),
        format!("echo: after {name}")
    );
}

#[tokio::test]
async fn killing_anything_in_mid_turn_loses_no_message_and_no_history() {
    let up = Instance::start(&["--empty"], &[]);
    let company = Company::on(&up).await;
    let model = company.staff("anthropic-messages", json!({})).await;
    let deaths: [(&str, &dyn Fn()); 5] = [
        ("agent", &|| company.kill_agent("main")),
        ("gateway", &|| up.kill(GATEWAY, Signal::KILL)),
        ("gateway-politely", &|| up.kill(GATEWAY, Signal::TERM)),
        ("everything", &|| up.restart(Signal::KILL)),
        ("everything-politely", &|| up.restart(Signal::INT)),
    ];
    let mut history = Vec::new();
    for (name, die) in deaths {
        let ids = mid_turn(&company, &model, name).await;
        die();
        assert_both_answered(&company, ids, name).await;
        history.extend([
            format!("user: {name}"),
            "call: exec".into(),
            format!("tool: {name}\n"),
            format!("assistant: echo: {name}\n"),
            format!("user: after {name}"),
            format!("assistant: echo: after {name}"),
        ]);
        assert_eq!(model.last().messages, history[..history.len() - 1]);
    }
    // No tool that had finished ran again.
    let ran = std::fs::read_to_string(company.volume("main").await.join("workspace/ran")).unwrap();
    assert_eq!(
        ran.lines().collect::<Vec<_>>(),
        deaths.map(|(name, _)| name)
    );

    // The reply exists only on the volume while PostgreSQL is away, and is not asked for again.
    let ids = mid_turn(&company, &model, "postgres").await;
    let calls = model.seen().len();
    up.kill(&["postgres -D"], Signal::QUIT);
    model.release();
    assert_both_answered(&company, ids, "postgres").await;
    assert_eq!(model.seen().len(), calls + 1);
}

#[tokio::test]
async fn a_caller_rides_out_the_agents_death_and_a_third_death_dead_letters() {
    let (company, model) = Company::staffed("openai-completions", json!({})).await;
    model.will([Act::Pause]);
    let mut stream = company.stream("survives").await;
    stream.read_to(Some("echo: ")).await.unwrap();
    company.kill_agent("main");
    assert_eq!(stream.read_to(None).await.unwrap(), "echo: survives");

    model.will([Act::Hang, Act::Hang, Act::Hang]);
    let poison = tokio::spawn(Answer::of(company.post(&Company::body("main", "poison"))));
    for calls in 3..6 {
        until("model calls", calls, async || model.seen().len()).await;
        company.kill_agent("main");
    }
    poison
        .await
        .unwrap()
        .assert_error(502, "AgentLost", "lost in mid-run");
    assert_eq!(company.say("next").await, "echo: next");
}

#[tokio::test]
async fn a_tool_dies_with_its_agent_and_the_rerun_is_told() {
    let (company, model) = Company::staffed("anthropic-messages", json!({})).await;
    model.will([Act::Call(
        "",
        vec![(
            "exec",
            json!({"command": "exec flock lock sh -c 'touch started; sleep 1000'"}),
        )],
    )]);
    let answer = tokio::spawn(Answer::of(company.post(&Company::body("main", "go"))));
    let workspace = company.volume("main").await.join("workspace");
    until("whether the tool runs", true, async || {
        workspace.join("started").exists()
    })
    .await;
    company.kill_agent("main");
    assert_has(
        answer.await.unwrap().text(),
        "may or may not have taken effect",
    );
    let lock = std::fs::File::open(workspace.join("lock")).unwrap();
    until("whether the tool is gone", true, async || {
        lock.try_lock().is_ok()
    })
    .await;
}

#[tokio::test]
async fn replicas_work_as_one_and_take_over_from_each_other() {
    let up = Instance::start(&["--empty"], &[]);
    let company = Company::on(&up).await;
    let model = company.staff("openai-completions", json!({})).await;
    let (mut second, url) = up.another_gateway();
    let at_second = |text: &str, stream: bool| {
        let mut body = Company::body("main", text);
        body["stream"] = json!(stream);
        company
            .http()
            .post(company.url("chat/completions").replace(&up.url, &url))
            .bearer_auth(up.admin_token())
            .json(&body)
    };
    // The agent dials the first replica, which is also the one that wakes it.
    model.will([Act::Pause]);
    let mut stream = Stream::of(at_second("across", true)).await;
    stream.read_to(Some("echo: ")).await.unwrap();

    // A replica that is told to stop finishes its run first.
    up.kill(GATEWAY, Signal::TERM);
    until("the log", true, async || {
        up.log("gateway").contains("draining")
    })
    .await;
    model.release();
    assert_eq!(stream.read_to(None).await.unwrap(), "echo: across");
    assert_eq!(
        Answer::of(at_second("again", false)).await.text(),
        "echo: again"
    );
    assert!(
        company
            .messages()
            .await
            .iter()
            .all(|message| message["runs"] == 1)
    );

    // A frozen one loses its leases and its agents to the other.
    up.kill(GATEWAY, Signal::STOP);
    second.await_line("publishing status");
    company
        .await_field("agents/main", "/status/runtime/connected", false)
        .await;
    let waiting = tokio::spawn(Answer::of(at_second("thawed", false)));
    company
        .await_field("agents/main", "/status/runtime/queued", 1)
        .await;
    up.kill(GATEWAY, Signal::CONT);
    assert_eq!(waiting.await.unwrap().text(), "echo: thawed");
    assert_eq!(model.seen().len(), 3);
    assert!(second.end(Signal::TERM).success());

    a_second_controller_waits_then_leads_and_rewrites_nothing(&company).await;
}

async fn a_second_controller_waits_then_leads_and_rewrites_nothing(company: &Company<'_>) {
    let up = company.up;
    let mut standby = up.another_controller();
    company
        .await_field("agents/main", "/status/phase", "active")
        .await;
    company
        .await_field("agents/main", "/status/runtime/queued", 0)
        .await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert!(!standby.printed().contains("leading"));

    let writes = company.writes_by("cadre-controller");
    up.kill(&["controller --identity=cadre-up"], Signal::STOP);
    // Awake agents answer with no controller.
    assert_eq!(company.say("meanwhile").await, "echo: meanwhile");
    standby.await_line("leading");
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(company.writes_by("cadre-controller"), writes);
    company
        .patch("agents/main", json!({"state": "paused"}))
        .await;
    company
        .await_field("pods/cadre-main-0", "", Value::Null)
        .await;

    up.kill(&["controller --identity=cadre-up"], Signal::CONT);
    until("whether the old leader stepped down", true, async || {
        up.log("controller")
            .contains("another replica took the Lease")
    })
    .await;
}
