//! A company with many Issues.

use cadre_harness::{Act, Company, Instance, until};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{await_phase, set};

const API: &str = "anthropic-messages";

fn issues(count: usize, spec: impl Fn(usize) -> Value) -> String {
    let issue = |number| {
        let metadata = json!({"name": format!("issue-{number:03}")});
        json!({"apiVersion": "cadre.dev/v1alpha1", "kind": "Issue", "metadata": metadata, "spec": spec(number)})
    };
    let items = Vec::from_iter((0..count).map(issue));
    json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
}

/// Returns the resource version of each Issue whose status the gateway has written.
async fn written(company: &Company<'_>) -> Vec<u64> {
    let listed = company.get("issues").await;
    let items = listed["items"].as_array().unwrap().iter();
    let written = items.filter(|it| it["status"]["runtime"].is_object());
    let versions = written.map(|it| it["metadata"]["resourceVersion"].as_str().unwrap());
    versions.map(|version| version.parse().unwrap()).collect()
}

#[tokio::test]
async fn companies_take_turns_at_having_their_status_written() {
    let up = Instance::start(&["--empty"], &[]);
    let [busy, quiet] = [Company::on(&up).await, Company::on(&up).await];
    let parked = json!({"title": "Later", "backlog": true});
    for company in [&busy, &quiet] {
        company.staff(API, json!({})).await;
    }
    // The gateway then finds all at once, and makes each Issue's last write.
    up.kill(&["cadre controller"], Signal::STOP);
    up.kill(&["cadre gateway"], Signal::STOP);
    busy.apply(&issues(150, |_| parked.clone())).await;
    quiet.apply(&issues(1, |_| parked.clone())).await;
    up.kill(&["cadre gateway"], Signal::CONT);

    let mut versions = Vec::new();
    for (company, count) in [(&busy, 150), (&quiet, 1)] {
        let with_status = async || written(company).await.len();
        until("the Issues with a status", count, with_status).await;
        versions.push(written(company).await);
    }
    let earlier = versions[0].iter().filter(|it| **it < versions[1][0]);
    assert!(earlier.count() < 100, "{versions:?}");
    up.kill(&["cadre controller"], Signal::CONT);
}

#[tokio::test]
async fn turns_that_find_the_queue_full_go_out_as_it_empties_with_the_urgent_first() {
    let (company, model) = Company::staffed(API, json!({"maxConcurrent": 1})).await;
    model.will([Act::Pause]);
    let chat = tokio::spawn(company.post(&Company::body("main", "Wait")).send());
    until("the calls", 1, async || model.seen().len()).await;
    // These wait until tomorrow, and leave room for one more message.
    let fill = "insert into inbox (id, tenant, agent, session_key, session_id, sender, streamed, body, resume_at)
        select gen_random_uuid(), tenant, agent, 'filler-' || n, gen_random_uuid(), sender, false, body, now() + '1 day'
        from inbox, generate_series(1, 999) n where tenant = $1";
    assert_eq!(company.sql(fill).await, 999);

    model.improvise(|_| Act::Call("", vec![set("done")]));
    let spec = |number| {
        let priority = if number == 4 { "critical" } else { "low" };
        json!({"title": "Work", "assignee": "main", "priority": priority})
    };
    company.apply(&issues(5, spec)).await;
    await_phase(&company, "issue-004", "todo").await;
    let stored = "select from inbox where tenant = $1 and issue is not null";
    assert!(company.sql(stored).await <= 1);

    model.release();
    chat.await.unwrap().unwrap();
    for number in 0..5 {
        await_phase(&company, &format!("issue-{number:03}"), "done").await;
    }
    let seen = model.seen();
    let urgent = seen
        .iter()
        .position(|it| it.messages[0].contains("issue-004"));
    assert!(urgent.unwrap() <= 2, "{urgent:?}");
    let clear = "delete from inbox where tenant = $1 and resume_at is not null";
    assert_eq!(company.sql(clear).await, 999);
}

#[tokio::test]
async fn a_status_that_is_refused_holds_up_no_other_and_is_written_later() {
    let (company, _model) = Company::staffed(API, json!({})).await;
    let name = &company.name;
    let rule = json!({"apiGroups": ["cadre.dev"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["issues/status"]});
    let allowed = format!("request.namespace != '{name}' || request.name != 'issue-000'");
    let object = |kind: &str, spec: Value| {
        let metadata = json!({"name": name});
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
    };
    let items = [
        object(
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": allowed}]}),
        ),
        object(
            "ValidatingAdmissionPolicyBinding",
            json!({"policyName": name, "validationActions": ["Deny"]}),
        ),
    ];
    let policy = json!({"apiVersion": "v1", "kind": "List", "items": items});
    company.apply(&policy.to_string()).await;
    let parked = json!({"title": "Later", "backlog": true});
    company.apply(&issues(1, |_| parked.clone())).await;
    let write = [
        "patch",
        "issue/issue-000",
        "--subresource=status",
        "--type=merge",
        "--dry-run=server",
        "-p",
        r#"{"status":{}}"#,
    ];
    let is_refused = async || company.kubectl(&write).await.is_err();
    until("whether the policy is in force", true, is_refused).await;

    company
        .apply(&issues(5, |_| json!({"title": "Now", "cancelled": true})))
        .await;
    for number in 1..5 {
        await_phase(&company, &format!("issue-{number:03}"), "cancelled").await;
    }
    assert_ne!(
        company.get("issues/issue-000").await["status"]["phase"],
        "cancelled"
    );

    let kinds = "validatingadmissionpolicybinding,validatingadmissionpolicy";
    company.kubectl(&["delete", kinds, name]).await.unwrap();
    await_phase(&company, "issue-000", "cancelled").await;
}
