//! Budgets and the ledger.

mod faults;
mod interleavings;
mod issues;
mod ledger;
mod pauses;
mod prices;
pub(crate) mod race;
mod refusals;

use std::ops::Deref;

use cadre_harness::{Act, Answer, Company, Model, Site, until};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

const CENT: i64 = 10_000_000;

/// A call's worst case is about 11 cents, 10 of them for its output.
pub(crate) fn frugal() -> Value {
    let blank =
        ["AGENTS", "SOUL", "TOOLS", "IDENTITY", "USER"].map(|name| (format!("{name}.md"), ""));
    let workspace = json!({"skipBootstrap": true, "seed": Value::from_iter(blank)});
    json!({"maxOutputTokens": 100, "tools": {"profile": "minimal", "deny": ["session_status"]}, "workspace": workspace})
}

/// Sets the fake's prices: a thousandth of a cent for a token of input, and a tenth for one of output.
pub(crate) async fn price(company: &Company<'_, impl Deref<Target = Site>>) {
    company
        .patch(
            "providers/fake",
            json!({"defaultPrice": {"input": 10, "cacheWrite": 12.5, "output": 1000}}),
        )
        .await;
}

pub(crate) async fn priced(api: &str, main: Value) -> (Company<'static>, Model) {
    let (company, model) = Company::staffed(api, main).await;
    price(&company).await;
    (company, model)
}

/// What the fake has billed, by its own account.
pub(crate) fn billed(model: &Model) -> i64 {
    model
        .seen()
        .iter()
        .map(|seen| seen.bill)
        .map(|bill| bill.input * 10_000 + bill.cache_write * 2500 + bill.output * 1_000_000)
        .sum()
}

/// The ledger's total, once no call is open.
pub(crate) async fn booked(company: &Company<'_, impl Deref<Target = Site>>) -> i64 {
    until("whether a call is open", false, async || {
        company
            .calls()
            .await
            .iter()
            .any(|call| call["state"] == "open")
    })
    .await;
    company
        .calls()
        .await
        .iter()
        .map(|call| call["nanodollars"].as_i64().unwrap())
        .sum()
}

/// Returns once the gateway has seen it.
pub(crate) async fn budget(
    company: &Company<'_, impl Deref<Target = Site>>,
    name: &str,
    spec: Value,
) {
    company.put(&[("Budget", name, spec)]).await;
    let published =
        async || company.get(&format!("budgets/{name}")).await["status"]["spentCents"].is_number();
    until("whether the Budget's spend is published", true, published).await;
}

/// What an agent's shell has: the pod's token, and a run in progress with no call open.
pub(crate) struct Shell {
    pub(crate) path: String,
    pub(crate) token: String,
}

impl Shell {
    pub(crate) async fn open(company: &Company<'_>, model: &Model, agent: &str) -> Self {
        model.will([Act::Call(
            "Wait.",
            vec![(
                "exec",
                json!({"command": "sleep 900", "timeoutSeconds": 900}),
            )],
        )]);
        let before = company.calls().await.len();
        tokio::spawn(company.post(&Company::body(agent, "Hold on")).send());
        until("the call's state", json!("metered"), async || {
            json!(company.calls().await.get(before))["state"].clone()
        })
        .await;
        let run = company.calls().await[before]["run"]
            .as_str()
            .unwrap()
            .parse::<uuid::Uuid>()
            .unwrap();
        let database = sqlx::PgPool::connect(&company.up.database_uri("postgres"))
            .await
            .unwrap();
        let fence: i64 = sqlx::query_scalar("select fence from runs where id = $1")
            .bind(run)
            .fetch_one(&database)
            .await
            .unwrap();
        let token = company.agent_token(agent).await;
        Self {
            path: format!("/agent/v1/runs/{run}/{fence}/model"),
            token,
        }
    }

    /// Asks the Anthropic protocol to say hello, with `options` on top.
    fn post(&self, company: &Company<'_>, gateway: &str, options: Value) -> RequestBuilder {
        let mut body = json!({"messages": [{"role": "user", "content": "hello"}]});
        body.as_object_mut()
            .unwrap()
            .extend(options.as_object().unwrap().clone());
        company
            .http()
            .post(format!("{gateway}{}/v1/messages", self.path))
            .bearer_auth(&self.token)
            .json(&body)
    }

    async fn ask(&self, company: &Company<'_>, options: Value) -> Answer {
        Answer::of(self.post(company, &company.up.url, options)).await
    }
}
