//! Which agent gets a message, and when.

use cadre_harness::{
    Act, Answer, Company, assert_has,
    chats::{Kind, Said},
    until,
};
use serde_json::{Value, json};

use super::{API, Bot, on_telegram};

#[tokio::test]
async fn a_message_is_held_until_a_binding_and_its_agent_exist() {
    let (company, _model, bot) = on_telegram(json!({})).await;
    company
        .patch("channels/bot", json!({"unmatched": "hold"}))
        .await;
    for text in ["/whoami", "second"] {
        bot.say(Said::by(1, text)).await;
    }
    until("the messages that are held", 2, async || {
        bot.status(&company).await["queues"]["held"].take()
    })
    .await;
    company
        .put(&[(
            "Binding",
            "all",
            json!({"agent": "late", "match": {"channel": "telegram"}}),
        )])
        .await;
    company
        .await_condition("bindings/all", "Ready", "False AgentNotFound")
        .await;
    assert_eq!(company.messages().await.len(), 0);
    company.put(&[("Agent", "late", json!({}))]).await;
    let expected = [
        &format!(
            "You are peer:bot:{}, in the session agent:late:main. You are an owner.",
            bot.person(1)
        ),
        "echo: second",
    ];
    assert_eq!([bot.next().await.text, bot.next().await.text], expected);
}

#[tokio::test]
async fn a_paused_agents_senders_are_told_once_and_answered_later() {
    let (company, model, bot) = on_telegram(json!({"state": "paused"})).await;
    assert_has(bot.answer(Said::by(1, "a")).await.text, "I am paused");
    bot.say(Said::by(1, "b")).await;
    until("the messages", 2, async || company.messages().await.len()).await;
    company
        .patch("agents/main", json!({"state": "active"}))
        .await;
    assert_eq!(bot.next().await.text, "echo: a\n\nb");

    company
        .put(&[("Budget", "none", json!({"limitTokens": 1}))])
        .await;
    company
        .await_condition("budgets/none", "Exhausted", "True BudgetExhausted")
        .await;
    assert_has(bot.answer(Said::by(1, "c")).await.text, "I am paused");
    model.will([Act::Refuse(400, json!({"message": "Something private"}))]);
    company
        .kubectl(&["delete", "budget", "none"])
        .await
        .unwrap();
    let sorry = bot.next().await.text;
    assert!(
        sorry.starts_with("Sorry, I could not answer that (") && !sorry.contains("private"),
        "{sorry}"
    );
}

#[tokio::test]
async fn a_reply_goes_to_who_asked_though_another_writes_in_the_same_session_meanwhile() {
    let (company, model, telegram) = on_telegram(json!({"queue": {"mode": "steer"}})).await;
    company
        .patch("companies/default", json!({"session": {"dmScope": "main"}}))
        .await;
    let slack = Bot::new(&company, Kind::SlackSocket, "slack").await;
    slack
        .connect(
            &company,
            json!({"allowFrom": [slack.person(1), slack.person(2)]}),
        )
        .await;
    assert_has(
        company
            .await_condition("channels/slack", "SessionsIsolated", "False SharedSession")
            .await,
        "agent:main:main",
    );
    model.will([Act::Pause]);
    telegram.say(Said::by(1, "from telegram")).await;
    until("model calls", 1, async || model.seen().len()).await;
    for (person, count) in [(1, 2), (2, 3)] {
        slack
            .say(Said::by(person, format!("from slack {person}")))
            .await;
        until("the messages", count, async || {
            company.messages().await.len()
        })
        .await;
    }
    model.release();
    let posts = [
        telegram.next().await,
        slack.next().await,
        slack.next().await,
    ]
    .map(|post| (post.to, post.text));
    let expected = [
        (telegram.person(1), "telegram"),
        (slack.person(1), "slack 1"),
        (slack.person(2), "slack 2"),
    ];
    assert_eq!(
        posts,
        expected.map(|(to, text)| (to, format!("echo: from {text}")))
    );
    company
        .patch(
            "companies/default",
            json!({"session": {"dmScope": "per-channel-peer"}}),
        )
        .await;
    company
        .await_condition("channels/slack", "SessionsIsolated", "True Isolated")
        .await;
}

