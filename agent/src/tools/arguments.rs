//! Models often give an argument in the wrong JSON type. Where the meaning is plain, it is
//! converted.

use std::io;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::transcript::Call;

/// Reads a call's arguments. The error tells the model what to mend.
pub(super) fn parse<T: DeserializeOwned>(call: &Call) -> io::Result<T> {
    let invalid = |why: String| {
        io::Error::other(format!(
            "the arguments of {} are wrong: {why}. Mend them, and call it again",
            call.name
        ))
    };
    if !call.arguments.is_object() {
        return Err(invalid("they are not a JSON object".into()));
    }
    T::deserialize(&call.arguments).map_err(|error| invalid(error.to_string()))
}

/// Brings `value` nearer to what `schema` asks for. What cannot be converted is left for the tool
/// to refuse.
pub(super) fn conform(value: Value, schema: &Value) -> Value {
    match (schema["type"].as_str(), value) {
        (Some("string"), plain @ (Value::Number(_) | Value::Bool(_))) => plain.to_string().into(),
        // A file's content may come as the JSON that it is meant to hold.
        (Some("string"), object @ Value::Object(_)) => format!("{object:#}").into(),
        (Some("integer" | "boolean" | "array" | "object"), Value::String(text)) => {
            match text.parse() {
                Ok(Value::String(_)) | Err(_) if schema["type"] == "array" => json!([text]),
                Ok(Value::String(_)) | Err(_) => text.into(),
                Ok(parsed) => conform(parsed, schema),
            }
        }
        (Some("array"), Value::Array(items)) => items
            .into_iter()
            .map(|item| conform(item, &schema["items"]))
            .collect(),
        (Some("array"), one @ Value::Object(_)) => json!([conform(one, &schema["items"])]),
        (Some("object"), Value::Object(fields)) => {
            let is_required = |name: &str| {
                schema["required"]
                    .as_array()
                    .is_some_and(|names| names.contains(&name.into()))
            };
            // Models fill the arguments that they do not need with blanks.
            let is_blank = |name: &str, field: &Value| {
                field.is_null()
                    || (field == ""
                        && schema["properties"][name]["type"] != "string"
                        && !is_required(name))
            };
            let given = fields
                .into_iter()
                .filter(|(name, field)| !is_blank(name, field));
            given
                .map(|(name, field)| (name.clone(), conform(field, &schema["properties"][&name])))
                .collect()
        }
        (_, other) => other,
    }
}

#[test]
fn plain_mistakes_of_type_are_converted() {
    let edit = json!({"type": "object", "properties": {"newText": {"type": "string"}}});
    let schema = json!({"type": "object", "properties": {
        "content": {"type": "string"}, "limit": {"type": "integer"}, "offset": {"type": "integer"},
        "edits": {"type": "array", "items": edit}, "blockedBy": {"type": "array"},
    }});
    let given = json!({
        "content": 42,
        "limit": "10",
        "offset": "",
        "edits": "{\"newText\": 5}",
        "blockedBy": "first",
        "path": null,
    });
    let expected =
        json!({"content": "42", "limit": 10, "edits": [{"newText": "5"}], "blockedBy": ["first"]});
    assert_eq!(conform(given, &schema), expected);
}
