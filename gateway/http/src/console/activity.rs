//! Shows the company's log of who did what.

use cadre_services::runs;
use cadre_store::LogEntry;
use maud::{Markup, html};

use super::{
    parts::{ago, avatar, empty, heading},
    visit::{Page, Visit},
};

/// Words an action, such as `issue.comment_added` as `commented on`.
fn describe_action(event: &LogEntry) -> String {
    match event
        .action
        .split_once('.')
        .map_or(&*event.action, |(_, verb)| verb)
    {
        "comment_added" => "commented on".into(),
        "question_asked" => "asked the board about".into(),
        "document_updated" => "wrote a document for".into(),
        "created" if event.entity_type == "issue" => "filed".into(),
        verb => verb.replace('_', " "),
    }
}

pub(super) fn list(visit: &Visit, events: &[LogEntry]) -> Markup {
    html! {
        ul.list {
            @for event in events {
                li {
                    p {
                        @match &*event.actor_type {
                            "agent" => (visit.agent_link(&event.actor)),
                            "user" => span.who { (avatar(&event.actor, None)) (event.actor) },
                            _ => span.who { (avatar("Cadre", None)) "Cadre" },
                        }
                        " "
                        span.muted { (describe_action(event)) }
                        " "
                        @if event.entity_type == "issue" {
                            (visit.issue_link(&event.entity))
                        } @else {
                            (event.entity_type) " " (event.entity)
                        }
                        @if let Some(status) = event.details["status"].as_str() {
                            span.muted { " → " (status.replace('_', " ")) }
                        }
                    }
                    span.muted { (ago(event.created_at)) }
                }
            }
        }
        @if events.is_empty() {
            (empty(
                "clock",
                "Nothing has happened yet",
                html! { "Work on Issues, decisions and pairings are logged here." },
            ))
        }
    }
}

pub(super) async fn show(visit: Visit) -> Page {
    let events = runs::newest_entries(&visit.open("issues").await?).await?;
    visit
        .page(
            "activity",
            "Activity",
            html! {
                (heading("Activity", "The newest 200 entries of the company's log.", html! {}))
                section.card.narrow { (list(&visit, &events)) }
            },
        )
        .await
}
