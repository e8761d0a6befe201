//! The tools for Issues and Approvals share this. Each calls the service that the company API
//! calls, and words its answer for a model: short, by names, and with what happens next.

use cadre_core::error::{ServiceError, ServiceResult};
use cadre_protocol::{Argument, Run};
use cadre_services::{
    issues::{Link, Summary},
    work::phase_name,
};
use kube::ResourceExt;
use serde_json::Value;

use super::ToolContext;

/// Returns the key of the note that says which revision of an Issue's plan the model has read.
pub(super) fn plan_note(issue: &str) -> String {
    format!("plan/{issue}")
}

/// A run for an Issue may leave this argument out.
pub(super) fn issue_argument(run: &Run) -> Argument {
    match run.issue {
        Some(_) => Argument::text("issue").about("Leave out for your task"),
        None => Argument::text("issue").about("Its name").required(),
    }
}

impl ToolContext {
    /// Returns the Issue that the model named, or else the run's own.
    pub(super) fn issue_name(&self, given: Option<String>) -> ServiceResult<String> {
        let name = given.as_deref().or(self.run.issue());
        let name =
            name.ok_or_else(|| ServiceError::invalid("name the issue; issue_list has the names"))?;
        Ok(self.caller.name_of(name).into())
    }

    /// Returns an agent's name, however the model spelled it.
    pub(super) fn agent_name(&self, given: Option<String>) -> Option<String> {
        let own = &self.caller.name;
        let name = given?.trim_start_matches('@').to_lowercase();
        let is_a_report = self
            .caller
            .view
            .reports_of(own)
            .any(|report| report.name_any() == name);
        if ["me", "myself", "self"].contains(&name.as_str()) && !is_a_report {
            return Some(own.clone());
        }
        Some(self.caller.name_of(&name).into())
    }
}

/// Returns what a refusal means for a call with these arguments, to follow the refusal's message.
pub(super) fn consequences(arguments: &Value, own_issue: Option<&str>) -> String {
    let given = |name: &str| {
        arguments[name]
            .as_str()
            .map(str::trim)
            .filter(|text| !text.is_empty())
    };
    let mut text = String::new();
    if given("comment").is_some() {
        text += ". Nothing was changed, and your comment was not saved";
    }
    if let (Some(named), Some(own)) = (given("issue"), own_issue)
        && named != own
    {
        text += &format!(". For your own task, which is {own}, leave issue out");
    }
    text
}

/// Returns the name in an id of the company API, or nothing if there is no id.
pub(super) fn name_in(id: Option<&str>) -> &str {
    let id = id.unwrap_or_default();
    id.split_once('.').map_or(id, |(_, name)| name)
}

/// Returns `value` after `before`, or nothing if `value` is empty.
pub(super) fn part(before: &str, value: &str) -> String {
    if value.is_empty() {
        String::new()
    } else {
        format!("{before}{value}")
    }
}

pub(super) fn dollars(cents: i64) -> String {
    format!("${}.{:02}", cents / 100, cents % 100)
}

pub(super) fn issue_line(issue: &Summary) -> String {
    let mut state = phase_name(issue.status);
    state += &part(
        ", with ",
        issue.assignee_name.as_deref().unwrap_or_default(),
    );
    state += &part(", stopped for ", issue.halt.as_deref().unwrap_or_default());
    if issue.untrusted {
        state += ", from an outside event";
    }
    if issue.spent_cents > 0 {
        state += &format!(", cost {}", dollars(issue.spent_cents));
    }
    format!(
        "{} ({state}): {}",
        issue.identifier,
        issue.title.replace('\n', " ")
    )
}

pub(super) fn link_line(issue: &Link) -> String {
    let state = issue.status.map(phase_name).unwrap_or_default();
    let title = issue.title.as_deref().unwrap_or_default();
    format!(
        "{} ({state}): {}",
        issue.identifier,
        title.replace('\n', " ")
    )
}

#[test]
fn a_refusal_says_that_a_comment_is_lost_and_how_to_reach_the_own_issue() {
    let arguments = serde_json::json!({"issue": "other", "comment": "Done."});
    assert!(consequences(&arguments, Some("other")).ends_with("your comment was not saved"));
    assert!(consequences(&arguments, Some("fix")).ends_with("which is fix, leave issue out"));
    assert_eq!(
        consequences(&serde_json::json!({"comment": " "}), Some("fix")),
        ""
    );
}
