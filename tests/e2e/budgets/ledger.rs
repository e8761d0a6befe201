//! What is written down for each call, and `cadre costs`.

use cadre_harness::{Act, Answer, Company, assert_has};
use serde_json::{Value, json};

use super::{booked, priced};
use crate::chat::APIS;

#[tokio::test]
async fn every_protocols_usage_is_booked_with_its_cache_and_reasoning_streamed_or_not() {
    for api in APIS {
        let (company, model) = Company::staffed(api, json!({"model": "fake/thinker"})).await;
        company
            .patch("companies/default", json!({"projects": [{"name": "site"}]}))
            .await;
        for streaming in [true, false] {
            let price = json!({"input": 2, "cacheRead": 0.2, "cacheWrite": 2.5, "output": 10});
            company
                .patch(
                    "providers/fake",
                    json!({"models": [{"id": "thinker", "streaming": streaming, "price": price}]}),
                )
                .await;
            let mut body = Company::body("main", "hi");
            body["metadata"] = json!({"project": "site", "issue": "login"});
            model.will([Act::Echo, Act::Unmetered]);
            let answer = Answer::of(company.post(&body)).await;
            assert_eq!(
                (answer.text(), &answer.body["usage"]["total_tokens"]),
                ("echo: hi".into(), &json!(109)),
                "{api}"
            );

            let mut call = company.calls().await.pop().unwrap();
            let written = model.last().bill.cache_write;
            call.as_object_mut().unwrap().retain(|name, _| {
                !["id", "run", "startedAt", "reservedNanodollars"].contains(&name.as_str())
            });
            let expected = json!({"state": "metered", "agent": "main", "project": "site", "issue": "login", "provider": "fake", "model": "thinker",
                "inputTokens": 100, "cacheReadTokens": 30, "cacheWriteTokens": written, "outputTokens": 9,
                "reasoningTokens": if api == "anthropic-messages" { 0 } else { 4 },
                "nanodollars": (70 - written) * 2000 + 30 * 200 + written * 2500 + 9 * 10_000});
            assert_eq!(call, expected, "{api}");

            company.say("no usage").await;
            let call = company.calls().await.pop().unwrap();
            assert_eq!(
                (&call["state"], &call["outputTokens"], &call["nanodollars"]),
                (
                    &json!("estimated"),
                    &json!(16_384),
                    &call["reservedNanodollars"]
                )
            );
        }
    }
}

#[tokio::test]
async fn costs_add_up_by_each_key_for_those_who_may_see_budgets() {
    let (company, model) = priced("openai-completions", json!({})).await;
    company
        .put(&[("Agent", "other", json!({"model": "fake/large"}))])
        .await;
    company
        .patch("companies/default", json!({"projects": [{"name": "site"}]}))
        .await;
    model.will([Act::Refuse(500, json!({"message": "Not billed"}))]);
    company
        .cadre(&["chat", "main", "--project=site", "1"], "")
        .await
        .unwrap();
    company.say("2").await;
    company.ask("other", "3").await.text();
    assert_eq!(booked(&company).await, 3 * 5_100_000);

    let costs =
        async |arguments: &[&str]| company.cadre(&[&["costs"], arguments].concat(), "").await;
    let table: Vec<_> = costs(&[])
        .await
        .unwrap()
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(
        table[1..],
        [
            "main 2 20 0 0 10 0 0.010200 0 0",
            "other 1 10 0 0 5 0 0.005100 0 0",
            "TOTAL 3 30 0 0 15 0 0.015300 0 0"
        ]
    );
    assert_has(
        costs(&["--by=model", "-o=csv"]).await.unwrap(),
        "\nfake/large,1,10,0,0,5,0,0.005100000,0,0",
    );
    let projects: Value = costs(&["--by=project", "-o=json"])
        .await
        .unwrap()
        .parse()
        .unwrap();
    assert_eq!(
        (
            &projects[0]["project"],
            &projects[1]["project"],
            &projects[1]["nanodollars"]
        ),
        (&json!(null), &json!("site"), &json!(5_100_000))
    );
    assert_has(
        costs(&["--by=call"]).await.unwrap().lines().last().unwrap(),
        "failed",
    );
    assert_eq!(costs(&["--to=2001-01-01", "-o=json"]).await.unwrap(), "[]");
    assert_has(
        costs(&["--from=2031-01-02", "--to=2031-01-01"])
            .await
            .unwrap_err(),
        "later than",
    );

    let token = company
        .kubectl(&["create", "token", "default"])
        .await
        .unwrap();
    for route in ["costs", "calls"] {
        Answer::of(company.http().get(company.url(route)).bearer_auth(&token))
            .await
            .assert_error(403, "Forbidden", "list budgets");
    }
    assert_eq!(
        Company::new()
            .await
            .cadre(&["costs", "-o=json"], "")
            .await
            .unwrap(),
        "[]"
    );
}
