//! What an agent may do in a run.

use axum::{
    Json, Router,
    extract::Path,
    http::StatusCode,
    response::{IntoResponse, Redirect},
    routing::{get, post},
};
use cadre_harness::{Act, Company, Model, assert_has, until};
use reqwest::Method;
use serde_json::{Value, json};

use super::{API, MIB};
use crate::{
    issues::api::Hands,
    runtime::serve,
    tools::{call, sh},
};

/// The results of the last step's tools.
fn results(model: &Model, count: usize) -> Vec<String> {
    let mut messages = model
        .seen()
        .into_iter()
        .rfind(|seen| seen.messages.len() > count)
        .unwrap()
        .messages;
    messages.split_off(messages.len() - count)
}

#[track_caller]
fn only_the_last_has(results: &[String], refusal: &str) {
    let (last, others) = results.split_last().unwrap();
    assert!(
        last.contains(refusal) && !others.iter().any(|result| result.contains("Error")),
        "{results:#?}"
    );
}

#[tokio::test]
async fn a_tool_is_refused_just_past_each_limit_and_not_at_it() {
    let hop = async |Path(left): Path<u8>| match left {
        0 => "there".into_response(),
        _ => Redirect::to(&format!("/{}", left - 1)).into_response(),
    };
    let page = async |Path(size): Path<usize>| {
        (
            [("content-type", "text/html")],
            format!("<!--{}-->end", " ".repeat(size - 10)),
        )
    };
    let url = serve(
        Router::new()
            .route("/{left}", get(hop))
            .route("/page/{size}", get(page)),
    )
    .await;
    let (company, model) = Company::staffed(
        API,
        json!({"tools": {"web": {"allowedHosts": ["127.0.0.1"]}}}),
    )
    .await;
    sh(
        &company,
        &model,
        &format!(
            "for n in {} {}; do yes | head -c $n > $n; done",
            16 * MIB,
            16 * MIB + 1
        ),
    )
    .await;
    let both = |limit: usize, arguments: &dyn Fn(usize) -> Value| {
        vec![arguments(limit), arguments(limit + 1)]
    };
    for (tool, calls, refusal) in [
        (
            "read",
            both(
                16 * MIB,
                &|size| json!({"path": size.to_string(), "limit": 1}),
            ),
            "larger than 16 MiB",
        ),
        (
            "message",
            both(64 << 10, &|size| json!({"message": "a".repeat(size)})),
            "64 KiB",
        ),
        (
            "web_fetch",
            both(5, &|count| json!({"url": format!("{url}/{count}")})),
            "more than 5 times",
        ),
        (
            "exec",
            vec![json!({"command": "sleep 1000", "background": true}); 17],
            "16 commands",
        ),
    ] {
        let count = calls.len();
        model.will([
            Act::Call("", calls.into_iter().map(|call| (tool, call)).collect()),
            Act::Say("Done."),
        ]);
        company.say("/new go").await;
        only_the_last_has(&results(&model, count), refusal);
    }
    for (size, end) in [(2 * MIB, "end"), (2 * MIB + 1, "en")] {
        let read = call(
            &company,
            &model,
            "web_fetch",
            json!({"url": format!("{url}/page/{size}")}),
        )
        .await;
        assert!(read.ends_with(end), "{read}");
    }

    let text = "a".repeat(MIB + 1).leak();
    model.will([Act::Say(&text[1..]), Act::Say(text)]);
    assert_eq!(company.say("/new go").await.len(), MIB);
    company
        .ask("main", "/new go")
        .await
        .assert_error(502, "ReplyTooLong", "1 MiB");

    let job = || json!({"action": "add", "text": "Walk", "cron": "0 0 29 2 *"});
    model.will([Act::Call("", vec![("cron", job()); 20]), Act::Say("Done.")]);
    company.say("/new go").await;
    until("the Routines that were seen", 20, async || {
        settled(&company, "routines").await
    })
    .await;
    assert_has(call(&company, &model, "cron", job()).await, "20 jobs");

    model.improvise(|seen| {
        if seen.messages == ["user: Wait"] {
            Act::Hang
        } else {
            Act::Say("Done.")
        }
    });
    model.will([Act::Call(
        "",
        vec![("sessions_spawn", json!({"task": "Wait"})); 6],
    )]);
    company
        .patch("agents/main", json!({"maxConcurrent": 8}))
        .await;
    company.say("/new go").await;
    only_the_last_has(&results(&model, 6), "5 sub-agents");
}

