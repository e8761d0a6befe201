//! Sandboxed sessions, and commands in the background.

use std::ops::Deref;

use cadre_harness::{Company, Model, Site, assert_has};
use serde_json::{Value, json};

use super::API;
use crate::tools::{call, sh};

/// Each call of `sh` is a new session.
pub(crate) async fn confines(company: &Company<'_, impl Deref<Target = Site>>, model: &Model) {
    let sh = async |command: &str| sh(company, model, command).await;
    let set = async |sandbox: Value| {
        company
            .patch("agents/main", json!({"sandbox": sandbox}))
            .await
    };
    let workspace = sh("echo hello > note; printf %s \"$PWD\"").await;
    let read = format!("cat '{workspace}/note'");
    let write = format!("touch '{workspace}/new'");
    let dial = "curl -sS $CADRE_GATEWAY/healthz >/dev/null && echo reached";

    set(json!({"mode": "non-main"})).await;
    for command in [
        &read,
        &format!("ls '{workspace}/../sessions'"),
        "cat \"$CADRE_TOKEN_FILE\"",
    ] {
        assert_has(sh(command).await, "Permission denied");
    }
    assert_has(sh(dial).await, "Error");
    assert_has(
        call(
            company,
            model,
            "read",
            json!({"path": format!("{workspace}/note")}),
        )
        .await,
        "outside",
    );
    assert!(!model.last().tools.contains(&"cron".into()));
    call(
        company,
        model,
        "write",
        json!({"path": "kept", "content": "x"}),
    )
    .await;
    assert_eq!(sh("touch ~/a \"$(mktemp)\" && ls").await, "kept\n");

    set(json!({"mode": "all", "scope": "session", "workspaceAccess": "ro", "network": true})).await;
    assert_eq!(
        sh(&format!("ls; touch mine; {read}; {dial}")).await,
        "hello\nreached\n"
    );
    assert_eq!(
        sh("ls").await,
        "[The command succeeded, and printed nothing.]"
    );
    assert_has(sh(&write).await, "Permission denied");

    let elevated = async || {
        call(
            company,
            model,
            "exec",
            json!({"command": write, "elevated": true}),
        )
        .await
    };
    assert_has(elevated().await, "allowFrom");
    assert_has(company.ask("main", "/elevated on").await.body, "allowFrom");
    let me = company
        .say("/whoami")
        .await
        .split([' ', ','])
        .nth(2)
        .unwrap()
        .to_owned();
    company
        .patch(
            "agents/main",
            json!({"tools": {"elevated": {"enabled": true, "allowFrom": [me]}}}),
        )
        .await;
    assert_eq!(
        elevated().await,
        "[The command succeeded, and printed nothing.]"
    );

    set(json!({"workspaceAccess": "rw"})).await;
    assert_eq!(sh("rm new && cat note").await, "hello\n");
}

#[tokio::test]
async fn a_sandbox_sees_what_its_settings_give_it() {
    let (company, model) = Company::staffed(API, json!({})).await;
    company.install_curl("main").await;
    confines(&company, &model).await;
}

#[tokio::test]
async fn a_command_in_the_background_is_its_sessions_to_feed_read_and_kill() {
    let (company, model) =
        Company::staffed(API, json!({"tools": {"exec": {"applyPatch": true}}})).await;
    let patch = "*** Begin Patch\n*** Add File: greet\n+read name; echo $WORD $name; sleep 900\n*** End Patch";
    assert_eq!(
        call(&company, &model, "apply_patch", json!({"input": patch})).await,
        "Changed: greet."
    );
    let started = call(
        &company,
        &model,
        "exec",
        json!({"command": "sh greet", "env": {"WORD": "hello"}, "yieldMs": 50}),
    )
    .await;
    let id = started.trim_end_matches(".]").rsplit(' ').next().unwrap();
    let act = async |action: &str| {
        let call = (
            "process",
            json!({"action": action, "sessionId": id, "data": "sam\n"}),
        );
        model.will([cadre_harness::Act::Call("", vec![call])]);
        company
            .say("go on")
            .await
            .trim_start_matches("echo: ")
            .to_owned()
    };
    assert_eq!(act("list").await, format!("{id} [running] sh greet\n"));
    act("write").await;
    cadre_harness::until("its log", "hello sam\n[running]", async || act("log").await).await;
    act("kill").await;
    cadre_harness::until("its state", "[the command was killed]", async || {
        act("poll").await
    })
    .await;
    assert_has(
        call(
            &company,
            &model,
            "process",
            json!({"action": "log", "sessionId": id}),
        )
        .await,
        "no such command",
    );
}
