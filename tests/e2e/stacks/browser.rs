//! An agent drives the real Chromium, on sites on loopback.

use std::collections::HashMap;

use axum::{
    Form, Router,
    response::Html,
    routing::{get, post},
};
use cadre_harness::{
    Act, Answer, Company, Model, SERVICE_KEY, Service, assert_has, programs, until,
};
use serde_json::{Value, json};

use super::{example, with_programs};
use crate::{
    actions::await_pending,
    runtime::{admit_strangers, serve, stranger_calls},
};

const FORM: &str = r#"<title>Order</title><form method="post" action="/order">
    <label>Name <input name="name"></label>
    <label>Size <select name="size"><option>Small</option><option>Large</option></select></label>
    <button>Send</button></form>"#;

async fn with_browser() -> (Company<'static>, Model) {
    let (company, model) = with_programs("anthropic-messages", json!({})).await;
    company.install("main", programs::chromium().await).await;
    let manifest: Value = serde_yaml::from_str(&example("browser.yaml")).unwrap();
    company.patch("agents/main", manifest["spec"].clone()).await;
    (company, model)
}

async fn shop() -> String {
    let order = async |Form(order): Form<HashMap<String, String>>| {
        Html(format!(
            "<meta charset=utf-8><h1>{} for {}</h1>",
            order["size"], order["name"]
        ))
    };
    serve(
        Router::new()
            .route("/", get(Html(FORM)))
            .route("/order", post(order)),
    )
    .await
}

/// Has the agent take these actions in one turn, and returns what its model read.
async fn browse(company: &Company<'_>, model: &Model, actions: &[Value]) -> Vec<String> {
    let call = |action: &Value| Act::Call("", vec![("browser", action.clone())]);
    model.will(actions.iter().map(call));
    model.will([Act::Say("Done.")]);
    assert_eq!(company.say("/new Go").await, "Done.");
    let mut messages = model.last().messages;
    messages.retain(|said| said.starts_with("tool: ") || said.starts_with("image: "));
    messages
}

fn open(url: impl ToString) -> Value {
    json!({"action": "open", "url": url.to_string()})
}

#[tokio::test]
async fn an_agent_fills_in_a_form_and_sees_the_page() {
    let (company, model) = with_browser().await;
    let actions = [
        open(shop().await),
        json!({"action": "type", "ref": "e4", "text": "민지"}),
        json!({"action": "select", "ref": "e6", "text": "Large"}),
        json!({"action": "click", "ref": "e7"}),
        json!({"action": "screenshot"}),
        json!({"action": "evaluate", "text": "() => 6 * 7"}),
        json!({"action": "find", "text": "Large"}),
        json!({"action": "back"}),
        json!({"action": "click"}),
        open("file:///etc/passwd"),
    ];
    let expected = [
        "textbox \"Name\" [ref=e4]",
        "민지",
        "\"Large\" [selected]",
        "heading \"Large for 민지\"",
        "/workspace/.browser/",
        "image: image/png",
        "42",
        "Large for 민지",
        "button \"Send\"",
        "click needs ref",
        "is blocked",
    ];
    let read = browse(&company, &model, &actions).await;
    assert_eq!(read.len(), expected.len(), "{read:#?}");
    for (result, part) in read.iter().zip(expected) {
        assert_has(result, part);
    }
    let volume = format!("volumes/{}/", company.name);
    let left = async || {
        let all = std::fs::read_dir("/proc").unwrap().flatten();
        let lines = all.filter_map(|process| std::fs::read(process.path().join("cmdline")).ok());
        let lines = lines.map(|line| String::from_utf8_lossy(&line).into_owned());
        lines
            .filter(|line| line.contains(&volume) && line.contains("chromium"))
            .count()
    };
    until("the processes of the browser", 0, left).await;

    company
        .patch("agents/main", json!({"tools": {"deny": ["browser"]}}))
        .await;
    company.say("hello").await;
    assert!(!model.last().tools.contains(&"browser".into()));
}

