//! Schemas, the examples, and the conditions of Bindings, Channels and Companies.

use std::{fs, time::Duration};

use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};
use serde_json::{Value, json};

use cadre_harness::{Company, assert_has, repository, until};

const KINDS: [&str; 6] = [
    "agents",
    "bindings",
    "budgets",
    "channels",
    "companies",
    "providers",
];

#[tokio::test]
async fn the_api_server_refuses_invalid_specs_and_says_why() {
    let company = Company::new().await;
    let long = "a".repeat(41);
    let refused = [
        ("Agent", long.as_str(), json!({}), "at most 40"),
        ("Agent", "a.b", json!({}), "DNS label"),
        (
            "Agent",
            "a",
            json!({"role": "CEO", "reportsTo": "b"}),
            "a ceo has no manager",
        ),
        ("Agent", "a", json!({"role": "cto"}), "needs a manager"),
        ("Agent", "a", json!({"state": "asleep"}), "supported values"),
        (
            "Agent",
            "a",
            json!({"sleepAfter": "5 minutes"}),
            "spec.sleepAfter",
        ),
        (
            "Agent",
            "a",
            json!({"maxOutputTokens": 0}),
            "spec.maxOutputTokens",
        ),
        (
            "Agent",
            "a",
            json!({"instructions": "x".repeat(65_537)}),
            "spec.instructions",
        ),
        (
            "Agent",
            "a",
            json!({"workspace": {"files": {"../x": ""}}}),
            "a path is relative",
        ),
        (
            "Agent",
            "a",
            json!({"workspace": {"seed": {"/etc/x": ""}}}),
            "a path is relative",
        ),
        ("Agent", "a", json!({"modle": "x"}), "unknown field"),
        (
            "Agent",
            "a",
            json!({"pod": {"env": [{"name": "CADRE_GATEWAY", "value": "x"}]}}),
            "Cadre's own",
        ),
        (
            "Agent",
            "a",
            json!({"pod": {"env": [{"name": "A", "valueFrom": {}}]}}),
            "set one of",
        ),
        (
            "Agent",
            "a",
            json!({"pod": {"resources": {"limits": {"memory": "1GB"}}}}),
            "limits.memory",
        ),
        (
            "CadreGateway",
            "other",
            json!({"database": {"secretKeyRef": {"name": "a", "key": "b"}}}),
            "one gateway",
        ),
        (
            "Binding",
            "a",
            json!({"agent": "a", "match": {"channel": "x", "guildId": 5}}),
            "must be of type string",
        ),
        (
            "Binding",
            "a",
            json!({"agent": "a", "match": {"channel": "x", "peer": {"kind": "room", "id": "1"}}}),
            "supported values",
        ),
        ("Channel", "a", json!({"type": "api"}), "needs secretRef"),
        ("Company", "acme", json!({}), "name this object `default`"),
        (
            "Provider",
            "a",
            json!({"baseUrl": "https://user:key@example.com"}),
            "put keys in credentials",
        ),
        (
            "Provider",
            "a",
            json!({"baseUrl": "example.com"}),
            "http or https URL",
        ),
    ];
    for (kind, name, spec, reason) in refused {
        assert_has(
            company
                .try_apply(&Company::manifest(kind, name, &spec))
                .await
                .unwrap_err(),
            reason,
        );
    }
}

