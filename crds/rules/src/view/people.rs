//! Finds an agent or a person by a name as people write it.

use std::collections::{BTreeSet, HashMap};

use cadre_crds::{AgentState, Person};
use unicode_normalization::UnicodeNormalization;

use super::CompanyView;

/// A refusal suggests this many agents, and as many people.
const SUGGESTIONS: usize = 5;
/// A refusal repeats, and compares, this much of the name.
const NAME_CHARS: usize = 80;

/// This is who can have an Issue.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Assignee {
    /// The field is the Agent's name.
    Agent(String),
    /// The field is the person's Kubernetes user name.
    Person(String),
}

impl Assignee {
    pub fn agent(&self) -> Option<&str> {
        match self {
            Self::Agent(name) => Some(name),
            Self::Person(_) => None,
        }
    }

    pub fn user(&self) -> Option<&str> {
        match self {
            Self::Agent(_) => None,
            Self::Person(user) => Some(user),
        }
    }
}

/// Says why a name does not fit the place where it was given.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NameError {
    #[error("{name} does not exist in this company, or is terminated{nearest}")]
    Unknown { name: String, nearest: String },
    #[error(
        "{0} is the name of several agents or people; give a person's user name, or an agent as NAMESPACE.NAME"
    )]
    Ambiguous(String),
    #[error("{0} is a person, and only an agent can be named here")]
    NotAnAgent(String),
}

/// Says what is wrong with the Company's `people`. The variant's name is the condition's reason.
#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
pub enum PeopleProblem {
    #[error("{0} is the name of a person and of someone else; give the person another name")]
    NameTaken(String),
    #[error("notify names the person {0}, who is not in people; add them, or change the name")]
    PersonNotFound(String),
}

/// Returns the form in which names are compared, which ignores case and how accents are encoded.
pub(crate) fn fold(text: &str) -> String {
    // Going through upper case makes `ß` equal `SS`.
    let lower = text.to_uppercase().to_lowercase().replace('ς', "σ");
    let words = Vec::from_iter(lower.split_whitespace());
    words.join(" ").nfc().collect()
}

/// Maps each folded name in a company to all who go by it.
pub(crate) struct Names(HashMap<String, BTreeSet<Assignee>>);

impl Names {
    fn of<'a>(pairs: impl Iterator<Item = (&'a str, Assignee)>) -> Self {
        let mut names = HashMap::<_, BTreeSet<_>>::new();
        for (name, bearer) in pairs {
            names.entry(fold(name)).or_default().insert(bearer);
        }
        names.remove("");
        Self(names)
    }

    pub(crate) fn bearers(&self, folded: &str) -> Option<&BTreeSet<Assignee>> {
        self.0.get(folded)
    }

    /// Returns the lengths that the names have, in bytes.
    pub(crate) fn lengths(&self) -> BTreeSet<usize> {
        self.0.keys().map(String::len).collect()
    }
}

/// Lists the names that are most like `wanted`, the nearest first.
fn nearest<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> String {
    let wanted = fold(wanted);
    let mut names = Vec::from_iter(names);
    names.sort_by_cached_key(|name| strsim::osa_distance(&wanted, &fold(name)));
    names.truncate(SUGGESTIONS);
    names.join(", ")
}

impl CompanyView {
    pub fn people(&self) -> &[Person] {
        let company = self.company.as_ref();
        let people = company.and_then(|company| company.spec.people.as_deref());
        people.unwrap_or_default()
    }

    pub fn person_of(&self, user: &str) -> Option<&Person> {
        self.people().iter().find(|person| person.user == user)
    }

    /// Returns the name that the Company gives this user, or else the user name.
    pub fn person_name<'a>(&'a self, user: &'a str) -> &'a str {
        self.person_of(user).map_or(user, |person| &person.name)
    }

