//! Unchanged programs reach Connections from an agent's shell, with no egress and no key.

use std::sync::Arc;

use cadre_harness::{
    Act, Company, Instance, Model, Process, Received, SERVICE_KEY, Service, assert_has, cadre,
    programs::{self, node_variable},
    repository, scratch,
    tls::{self, SERVICE_NAME},
};
use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
};

use super::{API, await_pending, wire::authority};
use crate::tools::{call, sh};

const LOOPBACK: [u8; 4] = [127, 0, 0, 1];

/// This stands in for a company's own proxy, behind which the gateway runs. Only it knows where
/// [`SERVICE_NAME`] is. Go sends no loopback address to a proxy, so `gh` needs such a name.
struct OfficeProxy {
    url: String,
    targets: Arc<Mutex<Vec<String>>>,
}

impl OfficeProxy {
    /// Takes every tunnel to this one service, on a thread of its own.
    fn start(service: &Service) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let targets = Arc::<Mutex<Vec<String>>>::default();
        let (seen, service) = (targets.clone(), authority(&service.url));
        let serve = async move {
            let listener = TcpListener::from_std(listener).unwrap();
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(Self::tunnel(client, service.clone(), seen.clone()));
            }
        };
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build().unwrap();
        std::thread::spawn(move || runtime.block_on(serve));
        Self { url, targets }
    }

    async fn tunnel(
        client: TcpStream,
        service: String,
        seen: Arc<Mutex<Vec<String>>>,
    ) -> std::io::Result<()> {
        let mut client = BufReader::new(client);
        let mut head = String::new();
        while client.read_line(&mut head).await? > 2 {}
        seen.lock().extend(head.split(' ').nth(1).map(String::from));
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        copy_bidirectional(&mut client, &mut TcpStream::connect(service).await?).await?;
        Ok(())
    }
}

async fn give(company: &Company<'_>, name: &str, url: &str, env: &str) {
    company.secret(name, json!({"token": SERVICE_KEY})).await;
    let spec = json!({"url": url, "agents": ["main"], "secretRef": {"name": name}, "env": env});
    company.put(&[("Connection", name, spec)]).await;
    company
        .await_condition(&format!("connections/{name}"), "Ready", "True Reconciled")
        .await;
}

/// Returns the paths that were asked for with the credential, and asserts that all were.
fn paths(service: &Service) -> Vec<String> {
    let path = |request: Received| {
        assert_eq!(
            request.headers["authorization"],
            format!("Bearer {SERVICE_KEY}")
        );
        request.target
    };
    service.received().into_iter().map(path).collect()
}

