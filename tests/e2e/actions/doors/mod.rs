//! Both doors keep the same rules.

mod limits;

use std::convert::Infallible;

use axum::body::{Body, Bytes};
use base64::{Engine, prelude::BASE64_STANDARD};
use cadre_harness::{Company, Instance, OpenRun, SERVICE_KEY, Service, assert_has, until};
use futures::{future::join_all, stream};
use serde_json::{Value, json};

use super::{
    await_pending,
    wire::{Caller, Door, Headers, Line, Reply, authority},
};
use crate::runtime::admit_strangers;

const DOORS: [Door; 2] = [Door::Route, Door::Tunnel];
const CANARY: &str = "canary-5e1d";

/// This is a service, and the name of the Connection to it.
struct Outside {
    name: &'static str,
    service: Service,
}

impl Outside {
    /// Gives `main` a Connection to the service. `more` is laid over its spec.
    async fn new(company: &Company<'_>, name: &'static str, service: Service, more: Value) -> Self {
        let mut spec =
            json!({"url": service.url, "agents": ["main"], "secretRef": {"name": "pay"}});
        let more = more.as_object().cloned().unwrap();
        spec.as_object_mut().unwrap().extend(more);
        company.put(&[("Connection", name, spec)]).await;
        company
            .await_condition(&format!("connections/{name}"), "Ready", "True Reconciled")
            .await;
        Self { name, service }
    }

    async fn by(&self, caller: &Caller, door: Door) -> Line {
        caller.open(door, self.name, &self.service.url).await
    }
}

fn secure() -> Service {
    Service::start_tls_on([127, 0, 0, 1].into())
}

fn plain() -> Service {
    Service::start_on([127, 0, 0, 1].into())
}

async fn found<'a>(up: &'a Instance, egress: &str) -> Company<'a> {
    let company = Company::on(up).await;
    let secret = json!({"token": SERVICE_KEY, "username": "sam", "password": SERVICE_KEY});
    company.secret("pay", secret).await;
    let agent = json!({"adapter": OpenRun::adapter(), "egress": egress});
    let objects = [("Company", "default", json!({})), ("Agent", "main", agent)];
    company.put(&objects).await;
    company
}

fn rules() -> Value {
    json!({"rules": [
        {"path": "/keys/**", "action": "deny"},
        {"methods": ["GET"], "action": "allow"},
        {"path": "/v1/notes", "action": "allow"},
        {"action": "ask"},
    ]})
}

async fn odd_shapes_are_refused(caller: &Caller, door: Door, outside: &Outside) {
    let before = outside.service.lines();
    let shapes: [(&str, Headers); 13] = [
        ("TRACE /a", &[]),
        ("PROPFIND /a", &[]),
        ("GET /a", &[("connection", "upgrade"), ("upgrade", "h2c")]),
        ("GET /a", &[("x-http-method-override", "DELETE")]),
        ("GET /a?_method=DELETE", &[]),
        ("GET /a/../keys/1", &[]),
        ("GET /./keys/1", &[]),
        ("GET //keys/1", &[]),
        ("GET /a/..;/keys/1", &[]),
        ("GET /keys;a/1", &[]),
        ("GET /keys\\1", &[]),
        ("GET /keys%2f1", &[]),
        ("GET /a/%2e%2e/keys/1", &[]),
    ];
    for (line, headers) in shapes {
        let reply = outside.by(caller, door).await.send(line, headers, ()).await;
        reply.assert_refused(400, "InvalidRequest", "");
    }
    let denied = outside.by(caller, door).await.get("/keys/1").await;
    denied.assert_refused(403, "RequestDenied", "/keys/**");

    // This body never comes, so only a refusal from the stated length can answer.
    let never = Body::from_stream(stream::pending::<Result<Bytes, Infallible>>());
    let mut line = outside.by(caller, door).await;
    let length = [("content-length", "17000000")];
    let large = line.send("POST /v1/notes", &length, never).await;
    large.assert_refused(413, "RequestTooLarge", "16 MiB");
    let long = "a".repeat(33 << 10);
    let mut line = outside.by(caller, door).await;
    let long = line.send("GET /a", &[("x-long", &long)], ()).await;
    long.assert_refused(413, "RequestTooLarge", "32 KiB");
    assert_eq!(outside.service.lines(), before);
}

