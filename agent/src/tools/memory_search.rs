//! `memory_search` finds passages in the run's notes and collections.

use std::io;

use cadre_protocol::{Argument, Run, ToolDefinition, ToolName};
use serde::Deserialize;

use super::{Registration, Tool, Toolbox};
use crate::memory::Search;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    query: String,
    max_results: Option<usize>,
    min_score: Option<f32>,
}

struct MemorySearch;

inventory::submit!(Registration::of::<MemorySearch>());

impl Tool for MemorySearch {
    const NAME: ToolName = ToolName::MemorySearch;

    type Arguments = Arguments;

    fn define(_: &Run) -> Option<ToolDefinition> {
        Some(ToolDefinition::new(
            "Search your notes and collections.",
            [
                Argument::text("query").required(),
                Argument::integer("maxResults"),
            ],
        ))
    }

    async fn call(toolbox: &Toolbox<'_>, arguments: Arguments) -> io::Result<String> {
        let search = Search {
            query: arguments.query,
            max_results: arguments.max_results,
            min_score: arguments.min_score,
        };
        let memory = toolbox.services.memory;
        memory
            .search(toolbox.run, &toolbox.environment, search)
            .await
    }
}
