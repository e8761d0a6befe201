//! `cadre up` itself.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt, path::Path};

use rustix::process::Signal;
use serde_json::{Value, json};

use cadre_harness::{
    Company, Instance, KEY, Model, assert_has, cadre, free_port, programs, repository, run,
    scratch, until,
};

async fn refusal(
    dir: &Path,
    port: u16,
    arguments: &[&str],
    environment: &[(&str, &str)],
) -> String {
    let mut up = cadre(&[
        "up",
        "--port",
        &port.to_string(),
        "--dir",
        dir.to_str().unwrap(),
    ]);
    run(up.args(arguments).envs(environment.iter().copied()), "")
        .await
        .unwrap_err()
}

#[tokio::test]
async fn what_stops_a_start_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    assert_has(
        refusal(&scratch("up"), port, &["--empty"], &[]).await,
        &format!("cannot listen on port {port}; free it, or choose another with --port"),
    );
    assert_has(
        refusal(&Instance::shared().dir, free_port(), &["--empty"], &[]).await,
        "another `cadre up` is running in",
    );
    assert_has(
        refusal(&scratch("up"), free_port(), &["-f", "absent.yaml"], &[]).await,
        "absent.yaml does not exist",
    );

    let cache = scratch("cache");
    let mirror = format!("http://127.0.0.1:{}/conda-forge", free_port());
    let offline = [
        ("PATH", "/nowhere"),
        ("CADRE_CACHE", cache.to_str().unwrap()),
        ("CADRE_CONDA_CHANNEL", &mirror),
    ];
    assert_has(
        refusal(&scratch("up"), free_port(), &["--empty"], &offline).await,
        "cannot download etcd 3.*; check the network",
    );
}

#[tokio::test]
async fn probes_metrics_and_logs_are_for_machines() {
    let (company, _model) = Company::staffed("openai-completions", json!({})).await;
    company.say("hi").await;
    for probe in ["healthz", "readyz"] {
        assert_eq!(
            company
                .http()
                .get(format!("{}/{probe}", company.up.url))
                .send()
                .await
                .unwrap()
                .status(),
            200
        );
    }
    assert_has(
        company.up.metrics("gatewayMetrics").await,
        "cadre_gateway_runs_total{result=\"answered\"}",
    );
    assert_has(
        company.up.metrics("controllerMetrics").await,
        "cadre_controller_leading 1",
    );
    let log = company.up.log("gateway");
    let ours = log
        .lines()
        .filter(|line| line.contains(&company.name))
        .map(|line| line.parse::<Value>().unwrap());
    assert_eq!(
        ours.map(|line| line["message"].clone()).collect::<Vec<_>>(),
        ["agent connected", "run ended"]
    );
}

#[tokio::test]
async fn a_key_in_the_environment_becomes_a_provider_and_edits_survive_a_restart() {
    let model = Model::start().await;
    let environment = [
        ("ANTHROPIC_API_KEY", KEY),
        ("ANTHROPIC_BASE_URL", &model.url),
        ("GROQ_API_KEY", "gsk-other"),
        ("OPENAI_API_KEY", ""),
    ];
    let up = Instance::start(&["--model", "anthropic/small"], &environment);
    let company = Company::existing(&up, "default").await;
    assert_eq!(
        company
            .kubectl(&["get", "providers", "-o", "name"])
            .await
            .unwrap()
            .replace("provider.cadre.dev/", ""),
        "anthropic\ngroq"
    );
    assert_eq!(
        company.cadre(&["chat", "ceo", "hi"], "").await.unwrap(),
        "echo: hi"
    );
    assert!(
        up.process
            .lock()
            .descendants()
            .iter()
            .all(|(_, about)| !about.contains(KEY) && !about.contains("ollama"))
    );

    company
        .kubectl(&["delete", "agent", "engineer"])
        .await
        .unwrap();
    company
        .patch(
            "companies/default",
            json!({"agentDefaults": {"model": "anthropic/large"}}),
        )
        .await;
    up.restart(Signal::TERM);
    assert_eq!(company.get("agents/engineer").await, Value::Null);
    company.cadre(&["chat", "ceo", "again"], "").await.unwrap();
    assert_eq!(model.last().body["model"], "large");
}

/// As root, this is also the test that an ordinary user can run it.
#[tokio::test]
async fn it_applies_files_as_any_user_and_ctrl_c_stops_every_child() {
    programs::servers(false);
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
    // If this process wrote the copy, another test's child could inherit it open, and it would not run.
    let mut copy = tokio::process::Command::new("cp");
    copy.arg(env!("CARGO_BIN_EXE_cadre")).arg(folder.path());
    cadre_harness::run(&mut copy, "").await.unwrap();
    fs::copy(
        repository().join("examples/local-model.yaml"),
        folder.path().join("a.yaml"),
    )
    .unwrap();
    let early = "{apiVersion: cadre.dev/v1alpha1, kind: Agent, metadata: {name: awake, namespace: late}, spec: {sleepAfter: never}}";
    fs::write(
        folder.path().join("b.yaml"),
        format!("---\n{early}\n---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: late}}}}"),
    )
    .unwrap();
    let mut command = tokio::process::Command::new(folder.path().join("cadre"));
    command
        .args(["up", "-f", "a.yaml", "-f", "b.yaml"])
        .current_dir(folder.path())
        .env_clear();
    command
        .env("PATH", "/usr/bin:/bin")
        .env("CADRE_CACHE", programs::cache());
    if rustix::process::geteuid().is_root() {
        command.uid(65534).gid(65534);
    }
    let up = Instance::start_with(&mut command, folder.path().join("state"));
    assert_eq!(
        up.kubectl(&["get", "agents", "-A", "-o", "name"], "")
            .await
            .unwrap()
            .replace("agent.cadre.dev/", ""),
        "assistant\nawake"
    );
    Company::existing(&up, "late")
        .await
        .await_field("agents/awake", "/status/phase", "active")
        .await;

    let children = up.process.lock().descendants();
    assert!(children.len() >= 7);
    assert!(up.process.lock().end(Signal::INT).success());
    let alive = |pid: &rustix::process::Pid| {
        fs::read(format!("/proc/{}/cmdline", pid.as_raw_pid())).is_ok_and(|line| !line.is_empty())
    };
    until("children left", 0, async || {
        children.iter().filter(|(pid, _)| alive(pid)).count()
    })
    .await;
}
