//! Holds the caches of the objects that run agents.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use cadre_crds::{AGENT_LABEL, Agent};
use cadre_watch::{Cache, Change, Watched};
use k8s_openapi::api::{
    core::v1::{PersistentVolumeClaim, Pod, ServiceAccount},
    networking::v1::NetworkPolicy,
};
use kube::{Client, ResourceExt};
use parking_lot::Mutex;

use super::stateful_set::CachedStatefulSet;
use crate::triggers::{ObjectKey, Triggers};

/// Caches the objects that run agents.
pub(crate) struct Workloads {
    pub(crate) accounts: Cache<ServiceAccount>,
    pub(crate) policies: Cache<NetworkPolicy>,
    pub(crate) claims: Cache<PersistentVolumeClaim>,
    pub(crate) sets: Cache<CachedStatefulSet>,
    pub(crate) pods: Cache<Pod>,
    pub(crate) absences: Absences,
}

impl Workloads {
    pub(crate) fn watch(client: &Client, triggers: &Triggers) -> Self {
        fn cache<K: Watched>(client: &Client, triggers: &Triggers) -> Cache<K> {
            let due = triggers.agents.clone();
            Cache::start(
                client,
                AGENT_LABEL,
                move |Change { object, .. }: Change<K>| {
                    let agent = object.labels().get(AGENT_LABEL).cloned();
                    due.add(ObjectKey {
                        namespace: object.namespace().unwrap_or_default(),
                        name: agent.unwrap_or_default(),
                    });
                },
            )
        }
        Self {
            accounts: cache(client, triggers),
            policies: cache(client, triggers),
            claims: cache(client, triggers),
            sets: cache(client, triggers),
            pods: cache(client, triggers),
            absences: Absences::default(),
        }
    }

    pub(crate) async fn synced(&self) {
        tokio::join!(
            self.accounts.synced(),
            self.policies.synced(),
            self.claims.synced(),
            self.sets.synced(),
            self.pods.synced()
        );
    }

    pub(crate) fn has_volume(&self, namespace: &str, agent: &str) -> bool {
        self.claims
            .get(namespace, &cadre_rules::workload::name(agent))
            .is_some()
    }

    pub(crate) fn pod(&self, agent: &Agent) -> Option<Arc<Pod>> {
        let name = cadre_rules::workload::name(&agent.name_any());
        self.pods.get(&agent.namespace()?, &format!("{name}-0"))
    }
}

/// Records since when each agent that should have a pod has had none.
#[derive(Default)]
pub(crate) struct Absences(Mutex<HashMap<ObjectKey, Instant>>);

impl Absences {
    /// Records whether the agent's pod is absent, and if it is, returns for how long.
    pub(crate) fn record(&self, agent: ObjectKey, absent: bool) -> Option<Duration> {
        let mut all = self.0.lock();
        if absent {
            return Some(all.entry(agent).or_insert_with(Instant::now).elapsed());
        }
        all.remove(&agent);
        None
    }
}
