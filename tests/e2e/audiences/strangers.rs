//! Whoever an open Channel lets in.

use cadre_harness::{Answer, Company, assert_has, chats::Said};
use serde_json::json;

use super::{API, Household, exec, read, saved_path, with_file, write};
use crate::runtime::admit_strangers;

#[tokio::test]
async fn a_stranger_can_talk_and_read_their_own_files_and_gets_more_only_by_name() {
    let workspace = json!({"seed": {"USER.md": "SECRET-user", "MEMORY.md": "SECRET-memory"}, "files": {"faq.md": "Open daily."}});
    let main = json!({"role": "ceo", "workspace": workspace, "pod": {"env": [{"name": "DEPLOY", "value": "SECRET-env"}]},
        "mcpServers": [{"name": "near", "command": ["env", "OPENSSL_CONF=/dev/null", "mcp-server-everything", "stdio"]}]});
    let home = Household::new(main, json!({"dmPolicy": "open"})).await;
    let Household {
        company,
        model,
        bot,
    } = &home;
    company.install_node_packages("main").await;
    bot.answer(with_file(1, "mine.txt", "FIRST-file")).await;
    let sent = saved_path(model);
    assert_eq!(model.last().tools, ["read"]);
    assert_eq!(
        home.calls(Said::by(1, "Read it"), &[read(&sent)]).await,
        ["tool: FIRST-file"]
    );

    let others = company
        .volume("main")
        .await
        .join("strangers")
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let attempts = [
        read(&sent),
        read(others.join("work").join(&sent).to_str().unwrap()),
        read("faq.md"),
        read("USER.md"),
        exec("env"),
        write("a.txt", "a"),
        ("web_fetch", json!({"url": "http://127.0.0.1:9"})),
        ("near__get-env", json!({})),
    ];
    for result in home.calls(Said::by(2, "Try"), &attempts).await {
        assert_has(result, "Error");
    }

    company
        .patch(
            "agents/main",
            json!({"tools": {"strangers": ["exec", "near__get-env", "write"], "deny": ["write"]}}),
        )
        .await;
    let granted = home
        .calls(
            Said::by(3, "Try"),
            &[exec("cat faq.md; env"), ("near__get-env", json!({}))],
        )
        .await;
    assert_eq!(model.last().tools, ["read", "exec", "near__get-env"]);
    assert!(
        granted[0].contains("Open daily.") && granted.iter().all(|result| result.contains("PATH")),
        "{granted:?}"
    );
    assert!(
        model
            .seen()
            .iter()
            .all(|seen| !seen.body.to_string().contains("SECRET"))
    );

    company
        .patch(
            "agents/main",
            json!({"tools": {"strangers": ["exec", "pod.env"]}}),
        )
        .await;
    assert_has(
        &home
            .calls(Said::by(3, "Try"), &[exec("echo $DEPLOY")])
            .await[0],
        "SECRET-env",
    );
}

#[tokio::test]
async fn the_owners_own_program_answers_a_stranger_without_the_pods_environment_or_the_company_api()
{
    let script = r#"echo "[$DEPLOY]"; cat MEMORY.md 2>&1
        curl -s -o /dev/null -w '%{http_code}' -H "Authorization: Bearer $PAPERCLIP_API_KEY" "$PAPERCLIP_API_URL/api/agents/me""#;
    let main = json!({"role": "ceo", "adapter": {"type": "process", "command": ["sh", "./work.sh"]},
        "workspace": {"files": {"work.sh": script}, "seed": {"MEMORY.md": "SECRET"}}, "pod": {"env": [{"name": "DEPLOY", "value": "SECRET"}]}});
    let (company, _model) = Company::staffed(API, main).await;
    company.install_curl("main").await;
    admit_strangers(&company).await;
    assert_eq!(company.say("hi").await, "[SECRET]\nSECRET200");
    let answer = Answer::of(company.post_as("t", &Company::body("main", "hi")))
        .await
        .text();
    assert!(
        answer.starts_with("[]") && answer.ends_with("403") && !answer.contains("SECRET"),
        "{answer}"
    );
}
