//! Reads the Company's limits on model calls and on the Routines that agents make.

use std::time::Duration;

use chrono::TimeDelta;

use super::CompanyView;
use crate::{allowance::Allowance, duration::duration_or};

const JOB_INTERVAL: Duration = Duration::from_secs(15 * 60);

impl CompanyView {
    pub fn max_calls(&self, allowance: &Allowance) -> i64 {
        let set = self
            .company
            .as_ref()
            .and_then(|company| company.spec.max_calls.as_ref());
        let calls = match allowance.message() {
            Some(_) => set.and_then(|set| set.message).unwrap_or(250),
            None => set.and_then(|set| set.issue).unwrap_or(1000),
        };
        calls.into()
    }

    /// Returns the shortest time between two firings of a Routine that an agent made.
    pub fn min_job_interval(&self) -> TimeDelta {
        let set = self
            .company
            .as_ref()
            .and_then(|company| company.spec.min_job_interval.as_deref());
        TimeDelta::from_std(duration_or(set, JOB_INTERVAL)).unwrap_or(TimeDelta::MAX)
    }
}
