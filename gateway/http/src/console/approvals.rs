//! Shows Approvals, each with all that is being asked for.

use std::sync::Arc;

use cadre_crds::{Approval, ApprovalPhase};
use cadre_rules::{
    approvals::{phase, version},
    budget::NANOS_A_CENT,
};
use kube::ResourceExt;
use maud::{Markup, html};
use serde_json::{Value, json};

use super::{
    markdown,
    parts::{ago, badge, dollars, empty, heading, humanize, notices, word},
    visit::{Page, Visit},
};

const DECIDED: usize = 30;

/// Returns the company's Approvals, newest first.
fn all(visit: &Visit) -> Vec<Arc<Approval>> {
    let mut all = visit
        .core
        .cluster
        .directory
        .approvals
        .within(&visit.namespace);
    all.sort_by_cached_key(|approval| {
        (
            std::cmp::Reverse(approval.creation_timestamp()),
            approval.name_any(),
        )
    });
    all
}

pub(super) fn pending(visit: &Visit) -> Vec<Arc<Approval>> {
    all(visit)
        .into_iter()
        .filter(|approval| phase(approval) == ApprovalPhase::Pending)
        .collect()
}

pub(super) fn title(approval: &Approval) -> String {
    if let Some(merge) = &approval.spec.merge {
        return format!(
            "Merge pull request {} of {}",
            merge.number, merge.repository
        );
    }
    match (&approval.spec.hire, &approval.spec.override_) {
        (Some(hire), _) => format!(
            "Hire {}{}",
            hire.name,
            hire.title
                .as_ref()
                .or(hire.role.as_ref())
                .map(|job| format!(" as {job}"))
                .unwrap_or_default()
        ),
        (_, Some(extra)) => {
            format!(
                "Add {} to Budget {}",
                dollars(extra.extra_cents.saturating_mul(NANOS_A_CENT)),
                extra.budget
            )
        }
        _ => format!(
            "{}: {}",
            humanize(word(approval.spec.type_).trim_start_matches("request_")),
            approval.name_any()
        ),
    }
}

/// Shows every field as it is written, since Markdown could hide some of what is being approved.
fn proposal(approval: &Approval) -> Markup {
    let fields = [
        json!(approval.spec.hire),
        json!(approval.spec.override_),
        json!(approval.spec.merge),
    ];
    html! {
        @for fields in fields.iter().filter_map(Value::as_object) {
            dl.proposal {
                @for (name, value) in fields {
                    dt { (name) }
                    dd.verbatim {
                        @match value.as_str() { Some(text) => (text), None => (value) }
                        @if let Some(cents) = value.as_i64().filter(|_| name.ends_with("Cents")) {
                            " "
                            span.muted { "(" (dollars(cents.saturating_mul(NANOS_A_CENT))) ")" }
                        }
                    }
                }
            }
        }
    }
}

fn card(visit: &Visit, approval: &Approval, may_decide: bool, sees_issues: bool) -> Markup {
    let name = approval.name_any();
    let spec = &approval.spec;
    let status = approval.status.clone().unwrap_or_default();
    let revision = spec.revision.unwrap_or(1);
    let state = phase(approval);
    let created = approval
        .creation_timestamp()
        .and_then(|time| chrono::DateTime::from_timestamp(time.0.as_second(), 0));
    html! {
        article.card.stack id={ "a-" (name) } {
            div.row { h2 { (title(approval)) } (badge(&word(state))) }
            p.muted {
                @match &spec.requested_by {
                    Some(agent) => (visit.agent_link(agent)),
                    None => "The board",
                }
                " asked "
                @if let Some(created) = created { (ago(created)) }
                @if revision > 1 { " · revision " (revision) }
            }
            @if let Some(text) = &spec.rationale { (markdown::render(text)) }
            (proposal(approval))
            @for issue in spec.issues.iter().flatten() {
                p {
                    span.muted { "Waiting for it: " }
                    @if sees_issues { (visit.issue_link(issue)) } @else { (issue) }
                }
            }
            div { (notices(&status.common)) }
            @if let Some(by) =
                spec.decided_by.as_ref().filter(|_| state != ApprovalPhase::Pending)
            {
                p.muted role="status" {
                    (humanize(&word(state))) " by " (by)
                    @if let Some(note) = &spec.decision_note { ": " (note) }
                }
            }
            @if state == ApprovalPhase::Pending && may_decide {
                // A new version gets a new form, so that a decision is on what was read.
                form.decision id={ "decide-" (name) "-" (version(approval)) } data-keep {
                    input type="hidden" name="seenVersion" value=(version(approval));
                    input type="hidden" name="decidedRevision" value=(revision) data-json;
                    textarea
                        name="decisionNote"
                        rows="1"
                        placeholder="A note for the requester"
                        aria-label="Note"
                    {}
                    div.actions {
                        button.danger data-api=(visit.api("approvals", &name, "/reject")) {
                            "Reject"
                        }
                        button data-api=(visit.api("approvals", &name, "/request-revision")) {
                            "Request revision"
                        }
                        button.primary data-api=(visit.api("approvals", &name, "/approve")) {
                            "Approve"
                        }
                    }
                    p.error role="alert" {}
                }
            } @else if state == ApprovalPhase::Pending {
                p.muted { "Only the board may decide this." }
            }
        }
    }
}

pub(super) async fn show(visit: Visit) -> Page {
    visit.open("approvals").await?;
    let (approves, patches, sees_issues) = tokio::join!(
        visit.may("approve", "approvals"),
        visit.may("patch", "approvals"),
        visit.may("list", "issues")
    );
    let (open, decided): (Vec<_>, Vec<_>) = all(&visit)
        .into_iter()
        .partition(|approval| phase(approval) == ApprovalPhase::Pending);
    let content = html! {
        (heading(
            "Approvals",
            "Hires, strategy and money, which only the board may grant.",
            html! {},
        ))
        div.stack.narrow {
            div.stack #open data-stable {
                @for approval in &open {
                    (card(&visit, approval, approves && patches, sees_issues))
                }
            }
            @if open.is_empty() {
                section.card {
                    (empty(
                        "check",
                        "Nothing awaits a decision",
                        html! {
                            "When an agent asks for a hire or for more money, it shows up here."
                        },
                    ))
                }
            }
            @if !decided.is_empty() { h2 #decided { "Decided" } }
            @for approval in decided.iter().take(DECIDED) {
                (card(&visit, approval, false, sees_issues))
            }
        }
    };
    visit.page("approvals", "Approvals", content).await
}
