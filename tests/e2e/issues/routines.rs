//! Routines, on two replicas and a clock that the test sets.

use cadre_harness::{Company, Instance, until};
use rustix::process::Signal;
use serde_json::{Value, json};

#[tokio::test]
async fn each_time_fires_once_in_its_zone_by_its_overlap_and_catch_up_policies() {
    let up = Instance::start(&["--empty"], &[]);
    let _second = up.another_gateway();
    up.set_clock("2031-05-01 08:59+09").await;
    let company = Company::on(&up).await;
    let model = company.staff("openai-completions", json!({})).await;
    company
        .put(&[("Agent", "away", json!({"state": "paused"}))])
        .await;
    let daily = |overlap: &str, catch_up: &str| {
        json!({"schedule": "0 9 * * *", "timeZone": "Asia/Seoul", "concurrencyPolicy": overlap, "catchUpPolicy": catch_up,
            "issue": {"title": "Report", "assignee": "away"}})
    };
    let prompt =
        json!({"schedule": "0 0 * * *", "prompt": {"agent": "main", "text": "Good morning"}});
    let routines = [
        (
            "Routine",
            "all",
            daily("always_enqueue", "enqueue_missed_with_cap"),
        ),
        (
            "Routine",
            "merge",
            daily("coalesce_if_active", "skip_missed"),
        ),
        (
            "Routine",
            "skip",
            daily("skip_if_active", "enqueue_missed_with_cap"),
        ),
        ("Routine", "greet", prompt),
    ];
    company.put(&routines).await;
    company
        .put(&[(
            "Routine",
            "bad",
            json!({"schedule": "at nine", "issue": {"title": "Never"}}),
        )])
        .await;
    company
        .await_condition("routines/bad", "Stalled", "True ScheduleInvalid")
        .await;
    let await_next = async |day: u8| {
        for (_, name, _) in &routines {
            company
                .await_field(
                    &format!("routines/{name}"),
                    "/status/runtime/nextScheduleTime",
                    format!("2031-05-0{day}T00:00:00Z"),
                )
                .await;
        }
    };
    await_next(1).await;
    up.set_clock("2031-05-01 09:00+09").await;
    await_next(2).await;
    until("answered prompts", json!(["answered"]), async || {
        Value::from_iter(
            company
                .messages()
                .await
                .iter()
                .map(|message| message["state"].clone()),
        )
    })
    .await;

    // Whichever replica publishes next begins from what is stored.
    up.kill(&["gateway --identity=cadre-up"], Signal::KILL);
    up.set_clock("2031-05-04 09:01+09").await;
    await_next(5).await;
    let issues = company
        .kubectl(&["get", "issues", "-o=jsonpath={..metadata.name}"])
        .await
        .unwrap()
        .replace("-0000", "")
        .replace("203105", "");
    assert_eq!(issues, "all-01 all-02 all-03 all-04 merge-01 skip-01");
    until("prompts", 2, async || model.seen().len()).await;
    assert_eq!(
        model.last().messages,
        [
            "user: Good morning",
            "assistant: echo: Good morning",
            "user: Good morning"
        ]
    );
    for (issue, count) in [("merge-20310501-0000", 1), ("skip-20310501-0000", 0)] {
        assert_eq!(
            company
                .cadre(&["issue", "show", issue], "")
                .await
                .unwrap()
                .matches("fell due again")
                .count(),
            count
        );
    }

    company
        .patch("routines/all", json!({"suspend": true}))
        .await;
    company
        .await_field(
            "routines/all",
            "/status/runtime/nextScheduleTime",
            Value::Null,
        )
        .await;
    up.set_clock("2031-05-07 12:00+09").await;
    company
        .patch("routines/all", json!({"suspend": false}))
        .await;
    await_next(8).await;
    assert_eq!(
        company.get("issues").await["items"]
            .as_array()
            .unwrap()
            .len(),
        6
    );
}
