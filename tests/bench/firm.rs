//! The company that is measured.

use cadre_harness::{Company, Instance};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::measure::Times;

/// 18 KB, which is what OpenClaw's own templates come to.
pub(crate) fn workspace() -> [(&'static str, String); 3] {
    let line = "Keep your notes short, and say so when you do not know it.\n\n";
    [
        ("AGENTS.md", line.repeat(200)),
        ("SOUL.md", line.repeat(50)),
        ("USER.md", line.repeat(50)),
    ]
}

/// With an agent `main` that stays awake, on the model at `url`, under a Budget.
pub(crate) async fn found<'a>(up: &'a Instance, url: &str, main: Value) -> Company<'a> {
    let company = Company::on(up).await;
    let seed = Value::from_iter(workspace());
    let defaults = json!({"model": "fake/small", "maxConcurrent": 16, "sleepAfter": "1h", "workspace": {"skipBootstrap": true, "seed": seed}});
    company
        .put(&[
            (
                "Provider",
                "fake",
                json!({"api": "openai-completions", "baseUrl": url, "defaultPrice": {"input": 1, "output": 5}}),
            ),
            ("Company", "default", json!({"agentDefaults": defaults, "session": {"reset": {"mode": "none"}}})),
            ("Budget", "all", json!({"limitCents": 100_000_000})),
            ("Agent", "main", main),
        ])
        .await;
    company
        .await_condition("agents/main", "Ready", "True Reconciled")
        .await;
    company
}

/// It names no `user`, so each is a session of its own.
pub(crate) fn ping(model: &str) -> Value {
    json!({"model": model, "messages": [{"role": "user", "content": "ping"}]})
}

pub(crate) fn turn(company: &Company) -> RequestBuilder {
    company.post(&ping("main"))
}

/// Sends the request a number of times, and then has PostgreSQL gather statistics, as it would by
/// itself within a minute. Until then, plans that were made for empty tables read all of their rows.
pub(crate) async fn settle_in(company: &Company<'_>, count: usize, request: &RequestBuilder) {
    Times::default().add(count, request).await;
    let uri = company.up.database_uri("postgres");
    let database = sqlx::PgPool::connect(&uri).await.unwrap();
    sqlx::query("analyze").execute(&database).await.unwrap();
    database.close().await;
}
