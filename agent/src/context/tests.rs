use cadre_protocol::Api;
use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::*;

fn model(reference: &str) -> Model {
    let model = json!({
        "api": "anthropic-messages",
        "path": "",
        "reference": reference,
        "contextWindow": 0,
        "maxOutputTokens": 0,
        "tools": true,
        "images": true,
        "streaming": true,
        "cacheMarks": false,
        "retrySeconds": 0,
    });
    serde_json::from_value(model).unwrap()
}

fn fit(messages: &[Message], reference: &str, tokens: usize, tools: bool) -> Vec<Turn> {
    assemble(
        messages,
        Room {
            model: &model(reference),
            tokens,
            tools,
            reasoning: true,
        },
    )
}

fn user(text: &str) -> Message {
    Message::User {
        content: blocks(text),
        joined: false,
        local_time: None,
    }
}

fn answer_after(after: Option<String>, text: &str, ids: &[u8]) -> Message {
    let call = |id: &u8| {
        Block::ToolCall(Call {
            id: format!("call{id:05}"),
            arguments: json!("torn"),
            ..Call::default()
        })
    };
    let content = [
        vec![Block::Reasoning {
            state: Default::default(),
        }],
        blocks(text),
        ids.iter().map(call).collect(),
    ]
    .concat();
    Message::Assistant(Answer {
        content,
        after,
        model: "own".into(),
        api: Some(Api::AnthropicMessages),
        ..Answer::default()
    })
}

fn answer(text: &str, ids: &[u8]) -> Message {
    answer_after(None, text, ids)
}

fn result(id: u8, text: &str) -> Message {
    Message::ToolResult {
        tool_call_id: format!("call{id:05}"),
        tool_name: "exec".into(),
        content: blocks(text),
        is_error: false,
    }
}

fn reasoning(turns: &[Turn]) -> Vec<bool> {
    turns
        .iter()
        .flat_map(|turn| &turn.steps)
        .map(|step| matches!(step.content[0], Block::Reasoning { .. }))
        .collect()
}

#[test]
fn a_call_that_a_crash_left_open_gets_an_error_result() {
    let turns = fit(
        &[user("go"), answer("", &[1, 2]), result(1, "done")],
        "other",
        1000,
        true,
    );
    assert_eq!(turns[0].steps[0].results, ["done", NO_RESULT]);
}

#[test]
fn the_oldest_turns_and_unanswered_messages_are_left_out() {
    let long = "x".repeat(300);
    let messages = [
        user(&long),
        answer("1", &[]),
        user("b"),
        answer("2", &[]),
        user(&long),
        user("c"),
    ];
    let questions: Vec<_> = fit(&messages, "other", 50, true)
        .into_iter()
        .map(|turn| turn.question)
        .collect();
    assert_eq!(questions, ["b", "c"]);
}

#[test]
fn reasoning_goes_back_only_to_its_own_model_and_after_the_same_past() {
    let mut messages = Vec::new();
    for opening in ["old prompt", "prompt", "prompt"] {
        messages.push(user("question"));
        let after = seal(opening, &mut fit(&messages, "own", 1000, true));
        messages.push(answer_after(Some(after), "answer", &[]));
    }
    messages.push(user("new"));
    let sent = |messages: &[Message], reference| {
        let mut turns = fit(messages, reference, 1000, true);
        seal("prompt", &mut turns);
        reasoning(&turns)
    };
    assert_eq!(sent(&messages, "own"), [false, true, true]);
    assert_eq!(sent(&messages[2..], "own"), [false, false]);
    assert_eq!(reasoning(&fit(&messages, "other", 1000, true)), [false; 3]);
}

#[test]
fn only_the_newest_images_are_sent() {
    let image = Block::Image(Image {
        mime_type: "image/png".into(),
        data: "AA==".into(),
    });
    let shown = Message::User {
        content: vec![image; 3],
        joined: false,
        local_time: None,
    };
    let turns = fit(
        &[
            shown.clone(),
            answer("1", &[]),
            shown.clone(),
            answer("2", &[]),
            shown,
        ],
        "own",
        99_999,
        true,
    );
    assert_eq!(
        turns
            .iter()
            .map(|turn| turn.images.len())
            .collect::<Vec<_>>(),
        [0, 3, 3]
    );
    assert_eq!(turns[0].question, NO_IMAGE.repeat(3));
}

#[test]
fn only_the_newest_pictures_that_tools_gave_are_sent() {
    let mut messages = vec![user("Look")];
    for id in 0..10 {
        let mut content = blocks("A picture.");
        content.push(Block::Image(Image {
            mime_type: "image/png".into(),
            data: id.to_string(),
        }));
        let result = Message::ToolResult {
            tool_call_id: format!("call{id:05}"),
            tool_name: "read".into(),
            content,
            is_error: false,
        };
        messages.extend([answer("", &[id]), result]);
    }
    let sent = |tokens| {
        let turn = fit(&messages, "own", tokens, true).remove(0);
        assert!(turn.steps[0].results[0].ends_with(NO_IMAGE));
        String::from_iter(turn.all_images().map(|image| image.data.as_str()))
    };
    assert_eq!(sent(99_999), "23456789");
    assert_eq!(sent(4_000), "89");
}

fn any_message() -> impl Strategy<Value = Message> {
    prop_oneof![
        "[a ]{0,40}".prop_map(|text| user(&text)),
        ("[a ]{0,3}", vec(0..3u8, 0..3)).prop_map(|(text, ids)| answer(&text, &ids)),
        (0..3u8, "a{0,200}").prop_map(|(id, text)| result(id, &text)),
    ]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::with_cases(1000) })]

    #[test]
    fn a_turn_in_progress_keeps_its_question_and_its_newest_step_within_the_budget(outputs in vec(vec(0..9000usize, 1..4), 1..30), budget in 500..3000usize) {
        let mut messages = vec![user("new")];
        for sizes in &outputs {
            messages.push(answer("", &[0, 1, 2][..sizes.len()]));
            messages.extend(sizes.iter().zip(0..).map(|(size, id)| result(id, &"é".repeat(*size))));
        }
        let turn = fit(&messages, "own", budget, true).remove(0);
        prop_assert!(turn.tokens() <= budget && turn.question == "new");
        prop_assert_eq!(turn.steps.last().unwrap().calls().count(), outputs.last().unwrap().len());
    }

    #[test]
    fn any_transcript_gives_a_request_that_providers_take(mut messages in vec(any_message(), 0..30), budget in 5..400usize, with_tools: bool, reference in "own|other") {
        messages.push(user("new"));
        let mut turns = fit(&messages, &reference, budget, with_tools);
        prop_assert!(turns.iter().map(Turn::tokens).sum::<usize>() <= budget);
        prop_assert_eq!(turns.pop().unwrap().question, "new");
        let mut ids = HashSet::new();
        for turn in turns {
            prop_assert!(!turn.question.trim().is_empty() && turn.steps.last().unwrap().results.is_empty());
            for step in turn.steps {
                prop_assert!(!text_of(&step.content).trim().is_empty() || !step.results.is_empty());
                prop_assert_eq!(calls_of(&step.content).count(), step.results.len());
                prop_assert!(step.calls().all(|(call, _)| with_tools && call.arguments.is_object() && ids.insert(call.id.clone())));
            }
        }
    }
}
