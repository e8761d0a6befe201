//! The message with which an agent is woken.

use cadre_crds::Approval;
use cadre_protocol::{Input, Wake};
use cadre_rules::CompanyView;
use cadre_store::{Booking, CADRE, Event, Handling, IssueRow, Tenant};
use kube::ResourceExt;
use serde_json::json;

use super::thread_of;
use crate::{
    Gateway,
    bus::AgentId,
    post::{Letter, board_session},
};

const COMMENTS: u16 = 8;
/// Even with each character escaped, a payload of such texts fits one environment variable.
const EXCERPT_CHARS: usize = 2000;

const AS_ASSIGNEE: &str = "This issue is yours. Before you end your turn, do one of these: finish it and set it to done, \
    with a comment; split it into parts for those below you with issue_create, and you are woken when they are closed; \
    ask the board; or set it to blocked, with the reason, which goes to your manager.";
const AS_REVIEWER: &str =
    "You review this issue. Set it to done if the work is good, or to todo, with a comment, to send it back.";
const AS_OTHER: &str =
    "You are not working on this issue now. Read what is new, and comment or change it if that helps.";
const ON_STRATEGY: &str = "Issues that agents file do not start until the board has approved a strategy. If you are the \
    CEO, write yours with issue_plan, and send it with request_approval of type approve_ceo_strategy.";

/// Each Issue is one conversation with each agent, so a later turn remembers the earlier ones.
pub(super) async fn for_issue(
    gateway: &Gateway,
    tenant: &Tenant,
    view: &CompanyView,
    agent: AgentId,
    row: &IssueRow,
) -> cadre_store::Result<()> {
    let IssueRow { name, spec, progress, .. } = row;
    let thread = tenant.events(thread_of(name), COMMENTS + 1).await?;
    let wake = for_programs(gateway, &agent.namespace, row, &thread);
    let thread = &thread[..thread.len().min(COMMENTS.into())];
    let parts = view.issues.children(name);
    let project = view.issues.project(name);
    let facts = json!({
        "issue": name, "title": spec.title, "description": spec.description, "status": progress.phase,
        "priority": spec.priority.unwrap_or_default(), "assignee": progress.assignee, "project": project,
        "goal": view.goal_of(name).map(|goal| &goal.title),
        "partOf": Vec::from_iter(view.issues.lineage(name).skip(1).take(10).map(|above| json!([above.name_any(), above.spec.title]))),
        "parts": &parts[..parts.len().min(100)],
        "latestComments": Vec::from_iter(thread.iter().rev().map(|said| json!({"by": said.actor, "as": said.actor_type, "text": said.details["body"]}))),
    });
    let role = match progress.phase {
        _ if progress.assignee.as_ref() != Some(&agent.name) => AS_OTHER,
        cadre_crds::IssuePhase::InReview => AS_REVIEWER,
        cadre_crds::IssuePhase::Todo | cadre_crds::IssuePhase::InProgress => AS_ASSIGNEE,
        _ => AS_OTHER,
    };
    let strategy = if view.holds_filed_issues() { ON_STRATEGY } else { "" };
    // As JSON, nobody's text can pass for the lines around it.
    let text = format!("You are woken for: {}.\n\n{facts:#}\n\n{role} {strategy}", progress.turn.reasons.join(", "));
    let booking = Booking { project: project.map(Into::into), issue: Some(name.clone()) };
    send(gateway, tenant, agent, &row.turn_key(), text, wake, booking).await.map(drop)
}

/// The part of a wake that tells of a decision.
pub(super) fn of_approval(approval: &Approval, outcome: &str) -> Wake {
    let id = |name: &str| format!("{}.{name}", approval.namespace().unwrap_or_default());
    Wake {
        reasons: vec![format!("approval_{outcome}")],
        approval_id: Some(id(&approval.name_any())),
        approval_status: Some(outcome.into()),
        linked_issue_ids: approval.spec.issues.iter().flatten().map(|issue| id(issue)).collect(),
        ..Wake::default()
    }
}

/// `thread` has the newest first.
fn for_programs(gateway: &Gateway, namespace: &str, row: &IssueRow, thread: &[Event]) -> Wake {
    let (reasons, spec) = (&row.progress.turn.reasons, &row.spec);
    let because = |part: &str| reasons.iter().any(|reason| reason.contains(part));
    let decision = thread.iter().filter(|_| because("approval_")).find_map(|said| {
        let approval = gateway.cluster.directory.approvals.get(namespace, said.details["approval"].as_str()?)?;
        Some(of_approval(&approval, said.details["outcome"].as_str()?))
    });
    let mut cut = thread.len() > COMMENTS.into();
    let mut excerpt = |text: Option<&str>| {
        cut |= text.is_some_and(|text| text.chars().count() > EXCERPT_CHARS);
        text.map(|text| format!("{text:.EXCERPT_CHARS$}"))
    };
    let issue = json!({"id": format!("{namespace}.{}", row.name), "identifier": row.name, "title": spec.title, "status": row.progress.phase,
        "priority": spec.priority.unwrap_or_default(), "description": excerpt(spec.description.as_deref())});
    let comments = Vec::from_iter(thread.iter().take(COMMENTS.into()).rev().map(|said| {
        let author = json!({"type": said.actor_type, "id": said.actor});
        json!({"id": said.id, "body": excerpt(said.details["body"].as_str()), "author": author, "createdAt": said.created_at})
    }));
    Wake {
        reasons: reasons.clone(),
        comment_id: thread.first().filter(|_| because("comment")).map(|said| said.id),
        payload: json!({"reason": reasons.first(), "issue": issue, "comments": comments, "fallbackFetchNeeded": cut}),
        ..decision.unwrap_or_default()
    }
}

/// Returns whether the message is stored. Sending one `key` twice stores one.
pub(super) async fn send(
    gateway: &Gateway,
    tenant: &Tenant,
    agent: AgentId,
    key: &str,
    text: String,
    wake: Wake,
    booking: Booking,
) -> cadre_store::Result<bool> {
    // No other session's key begins so.
    let (session_key, board) =
        (&format!("work:{}", booking.issue.as_deref().unwrap_or_default()), board_session(&agent.name));
    let handling = Handling { announce_to: booking.issue.is_none().then_some(&board), ..Handling::default() };
    let input = Input { text: text.trim_end().into(), wake: Some(wake), ..Input::default() };
    let letter = Letter { to: agent, session_key, sender: CADRE, once: Some(key), input, booking, handling };
    Ok(letter.post(gateway, tenant).await?.is_some())
}
