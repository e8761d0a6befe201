//! The gateway reads the cluster through these watch caches.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use cadre_crds::CREDENTIAL_LABEL;
use cadre_rules::{
    CompanyView,
    companies::GATEWAY_ROLE,
    models::{ModelProblem, ResolvedModel},
    secrets::SecretProblem,
    workload,
};
use cadre_store::{Store, Tenant, TenantSummary};
use cadre_watch::{Directory, Edit, Grant, GrantedCache};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Client, Config, ResourceExt, api::ObjectMeta};
use sha2::{Digest, Sha256};
use tokio::sync::{Mutex, mpsc};

use crate::{
    auth::User,
    bus::AgentId,
    error::{ErrorKind, ServiceError, ServiceResult},
    work_queue::WorkQueue,
};

/// A new replica waits this long for the keys of companies. One that it may not read delays it no more.
const KEYS_PATIENCE: Duration = Duration::from_secs(15);

/// The key is a namespace's UID.
pub type Tenants = moka::future::Cache<String, Tenant>;

pub struct Cluster {
    pub client: Client,
    config: Config,
    pub directory: Arc<Directory>,
    /// These are the changes that this replica has yet to act on.
    pub edits: Mutex<mpsc::UnboundedReceiver<Edit>>,
    secrets: GrantedCache<Secret>,
    store: Store,
    pub tenants: Tenants,
    /// These are fetched on demand, since a watch would hold every ConfigMap of the cluster.
    config_maps: moka::future::Cache<ConfigMapId, BTreeMap<String, String>>,
}

#[derive(PartialEq, Eq, Hash)]
struct ConfigMapId {
    namespace: String,
    name: String,
}

/// This is a key or token. It has no `Debug` or `Display`, so it cannot slip into a log.
pub struct Credential(pub Vec<u8>);

impl Cluster {
    pub fn watch(client: Client, config: Config, store: Store, work_queue: Arc<WorkQueue>) -> Self {
        let home = config.default_namespace.clone();
        let (directory, edits) = Directory::start(&client, &home);
        let issues = directory.issues.clone();
        let grant = Grant {
            home: home.clone(),
            binding: GATEWAY_ROLE,
            selector: format!("{CREDENTIAL_LABEL}=true"),
            trim: |_| (),
        };
        // A new key may mend the Issues that stopped on the old one. The host's keys serve every
        // company.
        let key_changed = move |namespace: &str, _| {
            let concerned = if namespace == home {
                issues.namespaces()
            } else {
                vec![namespace.to_owned()]
            };
            for namespace in &concerned {
                work_queue.work_may_be_due(namespace);
            }
        };
        Self {
            edits: edits.into(),
            directory: directory.into(),
            secrets: GrantedCache::start(&client, grant, key_changed),
            tenants: moka::future::Cache::new(100_000),
            config_maps: moka::future::Cache::builder()
                .max_capacity(1000)
                .time_to_live(Duration::from_secs(5))
                .build(),
            client,
            config,
            store,
        }
    }

    pub async fn synced(&self) {
        tokio::join!(self.directory.synced(), self.secrets.synced());
        let keys = async {
            for namespace in self.directory.company_namespaces() {
                self.secrets.listed(&namespace).await;
            }
        };
        if tokio::time::timeout(KEYS_PATIENCE, keys).await.is_err() {
            tracing::warn!("cannot read the Secrets of some companies; their objects say why");
        }
    }

    /// Returns a client with a person's own rights, and none of the gateway's.
    pub fn client_of(&self, user: &User) -> kube::Result<Client> {
        let mut config = self.config.clone();
        config.auth_info = user.auth_info(&self.config.auth_info);
        config.try_into()
    }

    /// Returns the namespace where Cadre is installed.
    pub fn home(&self) -> &str {
        &self.config.default_namespace
    }

    pub fn view(&self, namespace: &str) -> Arc<CompanyView> {
        self.directory.view(namespace)
    }

    /// Spares a caller the wait for a pod that is known not to come.
    pub fn can_start(&self, AgentId { namespace, name }: &AgentId) -> ServiceResult<()> {
        let agent = self.directory.agents.get(namespace, name);
        match agent.as_deref().and_then(workload::fault) {
            Some(why) => Err(ServiceError::new(
                ErrorKind::Conflict,
                "AgentInvalid",
                format!("agent {name} is not ready: {why}"),
            )),
            None => Ok(()),
        }
    }

