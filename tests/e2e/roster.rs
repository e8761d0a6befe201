//! `cadre agents`, and what all commands share.

use cadre_harness::{Company, assert_has, binary, cadre, programs, repository, run, scratch};
use serde_json::{Value, json};

#[tokio::test]
async fn agents_are_added_bound_and_listed() {
    let company = Company::new().await;
    let agents = async |line: &str| {
        company
            .cadre(
                &Vec::from_iter(["agents"].into_iter().chain(line.split(' '))),
                "",
            )
            .await
    };
    assert_has(
        agents("add Bad_Name --role cto").await.unwrap_err(),
        "metadata.name",
    );
    assert_has(
        agents("add cto --role cto").await.unwrap_err(),
        "needs a manager",
    );
    assert_has(agents("add").await.unwrap_err(), "give the Agent a name");
    assert_has(
        agents("add sales --display-name no --dry-run")
            .await
            .unwrap(),
        "name: \"no\"",
    );
    assert_eq!(
        agents("add sales --model a/b --bind telegram")
            .await
            .unwrap(),
        "agent/sales created\nbinding/sales-telegram created"
    );
    assert_has(agents("add sales").await.unwrap_err(), "agent sales exists");
    agents("add support").await.unwrap();
    company
        .put(&[(
            "Channel",
            "site",
            json!({"type": "webchat", "accountId": "shop", "allowedOrigins": ["https://a.example"]}),
        )])
        .await;
    for (line, outcome) in [
        (
            "bind sales Telegram:default",
            "binding/sales-telegram unchanged",
        ),
        (
            "bind sales telegram:work",
            "binding/sales-telegram upgraded to account work",
        ),
        (
            "bind sales telegram:home",
            "binding/sales-telegram-home created",
        ),
        ("bind sales telegram", "binding/sales-telegram-2 created"),
        (
            "bind support telegram:work --peer group:-100",
            "binding/support-telegram-work-group-100 created",
        ),
        ("bind support site", "binding/support-site created"),
    ] {
        assert_eq!(agents(line).await.unwrap(), outcome);
    }
    assert_has(
        agents("bind support telegram:work").await.unwrap_err(),
        "sends those messages to sales",
    );
    assert_has(
        agents("bind nobody slack").await.unwrap_err(),
        "has no Agent nobody",
    );
    let table = agents("list --bindings").await.unwrap();
    [
        "telegram:work peer=group:-100",
        "webchat:shop",
        "all that no Binding takes",
    ]
    .iter()
    .for_each(|part| assert_has(&table, part));
    let rows: Value = agents("list --bindings -o json")
        .await
        .unwrap()
        .parse()
        .unwrap();
    assert_eq!(
        rows[0]["bindings"][0]["match"],
        json!({"channel": "telegram", "accountId": "work"})
    );
}

#[tokio::test]
async fn at_a_terminal_add_asks() {
    let mut python = tokio::process::Command::new(programs::python().await);
    python
        .arg(repository().join("tests/sdk/terminal.py"))
        .arg(binary())
        .args(["agents", "add"])
        .env_clear()
        .env("TERM", "xterm");
    let answers = [
        ["Name", "My Agent"],
        ["such as my-agent", "clerk"],
        ["Role", "clerk"],
        ["Reports to", "ceo"],
        ["Model", ""],
        ["Instructions", "Be brief"],
        ["Channel", "slack"],
        ["Apply", "n"],
    ];
    let printed = run(&mut python, json!(answers).to_string()).await.unwrap();
    [
        "name: clerk",
        "reportsTo: ceo",
        "instructions: Be brief",
        "channel: slack",
    ]
    .iter()
    .for_each(|part| assert_has(&printed, part));
}

#[tokio::test]
async fn it_is_a_kubectl_plugin_with_completions_and_takes_any_kind_of_token() {
    let (company, _model) = Company::staffed("anthropic-messages", json!({})).await;
    let plugin = async |arguments: &[&str]| {
        let mut kubectl = tokio::process::Command::new(company.up.tools.join("kubectl"));
        kubectl
            .arg("cadre")
            .args(arguments)
            .env_clear()
            .env("PATH", &company.up.tools)
            .env("KUBECONFIG", company.up.dir.join("kubeconfig"));
        run(&mut kubectl, "").await.unwrap()
    };
    assert_has(
        plugin(&[
            "-n",
            &company.name,
            "--context=cadre-up",
            "agents",
            "list",
            "-o",
            "yaml",
        ])
        .await,
        "name: main",
    );
    assert_has(plugin(&["org", "--help"]).await, "Usage: kubectl cadre org");
    for shell in ["bash", "zsh", "fish"] {
        assert_has(
            run(&mut cadre(&["completion", shell]), "").await.unwrap(),
            "bindings",
        );
    }

    let file = scratch("kubeconfig").join("config");
    let token = company.up.admin_token();
    let mut config: Value =
        serde_yaml::from_slice(&std::fs::read(company.up.dir.join("kubeconfig")).unwrap()).unwrap();
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token, "expirationTimestamp": "2999-01-01T00:00:00Z"}});
    config["users"][0]["user"] = json!({"exec": {"apiVersion": version, "command": "echo", "args": [credential.to_string()], "interactiveMode": "Never"}});
    std::fs::write(&file, config.to_string()).unwrap();
    assert_eq!(
        run(
            cadre(&["chat", "main", "hi", "-n", &company.name, "--kubeconfig"]).arg(file),
            ""
        )
        .await
        .unwrap(),
        "echo: hi"
    );
}
