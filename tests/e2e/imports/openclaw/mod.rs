//! Importing an OpenClaw configuration.

mod chats;

use cadre_harness::{Company, assert_has, repository};
use serde_json::json;

use super::{Imported, folder, import};
use crate::cli::route;

async fn of(files: &[(&str, &str)], variables: &[(&str, &str)]) -> Imported {
    import(
        &[
            "openclaw",
            folder(files).to_str().unwrap(),
            "--model=openai/gpt-5.4",
        ],
        variables,
    )
    .await
}

async fn sample(name: &str) -> Imported {
    let path = repository().join(format!("tests/cases/openclaw/{name}.json5"));
    let imported = import(
        &["openclaw", path.to_str().unwrap()],
        &[
            ("RACK_API_KEY", "canary"),
            ("DESK_URL", "http://desk.example:11434"),
        ],
    )
    .await;
    assert!(imported.is_done, "{}", imported.report);
    // A dry run, since the Channels name real services.
    let company = Company::new().await;
    company
        .up
        .kubectl(
            &["-n", &company.name, "apply", "--dry-run=server", "-f", "-"],
            &imported.manifests,
        )
        .await
        .unwrap();
    imported
}

#[tokio::test]
async fn the_bots_sample_keeps_its_ids_groups_and_order() {
    let Imported {
        specs,
        report,
        manifests,
        ..
    } = sample("bots").await;
    let guild = "810000000000004501";
    for (message, agent) in [
        (
            json!({"channel": "discord", "guildId": guild, "memberRoleIds": ["810000000000007702"]}),
            "mod-desk",
        ),
        (
            json!({"channel": "discord", "guildId": guild, "peer": {"kind": "channel", "id": "810000000000005503"}}),
            "shader-help",
        ),
        (
            json!({"channel": "telegram", "peer": {"kind": "group", "id": "-1001000000733"}}),
            "mod-desk",
        ),
        (
            json!({"channel": "telegram", "accountId": "oncall"}),
            "pager",
        ),
        (json!({"channel": "slack"}), "greeter"),
    ] {
        assert_eq!(route(&manifests, &message).await.unwrap()["agentId"], agent);
    }
    assert_eq!(
        specs["Channel/discord"]["groups"][2],
        json!({"guildId": guild, "id": "810000000000005509", "allow": false})
    );
    assert_eq!(
        specs["Channel/discord-shaders"]["groups"][1],
        json!({"guildId": "810000000000004502", "requireMention": true})
    );
    assert_eq!(
        specs["Channel/telegram-oncall"]["allowFrom"],
        json!(["tg:700200311", "700200312", "telegram:700200313"])
    );
    assert_eq!(
        specs["Agent/shader-help"]["model"],
        "rack/Qwen/Qwen2.5-Coder-32B-Instruct"
    );
    assert_eq!(
        specs["Agent/pager"]["heartbeat"],
        json!({"every": "2h", "target": "telegram", "to": "700200311"})
    );
    for part in [
        "cadre credential set discord --key token --from-env DISCORD_LANTERN_TOKEN",
        "cadre credential set telegram --key token --from-stdin    # pipe in channels.telegram.accounts.default.botToken",
        "cadre credential set groq-key --key apiKey --from-env GROQ_API_KEY",
        "gateway: Cadre's gateway is set up by its chart",
        "maxTokens: set maxOutputTokens",
    ] {
        assert_has(&report, part);
    }
}

#[tokio::test]
async fn the_first_audio_model_that_can_be_called_transcribes() {
    let config = r#"{tools: {media: {audio: {language: "de", maxBytes: 9, models: [
        {type: "cli", command: "whisper"}, {provider: "groq"}, {provider: "openai"}]}}}}"#;
    let Imported { specs, report, .. } = of(&[("openclaw.json", config)], &[]).await;
    assert_eq!(
        specs["Company/default"]["agentDefaults"]["transcription"],
        json!({"model": "groq/whisper-large-v3-turbo", "language": "de"})
    );
    assert_has(&report, "cadre credential set groq-key");
    assert_has(&report, "voice notes go to one model");
    assert_has(&report, "voice notes have only a model and a language");

    let relayed = config.replace("maxBytes: 9", r#"baseUrl: "http://box/v1""#);
    let Imported { specs, .. } = of(&[("openclaw.json", &relayed)], &[]).await;
    assert!(specs["Company/default"]["agentDefaults"]["transcription"].is_null());
}

#[tokio::test]
async fn thinking_becomes_effort_and_the_browser_stays_on() {
    let config = r#"{browser: {enabled: true, cdpUrl: "http://box:9222"}, agents: {defaults: {thinkingDefault: "minimal"},
        list: [{id: "a", thinkingDefault: "XHigh"}, {id: "b", thinkingDefault: "off"}, {id: "c", thinkingDefault: "hard"}]}}"#;
    let Imported { specs, report, .. } = of(&[("openclaw.json", config)], &[]).await;
    let defaults = &specs["Company/default"]["agentDefaults"];
    assert_eq!(defaults["tools"]["browser"], json!({"enabled": true}));
    let efforts = [
        defaults,
        &specs["Agent/a"],
        &specs["Agent/b"],
        &specs["Agent/c"],
    ]
    .map(|spec| &spec["effort"]);
    assert_eq!(json!(efforts), json!(["low", "max", "none", null]));
    assert_has(&report, "set effort to none");
    assert_has(&report, "docs/browser.md");
}

