//! Workspace files, skills, and copying them.

use std::fs;

use cadre_harness::{Act, Company, assert_has, scratch, until};
use serde_json::{Value, json};

use super::API;
use crate::tools::{call, sh};

#[tokio::test]
async fn a_new_workspace_is_bootstrapped_once_unless_that_is_skipped() {
    let (company, model) =
        Company::staffed(API, json!({"workspace": {"files": {"SOUL.md": " "}}})).await;
    company.say("Hi").await;
    assert!(
        model.last().system.contains("## BOOTSTRAP.md") && !model.last().system.contains("SOUL.md")
    );
    sh(&company, &model, "rm -f *").await;
    company.kill_agent("main");
    company.say("Hi").await;
    assert!(
        model.last().system.contains("[MISSING] USER.md")
            && !model.last().system.contains("BOOTSTRAP")
    );

    company
        .put(&[(
            "Agent",
            "plain",
            json!({"workspace": {"skipBootstrap": true}}),
        )])
        .await;
    company
        .await_condition("agents/plain", "Ready", "True Reconciled")
        .await;
    company.ask("plain", "Hi").await.text();
    assert_eq!(
        fs::read_dir(company.volume("plain").await.join("workspace"))
            .unwrap()
            .count(),
        0
    );
}

#[tokio::test]
async fn files_are_pushed_to_and_pulled_from_a_sleeping_agent_that_has_no_model() {
    let company = Company::new().await;
    company
        .put(&[(
            "Agent",
            "main",
            json!({"sleepAfter": "0s", "instructions": "Mine."}),
        )])
        .await;
    company
        .await_condition("agents/main", "Ready", "True Reconciled")
        .await;
    let [from, to] = ["from", "to"].map(scratch);
    let large = Vec::from_iter((0..1_200_000u32).map(|place| (place % 253) as u8));
    fs::create_dir(from.join("메모")).unwrap();
    for (name, bytes) in [
        ("메모/large.bin", &large[..]),
        ("empty", b""),
        ("AGENTS.md", b"Theirs."),
    ] {
        fs::write(from.join(name), bytes).unwrap();
    }
    for (verb, folder) in [("push", &from), ("pull", &to)] {
        company.await_field("pods", "/items", json!([])).await;
        assert_eq!(
            company
                .cadre(&["workspace", verb, "main", folder.to_str().unwrap()], "")
                .await
                .unwrap(),
            "2 files copied"
        );
    }
    assert!(fs::read(to.join("메모/large.bin")).unwrap() == large && to.join("empty").exists());
    assert_eq!(company.messages().await, Vec::<Value>::new());
    let token = company
        .kubectl(&["create", "token", "default"])
        .await
        .unwrap();
    let refused = company
        .http()
        .post(company.url("workspaces/main"))
        .bearer_auth(token)
        .send()
        .await
        .unwrap();
    assert_has(
        refused.text().await.unwrap(),
        "may not create agents/workspace",
    );
}

#[tokio::test]
async fn an_empty_workspace_is_pulled_as_a_folder_and_a_missing_file_fails_only_its_command() {
    let (company, _model) = Company::staffed(API, json!({})).await;
    let folder = scratch("pull").join("main");
    let pull = ["workspace", "pull", "main", folder.to_str().unwrap()];
    assert_eq!(company.cadre(&pull, "").await.unwrap(), "0 files copied");
    assert!(folder.is_dir());

    let remove = ["workspace", "rm", "main", "typo.log"];
    assert_has(company.cadre(&remove, "").await.unwrap_err(), "typo.log");
    let failed = "select from agents where tenant = $1 and last_failure is not null";
    assert_eq!(company.sql(failed).await, 0);
}

