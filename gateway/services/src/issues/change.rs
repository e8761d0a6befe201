//! Moves, rewords, checks out and releases an Issue.

use cadre_core::error::{ErrorKind, ServiceError, ServiceResult};
use cadre_crds::{Issue, IssuePhase, IssueSpec, Priority};
use cadre_rules::{
    Assignee,
    issues::{Denial, IssueEdit, is_closed},
};
use cadre_store::{IssueFilter, IssueRow, LogEntry};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{AssigneeFields, IssueResponse, describe, thread};
use crate::{
    caller::Caller, fields::given, permissions, pull_requests, work, writes::wait_for_cache,
};

/// An agent rewords only what an agent filed, and changes no parent, project or goal.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct IssueChange {
    pub status: Option<IssuePhase>,
    /// This is the name of an agent or a person, or `me`. Unlike the next two fields, it also
    /// changes the spec when a person sends it.
    pub assignee: Option<String>,
    pub assignee_agent_id: Option<String>,
    /// This is a user name, a name in the Company's `people`, or `me`.
    pub assignee_user_id: Option<String>,
    pub comment: Option<String>,
    pub title: Option<String>,
    pub description: Option<String>,
    pub priority: Option<Priority>,
    pub parent_id: Option<String>,
    pub project_id: Option<String>,
    pub goal_id: Option<String>,
    /// A person's blockers replace those in the spec. An agent's block the Issue until they are
    /// done.
    pub blocked_by_issue_ids: Option<Vec<String>>,
    /// A model may believe in a change that it never made. So unless it says that none is needed,
    /// it cannot finish work in a repository with no commit.
    #[serde(skip)]
    pub expects_commit: bool,
}

/// Refuses a link that would have the Issue wait for itself. Returns the blockers that are not
/// done.
pub(crate) async fn check_links(
    caller: &Caller,
    name: &str,
    parent: Option<&str>,
    blockers: &[String],
) -> ServiceResult<Vec<String>> {
    if blockers.len() > 64 {
        return Err(ServiceError::unprocessable(
            "an issue has at most 64 blockers",
        ));
    }
    if let Some(parent) = parent {
        let checked = caller.view.issues.check_parent(name, parent);
        checked.map_err(ServiceError::unprocessable)?;
    }
    let mut open = Vec::new();
    for other in blockers.iter().map(String::as_str).chain(parent) {
        let done = caller.issue(other).await?.progress.phase == IssuePhase::Done;
        if !done && Some(other) != parent {
            open.push(other.to_owned());
        }
    }
    let rows = if parent.is_none() && blockers.is_empty() {
        Vec::new()
    } else {
        caller.tenant.issues(IssueFilter::Waiting).await?
    };
    let besides = |name: &str| {
        rows.iter()
            .find(|row| row.name == name)
            .map_or(&[][..], |row| &row.progress.waits_for)
    };
    let mut links = blockers
        .iter()
        .map(|blocker| (blocker.as_str(), name))
        .chain(parent.map(|parent| (name, parent)));
    if links.any(|(from, to)| caller.view.issues.waits_for(from, to, besides)) {
        return Err(ServiceError::unprocessable(
            "the issue would wait for itself through its parts and blockers",
        ));
    }
    Ok(open)
}

/// Returns the Issue as the API server has it then.
async fn patch_spec(
    caller: &mut Caller,
    row: &mut IssueRow,
    fields: &Value,
) -> ServiceResult<Issue> {
    let changes_placement = ["parent", "project", "goal"]
        .iter()
        .any(|field| fields.get(field).is_some());
    if caller.is_agent() && (changes_placement || !caller.issue_edit(row).may_edit_spec()) {
        return Err(Denial::Forbidden(
            "you may reword only issues that agents filed and no person has, and move none to \
             another parent, project or goal; comment instead",
        )
        .into());
    }
    let issue = caller
        .find::<Issue>(&row.name)
        .ok_or_else(|| ServiceError::missing("issue"))?;
    caller.patch(&*issue, fields.clone()).await
}

/// Returns once the Issue's row has followed the edit.
async fn edit_spec(caller: &mut Caller, row: &mut IssueRow, fields: &Value) -> ServiceResult<()> {
    let spec = &patch_spec(caller, row, fields).await?.spec;
    let names = Vec::from_iter(
        fields
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.keys()),
    );
    record_edit(caller, &row.name, spec, &names).await
}

