//! Each Issue has a worktree of its own, in which plain git works.

use cadre_harness::{
    Act, assert_has,
    forges::{INSTRUCTIONS, Kind},
    programs, until,
};
use serde_json::json;

use super::{PUSH, Project, branch_of, commit, deliver, exec};
use crate::issues::{await_phase, receipts::Saved, set};

/// Commits and pushes the working folder's path, in a file that is named after its branch.
const SIGN_THE_BRANCH: &str = r#"pwd > "$(basename "$(git branch --show-current)").txt" &&
    git add . && git commit -m Sign && git push origin HEAD"#;

#[tokio::test]
async fn done_waits_for_the_push_and_the_pod_never_has_the_token() {
    let project = Project::new(Kind::Git, json!({})).await;
    let calls = [
        exec(&commit("page.txt", "BLUE")),
        set("done"),
        // Whatever these print is in the next prompt, where a token would be found.
        exec("env; git config --list; git remote -v"),
        exec(&format!("GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 {PUSH}")),
        set("done"),
    ];
    let run = project.work_on("paint", &calls).await;
    assert_has(format!("{} {}", run.system, run.wake), INSTRUCTIONS);
    assert_has(&run.results[1], "Error");
    assert_has(&run.results[1], "push");
    await_phase(&project.company, "paint", "done").await;
    let pushed = project.forge.checkout().file("cadre/paint", "page.txt");
    assert_eq!(pushed.unwrap(), "BLUE");
    let receipt = Saved::of(&project.company, "paint").await.statement().await;
    assert_eq!(
        receipt["subject"][1]["digest"]["gitCommit"],
        project.head("paint")
    );
    project.assert_no_leak().await;
}

