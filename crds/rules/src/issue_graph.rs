//! Builds the index of a namespace's Issues, with the links between them.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use cadre_crds::{Approval, ApprovalPhase, ApprovalType, FILED_BY_LABEL, Issue};
use kube::ResourceExt;
use petgraph::{algo::kosaraju_scc, graphmap::DiGraphMap};

use crate::{approvals, trust::Untrusted};

/// Says why an Issue cannot be worked on. The variant's name is the condition's reason.
#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
pub enum Hindrance {
    #[error(
        "it and {0} wait for each other through parent and blockedBy; remove one of those links"
    )]
    Cycle(String),
    #[error(
        "it follows from an untrusted Trigger, so it cannot be a part of {0}; remove its parent"
    )]
    UntrustedPart(String),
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
    #[error("Repository {0} does not exist in this namespace; add it with `cadre repo add`")]
    RepositoryNotFound(String),
    #[error(
        "Repository {repository} does not list agent {agent}; add it to that spec's agents, or to its readers if it only reviews"
    )]
    RepositoryDenied { repository: String, agent: String },
    #[error("it has no assignee; set spec.assignee, or spec.assigneeUser for a person")]
    Unassigned,
    #[error("agent {0} does not exist or is terminated; create it, or reassign the Issue")]
    AgentNotFound(String),
    #[error("{0}")]
    AssigneePaused(String),
    #[error("{0}")]
    BudgetExhausted(String),
}

pub fn filed_by(issue: &impl ResourceExt) -> Option<&str> {
    issue.labels().get(FILED_BY_LABEL).map(String::as_str)
}

/// Indexes a namespace's Issues, and the Approvals that bear on them.
pub struct Issues {
    pub all: BTreeMap<String, Arc<Issue>>,
    children: HashMap<String, Vec<String>>,
    /// This maps each member of a cycle to another member.
    cycles: HashMap<String, String>,
    awaiting_approval: HashSet<String>,
    pub(crate) strategy_approved: bool,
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

    /// Counts the Issues that agents filed.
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

    /// Returns whether `from` is `to`, or waits for it through parts, blockers and those that
    /// `besides` adds.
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

    /// Returns the Issue, then its parent, and so on up.
    pub fn lineage<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Arc<Issue>> {
        let parent = |issue: &&Arc<Issue>| {
            if self.cycles.contains_key(&issue.name_any()) {
                return None;
            }
            self.all.get(issue.spec.parent.as_ref()?)
        };
        std::iter::successors(self.all.get(name), parent)
    }

    /// A part has the mark of what it is part of, since its wake quotes that.
    pub fn untrusted(&self, name: &str) -> Option<Untrusted> {
        self.lineage(name).find_map(|issue| Untrusted::of(&**issue))
    }

    /// Refuses a link through which untrusted work would read what is above it.
    pub fn check_parent(&self, name: &str, parent: &str) -> Result<(), Hindrance> {
        let mark = self.untrusted(name);
        if mark.is_some() && self.all.contains_key(parent) && mark != self.untrusted(parent) {
            return Err(Hindrance::UntrustedPart(parent.into()));
        }
        Ok(())
    }

    pub fn project(&self, name: &str) -> Option<&str> {
        self.lineage(name)
            .find_map(|issue| issue.spec.project.as_deref())
    }
}