    /// Returns the person in `people` who has this name or user name.
    pub fn find_person(&self, name: &str) -> Option<&Person> {
        let folded = fold(name);
        let fits = |person: &&Person| fold(&person.name) == folded || fold(&person.user) == folded;
        self.person_of(name)
            .or_else(|| self.people().iter().find(fits))
    }

    fn living_agents(&self) -> impl Iterator<Item = &str> {
        self.agents
            .iter()
            .filter(|(_, agent)| agent.spec.state != Some(AgentState::Terminated))
            .map(|(name, _)| name.as_str())
    }

    /// An Agent's or a person's own name hides a shown name or a user name that reads the same, so
    /// that nobody can be made unreachable by what another is called.
    pub(crate) fn names(&self) -> Names {
        let as_agent = |name: &str| Assignee::Agent(name.into());
        let as_person = |person: &Person| Assignee::Person(person.user.clone());
        let shown = self.living_agents().filter_map(|name| {
            let identity = self.agents[name].spec.identity.as_ref()?;
            Some((identity.name.as_deref()?, as_agent(name)))
        });
        let people = self.people().iter();
        let users = people.clone().map(|it| (it.user.as_str(), as_person(it)));
        let mut names = Names::of(shown.chain(users));

        let agents = self.living_agents().map(|name| (name, as_agent(name)));
        let people = people.map(|it| (it.name.as_str(), as_person(it)));
        names.0.extend(Names::of(agents.chain(people)).0);
        names
    }

    /// Finds the agent or person whom `name` means. `me` is the user who asks, if a person does.
    pub fn find_assignee(&self, name: &str, me: Option<&str>) -> Result<Assignee, NameError> {
        let name = name.trim().trim_start_matches('@');
        if let Some(bearers) = self.names().bearers(&fold(name)) {
            return match bearers.first() {
                Some(only) if bearers.len() == 1 => Ok(only.clone()),
                _ => Err(NameError::Ambiguous(name.into())),
            };
        }
        // With no list of people there is nothing to check a user name against.
        let is_a_user_name = self.people().is_empty() && name.contains(['@', ':']);
        match me {
            Some(user) if name == user || name.eq_ignore_ascii_case("me") => {
                Ok(Assignee::Person(user.into()))
            }
            Some(_) if is_a_user_name => Ok(Assignee::Person(name.into())),
            _ => Err(self.unknown_name(name)),
        }
    }

    /// Checks that this is the name of an Agent that is not terminated.
    pub fn check_agent(&self, name: &str) -> Result<(), NameError> {
        if self.living_agents().any(|agent| agent == name) {
            Ok(())
        } else if self.find_person(name).is_some() {
            Err(NameError::NotAnAgent(name.into()))
        } else {
            Err(self.unknown_name(name))
        }
    }

    /// Returns the refusal of a name that nobody has, with the names that are most like it.
    pub fn unknown_name(&self, name: &str) -> NameError {
        let name = format!("{name:.NAME_CHARS$}");
        let agents = nearest(&name, self.living_agents());
        let people = nearest(&name, self.people().iter().map(|it| it.name.as_str()));
        let mut nearest = String::new();
        if !agents.is_empty() {
            nearest += &format!(". The nearest agents: {agents}");
        }
        if people.is_empty() {
            nearest += ". The Company lists no people";
        } else {
            nearest += &format!(". The nearest people: {people}");
        }
        NameError::Unknown { name, nearest }
    }

    pub fn people_problem(&self) -> Option<PeopleProblem> {
        let names = self.names();
        for person in self.people() {
            let bearers = names.bearers(&fold(&person.name));
            if bearers.is_some_and(|bearers| bearers.len() > 1) {
                return Some(PeopleProblem::NameTaken(person.name.clone()));
            }
        }
        let recipients = self.company.as_ref()?.spec.notify.as_ref()?;
        let mut named = recipients.iter().filter_map(|it| it.person.as_ref());
        let missing = named.find(|name| self.find_person(name).is_none())?;
        Some(PeopleProblem::PersonNotFound(missing.clone()))
    }
}
