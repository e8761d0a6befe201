//! Writing manifests.

use std::{
    collections::HashSet,
    io::{self, Write},
};

use anyhow::Result;
use serde_json::{Value, json};

use crate::output::{self, Format};

/// Removes null fields, and the objects that this leaves empty. An empty list stays, because it
/// has a meaning.
pub(crate) fn prune(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let kept: serde_json::Map<_, _> = fields
                .into_iter()
                .map(|(name, value)| (name, prune(value)))
                .filter(|(_, value)| !value.is_null())
                .collect();
            if kept.is_empty() {
                Value::Null
            } else {
                Value::Object(kept)
            }
        }
        Value::Array(items) => items.into_iter().map(prune).collect(),
        other => other,
    }
}

pub(crate) fn of(kind: &str, name: &str, spec: Value) -> Value {
    let mut spec = prune(spec);
    if !spec.is_object() {
        spec = json!({});
    }
    json!({
        "apiVersion": "cadre.dev/v1alpha1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": spec,
    })
}

/// Prints the manifests as YAML documents, or as one JSON list that kubectl also accepts.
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

/// Returns a DNS label that resembles `text`, or `otherwise` if `text` has no Latin letter or
/// digit.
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

/// Returns a distinct label for each text. A text that is already a label keeps it, wherever that
/// text is in the list.
pub(crate) fn labels(texts: &[String], otherwise: &str, length: usize) -> Vec<String> {
    let exact = HashSet::<_>::from_iter(
        texts
            .iter()
            .filter(|text| label(text, "", length) == **text),
    );
    let mut taken = HashSet::new();
    let mut labels = Vec::new();
    for text in texts {
        let mut name = label(text, otherwise, length);
        for number in 2usize.. {
            let is_reserved = name != *text && exact.contains(&name);
            if !is_reserved && taken.insert(name.clone()) {
                break;
            }
            let suffix = format!("-{number}");
            name = label(text, otherwise, length - suffix.len()) + &suffix;
        }
        labels.push(name);
    }
    labels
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