/// Logs an edit of these fields, and returns once the Issue's row has `spec`.
pub(crate) async fn record_edit(
    caller: &Caller,
    name: &str,
    spec: &IssueSpec,
    fields: &[&String],
) -> ServiceResult<()> {
    caller
        .log("issue", name, "edited", json!({"fields": fields}))
        .await?;
    wait_for_cache(|| async move { caller.issue(name).await.is_ok_and(|row| row.spec == *spec) })
        .await;
    Ok(())
}

/// Adds the assignee to a patch of the spec, unless the spec has that one already.
fn set_assignee(
    fields: &mut Value,
    caller: &Caller,
    spec: &IssueSpec,
    assignee: &Assignee,
) -> ServiceResult<()> {
    if let Some(agent) = assignee.agent() {
        let checked = caller.view.check_agent(agent);
        checked.map_err(ServiceError::unprocessable)?;
    }
    if spec.assignee.as_deref() != assignee.agent()
        || spec.assignee_user.as_deref() != assignee.user()
    {
        // The one that is null is removed.
        fields["assignee"] = json!(assignee.agent());
        fields["assigneeUser"] = json!(assignee.user());
    }
    Ok(())
}

/// This is the part of an update that changes the Issue's progress, and not its spec.
struct Moves {
    status: Option<IssuePhase>,
    assignee: Option<Assignee>,
    /// These are the Issues that an agent says it waits for.
    awaited: Option<Vec<String>>,
    comment: Option<String>,
}

impl Moves {
    fn make(
        &self,
        caller: &Caller,
        name: &str,
        issue_edit: &mut IssueEdit,
    ) -> Result<Vec<LogEntry>, Denial> {
        let Self {
            status,
            assignee,
            awaited,
            comment,
        } = self;
        let phase_before = issue_edit.progress.phase;
        let assignee_before = issue_edit.progress.assignee.clone();
        let user_before = issue_edit.progress.assignee_user.clone();
        let takes_it = caller.is_person()
            && *status == Some(IssuePhase::InProgress)
            && issue_edit.progress.is_unassigned();
        let person = match assignee {
            Some(assignee) => assignee.user(),
            None => takes_it.then_some(caller.name.as_str()),
        };
        // A person gets the Issue first, so that one request can both take it and start it.
        if let Some(user) = person.filter(|_| !is_closed(phase_before)) {
            issue_edit.hand_to_person(user)?;
        }
        if let Some(blockers) = awaited.as_deref() {
            issue_edit.wait_for(blockers)?;
        }
        if let Some(status) = *status {
            issue_edit.move_to(status)?;
        }
        match assignee {
            Some(Assignee::Agent(agent)) => issue_edit.hand_to(agent)?,
            Some(Assignee::Person(user)) => issue_edit.hand_to_person(user)?,
            None => (),
        }
        if comment.is_some() && status.is_none() && assignee.is_none() && awaited.is_none() {
            caller.answer(issue_edit)?;
        }

        let mut entries = Vec::new();
        let progress = &issue_edit.progress;
        let changed_hands =
            progress.assignee != assignee_before || progress.assignee_user != user_before;
        if progress.phase != phase_before || changed_hands {
            let assignee = progress
                .assignee
                .as_ref()
                .or(progress.assignee_user.as_ref());
            let details = json!({"status": progress.phase, "assignee": assignee});
            entries.push(caller.event(name, "issue.updated", details));
        }
        if let Some(text) = comment.as_deref() {
            entries.push(thread::say(caller, name, issue_edit, text)?);
        }
        Ok(entries)
    }
}

/// Work is not finished while its agent has yet to learn what came of one of its actions.
async fn check_actions(caller: &Caller, name: &str) -> ServiceResult<()> {
    match caller.tenant.untold_action_of(name).await? {
        Some(approval) => Err(ServiceError::conflict(format!(
            "you do not have the outcome of Approval {approval} yet; end your turn, and you are woken with it"
        ))),
        None => Ok(()),
    }
}

