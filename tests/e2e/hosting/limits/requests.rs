//! Requests to the gateway.

use cadre_harness::{Company, chats::Kind};
use reqwest::{Method, RequestBuilder};
use serde_json::json;

use super::{API, MIB};
use crate::channels::Bot;

/// What it limits, the limit, the status past it, and a request of a given size.
type Limit<'a> = (&'a str, usize, u16, &'a dyn Fn(usize) -> RequestBuilder);

fn padded(json: serde_json::Value, bytes: usize) -> String {
    let json = json.to_string();
    " ".repeat(bytes - json.len()) + &json
}

#[tokio::test]
async fn a_request_is_refused_just_past_each_limit_and_not_at_it() {
    let (company, _model) = Company::staffed(API, json!({})).await;
    company.put(&[("Issue", "a", json!({"title": "A"}))]).await;
    company
        .await_field("issues/a", "/status/observedGeneration", 1)
        .await;
    let bot = Bot::new(&company, Kind::Line, "bot").await;
    bot.connect(&company, json!({})).await;
    let pod = company.agent_token("main").await;
    let http = company.http();
    let admin = company.up.admin_token();
    let post = |path: &str| http.post(format!("{}/{path}", company.up.url));
    let own = |path: &str| http.post(company.url(path)).bearer_auth(&admin);
    let chat = |field: &str, value| {
        let mut body = Company::body("main", "hi");
        body[field] = value;
        company.post(&body)
    };
    let file = json!({"type": "file", "file": {"filename": "a.txt", "file_data": "data:text/plain;base64,YQ=="}});
    let comments = || company.api(Method::POST, "issues/~.a/comments");
    let nested = |depth: usize| {
        format!(
            r#"{{"body": "a", "other": {}{}}}"#,
            "[".repeat(depth - 1),
            "]".repeat(depth - 1)
        )
    };
    let image = |bytes: usize| json!({"type": "image_url", "image_url": {"url": format!("data:image/png;base64,{}", "A".repeat(bytes))}});
    let with_image =
        json!({"model": "nobody", "messages": [{"role": "user", "content": [image(13 * MIB)]}]});
    for size in [16 << 10, (16 << 10) + 1] {
        let name = format!("api-{size}");
        company
            .secret(&name, json!({"token": "t".repeat(size)}))
            .await;
        company
            .put(&[(
                "Channel",
                &name,
                json!({"type": "api", "accountId": name, "secretRef": {"name": name}}),
            )])
            .await;
        company
            .await_field(&format!("channels/{name}"), "/status/observedGeneration", 1)
            .await;
    }
    company
        .put(&[(
            "Channel",
            "site",
            json!({"type": "webchat", "allowedOrigins": ["https://a.example"]}),
        )])
        .await;
    company
        .await_condition("channels/site", "Ready", "True Reconciled")
        .await;
    let limits: [Limit; 20] = [
        ("a chat with its images", 16 * MIB, 413, &|size| {
            own("chat/completions").body(padded(with_image.clone(), size))
        }),
        ("its images", 64, 400, &|size| {
            chat(
                "messages",
                json!([{"role": "user", "content": vec![image(4); size]}]),
            )
        }),
        ("a token", 16 << 10, 401, &|size| {
            http.get(company.url("models"))
                .bearer_auth("t".repeat(size))
        }),
        ("a listing of messages", 1000, 400, &|size| {
            http.get(company.url(&format!("messages?limit={size}")))
                .bearer_auth(&admin)
        }),
        ("a visitor's message", 4000, 400, &|size| {
            let visitor = post(&format!("webchat/{}/site/messages", company.name))
                .bearer_auth("v".repeat(32));
            visitor.json(&json!({"text": "한".repeat(size)}))
        }),
        ("a cost event", 1_000_000, 422, &|size| {
            let cost = json!({"agentId": format!("{}.main", company.name), "provider": "p", "model": "m", "costCents": size});
            company
                .api(Method::POST, "companies/~/cost-events")
                .json(&cost)
        }),
        ("a chat's text", 4 * MIB, 413, &|size| {
            own("chat/completions").body(padded(Company::body("main", "hi"), size))
        }),
        ("its user", 256, 400, &|size| {
            chat("user", json!("a".repeat(size)))
        }),
        ("its key", 256, 400, &|size| {
            chat("user", json!("a")).header("idempotency-key", "a".repeat(size))
        }),
        ("its files", 10, 400, &|size| {
            chat(
                "messages",
                json!([{"role": "user", "content": vec![&file; size]}]),
            )
        }),
        ("the API's body", MIB, 413, &|size| {
            comments().body(padded(json!({"body": "a"}), size))
        }),
        ("JSON's depth", 127, 400, &|size| {
            comments().body(nested(size))
        }),
        ("a comment", 32 << 10, 422, &|size| {
            comments().json(&json!({"body": "a".repeat(size)}))
        }),
        ("a document", 256 << 10, 422, &|size| {
            company
                .api(Method::PUT, &format!("issues/~.a/documents/d{size}"))
                .json(&json!({"body": "a".repeat(size)}))
        }),
        ("the ledger's rows", 10_000, 400, &|size| {
            http.get(company.url(&format!("calls?limit={size}")))
                .bearer_auth(&admin)
        }),
        ("a parcel", 2 * MIB, 413, &|size| {
            own("workspaces/main").body(padded(json!({}), size))
        }),
        ("a webhook", 4 * MIB, 413, &|size| {
            http.post(bot.hook(&company)).body(padded(json!({}), size))
        }),
        ("a sign-in", MIB, 413, &|size| {
            post("console/_/login")
                .header("x-cadre-csrf", "none")
                .body(padded(json!({}), size))
        }),
        ("a model call", 32 * MIB, 413, &|size| {
            post("agent/v1/runs/0/0/model/v1/messages")
                .bearer_auth(&pod)
                .body(padded(json!({}), size))
        }),
        ("the host's body", MIB, 413, &|size| {
            post("host/v1/tenants")
                .bearer_auth(&admin)
                .body(padded(json!({}), size))
        }),
    ];
    for (what, limit, refusal, request) in limits {
        let status = async |size| request(size).send().await.unwrap().status().as_u16();
        let at = status(limit).await;
        let past = status(limit + 1).await;
        assert!(
            at != refusal && at < 500 && past == refusal,
            "{what}: {at} at {limit}, and {past} past it"
        );
    }
}
