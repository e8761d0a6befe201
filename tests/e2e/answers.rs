//! A garbled, empty, cut or filtered answer never passes as a whole one.

use cadre_harness::{Act, Company, assert_has};
use serde_json::{Value, json};

use crate::{chat::APIS, tools::sh};

const CHAT: &str = "openai-completions";

fn write() -> Vec<(&'static str, Value)> {
    vec![(
        "write",
        json!({"path": "a.txt", "content": "abcdefghijklmnopqrstuvwxyz"}),
    )]
}

/// A stream of the chat protocol, with each of these as the JSON of a delta.
pub(crate) fn deltas(deltas: &[&str], finish: &str) -> Act {
    let event =
        |delta: &&str| format!("data: {{\"choices\":[{{\"index\":0,\"delta\":{delta}}}]}}\n\n");
    let last = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 5}});
    let events = String::from_iter(deltas.iter().map(event));
    Act::Raw(
        "text/event-stream",
        format!("{events}data: {last}\n\ndata: [DONE]\n\n"),
    )
}

#[tokio::test]
async fn a_call_that_is_cut_off_goes_back_to_the_model_and_never_runs() {
    for api in APIS {
        let (company, model) = Company::staffed(api, json!({})).await;
        model.will([
            Act::CutOff("I will write it.", write()),
            Act::Say("In parts, then."),
        ]);
        assert_eq!(company.say("1").await, "In parts, then.", "{api}");
        assert_has(
            model.last().messages.concat(),
            "cut off at the output limit",
        );

        model.will(vec![Act::CutOff("", write()); 3]);
        company.ask("main", "2").await.assert_error(
            502,
            "OutputCutOff",
            "maxOutputTokens above 16384",
        );
        assert!(
            !company
                .volume("main")
                .await
                .join("workspace/a.txt")
                .exists(),
            "{api}"
        );
        assert_eq!(company.say("3").await, "echo: 3");
    }
}

#[tokio::test]
async fn a_filtered_answer_is_not_delivered_and_its_calls_do_not_run() {
    for (api, reason) in [
        (CHAT, "content_filter"),
        ("anthropic-messages", "refusal"),
        ("openai-responses", "content_filter"),
        ("google-generative-ai", "SAFETY"),
    ] {
        let (company, model) = Company::staffed(api, json!({})).await;
        model.will([Act::End(reason, "First you ", write())]);
        company.ask("main", "1").await.assert_error(
            502,
            "ProviderDeclined",
            &reason.to_lowercase(),
        );
        assert_eq!(model.seen().len(), 1, "{api}");
        assert_has(sh(&company, &model, "cat a.txt").await, "No such file");
    }
}

#[tokio::test]
async fn a_malformed_call_goes_back_to_the_model_a_few_times() {
    let groqs = json!({"type": "invalid_request_error", "code": "tool_use_failed", "message": "Bad call", "failed_generation": "{\"pa"});
    for (api, malformed) in [
        (CHAT, Act::Refuse(400, groqs.clone())),
        (CHAT, Act::Fail("Let me ", groqs)),
        (
            CHAT,
            Act::Say(r#"<tool_call>{"name": "read", "argum</tool_call>"#),
        ),
        (
            "google-generative-ai",
            Act::End("MALFORMED_FUNCTION_CALL", "Let me ", Vec::new()),
        ),
    ] {
        let (company, model) = Company::staffed(api, json!({})).await;
        model.will([malformed.clone(), Act::Say("Better.")]);
        assert_eq!(company.say("1").await, "Better.");
        assert_has(model.last().messages.concat(), "tool call was malformed");
        model.will(vec![malformed; 3]);
        company
            .ask("main", "2")
            .await
            .assert_error(502, "MalformedToolCall", "choose a model");
    }
}

#[tokio::test]
async fn an_answer_with_no_text_is_asked_for_again_and_then_fails() {
    let (company, model) = Company::staffed(CHAT, json!({})).await;
    let reasoning = r#"{"reasoning_content":"Hmm"}"#;
    for (blank, code) in [
        (Act::Say(""), "ProviderDeclined"),
        (Act::Say("<think>Hmm</think>\n"), "ProviderDeclined"),
        (deltas(&[reasoning], "stop"), "ProviderDeclined"),
        (deltas(&[reasoning], "length"), "OutputCutOff"),
    ] {
        model.will([
            Act::Call("", vec![("exec", json!({"command": "true"}))]),
            blank.clone(),
            Act::Say("It ran."),
        ]);
        assert_eq!(company.say("1").await, "It ran.");
        model.will(vec![blank; 3]);
        company
            .ask("main", "2")
            .await
            .assert_error(502, code, "again and again");
    }
}

#[tokio::test]
async fn a_garbled_event_spoils_its_answer_and_a_split_emoji_does_not() {
    let (company, model) = Company::staffed(CHAT, json!({})).await;
    let garbled = deltas(
        &[
            r#"{"content":"Do "}"#,
            r#"{"content":"NOT "#,
            r#"{"content":"delete it."}"#,
        ],
        "stop",
    );
    model.will([garbled.clone(), Act::Say("Do NOT delete it.")]);
    assert_eq!(company.say("1").await, "Do NOT delete it.");
    model.will(vec![garbled; 3]);
    company
        .ask("main", "2")
        .await
        .assert_error(502, "AnswerIncomplete", "fake");

    let pieces = [
        r#"{"content":"NOT \ud83d"}"#,
        r#"{"content":"\ude00 "}"#,
        r#"{"content":"\ud83d bye"}"#,
    ];
    model.will([deltas(&pieces, "stop")]);
    assert_eq!(company.say("3").await, "NOT 😀 \u{fffd} bye");
}

#[tokio::test]
async fn reasoning_tags_and_control_markers_reach_nobody() {
    let (company, model) = Company::staffed(CHAT, json!({})).await;
    for (said, shown) in [
        ("<think>The key is 7. </think> Hello there.", "Hello there."),
        (
            "<thinking>Hmm </thinking>\n<final>Hello there.</final>",
            "Hello there.",
        ),
        ("Hello there.\n\n**NO_REPLY**", "Hello there."),
        ("`NO_REPLY`.", ""),
    ] {
        model.will([Act::Say(said), Act::Say(said)]);
        assert_eq!(company.say("whole").await, shown);
        assert_eq!(
            company
                .stream("streamed")
                .await
                .read_to(None)
                .await
                .unwrap()
                .trim_end(),
            shown
        );
    }
}
