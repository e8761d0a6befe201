//! The chat accounts of an OpenClaw configuration, and the state that goes with them.

use super::{of, sample};
use crate::cli::route;
use crate::imports::{Imported, folder, import};
use cadre_harness::{
    Company, assert_has,
    chats::{Kind, Said},
    repository, until,
};
use serde_json::{Value, json};

#[tokio::test]
async fn personal_accounts_keep_their_people_under_cadres_names() {
    let Imported {
        specs,
        report,
        manifests,
        ..
    } = sample("personal").await;
    let group = "120363000000004417@g.us";
    let admission = |name: &str| {
        let spec = &specs[&format!("Channel/{name}")];
        let fields = [
            "type",
            "dmPolicy",
            "allowFrom",
            "groupPolicy",
            "groups",
            "groupAllowFrom",
        ];
        json!(fields.map(|field| &spec[field]))
    };
    let sam = "whatsapp-web:+15555550101";
    assert_eq!(
        admission("whatsapp-web"),
        json!(["whatsapp-web", "pairing", [sam], null, [{"id": "*"}], null])
    );
    assert_eq!(
        admission("whatsapp-web-club"),
        json!(["whatsapp-web", "pairing", [sam], "allowlist", [{"id": group}], ["*"]])
    );
    assert_eq!(
        admission("whatsapp-web-quiet"),
        json!(["whatsapp-web", "disabled", [], null, [{"id": group}], []])
    );
    assert_eq!(
        admission("zalouser"),
        json!([
            "zalouser",
            null,
            ["zalouser:4100000000000000001", "Lan"],
            null,
            null,
            ["4100000000000000001"]
        ])
    );

    let company = &specs["Company/default"];
    assert_eq!(
        company["session"]["identityLinks"][0]["ids"],
        json!([sam, "zalouser:4100000000000000001", "telegram:7"])
    );
    assert_eq!(
        company["session"]["resetByChannel"]["whatsapp-web"]["mode"],
        "idle"
    );
    assert_eq!(company["broadcast"][0]["channel"], "whatsapp-web");
    assert_eq!(
        company["agentDefaults"]["heartbeat"],
        json!({"every": "1h", "target": "whatsapp-web", "to": sam})
    );
    for message in [
        json!({"channel": "whatsapp-web", "accountId": "club", "peer": {"kind": "group", "id": group}}),
        json!({"channel": "zalouser", "peer": {"kind": "direct", "id": "4100000000000000001"}}),
    ] {
        assert_eq!(
            route(&manifests, &message).await.unwrap()["agentId"],
            "club"
        );
    }
    for part in [
        "set whatsapp-web-club --key stateKey --from-stdin",
        "set zalouser --key stateKey",
        "set zalouser --key token",
        "`cadre channels login zalouser`",
        "Channel whatsapp-web sends strangers no pairing code",
        "Channel whatsapp-web-quiet hears nobody in its groups",
        "Channel zalouser lists people or groups by name",
        "channels.whatsapp (old): it is turned off",
        "default.selfChatMode: the account's chat with itself",
        "zalouser.profile: a login is not carried over",
    ] {
        assert_has(&report, part);
    }
    assert!(!report.contains("no such setting"), "{report}");

    let state = folder(&[("openclaw.json", "{channels: {zalouser: {enabled: true}}}")]);
    let imported = import(&["openclaw", state.to_str().unwrap(), "-n", "acme"], &[]).await;
    let example = repository().join("examples/channels/zalouser.yaml");
    let url = imported.specs["Channel/zalouser"]["baseUrl"]
        .as_str()
        .unwrap();
    assert_has(std::fs::read_to_string(example).unwrap(), url);
}

