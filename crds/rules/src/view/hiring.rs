//! Turns a proposed hire into an Agent and its Budget.

use cadre_crds::{
    Agent, AgentSpec, AgentState, Budget, BudgetScope, BudgetSpec, CARRIED_OUT_ANNOTATION,
    HIRED_BY_LABEL, Hire,
};
use kube::ResourceExt;

use super::CompanyView;
use crate::{
    approvals,
    budget::Limit,
    hiring::{Obstacle, Surroundings},
};

fn budget_name(agent: &str) -> String {
    format!("agent-{agent}")
}

impl CompanyView {
    /// Builds the Agent and the Budget of a hire. Both get the Approval's `mark`, by which a second
    /// try recognises them as its own.
    pub fn hire(
        &self,
        hire: &Hire,
        requester: Option<&str>,
        mark: &str,
        surroundings: &Surroundings,
    ) -> Result<(Agent, Option<Budget>), Obstacle> {
        let in_line = |field, name: Option<&str>| {
            let Some(name) = name else { return Ok(None) };
            let living = self
                .agents
                .get(name)
                .filter(|agent| agent.spec.state != Some(AgentState::Terminated));
            let agent = living.ok_or_else(|| Obstacle::AgentNotFound {
                field,
                name: name.into(),
            })?;
            if requester.is_none_or(|top| self.is_under(name, top)) {
                Ok(Some(agent))
            } else {
                Err(Obstacle::OutsideLine {
                    field,
                    name: name.into(),
                })
            }
        };
        let requesting_agent = in_line("requestedBy", requester)?;
        let manager = in_line("hire.reportsTo", hire.reports_to.as_deref())?.or(requesting_agent);
        let like = in_line("hire.like", hire.like.as_deref())?;
        if hire.role.is_some() && manager.is_none() {
            return Err(Obstacle::ManagerMissing);
        }
        let is_made = self
            .agents
            .get(&hire.name)
            .is_some_and(|agent| approvals::mark(&**agent) == Some(mark));
        if !is_made && let Some(by) = self.name_taken_because(&hire.name, mark, surroundings) {
            return Err(Obstacle::NameTaken {
                name: hire.name.clone(),
                by,
            });
        }

        let mut spec = AgentSpec::default();
        spec.role = hire.role.clone();
        spec.title = hire.title.clone();
        spec.capabilities = hire.capabilities.clone();
        spec.reports_to = manager.map(|manager| manager.name_any());
        let settings = &mut spec.settings;
        let default_model = self
            .company
            .as_ref()
            .and_then(|company| company.spec.agent_defaults.as_ref()?.model.as_ref());
        settings.model = hire.model.clone();
        if settings.model.is_none() && default_model.is_none() {
            settings.model = manager.and_then(|manager| manager.spec.settings.model.clone());
        }
        settings.instructions = hire.instructions.clone();
        if let Some(own) = like.map(|like| &like.spec.settings) {
            settings.pod = own.pod.clone();
            settings.sandbox = own.sandbox.clone();
            settings.storage = own.storage.clone();
            settings.adapter.clone_from(&own.adapter);
        }
        // The Company's defaults apply to both alike, so the two have the same policy.
        if let Some(own) = requesting_agent.map(|requesting_agent| &requesting_agent.spec.settings)
        {
            settings.tools = own.tools.clone();
            settings.egress = own.egress;
            settings.skills = own.skills.clone();
            settings.mcp_servers = own.mcp_servers.clone();
            let mut sandbox = own.sandbox.clone().unwrap_or_default();
            sandbox.setup_command = settings
                .sandbox
                .take()
                .and_then(|alike| alike.setup_command);
            if sandbox != Default::default() {
                settings.sandbox = Some(sandbox);
            }
        }
        let mut agent = Agent::new(&hire.name, spec);
        agent
            .labels_mut()
            .insert(HIRED_BY_LABEL.into(), requester.unwrap_or_default().into());
        agent
            .annotations_mut()
            .insert(CARRIED_OUT_ANNOTATION.into(), mark.into());
        let budget = hire
            .budget_monthly_cents
            .filter(|cents| *cents > 0)
            .map(|cents| {
                let mut spec = BudgetSpec::default();
                let mut scope = BudgetScope::default();
                scope.agent = Some(hire.name.clone());
                spec.scope = Some(scope);
                spec.limit_cents = Some(cents);
                let mut budget = Budget::new(&budget_name(&hire.name), spec);
                budget
                    .metadata
                    .annotations
                    .clone_from(&agent.metadata.annotations);
                budget
            });
        Ok((agent, budget))
    }

