//! `cadre issue show`.

use std::io::{self, Write};

use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};

use super::Named;
use crate::{
    output::{Format, harmless, table},
    runs::name,
};

const SHOWN_RUNS: usize = 10;

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn each(value: &Value) -> impl DoubleEndedIterator<Item = &Value> + Clone {
    value.as_array().into_iter().flatten()
}

fn dollars(cents: i64) -> String {
    format!("${}.{:02}", cents / 100, cents % 100)
}

fn cents(issue: &Value) -> i64 {
    issue["spentCents"].as_i64().unwrap_or(0)
}

/// Every Issue below this one, at any depth.
fn parts<'a>(issue: &Value, all: &'a Value) -> Vec<&'a Value> {
    let mut found = Vec::new();
    let mut pending = vec![&issue["id"]];
    while let Some(parent) = pending.pop() {
        // A cycle of parents would bring the Issue itself round again.
        for part in
            each(all).filter(|other| other["parentId"] == *parent && other["id"] != issue["id"])
        {
            found.push(part);
            pending.push(&part["id"]);
        }
    }
    found
}

async fn gather(named: &Named) -> Result<Value> {
    let company = named.target.company().await?;
    let id = company.id(&named.issue);
    let get = async |path: &[&str]| {
        company
            .api(Method::GET, &[&["issues", &id], path].concat(), json!({}))
            .await
    };
    let mut issue = get(&[]).await?;
    issue["comments"] = get(&["comments"]).await?;
    // There may be no plan, and the reader may lack the right to list Approvals or runs.
    issue["plan"] = get(&["documents", "plan"]).await.unwrap_or_default()["body"].take();
    issue["approvals"] = get(&["approvals"]).await.unwrap_or_default();
    issue["runs"] = get(&["runs"]).await.unwrap_or_default();
    let all = company
        .api(
            Method::GET,
            &["companies", &company.namespace, "issues"],
            json!({}),
        )
        .await?;
    issue["parts"] = json!(parts(&issue, &all));
    Ok(issue)
}

fn heading(issue: &Value) -> String {
    let mut page = format!(
        "{}\n{}, with {}\n",
        text(&issue["title"]),
        text(&issue["status"]),
        name(&issue["assigneeAgentId"])
    );
    if let Some(reason) = issue["hindrance"]["reason"].as_str() {
        page += &format!(
            "Waiting ({reason}): {}\n",
            text(&issue["hindrance"]["message"])
        );
    }
    page += &format!("Cost: {}", dollars(cents(issue)));
    if each(&issue["parts"]).next().is_some() {
        page += &format!(
            ", and {} with its parts",
            dollars(cents(issue) + each(&issue["parts"]).map(cents).sum::<i64>())
        );
    }
    page + "\n"
}

/// Each with its heading.
fn sections(issue: &Value) -> Vec<(String, String)> {
    let part = |part: &Value| {
        let [identifier, status, halt, title] =
            ["identifier", "status", "halt", "title"].map(|field| text(&part[field]).into());
        vec![
            identifier,
            status,
            halt,
            name(&part["assigneeAgentId"]),
            dollars(cents(part)),
            title,
        ]
    };
    let approval = |approval: &Value| {
        vec![
            name(&approval["id"]),
            text(&approval["type"]).into(),
            text(&approval["status"]).into(),
        ]
    };
    let run = |run: &Value| {
        let started = format!("{:.16}", text(&run["startedAt"]));
        vec![
            name(&run["id"]),
            started,
            name(&run["agentId"]),
            text(&run["status"]).into(),
            text(&run["errorCode"]).into(),
        ]
    };
    let mut sections = vec![
        ("Description".into(), text(&issue["description"]).into()),
        ("Plan".into(), text(&issue["plan"]).into()),
        (
            "Parts".into(),
            table(&Vec::from_iter(each(&issue["parts"]).map(part))),
        ),
        (
            "Approvals".into(),
            table(&Vec::from_iter(each(&issue["approvals"]).map(approval))),
        ),
        (
            "Latest runs".into(),
            table(&Vec::from_iter(
                each(&issue["runs"]).take(SHOWN_RUNS).map(run),
            )),
        ),
    ];
    for said in each(&issue["comments"]).rev() {
        let by_agent = said["authorAgentId"]
            .as_str()
            .map(|_| name(&said["authorAgentId"]));
        let author = said["authorUserId"]
            .as_str()
            .map(String::from)
            .or(by_agent)
            .unwrap_or("Cadre".into());
        let verb = if said["question"] == true {
            "asks the board"
        } else {
            "says"
        };
        sections.push((
            format!("{:.16} {author} {verb}", text(&said["createdAt"])),
            text(&said["body"]).into(),
        ));
    }
    sections
}

pub(super) async fn print(named: &Named, output: Format) -> Result<()> {
    let issue = gather(named).await?;
    if !matches!(output, Format::Text) {
        return output.print(&issue, Vec::new);
    }
    let mut page = heading(&issue);
    for (heading, body) in sections(&issue)
        .into_iter()
        .filter(|(_, body)| !body.is_empty())
    {
        // Indented, no text can pass for another's heading.
        page += &format!(
            "\n{heading}:\n  {}\n",
            body.trim_end().replace('\n', "\n  ")
        );
    }
    Ok(io::stdout().write_all(harmless(&page).as_bytes())?)
}
