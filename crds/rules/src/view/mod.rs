//! [`CompanyView`] indexes one namespace. Each submodule adds the questions of one topic to it.

mod barriers;
mod budgets;
mod channels;
mod connections;
mod hiring;
mod limits;
mod mentions;
mod models;
mod people;
mod repositories;
mod routing;
mod sharing;
mod warnings;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use cadre_crds::{
    Agent, AgentSettings, AgentState, Approval, Binding, Budget, Channel, Company, Connection,
    Provider, Repository, SessionSettings,
};
use kube::ResourceExt;

pub use self::barriers::Barrier;
use self::budgets::Budgets;
pub(crate) use self::people::fold;
pub use self::people::{Assignee, NameError, PeopleProblem};
use crate::{
    hiring::hired_by,
    hosting::Terms,
    issue_graph::Issues,
    org::{self, Org},
    prices::Prices,
    routing::Router,
    settings::Settings,
};

/// Holds the resources of one namespace, in any order.
#[derive(Default)]
pub struct Objects {
    pub company: Option<Arc<Company>>,
    pub agents: Vec<Arc<Agent>>,
    pub approvals: Vec<Arc<Approval>>,
    pub issues: Issues,
    pub bindings: Vec<Arc<Binding>>,
    pub budgets: Vec<Arc<Budget>>,
    pub channels: Vec<Arc<Channel>>,
    pub connections: Vec<Arc<Connection>>,
    pub providers: Vec<Arc<Provider>>,
    pub repositories: Vec<Arc<Repository>>,
    pub terms: Terms,
    /// These are the host's Providers that the terms name.
    pub shared_providers: Vec<Arc<Provider>>,
    pub prices: Prices,
}

/// Shows one namespace at one moment. It is indexed, so that routing a message needs no scan.
pub struct CompanyView {
    pub company: Option<Arc<Company>>,
    pub agents: BTreeMap<String, Arc<Agent>>,
    pub connections: BTreeMap<String, Arc<Connection>>,
    pub providers: BTreeMap<String, Arc<Provider>>,
    pub repositories: BTreeMap<String, Arc<Repository>>,
    pub org: Org,
    pub issues: Issues,
    pub router: Router,
    pub terms: Terms,
    pub prices: Prices,
    budgets: Budgets,
    /// These are the host's Providers that the company has not replaced.
    shared: BTreeMap<String, Arc<Provider>>,
    barriers: HashMap<String, Barrier>,
}

/// Says why an agent takes no work.
#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
pub enum Unavailable {
    #[error("agent {0} does not exist in this company; `kubectl get agents` lists those that do")]
    AgentNotFound(String),
    #[error("agent {0} is terminated")]
    AgentTerminated(String),
    #[error("agent {0} is paused; set its spec.state to active to resume it")]
    AgentPaused(String),
    #[error(
        "no Budget covers agent {0}, and the Company has requireBudget; create one for it, its team or the company"
    )]
    BudgetRequired(String),
    #[error("agent {0} is not ready: {1}")]
    AgentInvalid(String, org::Fault),
    #[error(transparent)]
    #[strum(transparent)]
    Barred(Barrier),
}

impl CompanyView {
    pub fn new(objects: Objects) -> Self {
        let agents = by_name(objects.agents);
        let org = Org::new(agents.values().map(|agent| org::Member::of(agent)));
        let company = objects.company;
        let fallback = company
            .as_ref()
            .and_then(|company| company.spec.default_agent.clone())
            .unwrap_or_else(|| implicit_default(&agents, &org));
        let session = company.as_ref().and_then(|c| c.spec.session.as_ref());
        let router = Router::new(&objects.bindings, objects.channels, fallback, session);
        let providers = by_name(objects.providers);
        let mut shared = by_name(objects.shared_providers);
        shared.retain(|name, _| !providers.contains_key(name));
        let mut view = Self {
            barriers: HashMap::new(),
            terms: objects.terms,
            prices: objects.prices,
            company,
            agents,
            providers,
            connections: by_name(objects.connections),
            repositories: by_name(objects.repositories),
            shared,
            org,
            router,
            issues: objects.issues.with_approvals(&objects.approvals),
            budgets: Budgets::new(objects.budgets),
        };
        view.barriers = view.find_barriers();
        view
    }

    pub fn settings(&self, agent: &Agent) -> Settings {
        let mut settings = Settings::resolve(&agent.spec.settings, self.agent_defaults());
        self.terms.pods.impose(&mut settings);
        settings
    }

    fn agent_defaults(&self) -> Option<&AgentSettings> {
        self.company.as_ref()?.spec.agent_defaults.as_ref()
    }

