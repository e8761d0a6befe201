//! Voice notes, and what their transcription costs.

use cadre_harness::{
    Act, Answer, Company, Instance, KEY, Model, assert_has,
    chats::{Kind, Said},
    repository, until,
};
use serde_json::{Value, json};

use super::{Bot, on_telegram};
use crate::{budgets::budget, hosting::host};

/// This is Opus in Ogg from espeak-ng and opusenc. It has 4,491 bytes, and plays for 3.3 seconds.
const AUDIO: &[u8] = include_bytes!("../../cases/voice-note.ogg");
const HEARD: &str = "which may have errors:]\n> Please move the meeting.";
/// whisper-1 costs this many nanodollars a second.
const SECOND: i64 = 100_000;

/// Returns a note whose sender claims that it has this many `seconds`.
fn note_of(from: u32, audio: &[u8], seconds: u32) -> Said {
    Said {
        file: Some(("voice.opus", audio.into())),
        voice_seconds: Some(seconds),
        ..Said::by(from, "")
    }
}

fn note() -> Said {
    note_of(1, AUDIO, 3)
}

/// Returns what the agent reads of the note.
async fn read(bot: &Bot, model: &Model, said: Said) -> String {
    model.will([Act::Say("Noted.")]);
    assert_eq!(bot.answer(said).await.text, "Noted.");
    model.last().messages.pop().unwrap()
}

/// Returns the ledger's transcriptions, oldest first.
async fn transcriptions(company: &Company<'_>) -> Vec<Value> {
    let mut calls = company.calls().await;
    calls.retain(|call| call["model"] != "small");
    calls
}

/// Returns the state and the cost of the last transcription.
async fn last_charge(company: &Company<'_>) -> Value {
    let call = transcriptions(company).await.pop().unwrap();
    json!([call["state"], call["nanodollars"]])
}

async fn use_model(company: &Company<'_>, reference: &str, condition: &str) -> String {
    let setting = json!({"transcription": {"model": reference}});
    company.patch("agents/main", setting).await;
    company
        .await_condition("agents/main", "TranscriptionReady", condition)
        .await
}

/// Applies the example, with the fake in place of OpenAI. The agent's own model is free.
async fn apply_example(company: &Company<'_>, model: &Model) {
    let free = json!({"defaultPrice": {"input": 0, "output": 0}});
    company.patch("providers/fake", free).await;
    company.secret("openai", json!({"apiKey": KEY})).await;
    let example = repository().join("examples/channels/voice-notes.yaml");
    let example = std::fs::read_to_string(example).unwrap();
    company
        .apply(&example.replace("openai/gpt-5.4", "fake/small"))
        .await;
    company
        .patch("providers/openai", json!({"baseUrl": model.url}))
        .await;
    company
        .await_condition("agents/main", "TranscriptionReady", "True NoFault")
        .await;
}

