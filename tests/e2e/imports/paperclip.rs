use cadre_harness::{Act, Answer, Company, assert_has};
use serde_json::json;

use super::{Imported, folder, import};

const EXTENSION: &str = r#"
schema: paperclip/v1
schemaVersion: 7
company: {budgetMonthlyCents: 9000}
agents:
  chief: {role: ceo, budgetMonthlyCents: 0, permissions: {canCreateAgents: true}}
  Lead_Dev:
    role: engineer
    budgetMonthlyCents: 500
    adapter: {type: claude_local, config: {model: claude-sonnet-4-6, cwd: /home/sam/repo, timeoutSec: 600}}
    runtime: {heartbeat: {enabled: true, intervalSec: 60}}
    inputs: {env: {GH_TOKEN: {kind: secret, default: canary}, ANTHROPIC_API_KEY: {kind: secret}, REGION: {kind: plain, default: eu}}}
tasks:
  old: {status: done}
  ship: {status: todo, priority: high, blockedBy: [old, review]}
routines:
  digest: {triggers: [{kind: schedule, cronExpression: "0 9 * * 1", timezone: Asia/Seoul}, {kind: webhook, secret: canary}]}
"#;

#[tokio::test]
async fn a_package_becomes_a_company_that_works() {
    let root = folder(&[
        (
            "COMPANY.md",
            "\u{feff}---\r\nschema: agentcompanies/v1\r\nname: Acme\r\n---\r\n",
        ),
        (".paperclip.yaml", EXTENSION),
        (
            "agents/chief/AGENTS.md",
            "---\nname: Ada\nreportsTo: null\nskills: [acme/tone]\n---\n\nLead well.\n\n---\nAlways.",
        ),
        (
            "agents/Lead_Dev/AGENTS.md",
            "---\ntitle: Lead\nreportsTo: chief\n---\nBuild.",
        ),
        ("agents/loner/AGENTS.md", "No front matter."),
        (
            "projects/site/PROJECT.md",
            "---\nname: Site\nowner: chief\n---\n",
        ),
        (
            "projects/site/tasks/ship/TASK.md",
            "---\nname: Ship it\nassignee: Lead_Dev\n---\nAll of it.",
        ),
        (
            "tasks/review/TASK.md",
            "---\nname: Review\nassignee: chief\n---\n",
        ),
        ("tasks/old/TASK.md", "---\nname: Old\n---\n"),
        (
            "tasks/digest/TASK.md",
            "---\nname: Digest\nassignee: chief\nrecurring: true\n---\n",
        ),
        (
            "skills/tone/SKILL.md",
            "---\nname: tone\ndescription: How we write\n---\nBe brief.",
        ),
        ("skills/tone/references/long.md", "More"),
    ]);
    let Imported {
        specs,
        report,
        manifests,
        is_done,
    } = import(
        &["paperclip", root.to_str().unwrap(), "--model=fake/small"],
        &[],
    )
    .await;
    assert!(is_done, "{report}");
    let names = "Agent/chief Agent/lead-dev Agent/loner Budget/agent-lead-dev Budget/company Company/default ConfigMap/skill-tone \
        Issue/review Issue/ship Provider/anthropic Routine/digest";
    assert_eq!(
        Vec::from_iter(specs.keys()),
        Vec::from_iter(names.split(' '))
    );
    assert_eq!(
        specs["Agent/lead-dev"],
        json!({"role": "engineer", "title": "Lead", "reportsTo": "chief", "model": "anthropic/claude-sonnet-4-6", "instructions": "Build.",
            "adapter": {"type": "claude", "timeout": "600s"}, "pod": {"env": [{"name": "REGION", "value": "eu"}]}})
    );
    assert_eq!(
        specs["Issue/ship"],
        json!({"title": "Ship it", "description": "All of it.", "priority": "high", "assignee": "lead-dev", "project": "site", "blockedBy": ["review"]})
    );
    for part in [
        "loner had no manager",
        "env.GH_TOKEN: put it in a Secret",
        "timers are off",
        "triggers[1]: ",
        "skills/tone/references: ",
        "tasks/old/TASK.md: it is closed",
    ] {
        assert_has(&report, part);
    }

    let (company, model) = Company::staffed("anthropic-messages", json!({})).await;
    company
        .patch(
            "providers/fake",
            json!({"defaultPrice": {"input": 1, "output": 1}}),
        )
        .await;
    company.apply(&manifests).await;
    for object in [
        "agents/loner",
        "routines/digest",
        "issues/ship",
        "budgets/agent-lead-dev",
    ] {
        company
            .await_condition(object, "Ready", "True Reconciled")
            .await;
    }
    model.will([Act::Say("Hello")]);
    assert_eq!(
        (company.ask("chief", "hi").await.text(), model.seen().len()),
        ("Hello".into(), 1)
    );
    ["Lead well.\n\n---\nAlways.", "How we write"]
        .into_iter()
        .for_each(|part| assert_has(model.last().system, part));

    // What Cadre exports, it reads again.
    let wanted = json!({"include": {"projects": true, "issues": true}});
    let files = Answer::of(
        company
            .api(reqwest::Method::POST, "companies/~/export")
            .json(&wanted),
    )
    .await
    .body["files"]
        .take();
    let root = folder(&Vec::from_iter(
        files
            .as_object()
            .unwrap()
            .iter()
            .map(|(path, text)| (&**path, text.as_str().unwrap())),
    ));
    let again = import(&["paperclip", root.to_str().unwrap()], &[])
        .await
        .specs;
    for name in [
        "Budget/company",
        "Budget/agent-lead-dev",
        "Routine/digest",
        "Issue/ship",
    ] {
        assert_eq!(again[name], specs[name]);
    }
}

#[tokio::test]
async fn a_package_that_cannot_be_read_rightly_is_refused() {
    let company = ("COMPANY.md", "---\nname: Acme\n---\n");
    for (files, cause) in [
        (&[("README.md", "")][..], "has no COMPANY.md"),
        (
            &[company, (".paperclip.yaml", "schemaVersion: 8")],
            "reads up to 7",
        ),
        (
            &[company, ("agents/a/AGENTS.md", "---\nname: a\n")],
            "no closing ---",
        ),
        (
            &[
                company,
                ("agents/a/AGENTS.md", "---\nreportsTo: b\n---"),
                ("agents/b/AGENTS.md", "---\nreportsTo: a\n---"),
            ],
            "a -> b -> a",
        ),
    ] {
        let imported = import(&["paperclip", folder(files).to_str().unwrap()], &[]).await;
        assert!(
            !imported.is_done && imported.report.contains(cause),
            "{imported:?}"
        );
    }
}