const LIVELY: &str = r#"<body onkeydown="out.textContent = 'Key ' + event.key">
    <button onmouseover="setTimeout(() => out.textContent = 'Hovered', 300)"
        onclick="console.log('Logged'); out.textContent = 'Hello ' + prompt('Name?')">Ask</button>
    <a href="/" target="_blank">Again</a> <a href="/" download="page.txt">Save</a> <p id="out">Idle</p>"#;

#[tokio::test]
async fn keys_dialogs_tabs_and_saved_files_work() {
    let (company, model) = with_browser().await;
    let site = serve(Router::new().route("/", get(Html(LIVELY)))).await;
    let with = |action: &str, name: &str, value: &str| json!({"action": action, name: value});
    let steps = [
        (open(&site), "button \"Ask\" [ref=e2]"),
        (with("hover", "ref", "e2"), "Ask"),
        (with("wait", "text", "Hovered"), "Hovered"),
        (with("press", "text", "Escape"), "Key Escape"),
        (with("click", "ref", "e2"), "Name?"),
        (with("dialog", "text", "Sam"), "Hello Sam"),
        (json!({"action": "console"}), "Logged"),
        (with("click", "ref", "e4"), "Save"),
        (with("click", "ref", "e3"), "Open tabs"),
        (with("tab", "text", "1"), "Idle"),
        (json!({"action": "snapshot"}), "Idle"),
    ];
    let read = browse(&company, &model, &steps.clone().map(|(action, _)| action)).await;
    assert_eq!(read.len(), steps.len());
    assert_has(read.concat(), "/.browser/page.txt");
    for (result, (_, part)) in read.iter().zip(steps) {
        assert_has(result, part);
    }
}

#[tokio::test]
async fn the_browser_obeys_egress_and_connections() {
    let (company, model) = with_browser().await;
    let service = Service::start_tls_on(company.up.host);
    company.secret("pay", json!({"token": SERVICE_KEY})).await;
    let spec = json!({"url": service.url, "agents": ["main"], "secretRef": {"name": "pay"}});
    company.put(&[("Connection", "pay", spec)]).await;
    company
        .await_condition("connections/pay", "Ready", "True Reconciled")
        .await;
    let shop = shop().await;
    let fetch = |path: &str, method: &str| {
        let request = format!("fetch('{}{path}', {{method: '{method}'}})", service.url);
        let function = format!("() => {request}.then(answer => answer.status, () => 'refused')");
        json!({"action": "evaluate", "text": function})
    };

    let actions = [
        open(&shop),
        fetch("/stolen", "GET"),
        open(format!("{}/customers", service.url)),
        fetch("/refunds", "POST"),
    ];
    let read = browse(&company, &model, &actions).await;
    assert_has(&read[1], "refused");
    assert_has(&read[3], "403");
    let mut received = service.received();
    received.retain(|request| request.target != "/favicon.ico");
    assert_eq!(received.len(), 1, "{received:?} {read:#?}");
    assert_eq!(received[0].target, "/customers");
    assert_eq!(
        received[0].headers["authorization"],
        format!("Bearer {SERVICE_KEY}")
    );
    await_pending(&company).await;

    company
        .patch("agents/main", json!({"egress": "none"}))
        .await;
    let read = browse(
        &company,
        &model,
        &[open(&shop), open(format!("{}/more", service.url))],
    )
    .await;
    assert!(!read[0].contains("textbox"), "{}", read[0]);
    assert!(service.lines().contains(&"GET /more".into()), "{}", read[1]);
}

#[tokio::test]
async fn a_stranger_gets_the_browser_only_by_name() {
    let (company, model) = with_browser().await;
    admit_strangers(&company).await;
    let message = Company::body("main", "hello");
    Answer::of(company.post_as("t", &message)).await.text();
    assert!(!model.last().tools.contains(&"browser".into()));

    // The tests' Node needs a variable of the pod.
    company
        .patch(
            "agents/main",
            json!({"tools": {"strangers": ["browser", "pod.env"]}}),
        )
        .await;
    let read = stranger_calls(&company, &model, "browser", open(shop().await)).await;
    assert_has(read, "textbox \"Name\"");
}
