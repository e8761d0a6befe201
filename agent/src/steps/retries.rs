//! Decides how long, and how often, one step is tried. A step that works begins the count afresh.

use std::time::Duration;

use cadre_protocol::{Failure, Model, QUICK_RETRIES, codes};
use tokio::time::Instant;

use crate::model::Flaw;

/// A model may give this many flawed answers, and this many that break off. Each is paid for.
const PAID_TRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Retries {
    /// This was wrong with the model's last answer.
    pub(super) flaw: Option<Flaw>,
    flaws: u32,
    broken_answers: u32,
    pauses: u32,
    failing_since: Option<Instant>,
    /// This says whether an earlier run has had the quick tries for this outage.
    follows_outage: bool,
}

/// Returns one failure for all the models that were tried, under the first one's code.
fn joined(failures: &[Failure]) -> Failure {
    let messages = Vec::from_iter(failures.iter().map(|failure| failure.message.as_str()));
    Failure {
        message: messages.join(". Then its fallback failed: "),
        ..failures[0].clone()
    }
}

impl Retries {
    pub(super) fn new(follows_outage: bool) -> Self {
        Self {
            follows_outage,
            ..Self::default()
        }
    }

    /// Keeps the flaw to tell the model of it, or returns the failure if the model has had its
    /// tries.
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

    /// Says until when to wait after every model has failed, or gives the run's failure. The
    /// gateway waits out an outage that outlasts the quick tries. `jitter` is from 0 to 1.
    pub(super) fn after_failures(
        &mut self,
        failures: &[Failure],
        retry_for: Duration,
        now: Instant,
        jitter: f64,
    ) -> Result<Instant, Failure> {
        let failure = joined(failures);
        let is_broken = |failure: &Failure| failure.code == codes::ANSWER_INCOMPLETE;
        let may_pass = |failure: &&Failure| {
            failure.retry_after.is_some() && (is_broken(failure) || codes::is_outage(&failure.code))
        };
        let Some(soonest) = failures
            .iter()
            .filter(may_pass)
            .min_by_key(|failure| failure.retry_after)
        else {
            return Err(failure);
        };
        self.broken_answers += u32::from(failures.iter().any(is_broken));
        if self.broken_answers >= PAID_TRIES {
            return Err(Failure {
                retry_after: None,
                ..failure
            });
        }
        let failing_since = *self.failing_since.get_or_insert(now);
        let backoff = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(self.pauses));
        self.pauses += 1;
        let earliest = now + Duration::from_secs(soonest.retry_after.unwrap_or(0).into());
        let until = earliest.max(now + backoff.mul_f64(0.5 + jitter / 2.0));
        if is_broken(soonest) {
            return Ok(until);
        }
        let deadline = failing_since + retry_for;
        if !self.follows_outage && earliest >= deadline {
            return Err(failure.given_up_after(now - failing_since));
        }
        let until = until.min(deadline);
        if self.follows_outage || until > failing_since + QUICK_RETRIES {
            return Err(Failure {
                message: failure.message,
                ..soonest.clone()
            });
        }
        Ok(until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEN_MINUTES: Duration = Duration::from_secs(600);

    /// Returns the seconds at which a step is tried again if each try fails at once, and the last
    /// `retry_after`.
    fn tries(mut retries: Retries, failure: Failure) -> (Vec<u64>, Option<u32>) {
        let began = Instant::now();
        let mut now = began;
        let mut seconds = Vec::new();
        loop {
            match retries.after_failures(std::slice::from_ref(&failure), TEN_MINUTES, now, 1.0) {
                Ok(until) => now = until,
                Err(last) => {
                    assert_eq!(last.code, failure.code);
                    return (seconds, last.retry_after);
                }
            }
            seconds.push((now - began).as_secs());
        }
    }

    #[test]
    fn an_outage_has_its_quick_tries_once_and_is_then_left_to_the_gateway() {
        let outage = || Failure::transient(codes::UNAVAILABLE, "");
        assert_eq!(
            tries(Retries::new(false), outage()),
            (vec![1, 3, 7], Some(0))
        );
        assert_eq!(tries(Retries::new(true), outage()), (vec![], Some(0)));
    }

    #[test]
    fn the_whole_wait_that_a_provider_asks_for_is_kept() {
        let limited = |seconds| {
            let failure = Failure {
                retry_after: Some(seconds),
                ..Failure::transient(codes::RATE_LIMITED, "")
            };
            tries(Retries::new(false), failure)
        };
        assert_eq!(limited(4), (vec![4, 8], Some(4)));
        assert_eq!(limited(250), (vec![], Some(250)));
        assert_eq!(limited(3600), (vec![], None));
    }

    #[test]
    fn what_is_paid_for_is_tried_three_times_and_a_refusal_once() {
        let broken = Failure::transient(codes::ANSWER_INCOMPLETE, "");
        assert_eq!(tries(Retries::new(true), broken), (vec![1, 3], None));
        let refused = Failure::permanent(codes::UNREACHABLE, "");
        assert_eq!(tries(Retries::new(false), refused), (vec![], None));
    }
}