pub async fn update(
    caller: &mut Caller,
    name: &str,
    update: IssueChange,
) -> ServiceResult<IssueResponse> {
    caller.check(permissions::UPDATE_ISSUE).await?;
    let mut row = caller.issue(name).await?;
    let parent = caller.name_in(update.parent_id);
    let blockers = caller.names_in(update.blocked_by_issue_ids);
    let open = check_links(
        caller,
        name,
        parent.as_deref(),
        blockers.as_deref().unwrap_or_default(),
    )
    .await?;
    let unparked = update.status == Some(IssuePhase::Todo) && row.spec.backlog == Some(true);
    let edits_assignee = update.assignee.is_some() && caller.is_person();
    let assignee = caller.find_assignee(AssigneeFields {
        name: update.assignee,
        agent_id: update.assignee_agent_id,
        user_id: update.assignee_user_id,
    })?;
    let mut fields = given(json!({
        "title": update.title,
        "description": update.description,
        "priority": update.priority,
        "parent": parent,
        "project": caller.name_in(update.project_id),
        "goal": caller.name_in(update.goal_id),
        "blockedBy": blockers.as_ref().filter(|_| caller.is_person()),
        "backlog": unparked.then_some(false),
    }));
    if let Some(assignee) = assignee.as_ref().filter(|_| edits_assignee) {
        set_assignee(&mut fields, caller, &row.spec, assignee)?;
    }
    let awaited = if caller.is_agent() && blockers.is_some() {
        Some(open)
    } else {
        None
    };
    let moves = Moves {
        // Otherwise an Issue that its agent has just blocked would be moved on again.
        status: update
            .status
            .filter(|_| awaited.as_ref().is_none_or(Vec::is_empty)),
        assignee,
        comment: update.comment.filter(|text| !text.trim().is_empty()),
        awaited,
    };
    let finishes = matches!(moves.status, Some(IssuePhase::Done | IssuePhase::InReview));
    if finishes && caller.is_agent() {
        check_actions(caller, name).await?;
    }
    if finishes {
        crate::files::deliverables::check_before_finishing(caller, &row).await?;
    }
    if finishes && caller.is_agent() && caller.view.repository_of(name).is_some() {
        // No pull request is opened for a move that is then refused.
        let trial = caller.dry_run();
        trial
            .try_edit(row.clone(), |issue_edit| {
                moves.make(&trial, name, issue_edit)
            })
            .await?;
        let comment = moves.comment.as_deref();
        pull_requests::before_finishing(caller, &row, comment, update.expects_commit).await?;
    }
    if fields != json!({}) {
        // Both parts are tried before either is made, so that a refusal changes nothing.
        let mut trial = caller.dry_run();
        let mut edited = row.clone();
        let issue = patch_spec(&mut trial, &mut edited, &fields).await?;
        work::follow(&mut edited, &issue);
        trial
            .try_edit(edited, |issue_edit| moves.make(&trial, name, issue_edit))
            .await?;
        edit_spec(caller, &mut row, &fields).await?;
    }
    let (row, _) = caller
        .edit(name, |issue_edit| moves.make(caller, name, issue_edit))
        .await?;
    Ok(describe(caller, &row))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Checkout {
    agent_id: String,
    expected_statuses: Vec<IssuePhase>,
}

pub async fn check_out(
    caller: &Caller,
    name: &str,
    Checkout {
        agent_id,
        expected_statuses,
    }: Checkout,
) -> ServiceResult<IssueResponse> {
    caller.check(permissions::CHECK_OUT_ISSUE).await?;
    if caller.name_of(&agent_id) != caller.name {
        return Err(Denial::Forbidden("an agent checks an issue out only for itself").into());
    }
    if !caller.may_work_on(name) {
        return Err(
            Denial::Conflict("only this issue's own run works on it; do not try again").into(),
        );
    }
    // An issue that has just gone to someone outside the caller's line is a conflict all the same.
    let exists = caller.view.issues.all.contains_key(name);
    let edit = caller.edit(name, |issue_edit| {
        issue_edit
            .check_out(&expected_statuses)
            .map(|()| vec![caller.event(name, "issue.checked_out", json!({}))])
    });
    match edit.await {
        Err(refusal) if exists && refusal.kind == ErrorKind::NotFound => {
            Err(Denial::Conflict("another agent has this issue; do not try again").into())
        }
        edited => Ok(describe(caller, &edited?.0)),
    }
}

pub async fn release(caller: &Caller, name: &str) -> ServiceResult<IssueResponse> {
    caller.check(permissions::UPDATE_ISSUE).await?;
    let edit = caller.edit(name, |issue_edit| {
        issue_edit
            .release()
            .map(|()| vec![caller.event(name, "issue.released", json!({}))])
    });
    Ok(describe(caller, &edit.await?.0))
}
