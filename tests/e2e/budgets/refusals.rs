//! What a provider does not bill is not booked.

use cadre_harness::{Act, KEY};
use serde_json::{Value, json};

use super::{billed, booked, frugal, priced};
use crate::chat::APIS;

#[tokio::test]
async fn an_error_before_a_streams_output_is_free_and_the_next_key_is_tried() {
    for api in APIS {
        let (company, model) = priced(api, frugal()).await;
        company
            .secret(
                "key",
                json!({"a": format!("{KEY}a"), "b": format!("{KEY}b")}),
            )
            .await;
        let credentials =
            ["a", "b"].map(|key| json!({"secretKeyRef": {"name": "key", "key": key}}));
        company
            .patch("providers/fake", json!({"credentials": credentials}))
            .await;
        // Gemini has no event before its output.
        let no_credit = json!({"type": "insufficient_quota", "code": "insufficient_quota", "message": "No credit"});
        let alone = Act::Raw(
            "text/event-stream",
            format!("data: {}\n\n", json!({"error": no_credit})),
        );
        model.will([if api == "google-generative-ai" {
            alone
        } else {
            Act::Fail("", no_credit)
        }]);
        company.say("1").await;
        company.say("2").await;
        let keys = String::from_iter(
            model
                .seen()
                .iter()
                .map(|seen| seen.key.trim_start_matches(KEY)),
        );
        assert_eq!(
            (&*keys, booked(&company).await),
            ("abb", billed(&model)),
            "{api}"
        );
    }
}

#[tokio::test]
async fn a_stream_that_fails_after_output_is_charged_the_input_that_it_reported() {
    let (company, model) = priced("anthropic-messages", frugal()).await;
    model.will([Act::Fail(
        "Half a ",
        json!({"type": "overloaded_error", "message": "Busy"}),
    )]);
    company.say("hi").await;
    booked(&company).await;
    let call = company.calls().await.remove(0);
    assert_eq!(
        [&call["state"], &call["inputTokens"], &call["outputTokens"]],
        [&json!("estimated"), &json!(10), &json!(100)]
    );
}

#[tokio::test]
async fn a_page_in_place_of_an_answer_is_named_and_neither_charged_nor_asked_for_again() {
    let (company, model) = priced("openai-completions", frugal()).await;
    for (content_type, body) in [
        ("text/html", "<html>Sign in</html>"),
        ("application/json", r#"{"status": "ok"}"#),
    ] {
        model.will([Act::Raw(content_type, body.into())]);
        let answer = company.ask("main", "hi").await;
        answer.assert_error(502, "ProviderNotAModel", content_type);
        answer.assert_error(502, "ProviderNotAModel", "baseUrl");
    }
    assert_eq!((model.seen().len(), booked(&company).await), (2, 0));
    assert!(
        company
            .calls()
            .await
            .iter()
            .all(|call: &Value| call["state"] != "estimated")
    );
}
