//! Polls the pull request of each open Issue.

use std::sync::Arc;

use cadre_core::{
    Core,
    bus::Event,
    remotes::RepositoryId,
    supervisor::{Placement, Registration, Worker, WorkerError},
};
use cadre_crds::Issue;
use cadre_rules::issues::is_closed;
use cadre_services::pull_requests::{self, NextPoll};
use kube::ResourceExt;

use crate::poller::{self, Poller, Subject, TICK};

#[derive(Default)]
struct PullRequests {
    poller: Poller<Polled>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Polled {
    repository: RepositoryId,
    issue: String,
}

inventory::submit!(Registration::of::<PullRequests>());

impl Worker for PullRequests {
    const NAME: &'static str = "pull_requests";
    const RUNS_ON: Placement = Placement::Leader;

    async fn work(&mut self, core: &Arc<Core>) -> Result<(), WorkerError> {
        let directory = &core.cluster.directory;
        let hinted = core.work_queue.forges.take();
        let namespaces = directory.repositories.namespaces();
        let mut subjects = Vec::new();
        for namespace in &namespaces {
            let view = core.cluster.view(namespace);
            for issue in directory.issues.within(namespace) {
                let Some(mut signature) = state_of(core, namespace, &issue) else {
                    continue;
                };
                let name = view
                    .repository_name_of(&issue.name_any())
                    .unwrap_or_default()
                    .to_owned();
                if let Some(repository) = view.repositories.get(&name) {
                    signature += &crate::repository_status::signature(core, repository);
                }
                let repository = RepositoryId {
                    namespace: namespace.clone(),
                    name,
                };
                let is_hurried = hinted.contains(&repository);
                subjects.push(Subject {
                    key: Polled {
                        repository,
                        issue: issue.name_any(),
                    },
                    signature,
                    is_hurried,
                });
            }
        }
        self.poller
            .round(subjects, |polled| tokio::spawn(poll(core.clone(), polled)));
        for namespace in &namespaces {
            pull_requests::withdraw_orphans(core, namespace).await?;
        }
        Ok(())
    }

    async fn wait(&mut self, _: &Core) {
        tokio::time::sleep(TICK).await;
    }
}

/// Returns a text that changes when the Issue moves or the board decides on its merge, or `None` if
/// the Issue needs no polling.
fn state_of(core: &Core, namespace: &str, issue: &Issue) -> Option<String> {
    let runtime = issue.status.as_ref()?.runtime.as_ref()?;
    let pull_request = runtime
        .pull_request
        .as_ref()
        .filter(|_| !is_closed(runtime.phase))?;
    let name = pull_requests::approval_name(&issue.name_any(), &pull_request.head_sha);
    let approval = core.cluster.directory.approvals.get(namespace, &name);
    let decision = approval.and_then(|approval| approval.spec.decision);
    Some(format!(
        "{:?} {:?} {} {decision:?}",
        runtime.phase, runtime.assignee, pull_request.head_sha
    ))
}

async fn poll(core: Arc<Core>, Polled { repository, issue }: Polled) -> NextPoll {
    let namespace = &repository.namespace;
    let error = match pull_requests::poll(&core, namespace, &issue).await {
        Ok(next) => return next,
        Err(error) => error,
    };
    tracing::warn!(namespace, issue, %error, "cannot follow a pull request; trying again");
    core.bus.deliver(Event::RemoteFailed(repository));
    poller::after_error(&error)
}