#[tokio::test]
async fn a_hosted_models_price_of_zero_is_taken_as_unknown() {
    let imported = sample("zero-cost").await;
    assert_eq!(
        imported.specs["Provider/openai"]["models"],
        json!([{"id": "gpt-4o"}])
    );
    assert_has(imported.report, "a price of zero is taken as unknown");
}

#[tokio::test]
async fn a_hosted_provider_gets_a_credential_wherever_its_key_was() {
    let Imported { specs, report, .. } = sample("key-elsewhere").await;
    for name in ["heron", "moonshot"] {
        let secret = format!("{name}-key");
        assert_eq!(
            specs[&format!("Provider/{name}")]["credentials"],
            json!([{"secretKeyRef": {"name": secret, "key": "apiKey"}}])
        );
        assert_has(
            &report,
            &format!("cadre credential set {secret} --key apiKey --from-stdin"),
        );
    }
}

#[tokio::test]
async fn also_allow_widens_the_profile_and_advice_fits_the_setting() {
    let Imported { specs, report, .. } = sample("wrong-advice").await;
    assert_eq!(
        specs["Company/default"]["agentDefaults"]["tools"],
        json!({"profile": "full", "allow": ["exec", "session_status"]})
    );
    assert_has(
        &report,
        "docker.memory: the sandbox is inside the agent's pod; set pod.resources",
    );
    assert_has(
        &report,
        "fetch.timeoutSeconds: this tool has no such setting",
    );
}

#[tokio::test]
async fn what_a_schema_would_refuse_is_changed_or_listed() {
    let Imported { specs, report, .. } = sample("alias-with-space").await;
    assert_eq!(
        specs["Provider/anthropic"]["models"][0]["alias"],
        "Daily-driver-(fast)"
    );
    assert_has(report, "no spaces or slashes");
    let specs = sample("odd-variable").await.specs;
    assert_eq!(
        specs["Provider/desk"]["baseUrl"],
        "http://desk.example:11434/v1"
    );

    let Imported { specs, report, .. } = sample("untidy").await;
    let defaults = &specs["Company/default"]["agentDefaults"];
    assert_eq!(defaults["tools"], json!({"profile": "minimal"}));
    assert_eq!(defaults["model"], "anthropic/claude-opus-4-6");
    assert_eq!(
        defaults["fallbacks"],
        json!([
            "openai/gpt-5.4",
            "ollama/qwen3:8b",
            "anthropic/claude-haiku-4-5"
        ])
    );
    assert_eq!(
        defaults["heartbeat"],
        json!({"every": "90m", "target": "telegram", "to": "7001"})
    );
    assert_eq!(
        specs["Provider/rack"],
        json!({"baseUrl": "http://192.168.1.9:8000/v1", "models": [{"id": "a"}]})
    );
    assert!(!specs.contains_key("Channel/feishu") && !report.contains("set feishu"));
    for part in [
        "fallbacks.3 is taken out",
        "identity.emoji is taken out",
        "userTimezone: it is no IANA time zone",
        "Channel feishu: spec.appId",
        "models.providers.mystery: it has no baseUrl",
        "openai-codex:default: subscriptions",
        "tools.web.search: web_search needs",
        "docker.binds: a pod has no folder",
        "setupCommand: it names a path that no pod has",
        "Provider ollama spec.baseUrl: it is on localhost",
        "Provider rack spec.baseUrl: it is on a private network",
    ] {
        assert_has(&report, part);
    }
}

#[tokio::test]
async fn the_household_sample_keeps_its_collections_and_says_what_cannot_work() {
    let Imported { specs, report, .. } = sample("household").await;
    let talk = json!({"name": "kitchen-talk", "agent": "kitchen"});
    assert_eq!(
        specs["Agent/butler"]["memory"]["collections"],
        json!([talk, {"name": "receipts", "path": "receipts", "pattern": "*.md"}])
    );
    assert_eq!(
        specs["Agent/kitchen"]["memory"]["shareWith"],
        json!(["jiwoo", "haneul", "butler", "bakery", "thesis"])
    );
    assert_eq!(
        (
            &specs["Company/default"]["defaultAgent"],
            &specs["Agent/haneul"]["skills"]
        ),
        (&json!("butler"), &json!([]))
    );
    assert_eq!(
        specs["Provider/anthropic"]["models"],
        json!([{"id": "claude-opus-4-6", "alias": "big"}])
    );
    assert_eq!(
        (
            &specs["Channel/whatsapp-web-house"]["dmPolicy"],
            &specs["Channel/whatsapp-web-shop"]["dmPolicy"]
        ),
        (&json!("allowlist"), &json!("open"))
    );
    for part in [
        "`cadre channels login whatsapp-web-house`",
        "setupCommand needs root",
        "is on localhost",
        "shop.authDir:",
        "memory: Cadre searches",
    ] {
        assert_has(&report, part);
    }
}

