//! A host supplies newer prices without a build.

use cadre_harness::{Company, Instance, assert_has, scratch};
use serde_json::json;

use super::{booked, budget, frugal};

#[tokio::test]
async fn a_supplied_table_prices_calls_and_a_bad_one_is_named_and_not_used() {
    let up = Instance::start(&["--empty"], &[]);
    let company = Company::on(&up).await;
    let model = company.staff("openai-completions", frugal()).await;
    budget(&company, "all", json!({"limitCents": 1000})).await;
    company
        .await_condition("agents/main", "ModelReady", "False PriceUnknown")
        .await;
    assert_has(
        company.cadre(&["prices", "show"], "").await.unwrap(),
        "The host has supplied none",
    );

    let file = scratch("prices").join("prices.json");
    let set = async |text: String| {
        std::fs::write(&file, text).unwrap();
        company
            .cadre(
                &["prices", "set", file.to_str().unwrap(), "--date=2031-01-01"],
                "",
            )
            .await
    };
    let small = json!({"id": "small", "match": {"equals": "small"}, "prices": {"input_mtok": 2, "output_mtok": 4}});
    let table =
        json!([{"id": "fake", "name": "Fake", "api_pattern": model.url, "models": [small]}]);
    assert_has(
        set("{\"small\": 2}".into()).await.unwrap_err(),
        "no price table",
    );
    let wordy =
        json!([{"id": "fake", "name": "x".repeat(1000 << 10), "api_pattern": "x", "models": []}]);
    assert_has(
        set(wordy.to_string()).await.unwrap_err(),
        "more than 1,000 KiB",
    );
    assert_has(
        set(format!("\u{feff}{table:#}").replace('\n', "\r\n"))
            .await
            .unwrap(),
        "table is of 2031-01-01",
    );
    company
        .await_field("providers/fake", "/status/pricesDate", "2031-01-01")
        .await;
    company
        .await_condition("agents/main", "ModelReady", "True Resolved")
        .await;
    company.say("hi").await;
    assert_eq!(booked(&company).await, 10 * 2000 + 5 * 4000);

    let damage = json!({"data": {"prices.json": "[oops"}}).to_string();
    up.kubectl(
        &[
            "-n",
            "cadre-system",
            "patch",
            "configmap",
            "cadre-prices",
            "-p",
            &damage,
        ],
        "",
    )
    .await
    .unwrap();
    company
        .await_condition("providers/fake", "PricesReady", "False TableUnreadable")
        .await;
    company
        .await_condition("agents/main", "ModelReady", "False PriceUnknown")
        .await;
}
