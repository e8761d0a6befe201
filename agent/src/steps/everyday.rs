//! Every model call pays for the tools that it is offered. So work on an Issue begins with the
//! everyday ones, and with one that brings the rest. A small model gets fewer still.

use std::sync::Arc;

use cadre_protocol::{Run, ToolName};
use serde_json::json;

use super::opening_tokens;
use crate::{
    context::SMALL_WINDOW,
    model::ToolSpec,
    transcript::{Message, Transcript},
};

pub(super) const MORE_TOOLS: &str = "more_tools";
pub(super) const ALL_OFFERED: &str = "You have all your tools now.";
/// A window counts as tight if all the tools would take more than this part of it.
const WINDOW_SHARE: usize = 4;
/// Asking for the rest costs a call, so it is not worth holding back fewer tools than this.
const LEAST_HELD_BACK: usize = 4;

/// Says whether work on an Issue seldom needs the tool. That is never so for one that had to be set
/// up, such as an MCP server's or the browser.
fn is_seldom_needed(name: &str, run: &Run) -> bool {
    let persona = &run.persona;
    let leads = persona.manager.is_none() || !persona.reports.is_empty();
    match name.parse() {
        Ok(
            ToolName::Message
            | ToolName::Cron
            | ToolName::SessionStatus
            | ToolName::SessionsList
            | ToolName::SessionsHistory
            | ToolName::SessionsSend
            | ToolName::IssuePlan
            | ToolName::Costs,
        ) => true,
        Ok(ToolName::OrgChart | ToolName::IssueList | ToolName::RequestApproval) => !leads,
        Ok(ToolName::IssueCreate) => !leads && persona.people.is_empty(),
        _ => false,
    }
}

/// Returns the arguments that a small model is offered a tool with, if it is offered that tool.
fn usual_arguments(name: &str, run: &Run) -> Option<&'static [&'static str]> {
    Some(match name.parse().ok()? {
        ToolName::Read => &["path"],
        ToolName::Write => &["path", "content"],
        ToolName::Edit => &["path", "edits"],
        ToolName::Exec => &["command"],
        ToolName::HttpRequest => &["connection", "method", "path", "body"],
        // Such a model sets `noCommit` whenever it is offered, so only a refusal tells it of that.
        ToolName::IssueUpdate => &["status", "comment"],
        ToolName::Deliver if run.issue_files.has_promises => &["path", "url", "title"],
        ToolName::AskBoard => &["question"],
        ToolName::IssueCreate if !run.persona.reports.is_empty() => {
            &["title", "description", "assignee"]
        }
        _ => return None,
    })
}

pub(super) fn has_asked_for_more(transcript: &Transcript) -> bool {
    transcript.messages.iter().any(|message| match message {
        Message::ToolResult { tool_name, .. } => tool_name == MORE_TOOLS,
        _ => false,
    })
}

/// Returns the tools that work on an Issue begins with.
pub(super) fn first_offer(tools: Vec<ToolSpec>, window: u32, run: &Run) -> Vec<ToolSpec> {
    let tools_tokens = opening_tokens("", &tools);
    if window <= SMALL_WINDOW || tools_tokens > window as usize / WINDOW_SHARE {
        offer_in_tight_window(tools, run)
    } else {
        offer_in_wide_window(tools, run)
    }
}

fn offer_in_tight_window(tools: Vec<ToolSpec>, run: &Run) -> Vec<ToolSpec> {
    let is_usual = |tool: &ToolSpec| usual_arguments(&tool.name, run).is_some();
    if tools.iter().all(is_usual) {
        return tools;
    }
    let (mut offered, others): (Vec<_>, Vec<_>) = tools.into_iter().partition(is_usual);
    for tool in &mut offered {
        keep_usual_arguments(tool, run);
    }
    offered.push(more_tools(others));
    offered
}

fn offer_in_wide_window(tools: Vec<ToolSpec>, run: &Run) -> Vec<ToolSpec> {
    let is_held_back = |tool: &ToolSpec| is_seldom_needed(&tool.name, run);
    if tools.iter().filter(|tool| is_held_back(tool)).count() < LEAST_HELD_BACK {
        return tools;
    }
    let (others, mut offered): (Vec<_>, Vec<_>) = tools.into_iter().partition(is_held_back);
    offered.push(more_tools(others));
    offered
}

/// Returns the tool that brings `others`.
fn more_tools(others: Vec<ToolSpec>) -> ToolSpec {
    let others = Vec::from_iter(others.into_iter().map(|tool| tool.name));
    ToolSpec {
        name: MORE_TOOLS.into(),
        description: format!("Get your other tools: {}.", others.join(", ")),
        schema: json!({"type": "object", "properties": {}}).into(),
        read_by_people: Vec::new(),
    }
}

fn keep_usual_arguments(tool: &mut ToolSpec, run: &Run) {
    let usual = usual_arguments(&tool.name, run).unwrap_or_default();
    let schema = Arc::make_mut(&mut tool.schema);
    if let Some(properties) = schema["properties"].as_object_mut() {
        properties.retain(|name, _| usual.contains(&name.as_str()));
    }
}
