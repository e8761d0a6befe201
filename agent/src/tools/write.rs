//! `write` creates or replaces a file.

use std::io;

use cadre_protocol::{Argument, Run, ToolDefinition, ToolName};
use serde::Deserialize;

use super::{Registration, Tool, Toolbox};

#[derive(Deserialize)]
struct Arguments {
    path: String,
    content: String,
}

struct Write;

inventory::submit!(Registration::of::<Write>());

impl Tool for Write {
    const NAME: ToolName = ToolName::Write;

    type Arguments = Arguments;

    fn define(_: &Run) -> Option<ToolDefinition> {
        Some(ToolDefinition::new(
            "Create a file, and the folders above it. To change a file that exists, use edit.",
            [
                Argument::text("path").required(),
                Argument::text("content").required(),
            ],
        ))
    }

    async fn call(toolbox: &Toolbox<'_>, arguments: Arguments) -> io::Result<String> {
        let Arguments { path, content } = arguments;
        let report = format!("Wrote {} bytes to {path}.", content.len());
        toolbox
            .with_files(move |files| files.save(&path, &content))
            .await?;
        Ok(report)
    }
}
