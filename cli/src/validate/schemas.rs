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

/// One thing that the API server would refuse.
pub(crate) struct Flaw {
    /// The path has dots between its parts, as in `spec.models.0.alias`.
    pub(crate) place: String,
    pub(crate) problem: String,
    /// If a text or a list is too long, this is how long it may be.
    pub(crate) limit: Option<usize>,
}

impl Flaw {
    fn at(place: &str, problem: impl Into<String>) -> Self {
        Self {
            place: place.trim_start_matches('.').into(),
            problem: problem.into(),
            limit: None,
        }
    }

    fn message(&self) -> String {
        let place = if self.place.is_empty() {
            "the object"
        } else {
            &self.place
        };
        format!("{place}: {}", self.problem)
    }
}

/// Says in words what a schema's pattern asks for, if it is a common one.
fn pattern_in_words(pattern: &str) -> String {
    let words = match pattern {
        r"\S" => "it must not be blank",
        r"^\S+$" => "it must have no spaces",
        r"^[^/\s]+$" => "it must have no spaces or slashes",
        "^[0-9]+$" => "it must have only digits",
        "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$" => {
            "it must have only lower-case letters, digits, and dashes between them"
        }
        "^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$" => {
            "it must have only lower-case letters, digits, and dashes or dots between them"
        }
        _ if pattern.starts_with("^https?://") => {
            return format!("it must be an http or https URL that matches {pattern}");
        }
        _ => return format!("it must match {pattern}"),
    };
    words.into()
}

/// No message quotes a value, which may be a secret in the wrong place.
fn explain(error: &ValidationError, schema: &Value, flaws: &mut Vec<Flaw>) {
    if !error.causes.is_empty() {
        for cause in &error.causes {
            explain(cause, schema, flaws);
        }
        return;
    }
    let place = error.instance_location.to_string().replace('/', ".");
    let problem = match &error.kind {
        // The error has the pattern as it was compiled, with each kind of space spelled out.
        ErrorKind::Pattern { want, .. } => {
            let (_, pointer) = error.schema_url.split_once('#').unwrap_or_default();
            let written = schema
                .pointer(pointer)
                .and_then(|field| field["pattern"].as_str());
            pattern_in_words(written.unwrap_or(want))
        }
        ErrorKind::Type { want, got }
            if want.contains(boon::Type::String) && *got != boon::Type::Object =>
        {
            "it must be text; put it in quotes".into()
        }
        other => other.to_string(),
    };
    let limit = match error.kind {
        ErrorKind::MaxLength { want, .. } | ErrorKind::MaxItems { want, .. } => Some(want),
        _ => None,
    };
    flaws.push(Flaw {
        limit,
        ..Flaw::at(&place, problem)
    });
}

/// The API server's `isURL` is Go's, which refuses some addresses that a browser would mend.
fn is_refused_by_go(url: &str) -> bool {
    let (_, rest) = url.split_once("://").unwrap_or_default();
    let host = rest.split('/').next().unwrap_or_default();
    let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    host.contains(['{', '}', '|', '^', '`', '\\', '%'])
        || url.contains(|c: char| c.is_ascii_control())
        || !rest.split('%').skip(1).all(is_escape)
}

/// Finds what JSON Schema and CEL let pass here: duplicates in lists that are maps or sets, and
/// addresses that Go cannot parse.
fn find_others(schema: &Value, value: &Value, place: &str, flaws: &mut Vec<Flaw>) {
    for (name, field) in fields(value) {
        let place = format!("{place}.{name}");
        find_others(&schema["properties"][name], field, &place, flaws);
    }
    let is_url = items(&schema["x-kubernetes-validations"])
        .any(|rule| cell(&rule["rule"]).contains("isURL(self)"));
    if is_url && value.as_str().is_some_and(is_refused_by_go) {
        let problem =
            "it is not a URL; no variable is filled in here, and a % must begin an escape";
        flaws.push(Flaw::at(place, problem));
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
            flaws.push(Flaw::at(place, format!("{key} is in it twice")));
        }
        find_others(&schema["items"], item, place, flaws);
    }
}

impl Schemas {
    /// Returns all that is wrong with the manifest.
    pub(crate) fn check(&mut self, manifest: &Value) -> Vec<String> {
        let Some(flaws) = self.flaws(manifest) else {
            return vec!["Cadre has no such kind; `cadre crds` has those that there are".into()];
        };
        flaws.iter().map(Flaw::message).collect()
    }

    /// Returns None for a kind that Cadre does not have.
    pub(crate) fn flaws(&mut self, manifest: &Value) -> Option<Vec<Flaw>> {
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
        let KindSchema {
            index,
            schema,
            rules,
        } = known.as_ref()?;
        let name = manifest["metadata"]["name"].as_str().unwrap_or_default();
        let mut flaws = Vec::new();
        if manifest["apiVersion"] != "cadre.dev/v1alpha1" {
            flaws.push(Flaw::at("apiVersion", "it must be cadre.dev/v1alpha1"));
        }
        if !is_name(name) || name.len() > 253 || name.ends_with(['-', '.']) {
            let problem = "it must be text of lower-case letters, digits, dashes and dots";
            flaws.push(Flaw::at("metadata.name", problem));
        }
        if let Some(fields) = object.as_object_mut() {
            fields.remove("status");
        }
        if let Err(error) = self.compiled.validate(&object, *index) {
            explain(&error, schema, &mut flaws);
        }
        find_others(schema, &object, "", &mut flaws);
        // As in the API server, the CEL rules run only on an object that has the right types.
        if flaws.is_empty()
            && let Err(errors) = kube_cel::validate_compiled(rules, &object, None)
        {
            for error in errors.into_vec() {
                flaws.push(Flaw::at(&error.field_path, error.message));
            }
        }
        Some(flaws)
    }
}

#[test]
fn a_refusal_is_in_words_and_an_address_is_judged_as_go_would() {
    let check = |spec| Schemas::default().check(&crate::manifest::of("Provider", "a", spec));
    assert_eq!(
        check(json!({"models": [{"id": "m", "alias": "Daily driver"}]})),
        ["spec.models.0.alias: it must have no spaces or slashes"]
    );
    for url in [
        "https://${env.URL}/v1",
        "https://a.example/100%",
        "https://a|b",
    ] {
        assert!(check(json!({"baseUrl": url}))[0].contains("it is not a URL"));
    }
    assert!(check(json!({"baseUrl": "http://[::1]:80/a%20b/{c}"})).is_empty());
}
