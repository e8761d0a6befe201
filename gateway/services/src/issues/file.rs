//! Files an Issue.

use cadre_core::error::{ServiceError, ServiceResult};
use cadre_crds::{FILED_BY_LABEL, Issue, IssuePhase, IssueSpec, Priority};
use cadre_rules::{
    allowance::ALLOWANCE_ANNOTATION,
    issues::{Denial, FILED, Hindrance},
};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{AssigneeFields, IssueResponse, budget::create_with_budget, describe, people};
use crate::{
    approvals::strategy, caller::Caller, files::uploads, permissions, work, writes::named_after,
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NewIssue {
    /// A person may choose the resource's name. Left out, it is made from the title.
    pub identifier: Option<String>,
    pub title: String,
    pub description: Option<String>,
    /// `backlog` keeps the Issue from starting. Any other status follows from its assignee and
    /// blockers.
    pub status: Option<IssuePhase>,
    pub priority: Option<Priority>,
    /// This is the name of an agent or a person, or `me`. It replaces the next two fields.
    pub assignee: Option<String>,
    pub assignee_agent_id: Option<String>,
    /// This is a user name, a name in the Company's `people`, or `me`.
    pub assignee_user_id: Option<String>,
    pub reviewer_agent_id: Option<String>,
    /// This has one stage, whose one participant is an agent. That agent is then the reviewer.
    pub execution_policy: Option<Value>,
    pub parent_id: Option<String>,
    /// An agent's run that has a project files into that one.
    pub project_id: Option<String>,
    pub goal_id: Option<String>,
    /// This names a Repository. Left out, it is the parent's, or else the project's.
    pub repository: Option<String>,
    pub blocked_by_issue_ids: Option<Vec<String>>,
    /// An agent cannot finish the Issue until it has delivered files or links of these names.
    pub deliverables: Option<Vec<String>>,
    /// These uploads become its files before its first run.
    pub attachment_ids: Option<Vec<String>>,
    /// A person who may create Budgets limits what it and its parts may cost. 0 allows nothing.
    pub budget_cents: Option<u32>,
}

fn reviewer(policy: &Value) -> ServiceResult<Option<String>> {
    let stages = &policy["stages"];
    let participants = &policy["stages"][0]["participants"];
    match participants[0]["agentId"].as_str() {
        _ if stages[0].is_null() => Ok(None),
        Some(agent) if stages[1].is_null() && participants[1].is_null() => Ok(Some(agent.into())),
        _ => Err(ServiceError::unprocessable(
            "an issue has one review, by one agent; for the board's word, ask for an approval",
        )),
    }
}

pub(crate) fn check_references(caller: &Caller, spec: &IssueSpec) -> ServiceResult<()> {
    if let Some(name) = &spec.repository
        && !caller.view.repositories.contains_key(name)
    {
        return Err(ServiceError::unprocessable(Hindrance::RepositoryNotFound(
            name.clone(),
        )));
    }
    let view = &caller.view;
    for agent in spec.assignee.iter().chain(&spec.reviewer) {
        view.check_agent(agent)
            .map_err(ServiceError::unprocessable)?;
    }
    match &spec.project {
        Some(project) if !view.has_project(project) => Err(ServiceError::unprocessable(
            Hindrance::ProjectNotFound(project.clone()),
        )),
        _ => Ok(()),
    }
}

pub async fn create(caller: &mut Caller, new: NewIssue) -> ServiceResult<IssueResponse> {
    caller.check(permissions::CREATE_ISSUES).await?;
    let mut spec = IssueSpec::default();
    spec.title = new.title;
    spec.description = new.description;
    spec.priority = new.priority;
    spec.deliverables = new.deliverables.filter(|names| !names.is_empty());
    let reviewer = new
        .reviewer_agent_id
        .or(reviewer(&new.execution_policy.unwrap_or_default())?);
    let assignee = caller.find_assignee(AssigneeFields {
        name: new.assignee,
        agent_id: new.assignee_agent_id,
        user_id: new.assignee_user_id,
    })?;
    if let Some(assignee) = &assignee {
        spec.assignee = assignee.agent().map(Into::into);
        spec.assignee_user = assignee.user().map(Into::into);
    }
    spec.reviewer = caller.name_in(reviewer);
    spec.parent = caller.name_in(new.parent_id);
    spec.goal = caller.name_in(new.goal_id);
    // Delegating is no way out of a project's Budget.
    spec.project = caller
        .run()
        .and_then(|run| run.attribution.project.clone())
        .or(caller.name_in(new.project_id));
    spec.blocked_by = caller.names_in(new.blocked_by_issue_ids);
    spec.backlog = (new.status == Some(IssuePhase::Backlog) && assignee.is_some()).then_some(true);

    spec.repository = caller.name_in(new.repository);
    let filing = Filing {
        name: new.identifier.filter(|_| !caller.is_agent()),
        spec,
        upload_ids: new.attachment_ids.unwrap_or_default(),
        budget_cents: new.budget_cents,
    };
    file(caller, filing).await
}

pub(crate) struct Filing {
    /// Left out, the name is made from the title.
    pub(crate) name: Option<String>,
    pub(crate) spec: IssueSpec,
    pub(crate) upload_ids: Vec<String>,
    pub(crate) budget_cents: Option<u32>,
}

/// The caller has the permission to create Issues.
pub(crate) async fn file(caller: &mut Caller, filing: Filing) -> ServiceResult<IssueResponse> {
    let Filing {
        name,
        mut spec,
        upload_ids,
        budget_cents,
    } = filing;
    check_references(caller, &spec)?;
    people::check_filing(caller, &spec).await?;
    let in_line = |reviewer: &String| {
        caller.oversees(reviewer) || caller.view.is_under(&caller.name, reviewer)
    };
    if !spec.assignee.iter().all(|agent| caller.oversees(agent))
        || !spec.reviewer.iter().all(in_line)
    {
        return Err(Denial::Forbidden(
            "you may file work for yourself and those below you, with a reviewer in your \
             line; for others, ask your manager",
        )
        .into());
    }
    for other in spec
        .parent
        .iter()
        .chain(spec.blocked_by.iter().flatten().take(64))
    {
        caller.issue(other).await?;
    }
    spec.parent = caller.parent_within_budgets(spec.parent).await?;
    let awaits_parent = |blocker: &String| {
        spec.parent
            .as_ref()
            .is_some_and(|parent| caller.view.issues.waits_for(blocker, parent, |_| &[]))
    };
    if spec.blocked_by.iter().flatten().any(awaits_parent) {
        return Err(ServiceError::unprocessable(
            "a part cannot wait for what it is part of",
        ));
    }

    let mut issue = named_after(&spec.title.clone(), Issue::new("", spec));
    if let Some(name) = name {
        issue.metadata.name = Some(name);
        issue.metadata.generate_name = None;
    }
    if let Some(run) = caller.run() {
        if caller.view.issues.filed() >= FILED {
            let message = format!(
                "agents have filed {FILED} issues, open or closed in the last day; finish \
                 some first"
            );
            return Err(ServiceError::too_many(message));
        }
        issue
            .labels_mut()
            .insert(FILED_BY_LABEL.into(), caller.name.clone());
        issue.annotations_mut().insert(
            work::HOPS_ANNOTATION.into(),
            caller.hops().await?.to_string(),
        );
        issue.annotations_mut().insert(
            ALLOWANCE_ANNOTATION.into(),
            run.provenance.allowance.as_str().into(),
        );
    }
    let issue = match budget_cents {
        Some(cents) => create_with_budget(caller, issue, cents, &upload_ids).await?,
        None => uploads::create_with(caller, issue, &upload_ids).await?,
    };
    let mut row = Default::default();
    work::follow(&mut row, &issue);
    caller
        .log(
            "issue",
            &row.name,
            "filed",
            json!({"title": row.spec.title}),
        )
        .await?;
    if row.spec.assignee_user.is_none() {
        strategy::ask_if_nobody_will(caller, &row.name).await;
    }
    row.seen.created_at = chrono::Utc::now();
    row.seen.updated_at = chrono::Utc::now();
    Ok(describe(caller, &row))
}

#[test]
fn an_execution_policy_names_at_most_one_reviewer() {
    let stage = json!({"participants": [{"agentId": "acme.cto"}]});
    assert_eq!(reviewer(&Value::Null).unwrap(), None);
    assert_eq!(
        reviewer(&json!({"stages": [stage]})).unwrap().as_deref(),
        Some("acme.cto")
    );
    assert!(reviewer(&json!({"stages": [stage, stage]})).is_err());
    assert!(reviewer(&json!({"stages": [{"participants": [{"userId": "ann"}]}]})).is_err());
}
