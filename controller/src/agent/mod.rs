//! The Agent reconciler.

mod verdict;
mod workload;

use cadre_crds::{AGENT_LABEL, Agent, AgentPhase, Status};
use cadre_rules::CompanyView;
use cadre_watch::{Cache, Change, Directory, Watched};
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{PersistentVolumeClaim, ServiceAccount},
    networking::v1::NetworkPolicy,
};
use kube::{Client, ResourceExt};
use serde_json::{Value, json};

use self::workload::Workload;
use crate::{
    Context,
    children::{ChildError, keep},
    reconcile::Reconciled,
    status::Report,
    triggers::Triggers,
};

/// The objects that run agents.
pub(crate) struct Workloads {
    accounts: Cache<ServiceAccount>,
    policies: Cache<NetworkPolicy>,
    claims: Cache<PersistentVolumeClaim>,
    sets: Cache<StatefulSet>,
}

impl Workloads {
    pub(crate) fn watch(client: &Client, triggers: &Triggers) -> Self {
        fn cache<K: Watched>(client: &Client, triggers: &Triggers) -> Cache<K> {
            let due = triggers.agents.clone();
            Cache::start(client, AGENT_LABEL, move |Change { object, .. }: Change<K>| {
                let agent = object.labels().get(AGENT_LABEL).cloned();
                due.add((object.namespace().unwrap_or_default(), agent.unwrap_or_default()));
            })
        }
        Self {
            accounts: cache(client, triggers),
            policies: cache(client, triggers),
            claims: cache(client, triggers),
            sets: cache(client, triggers),
        }
    }

    pub(crate) async fn synced(&self) {
        tokio::join!(self.accounts.synced(), self.policies.synced(), self.claims.synced(), self.sets.synced());
    }
}

impl Reconciled for Agent {
    fn cache(directory: &Directory) -> &Cache<Self> {
        &directory.agents
    }

    fn common(&self) -> Option<&Status> {
        Some(&self.status.as_ref()?.common)
    }

    fn field(&self, name: &str) -> Option<Value> {
        let status = self.status.as_ref()?;
        let value = match name {
            "phase" => json!(status.phase),
            "model" => json!(status.model),
            "firstSeenVersion" => json!(status.first_seen_version),
            "chainOfCommand" if !status.chain_of_command.is_empty() => json!(status.chain_of_command),
            _ => Value::Null,
        };
        Some(value).filter(|value| !value.is_null())
    }

    fn report(&self, view: &CompanyView, context: &Context) -> Report {
        let namespace = self.namespace().unwrap_or_default();
        verdict::report(self, view, |key| context.secrets.check(&namespace, &key.name, &key.key))
    }

    async fn apply(&self, view: &CompanyView, context: &Context) -> Result<(), ChildError> {
        let (caches, settings) = (&context.workloads, view.settings(self));
        let workload = Workload { agent: self, settings: &settings, options: &context.options };
        let claim = caches.claims.get(&self.namespace().unwrap_or_default(), &workload.name());
        // The pod comes last, so that it never runs without its NetworkPolicy.
        let (account, policy, claimed) = tokio::join!(
            keep(context, &caches.accounts, workload.account()),
            keep(context, &caches.policies, workload.network_policy()),
            keep(context, &caches.claims, workload.claim(claim.as_deref())),
        );
        let (claimed, resized) = match claimed {
            Err(ChildError::WorkloadRefused { message, .. }) if claim.is_some() => {
                (Ok(()), Err(ChildError::ResizeRefused(message)))
            }
            other => (other, Ok(())),
        };
        let prepared = account.and(policy).and(claimed);
        let awake = verdict::should_run(self, view, &settings);
        // Whatever else is wrong, an agent that should stop does.
        if prepared.is_ok() || !awake {
            keep(context, &caches.sets, workload.stateful_set(awake)).await?;
        }
        prepared.and(resized)
    }

    fn report_failure(&self, report: Report, error: &ChildError) -> Report {
        match error {
            ChildError::ResizeRefused(_) => report.condition("Resized", false, error.into(), error),
            _ => report.not_ready(error.into(), error, false).field("phase", Some(AgentPhase::Invalid)),
        }
    }
}
