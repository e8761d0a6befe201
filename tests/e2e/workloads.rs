//! An agent's objects, and its sleeping and waking.

use serde_json::{Value, json};

use cadre_harness::{Act, Company, assert_has, until};

use crate::tools::sh;

#[tokio::test]
async fn an_idle_agent_has_no_pod_and_wakes_with_its_history() {
    let (company, model) =
        Company::staffed("openai-completions", json!({"sleepAfter": "1s"})).await;
    company
        .await_field("statefulsets/cadre-main", "/spec/replicas", 0)
        .await;
    company.say("one").await;
    company
        .await_field("pods/cadre-main-0", "", Value::Null)
        .await;
    company
        .await_field("agents/main", "/status/phase", "idle")
        .await;
    company.say("two").await;
    assert_eq!(
        model.last().messages,
        ["user: one", "assistant: echo: one", "user: two"]
    );
    assert_eq!(model.seen().len(), 2);
}

#[tokio::test]
async fn messages_that_race_the_scale_down_are_each_run_once() {
    let (company, model) =
        Company::staffed("openai-completions", json!({"sleepAfter": "0s"})).await;
    for step in 0..12 {
        assert_eq!(
            company.say(&step.to_string()).await,
            format!("echo: {step}")
        );
        // The publisher looks 400 ms after a run.
        tokio::time::sleep(std::time::Duration::from_millis(340 + 15 * step)).await;
    }
    assert_eq!(model.seen().len(), 12);
}

#[tokio::test]
async fn an_agent_that_never_sleeps_is_up_unasked_and_edits_do_not_restart_it() {
    let (company, model) =
        Company::staffed("openai-completions", json!({"sleepAfter": "never"})).await;
    company
        .await_field("agents/main", "/status/phase", "active")
        .await;
    let pod = company.get("pods/cadre-main-0").await["metadata"]["uid"].clone();
    model.will([Act::Pause]);
    let mut stream = company.stream("slow").await;
    stream.read_to(Some("echo: ")).await.unwrap();
    company
        .patch(
            "agents/main",
            json!({"instructions": "Speak French.", "model": "fake/large"}),
        )
        .await;
    model.release();
    assert_eq!(stream.read_to(None).await.unwrap(), "echo: slow");

    company.say("next").await;
    assert_has(model.last().system, "Speak French.");
    assert_eq!(
        model
            .seen()
            .iter()
            .map(|seen| seen.body["model"].clone())
            .collect::<Vec<_>>(),
        ["small", "large"]
    );
    assert_eq!(
        company.get("pods/cadre-main-0").await["metadata"]["uid"],
        pod
    );
}

#[tokio::test]
async fn drift_is_repaired_and_company_defaults_reach_the_workload() {
    let (company, _model) = Company::staffed("openai-completions", json!({})).await;
    let to_the_world = "/spec/egress/2/to/0/ipBlock/cidr";
    company
        .await_field("networkpolicies/cadre-main", to_the_world, "0.0.0.0/0")
        .await;
    company
        .kubectl(&["set", "image", "statefulset/cadre-main", "agent=other"])
        .await
        .unwrap();
    company
        .kubectl(&["delete", "serviceaccount/cadre-main"])
        .await
        .unwrap();
    company
        .await_field(
            "statefulsets/cadre-main",
            "/spec/template/spec/containers/0/image",
            "cadre",
        )
        .await;
    company
        .await_field(
            "serviceaccounts/cadre-main",
            "/automountServiceAccountToken",
            false,
        )
        .await;

    company
        .patch(
            "companies/default",
            json!({"agentDefaults": {"egress": "none"}}),
        )
        .await;
    company
        .await_field("networkpolicies/cadre-main", to_the_world, Value::Null)
        .await;
    let open = r#"[{"op": "add", "path": "/spec/egress/-", "value": {}}]"#;
    company
        .kubectl(&[
            "patch",
            "networkpolicy/cadre-main",
            "--type=json",
            "-p",
            open,
        ])
        .await
        .unwrap();
    company
        .await_field("networkpolicies/cadre-main", "/spec/egress/3", Value::Null)
        .await;

    let added = r#"{"spec": {"template": {"spec": {"nodeName": "n", "tolerations": [{"operator": "Exists"}]}}}}"#;
    company
        .kubectl(&["patch", "statefulset/cadre-main", "-p", added])
        .await
        .unwrap();
    for field in ["nodeName", "tolerations"] {
        let pointer = format!("/spec/template/spec/{field}");
        company
            .await_field("statefulsets/cadre-main", &pointer, Value::Null)
            .await;
    }
}

#[tokio::test]
async fn a_volume_outlives_its_agent_unless_told_otherwise() {
    let (company, model) = Company::staffed("openai-completions", json!({})).await;
    company.say("one").await;
    let volume = company.volume("main").await;
    company.kubectl(&["delete", "agent/main"]).await.unwrap();
    for object in [
        "statefulsets/cadre-main",
        "pods/cadre-main-0",
        "serviceaccounts/cadre-main",
        "networkpolicies/cadre-main",
    ] {
        company.await_field(object, "", Value::Null).await;
    }

    company
        .put(&[("Agent", "main", json!({"storage": {"retain": false}}))])
        .await;
    company
        .await_condition("agents/main", "Ready", "True Reconciled")
        .await;
    company.say("two").await;
    assert_eq!(model.last().messages.len(), 3);
    company.kubectl(&["delete", "agent/main"]).await.unwrap();
    company
        .await_field("persistentvolumeclaims/cadre-main", "", Value::Null)
        .await;
    until("whether the volume exists", false, async || volume.exists()).await;
}

