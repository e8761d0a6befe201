//! Other keys, then other models.

use cadre_harness::{Act, Company, KEY, Model, assert_has, cadre, run};
use serde_json::{Value, json};

fn keys_used(model: &Model) -> String {
    model
        .seen()
        .iter()
        .map(|seen| seen.key.trim_start_matches(KEY))
        .collect()
}

fn credential(key: &str, agents: Value) -> Value {
    json!({"secretKeyRef": {"name": "key", "key": key}, "agents": agents})
}

#[tokio::test]
async fn a_limited_key_goes_last_but_a_malformed_request_cools_none_down() {
    let (company, model) = Company::staffed("openai-completions", json!({})).await;
    company
        .secret(
            "key",
            Value::from_iter(["a", "b", "c", "x"].map(|name| (name, format!("{KEY}{name}")))),
        )
        .await;
    let credentials = [
        credential("x", json!(["other"])),
        credential("a", Value::Null),
        credential("b", json!(["main"])),
        credential("c", Value::Null),
    ];
    company
        .patch("providers/fake", json!({"credentials": credentials}))
        .await;
    model.will([Act::Refuse(
        400,
        json!({"message": "Too many tokens of the wrong kind"}),
    )]);
    company
        .ask("main", "1")
        .await
        .assert_error(502, "ProviderRefused", "wrong kind");
    model.will([
        Act::Limit(60),
        Act::Refuse(
            429,
            json!({"code": "insufficient_quota", "message": "No credit"}),
        ),
    ]);
    company.say("2").await;
    company.say("3").await;
    assert_eq!(keys_used(&model), "aabcc");

    // A key that is only cooling down is tried last. One that the provider barred is not tried.
    model.will([Act::Limit(60)]);
    company.say("4").await;
    company
        .secret(
            "key",
            Value::from_iter(
                ["a", "b", "c", "x"].map(|name| (name, format!("{KEY}{}", name.to_uppercase()))),
            ),
        )
        .await;
    company
        .patch("agents/main", json!({"title": "Waits for the caches"}))
        .await;
    company.say("5").await;
    assert_eq!(keys_used(&model), "aabcccbA");
}

#[tokio::test]
async fn a_run_falls_back_across_protocols_and_keeps_what_it_has_done() {
    let (company, first) =
        Company::staffed("anthropic-messages", json!({"model": "fake/thinker"})).await;
    let second = Model::start().await;
    let spec = json!({"api": "google-generative-ai", "baseUrl": second.url, "credentials": [credential("apiKey", Value::Null)], "models": [{"id": "ponderer", "alias": "spare"}]});
    company.put(&[("Provider", "second", spec)]).await;
    company
        .patch(
            "agents/main",
            json!({"fallbacks": ["absent/model", "spare"]}),
        )
        .await;
    company
        .await_condition("agents/main", "ModelReady", "False ProviderNotFound")
        .await;

    let overloaded =
        json!({"type": "overloaded_error", "message": format!("Overloaded for {KEY}")});
    first.will([
        Act::Call("One.", vec![("exec", json!({"command": "printf once"}))]),
        Act::Fail("Wrong start ", overloaded.clone()),
    ]);
    second.will([Act::Say("Two.")]);
    let mut stream = company.stream("go").await;
    assert!(
        stream
            .read_to(None)
            .await
            .unwrap()
            .ends_with("starts again.]\n\nOne.\n\nTwo.")
    );
    assert_eq!(
        second.last().messages,
        ["user: go", "assistant: One.", "call: exec", "tool: once"]
    );
    assert_eq!(company.messages().await[0]["runs"], 1);

    first.will([Act::Refuse(400, json!({"message": "prompt is too long"}))]);
    assert_has(
        company.ask("main", "long").await.text(),
        "[End of the summary]\n\nlong",
    );
    assert_eq!(second.seen().len(), 1);

    company
        .patch("providers/fake", json!({"retryFor": "1s"}))
        .await;
    first.improvise(move |_| Act::Fail("", overloaded.clone()));
    second.improvise(|_| Act::Refuse(402, json!({"message": "Pay up"})));
    let failed = company.ask("main", "doomed").await;
    failed.assert_error(502, "ProviderUnavailable", "Overloaded for [key]");
    assert_has(failed.body, "Pay up");
}

#[tokio::test]
async fn credential_set_makes_and_rotates_the_labelled_secret_and_shows_no_value() {
    let (company, model) = Company::staffed("openai-completions", json!({})).await;
    let set = async |arguments: &[&str], value: &str| {
        let mut command = cadre(&["credential", "set", "-n", &company.name]);
        run(
            command
                .args(arguments)
                .env("KUBECONFIG", company.up.dir.join("kubeconfig"))
                .env("MY_KEY", value),
            value,
        )
        .await
    };
    company.kubectl(&["delete", "secret", "key"]).await.unwrap();
    for (source, suffix, done) in [
        ("--from-env=MY_KEY", "1", "created"),
        ("--from-stdin", "2", "updated"),
    ] {
        let printed = set(&["key", source], &format!("\u{feff}{KEY}{suffix}\r\n"))
            .await
            .unwrap();
        assert!(
            printed.contains(done) && !printed.contains(KEY),
            "{printed}"
        );
        set(
            &["key", source, "--key=serviceAccount"],
            "{\r\n  \"private_key\": \"a\\nb\"\r\n}",
        )
        .await
        .unwrap();
        company.patch("agents/main", json!({"title": suffix})).await;
        company.say("hi").await;
    }
    assert_eq!(keys_used(&model), "12");

    company
        .kubectl(&["create", "secret", "generic", "open"])
        .await
        .unwrap();
    company
        .kubectl(&["label", "secret", "open", "cadre.dev/agent-visible=true"])
        .await
        .unwrap();
    for (arguments, value, cause) in [
        (["key", &format!("--from-env={KEY}")], "x", "without the $"),
        (["key", "--from-env=MY_KEY"], " ", "empty"),
        (["key", "--from-env=MY_KEY"], "a\nb", "several lines"),
        (["My/Key", "--from-env=MY_KEY"], "x", "lower-case"),
        (
            ["open", "--from-env=MY_KEY"],
            "x",
            "no agent gets a credential",
        ),
    ] {
        let refusal = set(&arguments, value).await.unwrap_err();
        assert!(
            refusal.contains(cause) && !refusal.contains(KEY),
            "{refusal}"
        );
    }
}
