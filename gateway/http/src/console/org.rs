//! Shows the org chart.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use cadre_crds::{Agent, Approval};
use cadre_rules::budget::Scope;
use kube::ResourceExt;
use maud::{Markup, html};

use super::{
    approvals,
    parts::{
        agent_avatar, avatar, badge, display_name, dollars, empty, heading, icon, phase, position,
    },
    visit::{Page, Visit},
};

/// Browsers nest only so deep, so what lies below this starts a tree of its own.
const LEVELS: usize = 32;

struct Chart<'a> {
    visit: &'a Visit,
    unplaced: BTreeMap<String, Arc<Agent>>,
    reports: HashMap<String, Vec<String>>,
    hires: Vec<Arc<Approval>>,
    /// This is None for a person who may not see costs.
    spend: Option<HashMap<String, i64>>,
}

impl Chart<'_> {
    fn card(&self, agent: &Agent) -> Markup {
        let name = agent.name_any();
        let spent = self.spend.as_ref().map(|spend| {
            spend
                .get(&Scope::Agent(name.clone()).to_string())
                .copied()
                .unwrap_or(0)
        });
        html! {
            a.node href=(self.visit.link(&format!("agents/{name}"))) data-agent=(name) {
                (agent_avatar(agent))
                span.names {
                    strong.clip { (display_name(agent)) }
                    span.muted.clip { (position(agent)) }
                }
                span.row {
                    (badge(&phase(agent)))
                    @if let Some(spent) = spent {
                        span.figure.muted title="This month" { (dollars(spent)) }
                    }
                }
            }
        }
    }

    fn tree(&mut self, name: &str, level: usize) -> Markup {
        let Some(agent) = self.unplaced.remove(name) else {
            return html! {};
        };
        let reports = self
            .reports
            .get(name)
            .filter(|_| level < LEVELS)
            .cloned()
            .unwrap_or_default();
        let mut below = Vec::from_iter(
            reports
                .iter()
                .map(|report| self.tree(report, level + 1))
                .filter(|tree| !tree.0.is_empty()),
        );
        for (approval, hire) in self
            .hires
            .iter()
            .filter_map(|approval| Some((approval, approval.spec.hire.as_ref()?)))
        {
            if hire
                .reports_to
                .as_deref()
                .or(approval.spec.requested_by.as_deref())
                == Some(name)
            {
                below.push(html! {
                    li {
                        a.node.proposed
                            href=(self.visit.link(&format!("approvals#a-{}", approval.name_any())))
                        {
                            (avatar(&hire.name, None))
                            span.names {
                                strong.clip { (hire.name) }
                                span.muted.clip {
                                    (hire.title
                                        .as_deref()
                                        .or(hire.role.as_deref())
                                        .unwrap_or("Hire"))
                                }
                            }
                            span.row { (badge("pending")) }
                        }
                    }
                });
            }
        }
        html! {
            li {
                (self.card(&agent))
                @if !below.is_empty() { ul { @for tree in below { (tree) } } }
            }
        }
    }

    /// Returns the members of the cycle above this agent, from the first that its managers lead to.
    fn cycle_above(&self, name: &str) -> Vec<String> {
        let manager = |name: &String| self.unplaced.get(name)?.spec.reports_to.clone();
        let mut seen = BTreeSet::new();
        let member = std::iter::successors(Some(name.to_owned()), manager)
            .find(|name| !seen.insert(name.clone()));
        let mut cycle = Vec::from_iter(member.clone());
        cycle.extend(
            std::iter::successors(member.as_ref().and_then(manager), manager)
                .take_while(|name| Some(name) != member.as_ref()),
        );
        cycle
    }
}

pub(super) async fn show(visit: Visit) -> Page {
    let tenant = visit.open("agents").await?.tenant;
    let agents = visit.agents();
    let mut chart = Chart {
        visit: &visit,
        unplaced: agents
            .iter()
            .map(|agent| (agent.name_any(), agent.clone()))
            .collect(),
        reports: HashMap::new(),
        hires: if visit.may("list", "approvals").await {
            approvals::pending(&visit)
        } else {
            Vec::new()
        },
        spend: if visit.may("list", "budgets").await {
            Some(tenant.spent_this_month().await?.into_iter().collect())
        } else {
            None
        },
    };
    for (agent, manager) in agents
        .iter()
        .filter_map(|agent| Some((agent, agent.spec.reports_to.clone()?)))
    {
        chart
            .reports
            .entry(manager)
            .or_default()
            .push(agent.name_any());
    }
    let is_alone = |agent: &&Arc<Agent>| {
        agent.spec.role.is_none()
            && agent.spec.reports_to.is_none()
            && !chart.reports.contains_key(&agent.name_any())
    };
    let (alone, staff): (Vec<_>, Vec<_>) = agents.iter().partition(is_alone);
    let alone = Vec::from_iter(
        alone
            .iter()
            .filter_map(|agent| chart.unplaced.remove(&agent.name_any())),
    );
    let mut trees = Vec::new();
    let mut cycles = Vec::new();
    let is_top = |chart: &Chart, agent: &Agent| {
        agent
            .spec
            .reports_to
            .as_ref()
            .is_none_or(|manager| !chart.unplaced.contains_key(manager))
    };
    while let Some(first) = chart.unplaced.keys().next().cloned() {
        let tops = Vec::from_iter(staff.iter().filter(|agent| {
            chart.unplaced.contains_key(&agent.name_any()) && is_top(&chart, agent)
        }));
        for top in &tops {
            trees.push((top.spec.reports_to.clone(), chart.tree(&top.name_any(), 0)));
        }
        if tops.is_empty() {
            let cycle = chart.cycle_above(&first);
            cycles.push((
                Vec::from_iter(cycle.iter().filter_map(|name| chart.unplaced.remove(name))),
                cycle,
            ));
        }
    }
    trees.sort_by_key(|(manager, _)| manager.is_some());
    let content = html! {
        (heading("Org chart", "Who reports to whom, and what each has spent this month.", html! {}))
        @for (members, names) in &cycles {
            section.card.cycle {
                p.notice {
                    (icon("alert"))
                    span {
                        strong { "A cycle: " }
                        (names.join(" → ")) " → " (names[0])
                        ". None of them takes work until one has another reportsTo."
                    }
                }
                div.nodes { @for member in members { (chart.card(member)) } }
            }
        }
        @for (manager, tree) in &trees {
            section.card.chart tabindex="0" aria-label="Tree" {
                @if let Some(manager) = manager {
                    p.muted {
                        "Under " (manager)
                        @if !visit.view.agents.contains_key(manager) { ", who does not exist" }
                    }
                }
                ul.tree { (tree) }
            }
        }
        @if !alone.is_empty() {
            section.card {
                h2 { "Standalone assistants" }
                div.nodes { @for agent in &alone { (chart.card(agent)) } }
            }
        }
        @if agents.is_empty() {
            section.card {
                (empty(
                    "org",
                    "No agents yet",
                    html! { "Start with " code { "cadre agents add ceo --role ceo" } "." },
                ))
            }
        }
    };
    visit.page("org", "Org chart", content).await
}
