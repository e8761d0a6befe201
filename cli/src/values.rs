//! Helpers for reading and building untyped JSON.

use serde_json::Value;

/// Returns the items of a list. Any other value has none.
pub(crate) fn items(list: &Value) -> std::slice::Iter<'_, Value> {
    list.as_array()
        .map(Vec::as_slice)
        .unwrap_or_default()
        .iter()
}

/// Returns the fields of an object. Any other value has none.
pub(crate) fn fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// Returns None for an empty list, so that a manifest leaves the field out.
pub(crate) fn non_empty<T>(list: Vec<T>) -> Option<Vec<T>> {
    if list.is_empty() { None } else { Some(list) }
}
