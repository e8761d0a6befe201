//! What the agent sends in each protocol: images, reasoning state and cache marks.

use cadre_harness::{Act, Answer, Company, KEY, assert_has};
use serde_json::{Value, json};

use crate::chat::APIS;

fn look_around() -> Act {
    Act::Call(
        "Looking.",
        vec![
            ("exec", json!({"command": "printf a"})),
            ("exec", json!({"command": "printf b"})),
        ],
    )
}

fn thoughts(messages: &[String]) -> usize {
    messages
        .iter()
        .filter(|message| message.starts_with("thought"))
        .count()
}

#[tokio::test]
async fn reasoning_goes_back_to_its_own_model_and_key_only_and_is_never_shown() {
    for (api, streaming) in APIS.into_iter().flat_map(|api| [(api, true), (api, false)]) {
        let (company, model) = Company::staffed(api, json!({"model": "fake/thinker"})).await;
        company
            .patch(
                "providers/fake",
                json!({"models": [{"id": "thinker", "streaming": streaming}]}),
            )
            .await;
        model.will([look_around(), Act::Say("Seen.")]);
        assert_eq!(
            company.stream("1").await.read_to(None).await.unwrap(),
            "Looking.\n\nSeen.",
            "{api}"
        );
        assert_eq!(thoughts(&model.last().messages), 1, "{api}");
        assert!(
            model
                .last()
                .messages
                .ends_with(&["call: exec", "call: exec", "tool: a", "tool: b"].map(String::from)),
            "{api}"
        );
        company.say("2").await;
        assert_eq!(thoughts(&model.last().messages), 2, "{api}");
        if api == "openai-responses" {
            assert_has(model.last().body, r#""phase":"commentary""#);
        }

        company
            .secret(
                "key",
                json!({"apiKey": format!("{KEY}-of-another-account")}),
            )
            .await;
        for reference in ["fake/thinker", "fake/ponderer"] {
            company
                .patch(
                    "agents/main",
                    json!({"model": reference, "title": reference}),
                )
                .await;
            assert_eq!(company.say("3").await, "echo: 3");
            assert_eq!(thoughts(&model.last().messages), 0, "{api}");
        }
    }
}

#[tokio::test]
async fn one_conversation_with_tools_and_an_image_passes_through_every_protocol() {
    let (company, model) = Company::staffed(APIS[0], json!({"model": "fake/thinker"})).await;
    let image =
        json!({"type": "image_url", "image_url": {"url": "data:image/JPG;base64,/9j/\n4AAQ"}});
    let mut body = Company::body("main", "");
    body["messages"][0]["content"] = json!([image]);
    assert_eq!(
        Answer::of(company.post(&body)).await.text(),
        "echo: image/jpeg"
    );
    for (round, api) in APIS.into_iter().rev().enumerate() {
        company.patch("providers/fake", json!({"api": api})).await;
        model.will([look_around()]);
        assert_eq!(company.say("go").await, "Looking.\n\necho: b");
        let messages = model.last().messages;
        assert_eq!(
            (
                messages[0].as_str(),
                messages.iter().filter(|said| *said == "tool: a").count()
            ),
            ("image: image/jpeg", round + 1)
        );
    }
    company
        .patch(
            "providers/fake",
            json!({"models": [{"id": "thinker", "images": false}]}),
        )
        .await;
    company.say("blind").await;
    assert_has(&model.last().messages[0], "An image was left out");
}

#[tokio::test]
async fn prompts_are_marked_for_the_cache_where_the_provider_needs_that() {
    let (company, model) = Company::staffed("anthropic-messages", json!({})).await;
    let marks = async |text: &str| {
        company.say(text).await;
        model
            .last()
            .body
            .to_string()
            .matches("cache_control")
            .count()
    };
    // The tools and the system prompt have a mark each, and so have the last two messages.
    assert_eq!([marks("1").await, marks("2").await], [3, 4]);
    assert_eq!(
        model.last().body["messages"][2]["content"][0]["cache_control"],
        json!({"type": "ephemeral"})
    );
    company
        .patch("providers/fake", json!({"api": "openai-responses"}))
        .await;
    assert_eq!([marks("3").await, marks("4").await], [0, 0]);
    let keys: Vec<Value> = model.seen()[2..]
        .iter()
        .map(|seen| seen.body["prompt_cache_key"].clone())
        .collect();
    assert!(keys[0].is_string() && keys[0] == keys[1]);
}

#[tokio::test]
async fn the_key_header_and_the_version_header_can_be_set() {
    let (company, model) = Company::staffed("anthropic-messages", json!({})).await;
    company
        .patch(
            "providers/fake",
            json!({"keyHeader": "authorization", "headers": {"Anthropic-Version": "2026-10-21"}}),
        )
        .await;
    company.say("hi").await;
    assert!(!model.last().headers.contains_key("x-api-key"));
    let leaky = Company::manifest("Provider", "leaky", &json!({"headers": {"X-Api-Key": "k"}}));
    assert_has(
        company.try_apply(&leaky).await.unwrap_err(),
        "put keys in credentials",
    );
}

#[tokio::test]
async fn openrouter_gets_marks_for_anthropics_models_and_the_last_calls_mark_again() {
    let (company, model) = Company::staffed("openai-completions", json!({})).await;
    let provider = company.get("providers/fake").await["spec"].take();
    let main = json!({"model": "openrouter/anthropic/small"});
    company.put(&[("Provider", "openrouter", provider)]).await;
    company.patch("agents/main", main).await;
    let marked = async |text: &str| {
        company.say(text).await;
        let messages = model.last().body["messages"].as_array().unwrap().clone();
        let is_marked = |place: &usize| messages[*place].to_string().contains("cache_control");
        Vec::from_iter((0..messages.len()).filter(is_marked))
    };
    assert_eq!(marked("1").await, [0, 1]);
    assert_eq!(marked("2").await, [0, 1, 3]);
    assert_eq!(marked("3").await, [0, 3, 5]);
}
