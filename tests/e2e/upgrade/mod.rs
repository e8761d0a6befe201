//! What an earlier release stored opens whole. Each folder of `tests/formats` has what one of them wrote.

mod record;

use std::{fs, path::PathBuf};

use cadre_harness::{
    Company, Instance, assert_has,
    chats::{Kind, Said},
    programs, repository, run, until,
};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::channels::Bot;

const API: &str = "anthropic-messages";
const COMPANY: &str = "acme";
const GATEWAY: &[&str] = &["gateway --identity=cadre-up"];

fn folder_of(format: &str) -> PathBuf {
    repository().join("tests/formats").join(format)
}

fn postgres(program: &str) -> Command {
    let mut command = Command::new(programs::cache().join("postgresql-18/bin").join(program));
    command.env_clear();
    command
}

/// Replaces the database, and starts a gateway that migrates it.
async fn restore_database(up: &Instance, dump: &str) {
    up.kill(GATEWAY, Signal::STOP);
    let script = format!("drop schema public cascade; create schema public;\n{dump}");
    let mut psql = postgres("psql");
    psql.args([
        "--quiet",
        "--single-transaction",
        "--set=ON_ERROR_STOP=1",
        "--file=-",
        &up.database_uri("postgres"),
    ]);
    run(&mut psql, &script).await.unwrap();
    up.kill(GATEWAY, Signal::KILL);
    until("how often a gateway has started", 2, async || {
        up.log("gateway").matches("\"serving\"").count()
    })
    .await;
}

#[tokio::test]
async fn the_first_format_keeps_its_conversations_spend_issues_and_pairings() {
    let stored = folder_of("1");
    let read = |name: &str| fs::read_to_string(stored.join(name)).unwrap();
    let up = Instance::start(&["--empty"], &[]);
    restore_database(&up, &read("database.sql")).await;
    let company = Company::existing(&up, COMPANY).await;
    company.create_namespace().await;
    until("whether its rows are adopted", true, async || {
        company.cadre(&["tenant", "adopt"], "").await.is_ok()
    })
    .await;

    // The Agent comes alone at first, so that nothing runs before its volume is back.
    let model = company.staff(API, json!({"state": "paused"})).await;
    company
        .await_field(
            "persistentvolumeclaims/cadre-main",
            "/metadata/name",
            "cadre-main",
        )
        .await;
    let volume = company.volume("main").await;
    fs::create_dir_all(&volume).unwrap();
    run(
        Command::new("cp")
            .arg("-R")
            .arg(stored.join("volume/."))
            .arg(&volume),
        "",
    )
    .await
    .unwrap();
    company.apply(&read("resources.yaml")).await;
    company
        .patch("providers/fake", json!({"baseUrl": model.url}))
        .await;
    company
        .patch("agents/main", json!({"state": "active"}))
        .await;
    let bot = Bot::new(&company, Kind::TelegramPolling, "bot").await;
    bot.stage().skip_ids(1000);
    bot.connect(&company, json!({})).await;

    let spent: Value = read("spend.json").parse().unwrap();
    assert_eq!(record::spend(&company).await, spent);
    company
        .await_field("issues/finished", "/status/phase", "done")
        .await;
    company
        .await_condition("issues/asking", "Workable", "False Question")
        .await;
    assert_has(
        company
            .cadre(&["issue", "show", "finished"], "")
            .await
            .unwrap(),
        "The fence is green.",
    );
    assert!(model.seen().is_empty(), "no finished work runs again");

    company.say("And now?").await;
    assert_has(
        model.last().body.to_string(),
        "The caller's word is cobalt.",
    );
    bot.answer(Said::by(1, "And now?")).await;
    let request = model.last().body.to_string();
    assert_has(&request, "The owner's word is amber.");
    assert_has(&request, "The note's word is indigo.");
    // The second person is still paired, and no longer shares the first one's session.
    assert_eq!(bot.answer(Said::by(2, "And I?")).await.text, "echo: And I?");
    assert!(!model.last().body.to_string().contains("amber"));

    let calls = model.seen().len();
    company
        .cadre(&["issue", "comment", "asking", "Blue."], "")
        .await
        .unwrap();
    until("whether the Issue goes on", true, async || {
        model.seen().len() > calls
    })
    .await;
    assert_has(model.seen()[calls].body.to_string(), "Which colour?");
}
