//! The `reportsTo` tree decides who may work, and who answers to whom.

use std::collections::HashMap;

use cadre_crds::{Agent, AgentState};
use kube::ResourceExt;

/// A cycle's message names this many members, so that it fits a condition.
const PATH_SHOWN: usize = 20;

/// Holds what the tree needs to know of an Agent.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    name: String,
    role: Role,
    manager: Option<String>,
    terminated: bool,
    /// This is the creation time, then the version first seen, because timestamps have only whole
    /// seconds.
    created: (i64, u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    None,
    Ceo,
    Other,
}

impl Member {
    pub(crate) fn of(agent: &Agent) -> Self {
        let first_seen = agent
            .status
            .as_ref()
            .and_then(|s| s.first_seen_version.as_ref());
        let version = first_seen.or(agent.metadata.resource_version.as_ref());
        Self {
            name: agent.name_any(),
            role: match &agent.spec.role {
                None => Role::None,
                Some(role) if role.eq_ignore_ascii_case("ceo") => Role::Ceo,
                Some(_) => Role::Other,
            },
            manager: agent.spec.reports_to.clone(),
            terminated: agent.spec.state == Some(AgentState::Terminated),
            created: (
                agent
                    .creation_timestamp()
                    .map_or(0, |time| time.0.as_second()),
                version.and_then(|v| v.parse().ok()).unwrap_or(0),
            ),
        }
    }

    /// Returns the edge that the tree follows. A terminated agent has left the tree, and a CEO tops
    /// it.
    fn edge(&self) -> Option<&str> {
        self.manager
            .as_deref()
            .filter(|_| !self.terminated && self.role != Role::Ceo)
    }
}

/// Says why an agent has no place in the tree. The variant's name is the condition's reason.
#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
pub enum Fault {
    #[error("reportsTo forms a cycle: {path}; change reportsTo on one of them")]
    Cycle { path: String },
    #[error("{origin}, above this agent, has the fault {reason}; mend that Agent")]
    BrokenChain {
        origin: String,
        reason: &'static str,
        stalled: bool,
    },
    #[error("manager {manager} does not exist in this namespace; create it or change reportsTo")]
    ManagerNotFound { manager: String },
    #[error("manager {manager} is terminated; change reportsTo")]
    ManagerTerminated { manager: String },
    #[error(
        "{ceo} is already the CEO; give this agent another role and a manager, or terminate {ceo}"
    )]
    DuplicateCeo { ceo: String },
}

impl Fault {
    /// Returns whether only an edit will help. A missing manager may just be later in the same
    /// apply.
    pub fn stalled(&self) -> bool {
        match self {
            Self::ManagerNotFound { .. } => false,
            Self::BrokenChain { stalled, .. } => *stalled,
            _ => true,
        }
    }

    fn inherited_from(&self, manager: &str) -> Self {
        match self {
            Self::BrokenChain { .. } => self.clone(),
            _ => Self::BrokenChain {
                origin: manager.to_owned(),
                reason: self.into(),
                stalled: self.stalled(),
            },
        }
    }
}

/// Holds the tree of one namespace, which is validated in time linear in its size.
pub struct Org {
    members: HashMap<String, Member>,
    faults: HashMap<String, Option<Fault>>,
    ceo: Option<String>,
}

impl Org {
    pub(crate) fn new(members: impl IntoIterator<Item = Member>) -> Self {
        let members: HashMap<_, _> = members.into_iter().map(|m| (m.name.clone(), m)).collect();
        let ceo = members
            .values()
            .filter(|m| m.role == Role::Ceo && !m.terminated)
            .min_by_key(|m| (m.created, &m.name))
            .map(|m| m.name.clone());
        let mut faults = HashMap::with_capacity(members.len());
        for member in members.values() {
            validate_from(member, &members, ceo.as_deref(), &mut faults);
        }
        Self {
            members,
            faults,
            ceo,
        }
    }

    pub fn ceo(&self) -> Option<&str> {
        self.ceo.as_deref()
    }

    pub fn fault(&self, name: &str) -> Option<&Fault> {
        self.faults.get(name)?.as_ref()
    }

    /// Returns the agent's managers, nearest first. The list is empty if the agent has a fault.
    pub fn chain_of_command(&self, name: &str) -> Vec<String> {
        if self.fault(name).is_some() {
            return Vec::new();
        }
        let manager = |name: &str| self.members.get(name).and_then(Member::edge);
        std::iter::successors(manager(name), |name| manager(name))
            .map(str::to_owned)
            .collect()
    }
}

/// Climbs from `start` until it meets a root, a cycle or a checked agent, then checks on the way
/// down. It loops rather than recurses, so depth costs no stack.
fn validate_from(
    start: &Member,
    members: &HashMap<String, Member>,
    ceo: Option<&str>,
    faults: &mut HashMap<String, Option<Fault>>,
) {
    let mut trail: Vec<&Member> = Vec::new();
    let mut position = HashMap::new();
    let mut next = Some(start);
    while let Some(member) = next.filter(|m| !faults.contains_key(&m.name)) {
        if let Some(first) = position.insert(&member.name, trail.len()) {
            let ring = trail.split_off(first);
            for (index, member) in ring.iter().enumerate() {
                let path = cycle_path(&ring, index);
                faults.insert(member.name.clone(), Some(Fault::Cycle { path }));
            }
            break;
        }
        trail.push(member);
        next = member.edge().and_then(|manager| members.get(manager));
    }
    for member in trail.into_iter().rev() {
        let fault = match member.edge() {
            None => ceo
                .filter(|ceo| member.role == Role::Ceo && !member.terminated && *ceo != member.name)
                .map(|ceo| Fault::DuplicateCeo { ceo: ceo.into() }),
            Some(name) => match members.get(name) {
                None => Some(Fault::ManagerNotFound {
                    manager: name.into(),
                }),
                Some(manager) if manager.terminated => Some(Fault::ManagerTerminated {
                    manager: name.into(),
                }),
                Some(_) => faults[name]
                    .as_ref()
                    .map(|fault| fault.inherited_from(name)),
            },
        };
        faults.insert(member.name.clone(), fault);
    }
}

fn cycle_path(ring: &[&Member], from: usize) -> String {
    let name = |step: usize| ring[(from + step) % ring.len()].name.as_str();
    let mut names: Vec<_> = (0..ring.len().min(PATH_SHOWN)).map(name).collect();
    if ring.len() > PATH_SHOWN {
        names.push("...");
    }
    names.push(name(0));
    names.join(" -> ")
}

#[cfg(test)]
mod tests;
