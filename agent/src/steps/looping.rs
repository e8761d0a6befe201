//! Notices a model that repeats the same calls and gets the same results.

use std::hash::{DefaultHasher, Hash, Hasher};

use cadre_protocol::{Failure, ToolName};

use crate::transcript::Call;

/// A round of more calls than this is not noticed.
const LONGEST_ROUND: usize = 4;
const WARNED_AT: usize = 3;
const HALTED_AT: usize = 6;
const WARNING: &str = "\n[You have made this same call several times, with the same result. Do \
    something else, or say what stops you. If you go on repeating it, your run is stopped.]";

/// Holds a digest of each call with its result, in order.
#[derive(Default)]
pub(super) struct Repeats(Vec<u64>);

impl Repeats {
    /// Takes note of a call. Returns a warning for the model, which is empty if none is due.
    pub(super) fn note(&mut self, call: &Call, result: &str) -> &'static str {
        // Asking again and again is how one waits for a background command.
        if call.name == ToolName::Process {
            self.0.clear();
            return "";
        }
        let mut hasher = DefaultHasher::new();
        (&call.name, call.arguments.to_string(), result).hash(&mut hasher);
        self.0.push(hasher.finish());
        if self.rounds() >= WARNED_AT {
            WARNING
        } else {
            ""
        }
    }

    pub(super) fn check(&self) -> Result<(), Failure> {
        if self.rounds() < HALTED_AT {
            return Ok(());
        }
        let message = format!(
            "the agent made the same calls {HALTED_AT} times with the same results; tell it what \
             to do instead"
        );
        Err(Failure::permanent("Looping", message))
    }

    /// Returns how often the latest calls have come round.
    fn rounds(&self) -> usize {
        let repeats = |length: usize| {
            let latest = self.0.rchunks_exact(length).next();
            self.0
                .rchunks_exact(length)
                .take_while(|round| Some(*round) == latest)
                .count()
        };
        (1..=LONGEST_ROUND).map(repeats).max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns after how many of these results the model is first warned, and is halted.
    fn verdicts(results: &str) -> [Option<usize>; 2] {
        let mut repeats = Repeats::default();
        let seen = Vec::from_iter(results.chars().map(|result| {
            let is_warned = !repeats
                .note(&Call::default(), &result.to_string())
                .is_empty();
            [is_warned, repeats.check().is_err()]
        }));
        [0, 1].map(|which| {
            seen.iter()
                .position(|verdict| verdict[which])
                .map(|place| place + 1)
        })
    }

    #[test]
    fn a_round_of_calls_is_a_loop_and_a_call_between_changes_is_not() {
        assert_eq!(verdicts("aaaaaaaa"), [Some(3), Some(6)]);
        assert_eq!(verdicts("xababababababab"), [Some(7), Some(13)]);
        assert_eq!(verdicts("a1a2a3a4a5a6a7a8"), [None, None]);
    }
}
