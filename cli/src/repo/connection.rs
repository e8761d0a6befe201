//! Waits for the gateway to try a Repository.

use std::time::Duration;

use anyhow::Result;
use cadre_crds::Repository;
use kube::Api;
use tokio::time::{Instant, sleep};

const PATIENCE: Duration = Duration::from_secs(20);
/// A status does not say which version of the Secret was tried. One that may be about an earlier
/// version is believed only after this long.
const SETTLING_TIME: Duration = Duration::from_secs(3);
const INTERVAL: Duration = Duration::from_millis(200);

#[derive(Debug, PartialEq)]
pub(super) enum Connection {
    Works,
    /// This holds the condition's reason and message.
    Fails(String),
    Untried,
}

impl Connection {
    /// Reads the status, as far as it is about the present spec.
    pub(super) fn of(repository: &Repository) -> Self {
        let generation = repository.metadata.generation;
        let Some(status) = &repository.status else {
            return Self::Untried;
        };
        if status.common.observed_generation != generation {
            return Self::Untried;
        }
        let is_tried = status.runtime.as_ref().map(|tried| tried.generation) == generation;
        let mut connection = Self::Untried;
        for condition in &status.common.conditions {
            match (
                condition.type_.as_str(),
                condition.status.as_str(),
                is_tried,
            ) {
                ("Ready", "False", _) | ("Connected", "False", true) => {
                    return Self::Fails(format!("{}: {}", condition.reason, condition.message));
                }
                ("Connected", "True", true) => connection = Self::Works,
                _ => (),
            }
        }
        connection
    }

    /// `before` is what the status said when the Repository was written.
    pub(super) async fn wait(api: &Api<Repository>, name: &str, before: Self) -> Result<Self> {
        let start = Instant::now();
        loop {
            let connection = Self::of(&api.get(name).await?);
            let wait = match connection {
                Self::Works if before != Self::Works => Duration::ZERO,
                Self::Works | Self::Fails(_) => SETTLING_TIME,
                Self::Untried => PATIENCE,
            };
            if start.elapsed() >= wait {
                return Ok(connection);
            }
            sleep(INTERVAL).await;
        }
    }
}