#[tokio::test]
async fn the_last_skill_of_a_name_wins_and_gates_and_allowlists_hide_others() {
    let skill = |about: &str, more: &str| {
        format!("---\ndescription: {about}\n{more}\n---\nRun {{baseDir}}/go.sh")
    };
    let needs = |what: &str| format!("metadata: {{openclaw: {{requires: {what}}}}}");
    let files = json!({
        "skills/tide/SKILL.md": skill("the workspace's <tide>", ""),
        "skills/lacking/SKILL.md": skill("lacks a program", &needs("{bins: [sh, absent-program]}")),
        "skills/keyed/SKILL.md": skill("has its settings", &needs("{anyBins: [absent, sh], env: [PORT], config: [skills.entries.keyed.config.on]}")),
        "skills/direct/SKILL.md": skill("for users", "disable-model-invocation: true\ncommand-dispatch: tool\ncommand-tool: exec"),
        "skills/broken/SKILL.md": "No front matter",
    });
    let (company, model) = Company::staffed(API, json!({"workspace": {"files": files}})).await;
    let listed = async || {
        company.say("/new Hi").await;
        Vec::from_iter(
            model
                .last()
                .system
                .split("<description>")
                .skip(1)
                .map(|rest| rest.split_once('<').unwrap().0.to_owned()),
        )
    };
    assert_has(&listed().await[0], "Write a skill");
    assert_has(
        company
            .await_condition("agents/main", "WorkspaceReady", "False Unreadable")
            .await,
        "skill/broken was left out of the last run (NoFrontMatter)",
    );

    let data =
        json!({"SKILL.md": skill("the company's", ""), "go.sh": "#!/bin/sh\necho port $PORT"});
    company
        .apply(
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "ours"}, "data": data}).to_string(),
        )
        .await;
    let managed = |name: &str| json!({"name": name, "configMapRef": {"name": "ours"}});
    let skills = json!([managed("skill-creator"), managed("tide"), {"name": "keyed", "env": {"PORT": "7"}, "config": {"on": "yes"}}]);
    company
        .patch("companies/default", json!({"skills": skills}))
        .await;
    assert_eq!(
        listed().await,
        [
            "has its settings",
            "the company's",
            "the workspace's &lt;tide&gt;"
        ]
    );
    let folder = company.volume("main").await.join("skills/skill-creator");
    assert_has(
        call(
            &company,
            &model,
            "read",
            json!({"path": folder.join("SKILL.md")}),
        )
        .await,
        "the company's",
    );
    assert_eq!(
        company
            .say(&format!("/skill direct '{}/go.sh'", folder.display()))
            .await,
        "port 7\n"
    );
    assert_has(
        company.say("/skill tide for Busan").await,
        "workspace/skills/tide/go.sh\n</skill>\n\nfor Busan",
    );

    company
        .patch(
            "companies/default",
            json!({"agentDefaults": {"skills": ["keyed"]}, "skills": [{"name": "direct", "enabled": false}]}),
        )
        .await;
    company
        .patch("agents/main", json!({"skills": ["tide", "direct"]}))
        .await;
    assert_eq!(
        company.say("/skill direct ls").await,
        "There is no such skill. These are mine: tide."
    );
}

#[tokio::test]
async fn the_prompt_lists_150_skills_and_the_status_names_the_rest() {
    let (company, model) = Company::staffed(API, json!({})).await;
    let folder = scratch("skills");
    for number in 0..151 {
        let skill = folder.join(format!("skills/group/tide-{number:03}"));
        fs::create_dir_all(&skill).unwrap();
        let text = format!("---\ndescription: {}\n---\nLook.", "d".repeat(250));
        fs::write(skill.join("SKILL.md"), text).unwrap();
    }
    let push = ["workspace", "push", "main", folder.to_str().unwrap()];
    company.cadre(&push, "").await.unwrap();
    company.say("Hi").await;
    assert_eq!(model.last().system.matches("<skill>").count(), 150);
    assert_has(
        company
            .await_condition("agents/main", "WorkspaceReady", "False TooManySkills")
            .await,
        "tide-150",
    );
}

#[tokio::test]
async fn a_heartbeat_follows_its_file_and_is_silent_when_all_is_well() {
    let (company, model) = Company::staffed(
        API,
        json!({"heartbeat": {"every": "1s"}, "workspace": {"seed": {"HEARTBEAT.md": "# Tasks\n- [ ]"}}}),
    )
    .await;
    // Longer than the timer's tick.
    tokio::time::sleep(std::time::Duration::from_secs(6)).await;
    assert_eq!(
        (
            company.get("pods").await["items"].take(),
            model.seen().len()
        ),
        (json!([]), 0)
    );

    let mut beats = [
        Act::Say("The disk is full."),
        Act::Call(
            "",
            vec![("write", json!({"path": "HEARTBEAT.md", "content": ""}))],
        ),
        Act::Say("HEARTBEAT_OK"),
    ]
    .into_iter();
    model.improvise(move |_| beats.next().unwrap());
    model.will([
        Act::Call(
            "",
            vec![(
                "write",
                json!({"path": "HEARTBEAT.md", "content": "- Check the disk"}),
            )],
        ),
        Act::Say("NO_REPLY"),
    ]);
    assert_eq!(
        company
            .stream("Watch the disk")
            .await
            .read_to(None)
            .await
            .unwrap(),
        ""
    );
    until("the messages that are answered", 3, async || {
        company
            .messages()
            .await
            .iter()
            .filter(|message| message["state"] == "answered")
            .count()
    })
    .await;
    assert_has(
        &model.seen()[2].system,
        "## HEARTBEAT.md\n\n- Check the disk",
    );
    assert_eq!(model.seen()[3].messages.len(), 1, "each beat starts afresh");
    assert_eq!(company.notices("main").await, ["The disk is full."]);
}
