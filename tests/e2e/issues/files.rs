//! Files go into an Issue, pass between its agents, and come out again.

use std::path::Path;

use cadre_harness::{Act, Answer, Company, assert_has, chats::Said, scratch};
use cadre_store::{FileOutcome, NewFile};
use futures::future::join_all;
use reqwest::{
    Method,
    multipart::{Form, Part},
};
use serde_json::{Value, json};

use super::{await_phase, await_runs, employ, receipts::Saved, set, turn, wake};
use crate::channels::on_telegram;

const DATA: &str = "month,count\nMay,4\n";
const CHART: &str = "<svg xmlns='http://www.w3.org/2000/svg'><script>alert(1)</script></svg>";

pub(crate) async fn upload(company: &Company<'_>, route: &str, name: &str, bytes: &[u8]) -> Answer {
    let part = Part::bytes(bytes.to_vec()).file_name(name.to_owned());
    let form = Form::new().part("file", part);
    Answer::of(company.api(Method::POST, route).multipart(form)).await
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

fn draw_and_deliver() -> Act {
    let write = json!({"path": "out/chart.svg", "content": CHART});
    let deliver = json!({"path": "out/chart.svg", "title": "Incidents by month"});
    Act::Call("", vec![("write", write), ("deliver", deliver)])
}

#[tokio::test]
async fn a_file_goes_down_to_a_part_and_its_result_comes_back_to_the_person() {
    let (company, boss, bot) = on_telegram(json!({"role": "ceo"})).await;
    let notify = json!([{"channel": "bot", "to": bot.person(1), "events": ["done"]}]);
    let settings = json!({"requireStrategyApproval": false, "notify": notify});
    company.patch("companies/default", settings).await;
    let dev = employ(&company, "dev", json!({"reportsTo": "main"})).await;
    let checker = employ(&company, "checker", json!({"reportsTo": "main"})).await;
    let folder = scratch("files");
    let (data, empty) = (folder.join("data.csv"), folder.join("empty.csv"));
    std::fs::write(&data, DATA).unwrap();
    std::fs::write(&empty, "").unwrap();

    let create = ["issue", "create", "Report", "--name=report", "-a=main"];
    let good = ["--attach", text(&data), "--deliverable=chart.svg"];
    let with_bad = [&create[..], &good, &["--attach", text(&empty)]].concat();
    let refusal = company.cadre(&with_bad, "").await.unwrap_err();
    assert_has(refusal, "the file is empty");
    assert_eq!(company.get("issues/report").await, Value::Null);

    let part = json!({"title": "Draw it", "assignee": "dev", "reviewer": "checker", "deliverables": ["chart.svg"]});
    boss.will([turn(&[("issue_create", part)]), turn(&[set("done")])].concat());
    let read = json!({"path": "issue-files/report/data.csv"});
    dev.will([
        Act::Call("", vec![("read", read)]),
        Act::Call("", vec![set("done")]),
        draw_and_deliver(),
    ]);
    dev.will(turn(&[set("done")]));
    checker.will(turn(&[set("done")]));
    let with_good = [&create[..], &good].concat();
    company.cadre(&with_good, "").await.unwrap();
    await_phase(&company, "report", "done").await;
    await_runs(&company, 4).await;

    let first_wake = &boss.seen()[0].messages[0];
    assert_has(first_wake, "It promises these deliverables: chart.svg.");
    assert_has(first_wake, "- issue-files/report/data.csv (18 B, attached");
    let seen_by_dev = dev.last().messages.join("\n");
    assert_has(&seen_by_dev, "May,4");
    assert_has(&seen_by_dev, "deliverables that are missing: chart.svg");
    assert_has(&seen_by_dev, "Delivered chart.svg, as version 1.");
    for (agent, model) in [("checker", &checker), ("main", &boss)] {
        let wake = wake(model);
        let line = wake
            .lines()
            .find(|line| line.ends_with("delivered by dev)"));
        let path = line.unwrap().split(' ').nth(1).unwrap();
        let workspace = company.volume(agent).await.join("workspace");
        let placed = std::fs::read_to_string(workspace.join(path));
        assert_eq!(placed.unwrap(), CHART);
    }

    // Only the top-level Issue is announced.
    let notice = bot.next().await.text;
    for part in ["Issue report", "It is done.", "cadre issue get report"] {
        assert_has(&notice, part);
    }
    let sent = bot.next().await.file;
    assert_eq!(sent, Some(("chart.svg".into(), CHART.into())));

    // The files outlive the resources.
    let statement = Saved::of(&company, "report").await.statement().await;
    let digest = cadre_receipts::digest(CHART.as_bytes());
    assert_eq!(statement["subject"][1]["digest"]["sha256"], digest);
    let shown = company.cadre(&["issue", "show", "report"], "").await;
    assert_has(shown.unwrap(), "/chart.svg");
    let delete = ["delete", "issues", "--all"];
    company.kubectl(&delete).await.unwrap();
    let get = ["issue", "get", "report", "chart.svg", "--to", text(&folder)];
    company.cadre(&get, "").await.unwrap();
    let saved = std::fs::read_to_string(folder.join("chart.svg"));
    assert_eq!(saved.unwrap(), CHART);
    assert_has(company.cadre(&get, "").await.unwrap_err(), "--force");
}

#[tokio::test]
async fn the_chat_that_asked_gets_the_files_and_so_does_the_work_that_waited() {
    let (company, ceo, bot) = on_telegram(json!({"role": "ceo"})).await;
    let settings = json!({"requireStrategyApproval": false});
    company.patch("companies/default", settings).await;
    let dev = employ(&company, "dev", json!({"reportsTo": "main"})).await;
    let file = ("issue_create", json!({"title": "Draw", "assignee": "dev"}));
    ceo.will([
        Act::Call("", vec![file]),
        Act::Say("Filed."),
        Act::Say("Here it is."),
    ]);
    let link = json!({"url": "https://example.com/live", "title": "Live chart"});
    dev.will([draw_and_deliver()]);
    dev.will(turn(&[("deliver", link), set("done")]));
    bot.answer(Said::by(1, "Have dev draw a chart.")).await;
    assert!(!ceo.seen()[0].tools.contains(&"deliver".into()));
    let sent = bot.next().await.file;
    assert_eq!(sent, Some(("chart.svg".into(), CHART.into())));
    assert_eq!(bot.next().await.text, "Here it is.");

    // This agent's line has no part in the blocker, and its window is small.
    let writer = employ(&company, "writer", json!({"reportsTo": "main"})).await;
    let small = json!({"models": [{"id": "small", "contextWindow": 8192}]});
    company.patch("providers/writer", small).await;
    let blocker = company.get("issues").await["items"][0]["metadata"]["name"].take();
    let link = json!({"url": "https://example.com/post", "title": "Post"});
    writer.will(turn(&[("deliver", link), set("done")]));
    let post = json!({"title": "Post", "assignee": "writer", "blockedBy": [blocker], "deliverables": ["post"]});
    company.put(&[("Issue", "post", post)]).await;
    await_phase(&company, "post", "done").await;
    let first = &writer.seen()[0];
    assert!(first.tools.contains(&"deliver".into()) && !first.tools.contains(&"cron".into()));
    assert_has(&first.messages[0], "/chart.svg (");
    assert_has(&first.messages[0], "Live chart: https://example.com/live");
}

/// Calls each route for files as the board. Returns the routes.
pub(super) async fn use_every_route(company: &Company<'_>) -> [&'static str; 9] {
    let call = async |method, route: &str, body: Value, status: u16| {
        let answer = Answer::of(company.api(method, route).json(&body)).await;
        assert_eq!(answer.status, status, "{route}: {answer:?}");
        answer.body
    };
    let get = async |route: &str| call(Method::GET, route, json!({}), 200).await;
    let route_of =
        |kind: &str, object: &Value| format!("{kind}/{}", object["id"].as_str().unwrap());

    let early = upload(company, "companies/~/attachments", "../../a.txt", b"one").await;
    let new = json!({"identifier": "files", "title": "Files", "attachmentIds": [early.body["id"]]});
    call(Method::POST, "companies/~/issues", new.clone(), 201).await;
    call(Method::POST, "companies/~/issues", new, 422).await;
    let attach = "companies/~/issues/files/attachments";
    for _ in 0..2 {
        let again = upload(company, attach, "a.txt", b"two").await;
        assert_eq!((again.status, &again.body["version"]), (201, &json!(2)));
    }
    assert_eq!(upload(company, attach, "..", b"x").await.status, 422);
    let mut large = vec![b'x'; 10 << 20];
    assert_eq!(upload(company, attach, "big", &large).await.status, 201);
    large.push(b'x');
    assert_eq!(upload(company, attach, "big", &large).await.status, 413);
    call(Method::POST, attach, json!({"file": "x"}), 400).await;
    let listed = get("issues/~.files/attachments").await;
    assert_eq!(listed[2]["originalFilename"], "a.txt");

    let page = upload(company, attach, "page.html", CHART.as_bytes()).await;
    let image = upload(company, attach, "차트.svg", CHART.as_bytes()).await;
    for (file, content_type, disposition) in [
        (&listed[2], "text/plain; charset=utf-8", "inline;"),
        (&page.body, "application/octet-stream", "attachment;"),
        (&image.body, "application/octet-stream", "attachment;"),
    ] {
        let route = route_of("attachments", file) + "/content";
        let response = company.api(Method::GET, &route).send().await.unwrap();
        let header = |name: &str| response.headers()[name].to_str().unwrap();
        assert_eq!(header("content-type"), content_type);
        assert!(header("content-disposition").starts_with(disposition));
        assert_eq!(header("x-content-type-options"), "nosniff");
        assert_eq!(header("content-security-policy"), "sandbox");
        let bytes = response.bytes().await.unwrap();
        assert_eq!(file["sha256"], cadre_receipts::digest(&bytes));
    }

    let products = "issues/~.files/work-products";
    let link = |url: &str| json!({"type": "preview_url", "title": "Preview", "url": url});
    call(Method::POST, products, link("javascript:alert(1)"), 422).await;
    let preview = call(Method::POST, products, link("https://example.com"), 201).await;
    let preview = route_of("work-products", &preview);
    let approve = json!({"reviewState": "approved"});
    call(Method::PATCH, &preview, approve, 200).await;
    let artifact =
        json!({"type": "artifact", "title": "Page", "metadata": {"attachmentId": page.body["id"]}});
    call(Method::POST, products, artifact, 201).await;
    let plan = json!({"body": "Draw."});
    call(Method::PUT, "issues/~.files/documents/plan", plan, 200).await;
    let listed = get(products).await;
    assert_eq!(listed[0]["reviewState"], "approved");
    assert_eq!(listed[1]["attachment"]["originalFilename"], "page.html");
    assert_eq!(listed[2]["type"], "document");

    let wordy = json!({"type": "commit", "title": "Wordy", "summary": "a".repeat(16 << 10)});
    call(Method::POST, products, wordy, 422).await;

    let page = route_of("attachments", &page.body);
    call(Method::DELETE, &page, json!({}), 200).await;
    call(Method::DELETE, &preview, json!({}), 200).await;
    assert_eq!(get(products).await[0]["title"], "plan");
    [
        "POST companies/C/attachments",
        "POST companies/C/issues/I/attachments",
        "GET issues/I/attachments",
        "GET attachments/A/content",
        "DELETE attachments/A",
        "GET issues/I/work-products",
        "POST issues/I/work-products",
        "PATCH work-products/W",
        "DELETE work-products/W",
    ]
}

#[tokio::test]
async fn limits_hold_for_uploads_that_race_and_retention_spares_open_work() {
    let uri = crate::store::database().await;
    let store = cadre_store::Store::new(&uri).unwrap();
    store.migrate().await.unwrap();
    let tenant = store.tenant("a", "uid").await.unwrap();
    let count_stored = async |issue: &str, names: Vec<String>, max_bytes: i64| {
        let tenant = &tenant;
        let store_one = async |(number, name): (usize, &String)| {
            let file = NewFile {
                issue: Some(issue),
                name,
                sha256: &number.to_string(),
                author: "ann",
                run: None,
                bytes: b"x",
            };
            tenant.store_file(file, max_bytes).await.unwrap()
        };
        let outcomes = join_all(names.iter().enumerate().map(store_one)).await;
        let is_stored = |outcome: &&FileOutcome| matches!(outcome, FileOutcome::Stored(_));
        outcomes.iter().filter(is_stored).count()
    };
    let distinct = |count: usize| Vec::from_iter((0..count).map(|number| number.to_string()));
    assert_eq!(count_stored("open", distinct(55), 999).await, 50);
    assert_eq!(count_stored("gone", vec!["a".into(); 105], 999).await, 100);
    assert_eq!(count_stored("recent", distinct(9), 153).await, 3);

    for (number, name) in distinct(51).iter().enumerate() {
        let link = cadre_store::NewProduct {
            issue: "open",
            name,
            file: None,
            details: "{}",
            run: None,
        };
        let stored = tenant.store_product(link).await.unwrap();
        assert_eq!(stored.is_some(), number < 50);
    }

    let open = cadre_store::IssueRow {
        name: "open".into(),
        listed: true,
        ..Default::default()
    };
    tenant.save_issue(&open, &[]).await.unwrap();
    let database = sqlx::PgPool::connect(&uri).await.unwrap();
    let age = "update files set created_at = now() - interval '31 days' where issue <> 'recent'";
    sqlx::query(age).execute(&database).await.unwrap();
    store.retain_files(30).await.unwrap();
    for (issue, left) in [("open", 50), ("gone", 0), ("recent", 3)] {
        assert_eq!(tenant.file_versions(issue).await.unwrap().len(), left);
    }
}