#[tokio::test]
async fn curl_gh_python_node_and_git_work_unchanged_behind_an_office_proxy() {
    let named = Service::start_tls_on(LOOPBACK.into());
    let numbered = Service::start_tls_on(LOOPBACK.into());
    let plain = Service::start_on(LOOPBACK.into());
    let office = OfficeProxy::start(&named);
    let environment = [
        ("HTTPS_PROXY", &*office.url),
        ("NO_PROXY", "127.0.0.1"),
        ("CADRE_PROXY_FILTERS", "true"),
        ("SSL_CERT_FILE", tls::root_file()),
    ];
    let up = Instance::start(&["--empty"], &environment);
    let company = Company::on(&up).await;
    let variable = |name: &str, value: &str| json!({"name": name, "value": value});
    let pod = json!({"env": [
        node_variable(),
        variable("GH_HOST", SERVICE_NAME),
        variable("GH_TELEMETRY", "false"),
        variable("OWN_KEY", "from-the-pod"),
        variable("HTTPS_PROXY", "http://127.0.0.1:9"),
        variable("NO_PROXY", "wiki.example,.test"),
        variable("NODE_EXTRA_CA_CERTS", tls::root_file()),
    ]});
    let server = json!({"name": "near", "command": ["mcp-server-everything", "stdio"]});
    let main = json!({"egress": "none", "pod": pod, "mcpServers": [server]});
    let model = company.staff(API, main).await;
    let url = format!("https://{SERVICE_NAME}");
    give(&company, "named", &url, "GH_ENTERPRISE_TOKEN").await;
    give(&company, "numbered", &numbered.url, "OWN_KEY").await;
    give(&company, "plain", &plain.url, "PLAIN_KEY").await;
    company.install_curl("main").await;
    company.install_node_packages("main").await;
    company.install("main", programs::clients().await).await;
    let sh = async |command: &str| sh(&company, &model, command).await;

    let python = std::fs::read_to_string(repository().join("tests/programs/fetch.py")).unwrap();
    let urls = [&url, &numbered.url, &plain.url]
        .map(String::as_str)
        .join(" ");
    let node = "for (const url of process.argv.slice(1)) console.log(await (await fetch(url + '/node')).text())";
    let printed = sh(&format!(
        "set -e
        for url in {urls}; do curl -sS $url/curl; done
        python3 - {urls} <<'END'\n{python}END
        node --input-type=module -e \"{node}\" {urls}
        for url in {urls}; do git ls-remote $url/repo.git; done"
    ))
    .await;
    assert_eq!(printed.matches("receipt-").count(), 12, "{printed}");
    assert_eq!(printed.matches("refs/heads/main").count(), 3, "{printed}");
    for service in [&named, &numbered, &plain] {
        let paths = paths(service);
        assert_eq!(paths[..4], ["/curl", "/urllib", "/requests", "/node"]);
        assert_has(&paths[4], "/repo.git/info/refs");
    }

    assert_has(sh("gh api user").await, "/api/v3/user");
    let read = sh("gh api graphql -f query='{viewer{login}}'").await;
    assert_has(read, "/api/graphql");
    let before = paths(&named);
    // This leaves only what `gh` itself says, without the answer's body.
    let held = sh("gh api graphql -f query='mutation{merge{id}}' >/dev/null").await;
    assert_has(&held, "gh: ");
    assert_has(&held, &await_pending(&company).await);
    assert_eq!(paths(&named), before);
    let refused = sh("gh api https://other.test/a").await;
    assert_has(
        refused,
        "no Connection to other.test:443, and its agent has egress: none",
    );

    let first_door =
        r#"curl -sS -H "Authorization: Bearer $CADRE_RUN_KEY" $CADRE_CONNECTIONS_URL/named/first"#;
    assert_has(sh(first_door).await, "receipt-");
    let told = sh(&format!("env; curl -sv {url}/echo")).await;
    for part in [
        "GH_ENTERPRISE_TOKEN=cadre-placeholder\n",
        "OWN_KEY=from-the-pod\n",
        "NO_PROXY=localhost,::1,wiki.example\n",
        "/home\n",
        "Proxy-Authorization: Basic cnVuO",
    ] {
        assert_has(&told, part);
    }
    assert!(!told.contains(SERVICE_KEY));
    let watched = "select from run_output o join runs r on r.id = o.run where r.tenant = $1
                   and o.text like '%CADRE_RUN_KEY=[%'";
    assert_eq!(company.sql(watched).await, 1);
    let leaks = "select from run_output o join runs r on r.id = o.run where r.tenant = $1
                 and o::text ~ 'cadre-run[.]|cnVuOmNhZHJl'";
    assert_eq!(company.sql(leaks).await, 0);
    let of_server = call(&company, &model, "near__get-env", json!({})).await;
    assert_has(&of_server, "from-the-pod");
    assert!(!of_server.contains("cadre-run."), "{of_server}");

    // A sandbox with no network has its Connections, and cannot change what other runs trust.
    let sandboxed = json!({"egress": "public", "sandbox": {"mode": "all"}});
    company.patch("agents/main", sandboxed).await;
    // The tunnel leads to the same service, whose certificate is for this other name too.
    let blind =
        "curl -sS --connect-to localhost:443:other.test:443 --noproxy '' https://localhost/blind";
    let spoil =
        r#"echo >> "$SSL_CERT_FILE" || mv "$SSL_CERT_FILE" "$SSL_CERT_FILE.old" || echo kept"#;
    let printed = sh(&format!("curl -sS {url}/sandboxed; {blind}; {spoil}")).await;
    for part in ["\"/sandboxed\"", "403", "kept"] {
        assert_has(&printed, part);
    }

    // Another host is reached through the office's proxy, and is trusted by the pod's own root.
    company
        .patch("agents/main", json!({"sandbox": {"network": true}}))
        .await;
    assert_has(sh(blind).await, "\"/blind\"");
    assert!(!named.last().headers.contains_key("authorization"));
    assert_eq!(office.targets.lock().last().unwrap(), "other.test:443");
}

