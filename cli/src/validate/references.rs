//! What a company's objects say of each other, by the controller's own rules.

use cadre_crds::Routine;
use cadre_rules::{
    CompanyView, Objects,
    budget::{Limit, Scope},
    endpoint::Endpoint,
    issues::Hindrance,
    reset,
    routines::Schedule,
};
use kube::ResourceExt;

pub(super) struct Finding {
    /// Its kind and name.
    pub(super) object: (String, String),
    pub(super) message: String,
    /// Whether another object could mend it.
    pub(super) is_missing: bool,
}

pub(super) fn check(objects: Objects, routines: &[Routine]) -> Vec<Finding> {
    let bindings = objects.bindings.clone();
    let budgets = objects.budgets.clone();
    let channels = objects.channels.clone();
    let view = CompanyView::new(objects);
    let mut findings = Vec::new();
    let mut add = |kind: &str, name: &str, is_missing: bool, message: Option<String>| {
        findings.extend(message.map(|message| Finding {
            object: (kind.into(), name.into()),
            message,
            is_missing,
        }));
    };
    let no_agent = |name: &String| {
        (!view.agents.contains_key(name)).then(|| format!("agent {name} does not exist"))
    };
    let no_project = |name: &String| {
        (!view.has_project(name)).then(|| format!("the Company has no project {name}"))
    };

    for (name, agent) in &view.agents {
        let fault = view.org.fault(name);
        let settings = view.settings(agent);
        add(
            "Agent",
            name,
            fault.is_some_and(|fault| !fault.stalled()),
            fault.map(ToString::to_string),
        );
        let own = view.model_of(agent);
        let models = [own]
            .into_iter()
            .filter(|_| own.is_some() || !settings.adapter.is_foreign());
        for model in models.chain(
            view.fallbacks_of(agent)
                .iter()
                .map(|model| Some(model.as_str())),
        ) {
            add(
                "Agent",
                name,
                true,
                view.model(model).err().map(|problem| problem.to_string()),
            );
        }
        let alerts = settings
            .heartbeat_to
            .and_then(|(channel, _)| view.channel(&channel, Some(name)).err());
        add(
            "Agent",
            name,
            true,
            alerts.map(|problem| problem.to_string()),
        );
    }
    for binding in &bindings {
        add(
            "Binding",
            &binding.name_any(),
            true,
            view.judge_binding(binding)
                .problem
                .map(|problem| problem.to_string()),
        );
    }
    for limit in budgets.iter().map(|budget| Limit::of(budget)) {
        let missing = match &limit.scope {
            Scope::Agent(name) | Scope::Team(name) => no_agent(name),
            Scope::Project(name) => no_project(name),
            _ => None,
        };
        add("Budget", &limit.name, true, missing);
    }
    for channel in &channels {
        let twin = view
            .router
            .duplicate_of(channel)
            .map(|other| format!("Channel {other} has the same type and account"));
        add("Channel", &channel.name_any(), false, twin);
    }
    for (name, issue) in &view.issues.all {
        let spec = &issue.spec;
        add(
            "Issue",
            name,
            false,
            view.issues.cycle(name).as_ref().map(Hindrance::to_string),
        );
        spec.assignee
            .iter()
            .chain(&spec.reviewer)
            .for_each(|agent| add("Issue", name, true, no_agent(agent)));
        add(
            "Issue",
            name,
            true,
            spec.project.as_ref().and_then(no_project),
        );
        for other in spec
            .parent
            .iter()
            .chain(spec.blocked_by.iter().flatten())
            .filter(|other| !view.issues.all.contains_key(*other))
        {
            add(
                "Issue",
                name,
                true,
                Some(format!("Issue {other} does not exist")),
            );
        }
    }
    for (name, provider) in &view.providers {
        add(
            "Provider",
            name,
            false,
            Endpoint::of(provider, "")
                .err()
                .map(|problem| problem.to_string()),
        );
    }
    for (name, spec) in routines
        .iter()
        .map(|routine| (routine.name_any(), &routine.spec))
    {
        add(
            "Routine",
            &name,
            false,
            Schedule::of(spec).err().map(|problem| problem.to_string()),
        );
        let agent = spec
            .issue
            .as_ref()
            .and_then(|issue| issue.assignee.as_ref())
            .or(spec.prompt.as_ref().map(|prompt| &prompt.agent));
        add("Routine", &name, true, agent.and_then(no_agent));
    }
    if let Some(spec) = view.company.as_ref().map(|company| &company.spec) {
        add(
            "Company",
            "default",
            false,
            spec.session
                .as_ref()
                .and_then(|session| reset::time_zone(session).err())
                .map(|zone| zone.to_string()),
        );
        let broadcast = spec.broadcast.iter().flatten().flat_map(|all| &all.agents);
        for agent in spec
            .default_agent
            .iter()
            .chain(broadcast)
            .chain(view.goals().filter_map(|goal| goal.owner.as_ref()))
        {
            add("Company", "default", true, no_agent(agent));
        }
        for notify in spec.notify.iter().flatten() {
            add(
                "Company",
                "default",
                true,
                view.channel(&notify.channel, None)
                    .err()
                    .map(|problem| problem.to_string()),
            );
        }
    }
    findings
}
