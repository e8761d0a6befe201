//! Who may do what, and what bad requests are told.

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{ClientRequestBuilder, Error};

use cadre_harness::{Act, Answer, Company, assert_has, until};

async fn token(company: &Company<'_>, account: &str, audience: Option<&str>) -> String {
    let audience = audience.map(|audience| format!("--audience={audience}"));
    company
        .kubectl(
            &["create", "token", account]
                .into_iter()
                .chain(audience.as_deref())
                .collect::<Vec<_>>(),
        )
        .await
        .unwrap()
}

#[tokio::test]
async fn a_token_must_be_valid_and_have_the_right_to_that_agent() {
    let (company, _model) = Company::staffed("openai-completions", json!({})).await;
    let hello = Company::body("main", "hi");
    Answer::of(company.post_as("wrong", &hello))
        .await
        .assert_error(401, "Unauthenticated", "neither");
    Answer::of(
        company
            .http()
            .post(company.url("chat/completions"))
            .json(&hello),
    )
    .await
    .assert_error(401, "Unauthenticated", "Bearer");
    let agents_own = token(&company, "cadre-main", Some("cadre")).await;
    Answer::of(company.post_as(&agents_own, &hello))
        .await
        .assert_error(401, "Unauthenticated", "neither");
    company
        .ask("nobody", "hi")
        .await
        .assert_error(404, "AgentNotFound", "nobody");

    company
        .kubectl(&["create", "serviceaccount", "app"])
        .await
        .unwrap();
    let app = token(&company, "app", None).await;
    Answer::of(company.post_as(&app, &hello))
        .await
        .assert_error(403, "Forbidden", "may not create agents/chat");
    let rules = json!([{"apiGroups": ["cadre.dev"], "resources": ["agents/chat"], "resourceNames": ["main"], "verbs": ["create"]}]);
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "chat"}, "rules": rules});
    company.apply(&role.to_string()).await;
    company
        .kubectl(&[
            "create",
            "rolebinding",
            "chat",
            "--role=chat",
            &format!("--serviceaccount={}:app", company.name),
        ])
        .await
        .unwrap();
    until("the status with the Role", 200, async || {
        Answer::of(company.post_as(&app, &hello)).await.status
    })
    .await;
    // It is not told whether other agents exist.
    Answer::of(company.post_as(&app, &Company::body("nobody", "hi")))
        .await
        .assert_error(403, "Forbidden", "agents/chat");
    Answer::of(
        company
            .http()
            .get(company.url("messages"))
            .bearer_auth(&app),
    )
    .await
    .assert_error(403, "Forbidden", "may not list agents");
}

#[tokio::test]
async fn callers_and_companies_share_no_session_reply_or_token() {
    let (company, model) = Company::staffed("openai-completions", json!({})).await;
    let (other, _model) = Company::staffed("openai-completions", json!({})).await;
    company.secret("web", json!({"token": "web-token"})).await;
    company
        .put(&[(
            "Channel",
            "web",
            json!({"type": "api", "secretRef": {"name": "web"}}),
        )])
        .await;
    company
        .await_condition("channels/web", "Ready", "True Reconciled")
        .await;
    let id = company.ask("main", "private").await.body["id"]
        .as_str()
        .unwrap()
        .to_owned();

    Answer::of(company.post_as("web-token", &Company::body("main", "mine")))
        .await
        .text();
    assert_eq!(model.last().messages, ["user: mine"]);
    let retrieve = company
        .http()
        .get(company.url(&format!("chat/completions/{id}")))
        .bearer_auth("web-token");
    Answer::of(retrieve)
        .await
        .assert_error(404, "MessageNotFound", "no message");
    other
        .outcome(&id)
        .await
        .assert_error(404, "MessageNotFound", "no message");
    Answer::of(other.post_as("web-token", &Company::body("main", "x")))
        .await
        .assert_error(401, "Unauthenticated", "neither");
}

#[tokio::test]
async fn a_namespace_that_reuses_a_name_inherits_nothing() {
    let (company, _model) = Company::staffed("openai-completions", json!({})).await;
    company.say("first tenant").await;
    company
        .kubectl(&["delete", "namespace", &company.name])
        .await
        .unwrap();
    company.create_namespace().await;
    let model = company.staff("openai-completions", json!({})).await;
    assert_eq!(company.messages().await, [Value::Null; 0]);
    company.say("second tenant").await;
    assert_eq!(model.last().messages, ["user: second tenant"]);
}

