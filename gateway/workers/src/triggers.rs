//! Carries out the events that Triggers have stored, and publishes each Trigger's status.

use std::{sync::Arc, time::Duration};

use cadre_core::{
    Core,
    bus::TriggerId,
    error::ServiceResult,
    supervisor::{Placement, Registration, Worker, WorkerError},
};
use cadre_crds::Trigger;
use cadre_services::{
    pull_requests::NextPoll,
    triggers::{self, Remaining},
};
use kube::ResourceExt;

use crate::poller::{self, Poller, Subject, TICK};

/// A Trigger with no news is looked at this often, since its day may have ended.
const IDLE: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Triggers {
    poller: Poller<TriggerId>,
}

inventory::submit!(Registration::of::<Triggers>());

impl Worker for Triggers {
    const NAME: &'static str = "triggers";
    const RUNS_ON: Placement = Placement::Leader;

    async fn work(&mut self, core: &Arc<Core>) -> Result<(), WorkerError> {
        let hinted = core.work_queue.triggers.take();
        let mut subjects = Vec::new();
        for trigger in core.cluster.directory.triggers.store().state() {
            let key = TriggerId::of(&trigger);
            subjects.push(Subject {
                signature: signature(&trigger),
                is_hurried: hinted.contains(&key),
                key,
            });
        }
        self.poller
            .round(subjects, |id| tokio::spawn(tend(core.clone(), id)));
        Ok(())
    }

    async fn wait(&mut self, _: &Core) {
        tokio::time::sleep(TICK).await;
    }
}

/// Returns a text that changes with each edit of the Trigger's spec.
pub(crate) fn signature(trigger: &Trigger) -> String {
    format!("{:?} {:?}", trigger.uid(), trigger.metadata.generation)
}

async fn tend(core: Arc<Core>, id: TriggerId) -> NextPoll {
    let carried_out = triggers::carry_out(&core, &id).await;
    let problem = carried_out.as_ref().err().map(ToString::to_string);
    if let Err(error) = publish(&core, &id, problem).await {
        let TriggerId { namespace, name } = id;
        tracing::warn!(namespace, trigger = name, %error, "cannot publish a Trigger's status");
        return NextPoll::After(crate::RETRY);
    }
    match carried_out {
        Ok(Remaining::Nothing) => NextPoll::After(IDLE),
        Ok(Remaining::Something) => NextPoll::After(TICK),
        Err(error) => poller::after_error(&error),
    }
}

async fn publish(core: &Core, id: &TriggerId, filing_problem: Option<String>) -> ServiceResult<()> {
    let TriggerId { namespace, name } = id;
    let Some(trigger) = core.cluster.directory.triggers.get(namespace, name) else {
        return Ok(());
    };
    let mut runtime = triggers::report(core, &trigger).await?;
    runtime.filing_problem = filing_problem;
    let published = trigger.status.as_ref().and_then(|it| it.runtime.as_ref());
    if published != Some(&runtime) {
        let status = &core.status;
        status.write::<Trigger>(namespace, name, &runtime).await?;
    }
    Ok(())
}
