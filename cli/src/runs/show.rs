//! `cadre runs show`.

use std::{
    collections::HashSet,
    io::{self, Write},
    time::Duration,
};

use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};

use super::{cost, duration, name, time_taken};
use crate::{
    connect::{Company, Target},
    output::{Format, cell, harmless},
    values::items,
};

const POLL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub(super) struct Args {
    /// The run's id, or its start.
    id: String,
    /// Print each step as it happens, until the run ends. With -o, print the run at its end.
    #[arg(short, long)]
    follow: bool,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    target: Target,
}

/// Names a piece of the page. Steps of one kind keep their order from one look to the next, while
/// a tool call may be stored after the next model call.
#[derive(PartialEq, Eq, Hash)]
enum Place {
    Heading,
    ModelCall(usize),
    ToolCall(usize),
    ToolResult(usize),
    Ending,
}

struct Piece {
    place: Place,
    text: String,
}

/// No text from a tool or a model can pass for a step, since each of its lines is indented.
fn indented(text: &str) -> String {
    let lines = text.trim_end().lines();
    lines.map(|line| format!("    {line}\n")).collect()
}

fn one_line(value: &Value) -> String {
    cell(value).replace('\n', " ")
}

fn took(step: &Value) -> String {
    step["milliseconds"].as_i64().map_or("-".into(), duration)
}

fn heading(run: &Value) -> String {
    let mut text = format!("Run {} of {}", name(&run["id"]), name(&run["agentId"]));
    if run["issueId"].is_string() {
        text += &format!(" for issue/{}", name(&run["issueId"]));
    }
    text += &format!(", started {:.19}Z\n", cell(&run["startedAt"]));
    for note in items(&run["withheld"]) {
        text += &format!("{}\n", cell(note));
    }
    text + "\n"
}

fn model_call(step: &Value) -> String {
    let model = one_line(&step["model"]);
    let state = cell(&step["state"]);
    if state == "open" {
        return format!("model {model}: in progress\n");
    }
    if state == "failed" {
        return format!("model {model}: failed after {}, at no cost\n", took(step));
    }
    let mut text = format!("model {model}: {} tokens in", step["inputTokens"]);
    if step["cacheReadTokens"] != 0 {
        text += &format!(" ({} cached)", step["cacheReadTokens"]);
    }
    text += &format!(
        ", {} out, {}, {}",
        step["outputTokens"],
        cost(step),
        took(step)
    );
    if state != "metered" {
        text += &format!(" ({state})");
    }
    text + "\n"
}

fn tool_call(step: &Value) -> String {
    let tool = one_line(&step["tool"]);
    format!("tool {tool} {}\n", one_line(&step["arguments"]))
}

fn tool_result(step: &Value) -> String {
    let Some(result) = step["result"].as_str() else {
        return "  no result\n".into();
    };
    let verb = if step["isError"] == true {
        "failed"
    } else {
        "answered"
    };
    format!("  {verb} after {}:\n{}", took(step), indented(result))
}

fn ending(run: &Value) -> String {
    let mut text = String::new();
    if let Some(reply) = run["reply"].as_str() {
        text += &format!("reply:\n{}", indented(reply));
    }
    if let Some(code) = run["errorCode"].as_str() {
        text += &format!("failure {code}\n{}", indented(&cell(&run["error"])));
    }
    let status = cell(&run["status"]);
    text + &format!(
        "\nStatus: {status}. Duration: {}. Cost: {}\n",
        time_taken(run),
        cost(run)
    )
}

/// Lays the run out. Unless this `is_last_look`, it leaves out each piece that will still change.
fn pieces(run: &Value, is_last_look: bool) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let mut add = |place, is_settled: bool, text| {
        if is_settled || is_last_look {
            pieces.push(Piece { place, text });
        }
    };
    add(Place::Heading, true, heading(run));
    let mut model_calls = 0;
    let mut tool_calls = 0;
    for step in items(&run["steps"]) {
        if step["type"] == "model" {
            model_calls += 1;
            add(
                Place::ModelCall(model_calls),
                step["state"] != "open",
                model_call(step),
            );
        } else {
            tool_calls += 1;
            add(Place::ToolCall(tool_calls), true, tool_call(step));
            add(
                Place::ToolResult(tool_calls),
                step["result"].is_string(),
                tool_result(step),
            );
        }
    }
    add(Place::Ending, false, ending(run));
    pieces
}

async fn fetch(company: &Company, id: &str) -> Result<Value> {
    let path = ["heartbeat-runs", &company.id(id)];
    company.api(Method::GET, &path, json!({})).await
}

impl Args {
    pub(super) async fn run(self) -> Result<()> {
        let company = self.target.company().await?;
        let mut run = fetch(&company, &self.id).await?;
        let mut printed = HashSet::new();
        loop {
            let is_last_look = !self.follow || run["status"] != "running";
            if matches!(self.output, Format::Text) {
                for Piece { place, text } in pieces(&run, is_last_look) {
                    if printed.insert(place) {
                        io::stdout().write_all(harmless(&text).as_bytes())?;
                    }
                }
            } else if is_last_look {
                self.output.print(&run, Vec::new)?;
            }
            if is_last_look {
                return Ok(());
            }
            tokio::time::sleep(POLL).await;
            // This is the whole id, since a new run may share the start that was given.
            run = fetch(&company, &cell(&run["id"])).await?;
        }
    }
}

#[test]
fn a_step_in_progress_is_left_for_a_later_look() {
    let run = json!({"status": "running", "steps": [
        {"type": "tool", "tool": "read", "arguments": "{}", "result": "a\ntool b", "milliseconds": 3},
        {"type": "tool", "tool": "exec", "arguments": "{}"},
        {"type": "model", "model": "p/m", "state": "open"},
    ]});
    let page = |is_last_look| -> String {
        let pieces = pieces(&run, is_last_look).into_iter().skip(1);
        pieces.map(|piece| piece.text).collect()
    };
    let settled = "tool read {}\n  answered after 3ms:\n    a\n    tool b\ntool exec {}\n";
    assert_eq!(page(false), settled);
    let all = format!("{settled}  no result\nmodel p/m: in progress\n\nStatus: running.");
    assert!(page(true).starts_with(&all));
}