#[tokio::test]
async fn a_bad_body_is_refused_with_its_cause_and_stores_nothing() {
    let (company, _model) = Company::staffed("openai-completions", json!({})).await;
    let with = |field: &str, value: Value| {
        let mut body = Company::body("main", "hi");
        body[field] = value;
        body.to_string()
    };
    let image =
        json!([{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "x"}}]}]);
    let refused = [
        (String::new(), "not JSON"),
        ("{\"model\": \"main\",\n oops".into(), "line 2"),
        ("[".repeat(100_000), "not JSON"),
        ("[]".into(), "must be an object"),
        (r#"{"model": "main"}"#.into(), "missing field `messages`"),
        (with("model", Value::Null), "model must name an agent"),
        (with("messages", json!([])), "end with a user message"),
        (
            with("messages", json!([{"role": "assistant", "content": "x"}])),
            "end with a user message",
        ),
        (
            with("messages", json!([{"role": "robot", "content": "x"}])),
            "messages[0].role",
        ),
        (
            with("messages", json!([{"role": "user", "content": 5}])),
            "messages[0].content",
        ),
        (with("messages", image), "data:image/png;base64,"),
        (with("stream", json!("yes")), "stream: invalid type"),
        (with("user", json!("a\0b")), "control characters"),
        (with("user", json!("u".repeat(257))), "at most 256"),
        (with("tools", json!([{}])), "an agent has its own"),
        (with("n", json!(2)), "n must be 1"),
        (with("max_tokens", json!(-1)), "max_tokens"),
    ];
    let post = |body: String| {
        Answer::of(
            company
                .http()
                .post(company.url("chat/completions"))
                .bearer_auth(company.up.admin_token())
                .body(body),
        )
    };
    for (body, cause) in refused {
        post(body).await.assert_error(400, "InvalidRequest", cause);
    }
    for mebibytes in [4, 20] {
        post(Company::body("main", &"x".repeat(mebibytes << 20)).to_string())
            .await
            .assert_error(413, "BodyTooLarge", "4 MiB");
    }
    Answer::of(company.http().get(company.url("chat/completions")))
        .await
        .assert_error(405, "MethodNotAllowed", "Allow");
    Answer::of(
        company
            .http()
            .post(format!("{}/v1/chat/completions", company.up.url)),
    )
    .await
    .assert_error(404, "RouteNotFound", "/companies/");
    assert_eq!(company.messages().await, [Value::Null; 0]);
}

#[tokio::test]
async fn the_proxy_serves_only_the_agent_whose_run_is_live() {
    let (company, model) = Company::staffed("openai-completions", json!({})).await;
    company.put(&[("Agent", "other", json!({}))]).await;
    model.will([Act::Pause]);
    let mut stream = company.stream("busy").await;
    stream.read_to(Some("echo: ")).await.unwrap();
    let database = sqlx::PgPool::connect(&company.up.database_uri("postgres"))
        .await
        .unwrap();
    let live = sqlx::query_as(
        "select r.id, fence from runs r join tenants t on t.id = tenant where namespace = $1",
    );
    let (run, fence): (uuid::Uuid, i64) =
        live.bind(&company.name).fetch_one(&database).await.unwrap();
    let call = |token: &str, fence: i64, path: &str| {
        let body = json!({"model": "large", "max_tokens": 16_000, "messages": [{"role": "user", "content": "mine"}]});
        company
            .http()
            .post(format!(
                "{}/agent/v1/runs/{run}/{fence}/model/v1/{path}",
                company.up.url
            ))
            .bearer_auth(token)
            .json(&body)
    };
    let own = token(&company, "cadre-main", Some("cadre")).await;
    let others = token(&company, "cadre-other", Some("cadre")).await;

    assert_has(
        call(&own, fence, "chat/completions")
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap(),
        "mine",
    );
    assert_eq!(
        (
            &model.last().body["model"],
            &model.last().body["max_tokens"]
        ),
        (&json!("small"), &json!(16_000))
    );
    Answer::of(call(&own, fence, "files")).await.assert_error(
        404,
        "RouteNotFound",
        "v1/chat/completions",
    );
    Answer::of(call(&own, fence + 1, "chat/completions"))
        .await
        .assert_error(403, "RunNotLive", "no such run");
    Answer::of(call(&others, fence, "chat/completions"))
        .await
        .assert_error(403, "RunNotLive", "no such run");
    Answer::of(call(&company.up.admin_token(), fence, "chat/completions"))
        .await
        .assert_error(401, "Unauthenticated", "projected token");
    model.release();
    stream.read_to(None).await.unwrap();
    Answer::of(call(&own, fence, "chat/completions"))
        .await
        .assert_error(403, "RunNotLive", "no such run");
    assert_eq!(model.seen().len(), 2);

    let url = format!(
        "{}{}",
        company.up.url.replace("http", "ws"),
        cadre_protocol::CONNECT_PATH
    );
    for (token, status) in [
        (token(&company, "cadre-main", None).await, 401),
        (token(&company, "default", Some("cadre")).await, 403),
    ] {
        let request = ClientRequestBuilder::new(url.parse().unwrap())
            .with_header("authorization", format!("Bearer {token}"));
        assert!(
            matches!(tokio_tungstenite::connect_async(request).await, Err(Error::Http(response)) if response.status() == status)
        );
    }
}
