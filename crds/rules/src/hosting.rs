//! Says what the host's plan gives to one namespace, and allows it.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use cadre_crds::{
    Agent, AgentState, BudgetPeriod, CadreGatewaySpec, LabelOperator, LabelTest, NamespaceSelector,
    Plan,
};
use kube::ResourceExt;

use crate::budget::{Ceiling, Limit, NANOS_A_CENT, Scope};

/// Holds a plan with its defaults filled in. A namespace with no plan gets only the defaults.
#[derive(Clone, Debug, PartialEq)]
pub struct Terms {
    pub plan: Option<String>,
    pub providers: Vec<String>,
    /// This limits what the company spends on the host's Providers.
    pub cap: Option<Limit>,
    pub max_agents: usize,
    pub max_concurrent_calls: i64,
    pub max_inbox_bytes: i64,
    pub max_file_bytes: i64,
    pub max_agent_memory: Option<String>,
    pub runtime_class_name: Option<String>,
}

impl Default for Terms {
    fn default() -> Self {
        Self::from_plan(None)
    }
}

fn selects(selector: &NamespaceSelector, labels: &BTreeMap<String, String>) -> bool {
    let passes = |test: &LabelTest| {
        let key = &test.key;
        let is_among = labels
            .get(key)
            .is_some_and(|value| test.values.contains(value));
        match test.operator {
            LabelOperator::In => is_among,
            LabelOperator::NotIn => !is_among,
            LabelOperator::Exists => labels.contains_key(key),
            _ => !labels.contains_key(key),
        }
    };
    selector
        .match_labels
        .iter()
        .flatten()
        .all(|(key, value)| labels.get(key) == Some(value))
        && selector.match_expressions.iter().flatten().all(passes)
}

impl Terms {
    /// Returns the terms of the namespace that has these labels.
    pub fn of(gateway: &CadreGatewaySpec, labels: &BTreeMap<String, String>) -> Self {
        let applies = |plan: &&Plan| {
            plan.namespace_selector
                .as_ref()
                .is_none_or(|selector| selects(selector, labels))
        };
        Self::from_plan(gateway.plans.iter().flatten().find(applies).cloned())
    }

    fn from_plan(plan: Option<Plan>) -> Self {
        let name = plan.as_ref().map(|plan| plan.name.clone());
        let plan = plan.unwrap_or_default();
        let cap = |cents: i64| Limit {
            // No Budget can have this name, so no override of one adds to it.
            name: format!("the host's plan {}", plan.name),
            scope: Scope::Host,
            period: BudgetPeriod::Month,
            ceiling: Ceiling {
                nanos: Some(cents.saturating_mul(NANOS_A_CENT)),
                tokens: None,
            },
            warn_percent: 100,
        };
        Self {
            cap: plan.monthly_cents.map(cap),
            plan: name,
            providers: plan.providers.unwrap_or_default(),
            max_agents: plan.max_agents.map_or(2000, i32::unsigned_abs) as usize,
            max_concurrent_calls: plan.max_concurrent_calls.unwrap_or(256).into(),
            max_inbox_bytes: plan.max_inbox_bytes.unwrap_or(256 << 20),
            max_file_bytes: plan.max_file_bytes.unwrap_or(1 << 30),
            max_agent_memory: plan.max_agent_memory,
            runtime_class_name: plan.runtime_class_name,
        }
    }

    /// Returns the newest agents that exceed the plan's limit.
    pub(crate) fn surplus(&self, agents: &BTreeMap<String, Arc<Agent>>) -> HashSet<String> {
        let mut living = Vec::from_iter(
            agents
                .values()
                .filter(|agent| agent.spec.state != Some(AgentState::Terminated)),
        );
        if living.len() > self.max_agents {
            // A creation time has only whole seconds, so the version first seen breaks ties.
            let seen = |agent: &Agent| {
                agent
                    .status
                    .as_ref()?
                    .first_seen_version
                    .as_ref()?
                    .parse::<u64>()
                    .ok()
            };
            living
                .sort_by_key(|agent| (agent.creation_timestamp(), seen(agent).unwrap_or(u64::MAX)));
        }
        living
            .iter()
            .skip(self.max_agents)
            .map(|agent| agent.name_any())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        CompanyView, Objects,
        secrets::SecretProblem,
        testing::{object, parse},
    };

    fn terms(plans: Value, labels: Value) -> Terms {
        Terms::of(
            &parse(
                json!({"database": {"secretKeyRef": {"name": "a", "key": "b"}}, "plans": plans}),
            ),
            &parse(labels),
        )
    }

    #[test]
    fn the_first_plan_that_selects_applies() {
        let test = |key, operator| json!({"matchExpressions": [{"key": key, "operator": operator, "values": ["1"]}]});
        let plans = json!([
            {"name": "both", "namespaceSelector": {"matchLabels": {"a": "1", "b": "1"}}},
            {"name": "in", "namespaceSelector": test("a", "In")},
            {"name": "exists", "namespaceSelector": test("a", "Exists")},
            {"name": "lacks", "namespaceSelector": test("b", "DoesNotExist")},
            {"name": "not-in", "namespaceSelector": test("b", "NotIn")},
        ]);
        let all = [
            json!({"a": "1", "b": "1"}),
            json!({"a": "1"}),
            json!({"a": "2"}),
            json!({}),
            json!({"b": "2"}),
            json!({"b": "1"}),
        ];
        let chosen = all.map(|labels| terms(plans.clone(), labels).plan.unwrap_or_default());
        assert_eq!(chosen, ["both", "in", "exists", "lacks", "not-in", ""]);
    }

    #[test]
    fn a_shared_provider_has_the_hosts_keys_and_cap_and_a_tenants_own_has_neither() {
        let key = |name: &str, agents: Value| json!({"secretKeyRef": {"name": name, "key": "apiKey"}, "agents": agents});
        let spec =
            json!({"credentials": [key("for-one", json!(["a"])), key("for-all", Value::Null)]});
        let hosts = |name: &str| {
            Arc::new(parse(
                json!({"metadata": {"name": name, "namespace": "home"}, "spec": spec}),
            ))
        };
        let view = CompanyView::new(Objects {
            terms: terms(json!([{"name": "p", "monthlyCents": 1}]), json!({})),
            shared_providers: vec![hosts("anthropic"), hosts("openai")],
            providers: vec![object("openai", spec.clone())],
            agents: vec![
                object("a", json!({"model": "anthropic/x"})),
                object("b", json!({"model": "openai/x"})),
            ],
            ..Objects::default()
        });
        let read = |namespace: &str, key: &cadre_crds::SecretKeyRef| {
            Ok::<_, SecretProblem>(format!("{namespace}/{}", key.name))
        };
        let keys = |reference| {
            view.model(Some(reference))
                .unwrap()
                .credentials("a", read)
                .unwrap()
        };
        assert_eq!(
            (keys("anthropic/x"), keys("openai/x")),
            (
                vec!["home/for-all".into()],
                vec!["acme/for-one".into(), "acme/for-all".into()]
            )
        );
        assert_eq!(
            ["a", "b"].map(|agent| view.limits(agent, None).len()),
            [1, 0]
        );
    }
}