#[tokio::test]
async fn includes_variables_and_the_current_form_are_read() {
    let main = r#"{$include: ["a.json5", "parts/b.json5"], bindings: [{agentId: "Ops_Team", match: {channel: "BlueBubbles", guildId: 18446744073709551615}}],
        env: {vars: {PEER: "0042"}}, tools: {allow: ["group:fs", "exec"], exec: {security: "allowlist"}}, typo: {secret: "canary"}, channels: {twitch: {}}}"#;
    let a = r#"{agents: {entries: {"Ops_Team": {name: "$${KEPT} ${WHO}"}, "ops-team": {tools: {allow: ["read", "cron"]}}, "가게": {}}},
        bindings: [{agentId: "gone", match: {channel: "x", peer: {kind: "dm", id: "${PEER}"}}}, {type: "acp"}]}"#;
    let b = r#"{channels: {discord: {$include: "c.json5", token: {source: "env", id: "BOT"}}}}"#;
    let c =
        r#"{guilds: {"1": {users: ["2"]}}, accounts: {off: {enabled: false, token: "canary"}}}"#;
    let files = [
        ("openclaw.json", main),
        ("a.json5", a),
        ("parts/b.json5", b),
        ("parts/c.json5", c),
        (".env", "WHO=Sam"),
    ];
    let Imported {
        specs,
        report,
        is_done,
        ..
    } = of(&files, &[]).await;
    assert!(is_done, "{report}");
    let company = &specs["Company/default"];
    let spec = |name: &str| {
        specs
            .get(name)
            .unwrap_or_else(|| panic!("{name} is not in {specs:?}"))
    };
    assert_eq!(
        [
            &company["defaultAgent"],
            &company["agentDefaults"]["model"],
            &company["session"]["reset"]["mode"]
        ],
        ["ops-team-2", "openai/gpt-5.4", "none"]
    );
    assert_eq!(
        (
            &spec("Agent/ops-team-2")["identity"]["name"],
            &spec("Agent/ops-team")["tools"]["allow"]
        ),
        (&json!("${KEPT} Sam"), &json!(["read"]))
    );
    assert_eq!(company["agentDefaults"]["tools"]["deny"], json!(["exec"]));
    assert_eq!(company["session"]["dmScope"], "main");
    let open =
        r#"{channels: {telegram: {botToken: "canary", dmPolicy: "open", allowFrom: ["*"]}}}"#;
    assert!(
        of(&[("openclaw.json", open)], &[]).await.specs["Company/default"]["session"]["dmScope"]
            .is_null()
    );
    assert_eq!(
        spec("Binding/ops-team-2-x"),
        &json!({"agent": "ops-team-2", "priority": 3, "match": {"channel": "x", "peer": {"kind": "dm", "id": "0042"}}})
    );
    assert_eq!(
        spec("Binding/ops-team-2-imessage")["match"]["guildId"],
        "18446744073709551615"
    );
    assert_eq!(
        spec("Channel/discord")["groups"],
        json!([{"guildId": "1", "allow": false}])
    );
    for part in [
        "--from-env BOT",
        "\"gone\", which is not in the list",
        "bindings[1]: Cadre has no ACP",
        "channels.twitch: Cadre has no Channel of this type",
        "typo: ",
        "guilds.1.users: ",
        "it is turned off",
    ] {
        assert_has(&report, part);
    }
}

#[tokio::test]
async fn what_cannot_be_read_rightly_is_refused_with_its_cause() {
    let deep = "[".repeat(100_000);
    for (text, cause) in [
        (r#"{$include: "openclaw.json"}"#, "includes itself"),
        (r#"{$include: "/etc/passwd"}"#, "must be within"),
        (
            r#"{agents: {list: [{id: "${UNSET}"}]}}"#,
            "agents.list[0].id needs the variable UNSET",
        ),
        (
            r#"{channels: {telegram: {allowFrom: [1.2e20]}}}"#,
            "allowFrom[0] must be text",
        ),
        (
            r#"{channels: {telegram: {allowFrom: [123456789012345678901234567890]}}}"#,
            "quotes",
        ),
        ("{\n  token: 'canary' b\n}", "line 2"),
        ("[]", "one object"),
        (
            r#"{models: {providers: {a: {baseUrl: "${env.UNSET}"}}}}"#,
            "needs the variable UNSET",
        ),
        (
            r#"{models: {providers: {a: {baseUrl: "https://{{host}}/v1"}}}}"#,
            "has a placeholder",
        ),
        (&deep, "nests more than"),
        (
            "{channels: {telegram: {allowFrom: [NaN]}}}",
            "NaN or Infinity",
        ),
    ] {
        let imported = of(&[("openclaw.json", text)], &[]).await;
        assert!(
            !imported.is_done && imported.manifests.is_empty() && imported.report.contains(cause),
            "{text:.80}: {imported:?}"
        );
    }
}
