//! Removes from a stranger's text what a model would read and a person would not see.

use std::{io::Cursor, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

static INVISIBLE: LazyLock<Regex> = LazyLock::new(|| {
    let class = r"[[\p{Default_Ignorable_Code_Point}\p{Cf}\p{Cc}\p{Co}]--[\n\t]]";
    Regex::new(class).expect("the pattern is valid")
});

const COMMENT_START: &str = "<!--";
const COMMENT_END: &str = "-->";

/// A comment that is never closed hides all that follows, so that goes too.
pub(super) fn visible(text: &str) -> String {
    let text = INVISIBLE.replace_all(text, "");
    let mut kept = String::new();
    let mut rest = &*text;
    while let Some(character) = rest.chars().next() {
        kept.push(character);
        rest = &rest[character.len_utf8()..];
        // Looking at what is kept also finds a comment that forms when another is taken out.
        if kept.ends_with(COMMENT_START) {
            kept.truncate(kept.len() - COMMENT_START.len());
            rest = rest.split_once(COMMENT_END).map_or("", |(_, after)| after);
        }
    }
    kept
}

fn visible_value(value: &Value) -> Value {
    match value {
        Value::String(text) => visible(text).into(),
        Value::Array(items) => items.iter().map(visible_value).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, value)| (visible(name), visible_value(value)))
            .collect(),
        other => other.clone(),
    }
}

/// Returns the start of the value as indented JSON.
pub(super) fn visible_json(value: &Value, max_bytes: usize) -> String {
    // Deep nesting can make the whole a hundred times as long, so writing stops when this is full.
    let mut buffer = Cursor::new(vec![0; max_bytes].into_boxed_slice());
    let _ = serde_json::to_writer_pretty(&mut buffer, &visible_value(value));
    let written = &buffer.get_ref()[..buffer.position() as usize];
    String::from_utf8_lossy(written).into_owned()
}
