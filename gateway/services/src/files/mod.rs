//! An Issue has attachments, which are files with versions, and work products, which are what it has
//! delivered. A file that an agent attaches is a work product too, so no agent must take two steps.

pub mod attachments;
pub(crate) mod deliverables;
mod for_run;
mod notice;
pub mod products;
pub mod uploads;

use cadre_core::error::{ServiceError, ServiceResult};
use cadre_rules::issues::{IssueEdit, is_closed};
use serde_json::Value;
use uuid::Uuid;

pub(crate) use self::notice::{list_for_people, send_files};
pub use self::{for_run::for_run, notice::tell_finished};
use crate::caller::Caller;

/// An id that cannot be read gives the nil id, which nothing has.
fn parse_id(caller: &Caller, id: &str) -> Uuid {
    caller.name_of(id).parse().unwrap_or_default()
}

/// Checks that the caller may add to an Issue's files and work products, or change them.
async fn check_changeable(caller: &Caller, issue: &str) -> ServiceResult<()> {
    let row = caller.issue(issue).await?;
    if !row.listed {
        return Err(ServiceError::conflict(
            "the Issue's resource is gone, so it can only be read",
        ));
    }
    let Some(run) = caller.run() else {
        return Ok(());
    };
    if run.issue() != Some(issue) {
        return Err(ServiceError::forbidden(
            "a run delivers only to the issue that it was woken for",
        ));
    }
    let is_assignee = row.progress.assignee.as_ref() == Some(&caller.name);
    if is_closed(row.progress.phase) && !is_assignee {
        return Err(ServiceError::conflict(
            "the issue is closed; the board can reopen it",
        ));
    }
    Ok(())
}

/// Logs what was added. A run that has delivered something does not count as idle.
async fn record(caller: &Caller, issue: &str, action: &str, details: Value) -> ServiceResult<()> {
    let log = |issue_edit: &mut IssueEdit| {
        if caller.is_agent() {
            issue_edit.progress.made_headway();
        }
        Ok(vec![caller.event(issue, action, details.clone())])
    };
    caller.edit(issue, log).await?;
    Ok(())
}
