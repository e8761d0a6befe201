//! Finds the Repository of an Issue.

use std::sync::Arc;

use cadre_crds::{IssueSpec, Repository};

use super::CompanyView;
use crate::{
    issue_graph::Hindrance,
    repositories::{RepositoryAccess, access},
};

impl CompanyView {
    /// Returns the name of the Issue's own Repository, else of its parent's, else of its project's.
    pub fn repository_name_of(&self, issue: &str) -> Option<&str> {
        let mut lineage = self.issues.lineage(issue);
        if let Some(name) = lineage.find_map(|issue| issue.spec.repository.as_deref()) {
            return Some(name);
        }
        let project = self.issues.project(issue)?;
        let projects = self.company.as_ref()?.spec.projects.as_ref()?;
        projects
            .iter()
            .find(|other| other.name == project)?
            .repository
            .as_deref()
    }

    pub fn repository_of(&self, issue: &str) -> Option<&Arc<Repository>> {
        self.repositories.get(self.repository_name_of(issue)?)
    }

    /// Returns a hindrance if an Issue that is yet to be filed names a Repository that does not exist.
    pub fn missing_repository(&self, spec: &IssueSpec) -> Option<Hindrance> {
        let name = spec.repository.as_ref()?;
        (!self.repositories.contains_key(name)).then(|| Hindrance::RepositoryNotFound(name.clone()))
    }

    /// Returns why the assignee cannot work on the Issue's code. A manager may have such an Issue
    /// with no access, since it can delegate the work.
    pub fn repository_hindrance(&self, issue: &str, assignee: Option<&str>) -> Option<Hindrance> {
        let name = self.repository_name_of(issue)?;
        let Some(repository) = self.repositories.get(name) else {
            return Some(Hindrance::RepositoryNotFound(name.into()));
        };
        let agent = assignee.filter(|agent| self.agents.contains_key(*agent))?;
        let is_reviewer = self.issues.all.get(issue)?.spec.reviewer.as_deref() == Some(agent);
        let needed = if is_reviewer {
            RepositoryAccess::Read
        } else {
            RepositoryAccess::Write
        };
        let mut line = self
            .agents
            .iter()
            .filter(|(other, _)| *other == agent || self.is_under(other, agent));
        if line.any(|(_, other)| access(&repository.spec, other) >= needed) {
            return None;
        }
        Some(Hindrance::RepositoryDenied {
            repository: name.into(),
            agent: agent.into(),
        })
    }
}
