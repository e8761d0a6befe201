//! An agent opens, reads and comments on its pull request, by the tool and by the API's routes.

use cadre_harness::{assert_has, forges::Kind};
use serde_json::json;

use super::{PUSH, Project, Script, ToolCall, commit, exec};
use crate::issues::set;

fn curl(route: &str, flags: &str) -> ToolCall {
    exec(&format!(
        r#"curl -sS -H "Authorization: Bearer $PAPERCLIP_API_KEY" "$PAPERCLIP_API_URL/api/issues/$PAPERCLIP_TASK_ID/{route}" {flags}"#
    ))
}

fn tool(action: &str, body: &str) -> ToolCall {
    ("pull_request", json!({"action": action, "body": body}))
}

/// Returns the routes that it has called.
pub(crate) async fn use_every_route() -> [&'static str; 6] {
    let project = Project::new(Kind::Github, json!({})).await;
    let company = &project.company;
    company.install_curl("main").await;
    let opening = [
        tool("open", "Too early."),
        exec(&format!("{} && {PUSH}", commit("page.txt", "GREY"))),
        curl("pull-request", r#"-d '{"title": "Paint it"}'"#),
        tool("open", "Once more."),
        curl("pull-request/comments", r#"-d '{"body": "By the route."}'"#),
        tool("comment", "By the tool."),
        curl("diff", ""),
        set("done"),
    ];
    let results = project.work_on("paint", &opening).await.results;
    project.await_review("paint").await;
    assert_has(&results[0], "no commit yet");
    assert_has(&results[2], r#""number":1"#);
    assert_has(&results[3], "The pull request is");
    assert_has(&results[6], "+GREY");

    let reading = [
        curl("pull-request", ""),
        tool("status", ""),
        curl("pull-request/logs", ""),
        tool("logs", ""),
        set("blocked"),
    ];
    let script = Script::new(&project.model, &reading);
    project
        .forge
        .end_check(&project.head("paint"), false, "GREY is dull")
        .await;
    let run = project.poll_for_run(script).await;
    assert_has(&run.results[0], r#""checks":"failed""#);
    assert_has(&run.results[1], "failed");
    assert_has(&run.results[2], "GREY is dull");
    assert_has(&run.results[3], "GREY is dull");
    assert_eq!(project.pull_request("paint").await.number, 1);

    let shown = company
        .cadre(&["issue", "show", "paint"], "")
        .await
        .unwrap();
    assert_has(&shown, "By the route.");
    assert_has(&shown, "By the tool.");
    assert!(!shown.contains("wrote on the pull request"), "{shown}");
    company
        .patch("issues/paint", json!({"cancelled": true}))
        .await;
    let receipt = crate::issues::receipts::Saved::of(company, "paint")
        .await
        .statement()
        .await;
    assert_eq!(
        receipt["predicate"]["issue"]["pullRequest"]["state"],
        "open"
    );
    [
        "POST issues/paint/pull-request",
        "POST issues/paint/pull-request/comments",
        "GET issues/paint/pull-request",
        "GET issues/paint/pull-request/logs",
        "GET issues/paint/diff",
        "GET issues/paint/receipt",
    ]
}
