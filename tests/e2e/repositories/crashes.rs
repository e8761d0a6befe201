//! Whenever the gateway dies, an Issue gets one pull request and one merge.

use cadre_harness::{
    Act, Instance,
    forges::{Fake, Forge, Kind, State},
    http, until,
};
use rustix::process::Signal;
use serde_json::json;

use super::{PUSH, Project, commit, exec};
use crate::issues::set;

/// Kills the gateway, and waits until `cadre up` has started another.
async fn kill_gateway(up: &Instance) {
    up.kill(&["gateway --identity=cadre-up"], Signal::KILL);
    let is_ready = async || {
        let answer = http().get(format!("{}/readyz", up.url)).send().await;
        answer.is_ok_and(|answer| answer.status() == 200)
    };
    until("whether the gateway is back", true, is_ready).await;
}

#[tokio::test]
async fn a_kill_at_each_step_makes_no_second_pull_request_or_merge() {
    let up = Instance::start(&["--empty"], &[]);
    let fake = Fake::start(Kind::Github);
    let project = Project::on(&up, fake.clone(), json!({})).await;
    let states = async || Vec::from_iter(fake.pull_requests().await.iter().map(|pull| pull.state));
    // A run may be repeated after a kill, so the model goes on until it is told to stop.
    let deliver = format!("{}; {PUSH}", commit("page.txt", "BLUE"));
    project.model.improvise(move |seen| {
        let last = seen.messages.last().unwrap();
        match (last.starts_with("tool"), last.contains("End your turn")) {
            (false, _) => Act::Call("", vec![exec(&deliver)]),
            (true, false) => Act::Call("", vec![set("done")]),
            (true, true) => Act::Say("That is all."),
        }
    });

    // The forge has opened the pull request, and the gateway has not heard.
    fake.lose_next_answer();
    project.file("paint", json!({})).await;
    until("the pull requests", [State::Open], states).await;
    kill_gateway(&up).await;
    project.await_review("paint").await;

    // The Approval is filed, and nobody has decided.
    let approval = project.pass_for_approval("paint").await;
    kill_gateway(&up).await;
    assert_eq!(project.approvals().await, json!([approval]));

    // The forge has merged, and the gateway has not heard.
    fake.lose_next_answer();
    let approved = project.company.cadre(&["approve", &approval], "").await;
    approved.unwrap();
    let is_merged = async || json!(fake.pull_requests().await[0].state == State::Merged);
    project
        .poll_until("whether it is merged", json!(true), is_merged)
        .await;
    kill_gateway(&up).await;
    project.await_merged_once("paint", 1).await;
    assert_eq!(fake.checkout().file("main", "page.txt").unwrap(), "BLUE");
    assert_eq!(fake.complaints(), Vec::<String>::new());
}
