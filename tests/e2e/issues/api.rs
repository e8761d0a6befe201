//! The company API, called as an agent's shell could.

use cadre_harness::{Act, Answer, Company, assert_has, until};
use futures::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

use super::{await_phase, employ};

/// An agent's token, and runs that stay open.
pub(crate) struct Hands<'a> {
    company: &'a Company<'a>,
    token: String,
    runs: Vec<String>,
}

impl<'a> Hands<'a> {
    pub(crate) async fn of(
        company: &'a Company<'a>,
        model: &cadre_harness::Model,
        agent: &str,
        count: usize,
    ) -> Self {
        model.will(vec![Act::Hang; count]);
        for _ in 0..count {
            tokio::spawn(
                company
                    .post(
                        &json!({"model": agent, "messages": [{"role": "user", "content": "Wait"}]}),
                    )
                    .send(),
            );
        }
        until("model calls", count, async || model.seen().len()).await;
        Self::over(company, agent).await
    }

    async fn over(company: &'a Company<'a>, agent: &str) -> Self {
        let runs = Answer::of(company.api(
            Method::GET,
            &format!("companies/~/heartbeat-runs?agentId={agent}"),
        ))
        .await
        .body;
        let runs = runs
            .as_array()
            .unwrap()
            .iter()
            .map(|run| {
                run["id"]
                    .as_str()
                    .unwrap()
                    .split_once('.')
                    .unwrap()
                    .1
                    .into()
            })
            .collect();
        let token = company.agent_token(agent).await;
        Self {
            company,
            token,
            runs,
        }
    }

    pub(crate) async fn call(&self, run: usize, method: Method, path: &str, body: Value) -> Answer {
        let url = format!(
            "{}/api/{}",
            self.company.up.url,
            path.replace('~', &self.company.name)
        );
        Answer::of(
            self.company
                .http()
                .request(method, url)
                .bearer_auth(&self.token)
                .header("x-paperclip-run-id", &self.runs[run])
                .json(&body),
        )
        .await
    }
}

#[tokio::test]
async fn fifty_racing_checkouts_have_one_winner_whose_lease_dies_with_its_run() {
    let (company, model) = Company::staffed(
        "openai-completions",
        json!({"role": "ceo", "maxConcurrent": 50}),
    )
    .await;
    let hands = Hands::of(&company, &model, "main", 50).await;
    company
        .put(&[("Issue", "prize", json!({"title": "Prize"}))])
        .await;
    await_phase(&company, "prize", "backlog").await;
    model.will([Act::Hang]);
    let claim = json!({"agentId": "main", "expectedStatuses": ["backlog", "in_progress"]});
    let check_out = |run| hands.call(run, Method::POST, "issues/~.prize/checkout", claim.clone());
    let answers = join_all((0..50).map(check_out)).await;
    let winner = answers
        .iter()
        .position(|answer| answer.status == 200)
        .unwrap();
    let lost = |answer: &&Answer| {
        answer.status == 409 && answer.body["details"]["checkoutRunId"] == hands.runs[winner]
    };
    assert_eq!(answers.iter().filter(lost).count(), 49);
    let other = (winner + 1) % 50;
    assert_eq!(
        [
            check_out(winner).await.status,
            hands
                .call(
                    other,
                    Method::PATCH,
                    "issues/prize",
                    json!({"status": "done"})
                )
                .await
                .status
        ],
        [200, 409]
    );

    // With no room for the Issue's own run, the lease is free for another.
    company
        .patch("agents/main", json!({"maxConcurrent": 1}))
        .await;
    company
        .cadre(&["runs", "--cancel", &hands.runs[winner]], "")
        .await
        .unwrap();
    until("the dead run's checkout", 403, async || {
        check_out(winner).await.status
    })
    .await;
    assert_eq!(check_out(other).await.status, 200);
}

