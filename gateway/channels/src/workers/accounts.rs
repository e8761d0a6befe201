//! Takes over each chat account that no other replica owns, until this one drains.

use std::{collections::HashMap, sync::Arc, time::Duration};

use cadre_core::{
    Core,
    accounts::ChannelId,
    supervisor::{Placement, Registration, Worker, WorkerError},
};
use cadre_platforms::Account;
use cadre_store::Lease;
use kube::ResourceExt;
use tokio::{task::JoinHandle, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::{ChatAccount, owner};

/// A new Secret, or an account whose owner has died, is noticed within this time.
const TICK: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Accounts {
    owned: HashMap<ChannelId, Owned>,
}

/// This is the task that listens and sends for one account.
struct Owned {
    settings: TaskSettings,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

/// A task is started with these settings, and is replaced when any of them changes.
#[derive(Clone, PartialEq)]
struct TaskSettings {
    channel_uid: Option<String>,
    tenant: i64,
    account: Account,
    replica: Lease,
}

impl TaskSettings {
    fn of(core: &Core, account: &ChatAccount, replica: &Lease) -> Self {
        Self {
            channel_uid: account.channel.uid(),
            tenant: account.tenant.id(),
            account: core.open_account(&account.channel).0,
            replica: replica.clone(),
        }
    }
}

inventory::submit!(Registration::of::<Accounts>());

impl Worker for Accounts {
    const NAME: &'static str = "accounts";
    const RUNS_ON: Placement = Placement::EveryReplica;

    async fn work(&mut self, core: &Arc<Core>) -> Result<(), WorkerError> {
        if core.replica.draining.is_cancelled() {
            return Ok(());
        }
        self.owned.retain(|_, owned| !owned.task.is_finished());
        core.metrics.accounts.set(self.owned.len() as i64);
        let all = crate::chat_accounts(core).await;
        let Some(lease) = core.replica.membership.lease() else {
            for owned in self.owned.values() {
                owned.stop.cancel();
            }
            return Ok(());
        };
        let wanted: HashMap<_, _> = all
            .iter()
            .map(|account| (&account.id, TaskSettings::of(core, account, &lease)))
            .collect();
        core.accounts
            .opened
            .lock()
            .retain(|id, _| wanted.contains_key(id));
        for (id, owned) in &self.owned {
            if wanted.get(id) != Some(&owned.settings) {
                owned.stop.cancel();
            }
        }

        let free = Vec::from_iter(
            all.iter()
                .filter(|account| !self.owned.contains_key(&account.id)),
        );
        if free.is_empty() {
            return Ok(());
        }
        let accounts = Vec::from_iter(
            free.iter()
                .map(|account| (&account.tenant, &*account.id.name)),
        );
        let taken = core.store.take_accounts(&accounts, &lease).await?;
        for (account, account_lease) in free.into_iter().zip(taken) {
            let Some(account_lease) = account_lease else {
                continue;
            };
            let stop = core.replica.draining.child_token();
            let task = core.replica.tasks.spawn(owner::run(
                core.clone(),
                account.channel.clone(),
                account_lease,
                stop.clone(),
            ));
            let settings = wanted[&account.id].clone();
            self.owned.insert(
                account.id.clone(),
                Owned {
                    settings,
                    stop,
                    task,
                },
            );
        }
        core.metrics.accounts.set(self.owned.len() as i64);
        Ok(())
    }

    async fn wait(&mut self, core: &Core) {
        let is_changing = self.owned.values().any(|owned| owned.stop.is_cancelled());
        let pause = if is_changing { TICK / 20 } else { TICK };
        let _ = timeout(pause, core.bus.accounts.notified()).await;
    }
}
