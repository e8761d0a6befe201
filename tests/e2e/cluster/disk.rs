//! A volume that fills up. It is here since a mount needs root.

use cadre_harness::{Act, Company, Instance, assert_has, run};
use serde_json::json;
use tokio::process::Command;

use crate::tools::call;

struct Mounted(std::path::PathBuf);

impl Drop for Mounted {
    fn drop(&mut self) {
        std::process::Command::new("umount")
            .arg("--lazy")
            .arg(&self.0)
            .status()
            .unwrap();
    }
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_full_volume_shows_and_can_be_freed_and_loses_no_history() {
    let up = Instance::start(&["--empty"], &[]);
    let company = Company::on(&up).await;
    let model = company.staff("anthropic-messages", json!({})).await;
    company
        .await_condition("agents/main", "Ready", "True Reconciled")
        .await;
    let volume = Mounted(company.volume("main").await);
    std::fs::create_dir_all(&volume.0).unwrap();
    run(
        Command::new("mount")
            .args(["-t", "tmpfs", "-o", "size=2m", "tmpfs"])
            .arg(&volume.0),
        "",
    )
    .await
    .unwrap();
    company.say("first").await;

    let exec =
        async |command: &str| call(&company, &model, "exec", json!({"command": command})).await;
    assert_has(
        exec("head -c 9000000 /dev/zero > big").await,
        "No space left",
    );
    assert_has(
        company
            .await_condition("agents/main", "VolumeReady", "False VolumeFull")
            .await,
        "cadre workspace rm",
    );
    exec("rm big").await;
    assert_has(model.last().system, "Your disk is full");
    company
        .await_condition("agents/main", "VolumeReady", " ")
        .await;

    // This also takes the room that is given up.
    exec("head -c 9000000 /dev/zero > big").await;
    std::fs::write(volume.0.join("workspace/more"), vec![0; 4 << 20]).unwrap_err();
    let failed = company.ask("main", &"long ".repeat(4000)).await;
    assert!(failed.status >= 500, "{failed:?}");
    assert_has(failed.body, "No space left");
    company.kill_agent("main");
    company
        .cadre(&["workspace", "rm", "main", "big", "more"], "")
        .await
        .unwrap();
    company
        .await_condition("agents/main", "VolumeReady", " ")
        .await;
    model.will([Act::Say("Back")]);
    assert_eq!(company.say("third").await, "Back");
    // The session is the one in which the last command filled the volume.
    let history = model.last().messages;
    assert_eq!(history[0], "user: go");
    assert_has(history.concat(), "No space left");
}
