//! The limits on requests, and the guard on addresses, hold at two replicas.

use super::{CANARY, DOORS, Outside, found, plain, secure};
use crate::actions::wire::{Caller, Door, authority};
use crate::hosting::host;
use axum::body::Body;
use cadre_harness::{Company, Instance, OpenRun, Service, assert_has, tls, until};
use cadre_store::{Store, StoredAuthority};
use futures::{TryStreamExt, future::join_all};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::{io::AsyncReadExt, net::TcpStream};

async fn other_hosts_are_reached_as_the_pod_could(company: &Company<'_>) {
    // Only the gateway may reach this address.
    let inner = || Service::start_tls_on([127, 0, 0, 2].into());
    let erp = Outside::new(company, "erp", inner(), json!({})).await;
    let mut run = OpenRun::start(company, "main").await;
    let caller = &Caller::of(&run, &company.up.url);
    assert_eq!(
        erp.by(caller, Door::Tunnel).await.get("/a").await.status,
        200
    );
    let refused = caller.connect(&inner().url).await.unwrap_err();
    refused.assert_refused(403, "EgressDenied", "not public");
    let inner_plain = Service::start_on([127, 0, 0, 2].into());
    let mut line = caller.open(Door::Plain, "", &inner_plain.url).await;
    line.get("/a")
        .await
        .assert_refused(403, "EgressDenied", "not public");

    // The client sees the host's own certificate, and its own credential arrives.
    let (secure_host, plain_host) = (secure(), plain());
    let own = [("authorization", "Bearer mine")];
    let mut blind = caller.tunnel(&secure_host.url, &tls::root()).await.unwrap();
    let mut forwarded = caller.open(Door::Plain, "", &plain_host.url).await;
    for (line, host) in [(&mut blind, &secure_host), (&mut forwarded, &plain_host)] {
        assert_eq!(line.send("PUT /a?b", &own, "text").await.status, 200);
        let sent = host.last();
        assert_eq!((&*sent.target, &sent.body[..]), ("/a?b", &b"text"[..]));
        assert_eq!(sent.headers["authorization"], "Bearer mine");
        assert!(!sent.headers.contains_key("proxy-authorization"));
    }
    run.end().await;
    until("whether the tunnel is closed", true, async || {
        blind.sender.is_closed()
    })
    .await;

    company
        .patch("agents/main", json!({"sandbox": {"mode": "all"}}))
        .await;
    let mut run = OpenRun::start(company, "main").await;
    let caller = Caller::of(&run, &company.up.url);
    let refused = caller.connect(&secure_host.url).await.unwrap_err();
    refused.assert_refused(403, "EgressDenied", "sandbox");
    let elevated = json!({"enabled": true, "allowFrom": ["*"]});
    company
        .patch("agents/main", json!({"tools": {"elevated": elevated}}))
        .await;
    assert!(caller.connect(&secure_host.url).await.is_ok());
    run.end().await;
}

async fn daily_limits_are_exact(company: &Company<'_>, callers: [&Caller; 2], pay: &Outside) {
    let burst = async |target: &str| {
        let ways = (0..40).map(|number| pay.by(callers[number % 2], DOORS[number / 2 % 2]));
        let mut lines = join_all(ways).await;
        let replies = join_all(lines.iter_mut().map(|line| line.get(target))).await;
        let (sent, refused): (Vec<_>, Vec<_>) =
            replies.into_iter().partition(|reply| reply.status == 200);
        for reply in refused {
            reply.assert_refused(429, "DailyLimit", "");
            assert_eq!(reply.headers["retry-after"], "3600");
        }
        sent.len()
    };
    assert_eq!((burst("/few").await, burst("/many").await), (7, 13));
    assert_eq!(pay.service.lines().len(), 20);
    let sent =
        "select from actions where tenant = $1 and connection = 'pay' and outcome <> 'limited'";
    assert_eq!(company.sql(sent).await, 20);
}

async fn crowds_are_refused_at_once(caller: &Caller, slow: &Outside) {
    let mut lines = join_all((0..64).map(|number| slow.by(caller, DOORS[number % 2]))).await;
    let waiting = join_all(lines.iter_mut().map(|line| line.get("/slow")));
    let one_more = async {
        until("the requests in flight", 64, async || {
            slow.service.lines().len()
        })
        .await;
        for door in DOORS {
            let refused = slow.by(caller, door).await.get("/a").await;
            refused.assert_refused(429, "TooMany", "64 requests");
            assert_eq!(refused.headers["retry-after"], "1");
        }
        slow.service.release();
    };
    let (replies, ()) = tokio::join!(waiting, one_more);
    assert!(replies.iter().all(|reply| reply.status == 200));
    drop(lines);

    let huge = "a".repeat(30 << 10);
    let huge = ["a", "b", "c", "d", "e"].map(|name| (name, &*huge));
    let mut line = slow.by(caller, Door::Plain).await;
    let mut request = http::Request::get(&slow.service.url);
    for (name, value) in huge {
        request = request.header(name, value);
    }
    // The gateway may hang up before all of it is written.
    let sent = line
        .sender
        .send_request(request.body(Body::empty()).unwrap())
        .await;
    assert!(sent.map_or(true, |response| response.status() == 431));

    let mut tunnels = Vec::new();
    let refused = loop {
        match caller.connect(&slow.service.url).await {
            Ok(tunnel) => tunnels.push(tunnel),
            Err(refused) => break refused,
        }
        assert!(tunnels.len() <= 256);
    };
    refused.assert_refused(429, "TooMany", "256 connections");
    drop(tunnels);

    let mut silent = Vec::new();
    for _ in 0..=256 {
        silent.push(TcpStream::connect(&caller.proxy).await.unwrap());
    }
    let mut said = String::new();
    silent[256].read_to_string(&mut said).await.unwrap();
    assert_has(said, "HTTP/1.1 503");
    drop(silent);
    let has_room = async || {
        let mut line = slow.by(caller, Door::Plain).await;
        let request = http::Request::get("/").body(Body::empty()).unwrap();
        let sent = line.sender.send_request(request).await;
        sent.is_ok_and(|response| response.status() == 407)
    };
    until("whether the proxy has room again", true, has_room).await;
}

