//! Checks what an agent's adapter needs of the agent's model and tools.

pub use crate::runner::Runner;
use crate::{
    models::{ModelProblem, ResolvedModel},
    runner::coding_program,
    settings::Settings,
};

impl Settings {
    /// Checks that the adapter can work with `model`.
    pub fn check_adapter(&self, model: &ResolvedModel) -> Result<(), ModelProblem> {
        match coding_program(self.adapter.kind) {
            Some((adapter, api, needed)) if api != model.endpoint.api => {
                Err(ModelProblem::ProtocolMismatch {
                    adapter,
                    needed,
                    model: model.reference(),
                })
            }
            // Else a hire could get a shell that its requester lacks.
            Some((adapter, ..)) if !self.tools.permits(cadre_protocol::ToolName::Exec) => {
                Err(ModelProblem::ShellDenied(adapter))
            }
            _ => Ok(()),
        }
    }
}
