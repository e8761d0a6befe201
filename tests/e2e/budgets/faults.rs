//! The cap under a hostile shell, dying servers and a turning calendar.

use cadre_harness::{Act, Company, Instance, assert_has, until};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{CENT, Shell, billed, booked, budget, frugal, price, priced};

const API: &str = "anthropic-messages";

#[tokio::test]
async fn a_shell_gets_no_huge_or_unpriced_option_past_the_proxy() {
    let (company, model) = priced(API, json!({"maxOutputTokens": 100})).await;
    model.bill_the_most();
    budget(&company, "all", json!({"limitCents": 50})).await;
    let shell = Shell::open(&company, &model, "main").await;
    for options in [
        json!({"speed": "fast"}),
        json!({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
    ] {
        shell
            .ask(&company, options)
            .await
            .assert_error(400, "OptionNotPriced", "bound the cost");
    }
    let said = |content: Value| json!({"messages": [{"role": "user", "content": content}]});
    let link = json!([{"type": "image", "source": {"type": "url", "url": "https://example.com/huge.png"}}]);
    shell
        .ask(&company, said(link))
        .await
        .assert_error(402, "InputTooDear", "by reference");
    shell
        .ask(&company, said(json!("x".repeat(2 << 20))))
        .await
        .assert_error(402, "InputTooDear", "window");
    assert_eq!(model.seen().len(), 1);

    // Those paused nobody.
    let huge = shell.post(
        &company,
        &company.up.url,
        json!({"max_tokens": u64::MAX, "model": "large"}),
    );
    assert_eq!(
        huge.header("anthropic-beta", "fast-mode")
            .send()
            .await
            .unwrap()
            .status(),
        200
    );
    let seen = model.last();
    assert_eq!(
        (
            seen.model.as_str(),
            seen.cap,
            seen.headers.get("anthropic-beta")
        ),
        ("small", 100, None)
    );
    while shell.ask(&company, json!({})).await.status == 200 {}
    shell
        .ask(&company, json!({"max_tokens": 1}))
        .await
        .assert_error(402, "BudgetExhausted", "Budget all");
    assert!(booked(&company).await == billed(&model) && billed(&model) <= 50 * CENT);
}

#[tokio::test]
async fn a_killed_gateway_is_charged_its_open_call_and_with_no_database_none_goes_out() {
    let up = Instance::start(&["--empty"], &[]);
    let company = Company::on(&up).await;
    let model = company.staff(API, frugal()).await;
    price(&company).await;
    model.bill_the_most();
    budget(&company, "all", json!({"limitCents": 15})).await;
    model.will([Act::Pause]);
    let mut stream = company.stream("cut short").await;
    stream.read_to(Some("echo: ")).await.unwrap();
    up.kill(&["gateway --identity=cadre-up"], Signal::KILL);
    company
        .await_condition("agents/main", "Paused", "True BudgetExhausted")
        .await;
    let calls = company.calls().await;
    assert_eq!(
        (calls.len(), model.seen().len(), &calls[0]["state"]),
        (1, 1, &json!("estimated"))
    );
    assert!((billed(&model)..=15 * CENT).contains(&booked(&company).await));

    company
        .patch("budgets/all", json!({"limitCents": 1000}))
        .await;
    assert_eq!(company.outcome(&stream.id).await.text(), "echo: cut short");
    company
        .put(&[("Agent", "handy", json!({"maxOutputTokens": 100}))])
        .await;
    company
        .await_condition("agents/handy", "Ready", "True Reconciled")
        .await;
    let shell = Shell::open(&company, &model, "handy").await;
    assert_eq!(shell.ask(&company, json!({})).await.status, 200);
    let calls = model.seen().len();
    // With its supervisor stopped, PostgreSQL stays down.
    up.process.lock().signal(Signal::STOP);
    up.kill(&["postgres -D"], Signal::QUIT);
    until("whether PostgreSQL answers", false, async || {
        std::net::TcpStream::connect((
            "127.0.0.1",
            up.state()["ports"]["postgres"].as_u64().unwrap() as u16,
        ))
        .is_ok()
    })
    .await;
    shell
        .ask(&company, json!({}))
        .await
        .assert_error(503, "DatabaseUnavailable", "try again");
    // A caller's next try must be free to reach another replica.
    let refused = company
        .post(&Company::body("main", "Anyone?"))
        .send()
        .await
        .unwrap();
    assert_eq!(refused.status(), 503);
    assert_eq!(refused.headers()["connection"], "close");
    assert_eq!(model.seen().len(), calls);
}

#[tokio::test]
async fn a_new_month_resumes_by_itself_and_a_call_across_midnight_stays_in_the_old_one() {
    let up = Instance::start(&["--empty"], &[]);
    // It is February already where this is written.
    up.set_clock("2031-02-01 08:59:00+09").await;
    let company = Company::on(&up).await;
    let model = company.staff(API, frugal()).await;
    price(&company).await;
    model.bill_the_most();
    company.put(&[("Agent", "owl", frugal())]).await;
    budget(
        &company,
        "month",
        json!({"scope": {"agent": "main"}, "limitCents": 15}),
    )
    .await;
    budget(
        &company,
        "day",
        json!({"scope": {"agent": "owl"}, "limitCents": 15, "period": "day"}),
    )
    .await;
    budget(
        &company,
        "ever",
        json!({"limitCents": 1000, "period": "lifetime"}),
    )
    .await;
    let extra = json!({"type": "budget_override", "override": {"budget": "month", "extraCents": 1}, "decision": "approved"});
    company.put(&[("Approval", "more", extra)]).await;
    company
        .await_field("budgets/month", "/status/extraCents", 1)
        .await;
    company.say("1").await;
    company
        .ask("main", "held")
        .await
        .assert_error(402, "BudgetExhausted", "next month");
    let held = company.messages().await[0]["id"].clone();
    company
        .await_field("budgets/month", "/status/resetsAt", "2031-02-01T00:00:00Z")
        .await;
    company
        .await_field("pods/cadre-main-0", "", Value::Null)
        .await;
    model.will([Act::Pause]);
    let late = tokio::spawn(cadre_harness::Answer::of(
        company.post(&Company::body("owl", "late")),
    ));
    until("model calls", 2, async || model.seen().len()).await;

    up.set_clock("2031-02-01 00:00:01Z").await;
    assert_eq!(
        company.outcome(held.as_str().unwrap()).await.text(),
        "echo: held"
    );
    company
        .await_condition("agents/main", "Paused", "False NotPaused")
        .await;
    company
        .await_field("budgets/month", "/status/resetsAt", "2031-03-01T00:00:00Z")
        .await;
    assert_eq!(
        company.get("budgets/month").await["status"]["extraCents"],
        Value::Null
    );
    model.release();
    late.await.unwrap().text();
    company
        .await_field(
            "budgets/ever",
            "/status/runtime/spentNanodollars",
            billed(&model),
        )
        .await;
    assert_eq!(company.get("budgets/day").await["status"]["spentCents"], 0);
    let by_day = company
        .cadre(&["costs", "--by=day", "--from=2031-01-31", "-o=csv"], "")
        .await
        .unwrap();
    assert_has(&by_day, "\n2031-01-31,2,");
    assert_has(&by_day, "\n2031-02-01,1,");
    assert!(
        !company
            .cadre(&["costs", "--by=day"], "")
            .await
            .unwrap()
            .contains("01-31")
    );
}
