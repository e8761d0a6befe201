//! The resource reference, made from the schemas.

use serde_json::Value;

use crate::{
    output::cell,
    values::{fields, items},
};

const OPENING: &str = "# Resource reference\n\n`scripts/generate-crds` writes this from the \
    schemas. `kubectl explain` shows the same. The API version is `cadre.dev/v1alpha1`, and a \
    field in bold is required.\n";

/// A schema keyword that bounds a value, with the words that go before and after the bound.
struct Bound {
    keyword: &'static str,
    before: &'static str,
    after: &'static str,
}

const BOUNDS: [Bound; 4] = [
    Bound {
        keyword: "minimum",
        before: "from ",
        after: "",
    },
    Bound {
        keyword: "maximum",
        before: "up to ",
        after: "",
    },
    Bound {
        keyword: "maxLength",
        before: "up to ",
        after: " characters",
    },
    Bound {
        keyword: "default",
        before: "by default `",
        after: "`",
    },
];

fn type_of(schema: &Value) -> String {
    let item = &schema["items"];
    let values = &schema["additionalProperties"];
    let choices = Vec::from_iter(
        items(&schema["enum"])
            .filter_map(Value::as_str)
            .map(|choice| format!("`{choice}`")),
    );
    let most = schema
        .get("maxItems")
        .or(schema.get("maxProperties"))
        .map(|most| format!("up to {most} "))
        .unwrap_or_default();
    let name = match schema["type"].as_str() {
        _ if !choices.is_empty() => choices.join(", "),
        _ if item.is_object() => format!("list of {most}{}", type_of(item)),
        _ if values.is_object() => format!("map of {most}{}", type_of(values)),
        None if schema["x-kubernetes-int-or-string"] == true => "integer or string".into(),
        name => name.unwrap_or("any").into(),
    };
    let mut bounds = Vec::new();
    for Bound {
        keyword,
        before,
        after,
    } in BOUNDS
    {
        let value = &schema[keyword];
        if !value.is_null() && !value.is_object() {
            let value = cell(value);
            bounds.push(format!("{before}{}{after}", value.trim_end_matches(".0")));
        }
    }
    if bounds.is_empty() {
        name
    } else {
        format!("{name} ({})", bounds.join(", "))
    }
}

fn rows(path: &str, schema: &Value, table: &mut String) {
    for (name, field) in fields(&schema["properties"]) {
        let path = format!("{path}{name}");
        let mut meaning = cell(&field["description"]);
        let mark = if items(&schema["required"]).any(|other| other == name) {
            "**"
        } else {
            ""
        };
        if path == "spec.agentDefaults" {
            let inner: Vec<_> = fields(&field["properties"])
                .map(|(name, _)| format!("`{name}`"))
                .collect();
            meaning += &format!(
                " Its fields are those of [an Agent](#agent): {}.",
                inner.join(", ")
            );
        }
        let meaning = Vec::from_iter(meaning.split_whitespace())
            .join(" ")
            .replace('|', "\\|");
        *table += &format!(
            "| {mark}`{path}`{mark} | {} | {meaning} |\n",
            type_of(field)
        );
        // The conditions are Kubernetes' own type.
        if !["spec.agentDefaults", "status.conditions"].contains(&&*path) {
            rows(&format!("{path}."), field, table);
            rows(&format!("{path}[]."), &field["items"], table);
            rows(&format!("{path}.*."), &field["additionalProperties"], table);
        }
    }
}

pub(crate) fn of(definitions: &Value) -> String {
    let section = |definition: &Value| {
        let kind = &definition["spec"]["names"]["kind"];
        let schema = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let mut text = format!(
            "\n## {}\n\n{}\n\n| Field | Type | Meaning |\n|---|---|---|\n",
            cell(kind),
            cell(&schema["description"])
        );
        rows("", schema, &mut text);
        text
    };
    OPENING.to_owned() + &String::from_iter(items(definitions).map(section))
}
