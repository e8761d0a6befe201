//! Stands in for the scheduler, the kubelet and a volume provisioner, for agents' pods only.
//!
//! A pod becomes a `cadre agent` process with a real token bound to that pod. A claim becomes a
//! folder, which is removed when the claim is.

use std::{
    collections::HashMap,
    ffi::OsString,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use cadre_crds::AGENT_LABEL;
use cadre_process::{Group, Signal};
use cadre_rules::workload::AUDIENCE;
use cadre_watch::{Cache, Change};
use k8s_openapi::{
    api::core::v1::{
        ConfigMap, ConfigMapKeySelector, EnvVar, PersistentVolumeClaim, Pod, Secret,
        SecretKeySelector, ServiceAccount,
    },
    jiff::Timestamp,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::sleep};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    folder::{private_folder, write_private},
    servers::{command, spawn_logged},
};

const NAME: &str = "cadre-up";
const TOKEN_LIFE: Duration = Duration::from_secs(3600);
/// The token's age is checked this often against the wall clock, which runs while a laptop sleeps.
const TOKEN_CHECK: Duration = Duration::from_secs(5);

struct Node {
    client: Client,
    executable: PathBuf,
    root: PathBuf,
}

pub(crate) async fn run(
    client: Client,
    executable: PathBuf,
    root: PathBuf,
    stop: CancellationToken,
) {
    let (pod_sender, mut changed_pods) = mpsc::unbounded_channel::<Change<Pod>>();
    let (claim_sender, mut changed_claims) = mpsc::unbounded_channel();
    let pods = Cache::start(&client, AGENT_LABEL, move |change: Change<Pod>| {
        drop(pod_sender.send(change))
    });
    let claims = Cache::start(
        &client,
        AGENT_LABEL,
        move |change: Change<PersistentVolumeClaim>| drop(claim_sender.send(change)),
    );
    let node = Arc::new(Node {
        client,
        executable,
        root,
    });
    let tasks = TaskTracker::new();
    let mut running: HashMap<Option<String>, CancellationToken> = HashMap::new();
    loop {
        tokio::select! {
            Some(Change { object, before, .. }) = changed_pods.recv() => {
                for pod in before.into_iter().chain([object]) {
                    let Some(now) = current(&pods, &pod) else {
                        if let Some(deleted) = running.remove(&pod.uid()) {
                            deleted.cancel();
                        }
                        continue;
                    };
                    let deleted = running.entry(pod.uid()).or_insert_with(|| {
                        let deleted = CancellationToken::new();
                        let node = node.clone();
                        tasks.spawn(node.run_pod(pod.clone(), deleted.clone(), stop.clone()));
                        deleted
                    });
                    if now.metadata.deletion_timestamp.is_some() {
                        deleted.cancel();
                    }
                }
            }
            Some(Change { object: claim, .. }) = changed_claims.recv() => {
                if current(&claims, &claim).is_none() {
                    tasks.spawn(node.clone().release(claim));
                }
            }
            () = stop.cancelled() => break,
        }
    }
    tasks.close();
    tasks.wait().await;
}

/// Returns the object as it is now, unless it is gone or another has its name.
fn current<K: cadre_watch::Watched>(cache: &Cache<K>, object: &K) -> Option<Arc<K>> {
    cache
        .get(&object.namespace()?, &object.name_any())
        .filter(|now| now.uid() == object.uid())
}

impl Node {
    fn api<
        K: cadre_watch::Watched + kube::Resource<Scope = k8s_openapi::NamespaceResourceScope>,
    >(
        &self,
        neighbour: &impl ResourceExt,
    ) -> Api<K> {
        Api::namespaced(
            self.client.clone(),
            &neighbour.namespace().unwrap_or_default(),
        )
    }

    fn volume(&self, claim: &PersistentVolumeClaim) -> PathBuf {
        let namespace = claim.namespace().unwrap_or_default();
        let uid = claim.uid().unwrap_or_default();
        self.root
            .join(format!("volumes/{namespace}/{}.{uid:.8}", claim.name_any()))
    }

