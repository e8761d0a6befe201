//! The resource reference, made from the schemas.

use serde_json::Value;

use crate::output::cell;

const OPENING: &str = "# Resource reference\n\n`scripts/generate-crds` writes this from the schemas. \
    `kubectl explain` shows the same. The API version is `cadre.dev/v1alpha1`, and a field in bold is required.\n";

/// Each keyword that bounds a value, and the words before and after it.
const BOUNDS: [(&str, &str, &str); 4] = [
    ("minimum", "from ", ""),
    ("maximum", "up to ", ""),
    ("maxLength", "up to ", " characters"),
    ("default", "by default `", "`"),
];

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn type_of(schema: &Value) -> String {
    let items = &schema["items"];
    let values = &schema["additionalProperties"];
    let choices = Vec::from_iter(
        each(&schema["enum"])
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
        _ if items.is_object() => format!("list of {most}{}", type_of(items)),
        _ if values.is_object() => format!("map of {most}{}", type_of(values)),
        None if schema["x-kubernetes-int-or-string"] == true => "integer or string".into(),
        name => name.unwrap_or("any").into(),
    };
    let bound = |(keyword, before, after): (&str, &str, &str)| {
        let value = schema
            .get(keyword)
            .filter(|value| !value.is_null() && !value.is_object())?;
        Some(format!(
            "{before}{}{after}",
            cell(value).trim_end_matches(".0")
        ))
    };
    match Vec::from_iter(BOUNDS.into_iter().filter_map(bound)).join(", ") {
        bounds if bounds.is_empty() => name,
        bounds => format!("{name} ({bounds})"),
    }
}

fn rows(path: &str, schema: &Value, table: &mut String) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}{name}");
        let mut meaning = cell(&field["description"]);
        let mark = if each(&schema["required"]).any(|other| other == name) {
            "**"
        } else {
            ""
        };
        let inner = Vec::from_iter(
            field["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, _)| format!("`{name}`")),
        );
        if path == "spec.agentDefaults" {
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
    OPENING.to_owned() + &String::from_iter(each(definitions).map(section))
}