    /// Returns why the name is taken, if an Agent with it would inherit messages, reports, keys,
    /// money or files.
    fn name_taken_because(
        &self,
        name: &str,
        mark: &str,
        surroundings: &Surroundings,
    ) -> Option<String> {
        let is = |other: &Option<String>| other.as_deref() == Some(name);
        if name == "main" {
            return Some("an agent of that name gets the messages that no Binding takes".into());
        }
        if self.agents.contains_key(name) {
            return Some("that Agent exists".into());
        }
        if surroundings.has_volume {
            return Some("an earlier agent's volume is kept under it".into());
        }
        if let Some(company) = &self.company
            && is(&company.spec.default_agent)
        {
            return Some("it is the Company's defaultAgent".into());
        }
        let agents = self
            .agents
            .values()
            .filter(|agent| is(&agent.spec.reports_to))
            .map(|agent| ("Agent", agent.name_any()));
        let bindings = surroundings
            .bindings
            .iter()
            .filter(|binding| binding.spec.agent == name)
            .map(|binding| ("Binding", binding.name_any()));
        let budgets = surroundings.budgets.iter().filter(|budget| {
            approvals::mark(&***budget) != Some(mark)
                && (budget.name_any() == budget_name(name)
                    || Limit::of(budget).scope.agent() == Some(name))
        });
        let providers = self.providers.values().filter(|provider| {
            provider
                .spec
                .credentials
                .iter()
                .flatten()
                .flat_map(|key| key.agents.iter().flatten())
                .any(|agent| agent == name)
        });
        let mut referring = agents
            .chain(bindings)
            .chain(budgets.map(|budget| ("Budget", budget.name_any())))
            .chain(providers.map(|provider| ("Provider", provider.name_any())));
        let (kind, object) = referring.next()?;
        Some(format!("{kind} {object} refers to it"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        Objects,
        testing::{object, parse},
    };

    fn objects() -> Objects {
        let agents = [
            ("ceo", json!({"role": "ceo", "pod": {"image": "vault"}})),
            (
                "cto",
                json!({"reportsTo": "ceo", "model": "a/b", "tools": {"deny": ["exec"]}, "egress": "none"}),
            ),
            (
                "dev",
                json!({"reportsTo": "cto", "pod": {"image": "tools"}, "tools": {"profile": "full"}}),
            ),
            ("orphan", json!({"reportsTo": "boss"})),
        ];
        let key = json!({"secretKeyRef": {"name": "a", "key": "b"}, "agents": ["keyed"]});
        Objects {
            company: Some(object("default", json!({"defaultAgent": "desk"}))),
            agents: agents.map(|(name, spec)| object(name, spec)).into(),
            providers: vec![object("p", json!({"credentials": [key]}))],
            ..Objects::default()
        }
    }

    fn hire(proposal: Value) -> Result<(Agent, Option<Budget>), Obstacle> {
        let surroundings = Surroundings {
            bindings: &[object(
                "b",
                json!({"agent": "bound", "match": {"channel": "api"}}),
            )],
            budgets: &[
                object("b", json!({"scope": {"team": "funded"}})),
                object("agent-paid", json!({})),
            ],
            has_volume: proposal["name"] == "former",
        };
        CompanyView::new(objects()).hire(&parse(proposal), Some("cto"), "uid", &surroundings)
    }

    #[test]
    fn a_hire_gets_nothing_that_its_requester_lacks() {
        let (agent, budget) =
            hire(json!({"name": "new", "like": "dev", "budgetMonthlyCents": 0})).unwrap();
        let expected = json!({"reportsTo": "cto", "model": "a/b", "tools": {"deny": ["exec"]}, "egress": "none", "pod": {"image": "tools"}});
        assert_eq!((json!(agent.spec), budget), (expected, None));
        let reason = |proposal| <&str>::from(hire(proposal).unwrap_err());
        assert_eq!(reason(json!({"name": "new", "like": "ceo"})), "OutsideLine");
        assert_eq!(
            reason(json!({"name": "new", "reportsTo": "ceo"})),
            "OutsideLine"
        );
        assert_eq!(
            reason(json!({"name": "new", "reportsTo": "nobody"})),
            "AgentNotFound"
        );
        for name in [
            "main", "dev", "boss", "desk", "keyed", "bound", "funded", "paid", "former",
        ] {
            assert_eq!(reason(json!({"name": name})), "NameTaken", "{name}");
        }
    }

    #[test]
    fn a_hire_spends_from_its_requesters_budgets_wherever_it_is_moved_and_is_no_default() {
        let (mut agent, _) = hire(json!({"name": "aaron"})).unwrap();
        agent.spec.reports_to = None;
        let mut objects = Objects {
            company: None,
            ..objects()
        };
        objects.agents.push(agent.clone().into());
        let scopes: Vec<_> = CompanyView::new(objects)
            .scopes("aaron", None)
            .iter()
            .map(ToString::to_string)
            .collect();
        assert_eq!(
            scopes,
            [
                "agent/aaron",
                "team/aaron",
                "agent/cto",
                "team/cto",
                "team/ceo",
                "company"
            ]
        );

        let view = CompanyView::new(Objects {
            agents: vec![agent.into(), object("zoe", json!({}))],
            ..Objects::default()
        });
        assert_eq!(view.route(&Default::default()).agent_id, "zoe");
    }
}
