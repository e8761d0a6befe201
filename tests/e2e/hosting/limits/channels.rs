//! Files to and from a chat platform.

use cadre_harness::{
    Company,
    chats::{Kind, Said},
};
use cadre_store::{NewInbound, Store};
use serde_json::json;
use uuid::Uuid;

use super::{API, MIB};
use crate::channels::Bot;

#[tokio::test]
async fn a_message_brings_ten_files_and_eight_links_are_fetched_at_once() {
    // The other tests' links would count too.
    let up = cadre_harness::Instance::start(&["--empty"], &[]);
    let company = Company::on(&up).await;
    let model = company.staff(API, json!({})).await;
    let bot = Bot::new(&company, Kind::Line, "bot").await;
    let person = bot.person(1);
    bot.connect(&company, json!({"allowFrom": [person]})).await;
    let uid = company
        .kubectl(&[
            "get",
            "namespace",
            &company.name,
            "-o=jsonpath={.metadata.uid}",
        ])
        .await
        .unwrap();
    let tenant = Store::new(&up.database_uri("postgres"))
        .unwrap()
        .tenant(&company.name, &uid)
        .await
        .unwrap();

    let file = tenant
        .keep_file(Uuid::now_v7(), &vec![0; 16 * MIB])
        .await
        .unwrap()
        .unwrap();
    tenant.link_file(file).await.unwrap();
    let mut unread = Vec::new();
    for _ in 0..9 {
        unread.push(
            company
                .http()
                .get(format!("{}/files/{file}/a", bot.hook(&company)))
                .send()
                .await
                .unwrap(),
        );
    }
    assert_eq!(
        Vec::from_iter(unread.iter().map(|answer| answer.status().as_u16())),
        [&[200; 8][..], &[503]].concat()
    );

    // No platform's app sends as many.
    let arrival = json!({
        "key": "many", "text": "Many", "address": {"chat": person, "isPerson": true}, "sender": {"id": person},
        "origin": {"channel": "line", "peer": {"kind": "direct", "id": person}}, "attachments": vec![json!({"reference": "1"}); 12],
    });
    tenant
        .take_in(
            "bot",
            &[NewInbound {
                key: "many".into(),
                lane: "many".into(),
                body: arrival.to_string(),
            }],
        )
        .await
        .unwrap();
    bot.answer(Said::by(1, "And?")).await;
    let asked = || {
        model
            .seen()
            .into_iter()
            .flat_map(|seen| seen.messages)
            .find(|said| said.contains("Many"))
    };
    cadre_harness::until("whether it has arrived", true, async || asked().is_some()).await;
    assert_eq!(
        ["[The file", "at most 10"].map(|part| asked().unwrap().matches(part).count()),
        [11, 1]
    );
}