#[tokio::test]
async fn a_renamed_agent_keeps_its_files_and_its_budget_and_a_lost_volume_is_told() {
    let (company, model) =
        Company::staffed("openai-completions", json!({"sleepAfter": "1s"})).await;
    company
        .put(&[(
            "Budget",
            "own",
            json!({"scope": {"agent": "main"}, "limitTokens": 10_000_000}),
        )])
        .await;
    sh(&company, &model, "echo kept >file").await;
    let file = company.volume("main").await.join("workspace/file");
    company
        .put(&[(
            "Agent",
            "ada",
            json!({"formerName": "main", "sleepAfter": "1s"}),
        )])
        .await;
    company
        .await_condition("agents/ada", "Ready", "False FormerNameInUse")
        .await;
    company.kubectl(&["delete", "agent/main"]).await.unwrap();
    company
        .await_condition("agents/ada", "Ready", "True Reconciled")
        .await;
    company
        .await_condition("agents/ada", "Budgeted", "True Covered")
        .await;
    model.will([Act::Call(
        "",
        vec![("exec", json!({"command": "cat file"}))],
    )]);
    company.ask("ada", "go").await.text();
    assert_has(model.last().messages.concat(), "kept");
    company
        .patch("budgets/own", json!({"limitTokens": 1}))
        .await;
    company
        .await_condition("agents/ada", "Paused", "True BudgetExhausted")
        .await;

    assert!(file.exists());
    company
        .put(&[("Agent", "bob", json!({"formerName": "ada"}))])
        .await;
    company.kubectl(&["delete", "agent/ada"]).await.unwrap();
    assert_has(
        company
            .await_condition("agents/bob", "Ready", "False RenamedBefore")
            .await,
        "cadre-main",
    );
    company
        .patch("agents/bob", json!({"formerName": "main"}))
        .await;
    company
        .await_condition("agents/bob", "Ready", "True Reconciled")
        .await;
    // The claim is made again at once, and kubectl might wait for that one to go.
    company
        .kubectl(&["delete", "pvc/cadre-main", "--wait=false"])
        .await
        .unwrap();
    company.await_event("bob", "VolumeReplaced").await;
}

#[tokio::test]
async fn an_object_of_someone_else_is_not_taken_over() {
    let company = Company::new().await;
    company
        .kubectl(&["create", "serviceaccount", "cadre-taken"])
        .await
        .unwrap();
    company
        .put(&[
            ("Agent", "taken", json!({"sleepAfter": "never"})),
            ("Agent", "fine", json!({})),
        ])
        .await;
    assert_has(
        company
            .await_condition("agents/taken", "Ready", "False WorkloadConflict")
            .await,
        "ServiceAccount cadre-taken",
    );
    company
        .await_condition("agents/fine", "Ready", "True Reconciled")
        .await;
    assert_eq!(company.get("statefulsets/cadre-taken").await, Value::Null);
    company
        .kubectl(&["delete", "serviceaccount", "cadre-taken"])
        .await
        .unwrap();
    company
        .await_field("agents/taken", "/status/phase", "active")
        .await;
}

#[tokio::test]
async fn a_pod_gets_only_secrets_that_are_labelled_for_agents_and_are_no_credential() {
    let env = json!([{"name": "PLAIN", "value": "$$ $(HOME)"}, {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "tools", "key": "t"}}}]);
    let (company, model) =
        Company::staffed("openai-completions", json!({"pod": {"env": env}})).await;
    company
        .await_condition("agents/main", "Ready", "False SecretNotFound")
        .await;
    company
        .kubectl(&[
            "create",
            "secret",
            "generic",
            "tools",
            "--from-literal=t=for-tools",
        ])
        .await
        .unwrap();
    company
        .await_condition("agents/main", "Ready", "False SecretNotAgentVisible")
        .await;
    company.ask("main", "hi").await.assert_error(
        409,
        "AgentInvalid",
        "cadre.dev/agent-visible=true",
    );

    company
        .kubectl(&["label", "secret", "tools", "cadre.dev/agent-visible=true"])
        .await
        .unwrap();
    company
        .await_condition("agents/main", "Ready", "True Reconciled")
        .await;
    assert_eq!(
        sh(&company, &model, r#"echo "$PLAIN $TOKEN""#).await,
        "$$ $(HOME) for-tools\n"
    );

    company
        .kubectl(&["label", "secret", "tools", "cadre.dev/credential=true"])
        .await
        .unwrap();
    company
        .await_condition("agents/main", "Ready", "False SecretIsCredential")
        .await;
    company
        .await_field("pods/cadre-main-0", "", Value::Null)
        .await;
    assert!(
        !company
            .get("statefulsets/cadre-main")
            .await
            .to_string()
            .contains("secretKeyRef")
    );
}

#[tokio::test]
async fn a_failing_setup_command_holds_the_message_until_it_is_mended() {
    let (company, model) = Company::staffed(
        "openai-completions",
        json!({"sandbox": {"setupCommand": "exit 3"}}),
    )
    .await;
    company.ask("main", "held").await.assert_error(
        409,
        "AgentInvalid",
        "sandbox.setupCommand fails",
    );
    company
        .await_condition("agents/main", "Ready", "False SetupFailed")
        .await;
    let install =
        "mkdir -p ~/.local/bin; echo 'echo ready' >~/.local/bin/tool; chmod +x ~/.local/bin/tool";
    company
        .patch("agents/main", json!({"sandbox": {"setupCommand": install}}))
        .await;
    assert_eq!(
        company
            .outcome(company.messages().await[0]["id"].as_str().unwrap())
            .await
            .text(),
        "echo: held"
    );
    company
        .await_condition("agents/main", "Ready", "True Reconciled")
        .await;
    assert_eq!(sh(&company, &model, "tool").await, "ready\n");
}
