//! The API's answers, as a model reads them: short, by names, and with what happens next.

use cadre_protocol::{Run, quoted};
use serde_json::Value;

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn each(value: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// The name in an id.
pub(super) fn name(id: &Value) -> &str {
    text(id).split_once('.').map_or(text(id), |(_, name)| name)
}

/// `value` after `before`, or nothing.
fn part(before: &str, value: &str) -> String {
    if value.is_empty() {
        String::new()
    } else {
        format!("{before}{value}")
    }
}

fn agent_line(agent: &Value) -> String {
    let position = agent["title"].as_str().unwrap_or(text(&agent["role"]));
    format!(
        "{}{} ({}){}",
        name(&agent["id"]),
        part(", ", position),
        text(&agent["status"]),
        part(": ", text(&agent["capabilities"]))
    )
}

/// Reports are indented under their manager.
pub(super) fn org(agents: &Value, depth: usize) -> String {
    let subtree = |agent: &Value| {
        format!(
            "{}- {}\n{}",
            "  ".repeat(depth),
            agent_line(agent),
            org(&agent["reports"], depth + 1)
        )
    };
    each(agents).map(subtree).collect()
}

pub(super) fn chain_of_command(agent: &Value) -> String {
    let managers = each(&agent["chainOfCommand"])
        .map(|manager| format!("\nwho reports to {}", agent_line(manager)));
    agent_line(agent) + &String::from_iter(managers)
}

fn dollars(cents: i64) -> String {
    format!("${}.{:02}", cents / 100, cents % 100)
}

pub(super) fn costs(agents: &Value) -> String {
    let cents = |agent: &Value| agent["costCents"].as_i64().unwrap_or(0);
    let lines = each(agents)
        .map(|agent| format!("{}: {}\n", text(&agent["agentName"]), dollars(cents(agent))));
    format!(
        "{}In all: {}",
        String::from_iter(lines),
        dollars(each(agents).map(cents).sum())
    )
}

fn issue_line(issue: &Value) -> String {
    let state = format!(
        "{}{}{}{}",
        text(&issue["status"]),
        part(", with ", name(&issue["assigneeAgentId"])),
        part(", stopped for ", text(&issue["halt"])),
        part(
            ", cost ",
            &issue["spentCents"]
                .as_i64()
                .filter(|cents| *cents > 0)
                .map(dollars)
                .unwrap_or_default()
        ),
    );
    format!(
        "{} ({state}): {}",
        text(&issue["identifier"]),
        text(&issue["title"]).replace('\n', " ")
    )
}

pub(super) fn list(issues: &[&Value], is_only_open: bool) -> String {
    let lines = String::from_iter(
        issues
            .iter()
            .map(|issue| format!("- {}\n", issue_line(issue))),
    );
    let lines = if lines.is_empty() {
        "No issue matches.\n".into()
    } else {
        lines
    };
    lines
        + if is_only_open {
            "Closed issues are left out. Give status or since to get them."
        } else {
            ""
        }
}

pub(super) fn whole(issue: &Value, plan: &Value, comments: &Value) -> String {
    let mut result = issue_line(issue);
    for (heading, body) in [
        ("Description", &issue["description"]),
        ("Plan", &plan["body"]),
    ] {
        result += &part(&format!("\n{heading}:\n"), &quoted(text(body)));
    }
    for (heading, field) in [
        ("Part of", "ancestors"),
        ("Parts", "children"),
        ("Waits for", "blockedBy"),
    ] {
        let lines = String::from_iter(
            each(&issue[field]).map(|other| format!("\n- {}", issue_line(other))),
        );
        result += &part(&format!("\n{heading}:"), &lines);
    }
    for comment in each(comments).rev() {
        let by_person = comment["authorUserId"].as_str().map(|_| "The board");
        let author = comment["authorAgentId"]
            .as_str()
            .map(|_| name(&comment["authorAgentId"]))
            .or(by_person);
        result += &format!(
            "\n{} wrote:\n{}",
            author.unwrap_or("Cadre"),
            quoted(text(&comment["body"]))
        );
    }
    result
}

pub(super) fn filed(issue: &Value, run: &Run) -> String {
    let start = match text(&issue["hindrance"]["reason"]) {
        "" => "It starts now.".into(),
        "StrategyNotApproved" if run.persona.manager.is_none() => {
            "It does not start until the board approves a strategy. Send yours with request_approval, of the type approve_ceo_strategy.".into()
        }
        "StrategyNotApproved" => "It does not start until the board approves the CEO's strategy.".into(),
        _ => format!("It cannot start yet: {}.", text(&issue["hindrance"]["message"])),
    };
    let next = match run.issue {
        Some(_) => {
            "Once you have filed every part, end your turn and leave your task open. You are woken when they are closed."
        }
        None => "You are told here when it is closed.",
    };
    format!(
        "You filed {}{}. {start} {next}",
        text(&issue["identifier"]),
        part(" for ", name(&issue["assigneeAgentId"]))
    )
}

pub(super) fn updated(issue: &Value, run: &Run) -> String {
    let identifier = text(&issue["identifier"]);
    let assignee = name(&issue["assigneeAgentId"]);
    let status = text(&issue["status"]);
    let state = match status {
        "in_review" if issue["halt"] == "Review" => "now waits for the board to review it".into(),
        "in_review" => format!("now waits for {assignee} to review it"),
        "done" | "cancelled" | "blocked" => format!("is {status}"),
        _ => format!("is {status}{}", part(", with ", assignee)),
    };
    let is_still_own = assignee == run.agent && matches!(status, "todo" | "in_progress");
    let next = match run.issue.as_deref() == Some(identifier) {
        true if is_still_own => " Go on with the work, and set it to done when that is finished.",
        true => " End your turn now, with one short sentence.",
        false => "",
    };
    format!("The issue {identifier} {state}.{next}")
}
