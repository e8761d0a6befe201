//! The gateway's background loops, one in each file. The two lists below say where each runs.

mod accounts;
mod agent_status;
mod budget_status;
mod channel_status;
mod edits;
mod event_receiver;
mod event_sender;
mod heartbeats;
mod issue_scheduler;
mod issue_status;
mod issue_timers;
mod leases;
mod notifications;
mod recovery;
mod reports;
mod resumptions;
mod retention;
mod routines;
mod wakes;

use std::{sync::Arc, time::Duration};

use crate::{
    Gateway,
    bus::Event,
    supervisor::{Context, Health, Supervisor},
};

/// How soon a worker tries again what has failed.
const RETRY: Duration = Duration::from_secs(1);

pub(crate) fn on_every_replica(gateway: &Arc<Gateway>) -> Supervisor<Gateway> {
    let mut workers = Supervisor::new(gateway);
    workers.start::<accounts::Accounts>();
    workers.start::<edits::Edits>();
    workers.start::<event_receiver::EventReceiver>();
    workers.start::<event_sender::EventSender>();
    workers.start::<leases::Leases>();
    workers
}

/// One replica at a time leads. A deposed leader's workers may overlap with the next one's for a moment.
fn on_the_leader(gateway: &Arc<Gateway>) -> Supervisor<Gateway> {
    let mut workers = Supervisor::new(gateway);
    workers.start::<agent_status::AgentStatus>();
    workers.start::<budget_status::BudgetStatus>();
    workers.start::<channel_status::ChannelStatus>();
    workers.start::<heartbeats::Heartbeats>();
    workers.start::<issue_scheduler::IssueScheduler>();
    workers.start::<issue_status::IssueStatus>();
    workers.start::<issue_timers::IssueTimers>();
    workers.start::<notifications::Notifications>();
    workers.start::<recovery::Recovery>();
    workers.start::<reports::Reports>();
    workers.start::<resumptions::Resumptions>();
    workers.start::<retention::Retention>();
    workers.start::<routines::Routines>();
    workers.start::<wakes::Wakes>();
    workers
}

impl Context for Gateway {
    fn health(&self) -> &Health {
        &self.health
    }

    fn after_panic(&self) {
        self.bus.publish(Event::Resync);
    }
}
