//! Shows the list of companies, and each company's first page.

use axum::response::{IntoResponse, Redirect};
use cadre_core::auth::Right;
use cadre_crds::{AgentPhase, IssuePhase};
use cadre_rules::{
    conditions::troubles,
    failures,
    issues::{halts, is_closed, published_phase},
};
use cadre_store::About;
use futures::{StreamExt, stream};
use kube::ResourceExt;
use maud::{Markup, html};

use super::{
    activity, approvals, frame, markdown,
    parts::{self, badge, by_name, dollars, empty, heading, icon},
    visit::{Page, Visit},
};

/// The first page lists this many of each thing.
const FEW: usize = 8;

pub(super) async fn companies(visit: Visit) -> Page {
    let cluster = &visit.core.cluster;
    let authenticator = &visit.core.authenticator;
    let user = &visit.user;
    let mut all = Vec::from_iter(
        cluster
            .directory
            .agents
            .namespaces()
            .into_iter()
            .chain(cluster.directory.companies.namespaces()),
    );
    all.sort();
    all.dedup();
    // The namespace here is empty, which means all namespaces.
    if !visit.may("list", "agents").await {
        let check = async |name: String| {
            authenticator
                .require(user, Right("list", "agents"), &name, None)
                .await
                .ok()
                .map(|()| name)
        };
        all = stream::iter(all)
            .map(check)
            .buffered(16)
            .filter_map(std::future::ready)
            .collect()
            .await;
    }
    if let ([only], None) = (&all[..], visit.query_field("all")) {
        return Ok(Redirect::to(&format!("/console/{only}")).into_response());
    }
    Ok(frame::bare(
        "Companies",
        "console.js",
        html! {
            main.gate data-csrf=(visit.csrf) {
                p.brand { (icon("cadre")) "Cadre" }
                h1 { "Companies" }
                ul.list {
                    @for namespace in &all {
                        @let view = cluster.view(namespace);
                        li {
                            a href={ "/console/" (namespace) } {
                                (view.company
                                    .as_ref()
                                    .and_then(|company| company.spec.display_name.as_ref())
                                    .unwrap_or(namespace))
                            }
                            span.muted { "Agents: " (view.agents.len()) }
                        }
                    }
                }
                @if all.is_empty() {
                    (empty(
                        "org",
                        "No company yet",
                        html! {
                            "A namespace is a company once it has an Agent that you may list. Try "
                            code { "cadre agents add" }
                            "."
                        },
                    ))
                }
                button #logout type="button" { "Sign out" }
            }
        },
    ))
}

/// Lists what waits for a person.
async fn waiting_items(visit: &Visit) -> Vec<Markup> {
    let directory = &visit.core.cluster.directory;
    let mut items = Vec::new();
    let mut add = |state: &str, path: String, title: String, about: &str| {
        items.push(html! {
            li {
                div { a href=(visit.link(&path)) { (title) } p.muted.clip { (about) } }
                (badge(state))
            }
        });
    };
    if visit.may("list", "approvals").await {
        for approval in approvals::pending(visit) {
            add(
                "pending",
                format!("approvals#a-{}", approval.name_any()),
                approvals::title(&approval),
                &markdown::words(approval.spec.rationale.as_deref().unwrap_or_default()),
            );
        }
    }
    if visit.may("list", "issues").await {
        for issue in by_name(directory.issues.within(&visit.namespace)) {
            if let Some(halt) = issue
                .status
                .as_ref()
                .and_then(|status| status.runtime.as_ref()?.halt.as_deref())
            {
                let (state, about) = match halt {
                    halts::QUESTION => ("question", "Its agent has a question for you.".into()),
                    halts::REVIEW => ("in_review", "Its result waits for your review.".into()),
                    code if halts::is_failure(code) => (
                        "failed",
                        format!("Its run failed with {code}: {}.", failures::advice(code)),
                    ),
                    _ => ("blocked", "It goes on once you comment.".into()),
                };
                add(
                    state,
                    format!("issues/{}", issue.name_any()),
                    issue.spec.title.clone(),
                    &about,
                );
            }
        }
    }
    for agent in visit.agents() {
        if let Some(trouble) = agent
            .status
            .iter()
            .flat_map(|status| troubles(&status.common))
            .find(|trouble| !["Manual", "NoBudget"].contains(&&*trouble.reason))
        {
            add(
                if trouble.type_ == "Paused" {
                    "paused"
                } else {
                    "error"
                },
                format!("agents/{}", agent.name_any()),
                parts::display_name(&agent).into(),
                &trouble.message,
            );
        }
    }
    if visit.may("list", "channels").await {
        for channel in by_name(directory.channels.within(&visit.namespace)) {
            if let Some(trouble) = channel.status.iter().flat_map(troubles).next() {
                add(
                    "warning",
                    "channels".into(),
                    format!("Channel {}", channel.name_any()),
                    &trouble.message,
                );
            }
        }
    }
    items
}

