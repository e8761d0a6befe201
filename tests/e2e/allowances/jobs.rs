//! The jobs and Routines that agents make.

use cadre_harness::{Act, Company, Instance, Model, assert_has, until};
use chrono::{DateTime, TimeDelta, Utc};
use reqwest::Method;
use serde_json::{Value, json};

use super::API;
use crate::{issues::api::Hands, tools::call};

async fn cron(company: &Company<'_>, model: &Model, job: Value) -> Value {
    let result = call(company, model, "cron", job).await;
    result.parse().unwrap_or(json!(result))
}

fn prompts(model: &Model) -> Vec<String> {
    let last = model
        .seen()
        .into_iter()
        .filter_map(|mut seen| seen.messages.pop());
    last.filter(|message| message.starts_with("user: Your job"))
        .collect()
}

async fn routines(company: &Company<'_>) -> usize {
    company.get("routines").await["items"]
        .as_array()
        .unwrap()
        .len()
}

#[tokio::test]
async fn a_job_fires_at_most_every_fifteen_minutes_and_goes_with_its_agent() {
    let (company, model) = Company::staffed(API, json!({"role": "ceo"})).await;
    let hands = Hands::of(&company, &model, "main", 1).await;
    let routine = |schedule| json!({"title": "Poll", "triggers": [{"kind": "schedule", "cronExpression": schedule}]});
    let post = async |schedule| {
        hands
            .call(0, Method::POST, "companies/~/routines", routine(schedule))
            .await
    };
    assert_eq!(post("*/5 * * * *").await.status, 422);
    let id = post("0 0 29 2 *").await.body["id"].take();
    let path = format!("routines/{}", id.as_str().unwrap());
    assert_eq!(
        hands
            .call(0, Method::PATCH, &path, routine("* * * * *"))
            .await
            .status,
        422
    );

    let add = async |schedule| {
        cron(
            &company,
            &model,
            json!({"action": "add", "text": "Poll", "cron": schedule}),
        )
        .await
    };
    assert_has(add("* * 29 2 *").await, "at most every 15 minutes");
    assert!(add("*/15 * 29 2 *").await["jobId"].is_string());
    company
        .patch("companies/default", json!({"minJobInterval": "1m"}))
        .await;
    assert!(add("* * 29 2 *").await["jobId"].is_string());

    // One from a backup has no owner.
    let name = id.as_str().unwrap().split_once('.').unwrap().1;
    company
        .kubectl(&[
            "patch",
            "routine",
            name,
            "--type=merge",
            r#"-p={"metadata":{"ownerReferences":null}}"#,
        ])
        .await
        .unwrap();
    company
        .await_field(
            &format!("routines/{name}"),
            "/metadata/ownerReferences/0/name",
            "main",
        )
        .await;
    company.kubectl(&["delete", "agent", "main"]).await.unwrap();
    until("the Routines", 0, async || routines(&company).await).await;
}

#[tokio::test]
async fn each_field_of_a_job_changes_alone_and_a_time_is_in_the_jobs_zone() {
    let (company, model) = Company::staffed(API, json!({})).await;
    let made = cron(
        &company,
        &model,
        json!({"action": "add", "text": "x", "cron": "0 9 29 2 *", "timeZone": "Asia/Seoul"}),
    )
    .await;
    let update = async |mut change: Value| {
        change["action"] = json!("update");
        change["jobId"] = made["jobId"].clone();
        let job = cron(&company, &model, change).await;
        [&job["cron"], &job["timeZone"], &job["next"]]
            .map(|field| field.as_str().unwrap().to_owned())
    };
    assert_eq!(
        update(json!({"cron": "0 8 29 2 *"})).await[..2],
        ["0 8 29 2 *", "Asia/Seoul"]
    );
    assert_eq!(
        update(json!({"timeZone": "Asia/Tokyo"})).await[..2],
        ["0 8 29 2 *", "Asia/Tokyo"]
    );
    let day = (Utc::now() + TimeDelta::days(20)).date_naive();
    assert_eq!(
        update(json!({"at": format!("{day}T09:00:00")})).await[2],
        format!("{day}T00:00:00Z")
    );
    assert_eq!(
        update(json!({"at": format!("{day}T10:00+09:00")})).await[2],
        format!("{day}T01:00:00Z")
    );
    assert_eq!(
        update(json!({"timeZone": "UTC"})).await[2],
        format!("{day}T10:00:00Z")
    );
}

#[tokio::test]
async fn jobs_keep_their_times_and_a_chain_of_them_has_one_allowance() {
    let up = Instance::start(&["--empty"], &[]);
    let start = Utc::now();
    let set_clock = async |time: DateTime<Utc>| up.set_clock(&time.to_rfc3339()).await;
    set_clock(start).await;
    let company = Company::on(&up).await;
    let model = company.staff(API, json!({})).await;
    let act = async |job: Value| cron(&company, &model, job).await;
    let await_prompts = async |count| {
        until("the jobs' prompts", count, async || prompts(&model).len()).await;
        company.await_quiet().await;
    };

    // The real clock goes on, so the job's minute is one that it does not pass during the test.
    let schedule = (start + TimeDelta::minutes(30)).format("%-M * * * *");
    let job = json!({"action": "add", "text": "Stretch", "cron": schedule.to_string()});

    // A job that has fired gets a single time.
    let hourly = act(job).await;
    let name = format!("routines/{}", hourly["jobId"].as_str().unwrap());
    company
        .await_field(
            &name,
            "/status/runtime/nextScheduleTime",
            hourly["next"].clone(),
        )
        .await;
    set_clock(hourly["next"].as_str().unwrap().parse().unwrap()).await;
    await_prompts(1).await;
    let once = act(json!({"action": "update", "jobId": hourly["jobId"], "at": "3h"})).await;
    company
        .await_field(
            &name,
            "/status/runtime/nextScheduleTime",
            once["next"].clone(),
        )
        .await;

    // Its time passes while it is disabled.
    act(json!({"action": "update", "jobId": hourly["jobId"], "enabled": false})).await;
    company
        .await_field(&name, "/status/runtime/nextScheduleTime", Value::Null)
        .await;
    set_clock(start + TimeDelta::days(1)).await;
    model.will([Act::Call(
        "",
        vec![(
            "cron",
            json!({"action": "update", "jobId": hourly["jobId"], "enabled": true}),
        )],
    )]);
    company.say("Enable it").await;
    await_prompts(2).await;
    until("the Routines", 0, async || routines(&company).await).await;

    // By the clock of Routines, each of these is due as soon as it is made.
    company
        .patch("companies/default", json!({"maxCalls": {"message": 8}}))
        .await;
    let before = model.seen().len();
    super::always(
        &model,
        vec![(
            "cron",
            json!({"action": "add", "text": "Again", "at": "1m"}),
        )],
    );
    company.say("Go").await;
    until("whether it has stopped", true, async || {
        company
            .notices("main")
            .await
            .concat()
            .contains("8 model calls")
    })
    .await;
    until("the Routines", 0, async || routines(&company).await).await;
    assert_eq!(model.seen().len() - before, 8);
}
