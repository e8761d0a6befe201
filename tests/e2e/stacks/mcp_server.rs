//! A person's own assistant works with a company over MCP.

use cadre_harness::{Act, Answer, Company, KEY, Model, assert_has, http, programs, run, scratch};
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tokio::process::Command;

use super::{example, python};
use crate::console::token_of;

const API: &str = "anthropic-messages";

fn url(company: &Company<'_>) -> String {
    format!("{}/companies/{}/mcp", company.up.url, company.name)
}

async fn assistants_token(company: &Company<'_>) -> String {
    company.apply(&example("assistant.yaml")).await;
    company
        .kubectl(&["create", "token", "assistant"])
        .await
        .unwrap()
}

#[tokio::test]
async fn the_official_sdk_files_and_follows_an_issue_in_both_revisions() {
    let (company, model) = Company::staffed(API, json!({"role": "ceo"})).await;
    let token = assistants_token(&company).await;
    for (mode, revision) in [("auto", "2026-07-28"), ("legacy", "2025-11-25")] {
        let calls = [
            (
                "write",
                json!({"path": "shed.txt", "content": "It is blue."}),
            ),
            ("deliver", json!({"path": "shed.txt"})),
            (
                "issue_update",
                json!({"status": "done", "comment": "Painted."}),
            ),
        ];
        let mut script = vec![Act::Call(
            "",
            vec![("ask_board", json!({"question": "Which colour?"}))],
        )];
        script.extend(calls.map(|call| Act::Call("", vec![call])));
        let mut script = script.into_iter();
        model.improvise(move |seen| {
            let last = seen.messages.last().unwrap();
            match script.len() {
                _ if last == "user: héllo" => Act::Echo,
                3 if last.starts_with("tool: ") => Act::Say("Asked."),
                _ => script.next().unwrap_or(Act::Say("Done.")),
            }
        });
        assert_eq!(
            python("mcp_client.py", &[&url(&company), &token, mode]).await,
            revision
        );
    }
}

#[tokio::test]
async fn claude_code_files_an_issue_as_its_person() {
    let (company, _model) = Company::staffed(API, json!({"role": "ceo"})).await;
    let token = assistants_token(&company).await;
    let own_model = Model::start().await;
    let filed = json!({"title": "Paint the shed", "assignee": "main"});
    own_model.will([
        Act::Call("", vec![("mcp__cadre__create_issue", filed)]),
        Act::Say("Filed."),
    ]);
    let home = scratch("assistant");
    let program = programs::node_packages().await.join("bin/claude");
    let claude = async |arguments: &[&str]| {
        let mut command = Command::new(&program);
        command
            .args(arguments)
            .current_dir(&home)
            .env_clear()
            .env("HOME", &home)
            .env("CLAUDE_CODE_TMPDIR", &home);
        command.envs([
            ("ANTHROPIC_BASE_URL", own_model.url.trim_end_matches("/v1")),
            ("ANTHROPIC_API_KEY", KEY),
            ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", "4000"),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", "1"),
        ]);
        run(&mut command, "").await.unwrap()
    };
    let header = format!("Authorization: Bearer {token}");
    claude(&[
        "mcp",
        "add",
        "--transport",
        "http",
        "cadre",
        &url(&company),
        "--header",
        &header,
    ])
    .await;
    let printed = claude(&[
        "--print",
        "File it",
        "--model=claude-sonnet-4-6",
        "--allowedTools=mcp__cadre",
    ])
    .await;
    assert_eq!(printed, "Filed.");
    assert_has(own_model.last().messages.last().unwrap(), "paint-the-shed");
    let issues = company.get("issues").await;
    assert_eq!(issues["items"][0]["spec"]["title"], "Paint the shed");
}

#[tokio::test]
async fn an_assistant_has_its_persons_rights_cannot_approve_and_gets_the_protocols_errors() {
    let (company, model) = Company::staffed(API, json!({"role": "ceo"})).await;
    let post = |token: &str| -> RequestBuilder {
        let request = http().post(url(&company)).bearer_auth(token);
        request
            .header("accept", "application/json, text/event-stream")
            .header("content-type", "application/json")
    };
    let call = async |token: &str, tool: &str, arguments: Value| {
        let params = json!({"name": tool, "arguments": arguments});
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        Answer::of(post(token).json(&body)).await.body
    };
    let reader = token_of(&company, "reader", "list", &["issues"]).await;
    assert_eq!(
        call(&reader, "list_issues", json!({})).await["result"]["structuredContent"]["total"],
        0
    );
    for (tool, arguments) in [
        ("create_issue", json!({"title": "a", "assignee": "main"})),
        ("comment_on_issue", json!({"issue": "a", "body": "a"})),
        ("ask_agent", json!({"agent": "main", "message": "a"})),
        ("list_agents", json!({})),
    ] {
        let result = call(&reader, tool, arguments).await["result"].take();
        assert_eq!(result["isError"], true, "{tool}");
        assert_has(&result, "reader may not");
    }

    let admin = company.up.admin_token();
    company
        .put(&[(
            "Approval",
            "raise",
            json!({"type": "request_board_approval", "rationale": "More"}),
        )])
        .await;
    let order = json!({"agent": "main", "message": "/approve raise", "conversation": "a"});
    assert_has(
        call(&admin, "ask_agent", order).await,
        "works only on a chat platform",
    );
    assert_eq!(
        call(&admin, "approve", json!({})).await["error"]["code"],
        -32602
    );
    assert_eq!(
        company.get("approvals/raise").await["spec"]["decision"],
        Value::Null
    );

    for (tool, arguments, words) in [
        (
            "create_issue",
            json!({"title": "a", "assignee": "main", "status": "done"}),
            "unknown field",
        ),
        ("get_issue", json!({"issue": "a\0"}), "no such issue"),
        ("read_file", json!({"id": "\0"}), "no such"),
        ("get_reply", json!({"messageId": "1"}), "no such message"),
        (
            "ask_agent",
            json!({"agent": "nobody", "message": "a"}),
            "nobody",
        ),
    ] {
        assert_has(
            &call(&admin, tool, arguments).await["result"]["content"],
            words,
        );
    }
    for (request, status, code) in [
        (post("wrong").body("{}"), 401, -32600),
        (
            post(&admin)
                .header("origin", "https://site.example")
                .body("{}"),
            403,
            -32600,
        ),
        (post(&admin).body("a".repeat(2 << 20)), 413, -32600),
        (post(&admin).body("{"), 400, -32700),
        (http().get(url(&company)).bearer_auth(&admin), 405, -32600),
    ] {
        let answer = Answer::of(request).await;
        assert_eq!(
            (answer.status, &answer.body["error"]["code"]),
            (status, &json!(code))
        );
    }
    assert!(model.seen().is_empty());
}
