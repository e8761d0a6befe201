//! Webhooks are taken exactly when the vendors' own SDKs take them.

use cadre_harness::{
    Company,
    chats::{Kind, PRIVATE_KEY, SIGNING_SECRET, Said, webhook},
    programs, repository, run,
};
use serde_json::{Value, json};

use super::{API, Bot};

async fn python(script: &str, input: Value) -> String {
    let mut python = tokio::process::Command::new(programs::python().await);
    run(
        python
            .arg(repository().join("tests/sdk").join(script))
            .env_clear(),
        input.to_string(),
    )
    .await
    .unwrap()
}

#[tokio::test]
async fn variants_of_a_webhook_get_the_verdict_of_the_sdk() {
    let (company, _model) = Company::staffed(API, json!({})).await;
    for (kind, name) in [
        (Kind::SlackEvents, "slack"),
        (Kind::WhatsApp, "whatsapp"),
        (Kind::Line, "line"),
        (Kind::Feishu, "feishu"),
        (Kind::Teams, "msteams"),
        (Kind::GoogleChatApp, "google-app"),
        (Kind::GoogleChatAddOn, "google-add-on"),
    ] {
        let bot = Bot::new(&company, kind, name).await;
        bot.connect(&company, json!({"allowFrom": ["*"], "accountId": name}))
            .await;
        bot.answer(Said::by(1, "é 한 \\u00e9")).await;
        let (headers, body) = bot.stage().last_hook();
        let given = json!({"spec": bot.account().0, "secret": SIGNING_SECRET, "key": *PRIVATE_KEY, "headers": headers, "body": body});
        let mut verdicts = Vec::new();
        for case in python("webhooks.py", given)
            .await
            .lines()
            .map(|line| line.parse::<Value>().unwrap())
        {
            let headers = case["headers"].as_object().unwrap().iter();
            let headers = Vec::from_iter(
                headers.map(|(name, value)| (&**name, value.as_str().unwrap().to_owned())),
            );
            let response = webhook(
                &company.http(),
                &bot.hook(&company),
                &headers,
                case["body"].as_str().unwrap(),
            )
            .send()
            .await
            .unwrap();
            let status = response.status();
            let answer = response.text().await.unwrap();
            assert_eq!(
                status,
                if case["valid"] == true { 200 } else { 401 },
                "{name} said {answer} to {case}"
            );
            assert!(
                case["answer"].is_null() || answer == case["answer"],
                "{name} said {answer} to {case}"
            );
            verdicts.push(case["valid"] == true);
        }
        assert!(
            verdicts[0] && verdicts.contains(&false),
            "{name}: {verdicts:?}"
        );
        assert_eq!(
            bot.answer(Said::by(1, "next")).await.text,
            "echo: next",
            "none was answered twice"
        );
    }
}

/// Nextcloud's SDK checks no webhook, but it signs what a bot sends. So the fake's check is held to that.
#[tokio::test]
async fn the_fake_of_talk_takes_what_nextclouds_sdk_signs() {
    let talk = Kind::Nextcloud.start().await;
    let printed = python(
        "talk.py",
        json!({"url": talk.stage().url, "secrets": [SIGNING_SECRET, "guess"]}),
    )
    .await;
    assert_eq!(
        (printed.trim(), talk.posts().await.len()),
        ("[201, 201, 401, 401]", 2)
    );
}