    pub fn uid_of(&self, namespace: &str) -> ServiceResult<String> {
        let missing = || {
            ServiceError::new(
                ErrorKind::NotFound,
                "CompanyNotFound",
                format!("namespace {namespace} does not exist"),
            )
        };
        self.directory
            .namespaces
            .get("", namespace)
            .and_then(|namespace| namespace.uid())
            .ok_or_else(missing)
    }

    /// Returns whether the namespace that a tenant was made for still exists.
    pub fn is_bound(&self, tenant: &TenantSummary) -> bool {
        self.has_namespace(&tenant.namespace, &tenant.namespace_uid)
    }

    /// Returns whether this very namespace exists. A later one of the same name does not count.
    pub fn has_namespace(&self, name: &str, uid: &str) -> bool {
        self.uid_of(name).is_ok_and(|current| current == uid)
    }

    /// Returns the rows of the namespace that has this name now.
    pub async fn tenant(&self, namespace: &str) -> ServiceResult<Tenant> {
        let uid = self.uid_of(namespace)?;
        let tenant = self
            .tenants
            .try_get_with_by_ref(&uid, async {
                Ok(self.store.tenant(namespace, &uid).await?)
            })
            .await;
        let tenant = tenant.map_err(Arc::<ServiceError>::unwrap_or_clone)?;
        tenant.limit_inbox(self.view(namespace).terms.max_inbox_bytes);
        Ok(tenant)
    }

    /// Returns a ConfigMap's data, which is empty if it cannot be read.
    pub async fn config_map(&self, namespace: &str, name: &str) -> BTreeMap<String, String> {
        let read = async {
            let api = kube::Api::<ConfigMap>::namespaced(self.client.clone(), namespace);
            tokio::time::timeout(Duration::from_secs(2), api.get(name))
                .await
                .ok()?
                .ok()?
                .data
        };
        let id = ConfigMapId {
            namespace: namespace.into(),
            name: name.into(),
        };
        self.config_maps
            .get_with(id, async { read.await.unwrap_or_default() })
            .await
    }

    pub fn secret(
        &self,
        namespace: &str,
        name: &str,
        key: &str,
    ) -> Result<Credential, SecretProblem> {
        let unreadable = || SecretProblem::SecretNotReadable {
            namespace: namespace.into(),
            name: name.into(),
        };
        let secret = self.secrets.get(namespace, name).ok_or_else(unreadable)?;
        // `echo` and editors end a value with a newline, and some editors begin it with a byte
        // order mark.
        let value = secret
            .data
            .as_ref()
            .and_then(|data| data.get(key))
            .map(|value| value.0.as_slice());
        let value = value.map(|value| value.strip_prefix("\u{feff}".as_bytes()).unwrap_or(value));
        match value.map(|value| value.trim_ascii()) {
            Some(value) if !value.is_empty() => Ok(Credential(value.to_vec())),
            _ => Err(SecretProblem::SecretKeyNotFound {
                name: name.into(),
                key: key.into(),
            }),
        }
    }

    /// Returns a text that changes with each edit of a labelled Secret.
    pub fn secret_version(&self, namespace: &str, name: &str) -> Option<String> {
        self.secrets.get(namespace, name)?.resource_version()
    }

    /// Returns a digest of all that people edit to mend an agent's failing runs: its spec, the
    /// Company's, its Providers, their Secrets and the prices.
    pub fn setup_digest(&self, view: &CompanyView, agent: &str) -> String {
        let version = |meta: &ObjectMeta| format!("{:?} {:?}", meta.uid, meta.generation);
        let Some(agent) = view.agents.get(agent) else {
            return String::new();
        };
        let mut versions = vec![version(&agent.metadata), view.prices.date().to_string()];
        versions.extend(
            view.company
                .iter()
                .map(|company| version(&company.metadata)),
        );
        for model in view.models_of(agent) {
            let provider = &model.provider;
            versions.push(version(&provider.metadata));
            for credential in provider.spec.credentials.iter().flatten() {
                let secret = self.secrets.get(
                    &provider.namespace().unwrap_or_default(),
                    &credential.secret_key_ref.name,
                );
                versions.extend(secret.and_then(|secret| secret.resource_version()));
            }
        }
        hex::encode(&Sha256::digest(versions.join(","))[..8])
    }

    /// Returns the keys with which `agent` may call the model.
    pub fn keys_to(
        &self,
        model: &ResolvedModel,
        agent: &AgentId,
    ) -> Result<Vec<Credential>, ModelProblem> {
        model.credentials(&agent.name, |namespace, key| {
            self.secret(namespace, &key.name, &key.key)
        })
    }
}
