//! Fills `{{body.a.b}}` with a field of an event.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::text;

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{([^{}]*)\}\}").expect("the pattern is valid"));

/// Returns what is between each pair of double braces.
fn placeholders(template: &str) -> impl Iterator<Item = &str> {
    let found = PLACEHOLDER.captures_iter(template);
    found.filter_map(|found| Some(found.get(1)?.as_str().trim()))
}

/// Returns the path in the body, which is empty for the whole of it.
fn path_of(placeholder: &str) -> Option<&str> {
    match placeholder {
        "body" => Some(""),
        _ => placeholder.strip_prefix("body."),
    }
}

pub(super) fn unknown_placeholder(template: &str) -> Option<&str> {
    placeholders(template).find(|placeholder| path_of(placeholder).is_none())
}

fn child<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    match value {
        Value::Array(items) => items.get(name.parse::<usize>().ok()?),
        _ => value.get(name),
    }
}

/// A field's own name may have dots, as `app.kubernetes.io/name` has.
fn value_at<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    if path.is_empty() {
        return Some(value);
    }
    child(value, path).or_else(|| {
        let mut dots = path.match_indices('.');
        dots.find_map(|(dot, _)| value_at(child(value, &path[..dot])?, &path[dot + 1..]))
    })
}

/// Returns a text as it is, and any other value but null as JSON.
pub(super) fn text_at(body: &Value, path: &str) -> Option<String> {
    match value_at(body, path)? {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}

/// Returns the value of each placeholder, or `None` if the body lacks one.
pub(super) fn values(template: &str, body: &Value) -> Option<Vec<String>> {
    placeholders(template)
        .map(|placeholder| text_at(body, path_of(placeholder)?))
        .collect()
}

/// A value is never searched for placeholders, and a missing one is empty. The result is cut to
/// `max_bytes`.
pub(super) fn fill(template: &str, body: &Value, max_bytes: usize) -> String {
    let mut room = max_bytes;
    let filled = PLACEHOLDER.replace_all(template, |found: &regex::Captures| {
        let Some(path) = path_of(found[1].trim()) else {
            return found[0].to_owned();
        };
        if room == 0 {
            return String::new();
        }
        let value = text::visible(&text_at(body, path).unwrap_or_default());
        room = room.saturating_sub(value.len());
        value
    });
    filled[..filled.floor_char_boundary(max_bytes)].to_owned()
}