async fn a_new_request_is_built(caller: &Caller, door: Door, outside: &Outside) {
    let headers = [
        ("authorization", "Bearer mine"),
        ("cookie", "session=mine"),
        ("range", "bytes=0-3"),
        ("accept-encoding", "gzip"),
        ("x-note", "cadre-placeholder"),
    ];
    let body = format!("key=cadre-placeholder&{CANARY}");
    let mut line = outside.by(caller, door).await;
    let request = format!("POST /v1/notes?{CANARY}");
    let reply = line.send(&request, &headers, body.clone()).await;
    assert_eq!(reply.status, 200, "{reply:?}");
    let sent = outside.service.last();
    assert_eq!(format!("{} {}", sent.method, sent.target), request);
    assert_eq!(sent.body, body);
    assert_eq!(
        sent.headers["authorization"],
        format!("Bearer {SERVICE_KEY}")
    );
    assert_eq!(sent.headers["accept-encoding"], "identity");
    assert_eq!(sent.headers["x-note"], "cadre-placeholder");
    assert_eq!(sent.headers["host"], authority(&outside.service.url));
    for name in ["cookie", "range", "proxy-authorization", "x-key"] {
        assert!(
            !sent.headers.contains_key(name),
            "{door:?} passed {name} on"
        );
    }
}

async fn answers_are_masked_and_not_followed(caller: &Caller, door: Door, outside: &Outside) {
    let get = async |target: &str| outside.by(caller, door).await.get(target).await;
    let echo = get("/echo").await;
    let stars = "*".repeat(SERVICE_KEY.len());
    assert_has(&echo.body, &format!("plain {stars} encoded {stars}"));
    assert_eq!(echo.headers["x-echo"], echo.body);
    let in_base64 = BASE64_STANDARD.encode(format!("Bearer {SERVICE_KEY}"));
    assert!(!echo.body.contains(&in_base64[12..32]), "{echo:?}");
    assert!(!echo.headers.contains_key("set-cookie"));
    let compressed = get("/compressed").await;
    compressed.assert_refused(502, "ServiceFailed", "compressed");

    let own = format!("{}/next", outside.service.url);
    let rewritten = match door {
        Door::Route => format!(
            "http://{}/connections/{}/next",
            caller.gateway, outside.name
        ),
        _ => own.clone(),
    };
    let elsewhere = plain();
    for (link, wanted) in [(&own, &rewritten), (&elsewhere.url, &elsewhere.url)] {
        let reply = get(&format!("/redirect?{link}")).await;
        assert_eq!(reply.status, 302);
        assert_eq!(reply.headers["location"], wanted);
        assert_eq!(reply.headers["link"], format!("<{wanted}>; rel=\"next\""));
        assert_has(outside.service.last().target, "/redirect");
    }
    assert!(elsewhere.lines().is_empty());
}

async fn graphql(caller: &Caller, door: Door, outside: &Outside, document: &str) -> Reply {
    let mut line = outside.by(caller, door).await;
    let body = json!({"query": document}).to_string();
    let headers = [("content-type", "application/json")];
    line.send("POST /graphql", &headers, body).await
}

