//! Decides what becomes of a message whose run has ended. These rules do no I/O.

use std::time::Duration;

use cadre_protocol::{Failure, Outcome, REPLY_BYTES, codes};
use cadre_store::RunOutcome;

const FAILURE_BYTES: usize = 2000;
/// No pause is longer than this, unless a provider asks for that.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

/// This is what is known of a run when it fails.
#[derive(Clone, Copy, Default)]
pub(super) struct Circumstances {
    /// The agent is paused, or a Budget stops it.
    pub(super) is_paused: bool,
    /// This replica is stopping.
    pub(super) is_draining: bool,
    /// This many earlier runs of the message failed.
    pub(super) failures: u32,
    /// The model has been failing this long.
    pub(super) outage: Duration,
    /// This is the Provider's `retryFor`.
    pub(super) retry_for: Duration,
    /// This random number from 0 to 1 keeps the messages of one outage from resuming together.
    pub(super) jitter: f64,
}

pub(super) fn after_failure(failure: Failure, circumstances: Circumstances) -> RunOutcome {
    // The proxy saw the pause first.
    if circumstances.is_paused {
        return RunOutcome::Interrupted;
    }
    let Some(seconds) = failure.retry_after else {
        return RunOutcome::Failed(failure);
    };
    // With this replica out of the Service, the agent may have found no proxy.
    if circumstances.is_draining {
        return RunOutcome::Interrupted;
    }
    let asked = Duration::from_secs(seconds.into());
    if codes::is_outage(&failure.code) {
        return wait_out(failure, asked, circumstances);
    }
    let backoff = SHORTEST_PAUSE.saturating_mul(2u32.saturating_pow(circumstances.failures));
    let pause = asked.max(backoff).min(LONGEST_PAUSE);
    RunOutcome::Failed(Failure {
        retry_after: Some(pause.as_secs() as u32),
        ..failure
    })
}

/// Each pause is as long as the outage has lasted, so the pauses double.
fn wait_out(failure: Failure, asked: Duration, circumstances: Circumstances) -> RunOutcome {
    let Circumstances {
        outage,
        retry_for,
        jitter,
        ..
    } = circumstances;
    let time_left = retry_for.saturating_sub(outage);
    if asked >= time_left {
        return RunOutcome::Failed(failure.given_up_after(outage));
    }
    let backoff = outage.min(LONGEST_PAUSE).mul_f64(0.5 + jitter / 2.0);
    let pause = backoff.max(asked).min(time_left).max(SHORTEST_PAUSE);
    RunOutcome::Suspended { pause, outage }
}

/// Cuts an agent's outcome to size. A failure's code goes on to status and logs, so it must be one
/// word.
pub(super) fn bounded(mut outcome: Outcome) -> Outcome {
    match &mut outcome {
        Outcome::Reply(reply) => {
            reply.truncated |= reply.text.len() > REPLY_BYTES;
            reply
                .text
                .truncate(reply.text.floor_char_boundary(REPLY_BYTES));
        }
        Outcome::Failure(failure) => {
            failure.code = failure
                .code
                .chars()
                .filter(char::is_ascii_alphabetic)
                .take(40)
                .collect();
            failure
                .message
                .truncate(failure.message.floor_char_boundary(FAILURE_BYTES));
        }
    }
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the seconds at which a message runs again, if each run fails at once with `failure`.
    fn resumptions(failure: Failure) -> Vec<u64> {
        let mut circumstances = Circumstances {
            outage: Duration::from_secs(7),
            retry_for: Duration::from_secs(600),
            jitter: 1.0,
            ..Circumstances::default()
        };
        let mut seconds = Vec::new();
        loop {
            match after_failure(failure.clone(), circumstances) {
                RunOutcome::Suspended { pause, outage } => circumstances.outage = outage + pause,
                last => {
                    assert_eq!(
                        last,
                        RunOutcome::Failed(failure.given_up_after(circumstances.outage))
                    );
                    return seconds;
                }
            }
            seconds.push(circumstances.outage.as_secs());
        }
    }

    #[test]
    fn an_outage_is_waited_out_for_the_providers_time() {
        let seconds = resumptions(Failure::transient(codes::UNAVAILABLE, ""));
        assert_eq!(seconds[..5], [14, 28, 56, 86, 116]);
        assert_eq!(seconds.last(), Some(&600));
    }

    #[test]
    fn the_whole_wait_that_a_provider_asks_for_is_kept() {
        let limited = |seconds| Failure {
            retry_after: Some(seconds),
            ..Failure::transient(codes::RATE_LIMITED, "")
        };
        assert_eq!(resumptions(limited(250)), [257, 507]);
        assert_eq!(resumptions(limited(u32::MAX)), [0; 0]);
    }

    #[test]
    fn any_other_passing_failure_counts_and_has_a_bounded_pause() {
        for (failures, asked, expected) in
            [(0, 0, 1), (1, 0, 2), (0, 9, 9), (0, 9999, 30), (99, 0, 30)]
        {
            let failure = |seconds| Failure {
                retry_after: Some(seconds),
                ..Failure::transient("AdapterFailed", "")
            };
            let outcome = after_failure(
                failure(asked),
                Circumstances {
                    failures,
                    ..Circumstances::default()
                },
            );
            assert_eq!(outcome, RunOutcome::Failed(failure(expected)));
        }
    }

    #[test]
    fn a_pause_or_a_drain_is_no_fault_of_the_message() {
        let paused = Circumstances {
            is_paused: true,
            ..Circumstances::default()
        };
        let draining = Circumstances {
            is_draining: true,
            ..Circumstances::default()
        };
        let refused = Failure::permanent(codes::REFUSED, "");
        assert_eq!(
            after_failure(refused.clone(), paused),
            RunOutcome::Interrupted
        );
        assert_eq!(
            after_failure(Failure::transient("GatewayLost", ""), draining),
            RunOutcome::Interrupted
        );
        assert_eq!(
            after_failure(refused.clone(), draining),
            RunOutcome::Failed(refused)
        );
    }
}
