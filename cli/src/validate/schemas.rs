//! The definitions' schemas and CEL rules, applied as the API server applies them to a new object.

use std::collections::{HashMap, HashSet};

use boon::{Compiler, ErrorKind, SchemaIndex, ValidationError};
use serde_json::{Value, json};

use crate::{connect::is_name, output::cell};

/// Each kind is compiled when it is first met.
#[derive(Default)]
pub(crate) struct Schemas {
    compiled: boon::Schemas,
    kinds: HashMap<String, Option<(SchemaIndex, Value, kube_cel::CompiledSchema)>>,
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
    schema
        .as_object_mut()
        .into_iter()
        .flat_map(|fields| fields.values_mut())
        .for_each(drop_transitions);
}

/// No message quotes a value, which may be a secret in the wrong place.
fn explain(error: &ValidationError, messages: &mut Vec<String>) {
    let place = error.instance_location.to_string().replace('/', ".");
    let what = match &error.kind {
        _ if !error.causes.is_empty() => {
            return error
                .causes
                .iter()
                .for_each(|cause| explain(cause, messages));
        }
        ErrorKind::Pattern { want, .. } => format!("it must match {want}"),
        ErrorKind::Type { want, got }
            if want.contains(boon::Type::String) && *got != boon::Type::Object =>
        {
            "it must be text; put it in quotes".into()
        }
        other => other.to_string(),
    };
    messages.push(format!(
        "{}: {what}",
        Some(place.trim_start_matches('.'))
            .filter(|place| !place.is_empty())
            .unwrap_or("the object")
    ));
}

/// Lists that are maps or sets, which JSON Schema does not know.
fn twins(schema: &Value, value: &Value, place: &str, messages: &mut Vec<String>) {
    for (name, field) in value.as_object().into_iter().flatten() {
        twins(
            &schema["properties"][name],
            field,
            format!("{place}.{name}").trim_start_matches('.'),
            messages,
        );
    }
    let mut seen = HashSet::new();
    let keys = schema["x-kubernetes-list-map-keys"].as_array();
    for item in value.as_array().into_iter().flatten() {
        let key = keys.map_or(cell(item), |keys| {
            keys.iter().map(|key| cell(&item[cell(key)])).collect()
        });
        if matches!(
            schema["x-kubernetes-list-type"].as_str(),
            Some("map" | "set")
        ) && !seen.insert(key.clone())
        {
            messages.push(format!("{place}: {key} is in it twice"));
        }
        twins(&schema["items"], item, place, messages);
    }
}

impl Schemas {
    /// All that is wrong with it.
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
            Some((
                compiler.compile(&place, &mut self.compiled).ok()?,
                schema.clone(),
                kube_cel::compile_schema(&schema),
            ))
        });
        let Some((index, schema, rules)) = known else {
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
        object.as_object_mut().map(|fields| fields.remove("status"));
        self.compiled
            .validate(&object, *index)
            .err()
            .iter()
            .for_each(|error| explain(error, &mut messages));
        twins(schema, &object, "", &mut messages);
        // As there, rules are for what has the right types.
        if messages.is_empty() {
            let broken = kube_cel::validate_compiled(rules, &object, None)
                .err()
                .into_iter()
                .flat_map(|errors| errors.into_vec());
            messages.extend(broken.map(|error| {
                format!(
                    "{}: {}",
                    Some(&*error.field_path)
                        .filter(|path| !path.is_empty())
                        .unwrap_or("the object"),
                    error.message
                )
            }));
        }
        messages
    }
}
