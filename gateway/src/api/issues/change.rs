//! Moving, rewording, taking and giving up an Issue.

use axum::http::StatusCode;
use cadre_crds::{Issue, IssuePhase, Priority};
use cadre_rules::issues::{Denial, IssueEdit};
use cadre_store::{IssueFilter, IssueRow, LogEntry};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{IssueResponse, describe};
use crate::{
    api::{
        Nothing, Reply,
        desk::Desk,
        invalid, missing, thread,
        writes::{given, wait_for_cache},
    },
    work,
};

/// An agent rewords only what an agent filed, and changes no parent, project or goal.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(in crate::api) struct Update {
    status: Option<IssuePhase>,
    assignee_agent_id: Option<String>,
    comment: Option<String>,
    title: Option<String>,
    description: Option<String>,
    priority: Option<Priority>,
    parent_id: Option<String>,
    project_id: Option<String>,
    goal_id: Option<String>,
    /// A person's replace those in the spec. An agent's block the Issue until they are done.
    blocked_by_issue_ids: Option<Vec<String>>,
}

/// Refuses a link that would have the Issue wait for itself. Returns the blockers that are not done.
async fn check_links(desk: &Desk, parent: Option<&str>, blockers: &[String]) -> Reply<Vec<String>> {
    if blockers.len() > 64 {
        return Err(invalid("an issue has at most 64 blockers"));
    }
    let name = &desk.subject;
    let mut open = Vec::new();
    for other in blockers.iter().map(String::as_str).chain(parent) {
        let done = desk.issue(other).await?.progress.phase == IssuePhase::Done;
        open.extend((!done && Some(other) != parent).then(|| other.to_owned()));
    }
    let rows = if parent.is_none() && blockers.is_empty() {
        Vec::new()
    } else {
        desk.tenant.issues(IssueFilter::Listed(&[])).await?
    };
    let besides = |name: &str| {
        rows.iter()
            .find(|row| row.name == name)
            .map_or(&[][..], |row| &row.progress.waits_for)
    };
    let mut links = blockers
        .iter()
        .map(|blocker| (blocker.as_str(), name.as_str()))
        .chain(parent.map(|parent| (name.as_str(), parent)));
    match links.any(|(from, to)| desk.view.issues.waits_for(from, to, besides)) {
        true => Err(invalid(
            "the issue would wait for itself through its parts and blockers",
        )),
        false => Ok(open),
    }
}

/// Returns the Issue as the API server has it then.
async fn patch_spec(desk: &mut Desk, row: &mut IssueRow, fields: &Value) -> Reply<Issue> {
    let placing = ["parent", "project", "goal"]
        .iter()
        .any(|field| fields.get(field).is_some());
    if desk.run.is_some() && (placing || !desk.issue_edit(row).may_edit_spec()) {
        return Err(Denial::Forbidden("you may reword only issues that agents filed, and move none to another parent, project or goal; comment instead").into());
    }
    let issue = desk
        .find::<Issue>(&row.name)
        .ok_or_else(|| missing("issue"))?;
    desk.patch(&*issue, fields.clone()).await
}

/// Returns once its row has followed.
async fn edit_spec(desk: &mut Desk, row: &mut IssueRow, fields: &Value) -> Reply<()> {
    let spec = &patch_spec(desk, row, fields).await?.spec;
    let names = Vec::from_iter(
        fields
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.keys()),
    );
    desk.log("issue", &row.name, "edited", json!({"fields": names}))
        .await?;
    let desk = &*desk;
    wait_for_cache(|| async move {
        desk.issue(&desk.subject)
            .await
            .is_ok_and(|row| row.spec == *spec)
    })
    .await;
    Ok(())
}

/// The part of an update that changes the Issue's progress, and not its spec.
struct Moves {
    status: Option<IssuePhase>,
    assignee: Option<String>,
    /// The Issues that an agent says it waits for.
    awaited: Option<Vec<String>>,
    comment: Option<String>,
}

