//! How long, and how often, one step is tried. A step that works begins the count afresh.

use std::time::Duration;

use cadre_protocol::{Failure, Model, codes};
use tokio::time::Instant;

use crate::model::Flaw;

/// How often a model may give a flawed answer, and how often its answer may break off. Each is paid for.
const PAID_TRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Retries {
    /// What was wrong with the model's last answer.
    pub(super) flaw: Option<Flaw>,
    flaws: u32,
    broken_answers: u32,
    pauses: u32,
    failing_since: Option<Instant>,
}

pub(super) struct Pause {
    pub(super) until: Instant,
    pub(super) failing_since: Instant,
    /// The code of the failure that is waited out.
    pub(super) code: String,
}

/// One failure for all the models that were tried, under the first one's code.
fn joined(failures: &[Failure]) -> Failure {
    let messages = Vec::from_iter(failures.iter().map(|failure| failure.message.as_str()));
    Failure { message: messages.join(". Then its fallback failed: "), ..failures[0].clone() }
}

impl Retries {
    /// Has the model told of its flaw, or gives the failure if it has had its tries.
    pub(super) fn after_flaw(&mut self, flaw: Flaw, model: &Model) -> Result<(), Failure> {
        self.flaws += 1;
        if self.flaws < PAID_TRIES {
            self.flaw = Some(flaw);
            return Ok(());
        }
        self.flaws = 0;
        self.flaw = None;
        Err(flaw.failure(model))
    }

    /// Says how long to wait after every model has failed, or gives the run's failure. `jitter` is from 0 to 1.
    pub(super) fn after_failures(
        &mut self,
        failures: &[Failure],
        patience: Duration,
        now: Instant,
        jitter: f64,
    ) -> Result<Pause, Failure> {
        let failure = joined(failures);
        let is_broken = |failure: &Failure| failure.code == codes::ANSWER_INCOMPLETE;
        let may_pass = |failure: &&Failure| {
            failure.retry_after.is_some() && (is_broken(failure) || codes::is_outage(&failure.code))
        };
        let Some(soonest) = failures.iter().filter(may_pass).min_by_key(|failure| failure.retry_after) else {
            return Err(failure);
        };
        self.broken_answers += u32::from(failures.iter().any(is_broken));
        if self.broken_answers >= PAID_TRIES {
            return Err(Failure { retry_after: None, ..failure });
        }
        let failing_since = *self.failing_since.get_or_insert(now);
        let backoff = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(self.pauses)).min(LONGEST_PAUSE);
        self.pauses += 1;
        let earliest = now + Duration::from_secs(soonest.retry_after.unwrap_or(0).into());
        let mut until = earliest.max(now + backoff.mul_f64(0.5 + jitter / 2.0));
        if !is_broken(soonest) {
            let deadline = failing_since + patience;
            if earliest >= deadline {
                let waited = (now - failing_since).as_secs();
                let message =
                    format!("{}. Cadre gave up after {waited} s, by the Provider's retryFor", failure.message);
                return Err(Failure::permanent(&failure.code, message));
            }
            until = until.min(deadline);
        }
        Ok(Pause { until, failing_since, code: soonest.code.clone() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEN_MINUTES: Duration = Duration::from_secs(600);

    /// The seconds at which a step is tried again, if each try fails at once with `failure`.
    fn tries(failure: Failure) -> Vec<u64> {
        let began = Instant::now();
        let mut now = began;
        let mut retries = Retries::default();
        let mut seconds = Vec::new();
        loop {
            match retries.after_failures(std::slice::from_ref(&failure), TEN_MINUTES, now, 1.0) {
                Ok(pause) => now = pause.until,
                Err(last) => {
                    assert_eq!((last.code, last.retry_after), (failure.code, None));
                    return seconds;
                }
            }
            seconds.push((now - began).as_secs());
        }
    }

    #[test]
    fn an_outage_is_waited_out_for_ten_minutes() {
        let seconds = tries(Failure::transient(codes::UNAVAILABLE, ""));
        assert_eq!(seconds[..7], [1, 3, 7, 15, 31, 61, 91]);
        assert_eq!(seconds.last(), Some(&600));
    }

    #[test]
    fn the_whole_wait_that_a_provider_asks_for_is_kept() {
        let limited = |seconds| Failure { retry_after: Some(seconds), ..Failure::transient(codes::RATE_LIMITED, "") };
        assert_eq!(tries(limited(250)), [250, 500]);
        assert_eq!(tries(limited(3600)), [0; 0]);
    }

    #[test]
    fn what_is_paid_for_is_tried_three_times_and_a_refusal_once() {
        assert_eq!(tries(Failure::transient(codes::ANSWER_INCOMPLETE, "")), [1, 3]);
        assert_eq!(tries(Failure::permanent(codes::UNREACHABLE, "")), [0; 0]);
    }
}
