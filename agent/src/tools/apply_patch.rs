//! `apply_patch` changes several files at once.

use std::io;

use cadre_protocol::{Argument, Run, ToolDefinition, ToolName};
use serde::Deserialize;

use super::{Registration, Tool, Toolbox, patch};

#[derive(Deserialize)]
struct Arguments {
    input: String,
}

struct ApplyPatch;

inventory::submit!(Registration::of::<ApplyPatch>());

impl Tool for ApplyPatch {
    const NAME: ToolName = ToolName::ApplyPatch;

    type Arguments = Arguments;

    fn define(_: &Run) -> Option<ToolDefinition> {
        Some(ToolDefinition::new(
            "Change several files at once. Between the lines `*** Begin Patch` and \
             `*** End Patch`, each file begins with `*** Add File: PATH`, `*** Delete File: PATH` \
             or `*** Update File: PATH`, which `*** Move to: PATH` may follow. \
             A hunk begins with `@@`, and its lines with a space, `-` or `+`.",
            [Argument::text("input").required()],
        ))
    }

    async fn call(toolbox: &Toolbox<'_>, arguments: Arguments) -> io::Result<String> {
        toolbox
            .with_files(move |files| patch::apply(&files, &arguments.input))
            .await
    }
}
