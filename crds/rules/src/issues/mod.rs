//! Issues: how they hang together, who may do what to one, and when it wakes whom.

pub mod halts;
mod moves;
mod progress;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use cadre_crds::{Approval, ApprovalPhase, ApprovalType, FILED_BY_LABEL, Goal, Issue, IssuePhase};
use kube::ResourceExt;
pub use moves::{Actor, Denial, IssueEdit, mentions};
use petgraph::{algo::kosaraju_scc, graphmap::DiGraphMap};
pub use progress::{
    HOPS, Halt, IDLE_RUNS, IssueContext, Progress, Turn, TurnEnd, is_closed, reasons,
};

use crate::{CompanyView, Unavailable, approvals};

/// Why an Issue cannot be worked on. The variant's name is the condition's reason.
#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
pub enum Hindrance {
    #[error(
        "it and {0} wait for each other through parent and blockedBy; remove one of those links"
    )]
    Cycle(String),
    #[error("the Company has no project {0}; add it to its projects, or change the project")]
    ProjectNotFound(String),
    #[error(
        "it waits for Issue {0} to be done; if that is cancelled or gone, take it out of blockedBy"
    )]
    BlockedBy(String),
    #[error(
        "an agent filed it, and no strategy is approved; approve an approve_ceo_strategy Approval, or set the Company's requireStrategyApproval to false"
    )]
    StrategyNotApproved,
    #[error("it has no assignee; set spec.assignee")]
    Unassigned,
    #[error("agent {0} does not exist or is terminated; create it, or reassign the Issue")]
    AgentNotFound(String),
    #[error("{0}")]
    AssigneePaused(String),
}

/// How many Issues that agents filed a company may have as resources, open or lately closed.
pub const FILED: usize = 500;

pub fn filed_by(issue: &impl ResourceExt) -> Option<&str> {
    issue.labels().get(FILED_BY_LABEL).map(String::as_str)
}

pub fn published_phase(issue: &Issue) -> Option<IssuePhase> {
    Some(issue.status.as_ref()?.runtime.as_ref()?.phase)
}

/// A namespace's Issues, and the Approvals that bear on them.
pub struct Issues {
    pub all: BTreeMap<String, Arc<Issue>>,
    children: HashMap<String, Vec<String>>,
    /// Each member of a cycle, with another.
    cycles: HashMap<String, String>,
    awaiting_approval: HashSet<String>,
    strategy_approved: bool,
}

impl Issues {
    pub(crate) fn new(issues: Vec<Arc<Issue>>, approvals: &[Arc<Approval>]) -> Self {
        let all: BTreeMap<_, _> = issues
            .into_iter()
            .map(|issue| (issue.name_any(), issue))
            .collect();
        let mut waits_for = DiGraphMap::<&str, ()>::new();
        let mut children = HashMap::<_, Vec<_>>::new();
        for (name, issue) in &all {
            waits_for.extend(
                issue
                    .spec
                    .blocked_by
                    .iter()
                    .flatten()
                    .map(|blocker| (name.as_str(), blocker.as_str())),
            );
            if let Some(parent) = &issue.spec.parent {
                waits_for.add_edge(parent, name, ());
                children
                    .entry(parent.clone())
                    .or_default()
                    .push(name.clone());
            }
        }
        let mut cycles = HashMap::new();
        for mut ring in kosaraju_scc(&waits_for)
            .into_iter()
            .filter(|ring| ring.len() > 1 || waits_for.contains_edge(ring[0], ring[0]))
        {
            ring.sort_unstable();
            cycles.extend(
                ring.iter()
                    .zip(ring.iter().cycle().skip(1))
                    .map(|(one, next)| ((*one).into(), (*next).into())),
            );
        }
        let undecided = approvals
            .iter()
            .filter(|approval| match approvals::phase(approval) {
                ApprovalPhase::Approved => approvals::mark(&***approval).is_none(),
                phase => phase == ApprovalPhase::Pending,
            });
        let is_strategy = |approval: &Arc<Approval>| {
            approval.spec.type_ == ApprovalType::ApproveCeoStrategy
                && approvals::phase(approval) == ApprovalPhase::Approved
        };
        Self {
            awaiting_approval: undecided
                .flat_map(|approval| approval.spec.issues.iter().flatten().cloned())
                .collect(),
            strategy_approved: approvals.iter().any(is_strategy),
            all,
            children,
            cycles,
        }
    }

    /// How many were filed by agents.
    pub fn filed(&self) -> usize {
        self.all
            .values()
            .filter(|issue| filed_by(&***issue).is_some())
            .count()
    }

