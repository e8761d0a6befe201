//! Polls the forge of each Trigger that waits for a label.

use std::{sync::Arc, time::Duration};

use cadre_core::{
    Core,
    bus::TriggerId,
    remotes::RepositoryId,
    supervisor::{Placement, Registration, Worker, WorkerError},
};
use cadre_services::{pull_requests::NextPoll, triggers::poll_labels};

use crate::{
    poller::{self, Poller, Subject, TICK},
    repository_status, triggers,
};

const INTERVAL: Duration = Duration::from_secs(30);

#[derive(Default)]
struct TriggerLabels {
    poller: Poller<TriggerId>,
}

inventory::submit!(Registration::of::<TriggerLabels>());

impl Worker for TriggerLabels {
    const NAME: &'static str = "trigger_labels";
    const RUNS_ON: Placement = Placement::Leader;

    async fn work(&mut self, core: &Arc<Core>) -> Result<(), WorkerError> {
        let directory = &core.cluster.directory;
        let hinted = core.work_queue.labels.take();
        let mut subjects = Vec::new();
        for trigger in directory.triggers.store().state() {
            let key = TriggerId::of(&trigger);
            if trigger.spec.suspend != Some(true)
                && let Some(label) = &trigger.spec.label
                && let Some(repository) = directory
                    .repositories
                    .get(&key.namespace, &label.repository)
            {
                let of_repository = repository_status::signature(core, &repository);
                subjects.push(Subject {
                    signature: triggers::signature(&trigger) + &of_repository,
                    is_hurried: hinted.contains(&RepositoryId::of(&repository)),
                    key,
                });
            }
        }
        self.poller
            .round(subjects, |id| tokio::spawn(poll(core.clone(), id)));
        Ok(())
    }

    async fn wait(&mut self, _: &Core) {
        tokio::time::sleep(TICK).await;
    }
}

async fn poll(core: Arc<Core>, TriggerId { namespace, name }: TriggerId) -> NextPoll {
    let Some(trigger) = core.cluster.directory.triggers.get(&namespace, &name) else {
        return NextPoll::After(INTERVAL);
    };
    let Err(error) = poll_labels(&core, &trigger).await else {
        return NextPoll::After(INTERVAL);
    };
    tracing::warn!(namespace, trigger = name, %error, "cannot read a forge's labels; trying again");
    poller::after_error(&error)
}
