//! Decides which of a Provider's keys to try first. Each replica learns that for itself.

use std::time::Duration;

use axum::http::StatusCode;
use cadre_core::{cluster::Credential, web::ApiError};
use cadre_protocol::codes::{BILLING, RATE_LIMITED};
use cadre_rules::models::ResolvedModel;
use moka::future::Cache;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use crate::classify::{MALFORMED_KEY, REFUSED_KEY};

/// A key cools down this long after a first, a second and any further failure in a row.
const COOLDOWN_SECONDS: [u64; 3] = [30, 60, 300];
const BILLING_COOLDOWN: Duration = Duration::from_secs(3600);
/// A `Retry-After` keeps a key from being used at all for at most this long.
const BARRED_SECONDS: u32 = 60;

#[derive(Clone, Copy)]
struct Cooling {
    failures: usize,
    /// The key is tried last until this time.
    until: Instant,
    barred_until: Instant,
}

/// Entries are found by a digest of the key itself, so that a rotated Secret starts afresh.
pub(super) struct Cooldowns(Cache<[u8; 32], Cooling>);

impl Default for Cooldowns {
    fn default() -> Self {
        Self(
            Cache::builder()
                .max_capacity(100_000)
                .time_to_live(2 * BILLING_COOLDOWN)
                .build(),
        )
    }
}

/// These are the cooldowns of one tenant's keys to one model. Rate limits and permissions go by
/// model.
pub(super) struct ModelKeys<'a> {
    all: &'a Cooldowns,
    prefix: String,
    provider: String,
}

impl Cooldowns {
    pub(super) fn of(&self, namespace: &str, model: &ResolvedModel) -> ModelKeys<'_> {
        let prefix = format!("{namespace} {} {} ", model.endpoint.base_url, model.id);
        ModelKeys {
            all: self,
            prefix,
            provider: model.provider_name(),
        }
    }
}

impl ModelKeys<'_> {
    fn id(&self, key: &Credential) -> [u8; 32] {
        Sha256::new()
            .chain_update(&self.prefix)
            .chain_update(&key.0)
            .finalize()
            .into()
    }

    /// Returns the keys that are not cooling down, then the one whose cooldown ends first.
    pub(super) async fn order<'k>(
        &self,
        keys: &'k [Credential],
    ) -> Result<Vec<&'k Credential>, ApiError> {
        let now = Instant::now();
        let mut ready = Vec::new();
        let mut cooling = Vec::new();
        for key in keys {
            match self
                .all
                .0
                .get(&self.id(key))
                .await
                .filter(|state| state.until > now)
            {
                Some(state) => cooling.push((state, key)),
                None => ready.push(key),
            }
        }
        match cooling
            .into_iter()
            .min_by_key(|(state, _)| (state.barred_until.max(now), state.until))
        {
            Some((state, key)) if state.barred_until <= now => ready.push(key),
            Some((state, _)) if ready.is_empty() => {
                let seconds = (state.barred_until - now).as_secs_f64().ceil() as u32;
                let message = format!(
                    "Provider {} asked for a pause in calls; try again later",
                    self.provider
                );
                return Err(
                    ApiError::new(StatusCode::TOO_MANY_REQUESTS, RATE_LIMITED, message)
                        .retry_after(seconds),
                );
            }
            _ => (),
        }
        Ok(ready)
    }

    /// Returns whether another key may do better.
    pub(super) async fn note(&self, key: Option<&Credential>, error: Option<&ApiError>) -> bool {
        let Some(id) = key.map(|key| self.id(key)) else {
            return false;
        };
        let before = self.all.0.get(&id).await;
        let Some(error) = error else {
            if before.is_some() {
                self.all.0.invalidate(&id).await;
            }
            return false;
        };
        let now = Instant::now();
        let failures = before.map_or(0, |state| state.failures);
        let cooldown = match error.code.as_str() {
            BILLING => BILLING_COOLDOWN,
            RATE_LIMITED | REFUSED_KEY | MALFORMED_KEY => {
                Duration::from_secs(COOLDOWN_SECONDS[failures.min(2)])
            }
            _ => return false,
        };
        let barred = Duration::from_secs(error.retry_after.unwrap_or(0).min(BARRED_SECONDS).into());
        let state = Cooling {
            failures: failures + 1,
            until: now + cooldown.max(barred),
            barred_until: now + barred,
        };
        self.all.0.insert(id, state).await;
        true
    }
}