impl Moves {
    fn make(&self, desk: &Desk, issue_edit: &mut IssueEdit) -> Result<Vec<LogEntry>, Denial> {
        let Self {
            status,
            assignee,
            awaited,
            comment,
        } = self;
        let before = (
            issue_edit.progress.phase,
            issue_edit.progress.assignee.clone(),
        );
        awaited
            .as_deref()
            .map_or(Ok(()), |blockers| issue_edit.wait_for(blockers))?;
        status.map_or(Ok(()), |status| issue_edit.move_to(status))?;
        assignee
            .as_deref()
            .map_or(Ok(()), |agent| issue_edit.hand_to(agent))?;
        if comment.is_some() && status.is_none() && assignee.is_none() && awaited.is_none() {
            issue_edit.answer()?;
        }
        let now =
            json!({"status": issue_edit.progress.phase, "assignee": issue_edit.progress.assignee});
        let moved = (before
            != (
                issue_edit.progress.phase,
                issue_edit.progress.assignee.clone(),
            ))
            .then(|| desk.event(&desk.subject, "issue.updated", now));
        let said = comment
            .as_deref()
            .map(|text| thread::say(desk, issue_edit, text));
        Ok(moved.into_iter().chain(said.transpose()?).collect())
    }
}

pub(in crate::api) async fn update(mut desk: Desk, update: Update) -> Reply<IssueResponse> {
    let mut row = desk.issue(&desk.subject).await?;
    let parent = desk.name_in(update.parent_id);
    let blockers = desk.names_in(update.blocked_by_issue_ids);
    let open = check_links(
        &desk,
        parent.as_deref(),
        blockers.as_deref().unwrap_or_default(),
    )
    .await?;
    let unparked = update.status == Some(IssuePhase::Todo) && row.spec.backlog == Some(true);
    let fields = given(json!({
        "title": update.title, "description": update.description, "priority": update.priority, "parent": parent,
        "project": desk.name_in(update.project_id), "goal": desk.name_in(update.goal_id),
        "blockedBy": blockers.as_ref().filter(|_| desk.run.is_none()), "backlog": unparked.then_some(false),
    }));
    let awaited = blockers.filter(|_| desk.run.is_some()).map(|_| open);
    let moves = Moves {
        // Else an Issue that its agent has just blocked would be moved on again.
        status: update
            .status
            .filter(|_| awaited.as_ref().is_none_or(Vec::is_empty)),
        assignee: desk.name_in(update.assignee_agent_id),
        comment: update.comment.filter(|text| !text.trim().is_empty()),
        awaited,
    };
    if fields != json!({}) {
        // Both parts are tried before either is made, so that a refusal changes nothing.
        desk.is_dry_run = true;
        let mut edited = row.clone();
        let issue = patch_spec(&mut desk, &mut edited, &fields).await?;
        work::follow(&mut edited, &issue);
        desk.try_edit(edited, |issue_edit| moves.make(&desk, issue_edit))
            .await?;
        desk.is_dry_run = false;
        edit_spec(&mut desk, &mut row, &fields).await?;
    }
    let (row, _) = desk
        .edit(&desk.subject, |issue_edit| moves.make(&desk, issue_edit))
        .await?;
    Ok(describe(&desk, &row))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::api) struct Checkout {
    agent_id: String,
    expected_statuses: Vec<IssuePhase>,
}

pub(in crate::api) async fn check_out(
    desk: Desk,
    Checkout {
        agent_id,
        expected_statuses,
    }: Checkout,
) -> Reply<IssueResponse> {
    let name = &desk.subject;
    if desk.name(&agent_id) != desk.caller {
        return Err(Denial::Forbidden("an agent checks an issue out only for itself").into());
    }
    // An issue that has just gone to someone outside the caller's line is a conflict all the same.
    let exists = desk.view.issues.all.contains_key(name);
    let edit = desk.edit(name, |issue_edit| {
        issue_edit
            .check_out(&expected_statuses)
            .map(|()| vec![desk.event(name, "issue.checked_out", json!({}))])
    });
    match edit.await {
        Err(refusal) if exists && refusal.0.status == StatusCode::NOT_FOUND => {
            Err(Denial::Conflict("another agent has this issue; do not try again").into())
        }
        edited => Ok(describe(&desk, &edited?.0)),
    }
}

pub(in crate::api) async fn release(desk: Desk, _: Nothing) -> Reply<IssueResponse> {
    let edit = desk.edit(&desk.subject, |issue_edit| {
        issue_edit
            .release()
            .map(|()| vec![desk.event(&desk.subject, "issue.released", json!({}))])
    });
    Ok(describe(&desk, &edit.await?.0))
}