async fn an_authority_is_made_once_and_stays_in_the_database(up: &Instance) {
    let store = Store::new(&up.database_uri("postgres")).unwrap();
    let id = store.unbound_tenant("gone").await.unwrap();
    let tenant = store.bind(id);
    let keep = async |number: u32| {
        let new = StoredAuthority {
            certificate: number.to_string(),
            private_key: CANARY.into(),
        };
        tenant.keep_authority(&new).await.unwrap().certificate
    };
    let mut kept = join_all((0..8).map(keep)).await;
    kept.dedup();
    assert_eq!(kept.len(), 1);
    let archive: String = store.export(id).try_collect().await.unwrap();
    assert!(!archive.contains(CANARY));
    store.purge(id).await.unwrap();
    assert!(tenant.authority().await.unwrap().is_none());
}

#[tokio::test]
async fn limits_and_the_guard_hold_at_two_replicas_and_a_drain_lets_an_answer_finish() {
    let environment = [
        ("CADRE_ALLOW_NETWORKS", "127.0.0.1/32"),
        ("SSL_CERT_FILE", tls::root_file()),
    ];
    let up = &Instance::start(&["--empty"], &environment);
    up.set_clock("2027-03-01 23:00Z").await;
    host(up, json!({"allowedNetworks": ["127.0.0.2/32"]})).await;
    let (company, open) = tokio::join!(found(up, "none"), found(up, "public"));
    other_hosts_are_reached_as_the_pod_could(&open).await;
    an_authority_is_made_once_and_stays_in_the_database(up).await;

    let rules = json!([{"path": "/few", "action": "allow", "maxPerDay": 7}, {"action": "allow"}]);
    let limited = json!({"maxPerDay": 20, "rules": rules});
    let pay = Outside::new(&company, "pay", secure(), limited).await;
    let slow = Outside::new(&company, "slow", plain(), json!({})).await;
    let last = Outside::new(&company, "last", secure(), json!({})).await;
    let mut run = OpenRun::start(&company, "main").await;
    let first = Caller::of(&run, &up.url);
    let (mut replica, url) = up.another_gateway();
    let printed = replica.printed();
    let serving = printed.lines().find(|line| line.contains("proxy_port"));
    let serving: Value = serde_json::from_str(serving.unwrap()).unwrap();
    let second = Caller {
        gateway: authority(&url),
        proxy: format!("127.0.0.1:{}", serving["proxy_port"]),
        ..first.clone()
    };
    daily_limits_are_exact(&company, [&first, &second], &pay).await;
    crowds_are_refused_at_once(&first, &slow).await;
    let metrics = up.metrics("gatewayMetrics").await;
    for labels in [r#""tunnel",status="429""#, r#""proxy",status="503""#] {
        assert_has(&metrics, &format!("requests_total{{route={labels}}}"));
    }

    let idle = last.by(&second, Door::Tunnel).await;
    let mut busy = last.by(&second, Door::Tunnel).await;
    let drain = async {
        until("the requests in flight", 1, async || {
            last.service.lines().len()
        })
        .await;
        replica.signal(Signal::TERM);
        until("whether it drains", true, async || {
            replica.printed().contains("draining")
        })
        .await;
        last.service.release();
    };
    let (reply, ()) = tokio::join!(busy.get("/slow"), drain);
    assert_eq!(reply.status, 200);
    assert_eq!(reply.headers["connection"], "close");
    until("whether the idle tunnel is closed", true, async || {
        idle.sender.is_closed()
    })
    .await;
    assert!(replica.end(Signal::TERM).success());
    run.end().await;

    // A gateway that is started again has the same port and the same authority.
    up.kill(&["cadre gateway --identity=cadre-up"], Signal::KILL);
    let starts = async || up.log("gateway").matches("proxy_port").count();
    until("the gateway's starts", 2, starts).await;
    let mut run = OpenRun::start(&company, "main").await;
    let again = first.with_key(&run.key);
    assert_eq!(
        last.by(&again, Door::Tunnel).await.get("/a").await.status,
        200
    );
    run.end().await;
}
