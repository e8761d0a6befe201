//! The message with which an agent is woken.

use cadre_protocol::Input;
use cadre_rules::CompanyView;
use cadre_store::{Accepted, Booking, CADRE, Continuation, Incoming, IssueRow, Tenant};
use kube::ResourceExt;
use serde_json::json;
use uuid::Uuid;

use super::{COMMENT, QUESTION};
use crate::{
    Gateway,
    bus::{AgentId, News},
};

const COMMENTS: u16 = 8;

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
    let thread = tenant.events(Some((name, &[COMMENT, QUESTION])), COMMENTS).await?;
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
    send(gateway, tenant, agent, &row.turn_key(), text, booking).await.map(drop)
}

/// Returns whether the message is stored. Sending one `key` twice stores one.
pub(super) async fn send(
    gateway: &Gateway,
    tenant: &Tenant,
    agent: AgentId,
    key: &str,
    text: String,
    booking: Booking,
) -> cadre_store::Result<bool> {
    let message = Incoming {
        id: Uuid::now_v7(),
        agent: &agent.name,
        // No other session's key begins so.
        session_key: &format!("work:{}", booking.issue.as_deref().unwrap_or_default()),
        continuation: Some(Continuation { reset: false, stale_before: None, model: None }),
        sender: CADRE,
        dedupe_key: Some(key),
        streamed: false,
        input: &Input { text: text.trim_end().into(), ..Input::default() },
        booking: &booking,
    };
    let accepted = tenant.accept(&message).await?;
    if accepted == Accepted::Stored {
        gateway.metrics.messages.inc();
        gateway.bus.publish(News::Work(agent));
    }
    Ok(accepted != Accepted::QueueFull)
}
