//! A definition describes a tool to a model. Every model call pays for these words, so they are
//! few.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolDefinition {
    pub description: String,
    /// This is the JSON Schema of the arguments.
    pub schema: Value,
    /// People read the text of these arguments, so the agent strips a model's markers from it.
    pub read_by_people: Vec<String>,
}

impl ToolDefinition {
    pub fn new(description: &str, arguments: impl IntoIterator<Item = Argument>) -> Self {
        let offered = Vec::from_iter(arguments.into_iter().filter(|argument| argument.is_offered));
        let read_by_people = offered
            .iter()
            .filter(|argument| argument.is_read_by_people)
            .map(|argument| argument.name.to_owned())
            .collect();
        Self {
            description: description.into(),
            schema: object_schema(offered),
            read_by_people,
        }
    }
}

/// This is one argument of a tool. It is optional unless it is made `required`.
pub struct Argument {
    name: &'static str,
    schema: Value,
    is_required: bool,
    is_offered: bool,
    is_read_by_people: bool,
}

impl Argument {
    fn new(name: &'static str, schema: Value) -> Self {
        Self {
            name,
            schema,
            is_required: false,
            is_offered: true,
            is_read_by_people: false,
        }
    }

    pub fn text(name: &'static str) -> Self {
        Self::new(name, json!({"type": "string"}))
    }

    pub fn integer(name: &'static str) -> Self {
        Self::new(name, json!({"type": "integer"}))
    }

    pub fn boolean(name: &'static str) -> Self {
        Self::new(name, json!({"type": "boolean"}))
    }

    pub fn one_of(name: &'static str, values: &[&str]) -> Self {
        Self::new(name, json!({"type": "string", "enum": values}))
    }

    pub fn texts(name: &'static str) -> Self {
        Self::new(name, json!({"type": "array", "items": {"type": "string"}}))
    }

    pub fn objects(name: &'static str, fields: impl IntoIterator<Item = Self>) -> Self {
        Self::new(
            name,
            json!({"type": "array", "items": object_schema(fields)}),
        )
    }

    pub fn required(mut self) -> Self {
        self.is_required = true;
        self
    }

    pub fn about(mut self, description: &str) -> Self {
        self.schema["description"] = description.into();
        self
    }

    /// Leaves the argument out of a run in which it cannot work.
    pub fn only_if(mut self, is_offered: bool) -> Self {
        self.is_offered = is_offered;
        self
    }

    pub fn read_by_people(mut self) -> Self {
        self.is_read_by_people = true;
        self
    }
}

fn object_schema(arguments: impl IntoIterator<Item = Argument>) -> Value {
    let mut properties = serde_json::Map::new();
    let mut required = Vec::new();
    for argument in arguments {
        if argument.is_required {
            required.push(argument.name);
        }
        properties.insert(argument.name.into(), argument.schema);
    }
    Value::from_iter([
        ("type", json!("object")),
        ("properties", Value::Object(properties)),
        ("required", json!(required)),
    ])
}

#[test]
fn a_schema_has_only_the_arguments_that_are_offered() {
    let definition = ToolDefinition::new(
        "Say it.",
        [
            Argument::text("text").required().read_by_people(),
            Argument::integer("times").about("Default 1"),
            Argument::text("aside").read_by_people().only_if(false),
        ],
    );
    let properties = json!({
        "text": {"type": "string"},
        "times": {"type": "integer", "description": "Default 1"},
    });
    let schema = json!({"type": "object", "properties": properties, "required": ["text"]});
    assert_eq!(definition.schema, schema);
    assert_eq!(definition.read_by_people, ["text"]);
}
