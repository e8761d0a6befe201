//! Writing manifests.

use std::{
    collections::HashSet,
    io::{self, Write},
};

use anyhow::Result;
use serde_json::{Value, json};

use crate::output::{self, Format};

/// Without the fields that are null, and the objects that this leaves empty. An empty list says something, and stays.
pub(crate) fn given(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let kept = fields
                .into_iter()
                .map(|(name, value)| (name, given(value)))
                .filter(|(_, value)| !value.is_null());
            Some(serde_json::Map::from_iter(kept))
                .filter(|fields| !fields.is_empty())
                .map_or(Value::Null, Value::Object)
        }
        Value::Array(items) => items.into_iter().map(given).collect(),
        other => other,
    }
}

pub(crate) fn of(kind: &str, name: &str, spec: Value) -> Value {
    let spec = Some(given(spec))
        .filter(Value::is_object)
        .unwrap_or(json!({}));
    json!({"apiVersion": "cadre.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// As YAML documents, or as one JSON list that kubectl takes too.
pub(crate) fn print(manifests: &[Value], format: Format) -> Result<()> {
    if matches!(format, Format::Json) {
        return format.print(
            &json!({"apiVersion": "v1", "kind": "List", "items": manifests}),
            Vec::new,
        );
    }
    let documents: Result<Vec<_>> = manifests.iter().map(output::yaml).collect();
    Ok(io::stdout().write_all(documents?.join("---\n").as_bytes())?)
}

/// A DNS label that looks like `text`, or `otherwise` if that has no Latin letter or digit.
pub(crate) fn label(text: &str, otherwise: &str, length: usize) -> String {
    let lower = text.to_ascii_lowercase();
    let words = Vec::from_iter(
        lower
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty()),
    );
    if words.is_empty() {
        otherwise.into()
    } else {
        format!("{:.length$}", words.join("-"))
            .trim_end_matches('-')
            .into()
    }
}

/// A distinct label for each. One that is a label already keeps itself, wherever it stands.
pub(crate) fn labels(texts: &[String], otherwise: &str, length: usize) -> Vec<String> {
    let exact = HashSet::<_>::from_iter(
        texts
            .iter()
            .filter(|text| label(text, "", length) == **text),
    );
    let mut taken = HashSet::new();
    let name = |text: &String| {
        let numbered = (2..).map(|number: usize| {
            format!(
                "{}-{number}",
                label(text, otherwise, length - 2 - number.ilog10() as usize)
            )
        });
        let mut names = [label(text, otherwise, length)].into_iter().chain(numbered);
        names
            .find(|name| (name == text || !exact.contains(name)) && taken.insert(name.clone()))
            .unwrap_or_default()
    };
    texts.iter().map(name).collect()
}

#[test]
fn names_become_distinct_labels_and_a_label_keeps_itself() {
    let texts = [
        "A_b",
        "a-b",
        "a.b",
        "가게",
        "상점",
        "a-b-2",
        "longer-than-ten",
        "longer-than-that",
        "a-b",
    ]
    .map(String::from);
    assert_eq!(
        labels(&texts, "agent", 10),
        [
            "a-b-3",
            "a-b",
            "a-b-4",
            "agent",
            "agent-2",
            "a-b-2",
            "longer-tha",
            "longer-t-2",
            "a-b-5"
        ]
    );
}
