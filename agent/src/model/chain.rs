//! A chain is a run's model and its fallbacks. A run that has fallen back stays there, until that
//! model fails too.

use cadre_protocol::{Failure, Model, Run, codes};

/// The codes of a model's or a provider's failures begin like this. A Budget's refusal and a prompt
/// that is too long are not among them.
const OF_THE_MODEL: [&str; 9] = [
    "Provider",
    "Model",
    "Credential",
    "Secret",
    "PriceUnknown",
    codes::ANSWER_INCOMPLETE,
    codes::MALFORMED_CALL,
    codes::REASONING_REFUSED,
    codes::REQUEST_TOO_LARGE,
];

pub(crate) struct Chain<'a> {
    pub(crate) model: &'a Model,
    first: &'a Model,
    fallbacks: &'a [Model],
    /// There is one for each model before the current one.
    failures: Vec<Failure>,
}

impl<'a> Chain<'a> {
    pub(crate) fn of(run: &'a Run) -> Option<Self> {
        let first = run.model.as_ref()?;
        Some(Self {
            model: first,
            first,
            fallbacks: &run.fallbacks,
            failures: Vec::new(),
        })
    }

    /// Moves on to the next model. With none left, it goes back to the first and returns what each
    /// failed with.
    pub(crate) fn fail(&mut self, failure: Failure) -> Result<(), Vec<Failure>> {
        if !OF_THE_MODEL
            .iter()
            .any(|start| failure.code.starts_with(start))
        {
            return Err(vec![failure]);
        }
        let next = self.fallbacks.get(self.failures.len());
        self.failures.push(failure);
        let Some(next) = next else {
            self.model = self.first;
            return Err(std::mem::take(&mut self.failures));
        };
        tracing::warn!(
            from = self.model.reference,
            to = next.reference,
            "falling back"
        );
        self.model = next;
        Ok(())
    }
}
