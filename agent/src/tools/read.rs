//! `read` shows a text file or lists a folder.

use std::io;

use cadre_protocol::{Argument, Run, ToolDefinition, ToolName};
use serde::Deserialize;

use super::{Registration, Tool, Toolbox};
use crate::files::Excerpt;

#[derive(Deserialize)]
struct Arguments {
    path: String,
    #[serde(alias = "from")]
    offset: Option<usize>,
    #[serde(alias = "lines")]
    limit: Option<usize>,
}

struct Read;

inventory::submit!(Registration::of::<Read>());

impl Tool for Read {
    const NAME: ToolName = ToolName::Read;
    const LIMITS_ITS_OUTPUT: bool = true;

    type Arguments = Arguments;

    fn define(_: &Run) -> Option<ToolDefinition> {
        Some(ToolDefinition::new(
            "Read a text file, or list a folder. Read a file before you use or change it.",
            [
                Argument::text("path").required(),
                Argument::integer("offset").about("First line, from 1"),
                Argument::integer("limit").about("Lines"),
            ],
        ))
    }

    async fn call(toolbox: &Toolbox<'_>, arguments: Arguments) -> io::Result<String> {
        let excerpt = Excerpt {
            path: arguments.path,
            offset: arguments.offset,
            limit: arguments.limit,
        };
        let bytes = toolbox.limit();
        toolbox
            .with_files(move |files| files.read(excerpt, bytes))
            .await
    }
}
