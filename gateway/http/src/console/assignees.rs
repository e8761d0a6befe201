//! Shows who has an Issue, and lets a person choose someone else.

use cadre_rules::issues::Progress;
use maud::{Markup, html};

use super::{
    parts::{avatar, display_name},
    visit::Visit,
};

pub(super) fn assignee(visit: &Visit, progress: &Progress) -> Markup {
    html! {
        @if let Some(agent) = &progress.assignee {
            (visit.agent_link(agent))
        } @else if let Some(user) = &progress.assignee_user {
            @let name = visit.view.person_name(user);
            span.who title=(user) { (avatar(name, None)) (name) }
        } @else {
            span.muted { "Nobody" }
        }
    }
}

/// Returns the options of a field `assignee`. `chosen` is the name of an agent.
pub(super) fn options(visit: &Visit, chosen: Option<&str>) -> Markup {
    html! {
        optgroup label="Agents" {
            @for (name, agent) in &visit.view.agents {
                option value={ (visit.namespace) "." (name) } selected[chosen == Some(name)] {
                    (display_name(agent))
                }
            }
        }
        optgroup label="People" {
            option value="me" { "Me" }
            @for person in visit.view.people() {
                option value=(person.name) { (person.name) }
            }
        }
    }
}

/// The button that has `data-opens="assign"` opens this.
pub(super) fn dialog(visit: &Visit, issue: &str) -> Markup {
    html! {
        dialog #assign data-keep aria-label="Reassign the issue" {
            form.stack data-api=(visit.api("issues", issue, "")) data-method="PATCH" {
                h2 { "Reassign the issue" }
                label { "Assignee" select name="assignee" { (options(visit, None)) } }
                p.error role="alert" {}
                div.actions {
                    button type="button" data-closes { "Cancel" }
                    button.primary { "Hand it over" }
                }
            }
        }
    }
}