#[tokio::test]
async fn an_agent_sees_and_moves_only_its_own_line_in_its_own_company() {
    let (company, _model) = Company::staffed(
        "openai-completions",
        json!({"role": "ceo", "state": "paused"}),
    )
    .await;
    let model = employ(&company, "cto", json!({"role": "cto", "reportsTo": "main"})).await;
    let idle = |manager: &str| json!({"role": "clerk", "reportsTo": manager, "state": "paused"});
    company
        .put(&[
            ("Agent", "dev", idle("cto")),
            ("Agent", "cfo", idle("main")),
        ])
        .await;
    for agent in ["dev", "cfo"] {
        company
            .put(&[("Issue", agent, json!({"title": agent, "assignee": agent}))])
            .await;
        await_phase(&company, agent, "todo").await;
    }
    let hands = Hands::of(&company, &model, "cto", 1).await;
    let stranger = Company::new().await;
    stranger
        .put(&[("Issue", "theirs", json!({"title": "Theirs"}))])
        .await;
    let get = Method::GET;
    let post = Method::POST;
    let patch = Method::PATCH;
    let put = Method::PUT;
    let plan = json!({"body": "A plan"});
    for (method, path, body, status) in [
        (&get, "issues/~.dev", json!({}), 200),
        (&get, "issues/~.cfo", json!({}), 404),
        (
            &get,
            &format!("issues/{}.theirs", stranger.name),
            json!({}),
            404,
        ),
        (
            &get,
            &format!("companies/{}/org", stranger.name),
            json!({}),
            404,
        ),
        (&get, "issues/nul%00", json!({}), 404),
        (
            &post,
            "companies/~/issues",
            json!({"title": "t", "parentId": "\0"}),
            404,
        ),
        (&get, "companies/~/activity", json!({}), 403),
        (&post, "issues/cfo/comments", json!({"body": "Hello"}), 404),
        (&post, "issues/dev/comments", json!({"body": " "}), 422),
        (
            &post,
            "issues/dev/comments",
            json!({"body": "Hello", "authorUserId": "admin"}),
            201,
        ),
        (
            &post,
            "issues/dev/checkout",
            json!({"agentId": "dev", "expectedStatuses": ["todo"]}),
            403,
        ),
        (&patch, "issues/dev", json!({"status": "done"}), 422),
        (&patch, "issues/dev", json!({"status": "finished"}), 400),
        (&patch, "issues/dev", json!({"assigneeAgentId": "cfo"}), 403),
        (&put, "issues/dev/documents/plan", plan.clone(), 200),
        (&put, "issues/dev/documents/plan", plan, 409),
        (
            &post,
            "companies/~/issues",
            json!({"title": "x".repeat(300), "assigneeAgentId": "dev"}),
            422,
        ),
        (
            &post,
            "companies/~/issues",
            json!({"title": "Knot", "parentId": "dev", "blockedByIssueIds": ["dev"]}),
            422,
        ),
        (
            &post,
            "companies/~/issues",
            json!({"title": "한글", "assigneeAgentId": "dev"}),
            201,
        ),
        (
            &post,
            "companies/~/approvals",
            json!({"type": "approve_ceo_strategy", "payload": {}}),
            403,
        ),
        (
            &post,
            "companies/~/approvals",
            json!({"type": "hire_agent", "payload": {"name": "cfo"}}),
            422,
        ),
        (
            &post,
            "companies/~/approvals",
            json!({"type": "request_board_approval", "payload": {"decision": "approved"}}),
            201,
        ),
        (
            &patch,
            "issues/dev",
            json!({"assigneeAgentId": "main"}),
            200,
        ),
    ] {
        let answer = hands.call(0, method.clone(), path, body).await;
        assert_eq!(answer.status, status, "{method} {path}: {answer:?}");
    }
    assert_eq!(
        company.get("approvals").await["items"][0]["spec"]["decision"],
        Value::Null
    );
    let comments = Answer::of(company.api(get.clone(), "issues/~.dev/comments"))
        .await
        .body;
    assert_eq!(
        (&comments[0]["authorUserId"], &comments[0]["authorAgentId"]),
        (&Value::Null, &json!(format!("{}.cto", company.name)))
    );
    assert_eq!(
        hands
            .call(0, get.clone(), "agents/me", json!({}))
            .await
            .body["chainOfCommand"][0]["name"],
        "main"
    );
    assert_eq!(
        hands
            .call(0, get.clone(), "companies/~/org", json!({}))
            .await
            .body[0]["reports"][1]["reports"][0]["name"],
        "dev"
    );

    // The handover shows in status only, and the board takes it back with the spec as it is.
    company
        .await_field("issues/dev", "/status/assignee", "main")
        .await;
    company
        .cadre(&["issue", "assign", "dev", "dev"], "")
        .await
        .unwrap();
    company
        .await_field("issues/dev", "/status/assignee", "dev")
        .await;
    assert_eq!(company.get("issues/dev").await["metadata"]["generation"], 1);
    let token = company
        .kubectl(&["create", "token", "default"])
        .await
        .unwrap();
    let url = format!("{}/api/issues/{}.dev", company.up.url, company.name);
    assert_has(
        Answer::of(company.http().get(url).bearer_auth(token))
            .await
            .body,
        "may not list issues",
    );
}

