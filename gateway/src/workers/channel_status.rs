//! Publishes the state of each Channel's account.

use std::{sync::Arc, time::Duration};

use cadre_crds::Channel;
use kube::ResourceExt;
use tokio::time::sleep;

use crate::{
    Gateway,
    channels::{self, status::runtime},
    supervisor::{Worker, WorkerError},
};

const TICK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct ChannelStatus;

impl Worker<Gateway> for ChannelStatus {
    const NAME: &'static str = "channel_status";

    async fn work(&mut self, gateway: &Arc<Gateway>) -> Result<(), WorkerError> {
        publish_channels(gateway).await
    }

    async fn wait(&mut self, _: &Gateway) {
        sleep(TICK).await;
    }
}

async fn publish_channels(gateway: &Gateway) -> Result<(), WorkerError> {
    let all = channels::all(gateway).await;
    if all.is_empty() {
        return Ok(());
    }
    let accounts = Vec::from_iter(all.iter().map(|found| (&found.tenant, &*found.id.name)));
    for (found, state) in all
        .iter()
        .zip(gateway.store.account_states(&accounts).await?)
    {
        // The view's copy may have an old status.
        let Some(channel) = gateway
            .cluster
            .directory
            .channels
            .get(&found.id.namespace, &found.id.name)
        else {
            continue;
        };
        let runtime = runtime(&channel, &state);
        if channel
            .status
            .as_ref()
            .and_then(|status| status.channel_runtime.clone())
            .unwrap_or_default()
            != runtime
        {
            gateway
                .status
                .write::<Channel>(&found.id.namespace, &channel.name_any(), &runtime)
                .await?;
        }
    }
    Ok(())
}