/// How many the controller has seen, and so in practice the gateway too.
async fn settled(company: &Company<'_>, plural: &str) -> usize {
    company.get(plural).await["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|item| item["status"].is_object())
        .count()
}

#[tokio::test]
async fn a_run_is_refused_just_past_its_calls_hops_and_requests() {
    let (company, model) = Company::staffed(API, json!({"role": "ceo"})).await;
    let database = sqlx::PgPool::connect(&company.up.database_uri("postgres"))
        .await
        .unwrap();
    let gate = company.volume("main").await.join("workspace/go");
    // The run waits in a command while `statement` makes it older than it is.
    let aged = async |statement: &str, steps: Vec<Act>| {
        let before = model.seen().len();
        let wait = json!({"command": "until rm go; do sleep 0.1; done"});
        model.will(
            [Act::Call("", vec![("exec", wait)])]
                .into_iter()
                .chain(steps),
        );
        let age = async {
            until("whether the run has begun", true, async || {
                model.seen().len() > before
            })
            .await;
            let live = "with live as (select r.* from runs r join tenants t on t.id = r.tenant
                        where t.namespace = $1 and agent = 'main' and ended_at is null)";
            let query = sqlx::query(sqlx::AssertSqlSafe(format!("{live} {statement}")));
            query.bind(&company.name).execute(&database).await.unwrap();
            std::fs::write(&gate, "").unwrap();
        };
        tokio::join!(company.ask("main", "/new go"), age).0
    };
    let calls = "insert into calls (id, tenant, agent, run, provider, model, scopes, lease, lease_fence, deadline, state, input_tokens, output_tokens)
                 select gen_random_uuid(), tenant, agent, id, '', '', '{}', '', 0, now(), 'failed', 0, 0 from live, generate_series(1, 998)";
    let answer = aged(
        calls,
        vec![Act::Call("", vec![("session_status", json!({}))])],
    )
    .await;
    answer.assert_error(502, "StepLimit", "1000 model calls");
    assert_eq!(model.seen().len(), 2);

    for (hops, is_refused) in [(9, false), (10, true)] {
        let statement = format!(
            "update inbox set body = jsonb_set(body::jsonb, '{{hops}}', '{hops}') from live where inbox.id = live.message"
        );
        aged(
            &statement,
            vec![Act::Call(
                "",
                vec![("sessions_spawn", json!({"task": "Count"}))],
            )],
        )
        .await
        .text();
        let result = model
            .seen()
            .into_iter()
            .filter_map(|mut seen| seen.messages.pop())
            .rfind(|last| last.starts_with("tool: "))
            .unwrap();
        assert_eq!(
            result.contains("10 messages between agents"),
            is_refused,
            "{result}"
        );
        let is_open =
            |message: &Value| message["state"] != "answered" && message["state"] != "failed";
        until(
            "the messages",
            3 + usize::from(is_refused) + 1,
            async || {
                company
                    .messages()
                    .await
                    .iter()
                    .filter(|one| !is_open(one))
                    .count()
            },
        )
        .await;
    }

    let (company, model) = Company::staffed(API, json!({"role": "ceo"})).await;
    let hands = Hands::of(&company, &model, "main", 1).await;
    let request = json!({"type": "request_board_approval", "payload": {"summary": "May I?"}});
    let ask = async || {
        hands
            .call(0, Method::POST, "companies/~/approvals", request.clone())
            .await
            .status
    };
    for _ in 0..20 {
        assert_eq!(ask().await, 201);
    }
    until("the Approvals that were seen", 20, async || {
        settled(&company, "approvals").await
    })
    .await;
    assert_eq!(ask().await, 429);

    let tell = json!({"type": "process", "command": ["sh", "-c", "echo $PAPERCLIP_API_KEY > new && mv new key && sleep 1000"]});
    company
        .put(&[("Agent", "teller", json!({"adapter": tell}))])
        .await;
    company
        .await_condition("agents/teller", "Ready", "True Reconciled")
        .await;
    tokio::spawn(company.post(&Company::body("teller", "Wait")).send());
    let key = company.volume("teller").await.join("workspace/key");
    until("whether the run has begun", true, async || key.exists()).await;
    for (size, status) in [(24 * MIB, 400), (24 * MIB + 1, 413)] {
        let ask = company
            .http()
            .post(format!("{}{}", company.up.url, cadre_protocol::ASK_PATH));
        let ask = ask
            .bearer_auth(std::fs::read_to_string(&key).unwrap().trim())
            .body("a".repeat(size));
        assert_eq!(ask.send().await.unwrap().status(), status);
    }
}

#[tokio::test]
async fn a_model_gets_a_hundred_tools_of_mcp_servers() {
    let answer = async |Json(request): Json<Value>| {
        let tool =
            |number| json!({"name": format!("t{number}"), "inputSchema": {"type": "object"}});
        let result = match request["method"].as_str().unwrap() {
            "initialize" => {
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "many", "version": "1"}})
            }
            "tools/list" => json!({"tools": Vec::from_iter((1..=101).map(tool))}),
            _ => return StatusCode::ACCEPTED.into_response(),
        };
        Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).into_response()
    };
    let url = serve(Router::new().route("/", post(answer))).await;
    let (company, model) =
        Company::staffed(API, json!({"mcpServers": [{"name": "many", "url": url}]})).await;
    company.say("hi").await;
    assert_eq!(
        model
            .last()
            .tools
            .iter()
            .filter(|name| name.starts_with("many__"))
            .count(),
        100
    );
}