#[tokio::test]
async fn an_admitted_senders_note_is_transcribed_and_booked_as_its_provider_bills() {
    let (company, model, bot) = on_telegram(json!({})).await;
    assert_has(
        read(&bot, &model, note_of(1, AUDIO, 7)).await,
        "voice note of 7 seconds, which is not transcribed: transcription is off",
    );
    assert_has(
        read(&bot, &model, note_of(1, AUDIO, 0)).await,
        "voice note of 3 seconds",
    );

    apply_example(&company, &model).await;
    let listed_only = json!({"dmPolicy": "allowlist"});
    company.patch("channels/bot", listed_only).await;
    let stranger = note_of(2, AUDIO, 3);
    bot.is_refused(&company, stranger, "the sender is not in allowFrom")
        .await;
    bot.say(note_of(2, AUDIO, 3).in_group(1)).await;
    let call = Said::by(3, "hello").in_group(1).to_the_bot();
    assert_has(read(&bot, &model, call).await, "voice note of 3 seconds");
    assert_has(
        read(&bot, &model, note_of(1, b"no audio", 3)).await,
        "its format is not known",
    );
    assert!(transcriptions(&company).await.is_empty());

    // The stated second bounds nothing, and the words are no command.
    model.will_hear([Act::Say("/new")]);
    assert_has(
        read(&bot, &model, note_of(1, AUDIO, 1)).await,
        "[Transcript of a voice note of 1 second, which may have errors:]\n> /new",
    );
    let mut history = model.last().messages;
    let last = history.pop().unwrap();
    assert!(!history.is_empty() && !last.contains("not transcribed"));
    let heard = model.heard().remove(0);
    assert_eq!(
        (&*heard.audio, &heard.fields["language"]),
        (AUDIO, &json!("en"))
    );
    let call = transcriptions(&company).await.remove(0);
    let fields = ["agent", "provider", "model", "reservedNanodollars"];
    assert_eq!(
        json!(fields.map(|field| &call[field])),
        json!(["main", "openai", "whisper-1", 9 * SECOND])
    );
    assert_eq!(last_charge(&company).await, json!(["metered", 4 * SECOND]));

    // An outage is tried again for nothing, and an answer with no usage costs the reservation.
    let outage = Act::Refuse(503, json!({"message": "Overloaded"}));
    model.will_hear([outage, Act::Unmetered]);
    assert_has(read(&bot, &model, note()).await, HEARD);
    assert_eq!(transcriptions(&company).await[1]["state"], "failed");
    assert_eq!(
        last_charge(&company).await,
        json!(["estimated", 9 * SECOND])
    );

    // An answer that was cut may have been billed, so it is not asked for again.
    model.will_hear([Act::Raw("application/json", r#"{"text": "Ple"#.into())]);
    assert_has(read(&bot, &model, note()).await, "was garbled");
    assert_eq!(
        last_charge(&company).await,
        json!(["estimated", 9 * SECOND])
    );

    // These are 32 tokens of audio at $3 a million, and 8 of text at $5.
    use_model(&company, "openai/gpt-4o-mini-transcribe", "True NoFault").await;
    assert_has(read(&bot, &model, note()).await, HEARD);
    assert_eq!(last_charge(&company).await, json!(["metered", 136_000]));

    // Groq bills at least 10 seconds, at 11.1 cents an hour. Its first key here is refused.
    let wrong = "gsk-canary-0123456789";
    company
        .secret("groq", json!({"old": wrong, "new": KEY}))
        .await;
    let credential = |key| json!({"secretKeyRef": {"name": "groq", "key": key}});
    let groq = json!({"baseUrl": model.url, "credentials": [credential("old"), credential("new")]});
    company.put(&[("Provider", "groq", groq)]).await;
    use_model(&company, "groq/whisper-large-v3", "True NoFault").await;
    assert_has(read(&bot, &model, note()).await, HEARD);
    assert_eq!(last_charge(&company).await, json!(["metered", 308_333]));
    assert_eq!(model.refused().len(), 1);

    // An owner's run is told why a call failed, without the key. A member's is only told that it did.
    let only_old = json!({"credentials": [credential("old")]});
    company.patch("providers/groq", only_old).await;
    assert_has(
        read(&bot, &model, note()).await,
        "Incorrect API key provided: [key]",
    );
    assert_has(
        read(&bot, &model, note().in_group(1).to_the_bot()).await,
        "not transcribed: the model for that failed.]",
    );
    assert_eq!(last_charge(&company).await, json!(["failed", 0]));
    assert!(!format!("{:?}", model.seen()).contains("canary"));
}

#[tokio::test]
async fn no_note_is_sent_that_a_budget_or_a_pause_forbids() {
    let (company, model, bot) = on_telegram(json!({})).await;
    apply_example(&company, &model).await;
    use_model(&company, "nobody/whisper-1", "False ProviderNotFound").await;
    use_model(&company, "fake/whisper-1", "False TranscriptionUnsupported").await;
    let unpriced = use_model(&company, "openai/whisper-large-v3", "False PriceUnknown").await;
    assert_has(unpriced, "pricePerMinute");
    assert_has(read(&bot, &model, note()).await, "has no known price");

    // At 6 cents a minute, the reservation for 9 seconds fits a cent only once.
    let prices = json!({"models": [{"id": "whisper-1", "pricePerMinute": 0.06}]});
    company.patch("providers/openai", prices).await;
    use_model(&company, "openai/whisper-1", "True NoFault").await;
    let own = json!({"scope": {"agent": "main"}, "limitCents": 1});
    budget(&company, "own", own).await;
    assert_has(read(&bot, &model, note()).await, HEARD);
    assert_eq!(last_charge(&company).await, json!(["metered", 4_000_000]));
    assert_has(
        read(&bot, &model, note()).await,
        "may hold 9 seconds, which cost more than Budget own has left",
    );

    for (object, stop, resume, why) in [
        (
            "budgets/own",
            json!({"limitCents": 0}),
            json!({"limitCents": 100}),
            "Budget own is spent",
        ),
        (
            "agents/main",
            json!({"state": "paused"}),
            json!({"state": null}),
            "agent main is paused",
        ),
    ] {
        company.patch(object, stop).await;
        assert_has(bot.answer(note()).await.text, "I am paused");
        company.patch(object, resume).await;
        assert_has(bot.next().await.text, why);
    }

    let off = json!({"transcription": {"enabled": false}});
    company.patch("agents/main", off).await;
    assert_has(read(&bot, &model, note()).await, "transcription is off");
    assert_eq!(model.heard().len(), 1);
}

#[tokio::test]
async fn a_note_counts_against_the_hosts_plan_and_is_paid_once_behind_a_full_queue() {
    let up = Instance::start(&["--empty"], &[]);
    let plan =
        json!({"name": "small", "providers": ["fake"], "monthlyCents": 1, "maxInboxBytes": 4096});
    let home = host(&up, json!({"plans": [plan]})).await;
    let model = home.provide("openai-completions").await;
    let prices = json!({
        "defaultPrice": {"input": 0, "output": 0},
        "models": [{"id": "whisper-1", "pricePerMinute": 0.06}],
    });
    home.patch("providers/fake", prices).await;
    let company = Company::on(&up).await;
    let main = json!({"model": "fake/small", "transcription": {"model": "fake/whisper-1"}});
    company.put(&[("Agent", "main", main)]).await;
    company
        .await_condition("agents/main", "TranscriptionReady", "True NoFault")
        .await;
    let bot = Bot::new(&company, Kind::TelegramPolling, "bot").await;
    bot.connect(&company, json!({"allowFrom": [bot.person(1)]}))
        .await;

    model.will([Act::Pause]);
    let large = Company::body("main", &"long ".repeat(1000));
    let large = tokio::spawn(Answer::of(company.post(&large)));
    until("the model's calls", 1, async || model.seen().len()).await;
    bot.say(note()).await;
    let retried = "select from traffic where tenant = $1 and not outbound and attempts > 0";
    until("the notes that wait", 1, async || {
        company.sql(retried).await
    })
    .await;
    assert_eq!(model.heard().len(), 1);
    model.release();
    assert_eq!(large.await.unwrap().status, 200);
    assert_has(bot.next().await.text, "Please move the meeting.");

    assert_has(read(&bot, &model, note()).await, "the host's plan small");
    assert_eq!(model.heard().len(), 1);
    let hosts = "select from calls where tenant = $1 and nanos = 4000000 and 'host' = any (scopes)";
    assert_eq!(company.sql(hosts).await, 1);
}

#[tokio::test]
#[ignore = "needs scripts/trial-whisper"]
async fn a_real_whisper_model_hears_a_spoken_sentence() {
    let (company, model, bot) = on_telegram(json!({})).await;
    let whisper = json!({
        "baseUrl": std::env::var("CADRE_WHISPER_URL").unwrap(),
        "models": [{"id": "whisper-tiny", "pricePerMinute": 0.006}],
    });
    company.put(&[("Provider", "whisper", whisper)]).await;
    use_model(&company, "whisper/whisper-tiny", "True NoFault").await;
    let text = read(&bot, &model, note_of(1, AUDIO, 0)).await;
    println!("{text}\n{}", json!(transcriptions(&company).await));
    assert_has(text.to_lowercase(), "thursday morning");
    assert_eq!(last_charge(&company).await, json!(["metered", 4 * SECOND]));
}
