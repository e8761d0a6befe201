//! `scripts/fuzz` runs these targets. Each returns whether its input was accepted.

use cadre_protocol::Api;
use serde_json::Value;

use crate::{model, tools};

/// The input is a provider's stream.
pub fn answers(data: &[u8]) -> bool {
    let text = String::from_utf8_lossy(data);
    let events = text
        .lines()
        .filter_map(|line| line.strip_prefix("data: ")?.parse::<Value>().ok());
    let ends = |api: &Api| {
        let mut reader = model::reader(*api);
        events.clone().for_each(|event| drop(reader.take(&event)));
        reader.finish().stop.is_some()
    };
    [
        Api::AnthropicMessages,
        Api::OpenaiCompletions,
        Api::OpenaiResponses,
        Api::GoogleGenerativeAi,
    ]
    .into_iter()
    .filter(ends)
    .count()
        > 0
}

/// The input is what a model said, and is cleaned for another session to read.
pub fn history(data: &[u8]) -> bool {
    const KEY: &str = "sk-0123456789abcdefghij";
    let Ok(text) = str::from_utf8(data) else {
        return false;
    };
    let rows = Vec::from_iter(
        text.split('\0')
            .map(|said| tools::history::Row::new("assistant", format!("{said} {KEY}"))),
    );
    let cleaned = tools::history::clean(&rows, 2000);
    let shown = cleaned["messages"].to_string();
    assert!(
        shown.len() <= 2002 && !shown.contains(&format!(" {KEY}\"")),
        "{shown}"
    );
    true
}

/// The input is a file, a NUL byte, and the hunks for it.
pub fn patch(data: &[u8]) -> bool {
    let Some((file, hunks)) = str::from_utf8(data)
        .ok()
        .and_then(|text| text.split_once('\0'))
    else {
        return false;
    };
    let lines = Vec::from_iter(hunks.lines());
    let Ok(after) = tools::patch::update(file, &lines) else {
        return false;
    };
    let letters = |text: &str| text.matches(|c: char| c.is_ascii_alphabetic()).count();
    let signed = |sign| {
        lines
            .iter()
            .filter_map(|line| line.strip_prefix(sign))
            .map(letters)
            .sum::<usize>()
    };
    assert_eq!(
        letters(&after) + signed('-'),
        letters(file) + signed('+'),
        "{after:?}"
    );
    true
}

#[test]
fn the_seeds_are_taken() {
    cadre_seeds::replay("usage", answers);
    cadre_seeds::replay("history", history);
    cadre_seeds::replay("patch", patch);
}
