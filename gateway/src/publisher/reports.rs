//! Sending the reports that no run's end has sent.

use std::time::Duration;

use cadre_store::Result;
use tokio::time::sleep;

use super::Publisher;

const TICK: Duration = Duration::from_secs(2);

impl Publisher<'_> {
    pub(super) async fn report_lane(&self) {
        loop {
            sleep(TICK).await;
            if let Err(error) = self.send_reports().await {
                tracing::warn!(%error, "cannot send a sub-agent's report; trying again");
            }
        }
    }

    async fn send_reports(&self) -> Result<()> {
        let mut failure = None;
        for owed in self.0.store.unreported().await? {
            let tenant = self.0.store.bind(owed.tenant);
            // One that fails holds no other back.
            failure = self.0.inbox(&tenant).report(&owed.namespace, owed.message).await.err().or(failure);
        }
        failure.map_or(Ok(()), Err)
    }
}
