//! The org tree, pauses and termination, as conditions and as enforced.

use serde_json::{Value, json};

use cadre_harness::{Act, Company, assert_has, until};

fn under(manager: &str) -> Value {
    json!({"role": "staff", "reportsTo": manager})
}

async fn events(company: &Company<'_>, agent: &str) -> Vec<String> {
    let events = company.get("events").await;
    let own = events["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["involvedObject"]["name"] == agent);
    let mut events: Vec<_> = own
        .map(|event| format!("{} {}", event["type"], event["reason"]).replace('"', ""))
        .collect();
    events.sort();
    events
}

#[tokio::test]
async fn a_cycle_marks_its_members_and_those_below_stops_only_them_and_heals() {
    let (company, _model) = Company::staffed("openai-completions", json!({"role": "ceo"})).await;
    company
        .put(&[
            ("Agent", "a", under("main")),
            ("Agent", "b", under("a")),
            ("Agent", "below", under("b")),
            ("Agent", "aside", under("main")),
        ])
        .await;
    company
        .await_field(
            "agents/below",
            "/status/chainOfCommand",
            json!(["b", "a", "main"]),
        )
        .await;
    assert_eq!(company.ask("below", "1").await.text(), "echo: 1");

    company.patch("agents/a", json!({"reportsTo": "b"})).await;
    assert_has(
        company
            .await_condition("agents/a", "OrgValid", "False Cycle")
            .await,
        "a -> b -> a",
    );
    assert_has(
        company
            .await_condition("agents/b", "Stalled", "True Cycle")
            .await,
        "b -> a -> b",
    );
    company
        .await_condition("agents/below", "Ready", "False BrokenChain")
        .await;
    company
        .await_field("agents/below", "/status/phase", "invalid")
        .await;
    company
        .await_field("agents/below", "/status/chainOfCommand", Value::Null)
        .await;
    company
        .await_field("pods/cadre-below-0", "", Value::Null)
        .await;
    for stopped in ["a", "b", "below"] {
        company
            .ask(stopped, "2")
            .await
            .assert_error(409, "AgentInvalid", "ycle");
    }
    for working in ["main", "aside"] {
        assert_eq!(company.ask(working, "2").await.text(), "echo: 2");
    }

    company
        .patch("agents/a", json!({"reportsTo": "aside"}))
        .await;
    company
        .await_field(
            "agents/below",
            "/status/chainOfCommand",
            json!(["b", "a", "aside", "main"]),
        )
        .await;
    company
        .await_condition("agents/b", "Ready", "True Reconciled")
        .await;
    assert_eq!(company.ask("below", "3").await.text(), "echo: 3");
    until(
        "b's Events",
        ["Normal Reconciled", "Normal Valid", "Warning Cycle"],
        async || events(&company, "b").await,
    )
    .await;
    assert_eq!(events(&company, "aside").await, [""; 0]);
}

#[tokio::test]
async fn a_missing_or_terminated_manager_and_a_second_ceo_are_faults() {
    let company = Company::new().await;
    // Both CEOs are created within a second, and the older one has the later name.
    company
        .put(&[
            ("Agent", "dev", under("cto")),
            ("Agent", "zed", json!({"role": "ceo"})),
            ("Agent", "amy", json!({"role": "ceo"})),
        ])
        .await;
    company
        .await_condition("agents/dev", "OrgValid", "False ManagerNotFound")
        .await;
    company
        .await_condition("agents/dev", "Stalled", "False ManagerNotFound")
        .await;
    assert_has(
        company
            .await_condition("agents/amy", "OrgValid", "False DuplicateCeo")
            .await,
        "zed is already the CEO",
    );

    company.put(&[("Agent", "cto", under("zed"))]).await;
    company
        .await_condition("agents/dev", "Ready", "True Reconciled")
        .await;
    company
        .patch("agents/zed", json!({"state": "terminated"}))
        .await;
    company
        .await_condition("agents/cto", "OrgValid", "False ManagerTerminated")
        .await;
    company
        .await_condition("agents/dev", "OrgValid", "False BrokenChain")
        .await;
    company
        .await_condition("agents/amy", "OrgValid", "True Valid")
        .await;
}

#[tokio::test]
async fn a_pause_stops_the_run_and_holds_its_message_until_it_is_lifted() {
    let (company, model) = Company::staffed("openai-completions", json!({})).await;
    model.will([Act::Pause]);
    let mut stream = company.stream("hold this").await;
    stream.read_to(Some("echo: ")).await.unwrap();
    company
        .await_field("agents/main", "/status/phase", "running")
        .await;

    company
        .patch("agents/main", json!({"state": "paused"}))
        .await;
    assert_has(
        stream.read_to(None).await.unwrap_err(),
        "The message is stored",
    );
    company
        .await_condition("agents/main", "Paused", "True Manual")
        .await;
    company
        .await_condition("agents/main", "Ready", "True Reconciled")
        .await;
    company
        .await_field("agents/main", "/status/phase", "paused")
        .await;
    company
        .await_field("agents/main", "/status/runtime/queued", 1)
        .await;
    company
        .await_field("pods/cadre-main-0", "", Value::Null)
        .await;
    company
        .ask("main", "refused")
        .await
        .assert_error(409, "AgentPaused", "spec.state");

    company
        .patch("agents/main", json!({"state": "active"}))
        .await;
    assert_eq!(company.outcome(&stream.id).await.text(), "echo: hold this");
    assert_eq!(company.messages().await.len(), 1);
}

#[tokio::test]
async fn termination_fails_stored_messages_and_is_final() {
    let (company, model) = Company::staffed("openai-completions", json!({})).await;
    model.will([Act::Pause]);
    let mut stream = company.stream("too late").await;
    stream.read_to(Some("echo: ")).await.unwrap();
    company
        .patch("agents/main", json!({"state": "terminated"}))
        .await;
    company
        .outcome(&stream.id)
        .await
        .assert_error(409, "AgentTerminated", "terminated");
    company
        .await_field("agents/main", "/status/phase", "terminated")
        .await;
    company
        .await_field("statefulsets/cadre-main", "/spec/replicas", 0)
        .await;
    for undo in [
        r#"{"spec":{"state":"active"}}"#,
        r#"{"spec":{"state":null}}"#,
        r#"{"spec":null}"#,
    ] {
        let refusal = company
            .kubectl(&["patch", "agent/main", "--type=merge", "-p", undo])
            .await
            .unwrap_err();
        assert!(
            refusal.contains("cannot be undone") || refusal.contains("spec: Required"),
            "{refusal}"
        );
    }
}
