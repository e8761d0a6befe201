//! Slows down senders who found a queue full, and did not wait as they were told.

use std::time::Duration;

use cadre_core::{bus::AgentId, web::ApiError};
use cadre_services::inbox::SubmitError;
use moka::sync::Cache;

const REMEMBERED: Duration = Duration::from_secs(2);
/// A refusal that came at once would only bring the next request at once.
const DELAY: Duration = Duration::from_secs(1);

#[derive(PartialEq, Eq, Hash)]
pub(super) struct FloodKey {
    pub(super) agent: AgentId,
    pub(super) sender: String,
}

pub(crate) struct Floods(Cache<FloodKey, ()>);

impl Default for Floods {
    fn default() -> Self {
        Self(
            Cache::builder()
                .max_capacity(10_000)
                .time_to_live(REMEMBERED)
                .build(),
        )
    }
}

impl Floods {
    pub(super) fn note(&self, flood: FloodKey) {
        self.0.insert(flood, ());
    }

    /// Refuses a sender who has just been refused, without asking the database.
    pub(super) async fn check(&self, flood: &FloodKey) -> Result<(), ApiError> {
        if self.0.contains_key(flood) {
            tokio::time::sleep(rand::random_range(DELAY / 2..DELAY)).await;
            return Err(SubmitError::QueueFull.into());
        }
        Ok(())
    }
}