#[tokio::test]
async fn every_way_in_builds_a_new_request_and_masks_the_answer() {
    let up = Instance::shared();
    let company = found(up, "none").await;
    let pay = Outside::new(&company, "pay", secure(), rules()).await;
    let wiki = Outside::new(&company, "wiki", plain(), rules()).await;
    let auth = |auth: Value| json!({"auth": auth});
    let basic = auth(json!({"type": "basic"}));
    let basic = Outside::new(&company, "basic", secure(), basic).await;
    let header = auth(json!({"type": "header", "name": "X-Token"}));
    let header = Outside::new(&company, "header", secure(), header).await;
    let query = auth(json!({"type": "query", "name": "token"}));
    let query = Outside::new(&company, "query", secure(), query).await;
    // The proxy takes the first by name, so this one's rule must never apply.
    let shadow = json!({"url": pay.service.url, "rules": [{"action": "deny"}]});
    Outside::new(&company, "shadow", plain(), shadow).await;
    let mut run = OpenRun::start(&company, "main").await;
    let caller = &Caller::of(&run, &up.url);

    for (door, outside) in [
        (Door::Route, &pay),
        (Door::Tunnel, &pay),
        (Door::Tunnel, &wiki),
        (Door::Plain, &wiki),
    ] {
        odd_shapes_are_refused(caller, door, outside).await;
        a_new_request_is_built(caller, door, outside).await;
        answers_are_masked_and_not_followed(caller, door, outside).await;
        let read = graphql(caller, door, outside, "query { viewer { id } }").await;
        assert_eq!(read.status, 200, "{read:?}");
    }

    for door in DOORS {
        let send = async |outside: &Outside| {
            let mut line = outside.by(caller, door).await;
            let own = [("authorization", "Bearer mine"), ("x-token", "mine")];
            assert_eq!(line.send("GET /a?token=mine&b", &own, ()).await.status, 200);
            let sent = outside.service.last();
            let text = |name| Some(sent.headers.get(name)?.to_str().unwrap().to_owned());
            json!([text("authorization"), text("x-token"), sent.target])
        };
        let pair = format!(
            "Basic {}",
            BASE64_STANDARD.encode(format!("sam:{SERVICE_KEY}"))
        );
        let encoded = "/a?b&token=sk_live%2F51Hx%2B9fQ2mZ7pLw4";
        assert_eq!(send(&basic).await, json!([pair, "mine", "/a?token=mine&b"]));
        assert_eq!(
            send(&header).await,
            json!([null, SERVICE_KEY, "/a?token=mine&b"])
        );
        assert_eq!(send(&query).await, json!([null, "mine", encoded]));

        // The same bytes through the other door find the Approval that is open.
        let before = pay.service.lines();
        let write = graphql(caller, door, &pay, "mutation { merge { id } }").await;
        write.assert_refused(403, "AwaitingApproval", &await_pending(&company).await);
        assert_eq!(pay.service.lines(), before);
    }

    let before = pay.service.lines();
    let other = authority(&basic.service.url);
    let mut line = pay.by(caller, Door::Tunnel).await;
    let wrong_host = line.send("GET /a", &[("host", &other)], ()).await;
    wrong_host.assert_refused(421, "WrongHost", &pay.service.url);
    let wrong_url = line.get(&format!("https://{other}/a")).await;
    wrong_url.assert_refused(421, "WrongHost", &pay.service.url);
    let nested = line.send(&format!("CONNECT {other}"), &[], ()).await;
    nested.assert_refused(400, "InvalidRequest", "CONNECT");
    assert_eq!(pay.service.lines(), before);

    let notes = "select from actions where tenant = $1 and path = '/v1/notes'
                 and (agent, method, rule, status) = ('main', 'POST', '* /v1/notes', 200)";
    until("the notes in the record", 4, async || {
        company.sql(notes).await
    })
    .await;
    let leaks = "select from actions a where tenant = $1 and a::text ~ 'canary|sk_live|mine'";
    assert_eq!(company.sql(leaks).await, 0);
    run.end().await;
    assert!(!up.log("gateway").contains(&run.key));
}

