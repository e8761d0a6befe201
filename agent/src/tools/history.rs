//! Cleans and shortens what was said in a session, so that another session may read it.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

const TEXT_CHARS: usize = 4000;
pub(super) const ALL_BYTES: usize = 80 << 10;

/// Matches a model's thinking, its failed attempts at calling tools, and what was put in for it
/// alone.
static SCAFFOLDING: LazyLock<Regex> = LazyLock::new(|| {
    let tags = [
        "think",
        "thinking",
        "thought",
        "antthinking",
        "relevant[-_]memories",
        "tool_calls",
        "tool_call",
        "function_calls",
        "function_call",
        "invoke",
    ];
    let blocks = tags
        .map(|tag| format!(r"<{tag}(?:\s[^>]*)?>.*?(?:</{tag}\s*>|\z)"))
        .join("|");
    let brackets = r"\[Tool Call:[^\]]*\](?:\s*Arguments:[^\n]*)?|\[Tool Result[^\]]*\]|\[Historical context[^\]]*\]";
    Regex::new(&format!(
        r"(?is){blocks}|{brackets}|<[|｜][^|｜\n]*[|｜]>|</?minimax:tool_call>"
    ))
    .expect("it is constant")
});

static CREDENTIALS: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY-----|\z)",
        r#"(?<name>(?i:(?:api[_-]?key|secret|token|passw(?:or)?d)[a-z_]*)\\?["']?\s*[:=]\s*\\?["']?|(?i:bearer)\s+|://[^\s/:@]+:)[^\s"'\\,@]{6,}"#,
        r"(?-u:\b)(?:sk-|gh[pousr]_|github_pat_|xox[a-z]-|xapp-|AIza|AKIA|gsk_|npm_|eyJ|cadre-run\.|[0-9]{8,10}:)[A-Za-z0-9_.-]{16,}",
    ];
    Regex::new(&forms.join("|")).expect("it is constant")
});

pub(super) fn redact(text: &str) -> String {
    CREDENTIALS
        .replace_all(text, "${name}[redacted]")
        .into_owned()
}

pub(crate) struct Row {
    role: &'static str,
    text: String,
}

impl Row {
    pub(crate) fn new(role: &'static str, text: String) -> Self {
        Self { role, text }
    }
}

/// Returns the newest rows that fit in `most_bytes`, and says what was cut or redacted.
pub(crate) fn clean(rows: &[Row], most_bytes: usize) -> Value {
    let mut cut = false;
    let mut redacted = false;
    let mut kept = Vec::new();
    let mut bytes = 0;
    for Row { role, text } in rows.iter().rev() {
        let plain = if *role == "assistant" {
            SCAFFOLDING.replace_all(text, "")
        } else {
            text.into()
        };
        let safe = redact(&plain);
        let mut row = json!({"role": role, "text": format!("{:.TEXT_CHARS$}", safe.trim())});
        if kept.is_empty() && row.to_string().len() > most_bytes {
            row["text"] = json!("[This message is too large to show.]");
        }
        let size = row.to_string().len() + 1;
        if !kept.is_empty() && bytes + size > most_bytes {
            break;
        }
        bytes += size;
        redacted |= safe != plain;
        cut |= row["text"] != safe.trim();
        kept.push(row);
    }
    kept.reverse();
    let dropped = rows.len() - kept.len();
    json!({
        "messages": kept,
        "truncated": dropped > 0 || cut,
        "droppedMessages": dropped > 0,
        "contentTruncated": cut,
        "contentRedacted": redacted,
        "bytes": bytes,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cleaned(role: &'static str, text: &str) -> Value {
        clean(&[Row::new(role, text.into())], ALL_BYTES)["messages"][0]["text"].take()
    }

    #[test]
    fn scaffolding_and_credentials_are_taken_out() {
        for debris in [
            "<think>a\nb</think>",
            "<relevant_memories>m</relevant_memories>",
            "<tool_calls><tool_call>{}</tool_call></tool_calls>",
            "[Tool Call: exec (ID: 1)]",
            "[Tool Result for ID 1]",
            "[Historical context: x]",
            "<|im_end|>",
            "<｜end▁of▁sentence｜>",
            "<invoke name=\"x\">y</invoke></minimax:tool_call>",
        ] {
            assert_eq!(
                cleaned(
                    "assistant",
                    &format!("a {debris}b<function_call>{{\"open\":")
                ),
                "a b",
                "{debris}"
            );
        }
        assert_eq!(cleaned("user", "<think> is a tag"), "<think> is a tag");
        let secrets = "sk-abcdefghijklmnop12 API_KEY=hunter22 Bearer abc.def.ghi postgres://u:hunter22@db a task-list of tokens";
        assert_eq!(
            cleaned("toolResult", secrets),
            "[redacted] API_KEY=[redacted] Bearer [redacted] postgres://u:[redacted]@db a task-list of tokens"
        );
    }

    #[test]
    fn the_oldest_rows_go_first_and_the_result_says_so() {
        let rows = Vec::from_iter(
            (0..30).map(|number| Row::new("user", format!("{number} {}", "x".repeat(5000)))),
        );
        let all = clean(&rows, ALL_BYTES);
        assert!(
            all["messages"][0]["text"]
                .as_str()
                .unwrap()
                .starts_with("10 ")
                && all["bytes"].as_u64() <= Some(80 << 10)
        );
        assert_eq!(
            json!([
                all["truncated"],
                all["droppedMessages"],
                all["contentTruncated"],
                all["contentRedacted"]
            ]),
            json!([true, true, true, false])
        );
        assert_eq!(
            clean(&rows, 1000)["messages"][0]["text"],
            "[This message is too large to show.]"
        );
    }
}
