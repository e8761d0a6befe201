//! Reads what an Issue's turn needs to know of the other Issues.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use cadre_crds::IssuePhase;
use cadre_rules::{
    CompanyView,
    allowance::Allowance,
    issues::{IssueContext, is_closed},
};
use cadre_store::{Held, IssueRow, Stopped, Tenant};

use crate::work::turn_end;

/// A snapshot is taken once a round, before any turn is given out.
pub(super) struct Snapshot {
    pub(super) phases: HashMap<String, IssuePhase>,
    /// These Issues are closed, and their last runs have ended.
    finished: HashSet<String>,
    pub(super) used_up: HashSet<Allowance>,
    /// A sub-agent is at work for each of these Issues.
    awaiting_reports: HashSet<String>,
    /// The agents that asked for these actions do not have their outcomes yet.
    untold_actions: Vec<Held>,
}

impl Snapshot {
    /// The round gives out turns on `rows`. They wait for one another, and for those in `awaited`.
    pub(super) async fn read(
        tenant: &Tenant,
        view: &CompanyView,
        rows: &[IssueRow],
        awaited: &[IssueRow],
    ) -> cadre_store::Result<Self> {
        let mut phases = HashMap::new();
        let mut finished = HashSet::new();
        for row in rows.iter().chain(awaited).filter(|row| row.listed) {
            phases.insert(row.name.clone(), row.progress.phase);
            // A part counts as open until its run has ended, so that its parent is woken with its
            // last words.
            if is_closed(row.progress.phase) && !turn_end::is_awaited(row) {
                finished.insert(row.name.clone());
            }
        }
        let used_up = used_up(tenant, view, rows).await?;
        let names = Vec::from_iter(rows.iter().map(|row| row.name.clone()));
        let awaiting_reports = tenant.issues_awaiting_reports(&names).await?;
        Ok(Self {
            phases,
            finished,
            used_up,
            awaiting_reports: HashSet::from_iter(awaiting_reports),
            untold_actions: tenant.untold_actions_of_issues().await?,
        })
    }

    pub(super) fn actions_of(&self, row: &IssueRow) -> impl Iterator<Item = &Held> {
        let all = self.untold_actions.iter();
        all.filter(|held| held.issue.as_ref() == Some(&row.name))
    }

    pub(super) fn context_of(&self, view: &CompanyView, row: &IssueRow) -> IssueContext {
        let timer = heartbeat_of(view, row);
        let children = view.issues.children(&row.name);
        let phase_of = |name: &str| self.phases.get(name).copied();
        IssueContext {
            hindrance: view.hindrance_for(&row.name, row.progress.assignee.as_deref(), phase_of),
            open_children: children.iter().any(|child| !self.finished.contains(child)),
            awaits_approval: view.issues.awaits_approval(&row.name),
            awaits_report: self.awaiting_reports.contains(&row.name)
                || self.actions_of(row).next().is_some(),
            timer_due: timer.is_some_and(|every| row.seen.quiet_seconds >= every.as_secs_f64()),
        }
    }
}

/// Returns how long the Issue may be quiet until its assignee is woken, if that has a heartbeat.
pub(super) fn heartbeat_of(view: &CompanyView, row: &IssueRow) -> Option<Duration> {
    if is_closed(row.progress.phase) {
        return None;
    }
    let assignee = view.agents.get(row.progress.assignee.as_ref()?)?;
    view.heartbeat_of(assignee)
}

/// Returns the allowances of these Issues that have stopped their work, and have not been raised
/// since.
async fn used_up(
    tenant: &Tenant,
    view: &CompanyView,
    rows: &[IssueRow],
) -> cadre_store::Result<HashSet<Allowance>> {
    let open = rows
        .iter()
        .filter(|row| row.listed && !is_closed(row.progress.phase));
    let allowances = Vec::from_iter(open.map(IssueRow::allowance).collect::<HashSet<_>>());
    if allowances.is_empty() {
        return Ok(HashSet::new());
    }
    let stopped = tenant.stopped_allowances(&allowances).await?;
    let still_stopped = |stopped: Stopped| {
        Allowance::parse(&stopped.name).filter(|name| stopped.limit >= view.max_calls(name))
    };
    Ok(stopped.into_iter().filter_map(still_stopped).collect())
}