fn examples() -> Vec<Vec<String>> {
    let mut files: Vec<_> = fs::read_dir(repository().join("examples"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.retain(|path| path.is_file());
    files.sort();
    assert!(files.len() >= 3);
    files
        .iter()
        .map(|path| {
            fs::read_to_string(path)
                .unwrap()
                .split("\n---\n")
                .map(Into::into)
                .collect()
        })
        .collect()
}

/// The objects that are not yet Ready, or whose status is behind their spec.
pub(crate) async fn unsettled(company: &Company<'_>) -> Vec<String> {
    let mut unsettled = Vec::new();
    for kind in KINDS {
        for object in company.get(kind).await["items"].as_array().unwrap() {
            let status = &object["status"];
            let good = |condition: &Value| {
                // An agent works well with no Budget.
                condition["type"] == "Budgeted"
                    || (condition["status"] == "True")
                        != matches!(
                            condition["type"].as_str(),
                            Some("Stalled" | "Paused" | "Shadowed" | "Warning" | "Exhausted")
                        )
            };
            if status["observedGeneration"] != object["metadata"]["generation"]
                || (kind == "budgets" && status["spentCents"].is_null())
                || !status["conditions"].as_array().unwrap().iter().all(good)
            {
                unsettled.push(format!("{kind}/{}: {status}", object["metadata"]["name"]));
            }
        }
    }
    unsettled
}

#[tokio::test]
async fn examples_settle_in_any_order_and_then_nothing_is_written() {
    let all = examples().concat();
    let mut orders = examples();
    orders.extend([all.clone(), all.iter().rev().cloned().collect()]);
    for seed in 0..3 {
        orders.push(all.clone());
        orders
            .last_mut()
            .unwrap()
            .shuffle(&mut StdRng::seed_from_u64(seed));
    }
    let mut companies = Vec::new();
    for documents in &orders {
        let company = Company::new().await;
        company.apply(&documents.join("\n---\n")).await;
        until("what is unsettled", [""; 0], async || {
            unsettled(&company).await
        })
        .await;
        companies.push(company);
    }

    tokio::time::sleep(Duration::from_secs(1)).await;
    let writes = || {
        companies
            .iter()
            .map(|company| {
                (
                    company.writes_by("cadre-controller"),
                    company.writes_by("cadre-gateway"),
                )
            })
            .collect::<Vec<_>>()
    };
    let before = writes();
    // The gateway writes only the two Budgets, each perhaps again before its cache shows that.
    assert!(
        before
            .iter()
            .all(|(controller, gateway)| *controller > 0 && *gateway <= 4),
        "{before:?}"
    );
    for (company, documents) in companies.iter().zip(&orders) {
        // Each of these makes the controller reconcile every object again.
        company.apply(&documents.join("\n---\n")).await;
        company
            .kubectl(&[
                "annotate",
                "cadre,statefulsets,pvc,secrets",
                "--all",
                "example.com/poked=yes",
            ])
            .await
            .unwrap();
    }
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(writes(), before);
    assert_has(
        companies[0]
            .kubectl(&["get", "agents"])
            .await
            .unwrap()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" "),
        "cto cto ceo anthropic/claude-sonnet-4-6 idle True",
    );
}

#[tokio::test]
async fn a_binding_reports_why_it_delivers_nothing() {
    let company = Company::new().await;
    let binding = |agent: &str, account: Option<&str>| json!({"agent": agent, "match": {"channel": "api", "accountId": account}});
    company.secret("token", json!({"token": "t"})).await;
    company
        .put(&[
            ("Agent", "a", json!({})),
            (
                "Channel",
                "web",
                json!({"type": "api", "accountId": "web", "secretRef": {"name": "token"}}),
            ),
            ("Binding", "first", binding("a", Some("web"))),
            ("Binding", "second", binding("a", Some("web"))),
            ("Binding", "no-account", binding("a", None)),
            ("Binding", "no-agent", binding("late", Some("*"))),
        ])
        .await;
    assert_has(
        company
            .await_condition("bindings/no-account", "Ready", "False AccountNotFound")
            .await,
        "one of: web",
    );
    assert_has(
        company
            .await_condition("bindings/no-agent", "Ready", "False AgentNotFound")
            .await,
        "late",
    );
    assert_has(
        company
            .await_condition("bindings/second", "Shadowed", "True Shadowed")
            .await,
        "Binding first",
    );
    company
        .await_field("bindings/first", "/status/tier", "binding.account")
        .await;

    company.put(&[("Agent", "late", json!({}))]).await;
    company
        .await_condition("bindings/no-agent", "Ready", "True Reconciled")
        .await;
    company
        .patch("bindings.cadre.dev/second", json!({"priority": 1}))
        .await;
    company
        .await_condition("bindings/second", "Shadowed", "False Reachable")
        .await;
    assert_has(
        company
            .await_condition("bindings/first", "Shadowed", "True Shadowed")
            .await,
        "Binding second",
    );
}

#[tokio::test]
async fn channels_and_companies_report_what_they_lack() {
    let company = Company::new().await;
    let channel = json!({"type": "api", "secretRef": {"name": "token"}});
    company
        .put(&[
            ("Channel", "a", channel.clone()),
            ("Channel", "b", channel),
            ("Company", "default", json!({"defaultAgent": "x"})),
        ])
        .await;
    company
        .await_condition("channels/a", "Ready", "False SecretNotFound")
        .await;
    company
        .await_condition("channels/b", "Stalled", "True DuplicateAccount")
        .await;
    company
        .await_condition("companies/default", "Ready", "False AgentNotFound")
        .await;
    company.secret("token", json!({"token": " \n"})).await;
    company
        .await_condition("channels/a", "Ready", "False SecretKeyNotFound")
        .await;
    company
        .patch(
            "companies/default",
            json!({"session": {"timeZone": "Mars/Olympus"}}),
        )
        .await;
    company
        .await_condition("companies/default", "Stalled", "True UnknownTimeZone")
        .await;
}