#[tokio::test]
async fn only_a_live_run_that_has_the_connection_gets_through() {
    let up = Instance::shared();
    let (company, rival) = tokio::join!(found(up, "none"), found(up, "none"));
    let pay = Outside::new(&company, "pay", secure(), json!({})).await;
    let rivals_own = Outside::new(&rival, "own", secure(), json!({})).await;
    let other = json!({"adapter": OpenRun::adapter()});
    company.put(&[("Agent", "other", other)]).await;
    admit_strangers(&company).await;
    let url = &pay.service.url;

    let mut run = OpenRun::start(&company, "main").await;
    let caller = &Caller::of(&run, &up.url);
    for key in ["", "cadre-run.wrong", &up.admin_token()] {
        let caller = caller.with_key(key);
        let refused = caller.connect(url).await.unwrap_err();
        assert_eq!(refused.status, 407);
        assert_eq!(
            refused.headers["proxy-authenticate"],
            "Basic realm=\"cadre\""
        );
        assert_eq!(
            pay.by(&caller, Door::Route).await.get("/a").await.status,
            401
        );
    }

    // With no egress, the Connections are all that a run can reach.
    let (secure_host, plain_host) = (secure(), plain());
    let refused = caller.connect(&secure_host.url).await.unwrap_err();
    refused.assert_refused(403, "EgressDenied", "egress: none");
    let mut line = caller.open(Door::Plain, "", &plain_host.url).await;
    line.get("/a")
        .await
        .assert_refused(403, "EgressDenied", "egress: none");
    assert!(plain_host.lines().is_empty());

    let mut lines = join_all(DOORS.map(|door| pay.by(caller, door))).await;
    let mut await_status = async |status: u16| {
        for line in &mut lines {
            let line = tokio::sync::Mutex::new(line);
            let get = async || line.lock().await.get("/a").await.status;
            until("the status on an open connection", status, get).await;
        }
    };
    await_status(200).await;
    for (edit, undo) in [
        (
            json!({"rules": [{"action": "deny"}]}),
            json!({"rules": null}),
        ),
        (json!({"agents": []}), json!({"agents": ["main"]})),
    ] {
        company.patch("connections/pay", edit).await;
        await_status(403).await;
        company.patch("connections/pay", undo).await;
        await_status(200).await;
    }
    // A tunnel does not follow its Connection to another origin.
    company
        .patch("connections/pay", json!({"url": secure_host.url}))
        .await;
    let tunnel = tokio::sync::Mutex::new(&mut lines[1]);
    let get = async || tunnel.lock().await.get("/a").await.status;
    until("the status in the old tunnel", 403, get).await;
    assert!(secure_host.lines().is_empty());
    company.patch("connections/pay", json!({"url": url})).await;
    until("the status in the old tunnel", 200, get).await;
    assert_eq!(lines[0].get("/a").await.status, 200);

    let before = pay.service.lines();
    run.end().await;
    for line in &mut lines {
        line.get("/a")
            .await
            .assert_refused(401, "Unauthenticated", "run in progress");
    }
    assert_eq!(caller.connect(url).await.unwrap_err().status, 407);

    let from_stranger = company.post_as("t", &Company::body("main", "Wait"));
    let (stranger, colleague, rivals_run) = tokio::join!(
        OpenRun::start_with(&company, "main", from_stranger),
        OpenRun::start(&company, "other"),
        OpenRun::start(&rival, "main"),
    );
    assert_eq!([&stranger.proxy, &colleague.proxy], ["", ""]);
    // Each company has an authority of its own.
    let rivals_caller = Caller::of(&rivals_run, &up.url);
    let own_url = &rivals_own.service.url;
    assert!(
        rivals_caller
            .tunnel(own_url, &rivals_run.roots)
            .await
            .is_ok()
    );
    assert!(rivals_caller.tunnel(own_url, &run.roots).await.is_err());
    for (mut run, code) in [
        (stranger, "Forbidden"),
        (colleague, "Forbidden"),
        (rivals_run, "EgressDenied"),
    ] {
        let caller = caller.with_key(&run.key);
        let refused = pay.by(&caller, Door::Route).await.get("/a").await;
        refused.assert_refused(403, "Forbidden", "no Connection");
        let refused = caller.connect(url).await.unwrap_err();
        refused.assert_refused(403, code, "no Connection");
        run.end().await;
    }
    assert_eq!(pay.service.lines(), before);
}
