//! Limits and encodings for the text that goes to a forge and comes from it.

use http::HeaderMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

pub(crate) const MAX_ERROR_CHARS: usize = 300;
pub(crate) const MAX_NAME_CHARS: usize = 255;
/// GitHub takes 65,536, and this leaves room for Cadre's mark.
pub(crate) const MAX_BODY_CHARS: usize = 65_000;
const MAX_SUMMARY_CHARS: usize = 2000;
const MAX_LINK_CHARS: usize = 2048;
pub(crate) const LOG_TAIL_BYTES: usize = 4 << 10;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// Encodes one segment of a path, or one value of a query.
pub(crate) fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Returns the start of the text, without NULs, which PostgreSQL cannot store.
pub(crate) fn cut(text: &str, max_chars: usize) -> String {
    let characters = text.chars().filter(|character| *character != '\0');
    characters.take(max_chars).collect()
}

/// Returns a header's value, which is empty if it is missing or is not text.
pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    let value = headers.get(name).and_then(|value| value.to_str().ok());
    value.unwrap_or_default()
}

pub(crate) fn hide(text: &str, token: &str) -> String {
    if token.is_empty() {
        return text.into();
    }
    text.replace(token, "[hidden]")
}

/// Returns what a forge says of a check, and then the link to its details.
pub(crate) fn summary(words: &[Option<&str>], link: Option<&str>) -> String {
    let words = Vec::from_iter(words.iter().flatten().copied()).join("\n");
    let words = cut(words.trim(), MAX_SUMMARY_CHARS);
    let link = cut(link.unwrap_or_default(), MAX_LINK_CHARS);
    format!("{words}\n{link}").trim().into()
}

/// Returns the end of a job's log, without a terminal's colours.
pub(crate) fn log_tail(log: &[u8], token: &str) -> String {
    let log = String::from_utf8_lossy(log);
    let plain = anstream::adapter::strip_str(&log).to_string();
    let plain = hide(&plain, token);
    let start = plain.ceil_char_boundary(plain.len().saturating_sub(LOG_TAIL_BYTES));
    plain[start..].into()
}

/// Returns the forge's own words from the body of an error, if it has any.
pub(crate) fn error_words(body: &[u8], token: &str) -> Option<String> {
    let body: Value = serde_json::from_slice(body).ok()?;
    let mut parts = vec![&body["message"], &body["error"]];
    // GitHub's message is often only "Validation Failed", with the causes in a list.
    for cause in body["errors"].as_array().into_iter().flatten() {
        parts.push(cause.get("message").unwrap_or(cause));
    }
    let mut sentences = Vec::new();
    for part in parts {
        match part {
            Value::Null => {}
            Value::String(words) => sentences.push(words.clone()),
            other => sentences.push(other.to_string()),
        }
    }
    // The token is hidden first, since a cut could leave a part of it.
    let words = hide(&sentences.join(": "), token);
    let words = Vec::from_iter(words.split_whitespace()).join(" ");
    (!words.is_empty()).then(|| cut(&words, MAX_ERROR_CHARS))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_forges_words_are_short_and_hold_no_part_of_the_token() {
        let message = format!("{}secret-token{}", "é".repeat(294), "x".repeat(50));
        let body = json!({"message": message}).to_string();
        let words = error_words(body.as_bytes(), "secret-token").unwrap();
        assert_eq!(words, format!("{}[hidde", "é".repeat(294)));
    }

    #[test]
    fn the_causes_of_an_error_follow_its_message() {
        let body = br#"{"message": "Validation Failed", "errors": [{"message": "No commits"}]}"#;
        let words = error_words(body, "").unwrap();
        assert_eq!(words, "Validation Failed: No commits");
        assert_eq!(error_words(b"<html>", ""), None);
    }

    #[test]
    fn a_log_keeps_its_end_as_plain_text() {
        let log = format!("{}\x1b[31mfailed\x1b[0m with abc123", "é".repeat(5000));
        let tail = log_tail(log.as_bytes(), "abc123");
        assert!(tail.ends_with("éfailed with [hidden]"));
        assert_eq!(tail.len(), LOG_TAIL_BYTES);
    }
}
