//! Adds up the ledger for `cadre costs`, and rolls the cost of parts up to their Issue or its pull
//! request.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use cadre_crds::PullRequestState;
use cadre_store::{Days, Grouping, IssueLink, Tenant, Total};
use serde::Deserialize;

// No pull request's key has a space, so these cannot be mistaken for one.
const STILL_OPEN: &str = "still open";
const NEVER_MERGED: &str = "never merged";

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Breakdown {
    #[default]
    Agent,
    Model,
    Project,
    Day,
    Issue,
    PullRequest,
}

pub async fn totals(tenant: &Tenant, by: Breakdown, days: Days) -> cadre_store::Result<Vec<Total>> {
    let roll_up: fn(Vec<Total>, &Tree) -> Vec<Total> = match by {
        Breakdown::Agent => return tenant.totals(Grouping::Agent, days).await,
        Breakdown::Model => return tenant.totals(Grouping::Model, days).await,
        Breakdown::Project => return tenant.totals(Grouping::Project, days).await,
        Breakdown::Day => return tenant.totals(Grouping::Day, days).await,
        Breakdown::Issue => by_top_issue,
        Breakdown::PullRequest => by_pull_request,
    };
    let own = tenant.totals(Grouping::Issue, days).await?;
    let names: Vec<String> = own.iter().filter_map(|total| total.key.clone()).collect();
    let links = tenant.issues_and_ancestors(&names).await?;
    Ok(roll_up(own, &Tree::new(links)))
}

/// The key is an Issue's name.
struct Tree(HashMap<String, IssueLink>);

impl Tree {
    fn new(links: Vec<IssueLink>) -> Self {
        let by_name = links.into_iter().map(|link| (link.name.clone(), link));
        Self(by_name.collect())
    }

    /// Lists the Issue and those above it, nearest first. The length is bounded, because parents
    /// may form a cycle.
    fn lineage(&self, issue: &str) -> Vec<&IssueLink> {
        let upwards = std::iter::successors(self.0.get(issue), |link| {
            self.0.get(link.parent.as_deref()?)
        });
        upwards.take(self.0.len()).collect()
    }

    /// Returns the row of the nearest pull request at or above this Issue.
    fn pull_request_key(&self, issue: &str) -> Option<String> {
        let mut lineage = self.lineage(issue).into_iter();
        let nearest = lineage.find_map(|link| link.pull_request.as_ref())?;
        Some(match nearest.state {
            PullRequestState::Merged => format!("{}#{}", nearest.repository, nearest.number),
            PullRequestState::Open => STILL_OPEN.into(),
            _ => NEVER_MERGED.into(),
        })
    }
}

/// Each call counts once, so the rows add up to the company's spend.
fn by_top_issue(mut own: Vec<Total>, tree: &Tree) -> Vec<Total> {
    for total in &mut own {
        let top = total
            .key
            .as_deref()
            .and_then(|issue| tree.lineage(issue).pop());
        if let Some(top) = top {
            total.key = Some(top.name.clone());
        }
    }
    add_up(own)
}

/// The merged pull requests come first. Calls that belong to no pull request are left out.
fn by_pull_request(mut own: Vec<Total>, tree: &Tree) -> Vec<Total> {
    for total in &mut own {
        let issue = total.key.take();
        total.key = issue.and_then(|issue| tree.pull_request_key(&issue));
    }
    own.retain(|total| total.key.is_some());
    let mut rows = add_up(own);
    rows.sort_by_key(|row| matches!(row.key.as_deref(), Some(STILL_OPEN | NEVER_MERGED)));
    rows
}

/// Adds the totals that have the same key, and puts the most expensive first.
fn add_up(totals: Vec<Total>) -> Vec<Total> {
    let mut sums: BTreeMap<Option<String>, Total> = BTreeMap::new();
    for total in totals {
        let sum = sums.entry(total.key.clone()).or_default();
        sum.include(&total);
        sum.key = total.key;
    }
    let mut rows: Vec<Total> = sums.into_values().collect();
    rows.sort_by_key(|row| Reverse(row.counts.nanodollars));
    rows
}

#[cfg(test)]
mod tests {
    use cadre_rules::issues::PullRequest;
    use cadre_store::Counts;

    use super::*;

    fn link(name: &str, parent: Option<&str>, state: Option<PullRequestState>) -> IssueLink {
        IssueLink {
            name: name.into(),
            parent: parent.map(String::from),
            pull_request: state.map(|state| PullRequest {
                repository: "web".into(),
                number: 7,
                state,
                ..PullRequest::default()
            }),
        }
    }

    fn spent(issue: Option<&str>, nanodollars: i64) -> Total {
        Total {
            key: issue.map(String::from),
            counts: Counts {
                nanodollars: Some(nanodollars),
                ..Counts::default()
            },
            ..Total::default()
        }
    }

    fn shown(rows: &[Total]) -> Vec<(&str, i64)> {
        let mut shown = Vec::new();
        for row in rows {
            let key = row.key.as_deref().unwrap_or("-");
            shown.push((key, row.counts.nanodollars.unwrap()));
        }
        shown
    }

    fn launch() -> (Vec<Total>, Tree) {
        let tree = Tree::new(vec![
            link("launch", None, None),
            link("page", Some("launch"), Some(PullRequestState::Merged)),
            link("logo", Some("page"), None),
            link("blog", Some("launch"), Some(PullRequestState::Closed)),
            link("shop", Some("deleted"), Some(PullRequestState::Open)),
        ]);
        let own = vec![
            spent(Some("launch"), 1),
            spent(Some("page"), 2),
            spent(Some("logo"), 4),
            spent(Some("blog"), 8),
            spent(Some("shop"), 16),
            spent(None, 32),
        ];
        (own, tree)
    }

    #[test]
    fn parts_count_towards_their_top_issue() {
        let (own, tree) = launch();
        let rows = by_top_issue(own, &tree);
        assert_eq!(shown(&rows), [("-", 32), ("shop", 16), ("launch", 15)]);
    }

    #[test]
    fn parts_count_towards_the_nearest_pull_request() {
        let (own, tree) = launch();
        let rows = by_pull_request(own, &tree);
        assert_eq!(
            shown(&rows),
            [("web#7", 6), (STILL_OPEN, 16), (NEVER_MERGED, 8)]
        );
    }

    #[test]
    fn a_cycle_of_parents_loses_no_cost() {
        let tree = Tree::new(vec![link("a", Some("b"), None), link("b", Some("a"), None)]);
        let rows = by_top_issue(vec![spent(Some("a"), 1), spent(Some("b"), 2)], &tree);
        let sum: i64 = shown(&rows).iter().map(|(_, cost)| cost).sum();
        assert_eq!(sum, 3);
    }
}
