//! A forge that refuses Cadre or is away says so in `Connected`, and loses no work.

use cadre_harness::{
    Instance, assert_has,
    forges::{Fake, Forge, Kind, Trouble},
    until,
};
use serde_json::json;

use super::{Project, Script, deliver};

impl Project<'_> {
    /// Makes an edit that changes nothing of weight, after which the gateway tries the forge at once.
    async fn try_again(&self, attempt: u32) {
        let edit = json!({"readers": [format!("nobody-{attempt}")]});
        self.company.patch("repositories/web", edit).await;
    }
}

async fn name_a_wrong_path_and_a_revoked_token(kind: Kind) {
    let project = Project::new(kind, json!({})).await;
    let company = &project.company;
    let url = project.forge.url();
    let wrong = json!({"url": url.replace("/acme/web", "/acme/wob")});
    company.patch("repositories/web", wrong).await;
    project.await_connected("False NotFound").await;
    company.patch("repositories/web", json!({"url": url})).await;
    project.await_connected("True Connected").await;

    project.forge.revoke_token().await;
    project.try_again(1).await;
    assert_has(project.await_connected("False AuthFailed").await, "Secret");
    project.assert_no_leak().await;
}

#[tokio::test]
async fn a_wrong_path_and_a_revoked_token_are_named_on_every_forge() {
    let kinds = [
        Kind::Gitea,
        Kind::Github,
        Kind::GithubApp,
        Kind::Gitlab,
        Kind::Git,
    ];
    futures::future::join_all(kinds.map(name_a_wrong_path_and_a_revoked_token)).await;
}

#[tokio::test]
async fn a_rate_limit_is_named_and_passes() {
    for kind in [Kind::Github, Kind::Gitlab] {
        let fake = Fake::start(kind);
        let project = Project::on(Instance::shared(), fake.clone(), json!({})).await;
        fake.set_trouble(Some(Trouble::RateLimit));
        project.try_again(1).await;
        project.await_connected("False RateLimited").await;
        fake.set_trouble(None);
        project.try_again(2).await;
        project.await_connected("True Connected").await;
    }
}

#[tokio::test]
async fn an_approval_during_an_outage_merges_when_the_forge_is_back() {
    let fake = Fake::start(Kind::Github);
    let project = Project::on(Instance::shared(), fake.clone(), json!({})).await;
    project.open("paint", "page.txt", "BLUE").await;
    let approval = project.pass_for_approval("paint").await;
    let calls = project.model.seen().len();

    fake.set_trouble(Some(Trouble::Outage));
    let approved = project.company.cadre(&["approve", &approval], "").await;
    approved.unwrap();
    let has_tried = async || fake.troubled_requests() > 0;
    until("whether the gateway has tried the forge", true, has_tried).await;
    project.try_again(1).await;
    project.await_connected("False Unreachable").await;
    let issue = project.company.get("issues/paint").await;
    assert_eq!(issue["status"]["phase"], "in_review");

    fake.set_trouble(None);
    project.try_again(2).await;
    project.await_merged_once("paint", 1).await;
    assert_eq!(project.model.seen().len(), calls);
}

#[tokio::test]
async fn a_force_push_after_the_approval_is_not_merged() {
    let fake = Fake::start(Kind::Github);
    let project = Project::on(Instance::shared(), fake.clone(), json!({})).await;
    project.open("paint", "page.txt", "BLUE").await;
    let first = project.pass_for_approval("paint").await;

    // The outage holds the merge back until the branch has changed.
    fake.set_trouble(Some(Trouble::Outage));
    project
        .company
        .cadre(&["approve", &first], "")
        .await
        .unwrap();
    let head = fake.checkout().amend("cadre/paint", "page.txt", "UNSEEN");
    fake.end_check(&head, true, "All is well.").await;
    fake.set_trouble(None);

    let second = format!("merge-paint-{head:.12}");
    let is_filed = async || {
        json!(
            project
                .approvals()
                .await
                .as_array()
                .unwrap()
                .contains(&json!(second))
        )
    };
    project
        .poll_until("whether the board is asked again", json!(true), is_filed)
        .await;
    assert_eq!(fake.checkout().file("main", "page.txt"), None);

    // The board asks for a revision, and then rejects the merge.
    let script = Script::new(&project.model, &deliver("page.txt", "BLUE"));
    let revise = ["revise", &second, "-m", "Go back to blue."];
    project.company.cadre(&revise, "").await.unwrap();
    assert_has(project.poll_for_run(script).await.wake, "Go back to blue.");
    project.await_review("paint").await;
    let head = project.head("paint");
    fake.end_check(&head, true, "All is well.").await;
    let third = format!("merge-paint-{head:.12}");
    let is_filed = async || {
        json!(
            project
                .approvals()
                .await
                .as_array()
                .unwrap()
                .contains(&json!(third))
        )
    };
    project
        .poll_until("whether the board is asked again", json!(true), is_filed)
        .await;
    project
        .company
        .cadre(&["reject", &third], "")
        .await
        .unwrap();
    project.poll_for("paint", "/status/phase", "blocked").await;
    assert_eq!(fake.checkout().file("main", "page.txt"), None);
}

#[tokio::test]
async fn an_issue_says_why_its_pull_request_cannot_be_followed() {
    let project = Project::new(Kind::Gitlab, json!({})).await;
    project.open("paint", "page.txt", "BLUE").await;
    project.forge.revoke_token().await;
    let count_comments = async || {
        let shown = project.company.cadre(&["issue", "show", "paint"], "").await;
        json!(shown.unwrap().matches("refused the credential").count())
    };
    project
        .poll_until("the comments on the refusal", json!(1), count_comments)
        .await;
    project.await_connected("False AuthFailed").await;
    assert_eq!(count_comments().await, 1);
}