#[tokio::test]
async fn done_with_no_commit_is_refused_unless_the_model_says_that_none_is_needed() {
    let project = Project::new(Kind::Git, json!({})).await;
    let needs_none = ("issue_update", json!({"status": "done", "noCommit": true}));
    let calls = [
        exec(r#"echo BLUE > "$HOME/page.txt""#),
        set("done"),
        exec(PUSH),
        set("done"),
        exec("echo BLUE > page.txt"),
        needs_none.clone(),
        exec("rm page.txt"),
        needs_none,
    ];
    let run = project.work_on("paint", &calls).await;
    assert_has(&run.results[1], "your branch has no commit");
    assert_has(&run.results[3], "your branch has no commit");
    assert_has(&run.results[5], "not committed");
    assert_has(&run.results[7], "is done");
}

#[tokio::test]
async fn a_small_model_is_given_no_path_out_of_its_worktree() {
    let project = Project::new(Kind::Git, json!({})).await;
    let work = async |issue| project.work_on(issue, &deliver("page.txt", issue)).await;
    assert_has(work("wide").await.system, "/workspace/MEMORY.md");
    let small = json!({"models": [{"id": "small", "contextWindow": 8192}]});
    project.company.patch("providers/fake", small).await;
    let system = work("tight").await.system;
    assert!(!system.contains("/workspace"), "{system}");
}

#[tokio::test]
async fn two_issues_have_two_worktrees_and_the_agent_is_the_author() {
    let project = Project::new(Kind::Git, json!({})).await;
    project.model.improvise(|seen| {
        let messages = seen.messages.iter();
        match messages.filter(|text| text.starts_with("tool")).count() {
            0 => Act::Call("", vec![exec(SIGN_THE_BRANCH)]),
            1 => Act::Call("", vec![set("done")]),
            _ => Act::Say("That is all."),
        }
    });
    project.file("left", json!({})).await;
    project.file("right", json!({})).await;

    let checkout = project.forge.checkout();
    let mut folders = Vec::new();
    for (issue, other) in [("left", "right"), ("right", "left")] {
        await_phase(&project.company, issue, "done").await;
        let branch = branch_of(issue);
        assert_eq!(checkout.authors(&branch), ["main", "Maintainer"]);
        assert_eq!(checkout.file(&branch, &format!("{other}.txt")), None);
        folders.push(checkout.file(&branch, &format!("{issue}.txt")).unwrap());
    }
    assert_ne!(folders[0], folders[1]);
}

#[tokio::test]
async fn a_process_adapter_starts_in_the_worktree() {
    let project = Project::new(Kind::Git, json!({})).await;
    let script = format!(r#"[ "$PAPERCLIP_WORKSPACE_CWD" -ef . ] && {SIGN_THE_BRANCH}"#);
    let adapter = json!({"adapter": {"type": "process", "command": ["sh", "-c", script]}});
    project.company.patch("agents/main", adapter).await;
    project.file("paint", json!({})).await;

    let checkout = project.forge.checkout();
    let is_pushed = async || checkout.head("cadre/paint").is_some();
    until("whether the branch is pushed", true, is_pushed).await;
    assert!(checkout.file("cadre/paint", "paint.txt").is_some());
    assert_eq!(checkout.authors("cadre/paint"), ["main", "Maintainer"]);
    let cancelled = json!({"cancelled": true});
    project.company.patch("issues/paint", cancelled).await;
}

/// The real program gets the repository's instructions, and its shell pushes from the worktree.
async fn a_coding_agent_works_in_the_worktree(kind: &str, api: &str, shell: super::ToolCall) {
    let project = Project::new(Kind::Git, json!({})).await;
    let company = &project.company;
    let pod = json!({"env": [programs::node_variable()]});
    let adapter = json!({"adapter": {"type": kind}, "pod": pod, "egress": "none"});
    company.patch("providers/fake", json!({"api": api})).await;
    company.patch("agents/main", adapter).await;
    company.install_node_packages("main").await;
    project.model.will([Act::Call("", vec![shell]), Act::Hang]);
    project.file("paint", json!({})).await;

    let checkout = project.forge.checkout();
    let is_pushed = async || checkout.head("cadre/paint").is_some();
    until("whether the branch is pushed", true, is_pushed).await;
    assert_eq!(checkout.authors("cadre/paint"), ["main", "Maintainer"]);
    assert_has(&project.model.seen()[0].body, INSTRUCTIONS);
    company
        .patch("issues/paint", json!({"cancelled": true}))
        .await;
}

#[tokio::test]
async fn claude_code_works_in_the_worktree() {
    let shell = ("Bash", json!({"command": SIGN_THE_BRANCH}));
    a_coding_agent_works_in_the_worktree("claude", "anthropic-messages", shell).await;
}

#[tokio::test]
async fn codex_works_in_the_worktree() {
    let shell = (
        "exec_command",
        json!({"cmd": SIGN_THE_BRANCH, "yield_time_ms": 30_000}),
    );
    a_coding_agent_works_in_the_worktree("codex", "openai-responses", shell).await;
}

#[tokio::test]
async fn a_sub_agent_shares_the_worktree_and_cannot_push() {
    let project = Project::new(Kind::Git, json!({})).await;
    project.model.improvise(|seen| {
        let is_sub_agent = seen.messages[0].contains("Look at the draft.");
        let is_opening = seen.messages.len() == 1;
        let spawn = ("sessions_spawn", json!({"task": "Look at the draft."}));
        match (is_sub_agent, is_opening) {
            (false, true) => Act::Call("", vec![exec("echo TEAL > draft"), spawn]),
            (true, true) => Act::Call("", vec![exec(&format!("cat draft; {PUSH}"))]),
            _ => Act::Say("That is all."),
        }
    });
    project.file("paint", json!({})).await;

    let find_result = || {
        let mut results = project
            .model
            .seen()
            .into_iter()
            .flat_map(|seen| seen.messages);
        results.find(|text| text.starts_with("tool") && text.contains("TEAL"))
    };
    until("whether the sub-agent has read it", true, async || {
        find_result().is_some()
    })
    .await;
    assert_has(find_result().unwrap(), "may not push");
    project
        .company
        .patch("issues/paint", json!({"cancelled": true}))
        .await;
}
