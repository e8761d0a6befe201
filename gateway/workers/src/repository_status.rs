//! Tries each Repository's address and credential, and publishes the result.

use std::{sync::Arc, time::Duration};

use cadre_core::{
    Core,
    error::ServiceResult,
    remotes::RepositoryId,
    supervisor::{Placement, Registration, Worker, WorkerError},
};
use cadre_crds::{Repository, RepositoryRuntime};
use cadre_services::pull_requests::NextPoll;
use kube::ResourceExt;

use crate::poller::{self, Poller, Subject, TICK};

/// A Repository that works is tried this often, and at once when a call to it fails.
const RECHECK: Duration = Duration::from_secs(600);

#[derive(Default)]
struct RepositoryStatus {
    poller: Poller<RepositoryId>,
}

inventory::submit!(Registration::of::<RepositoryStatus>());

impl Worker for RepositoryStatus {
    const NAME: &'static str = "repository_status";
    const RUNS_ON: Placement = Placement::Leader;

    async fn work(&mut self, core: &Arc<Core>) -> Result<(), WorkerError> {
        let failed = core.work_queue.failed_remotes.take();
        let mut subjects = Vec::new();
        for repository in core.cluster.directory.repositories.store().state() {
            let key = RepositoryId::of(&repository);
            let runtime = repository
                .status
                .as_ref()
                .and_then(|status| status.runtime.as_ref());
            let is_known_to_fail = runtime.is_some_and(|runtime| runtime.reason.is_some());
            let is_hurried = failed.contains(&key) && !is_known_to_fail;
            subjects.push(Subject {
                signature: signature(core, &repository),
                is_hurried,
                key,
            });
        }
        self.poller
            .round(subjects, |id| tokio::spawn(publish(core.clone(), id)));
        Ok(())
    }

    async fn wait(&mut self, _: &Core) {
        tokio::time::sleep(TICK).await;
    }
}

/// Returns a text that changes with each edit of the Repository's spec or of its Secret.
pub(crate) fn signature(core: &Core, repository: &Repository) -> String {
    let namespace = repository.namespace().unwrap_or_default();
    let secret = repository.spec.secret_ref.as_ref();
    let version = secret.and_then(|secret| core.cluster.secret_version(&namespace, &secret.name));
    format!(
        "{:?} {:?} {version:?}",
        repository.uid(),
        repository.metadata.generation
    )
}

async fn default_branch(core: &Core, repository: &Repository) -> ServiceResult<Option<String>> {
    Ok(core.open_remote(repository)?.remote.check().await?)
}

async fn publish(core: Arc<Core>, RepositoryId { namespace, name }: RepositoryId) -> NextPoll {
    let Some(repository) = core.cluster.directory.repositories.get(&namespace, &name) else {
        return NextPoll::After(RECHECK);
    };
    let mut runtime = RepositoryRuntime::default();
    runtime.generation = repository.metadata.generation.unwrap_or_default();
    let next = match default_branch(&core, &repository).await {
        Ok(branch) => {
            runtime.default_branch = branch.map(|name| format!("{name:.200}"));
            NextPoll::After(RECHECK)
        }
        Err(error) => {
            runtime.reason = Some(error.code.clone());
            runtime.message = Some(error.message.clone());
            poller::after_error(&error)
        }
    };
    let published = repository
        .status
        .as_ref()
        .and_then(|status| status.runtime.as_ref());
    if published != Some(&runtime)
        && let Err(error) = core
            .status
            .write::<Repository>(&namespace, &name, &runtime)
            .await
    {
        tracing::warn!(namespace, repository = name, %error, "cannot publish a Repository's status");
        return NextPoll::After(crate::RETRY);
    }
    next
}
