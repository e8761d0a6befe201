//! Long sessions in small windows.

use std::{fs::File, io::Write};

use cadre_harness::{Act, Company, Model, Seen, assert_has, until};
use serde_json::json;

use super::{API, leak};

async fn narrow(api: &str) -> (Company<'static>, Model) {
    let (company, model) = Company::staffed(api, json!({})).await;
    company
        .patch(
            "providers/fake",
            json!({"models": [{"id": "small", "contextWindow": 8000}]}),
        )
        .await;
    model.narrow_window(8000);
    (company, model)
}

fn is_summary(seen: &Seen) -> bool {
    seen.system.starts_with("You summarise")
}

/// It knows only what its request says.
fn fact(seen: &Seen) -> Option<String> {
    Some(format!(
        "The code is {:.4}.",
        seen.messages.concat().split_once("The code is ")?.1
    ))
}

#[tokio::test]
#[ignore = "takes minutes; run scripts/test-long"]
async fn five_hundred_turns_in_a_small_window_are_never_refused_and_keep_an_early_fact() {
    let (company, model) = narrow(API).await;
    let mut summaries = 0;
    model.improvise(move |seen| {
        let last = seen.messages.last().unwrap();
        let shell = |command: &str| ("exec", json!({"command": command}));
        if is_summary(seen) {
            summaries += 1;
            return match summaries % 7 {
                1 | 2 => Act::Refuse(500, json!({"message": "Down"})),
                4 => Act::Say(" "),
                _ => Act::Say(leak(format!(
                    "They talked. {}",
                    fact(seen).unwrap_or_default()
                ))),
            };
        }
        match last.rsplit(' ').next().unwrap() {
            "tools" => Act::Call(
                "Looking.",
                vec![shell("seq 3000"), shell("seq 900"), shell("false")],
            ),
            "crash" => Act::Call("", vec![shell("true"), shell("sleep 900")]),
            "code?" => Act::Say(leak(fact(seen).unwrap_or("I forget.".into()))),
            _ => Act::Say("Noted, with thanks."),
        }
    });
    let mut warned = false;
    for turn in 1..500 {
        let ending = if turn % 100 == 50 {
            "crash"
        } else if turn % 10 == 0 {
            "tools"
        } else {
            "chat"
        };
        let text = if turn == 3 {
            "The code is 4711.".into()
        } else {
            format!("Turn {turn} has some words to fill the window with: {ending}")
        };
        let kill = async {
            if ending == "crash" {
                until("whether it sleeps", true, async || {
                    company
                        .up
                        .process
                        .lock()
                        .descendants()
                        .iter()
                        .any(|(_, about)| {
                            about.starts_with("sleep 900") && about.contains(&company.name)
                        })
                })
                .await;
                company.kill_agent("main");
            }
        };
        warned |= tokio::join!(company.say(&text), kill)
            .0
            .contains("could not be summarised");
    }
    assert!(
        company
            .say("What is the code?")
            .await
            .ends_with("The code is 4711.")
    );
    assert_eq!((model.refused(), warned), (vec![], true));
    assert!(
        model.seen().iter().filter(|seen| is_summary(seen)).count() > 20
            && !model.last().messages.concat().contains("Turn 4 ")
    );
}

#[tokio::test]
async fn a_rerun_finds_its_message_although_a_summary_stands_for_it() {
    let (company, model) = Company::staffed(API, json!({})).await;
    model.will([Act::Hang, Act::Say("I have counted.")]);
    // The run gets a long answer and a steering message, is summarised up to that, and dies.
    let entry = |id: &str, role: &str, text: String| {
        let message = json!({"role": role, "content": [{"type": "text", "text": text}]});
        json!({"type": "message", "id": id, "message": message})
    };
    let entries = [
        entry("long", "assistant", "1 2 3 ".repeat(50_000)),
        entry("steer", "user", "Count faster".into()),
        json!({"type": "compaction", "summary": "It counts.", "firstKeptEntryId": "steer"}),
    ];
    let crash = async {
        until("the calls", 1, async || model.seen().len()).await;
        let mut sessions = company
            .volume("main")
            .await
            .join("sessions")
            .read_dir()
            .unwrap();
        let path = sessions.next().unwrap().unwrap().path();
        let mut transcript = File::options().append(true).open(path).unwrap();
        for entry in entries {
            writeln!(transcript, "{entry}").unwrap();
        }
        company.kill_agent("main");
    };
    let (reply, ()) = tokio::join!(company.say("Count for me"), crash);

    assert!(reply.ends_with("I have counted."));
    let told = model.last().messages.concat();
    assert_has(&told, "It counts.");
    assert!(!told.contains("Count for me"), "{told}");
}

#[tokio::test]
async fn notes_are_saved_before_a_summary_and_a_failed_one_loses_nothing() {
    for api in crate::chat::APIS {
        let (company, model) = narrow(api).await;
        model.will([Act::Call("", vec![("read", json!({"path": "SOUL.md"}))])]);
        for text in ["My dog is Rex", "two"] {
            company.say(text).await;
        }
        model.will([
            Act::Call("", vec![("write", json!({"content": "The dog is Rex."}))]),
            Act::Say(" "),
            Act::Say(" "),
        ]);
        company
            .ask("main", "/compact")
            .await
            .assert_error(502, "SummaryFailed", "empty");
        company.say("three").await;
        assert_eq!(model.last().messages[0], "user: My dog is Rex");
        assert_has(model.last().system, ".md\n\nThe dog is Rex.");

        // The notes are not asked for twice.
        model.will([Act::Say("A dog came up.")]);
        assert_has(company.say("/compact Keep names").await, "summarised");
        assert!(
            is_summary(&model.last())
                && ["My dog is Rex", "Keep names"]
                    .iter()
                    .all(|part| model.last().messages[0].contains(part))
        );
        company.kill_agent("main");
        company.say("four").await;
        assert_eq!(model.last().messages.len(), 3);
        assert_has(
            &model.last().messages[0],
            "A dog came up.\n[End of the summary]\n\nthree",
        );
        assert_eq!(model.refused(), [""; 0]);
    }
}

#[tokio::test]
async fn a_window_that_is_smaller_than_was_said_is_recovered_from_and_a_bill_is_not_taken_for_one()
{
    let (company, model) = Company::staffed(
        API,
        json!({"maxOutputTokens": 100, "memory": {"flush": false}}),
    )
    .await;
    model.improvise(|seen| {
        Act::Say(if is_summary(seen) {
            "Much was said."
        } else {
            "Yes."
        })
    });
    for _ in 0..8 {
        company.say(&"word ".repeat(1000)).await;
    }
    model.will([Act::Refuse(
        400,
        json!({"message": "Your credit balance is too low to reduce the length of tokens"}),
    )]);
    company
        .ask("main", "Now")
        .await
        .assert_error(502, "ProviderBilling", "credit");
    assert!(!model.seen().iter().any(is_summary));

    model.narrow_window(10_000);
    assert_eq!(company.say("Now").await, "Yes.");
    assert_eq!(model.refused(), ["prompt is too long"]);
    assert_has(&model.last().messages[0], "Much was said.");
}

#[tokio::test]
async fn the_prompt_for_a_ping_is_small() {
    let (company, model) = Company::staffed("openai-completions", json!({})).await;
    company.say("ping").await;
    let bytes = model.last().body.to_string().len();
    assert!(
        model.last().tools.len() >= 15 && bytes / 3 < 3000,
        "{bytes} bytes"
    );
}
