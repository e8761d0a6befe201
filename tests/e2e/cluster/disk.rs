//! A volume that fills up. It is here since a mount needs root.

use cadre_harness::{Act, Company, Instance, assert_has, run};
use serde_json::json;
use tokio::process::Command;

struct Mounted(std::path::PathBuf);

impl Drop for Mounted {
    fn drop(&mut self) {
        std::process::Command::new("umount").arg("--lazy").arg(&self.0).status().unwrap();
    }
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_full_disk_fails_a_message_in_sight_and_loses_no_history() {
    let up = Instance::start(&["--empty"], &[]);
    let company = Company::on(&up).await;
    let model = company.staff("anthropic-messages", json!({})).await;
    company.await_condition("agents/main", "Ready", "True Reconciled").await;
    let volume = Mounted(company.volume("main").await);
    std::fs::create_dir_all(&volume.0).unwrap();
    run(Command::new("mount").args(["-t", "tmpfs", "-o", "size=2m", "tmpfs"]).arg(&volume.0), "").await.unwrap();
    company.say("first").await;

    let ballast = volume.0.join("ballast");
    std::fs::write(&ballast, vec![0; 4 << 20]).unwrap_err();
    let failed = company.ask("main", &"long ".repeat(4000)).await;
    assert!(failed.status >= 500, "{failed:?}");
    assert_has(failed.body, "No space left");
    std::fs::remove_file(ballast).unwrap();
    model.will([Act::Say("Back")]);
    assert_eq!((&*company.say("third").await, &*model.last().messages[0]), ("Back", "user: first"));
}