#[tokio::test]
async fn a_broadcast_reaches_each_agent_together_or_in_turn() {
    let (company, model, bot) = on_telegram(json!({})).await;
    company
        .put(&[(
            "Agent",
            "critic",
            json!({"model": "fake/large", "identity": {"name": "Momus"}}),
        )])
        .await;
    let broadcast = async |strategy: &str| {
        let all = json!({"peerId": bot.group(1).await, "agents": ["main", "critic"], "strategy": strategy});
        company
            .patch("companies/default", json!({"broadcast": [all]}))
            .await;
    };
    broadcast("sequential").await;
    model.will([Act::Pause]);
    bot.say(Said::by(1, "not for them").in_group(1)).await;
    bot.say(Said::by(2, "well, momus?").in_group(1)).await;
    until("model calls", 1, async || model.seen().len()).await;
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    assert_eq!(company.messages().await.len(), 1);
    model.release();
    assert_eq!(bot.next().await.text, bot.next().await.text);
    assert_eq!(
        Vec::from_iter(
            model
                .seen()
                .into_iter()
                .map(|seen| (seen.model, seen.messages.len()))
        ),
        [("small".into(), 1), ("large".into(), 1)]
    );

    broadcast("parallel").await;
    model.will([Act::Hang, Act::Hang]);
    bot.say(Said::by(1, "both").in_group(1).to_the_bot()).await;
    until("model calls", 4, async || model.seen().len()).await;
    bot.say(Said::by(1, "/stop").in_group(1).to_the_bot()).await;
    assert_eq!(
        [bot.next().await.text, bot.next().await.text],
        ["Stopped."; 2]
    );
    let message =
        json!({"channel": "telegram", "peer": {"kind": "group", "id": bot.group(1).await}})
            .to_string();
    let route: Value = company
        .cadre(&["route", "--message", &message, "-o=json"], "")
        .await
        .unwrap()
        .parse()
        .unwrap();
    assert_eq!(
        (&route["matchedBy"], &route["alsoTo"]),
        (&json!("broadcast"), &json!(["critic"]))
    );
}

#[tokio::test]
async fn three_strangers_get_a_code_and_only_an_editor_lets_one_in() {
    let (company, model, bot) = on_telegram(json!({})).await;
    for person in 2..=4 {
        assert_has(
            bot.answer(Said::by(person, "hi")).await.text,
            "pairing code",
        );
    }
    bot.is_refused(
        &company,
        Said::by(5, "hi"),
        "the sender is not paired, and too many others have asked to be",
    )
    .await;
    let requests: Value = company
        .cadre(&["pairing", "list", "telegram", "-o=json"], "")
        .await
        .unwrap()
        .parse()
        .unwrap();
    let code = requests[0]["code"].as_str().unwrap();
    assert!(
        code.len() == 8 && !code.contains(['I', 'O', '0', '1']),
        "{code}"
    );

    company
        .kubectl(&["create", "serviceaccount", "viewer"])
        .await
        .unwrap();
    company
        .kubectl(&[
            "create",
            "role",
            "viewer",
            "--verb=list",
            "--resource=channels.cadre.dev",
        ])
        .await
        .unwrap();
    company
        .kubectl(&[
            "create",
            "rolebinding",
            "viewer",
            "--role=viewer",
            &format!("--serviceaccount={}:viewer", company.name),
        ])
        .await
        .unwrap();
    let request = company
        .http()
        .post(company.url("pairings/approve"))
        .bearer_auth(
            company
                .kubectl(&["create", "token", "viewer"])
                .await
                .unwrap(),
        );
    Answer::of(request.json(&json!({"code": code})))
        .await
        .assert_error(403, "Forbidden", "may not patch channels");
    assert_has(
        company
            .cadre(&["pairing", "approve", "AAAAAAAA"], "")
            .await
            .unwrap_err(),
        "no such pairing",
    );
    assert_has(
        Company::new()
            .await
            .cadre(&["pairing", "approve", code], "")
            .await
            .unwrap_err(),
        "no such pairing",
    );

    company
        .cadre(&["pairing", "approve", "telegram", code], "")
        .await
        .unwrap();
    assert_eq!(
        [
            bot.next().await.to,
            bot.answer(Said::by(2, "hi")).await.text
        ],
        [bot.person(2), "echo: hi".into()]
    );
    company
        .await_condition("channels/bot", "SessionsIsolated", "True Isolated")
        .await;
    company
        .cadre(&["pairing", "revoke", &bot.person(2)], "")
        .await
        .unwrap();
    assert_has(bot.answer(Said::by(2, "hi")).await.text, "pairing code");

    let database = sqlx::PgPool::connect(&company.up.database_uri("postgres"))
        .await
        .unwrap();
    let code = requests[1]["code"].as_str().unwrap();
    sqlx::query("update pairings set requested_at = now() - interval '61 minutes' where code = $1")
        .bind(code)
        .execute(&database)
        .await
        .unwrap();
    assert_has(
        company
            .cadre(&["pairing", "approve", code], "")
            .await
            .unwrap_err(),
        "its hour has passed",
    );
    assert!(!bot.answer(Said::by(3, "hi")).await.text.contains(code));
    assert_eq!(model.seen().len(), 1);
}

