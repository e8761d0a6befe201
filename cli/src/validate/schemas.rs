//! Applies the CRDs' schemas and CEL rules, as the API server does to a new object.

use std::collections::{HashMap, HashSet};

use boon::{Compiler, ErrorKind, SchemaIndex, ValidationError};
use serde_json::{Value, json};

use crate::{
    connect::is_name,
    output::cell,
    values::{fields, items},
};

/// The compiled schemas. Each kind is compiled when it is first met.
#[derive(Default)]
pub(crate) struct Schemas {
    compiled: boon::Schemas,
    kinds: HashMap<String, Option<KindSchema>>,
}

struct KindSchema {
    index: SchemaIndex,
    schema: Value,
    rules: kube_cel::CompiledSchema,
}

/// The API server drops a null before it checks anything.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, field)| !field.is_null())
            .map(|(name, field)| (name.clone(), without_nulls(field)))
            .collect(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}

/// Rules about a change do not apply to a new object.
fn drop_transitions(schema: &mut Value) {
    if let Some(Value::Array(rules)) = schema.get_mut("x-kubernetes-validations") {
        rules.retain(|rule| !cell(&rule["rule"]).contains("oldSelf"));
    }
    if let Some(fields) = schema.as_object_mut() {
        for field in fields.values_mut() {
            drop_transitions(field);
        }
    }
}

fn message_at(path: &str, problem: &str) -> String {
    let path = if path.is_empty() { "the object" } else { path };
    format!("{path}: {problem}")
}

/// No message quotes a value, which may be a secret in the wrong place.
fn explain(error: &ValidationError, messages: &mut Vec<String>) {
    if !error.causes.is_empty() {
        for cause in &error.causes {
            explain(cause, messages);
        }
        return;
    }
    let place = error.instance_location.to_string().replace('/', ".");
    let what = match &error.kind {
        ErrorKind::Pattern { want, .. } => format!("it must match {want}"),
        ErrorKind::Type { want, got }
            if want.contains(boon::Type::String) && *got != boon::Type::Object =>
        {
            "it must be text; put it in quotes".into()
        }
        other => other.to_string(),
    };
    messages.push(message_at(place.trim_start_matches('.'), &what));
}

/// Reports duplicates in lists that are maps or sets, of which JSON Schema knows nothing.
fn find_duplicates(schema: &Value, value: &Value, place: &str, messages: &mut Vec<String>) {
    for (name, field) in fields(value) {
        let place = format!("{place}.{name}");
        let place = place.trim_start_matches('.');
        find_duplicates(&schema["properties"][name], field, place, messages);
    }
    let mut seen = HashSet::new();
    let keys = schema["x-kubernetes-list-map-keys"].as_array();
    let list_type = schema["x-kubernetes-list-type"].as_str();
    for item in items(value) {
        let key: String = match keys {
            Some(keys) => keys.iter().map(|key| cell(&item[cell(key)])).collect(),
            None => cell(item),
        };
        if matches!(list_type, Some("map" | "set")) && !seen.insert(key.clone()) {
            messages.push(format!("{place}: {key} is in it twice"));
        }
        find_duplicates(&schema["items"], item, place, messages);
    }
}

impl Schemas {
    /// Returns all that is wrong with the manifest.
    pub(crate) fn check(&mut self, manifest: &Value) -> Vec<String> {
        let kind = cell(&manifest["kind"]);
        let mut object = without_nulls(manifest);
        let known = self.kinds.entry(kind.clone()).or_insert_with(|| {
            let definition = cadre_crds::definitions()
                .into_iter()
                .find(|definition| definition.spec.names.kind == kind)?;
            let mut schema =
                json!(definition.spec.versions.first()?.schema)["openAPIV3Schema"].take();
            let mut compiler = Compiler::new();
            drop_transitions(&mut schema);
            let place = format!("urn:cadre:{kind}");
            compiler.add_resource(&place, schema.clone()).ok()?;
            Some(KindSchema {
                index: compiler.compile(&place, &mut self.compiled).ok()?,
                rules: kube_cel::compile_schema(&schema),
                schema,
            })
        });
        let Some(KindSchema {
            index,
            schema,
            rules,
        }) = known
        else {
            return vec!["Cadre has no such kind; `cadre crds` has those that there are".into()];
        };
        let name = manifest["metadata"]["name"].as_str().unwrap_or_default();
        let mut messages = Vec::new();
        if manifest["apiVersion"] != "cadre.dev/v1alpha1" {
            messages.push("apiVersion: it must be cadre.dev/v1alpha1".into());
        }
        if !is_name(name) || name.len() > 253 || name.ends_with(['-', '.']) {
            messages.push(
                "metadata.name: it must be text of lower-case letters, digits, dashes and dots"
                    .into(),
            );
        }
        if let Some(fields) = object.as_object_mut() {
            fields.remove("status");
        }
        if let Err(error) = self.compiled.validate(&object, *index) {
            explain(&error, &mut messages);
        }
        find_duplicates(schema, &object, "", &mut messages);
        // As in the API server, the CEL rules run only on an object that has the right types.
        if messages.is_empty()
            && let Err(errors) = kube_cel::validate_compiled(rules, &object, None)
        {
            for error in errors.into_vec() {
                messages.push(message_at(&error.field_path, &error.message));
            }
        }
        messages
    }
}
