//! The tool loop, and what confines it under `cadre up`.

use std::ops::Deref;

use serde_json::{Value, json};

use crate::chat::APIS;
use cadre_harness::{Act, Company, Model, Site, assert_has};

/// Has the model call one tool, and returns its result.
pub(crate) async fn call(
    company: &Company<'_, impl Deref<Target = Site>>,
    model: &Model,
    tool: &'static str,
    arguments: Value,
) -> String {
    model.will([Act::Call("", vec![(tool, arguments)]), Act::Say("Done.")]);
    company.say("/new go").await;
    model
        .last()
        .messages
        .pop()
        .unwrap()
        .strip_prefix("tool: ")
        .unwrap()
        .into()
}

pub(crate) async fn sh(
    company: &Company<'_, impl Deref<Target = Site>>,
    model: &Model,
    command: &str,
) -> String {
    call(company, model, "exec", json!({"command": command})).await
}

#[tokio::test]
async fn the_four_tools_work_together_over_every_protocol() {
    for api in APIS {
        let (company, model) = Company::staffed(api, json!({})).await;
        let edits = json!([{"oldText": "wrold", "newText": "wörld"}]);
        model.will([
            Act::Call(
                "Writing.",
                vec![
                    (
                        "write",
                        json!({"path": "a/b.txt", "content": "hello wrold\n"}),
                    ),
                    ("edit", json!({"path": "a/b.txt", "edits": edits})),
                ],
            ),
            Act::Call(
                "",
                vec![
                    ("read", json!({"path": "a/b.txt"})),
                    (
                        "exec",
                        json!({"command": "wc -c <b.txt; echo oops >&2; exit 3", "workdir": "a"}),
                    ),
                ],
            ),
            Act::Say("All done."),
        ]);
        assert_eq!(
            company.stream("go").await.read_to(None).await.unwrap(),
            "Writing.\n\nAll done."
        );
        assert_eq!(model.last().tools[..4], ["read", "write", "edit", "exec"]);
        assert_eq!(
            model.last().messages[8..],
            [
                "tool: hello wörld\n",
                "tool: Error: the command ended with exit status: 3\n13\noops\n"
            ]
        );

        let transcript = std::fs::read_dir(company.volume("main").await.join("sessions"))
            .unwrap()
            .next()
            .unwrap()
            .unwrap();
        let lines: Vec<Value> = std::fs::read_to_string(transcript.path())
            .unwrap()
            .lines()
            .map(|line| line.parse().unwrap())
            .collect();
        let roles: Vec<_> = lines[1..]
            .iter()
            .map(|line| line["message"]["role"].as_str().unwrap())
            .collect();
        assert_eq!(
            roles,
            [
                "user",
                "assistant",
                "toolResult",
                "toolResult",
                "assistant",
                "toolResult",
                "toolResult",
                "assistant"
            ]
        );
        assert!(
            lines[0]["type"] == "session"
                && lines[1..]
                    .windows(2)
                    .all(|pair| pair[1]["parentId"] == pair[0]["id"])
        );
    }
}

#[tokio::test]
async fn a_call_that_is_denied_or_malformed_does_not_run() {
    for api in APIS {
        let (company, model) = Company::staffed(
            api,
            json!({"instructions": "Mine.", "tools": {"deny": ["exec"]}}),
        )
        .await;
        assert_has(
            sh(&company, &model, "touch ran").await,
            "no tool named exec",
        );
        assert_has(
            call(&company, &model, "write", json!({"path": "ran"})).await,
            "missing field `content`",
        );
        assert_has(
            call(
                &company,
                &model,
                "write",
                json!({"path": "AGENTS.md", "content": ""}),
            )
            .await,
            "read-only",
        );
        assert_has(
            call(&company, &model, "read", json!({"path": "../placed.json"})).await,
            "outside the workspace",
        );
        assert!(!company.volume("main").await.join("workspace/ran").exists());

        company
            .patch("agents/main", json!({"tools": {"profile": "minimal"}}))
            .await;
        assert_eq!(company.say("without tools").await, "echo: without tools");
    }
}

#[tokio::test]
async fn a_command_is_bounded_in_time_and_output_and_a_run_in_steps() {
    let (company, model) = Company::staffed("openai-completions", json!({})).await;
    let endless = call(
        &company,
        &model,
        "exec",
        json!({"command": "echo first; yes", "timeoutSeconds": 1}),
    )
    .await;
    assert!(
        endless.starts_with("Error: the command was killed after 1 seconds\nfirst\n")
            && endless.len() < 51_000
    );
    assert_eq!(
        sh(&company, &model, "sleep 1000 & echo started").await,
        "started\n"
    );
    assert_eq!(
        sh(&company, &model, "cat; mkfifo pipe").await,
        "[The command succeeded, and printed nothing.]"
    );
    assert_has(
        call(&company, &model, "read", json!({"path": "pipe"})).await,
        "not a file",
    );

    model.will((0..100).map(|step| {
        Act::Call(
            "",
            vec![("read", json!({"path": format!("absent-{step}")}))],
        )
    }));
    company
        .ask("main", "/new loop")
        .await
        .assert_error(502, "StepLimit", "100 steps");
    assert_eq!(company.say("go on").await, "echo: go on");
}

#[tokio::test]
async fn a_shell_is_kept_to_its_workspace() {
    let (company, model) = Company::staffed("openai-completions", json!({})).await;
    let notice = company.up.process.lock().printed();
    let peek = sh(
        &company,
        &model,
        &format!("cat '{}/kubeconfig'", company.up.dir.display()),
    )
    .await;
    if notice.contains("no Landlock") {
        // The notice must be true, then.
        return assert_has(peek, "token");
    }
    assert_has(peek, "Permission denied");
    for command in ["ls ../sessions", "touch ../x", "cat \"$CADRE_TOKEN_FILE\""] {
        assert_has(sh(&company, &model, command).await, "Permission denied");
    }
    assert_eq!(
        sh(
            &company,
            &model,
            "touch x ~/x \"$(mktemp)\" && grep -c 'CapEff:.0*$' /proc/self/status"
        )
        .await,
        "1\n"
    );
    sh(
        &company,
        &model,
        &format!("ln -s '{}/kubeconfig' SOUL.md", company.up.dir.display()),
    )
    .await;
    company.say("Is it in the prompt?").await;
    assert!(!model.last().system.contains("token"));

    let dial = format!(
        "bash -c ': </dev/tcp/{}' && echo reached",
        model.url.split('/').nth(2).unwrap().replace(':', "/")
    );
    assert_eq!(sh(&company, &model, &dial).await, "reached\n");
    company
        .patch("agents/main", json!({"egress": "none"}))
        .await;
    let refused = sh(&company, &model, &dial).await;
    assert!(
        refused.contains("Permission denied") || notice.contains("not every socket"),
        "{refused}"
    );
}
