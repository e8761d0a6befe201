//! Whatever is wrong with a model shows in a condition or the reply.

use serde_json::json;

use crate::chat::APIS;
use cadre_harness::{Act, Company, KEY, assert_has, free_port};

#[tokio::test]
async fn a_missing_or_unlabelled_secret_names_the_command_and_heals() {
    let (company, _model) = Company::staffed("openai-completions", json!({})).await;
    company.kubectl(&["delete", "secret", "key"]).await.unwrap();
    assert_has(
        company
            .await_condition("providers/fake", "Ready", "False SecretNotFound")
            .await,
        "create secret generic key",
    );
    company.ask("main", "hi").await.assert_error(
        503,
        "SecretNotReadable",
        "Secret key does not exist or is not labelled",
    );

    company
        .kubectl(&[
            "create",
            "secret",
            "generic",
            "key",
            &format!("--from-literal=apiKey={KEY}\n"),
        ])
        .await
        .unwrap();
    let advice = company
        .await_condition("agents/main", "ModelReady", "False SecretNotLabelled")
        .await;
    company.ask("main", "hi").await.assert_error(
        503,
        "SecretNotReadable",
        "cadre.dev/credential=true",
    );

    company
        .up
        .kubectl(
            &advice
                .split_once("run: kubectl ")
                .unwrap()
                .1
                .split(' ')
                .collect::<Vec<_>>(),
            "",
        )
        .await
        .unwrap();
    company
        .await_condition("agents/main", "ModelReady", "True Resolved")
        .await;
    assert_eq!(company.say("hi").await, "echo: hi");
}

#[tokio::test]
async fn an_unknown_model_is_named() {
    let (company, _model) = Company::staffed("openai-completions", json!({})).await;
    for (model, reason) in [("gpt", "ModelNotFound"), ("absent/gpt", "ProviderNotFound")] {
        company.patch("agents/main", json!({"model": model})).await;
        assert_has(
            company
                .await_condition("agents/main", "ModelReady", &format!("False {reason}"))
                .await,
            model,
        );
        company
            .ask("main", "hi")
            .await
            .assert_error(503, reason, model);
    }
    // Only the provider knows its models.
    company
        .patch("agents/main", json!({"model": "fake/huge"}))
        .await;
    company
        .ask("main", "hi")
        .await
        .assert_error(502, "ModelNotFound", "\"huge\" does not exist");
    company
        .await_field("agents/main", "/status/phase", "error")
        .await;

    company
        .patch("agents/main", json!({"model": "fake/small"}))
        .await;
    company.say("hi").await;
    company
        .await_field("agents/main", "/status/phase", "active")
        .await;
}

#[tokio::test]
async fn a_provider_that_stays_down_past_retry_for_has_the_message_dead_lettered() {
    let (company, _model) = Company::staffed("openai-completions", json!({})).await;
    company
        .patch(
            "providers/fake",
            json!({"baseUrl": format!("http://127.0.0.1:{}/v1", free_port()), "retryFor": "2s"}),
        )
        .await;
    company
        .ask("main", "hi")
        .await
        .assert_error(502, "ProviderUnreachable", "Connection refused");
    company
        .await_field("agents/main", "/status/runtime/deadLetters", 1)
        .await;
    company
        .await_field(
            "agents/main",
            "/status/runtime/lastFailure",
            "ProviderUnreachable",
        )
        .await;
    let listed = company
        .cadre(&["messages", "main", "--state=dead"], "")
        .await
        .unwrap();
    assert_has(
        listed.split_whitespace().collect::<Vec<_>>().join(" "),
        "main dead 1 Provider fake cannot be reached",
    );
}

#[tokio::test]
async fn a_provider_that_hangs_is_given_up_on() {
    let (company, model) = Company::staffed("openai-completions", json!({})).await;
    company
        .patch("providers/fake", json!({"timeout": "1s"}))
        .await;
    model.will([Act::Hang, Act::Pause, Act::Pause, Act::Pause]);
    company
        .ask("main", "1")
        .await
        .assert_error(502, "ProviderTimeout", "spec.timeout");
    company
        .ask("main", "2")
        .await
        .assert_error(502, "AnswerIncomplete", "stalled");
}

#[tokio::test]
async fn overload_and_a_broken_stream_are_retried_but_billing_is_not() {
    for api in APIS {
        let (company, model) = Company::staffed(api, json!({})).await;
        model.will([
            Act::Refuse(529, json!({"message": "Overloaded"})),
            Act::Break("Half a "),
            Act::Say("Half a loaf."),
        ]);
        assert_eq!(
            company.stream("1").await.read_to(None).await.unwrap(),
            "Half a loaf."
        );

        model.will([Act::Refuse(
            429,
            json!({"code": "insufficient_quota", "message": "No tokens left"}),
        )]);
        company
            .ask("main", "2")
            .await
            .assert_error(502, "ProviderBilling", "No tokens left");
        company.say("3").await;
        assert_eq!(
            model.last().messages,
            ["user: 1", "assistant: Half a loaf.", "user: 3"]
        );
        assert_eq!(model.seen().len(), 5);
    }
}

#[tokio::test]
async fn a_refused_key_is_shown_nowhere_and_a_new_one_works_at_once() {
    let (company, _model) = Company::staffed("anthropic-messages", json!({})).await;
    company
        .secret("key", json!({"apiKey": "sk-revoked-5555555555"}))
        .await;
    company
        .patch("agents/main", json!({"title": "Waits for the caches"}))
        .await;
    let answer = company.ask("main", "hi").await;
    answer.assert_error(
        502,
        "ProviderRefusedKey",
        "Incorrect API key provided: [key]",
    );
    company.secret("key", json!({"apiKey": KEY})).await;
    company
        .patch("agents/main", json!({"title": "Waits again"}))
        .await;
    assert_eq!(company.say("hi").await, "echo: hi");

    let logs = [
        "gateway",
        "controller",
        "postgres",
        &format!("{}.cadre-main-0", company.name),
    ]
    .map(|name| company.up.log(name));
    let objects = company
        .kubectl(&["get", "cadre,pods,events", "-o", "json"])
        .await
        .unwrap();
    let agents: String = company
        .up
        .process
        .lock()
        .descendants()
        .into_iter()
        .map(|(_, about)| about)
        .collect();
    for place in logs.into_iter().chain([
        objects,
        agents,
        format!("{answer:?} {:?}", company.messages().await),
    ]) {
        assert!(!place.contains("sk-revoked") && !place.contains(KEY));
    }
}
