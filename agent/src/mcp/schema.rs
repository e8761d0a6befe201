//! Rewrites an MCP tool's schema so that model providers take it.

use serde_json::{Map, Value, json};

type Schema = Map<String, Value>;

fn required(schema: &Value) -> Vec<Value> {
    schema["required"].as_array().cloned().unwrap_or_default()
}

/// Follows a reference to the schema's own definitions.
fn resolved<'a>(whole: &'a Value, part: &'a Value) -> &'a Value {
    let pointer = part["$ref"]
        .as_str()
        .and_then(|reference| reference.strip_prefix('#'));
    pointer
        .and_then(|pointer| whole.pointer(pointer))
        .unwrap_or(part)
}

/// Anthropic and OpenAI refuse alternatives at the top of a schema, so their properties are merged
/// into one object. That allows more than the server does, and the server still checks each call.
pub(super) fn as_one_object(mut schema: Schema) -> Schema {
    let whole = Value::Object(schema.clone());
    let mut properties = whole["properties"].as_object().cloned().unwrap_or_default();
    let mut needed = required(&whole);
    for keyword in ["allOf", "anyOf", "oneOf"] {
        let listed = whole[keyword].as_array().into_iter().flatten();
        let parts = Vec::from_iter(listed.map(|part| resolved(&whole, part)));
        for part in &parts {
            for (name, property) in part["properties"].as_object().into_iter().flatten() {
                let known = properties.entry(name).or_insert_with(|| property.clone());
                if known != property && keyword != "allOf" {
                    *known = json!({"anyOf": [known.take(), property]});
                }
            }
            let is_needed = |name: &Value| {
                keyword == "allOf" || parts.iter().all(|other| required(other).contains(name))
            };
            for name in required(part) {
                if is_needed(&name) && !needed.contains(&name) {
                    needed.push(name);
                }
            }
        }
    }
    for keyword in [
        "$schema", "allOf", "anyOf", "oneOf", "not", "enum", "required",
    ] {
        schema.remove(keyword);
    }
    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), properties.into());
    if !needed.is_empty() {
        schema.insert("required".into(), needed.into());
    }
    schema
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn alternatives_become_one_object_that_allows_them_all() {
        let by = |kind: &str, field: &str| {
            json!({
                "properties": {"kind": {"const": kind}, field: {"type": "string"}},
                "required": ["kind", field],
            })
        };
        let schema = json!({
            "oneOf": [by("url", "a"), {"$ref": "#/$defs/id"}],
            "$defs": {"id": by("id", "b")},
        });
        let merged = Value::Object(as_one_object(schema.as_object().unwrap().clone()));
        assert_eq!(
            merged["properties"]["kind"],
            json!({"anyOf": [{"const": "url"}, {"const": "id"}]})
        );
        assert_eq!(
            [&merged["properties"]["a"], &merged["properties"]["b"]],
            [&json!({"type": "string"}); 2]
        );
        assert_eq!(
            (&merged["required"], &merged["type"], merged.get("oneOf")),
            (&json!(["kind"]), &json!("object"), None)
        );
    }
}
