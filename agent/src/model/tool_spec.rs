//! Describes a tool as a model is offered it.

use std::sync::Arc;

use cadre_protocol::ToolDefinition;
use serde::Serialize;
use serde_json::Value;

/// Its JSON goes into token estimates, and into the digests that transcripts store.
#[derive(Clone, Default, Serialize)]
pub(crate) struct ToolSpec {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) schema: Arc<Value>,
    /// People read the text of these arguments.
    #[serde(skip)]
    pub(crate) read_by_people: Vec<String>,
}

impl ToolSpec {
    pub(crate) fn new(name: &str, definition: ToolDefinition) -> Self {
        Self {
            name: name.into(),
            description: definition.description,
            schema: definition.schema.into(),
            read_by_people: definition.read_by_people,
        }
    }
}
