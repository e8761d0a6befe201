//! `memory_get` reads lines of a file that `memory_search` can find.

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

struct MemoryGet;

inventory::submit!(Registration::of::<MemoryGet>());

impl Tool for MemoryGet {
    const NAME: ToolName = ToolName::MemoryGet;
    const LIMITS_ITS_OUTPUT: bool = true;

    type Arguments = Arguments;

    fn define(_: &Run) -> Option<ToolDefinition> {
        Some(ToolDefinition::new(
            "Read lines of a search result.",
            [
                Argument::text("path").required(),
                Argument::integer("from"),
                Argument::integer("lines"),
            ],
        ))
    }

    async fn call(toolbox: &Toolbox<'_>, arguments: Arguments) -> io::Result<String> {
        let excerpt = Excerpt {
            path: arguments.path,
            offset: arguments.offset,
            limit: arguments.limit,
        };
        let memory = toolbox.services.memory;
        memory
            .get(toolbox.run, &toolbox.environment, excerpt, toolbox.limit())
            .await
    }
}