    async fn release(self: Arc<Self>, claim: Arc<PersistentVolumeClaim>) {
        // A claim also leaves the cache by losing its label, and that must not cost its data.
        let now = self
            .api::<PersistentVolumeClaim>(&*claim)
            .get_opt(&claim.name_any())
            .await;
        if now.is_ok_and(|now| now.is_none_or(|now| now.uid() != claim.uid())) {
            // An agent that never woke has no folder.
            let _ = tokio::fs::remove_dir_all(self.volume(&claim)).await;
        }
    }

    /// Runs the pod until it is `deleted`, or until `stop`, which leaves it for the next start.
    async fn run_pod(
        self: Arc<Self>,
        pod: Arc<Pod>,
        deleted: CancellationToken,
        stop: CancellationToken,
    ) {
        let token_file = self.root.join("tokens").join(pod.uid().unwrap_or_default());
        let mut process = None;
        let restart = async {
            for restarts in 0.. {
                if let Err(error) = self
                    .run_once(&pod, &token_file, restarts, &mut process)
                    .await
                {
                    eprintln!(
                        "pod {}/{}: {error:#}",
                        pod.namespace().unwrap_or_default(),
                        pod.name_any()
                    );
                }
                process = None;
                sleep(Duration::from_millis(250 << restarts.min(5))).await;
            }
        };
        let grace = tokio::select! {
            () = restart => Some(0),
            () = deleted.cancelled() => None,
            () = stop.cancelled() => Some(1),
        };
        let requested_grace = async || {
            self.api::<Pod>(&*pod)
                .get(&pod.name_any())
                .await
                .ok()
                .filter(|now| now.uid() == pod.uid())?
                .metadata
                .deletion_grace_period_seconds
        };
        let grace = if grace.is_none() {
            requested_grace().await
        } else {
            grace
        };
        if let Some(process) = process {
            let grace = Duration::from_secs(grace.unwrap_or(1).unsigned_abs());
            tokio::select! {
                () = Group::stop(process, Signal::TERM, grace) => (),
                () = stop.cancelled(), if deleted.is_cancelled() => (),
            }
        }
        // The token may never have been written.
        let _ = std::fs::remove_file(token_file);
        let preconditions = Some(Preconditions {
            uid: pod.uid(),
            resource_version: None,
        });
        let at_once = DeleteParams {
            grace_period_seconds: Some(0),
            preconditions,
            ..DeleteParams::default()
        };
        while deleted.is_cancelled() && !stop.is_cancelled() {
            match self
                .api::<Pod>(&*pod)
                .delete(&pod.name_any(), &at_once)
                .await
            {
                Err(error) if !is_not_found_or_conflict(&error) => {
                    sleep(Duration::from_secs(1)).await
                }
                _ => break,
            }
        }
    }

    async fn run_once(
        &self,
        pod: &Pod,
        token_file: &Path,
        restarts: u32,
        process: &mut Option<Group>,
    ) -> Result<()> {
        let name = pod.name_any();
        let spec = pod.spec.as_ref().context("it has no spec")?;
        let claim = spec
            .volumes
            .iter()
            .flatten()
            .find_map(|volume| volume.persistent_volume_claim.as_ref());
        let claim = self
            .api(pod)
            .get(&claim.context("it has no claim")?.claim_name)
            .await?;
        let volume = self.volume(&claim);
        private_folder(&volume)?;
        // Only a pod that has a node is deleted gracefully.
        let binding =
            json!({"metadata": {"name": name, "uid": pod.uid()}, "target": {"name": NAME}});
        match self
            .api::<Pod>(pod)
            .create_subresource::<_, Value>("binding", &name, &PostParams::default(), &binding)
            .await
        {
            Err(error) if !is_not_found_or_conflict(&error) => return Err(error.into()),
            _ => (),
        }
        let mut renew_at = self.issue_token(pod, token_file).await?;

        let mut agent = command(&self.executable);
        for variable in spec
            .containers
            .iter()
            .flat_map(|container| container.env.iter().flatten())
        {
            match self.value(pod, variable).await {
                Ok(value) => agent.env(&variable.name, value),
                Err(error) => {
                    let waiting = json!({"waiting": {
                        "reason": "CreateContainerConfigError",
                        "message": error.to_string(),
                    }});
                    self.report(pod, restarts, waiting).await?;
                    return Err(error);
                }
            };
        }
        if restarts == 0 && (spec.init_containers.is_some() || spec.runtime_class_name.is_some()) {
            eprintln!(
                "pod {name} runs on this machine's programs: `cadre up` has no images or runtime classes"
            );
        }
        // The volume is an argument, so that `ps` tells agents apart. Their environments are hidden.
        agent
            .args(["agent", "--confine", "--data"])
            .arg(&volume)
            .env_remove("CADRE_DATA")
            .env("CADRE_TOKEN_FILE", token_file);
        let log = self.root.join(format!(
            "logs/{}.{name}.log",
            pod.namespace().unwrap_or_default()
        ));
        let process = process.insert(spawn_logged(&mut agent, &log)?);
        self.report(
            pod,
            restarts,
            json!({"running": {"startedAt": Timestamp::now()}}),
        )
        .await?;
        loop {
            tokio::select! {
                status = process.child.wait() => {
                    let status = status?;
                    let code = status.code().unwrap_or(137);
                    self.report(pod, restarts, json!({"terminated": {"exitCode": code}})).await?;
                    anyhow::bail!("ended with {status} and is restarted; see {}", log.display());
                }
                () = sleep(TOKEN_CHECK) => if Timestamp::now() > renew_at {
                    renew_at = self.issue_token(pod, token_file).await.unwrap_or(renew_at);
                },
            }
        }
    }