    pub fn children(&self, name: &str) -> &[String] {
        self.children.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn cycle(&self, name: &str) -> Option<Hindrance> {
        self.cycles.get(name).cloned().map(Hindrance::Cycle)
    }

    /// Whether `from` is `to`, or waits for it through parts, blockers and those that `besides` adds.
    pub fn waits_for<'a>(
        &'a self,
        from: &'a str,
        to: &str,
        besides: impl Fn(&str) -> &'a [String],
    ) -> bool {
        let mut seen = HashSet::from([from]);
        let mut next = vec![from];
        while let Some(name) = next.pop() {
            let blockers = self
                .all
                .get(name)
                .and_then(|issue| issue.spec.blocked_by.as_deref())
                .unwrap_or_default();
            let awaited = [blockers, self.children(name), besides(name)]
                .into_iter()
                .flatten()
                .map(String::as_str);
            next.extend(awaited.filter(|other| seen.insert(other)));
        }
        seen.contains(to)
    }

    pub fn awaits_approval(&self, name: &str) -> bool {
        self.awaiting_approval.contains(name)
    }

    /// The Issue, then its parent, and so on up.
    pub fn lineage<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Arc<Issue>> {
        let parent = |issue: &&Arc<Issue>| {
            self.all.get(
                issue
                    .spec
                    .parent
                    .as_ref()
                    .filter(|_| !self.cycles.contains_key(&issue.name_any()))?,
            )
        };
        std::iter::successors(self.all.get(name), parent)
    }

    pub fn project(&self, name: &str) -> Option<&str> {
        self.lineage(name)
            .find_map(|issue| issue.spec.project.as_deref())
    }
}

impl CompanyView {
    pub fn goals(&self) -> impl Iterator<Item = &Goal> {
        self.company
            .iter()
            .flat_map(|company| company.spec.goals.iter().flatten())
    }

    pub fn goal_of(&self, issue: &str) -> Option<&Goal> {
        let projects = || {
            self.company
                .iter()
                .flat_map(|company| company.spec.projects.iter().flatten())
        };
        let name = self.issues.lineage(issue).find_map(|issue| {
            let project =
                projects().find(|project| issue.spec.project.as_ref() == Some(&project.name));
            issue
                .spec
                .goal
                .as_ref()
                .or(project.and_then(|project| project.goal.as_ref()))
        })?;
        self.goals().find(|goal| goal.name == *name)
    }

    /// Whether the Issues that agents file wait for a strategy to be approved.
    pub fn holds_filed_issues(&self) -> bool {
        let waived = self
            .company
            .as_ref()
            .is_some_and(|company| company.spec.require_strategy_approval == Some(false));
        !waived && !self.issues.strategy_approved
    }

    /// What keeps the Issue from starting, whoever has it. `phase_of` gives other Issues' phases.
    pub fn hindrance(
        &self,
        name: &str,
        phase_of: impl Fn(&str) -> Option<IssuePhase>,
    ) -> Option<Hindrance> {
        let issue = self.issues.all.get(name)?;
        let project = self
            .issues
            .project(name)
            .filter(|project| !self.has_project(project));
        let blocker = issue
            .spec
            .blocked_by
            .iter()
            .flatten()
            .find(|blocker| phase_of(blocker) != Some(IssuePhase::Done));
        let gated = filed_by(&**issue).is_some() && self.holds_filed_issues();
        (self.issues.cycle(name))
            .or(project.map(|project| Hindrance::ProjectNotFound(project.into())))
            .or(blocker.cloned().map(Hindrance::BlockedBy))
            .or(gated.then_some(Hindrance::StrategyNotApproved))
    }

    /// Whether the agent can do nothing but reply, so that it cannot close an Issue.
    pub fn only_replies(&self, agent: &str) -> bool {
        let Some(agent) = self.agents.get(agent) else {
            return false;
        };
        let settings = self.settings(agent);
        let has_no_tools = self
            .model(self.model_of(agent))
            .is_ok_and(|model| !model.tools);
        let can_update = !settings.tools.denies(cadre_protocol::ToolName::IssueUpdate)
            || settings.tools.permits(cadre_protocol::ToolName::Exec);
        !settings.adapter.is_foreign() && (has_no_tools || !can_update)
    }

    /// Why this assignee takes no work.
    pub fn absence(&self, assignee: Option<&str>) -> Option<Hindrance> {
        let Some(agent) = assignee else {
            return Some(Hindrance::Unassigned);
        };
        match self.available(agent) {
            Err(Unavailable::AgentNotFound(_) | Unavailable::AgentTerminated(_)) => {
                Some(Hindrance::AgentNotFound(agent.into()))
            }
            Err(why) => Some(Hindrance::AssigneePaused(why.to_string())),
            Ok(_) => self
                .published_stop(agent)
                .map(|stop| Hindrance::AssigneePaused(stop.to_string())),
        }
    }
}