#[tokio::test]
async fn a_pushed_state_folder_goes_on_where_it_was() {
    let (company, model) = Company::staffed("anthropic-messages", json!({})).await;
    let telegram = Kind::TelegramPolling.start().await;
    let config = json!({
        "agents": {"list": [{"id": "Home_Help", "workspace": "~/.openclaw/home", "model": "fake/small"}]}, "session": {"reset": {"mode": "none"}},
        "skills": {"load": {"extraDirs": ["~/.openclaw/packs"]}},
        "channels": {"telegram": {"apiRoot": telegram.stage().url, "allowFrom": [telegram.person(1)]}},
    });
    let id = uuid::Uuid::new_v4();
    let line = |id: &str, parent: Value, message: Value| {
        format!(
            "{}\n",
            json!({"type": "message", "id": id, "parentId": parent, "message": message})
        )
    };
    let said = |blocks: Value| json!({"role": "assistant", "api": "ollama", "content": blocks});
    let transcript = [
        format!("{}\n", json!({"type": "session", "id": id})),
        line(
            "a",
            Value::Null,
            json!({"role": "user", "content": "My cat is Miso"}),
        ),
        line(
            "b",
            json!("a"),
            said(json!([{"type": "text", "text": "A dead end"}])),
        ),
        line(
            "c",
            json!("a"),
            said(
                json!([{"type": "thinking", "thinking": "Hm"}, {"type": "toolCall", "id": "t1", "name": "read", "arguments": {}}]),
            ),
        ),
        line(
            "d",
            json!("c"),
            json!({"role": "toolResult", "toolCallId": "t1", "toolName": "read", "content": [{"type": "text", "text": "Notes"}]}),
        ),
        line(
            "e",
            json!("d"),
            said(json!([{"type": "text", "text": "Noted"}])),
        ),
        "{\"type\":\"mess".into(),
    ];
    let state = folder(&[
        ("openclaw.json", &config.to_string()),
        ("home/MEMORY.md", "Miso likes tuna"),
        (
            "home/skills/pets/feed/SKILL.md",
            "---\ndescription: Own feeding\n---\nA",
        ),
        (
            "skills/feed/SKILL.md",
            "---\ndescription: Shared feeding\n---\nB",
        ),
        (
            "skills/tides/SKILL.md",
            "---\ndescription: Shared tides\n---\nC",
        ),
        ("skills/tides/scripts/look.sh", "date"),
        (
            "packs/sea/tides/SKILL.md",
            "---\ndescription: Extra tides\n---\nD",
        ),
        (
            "packs/sea/knots/SKILL.md",
            "---\ndescription: Extra knots\n---\nE",
        ),
        (
            "agents/home_help/sessions/sessions.json",
            &json!({"agent:home_help:main": {"sessionId": id, "updatedAt": 1_700_000_000_000_i64}})
                .to_string(),
        ),
        (
            &format!("agents/home_help/sessions/{id}.jsonl"),
            &transcript.concat(),
        ),
    ]);
    company.secret("telegram", telegram.account().1).await;
    company
        .apply(
            &import(&["openclaw", state.to_str().unwrap()], &[])
                .await
                .manifests,
        )
        .await;
    company
        .await_condition("agents/home-help", "ModelReady", "True Resolved")
        .await;
    for (round, length) in [(1, 5), (2, 7)] {
        let pushed = company
            .cadre(
                &["import", "openclaw", state.to_str().unwrap(), "--push"],
                "",
            )
            .await;
        assert_eq!(pushed.unwrap(), "agent/home-help: 5 files and 1 sessions");
        telegram.say(Said::by(1, "And?")).await;
        until("the replies", round, async || telegram.posts().await.len()).await;
        let seen = model.last();
        assert_eq!(
            seen.messages[..5],
            [
                "user: My cat is Miso",
                "call: read",
                "tool: Notes",
                "assistant: Noted",
                "user: And?"
            ]
        );
        assert!(
            seen.messages.len() == length && seen.system.contains("Miso likes tuna"),
            "a second push undoes nothing"
        );
        for skill in ["Own feeding", "Shared tides", "Extra knots"] {
            assert_has(&seen.system, skill);
        }
    }
}

#[tokio::test]
async fn each_platform_becomes_a_channel_that_the_api_server_takes() {
    let main = r#"{channels: {
        signal: {account: "+15555550199", httpUrl: "http://signal.example:8080", allowFrom: ["uuid:a-b"]},
        bluebubbles: {serverUrl: "https://mac.example", password: "canary"}, imessage: {cliPath: "imsg"},
        googlechat: {serviceAccount: {private_key: "canary"}, audienceType: "project-number", audience: "123456789012"},
        msteams: {appId: "a-1", appPassword: "canary", tenantId: "t-1"}, line: {channelAccessToken: "canary", channelSecret: "${LINE}"},
        nostr: {privateKey: "canary", relays: ["wss://relay.example"]}, mattermost: {baseUrl: "https://chat.example/", botToken: "canary"},
        "nextcloud-talk": {baseUrl: "https://cloud.example", botSecret: "canary", rooms: {abc: {requireMention: false}}},
        feishu: {domain: "lark", accounts: {main: {appId: "cli_1", appSecret: "canary"}}}, zalo: {botToken: "canary"},
    }}"#;
    let Imported {
        specs,
        report,
        manifests,
        ..
    } = of(&[("openclaw.json", main)], &[]).await;
    let types = Vec::from_iter(
        specs
            .iter()
            .filter(|(name, _)| name.starts_with("Channel/"))
            .map(|(_, spec)| spec["type"].as_str().unwrap()),
    );
    assert_eq!(
        types.join(" "),
        "feishu googlechat imessage line mattermost msteams nextcloud-talk nostr signal zalo",
        "{report}"
    );
    assert_eq!(
        specs["Channel/feishu-main"]["baseUrl"],
        "https://open.larksuite.com"
    );
    for part in [
        "line --key signingSecret --from-env LINE",
        "googlechat --key serviceAccount",
        "no serverUrl of a BlueBubbles",
    ] {
        assert_has(&report, part);
    }
    assert!(!format!("{report}{manifests}").contains("canary"));
    cadre_harness::Company::new().await.apply(&manifests).await;
}
