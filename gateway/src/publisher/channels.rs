//! How each Channel's account fares.

use std::{error::Error, time::Duration};

use cadre_crds::Channel;
use kube::ResourceExt;
use tokio::time::sleep;

use super::Publisher;
use crate::channels::{self, status::runtime};

const TICK: Duration = Duration::from_secs(1);

impl Publisher<'_> {
    pub(super) async fn channel_lane(&self) {
        loop {
            sleep(TICK).await;
            if let Err(error) = self.publish_channels().await {
                tracing::warn!(%error, "cannot publish the state of Channels; trying again");
            }
        }
    }

    async fn publish_channels(&self) -> Result<(), Box<dyn Error + Send + Sync>> {
        let all = channels::all(self.0).await;
        if all.is_empty() {
            return Ok(());
        }
        let accounts = Vec::from_iter(all.iter().map(|found| (&found.tenant, &*found.id.name)));
        for (found, state) in all.iter().zip(self.0.store.account_states(&accounts).await?) {
            // The view's copy may have an old status.
            let Some(channel) = self.0.cluster.directory.channels.get(&found.id.namespace, &found.id.name) else {
                continue;
            };
            let runtime = runtime(&channel, &state);
            if channel.status.as_ref().and_then(|status| status.channel_runtime.clone()).unwrap_or_default() != runtime
            {
                self.write::<Channel>(&found.id.namespace, &channel.name_any(), &runtime).await?;
                self.pace().await;
            }
        }
        Ok(())
    }
}