    pub fn heartbeat_of(&self, agent: &Agent) -> Option<Duration> {
        Settings::resolve_heartbeat(&agent.spec.settings, self.agent_defaults())
    }

    /// Returns the agent's own model reference, or else the Company's.
    pub fn model_of<'a>(&'a self, agent: &'a Agent) -> Option<&'a str> {
        let inherited = || self.agent_defaults()?.model.as_deref();
        agent.spec.settings.model.as_deref().or_else(inherited)
    }

    /// Returns the references of the models to try when the agent's model fails.
    pub fn fallbacks_of<'a>(&'a self, agent: &'a Agent) -> &'a [String] {
        let inherited = || self.agent_defaults()?.fallbacks.as_deref();
        agent
            .spec
            .settings
            .fallbacks
            .as_deref()
            .or_else(inherited)
            .unwrap_or_default()
    }

    /// Returns whether `agent` is `top` or below it.
    pub fn is_under(&self, agent: &str, top: &str) -> bool {
        agent == top
            || self
                .org
                .chain_of_command(agent)
                .iter()
                .any(|above| above == top)
    }

    /// Returns the agents that report to `manager` and are not terminated.
    pub fn reports_of<'a>(&'a self, manager: &'a str) -> impl Iterator<Item = &'a Arc<Agent>> {
        self.agents.values().filter(move |agent| {
            agent.spec.reports_to.as_deref() == Some(manager)
                && agent.spec.state != Some(AgentState::Terminated)
        })
    }

    /// Returns the Company's time zone, or else UTC.
    pub fn time_zone(&self) -> chrono_tz::Tz {
        self.session()
            .and_then(|session| crate::reset::time_zone(session).ok())
            .unwrap_or_default()
    }

    pub fn session(&self) -> Option<&SessionSettings> {
        self.company.as_ref()?.spec.session.as_ref()
    }

    /// Returns the agent, if no spec keeps it from starting a run or calling a model.
    pub fn available(&self, name: &str) -> Result<&Arc<Agent>, Unavailable> {
        let agent = self
            .agents
            .get(name)
            .ok_or_else(|| Unavailable::AgentNotFound(name.into()))?;
        match (agent.spec.state, self.org.fault(name)) {
            (Some(AgentState::Terminated), _) => Err(Unavailable::AgentTerminated(name.into())),
            _ if let Some(barrier) = self.barrier(name) => {
                Err(Unavailable::Barred(barrier.clone()))
            }
            (_, Some(fault)) => Err(Unavailable::AgentInvalid(name.into(), fault.clone())),
            (Some(AgentState::Paused), _) => Err(Unavailable::AgentPaused(name.into())),
            _ if self.lacks_budget(name) => Err(Unavailable::BudgetRequired(name.into())),
            _ => Ok(agent),
        }
    }

    /// Returns the agent, if files may be moved to and from its volume. That calls no model, so
    /// neither a pause nor a Budget forbids it.
    pub fn available_for_transfers(&self, name: &str) -> Result<&Arc<Agent>, Unavailable> {
        match self.available(name) {
            Err(why @ (Unavailable::AgentPaused(_) | Unavailable::BudgetRequired(_))) => {
                self.agents.get(name).ok_or(why)
            }
            other => other,
        }
    }

    /// Returns whether neither its spec nor a Budget, as last published, keeps the agent from
    /// working.
    pub fn takes_work(&self, name: &str) -> bool {
        self.available(name).is_ok() && self.published_stop(name).is_none()
    }

    fn lacks_budget(&self, agent: &str) -> bool {
        self.company
            .as_ref()
            .is_some_and(|company| company.spec.require_budget == Some(true))
            && !self.has_budget(agent)
    }

    /// Returns whether a Budget of the company, a team or the agent covers all that it does.
    pub fn has_budget(&self, agent: &str) -> bool {
        self.covering(agent, None).next().is_some()
    }
}

fn by_name<K: ResourceExt>(objects: Vec<Arc<K>>) -> BTreeMap<String, Arc<K>> {
    objects
        .into_iter()
        .map(|object| (object.name_any(), object))
        .collect()
}

fn implicit_default(agents: &BTreeMap<String, Arc<Agent>>, org: &Org) -> String {
    let mut living = agents
        .iter()
        .filter(|(_, agent)| {
            agent.spec.state != Some(AgentState::Terminated) && hired_by(agent).is_none()
        })
        .map(|(name, _)| name.as_str());
    let main = living.clone().find(|name| *name == "main");
    main.or(living.clone().find(|name| Some(*name) == org.ceo()))
        .or(living.next())
        .unwrap_or("main")
        .to_owned()
}
