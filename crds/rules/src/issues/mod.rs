//! Decides how Issues depend on each other, who may do what to one, and when it wakes whom.

pub mod deliverables;
pub mod halts;
mod mentions;
pub mod merging;
mod moves;
mod people;
#[cfg(test)]
mod people_tests;
mod progress;
mod pull_request;
#[cfg(test)]
mod tests;

use cadre_crds::{Goal, Issue, IssuePhase};
pub use moves::{Actor, Denial, IssueEdit};
pub use people::{FILED_FOR_A_PERSON, Mention, PeopleNews};
pub use progress::{
    HOPS, Halt, IDLE_RUNS, IssueContext, Progress, Turn, TurnEnd, is_closed, reasons,
};

pub use pull_request::{OwnedBranch, PullRequest};

use kube::ResourceExt;

pub use crate::issue_graph::{Hindrance, Issues, filed_by};
use crate::{CompanyView, Unavailable};

/// A company may have this many Issues that agents filed as resources, open or lately closed.
pub const FILED: usize = 500;

pub fn published_phase(issue: &Issue) -> Option<IssuePhase> {
    Some(issue.status.as_ref()?.runtime.as_ref()?.phase)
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

    /// Returns whether the Issues that agents file wait for a strategy to be approved.
    pub fn holds_filed_issues(&self) -> bool {
        let waived = self
            .company
            .as_ref()
            .is_some_and(|company| company.spec.require_strategy_approval == Some(false));
        !waived && !self.issues.strategy_approved
    }

    /// Says whether this agent may propose the strategy. That is the CEO, or with no CEO any agent
    /// that has no manager.
    pub fn proposes_strategy(&self, agent: &str) -> bool {
        match self.org.ceo() {
            Some(ceo) => ceo == agent,
            None => self.org.chain_of_command(agent).is_empty(),
        }
    }

    /// Returns what keeps the Issue from starting, whoever has it. `phase_of` gives other Issues'
    /// phases.
    pub fn hindrance(
        &self,
        name: &str,
        phase_of: impl Fn(&str) -> Option<IssuePhase>,
    ) -> Option<Hindrance> {
        let issue = self.issues.all.get(name)?;
        if let Some(cycle) = self.issues.cycle(name) {
            return Some(cycle);
        }
        for above in self.issues.lineage(name).skip(1) {
            if let Err(hindrance) = self.issues.check_parent(name, &above.name_any()) {
                return Some(hindrance);
            }
        }
        if let Some(project) = self.issues.project(name)
            && !self.has_project(project)
        {
            return Some(Hindrance::ProjectNotFound(project.into()));
        }
        for blocker in issue.spec.blocked_by.iter().flatten() {
            if phase_of(blocker) != Some(IssuePhase::Done) {
                return Some(Hindrance::BlockedBy(blocker.clone()));
            }
        }
        if filed_by(&**issue).is_some() && self.holds_filed_issues() {
            return Some(Hindrance::StrategyNotApproved);
        }
        None
    }

    /// Returns why the scheduler gives this assignee no turn on the Issue.
    pub fn hindrance_for(
        &self,
        name: &str,
        assignee: Option<&str>,
        phase_of: impl Fn(&str) -> Option<IssuePhase>,
    ) -> Option<Hindrance> {
        self.hindrance(name, phase_of)
            .or_else(|| self.repository_hindrance(name, assignee))
    }

    /// Returns what people are told holds an open Issue back. This goes by the published statuses.
    pub fn published_hindrance(
        &self,
        name: &str,
        assignee: Option<&str>,
        is_a_persons: bool,
    ) -> Option<Hindrance> {
        self.hindrance(name, |other| published_phase(self.issues.all.get(other)?))
            .or_else(|| self.budget_hindrance(name, assignee))
            .or_else(|| self.absence(assignee))
            .or_else(|| self.repository_hindrance(name, assignee))
            .filter(|why| !is_a_persons || why.holds_a_person())
    }

    /// Returns whether the agent can do nothing but reply, so that it cannot close an Issue.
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

    /// Returns why this assignee takes no work.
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
