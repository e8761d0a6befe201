//! Holds the caches of the CadreGateway and of the objects that run it.

use cadre_crds::CadreGateway;
use cadre_watch::{Cache, Watched};
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        apps::v1::Deployment,
        core::v1::{Pod, Service},
        policy::v1::PodDisruptionBudget,
    },
};
use kube::{Api, Client, Resource};

use crate::{pods::GATEWAY_LABEL, triggers::Triggers};

/// Caches the CadreGateway, and the objects that run it.
pub(crate) struct Gateways {
    pub(crate) all: Cache<CadreGateway>,
    pub(crate) deployments: Cache<Deployment>,
    pub(crate) services: Cache<Service>,
    pub(crate) budgets: Cache<PodDisruptionBudget>,
    pub(crate) pods: Cache<Pod>,
}

impl Gateways {
    pub(crate) fn watch(client: &Client, home: &str, triggers: &Triggers) -> Self {
        fn cache<K: Watched + Resource<Scope = NamespaceResourceScope>>(
            client: &Client,
            home: &str,
            triggers: &Triggers,
        ) -> Cache<K> {
            let selector = format!("{}={}", GATEWAY_LABEL.key, GATEWAY_LABEL.value);
            let triggers = triggers.clone();
            Cache::start_on(
                Api::namespaced(client.clone(), home),
                &selector,
                |_| (),
                move |_| triggers.gateway_changed(),
            )
        }
        let own = triggers.clone();
        Self {
            all: Cache::start(client, "", move |_| own.gateway_changed()),
            deployments: cache(client, home, triggers),
            services: cache(client, home, triggers),
            budgets: cache(client, home, triggers),
            pods: cache(client, home, triggers),
        }
    }

    pub(crate) async fn synced(&self) {
        tokio::join!(
            self.all.synced(),
            self.deployments.synced(),
            self.services.synced(),
            self.budgets.synced(),
            self.pods.synced()
        );
    }
}