    /// Writes a new token to `file`, and returns when to issue the next one.
    async fn issue_token(&self, pod: &Pod, file: &Path) -> Result<Timestamp> {
        let account = pod
            .spec
            .as_ref()
            .and_then(|spec| spec.service_account_name.as_deref())
            .unwrap_or("default");
        let bound_to =
            json!({"apiVersion": "v1", "kind": "Pod", "name": pod.name_any(), "uid": pod.uid()});
        let request = json!({"spec": {
            "audiences": [AUDIENCE],
            "expirationSeconds": TOKEN_LIFE.as_secs(),
            "boundObjectRef": bound_to,
        }});
        let issued: Value = self
            .api::<ServiceAccount>(pod)
            .create_subresource("token", account, &PostParams::default(), &request)
            .await?;
        write_private(
            file,
            issued["status"]["token"]
                .as_str()
                .context("the API server issued no token")?,
        )?;
        Ok(Timestamp::now() + TOKEN_LIFE / 2)
    }

    async fn value(&self, pod: &Pod, variable: &EnvVar) -> Result<OsString> {
        let source = variable.value_from.clone().unwrap_or_default();
        let missing = |name: &str, key: &str| format!("{name} does not exist, or has no key {key}");
        if let Some(SecretKeySelector { name, key, .. }) = source.secret_key_ref {
            let value = self
                .api::<Secret>(pod)
                .get_opt(&name)
                .await?
                .and_then(|secret| secret.data?.remove(&key));
            return Ok(OsString::from_vec(
                value.with_context(|| missing(&name, &key))?.0,
            ));
        }
        if let Some(ConfigMapKeySelector { name, key, .. }) = source.config_map_key_ref {
            let value = self
                .api::<ConfigMap>(pod)
                .get_opt(&name)
                .await?
                .and_then(|map| map.data?.remove(&key));
            return Ok(value.with_context(|| missing(&name, &key))?.into());
        }
        Ok(variable
            .value
            .clone()
            .unwrap_or_default()
            .replace("$$", "$")
            .into())
    }

    async fn report(&self, pod: &Pod, restarts: u32, state: Value) -> Result<()> {
        let ready = !state["running"].is_null();
        let status = json!({"status": {
            "phase": "Running",
            "conditions": [{
                "type": "Ready",
                "status": if ready { "True" } else { "False" },
                "lastTransitionTime": Timestamp::now(),
            }],
            "containerStatuses": [{
                "name": "agent",
                "image": "cadre",
                "imageID": "",
                "ready": ready,
                "restartCount": restarts,
                "state": state,
            }],
        }});
        self.api::<Pod>(pod)
            .patch_status(
                &pod.name_any(),
                &PatchParams::default(),
                &Patch::Strategic(status),
            )
            .await?;
        Ok(())
    }
}

/// Returns whether a request failed because it was already done or its object is gone.
fn is_not_found_or_conflict(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.is_not_found() || status.is_conflict())
}
