//! What the git proxy adds to a clone of 500 MB, in time and in the gateway's memory.

use std::fs;

use cadre_harness::{
    Instance,
    forges::{Fake, Forge, Kind, git},
    scratch, until,
};
use serde_json::json;

use crate::{
    firm,
    measure::{GATEWAY, Target::AtMost, Times, memory, pid, report},
    model,
};

const FILES: usize = 10;
const FILE_BYTES: usize = 50_000_000;
const ROUNDS: usize = 5;

pub(crate) async fn run() {
    let forge = Fake::start(Kind::Git);
    // Random bytes do not compress, so all of them cross the wire.
    let mut content = vec![0_u8; FILE_BYTES];
    for number in 0..FILES {
        rand::fill(&mut content[..]);
        let path = format!("file-{number}");
        forge.checkout().commit("main", &path, &content);
    }
    // A packed repository is served as fast as git can, which leaves the proxy no time to hide in.
    git(&forge.folder(), &["repack", "-a", "-d", "--window=0"]).unwrap();

    let up = Instance::start(&["--empty"], &[]);
    // This run gives its key away and stays open.
    let script = "echo $PAPERCLIP_API_KEY > new && mv new key && sleep 1000";
    let main = json!({"adapter": {"type": "process", "command": ["sh", "-c", script]}});
    let company = firm::found(&up, &model::start().await, main).await;
    company.secret("forge", forge.secret()).await;
    let mut spec = forge.spec();
    spec["readers"] = json!(["main"]);
    company.put(&[("Repository", "web", spec)]).await;
    company
        .await_condition("repositories/web", "Connected", "True Connected")
        .await;
    let _run = tokio::spawn(firm::turn(&company).send());
    let key = company.volume("main").await.join("workspace/key");
    until("whether the run has begun", true, async || key.exists()).await;
    let key = fs::read_to_string(key).unwrap();

    let user = format!("://bot:{}@", forge.credentials()[0]);
    let direct_url = forge.url().replace("://", &user);
    let proxy_url = format!("{}/git/web", up.url);
    let header = format!("http.extraHeader=Authorization: Bearer {}", key.trim());
    let gateway = pid(&up, GATEWAY);
    // This makes the kernel forget the peak so far.
    fs::write(format!("/proc/{gateway}/clear_refs"), "5").unwrap();
    let before = memory(gateway, "VmRSS");
    let mut direct = Times::default();
    let mut proxied = Times::default();
    for _ in 0..ROUNDS {
        time_clone(&mut direct, &[&direct_url]).await;
        time_clone(&mut proxied, &["--config", &header, &proxy_url]).await;
    }

    let direct = direct.median() / 1000.0;
    let proxied = proxied.median() / 1000.0;
    report(
        "a clone of 500 MB, p50",
        format!("{direct:.2} s directly, {proxied:.2} s through the proxy"),
        proxied / direct,
        AtMost(1.2),
    );
    let peak = memory(gateway, "VmHWM");
    report(
        "MiB added to the gateway",
        format!("{before:.1} MiB before, {peak:.1} MiB at most"),
        peak - before,
        AtMost(50.0),
    );
}

async fn time_clone(times: &mut Times, source: &[&str]) {
    let folder = scratch("clone");
    let arguments = [&["clone", "--bare"][..], source, &["."]].concat();
    let cloned = times.take(async { git(&folder, &arguments) }).await;
    cloned.unwrap();
    fs::remove_dir_all(folder).unwrap();
}