pub(super) async fn show(visit: Visit) -> Page {
    let tenant = visit.open("agents").await?.tenant;
    let agents = visit.agents();
    let directory = &visit.core.cluster.directory;
    let (sees_issues, sees_money, sees_approvals) = tokio::join!(
        visit.may("list", "issues"),
        visit.may("list", "budgets"),
        visit.may("list", "approvals")
    );
    let at_work = agents
        .iter()
        .filter(|agent| {
            agent.status.as_ref().and_then(|status| status.phase) == Some(AgentPhase::Running)
        })
        .count();
    let phases = Vec::from_iter(
        directory
            .issues
            .within(&visit.namespace)
            .iter()
            .map(|issue| published_phase(issue).unwrap_or(IssuePhase::Todo)),
    );
    let done = phases
        .iter()
        .filter(|phase| **phase == IssuePhase::Done)
        .count();
    let spent = tenant
        .spent_this_month()
        .await?
        .get("company")
        .copied()
        .unwrap_or(0);
    let events = tenant.events(About::default(), FEW as u16).await?;
    let items = waiting_items(&visit).await;
    let budgets = by_name(directory.budgets.within(&visit.namespace));
    let tiles = [
        (
            true,
            "org",
            "Agents",
            agents.len().to_string(),
            format!("{at_work} at work now"),
        ),
        (
            sees_issues,
            "issues",
            "Open issues",
            phases
                .iter()
                .filter(|phase| !is_closed(**phase))
                .count()
                .to_string(),
            format!("{done} done"),
        ),
        (
            sees_approvals,
            "approvals",
            "Approvals",
            approvals::pending(&visit).len().to_string(),
            "waiting for a decision".into(),
        ),
        (
            sees_money,
            "costs",
            "Spent",
            dollars(spent),
            "this month".into(),
        ),
    ];
    let goal = visit
        .view
        .goals()
        .next()
        .filter(|_| sees_issues)
        .map_or("Your company at a glance.", |goal| &goal.title);
    let content = html! {
        (heading(visit.company_name(), goal, html! {}))
        div.tiles {
            @for (_, path, name, figure, about) in tiles.iter().filter(|(shown, ..)| *shown) {
                a.card.tile href=(visit.link(path)) {
                    span.muted { (name) }
                    strong { (figure) }
                    span.muted { (about) }
                }
            }
        }
        div.columns {
            div.stack {
                section.card {
                    h2 { "Needs you" }
                    ul.list { @for item in items.iter().take(2 * FEW) { (item) } }
                    @if items.len() > 2 * FEW {
                        p.muted { "And " (items.len() - 2 * FEW) " more." }
                    }
                    @if items.is_empty() {
                        (empty(
                            "check",
                            "Nothing waits for you",
                            html! { "Approvals, questions and faults show up here." },
                        ))
                    }
                }
                @if sees_issues {
                    section.card { h2 { "Lately" } (activity::list(&visit, &events)) }
                }
            }
            div.stack {
                section.card {
                    h2 { "Agents" }
                    ul.list {
                        @for agent in agents.iter().take(FEW) {
                            li {
                                (visit.agent_link(&agent.name_any())) (badge(&parts::phase(agent)))
                            }
                        }
                    }
                    @if agents.is_empty() {
                        (empty(
                            "org",
                            "No agents yet",
                            html! { "Add one with " code { "cadre agents add" } "." },
                        ))
                    }
                }
                @if sees_money {
                    section.card {
                        h2 { "Budgets" }
                        (super::costs::budgets(&budgets[..budgets.len().min(FEW)]))
                    }
                }
            }
        }
    };
    visit.page("", "Overview", content).await
}
