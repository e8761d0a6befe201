//! `cadre org`.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use cadre_crds::{Agent, AgentPhase};
use cadre_rules::budget::Amount;
use kube::{Api, ResourceExt, api::ListParams};
use reqwest::Method;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    connect::Target,
    output::{Format, explain, with_header},
    values::items,
};

/// Deeper levels are not indented further, so that a long chain prints in linear space.
const INDENTED_LEVELS: usize = 24;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    target: Target,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    name: String,
    role: Option<String>,
    reports_to: Option<String>,
    phase: Option<AgentPhase>,
    /// This says why the agent is paused or not ready.
    reason: Option<String>,
    /// This is the current month's spend, rounded up.
    spent_cents: Option<i64>,
    #[serde(skip)]
    branch: String,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let agents = Api::<Agent>::default_namespaced(self.target.cluster.client().await?)
            .list(&ListParams::default())
            .await?;
        let spend = match self.spend().await {
            Ok(spend) => Some(spend),
            Err(error) => {
                eprintln!("Spend is left out: {}", explain(&error));
                None
            }
        };
        let row = |(agent, branch): (&Agent, String)| {
            let name = agent.name_any();
            let status = agent.status.clone().unwrap_or_default();
            let trouble = status.common.conditions.into_iter().find(|condition| {
                matches!(
                    (&*condition.type_, &*condition.status),
                    ("Ready", "False") | ("Paused", "True")
                )
            });
            Row {
                reason: trouble.map(|condition| condition.reason),
                spent_cents: spend
                    .as_ref()
                    .map(|spend| spend.get(&name).copied().unwrap_or(0)),
                role: agent.spec.role.clone(),
                reports_to: agent.spec.reports_to.clone(),
                phase: status.phase,
                name,
                branch,
            }
        };
        let rows: Vec<_> = tree(&agents.items).into_iter().map(row).collect();
        let cells = |row: &Row| {
            let phase = json!(row.phase).as_str().unwrap_or("-").to_owned();
            vec![
                format!("{}{}", row.branch, row.name),
                row.role.clone().unwrap_or("-".into()),
                match &row.reason {
                    Some(reason) => format!("{phase} ({reason})"),
                    None => phase,
                },
                row.spent_cents.map_or("-".into(), |cents| {
                    format!("${}.{:02}", cents / 100, cents % 100)
                }),
            ]
        };
        let headings = ["AGENT", "ROLE", "PHASE", "THIS MONTH"];
        self.output
            .print(&rows, || with_header(&headings, rows.iter().map(cells)))
    }

    /// Returns the cents that each agent has spent, by the agent's name.
    async fn spend(&self) -> Result<HashMap<String, i64>> {
        let company = self.target.company().await?;
        let request = company.request(Method::GET, &["costs"]);
        let list: Value = company.json(request).await?;
        let mut spend = HashMap::new();
        for row in items(&list["data"]) {
            if let Some(agent) = row["key"].as_str()
                && let Some(nanos) = row["nanodollars"].as_i64()
            {
                spend.insert(agent.into(), Amount { nanos, tokens: 0 }.cents());
            }
        }
        Ok(spend)
    }
}

/// Lists each agent once, after its manager, with the lines that lead to it. Agents in a cycle come
/// last.
fn tree(agents: &[Agent]) -> Vec<(&Agent, String)> {
    let mut unplaced: BTreeMap<_, _> = agents
        .iter()
        .map(|agent| (agent.name_any(), agent))
        .collect();
    let mut reports: HashMap<Option<String>, Vec<&Agent>> = HashMap::new();
    for agent in unplaced.values() {
        let manager = agent
            .spec
            .reports_to
            .clone()
            .filter(|name| unplaced.contains_key(name));
        reports.entry(manager).or_default().push(agent);
    }
    let mut rows = Vec::new();
    let tops = reports.remove(&None).unwrap_or_default();
    for top in tops.into_iter().chain(agents) {
        let mut next = vec![(top, String::new(), String::new())];
        while let Some((agent, branch, stem)) = next.pop() {
            let Some((name, _)) = unplaced.remove_entry(&agent.name_any()) else {
                continue;
            };
            rows.push((agent, branch));
            let below = reports
                .get(&Some(name))
                .into_iter()
                .flatten()
                .filter(|report| unplaced.contains_key(&report.name_any()));
            for (from_last, report) in below.rev().enumerate() {
                let (connector, onward) = if from_last == 0 {
                    ("└─ ", "   ")
                } else {
                    ("├─ ", "│  ")
                };
                let onward = if stem.chars().count() < 3 * INDENTED_LEVELS {
                    onward
                } else {
                    ""
                };
                next.push((
                    report,
                    format!("{stem}{connector}"),
                    format!("{stem}{onward}"),
                ));
            }
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_agent_is_drawn_once_even_in_a_cycle() {
        let agents = [
            ("a", "b"),
            ("b", "a"),
            ("ceo", "gone"),
            ("cfo", "ceo"),
            ("clerk", "cfo"),
            ("cto", "ceo"),
        ]
        .map(|(name, manager)| {
            serde_json::from_value(
                json!({"metadata": {"name": name}, "spec": {"reportsTo": manager}}),
            )
            .unwrap()
        });
        let lines: Vec<_> = tree(&agents)
            .into_iter()
            .map(|(agent, branch)| branch + &agent.name_any())
            .collect();
        assert_eq!(
            lines,
            ["ceo", "├─ cfo", "│  └─ clerk", "└─ cto", "a", "└─ b"]
        );
    }
}
