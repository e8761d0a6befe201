//! Who a pairing makes an owner, and of which bot.

use cadre_harness::{
    Act, Company, assert_has,
    chats::{Kind, Said},
    until,
};
use serde_json::json;

use super::{API, Household};
use crate::channels::Bot;

#[tokio::test]
async fn nobody_inherits_the_first_persons_place_and_owner_gives_it() {
    let home = Household::new(json!({}), json!({})).await;
    home.pair(1, &[]).await;
    home.pair(2, &[]).await;
    let job = (
        "cron",
        json!({"action": "add", "text": "Stretch", "cron": "0 0 29 2 *"}),
    );
    home.calls(Said::by(1, "FIRST"), &[job]).await;
    let cadre = async |arguments: &[&str]| home.company.cadre(arguments, "").await.unwrap();
    cadre(&["pairing", "revoke", &home.bot.person(1)]).await;
    assert_eq!(home.company.get("routines").await["items"], json!([]));
    assert!(!home.request(2, "Me?").await.contains("FIRST"));
    cadre(&["pairing", "revoke", &home.bot.person(2)]).await;
    assert_has(home.pair(3, &[]).await, "as a member");
    assert_has(
        cadre(&["pairing", "approve", "--owner", &home.bot.person(3)]).await,
        "as an owner",
    );
    assert_has(home.request(3, "Me?").await, "FIRST");
    assert_has(home.pair(4, &["--owner"]).await, "as an owner");
    assert_eq!(
        cadre(&["pairing", "list"]).await.matches(" owner ").count(),
        2
    );
}

#[tokio::test]
async fn pairings_that_name_no_bot_keep_the_first_person_their_history() {
    let home = Household::new(json!({}), json!({})).await;
    home.pair(1, &[]).await;
    home.pair(2, &[]).await;
    home.request(1, "FIRST").await;
    home.company
        .kubectl(&["delete", "channel", "bot"])
        .await
        .unwrap();
    // As the first format stored them.
    home.company
        .sql("update pairings set bot = null, is_first = false where tenant = $1")
        .await;
    home.company
        .sql("update accounts set bot = null where tenant = $1")
        .await;
    home.company
        .sql("update sessions set audience = null where tenant = $1")
        .await;
    home.bot.connect(&home.company, json!({})).await;
    assert!(!home.request(2, "Me?").await.contains("FIRST"));
    assert_has(home.request(1, "Me?").await, "FIRST");
}

#[tokio::test]
async fn a_job_that_names_no_audience_goes_to_the_person_who_asked_for_it() {
    let home = Household::new(json!({}), json!({"owners": [1], "allowFrom": [2]})).await;
    for (person, text) in [(1, "first"), (2, "second")] {
        let job = json!({"action": "add", "cron": "0 9 1 1 *", "text": text});
        home.calls(Said::by(person, "Remind me"), &[("cron", job)])
            .await;
    }
    let audiences = async || {
        let path = r"jsonpath={.items[*].metadata.annotations.cadre\.dev/audience}";
        home.company
            .kubectl(&["get", "routines", "-o", path])
            .await
            .unwrap()
    };
    let before = audiences().await;
    assert!(
        before.contains("owner") && before.contains("member/"),
        "{before}"
    );
    // As the first format stored them.
    home.company
        .kubectl(&["annotate", "routines", "--all", "cadre.dev/audience-"])
        .await
        .unwrap();
    until("both have their audience again", before, audiences).await;
}

#[tokio::test]
async fn an_owner_who_is_listed_by_their_address_keeps_their_job() {
    let (company, model) = Company::staffed(API, json!({})).await;
    let bot = Bot::new(&company, Kind::GoogleChatApp, "bot").await;
    bot.connect(&company, json!({"allowFrom": ["person1@example.com"]}))
        .await;
    model.will([Act::Call(
        "",
        vec![(
            "cron",
            json!({"action": "add", "cron": "0 9 1 1 *", "text": "Rest"}),
        )],
    )]);
    bot.answer(Said::by(1, "Remind me")).await;
    company
        .kubectl(&["annotate", "routines", "--all", "cadre.dev/audience-"])
        .await
        .unwrap();
    let audience = async || {
        company.get("routines").await["items"][0]["metadata"]["annotations"]["cadre.dev/audience"]
            .take()
    };
    until("its audience", "owner", audience).await;
}

#[tokio::test]
async fn a_pairing_does_not_pass_to_another_bot_of_the_same_name() {
    let home = Household::new(json!({}), json!({})).await;
    home.pair(1, &[]).await;
    home.company
        .kubectl(&["delete", "channel", "bot"])
        .await
        .unwrap();
    let other = Bot::new(&home.company, Kind::TelegramPolling, "bot").await;
    other.stage().become_another_bot();
    other.connect(&home.company, json!({})).await;
    assert_eq!(
        home.company
            .cadre(&["pairing", "list", "-o=json"], "")
            .await
            .unwrap(),
        "[]"
    );
    assert_has(
        other.answer(Said::by(1, "hello")).await.text,
        "pairing code",
    );
    assert!(home.model.seen().is_empty());
}
