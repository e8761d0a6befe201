//! A forge that refuses Cadre or is away says so in `Connected`, and loses no work.

use cadre_harness::{
    Instance, assert_has,
    forges::{Fake, Kind, Trouble},
    until,
};
use serde_json::json;

use super::Project;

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