#[tokio::test]
async fn settings_that_cannot_work_are_refused_or_named() {
    let (company, _model) = Company::staffed(API, json!({})).await;
    let secret = json!({"name": "bot"});
    for (spec, reason) in [
        (json!({"type": "telegram"}), "needs secretRef"),
        (
            json!({"type": "matrix", "secretRef": secret}),
            "needs baseUrl",
        ),
        (
            json!({"type": "irc", "baseUrl": "https://a.example", "nick": "a"}),
            "begins with ircs://",
        ),
        (
            json!({"type": "irc", "baseUrl": "irc://a.example", "nick": "a b"}),
            "spec.nick",
        ),
        (
            json!({"type": "whatsapp", "secretRef": secret}),
            "needs phoneNumberId",
        ),
        (
            json!({"type": "api", "secretRef": secret, "allowFrom": ["1"]}),
            "takes no policy",
        ),
        (
            json!({"type": "discord", "secretRef": secret, "allowFrom": [1]}),
            "must be of type string",
        ),
        (
            json!({"type": "discord", "secretRef": secret, "groups": [{}]}),
            "give an id",
        ),
    ] {
        assert_has(
            company
                .try_apply(&Company::manifest("Channel", "bad", &spec))
                .await
                .unwrap_err(),
            reason,
        );
    }

    let bot = Bot::new(&company, Kind::SlackSocket, "bot").await;
    company.secret("half", json!({"token": "t"})).await;
    bot.apply(&company, json!({"secretRef": {"name": "half"}}))
        .await;
    assert_has(
        company
            .await_condition("channels/bot", "Ready", "False SecretKeyNotFound")
            .await,
        "appToken or signingSecret",
    );
    company
        .await_condition("channels/bot", "Connected", "False Denied")
        .await;
    bot.apply(
        &company,
        json!({"baseUrl": format!("http://127.0.0.1:{}", cadre_harness::free_port())}),
    )
    .await;
    assert_has(
        company
            .await_condition("channels/bot", "Connected", "False ConnectionFailed")
            .await,
        "Connection refused",
    );

    bot.connect(&company, json!({})).await;
    company
        .put(&[(
            "Binding",
            "room",
            json!({"agent": "main", "match": {"channel": "slack", "peer": {"kind": "channel", "id": "C01"}}}),
        )])
        .await;
    assert_has(
        company
            .await_condition("bindings/room", "Admitted", "False GroupNotAdmitted")
            .await,
        "not in groups",
    );
    bot.is_refused(
        &company,
        Said::by(1, "hi").in_group(1).to_the_bot(),
        "the group is not in groups",
    )
    .await;
    assert_has(
        company.cadre(&["channels", "status"], "").await.unwrap(),
        "refused U01 in group C01",
    );
    company
        .patch("channels/bot", json!({"groups": [{"id": "C01"}]}))
        .await;
    company
        .await_condition("bindings/room", "Admitted", "True GroupAdmitted")
        .await;
    company
        .patch(
            "companies/default",
            json!({"notify": [{"channel": "telegram", "to": "1"}]}),
        )
        .await;
    company
        .await_condition("companies/default", "Ready", "False ChannelNotFound")
        .await;
}
