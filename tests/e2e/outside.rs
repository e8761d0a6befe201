//! Cadre with other people's software: OpenAI's SDK in front, and Ollama behind.

use serde_json::json;
use tokio::process::Command;

use cadre_harness::{Answer, Company, Instance, assert_has, programs, repository, run};

#[tokio::test]
async fn the_openai_sdk_talks_to_an_agent() {
    let (company, _model) = Company::staffed("anthropic-messages", json!({})).await;
    let mut script = Command::new(programs::python().await);
    script
        .arg(repository().join("tests/sdk/openai_chat.py"))
        .args([company.url(""), company.up.admin_token()])
        .env_clear();
    assert_eq!(run(&mut script, "").await.unwrap(), "ok");
}

#[tokio::test]
async fn with_no_key_the_quickstart_answers_through_ollama_over_both_protocols() {
    let up = Instance::start(&[], &[]);
    assert_has(up.process.lock().printed(), "It can chat, but it cannot use tools.");
    let company = Company::existing(&up, "default").await;
    company.await_field("agents/engineer", "/status/chainOfCommand", json!(["cto", "ceo"])).await;
    assert!(!company.cadre(&["chat", "ceo", "Hello"], "").await.unwrap().is_empty());

    let mut spec = company.get("providers/starter").await["spec"].clone();
    spec["api"] = json!("anthropic-messages");
    company.put(&[("Provider", "messages", spec)]).await;
    company.patch("agents/cto", json!({"model": "messages/smollm2"})).await;
    for agent in ["ceo", "cto"] {
        let ask = |text: &str, cap: u32| {
            Answer::of(company.post(&json!({"model": agent, "temperature": 0, "max_tokens": cap, "messages": [{"role": "user", "content": text}]})))
        };
        assert_has(ask("What is the capital of France?", 30).await.text(), "Paris");
        let capped = ask("Write a long story about a dragon.", 5).await.body;
        assert_eq!(
            (&capped["usage"]["completion_tokens"], &capped["choices"][0]["finish_reason"]),
            (&json!(5), &json!("length"))
        );
    }
    assert_has(up.log("ollama"), "/v1/messages");

    company.patch("providers/messages", json!({"models": null})).await;
    company.ask("cto", "Hello").await.assert_error(502, "ProviderRefused", "tools: false");
}

#[tokio::test]
async fn downloads_are_in_place() {
    programs::servers(true);
    assert!(programs::cache().join("smollm2/model.safetensors").exists());
    let mut python = Command::new(programs::python().await);
    assert_eq!(run(python.args(["-c", "import openai; print(1)"]).env_clear(), "").await.unwrap(), "1");
}
