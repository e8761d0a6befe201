//! A run's model and its fallbacks. A run that has fallen back stays there.

use cadre_protocol::{Failure, Model, Run};

/// Failures that are the model's or its provider's, by how their codes begin. A Budget's refusal
/// and a prompt that is too long are not among them.
const OF_THE_MODEL: [&str; 7] =
    ["Provider", "Model", "Credential", "Secret", "PriceUnknown", "AnswerIncomplete", REASONING];
const REASONING: &str = "ReasoningRefused";

pub(crate) struct Chain<'a> {
    pub(crate) model: &'a Model,
    /// False once the model has refused its reasoning state, as it may under another key.
    pub(crate) reasoning: bool,
    untried: std::slice::Iter<'a, Model>,
    failures: Vec<Failure>,
}

impl<'a> Chain<'a> {
    pub(crate) fn of(run: &'a Run) -> Option<Self> {
        Some(Self { model: run.model.as_ref()?, reasoning: true, untried: run.fallbacks.iter(), failures: Vec::new() })
    }

    /// Moves on to what to try next, or gives the run's failure.
    pub(crate) fn fail(&mut self, failure: Failure) -> Result<(), Failure> {
        if failure.code == REASONING && std::mem::take(&mut self.reasoning) {
            return Ok(());
        }
        if !OF_THE_MODEL.iter().any(|start| failure.code.starts_with(start)) {
            return Err(failure);
        }
        self.failures.push(failure);
        if let Some(next) = self.untried.next() {
            tracing::warn!(from = self.model.reference, to = next.reference, "falling back");
            (self.model, self.reasoning) = (next, true);
            return Ok(());
        }
        let messages: Vec<_> = self.failures.iter().map(|failure| failure.message.as_str()).collect();
        Err(Failure {
            code: self.failures[0].code.clone(),
            message: messages.join(". Then its fallback failed: "),
            retry_after: self.failures.iter().filter_map(|failure| failure.retry_after).min(),
        })
    }
}
