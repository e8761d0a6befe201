//! This release beside the one before it.

use std::path::{Path, PathBuf};

use cadre_harness::{
    Act, Company, Instance, Process, Stream, assert_has, binary, free_port, scratch,
};
use rustix::process::Signal;
use serde_json::json;
use tokio::process::Command;

use super::API;

fn command(program: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command
        .args(arguments)
        .env_clear()
        .env("PATH", "/usr/bin:/bin");
    command
}

#[tokio::test]
#[ignore = "needs a build of the previous release; run scripts/test-skew"]
async fn a_conversation_goes_on_while_the_gateway_and_then_its_agent_are_upgraded() {
    let old = PathBuf::from(std::env::var("CADRE_PREVIOUS").unwrap());
    let new = binary();
    let up = Instance::start(&["--empty"], &[]);
    let company = Company::on(&up).await;
    // Its own pod never dials.
    let model = company
        .staff(API, json!({"sandbox": {"setupCommand": "sleep 500"}}))
        .await;
    let folder = scratch("skew");
    let address = format!("127.0.0.1:{}", free_port());
    let token = company.agent_token("main").await;
    std::fs::write(folder.join("token"), token).unwrap();
    std::fs::create_dir(folder.join("data")).unwrap();

    let mut gateway = command(
        &old,
        &[
            "gateway",
            "--address",
            &address,
            "--metrics-address=127.0.0.1:0",
        ],
    );
    // Its own release gave it rights that this one's gateway does not have.
    gateway
        .env("KUBECONFIG", up.dir.join("kubeconfig"))
        .env("CADRE_ALLOW_NETWORKS", "127.0.0.0/8");
    let mut gateway = Process::spawn(
        gateway.env("CADRE_DATABASE_URI", up.database_uri("postgres")),
        folder.join("gateway.log"),
    );
    gateway.await_line("serving");

    let old_url = format!("http://{address}");
    for (turn, (program, url)) in [(&old, &old_url), (&old, &up.url), (&new, &up.url)]
        .into_iter()
        .enumerate()
    {
        let mut agent = command(
            program,
            &["agent", "--gateway", url, "--token-file=token", "--data"],
        );
        let mut agent = Process::spawn(
            agent.arg(folder.join("data")).current_dir(&folder),
            folder.join("agent.log"),
        );
        agent.await_line("connected");
        let calls = vec![
            ("exec", json!({"command": "echo a >> log; wc -l log"})),
            ("session_status", json!({})),
        ];
        model.will([Act::Call("", calls), Act::Say("It is done.")]);
        let mut body = Company::body("main", "Count");
        body["stream"] = json!(true);
        let chat = company
            .http()
            .post(company.url("chat/completions").replace(&up.url, url));
        let mut reply = Stream::of(chat.bearer_auth(up.admin_token()).json(&body)).await;
        assert_eq!(reply.read_to(None).await.unwrap(), "It is done.");
        let [.., counted, status] = &model.last().messages[..] else {
            panic!()
        };
        assert_has(counted, &format!("{} log", turn + 1));
        assert_has(status, "\"running\":true");
        assert_eq!(
            model
                .last()
                .messages
                .iter()
                .filter(|message| *message == "user: Count")
                .count(),
            turn + 1
        );
        assert!(agent.end(Signal::TERM).success());
    }
    assert_eq!(
        company
            .calls()
            .await
            .iter()
            .filter(|call| call["state"] == "metered")
            .count(),
        6
    );
}