#[tokio::test]
async fn a_stranger_cannot_have_an_agent_act_in_the_company() {
    let (company, model) = Company::staffed("openai-completions", json!({"role": "ceo"})).await;
    company.secret("web", json!({"token": "t"})).await;
    company
        .put(&[(
            "Channel",
            "web",
            json!({"type": "api", "secretRef": {"name": "web"}}),
        )])
        .await;
    company
        .patch("companies/default", json!({"session": {"dmScope": "main"}}))
        .await;
    model.will([Act::Hang]);
    tokio::spawn(
        company
            .post_as("t", &Company::body("main", "Hire me"))
            .send(),
    );
    until("model calls", 1, async || model.seen().len()).await;
    assert!(
        model
            .last()
            .tools
            .iter()
            .all(|tool| !tool.starts_with("issue_"))
    );
    let refused = Hands::over(&company, "main")
        .await
        .call(0, Method::GET, "companies/~/issues", json!({}))
        .await;
    assert_has(refused.body, "only a run for an owner");
}

#[tokio::test]
async fn agents_file_at_most_500_issues_and_a_document_outlives_any_number_of_others() {
    let (company, model) = Company::staffed("openai-completions", json!({"role": "ceo"})).await;
    let hands = Hands::of(&company, &model, "main", 1).await;
    let filed = |number| {
        let metadata =
            json!({"name": format!("n{number}"), "labels": {"cadre.dev/filed-by": "main"}});
        serde_json::from_value::<cadre_crds::Issue>(
            json!({"metadata": metadata, "spec": {"title": "t"}}),
        )
        .unwrap()
    };
    let api = kube::Api::namespaced(company.client(), &company.name);
    for number in 0..499 {
        api.create(&Default::default(), &filed(number))
            .await
            .unwrap();
    }
    for status in [201, 429] {
        assert_eq!(
            hands
                .call(
                    0,
                    Method::POST,
                    "companies/~/issues",
                    json!({"title": "More"})
                )
                .await
                .status,
            status
        );
    }
    company
        .kubectl(&[
            "delete",
            "--raw",
            &format!(
                "/apis/cadre.dev/v1alpha1/namespaces/{}/issues",
                company.name
            ),
        ])
        .await
        .unwrap();

    company
        .put(&[("Issue", "long", json!({"title": "Long"}))])
        .await;
    await_phase(&company, "long", "backlog").await;
    for key in 0..202 {
        let written = hands
            .call(
                0,
                Method::PUT,
                &format!("issues/long/documents/{key}"),
                json!({"body": format!("\0\"key\":\"0\" {key}")}),
            )
            .await;
        assert_eq!(written.status, 200, "{written:?}");
    }
    assert_eq!(
        hands
            .call(0, Method::GET, "issues/long/documents/0", json!({}))
            .await
            .body["body"],
        "\0\"key\":\"0\" 0"
    );
}
