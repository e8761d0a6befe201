//! Each Issue has a worktree of its own, in which plain git works.

use cadre_harness::{
    Act, assert_has,
    forges::{INSTRUCTIONS, Kind},
    until,
};
use serde_json::json;

use super::{PUSH, Project, branch_of, commit, exec};
use crate::issues::{await_phase, set};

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
    project.assert_no_leak().await;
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