/// Has the adapter's program run a command, and returns what the command printed.
async fn run_in_adapter(company: &Company<'_>, model: &Model, kind: &str, command: &str) -> String {
    let call: (_, Value) = match kind {
        "claude" => ("Bash", json!({"command": command})),
        "codex" => (
            "exec_command",
            json!({"cmd": command, "yield_time_ms": 30_000}),
        ),
        _ => {
            model.will([Act::Say("Done.")]);
            let ask = r#"curl -sS "$CADRE_MODEL_URL/v1/messages" -H "x-api-key: $ANTHROPIC_API_KEY" \
                -H 'anthropic-version: 2023-06-01' \
                --json '{"max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}'"#;
            let script = format!("{ask}; {command}");
            let adapter = json!({"adapter": {"command": ["sh", "-c", script]}});
            company.patch("agents/main", adapter).await;
            let printed = company.say("Go").await;
            assert_has(&printed, "Done.");
            return printed;
        }
    };
    model.will([Act::Call("", vec![call]), Act::Say("Done.")]);
    assert_eq!(company.say("/new Go").await, "Done.");
    model.last().messages.join("\n")
}

#[tokio::test]
async fn adapters_reach_their_model_and_their_connections_with_no_egress() {
    for (kind, api) in [
        ("process", API),
        ("claude", API),
        ("codex", "openai-responses"),
    ] {
        let mut adapter = json!({"type": kind});
        if kind == "process" {
            adapter["command"] = json!(["true"]);
        }
        let main = json!({"adapter": adapter, "egress": "none", "pod": {"env": [node_variable()]}});
        let (company, model) = Company::staffed(api, main).await;
        company.install_curl("main").await;
        if kind != "process" {
            company.install_node_packages("main").await;
        }
        let secure = Service::start_tls_on(LOOPBACK.into());
        let plain = Service::start_on(LOOPBACK.into());
        // The second has the gateway's own host, so then the model's calls cross the proxy too.
        for (service, url) in [
            (&secure, secure.url.replace("127.0.0.1", "localhost")),
            (&plain, plain.url.clone()),
        ] {
            give(&company, "pay", &url, "PAY_KEY").await;
            let command = format!("curl -sS {url}/$PAY_KEY");
            assert_has(
                run_in_adapter(&company, &model, kind, &command).await,
                "receipt-1",
            );
            assert_eq!(paths(service), ["/cadre-placeholder"], "{kind}");
        }
    }
}

#[tokio::test]
async fn a_sandbox_with_no_network_needs_no_name_server_to_reach_the_gateway() {
    let (company, model) = Company::staffed(API, json!({"sleepAfter": "never"})).await;
    let service = Service::start_tls_on(LOOPBACK.into());
    give(&company, "pay", &service.url, "PAY_KEY").await;
    sh(&company, &model, "true").await;

    // In a cluster an agent knows the gateway by a name, as this one does. It takes the place of
    // the first, which is frozen so that it cannot connect again.
    let folder = scratch("named");
    let token = company.agent_token("main").await;
    std::fs::create_dir(folder.join("secret")).unwrap();
    std::fs::write(folder.join("secret/token"), token).unwrap();
    let first = format!("volumes/{}/cadre-main.", company.name);
    company.up.kill(&["agent --confine", &first], Signal::STOP);
    let by_name = company.up.url.replace("127.0.0.1", "localhost");
    let mut agent = cadre(&["agent", "--gateway", &by_name]);
    agent.env("CADRE_DATA", folder.join("data"));
    agent.env("CADRE_TOKEN_FILE", folder.join("secret/token"));
    let curl = programs::curl().await.display();
    agent.env("PATH", format!("{curl}/bin:/usr/bin:/bin"));
    let mut agent = Process::spawn(&mut agent, folder.join("log"));
    agent.await_line("connected to the gateway");

    let command = format!("echo $CADRE_CONNECTIONS_URL; curl -sS {}/a", service.url);
    for (mode, gateway) in [("none", &by_name), ("all", &company.up.url)] {
        let sandbox = json!({"sandbox": {"mode": mode}});
        company.patch("agents/main", sandbox).await;
        let printed = sh(&company, &model, &command).await;
        assert_has(&printed, &format!("{gateway}/connections"));
        assert_has(&printed, "receipt-");
    }
    company.kill_agent("main");
}
