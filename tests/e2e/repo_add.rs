//! `cadre repo add`, and the local folders that `cadre up` serves.

use std::{fs, path::Path};

use cadre_harness::{Act, Company, Instance, assert_has, cadre, free_port, http, run, scratch};
use k8s_openapi::api::core::v1::Secret;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::issues::{await_phase, set, turn};

async fn try_git(folder: &Path, arguments: &[&str]) -> Result<String, String> {
    let mut git = tokio::process::Command::new("git");
    git.env_clear()
        .env("PATH", "/usr/bin:/bin")
        .current_dir(folder)
        .args(["-c", "user.name=Sam", "-c", "user.email=sam@example.com"]);
    run(git.args(arguments), "").await
}

async fn git(folder: &Path, arguments: &[&str]) -> String {
    try_git(folder, arguments).await.unwrap()
}

/// Makes a checkout with one commit, on the branch `trunk`.
async fn commit_first(folder: &Path) {
    git(folder, &["init", "--initial-branch=trunk"]).await;
    fs::write(folder.join("README"), "first").unwrap();
    git(folder, &["add", "."]).await;
    git(folder, &["commit", "-m", "Begin"]).await;
}

/// Describes HEAD, the index and the files.
async fn describe(folder: &Path) -> [String; 3] {
    [
        git(folder, &["status", "--porcelain=v2", "--branch"]).await,
        git(folder, &["ls-files", "--stage"]).await,
        git(folder, &["diff"]).await,
    ]
}

async fn add(company: &Company<'_>, arguments: &[&str], input: &str) -> Result<String, String> {
    company
        .cadre(&[&["repo", "add"], arguments].concat(), input)
        .await
}

async fn token_of(company: &Company<'_>, name: &str) -> String {
    let secret = company.get(&format!("secrets/repo-{name}")).await;
    let secret: Secret = serde_json::from_value(secret).unwrap();
    String::from_utf8(secret.data.unwrap()["token"].0.clone()).unwrap()
}

#[tokio::test]
async fn the_result_arrives_in_a_folder_as_a_branch_and_the_checkout_is_untouched() {
    let up = Instance::start(&["--empty"], &[]);
    let company = Company::on(&up).await;
    let model = company.staff("openai-completions", json!({})).await;
    let folder = scratch("checkout").join("My Site");
    fs::create_dir(&folder).unwrap();
    commit_first(&folder).await;
    // With this setting, a plain push to the current branch would change the user's files.
    let setting = ["config", "receive.denyCurrentBranch", "updateInstead"];
    git(&folder, &setting).await;
    fs::write(folder.join("staged"), "mine").unwrap();
    git(&folder, &["add", "staged"]).await;
    fs::write(folder.join("README"), "half written").unwrap();
    let before = describe(&folder).await;

    let mut here = cadre(&["repo", "add", ".", "-n", &company.name]);
    here.current_dir(&folder)
        .env("KUBECONFIG", up.dir.join("kubeconfig"));
    let printed = run(&mut here, "").await.unwrap();
    assert_has(&printed, "every agent may read it");
    assert_has(&printed, "--repository my-site");
    let token = token_of(&company, "my-site").await;
    assert!(!printed.contains(&token));
    let spec = company.get("repositories/my-site").await["spec"].take();
    assert_eq!(spec["baseBranch"], "trunk");
    let url = spec["url"].as_str().unwrap();

    up.restart(Signal::TERM);
    assert_eq!(company.get("repositories/my-site").await["spec"], spec);
    for (password, status) in [("", 401), ("wrong", 401), (token.as_str(), 200)] {
        let request = http().get(format!("{url}/info/refs?service=git-upload-pack"));
        let response = request.basic_auth("git", Some(password)).send().await;
        assert_eq!(response.unwrap().status(), status);
    }

    let work = "echo hello > hello && git add hello && git commit -m Greet && git push origin HEAD";
    model.will([Act::Call("", vec![("exec", json!({"command": work}))])]);
    model.will(turn(&[set("done")]));
    let create = [
        "issue",
        "create",
        "Greet",
        "--name=greet",
        "--assignee=main",
        "--repository=my-site",
    ];
    company.cadre(&create, "").await.unwrap();
    await_phase(&company, "greet", "done").await;
    assert_eq!(git(&folder, &["show", "cadre/greet:hello"]).await, "hello");
    assert_eq!(git(&folder, &["show", "cadre/greet:README"]).await, "first");
    assert_eq!(describe(&folder).await, before);
    let shown = company.cadre(&["issue", "show", "greet"], "").await;
    assert_has(
        shown.unwrap(),
        "Repository: my-site, on the branch cadre/greet",
    );

    // The user now looks at the result, and so no push may move that branch.
    git(&folder, &["stash"]).await;
    git(&folder, &["switch", "cadre/greet"]).await;
    let before = describe(&folder).await;
    let clone = scratch("clone");
    let signed_in = url.replace("://", &format!("://git:{token}@"));
    git(&clone, &["clone", "--filter=blob:none", &signed_in, "."]).await;
    assert!(!git(&clone, &["ls-remote"]).await.contains("stash"));
    git(&clone, &["commit", "--allow-empty", "-m", "More"]).await;
    let refusal = try_git(&clone, &["push", "origin", "HEAD:cadre/greet"]).await;
    assert_has(refusal.unwrap_err(), "branch is currently checked out");
    assert_eq!(describe(&folder).await, before);
}

#[tokio::test]
async fn a_folder_that_cannot_be_served_is_refused_with_the_fix() {
    let company = Company::new().await;
    // A scratch folder would be inside Cadre's own repository.
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    let path = folder.to_str().unwrap();
    let refusal = async |arguments: &[&str]| add(&company, arguments, "").await.unwrap_err();
    assert_has(refusal(&[path]).await, "is not a Git repository");
    git(folder, &["init", "--initial-branch=trunk"]).await;
    assert_has(refusal(&[path]).await, "has no commit yet");
    commit_first(folder).await;
    let part = format!("{path}/part");
    assert_has(refusal(&[&part]).await, "neither a folder that exists");
    fs::create_dir(&part).unwrap();
    assert_has(refusal(&[&part]).await, "only a part of a Git repository");
    assert_has(refusal(&[path, "--no-token"]).await, "takes no token");
    git(folder, &["switch", "--detach"]).await;
    assert_has(refusal(&[path]).await, "name one with --base-branch");

    // Only the kubeconfig of `cadre up` has this extension.
    let own = fs::read_to_string(company.up.dir.join("kubeconfig")).unwrap();
    let other = scratch("cluster").join("kubeconfig");
    fs::write(&other, own.replace("cadre.dev/gateway", "other")).unwrap();
    let elsewhere = refusal(&[path, "--kubeconfig", other.to_str().unwrap()]).await;
    assert_has(elsewhere, "only `cadre up` can serve a folder");
    assert_eq!(company.get("repositories").await["items"], json!([]));
}

#[tokio::test]
async fn adding_a_url_again_changes_the_token_and_keeps_the_rest() {
    let company = Company::new().await;
    // Nothing listens here, so the Repository is saved and does not connect.
    let server = format!("127.0.0.1:{}", free_port());
    let url = format!("http://{server}/acme/web");
    let with_password = format!("http://sam:hunter2@{server}/acme/web");
    let refusal = add(&company, &[&with_password], "").await.unwrap_err();
    assert_has(&refusal, "has a password in it");
    assert!(!refusal.contains("hunter2"));
    assert_has(add(&company, &[&url], "").await.unwrap_err(), "--no-token");
    assert_eq!(company.get("repositories/web").await, Value::Null);

    let page = format!("{url}/src/branch/main");
    let first = [
        page.as_str(),
        "--from-stdin",
        "--forge=gitea",
        "--agent=dev-*",
    ];
    // Whether this fails depends on how soon the gateway tries, so the condition is read instead.
    let _ = add(&company, &first, "first-token\n").await;
    company
        .await_condition("repositories/web", "Connected", "False Unreachable")
        .await;
    let failure = add(&company, &[&url, "--from-stdin"], "second-token").await;
    assert_has(failure.unwrap_err(), "it is not connected. Unreachable");
    let other = format!("http://{server}/other/web");
    let clash = add(&company, &[&other, "--from-stdin"], "third-token").await;
    assert_has(clash.unwrap_err(), "exists with another address");

    assert_eq!(token_of(&company, "web").await, "second-token");
    let spec = json!({
        "url": format!("{url}.git"),
        "forge": "gitea",
        "agents": ["dev-*"],
        "secretRef": {"name": "repo-web"},
    });
    assert_eq!(company.get("repositories/web").await["spec"], spec);
}
