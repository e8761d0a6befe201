//! A marker is a word with which a model says that it has nothing to say. Models dress markers in
//! quotes, bold, code and JSON.

/// Each is spelled without its underscore.
const SPELLINGS: [(&str, Marker); 4] = [
    ("NOREPLY", Marker::Silence),
    ("HEARTBEATOK", Marker::AllIsWell),
    ("REPLYSKIP", Marker::Skip),
    ("ANNOUNCESKIP", Marker::Skip),
];
/// No dressed marker is longer.
const LONGEST: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Marker {
    Silence,
    AllIsWell,
    /// The reply is not to go on to another session.
    Skip,
}

#[derive(Debug, Default)]
pub(super) struct Unmarked {
    pub(super) text: String,
    pub(super) markers: Vec<Marker>,
}

fn letters(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).collect()
}

/// Within other text, only capitals with an underscore are a marker.
fn word_marker(word: &str) -> Option<Marker> {
    let letters = letters(word);
    let found = SPELLINGS
        .iter()
        .find(|(spelling, _)| word.contains('_') && letters == *spelling);
    found.map(|(_, marker)| *marker)
}

/// Returns the marker that is all of `text`. `No reply.` is a sentence, and `no_reply` and `NO
/// REPLY` are not.
fn lone_marker(text: &str) -> Option<Marker> {
    let text = text.trim();
    if text.len() > LONGEST {
        return None;
    }
    let unfenced = text
        .trim_start_matches("```json")
        .trim_start_matches("```text")
        .trim_matches('`');
    if let Ok(serde_json::Value::Object(fields)) = serde_json::from_str(unfenced) {
        return fields
            .values()
            .filter(|_| fields.len() == 1)
            .find_map(|value| word_marker(value.as_str()?));
    }
    let letters = letters(unfenced);
    let is_meant = text.contains('_') || !letters.contains(char::is_lowercase);
    let found = SPELLINGS
        .iter()
        .find(|(spelling, _)| is_meant && letters.eq_ignore_ascii_case(spelling));
    found.map(|(_, marker)| *marker)
}

/// Says whether more text may make a marker of it, or leave it one.
fn may_be_marker(text: &str) -> bool {
    let letters = letters(text).to_uppercase();
    text.len() <= LONGEST
        && SPELLINGS
            .iter()
            .any(|(spelling, _)| spelling.starts_with(&letters))
}

/// Takes a marker off either end of a line. One that begins a sentence is being talked about.
fn strip_line<'a>(line: &'a str, markers: &mut Vec<Marker>) -> &'a str {
    let mut line = line;
    if let Some((first, rest)) = line.trim_start().split_once(' ')
        && let Some(marker) = word_marker(first)
        && (marker == Marker::AllIsWell || !rest.starts_with(char::is_lowercase))
    {
        markers.push(marker);
        line = rest.trim_start_matches([' ', '-', '–', '—', ':']);
    }
    let (before, last) = line.trim_end().rsplit_once(' ').unwrap_or(("", line));
    if let Some(marker) = word_marker(last) {
        markers.push(marker);
        line = before;
    }
    line
}

/// Returns the text without the end that may turn out to be a marker.
fn settled(text: &str) -> &str {
    let may_be_wrapped = text.trim_start().starts_with(['{', '`']) && text.trim().len() <= LONGEST;
    if may_be_wrapped || may_be_marker(text) {
        return "";
    }
    let last_line = text.rsplit('\n').next().unwrap_or_default();
    if may_be_marker(last_line) {
        return text[..text.len() - last_line.len()].trim_end_matches('\n');
    }
    let last_word = last_line.trim_end().rsplit(' ').next().unwrap_or_default();
    let is_growing = !last_line.ends_with(' ')
        && !last_word.contains(char::is_lowercase)
        && may_be_marker(last_word);
    if is_growing {
        &text[..text.len() - last_word.len()]
    } else {
        text
    }
}

/// Until the text `is_whole`, an end that may turn out to be a marker is left out.
pub(super) fn unmarked(text: &str, is_whole: bool) -> Unmarked {
    let text = if is_whole { text } else { settled(text) };
    if let Some(marker) = lone_marker(text) {
        return Unmarked {
            text: String::new(),
            markers: vec![marker],
        };
    }
    let mut markers = Vec::new();
    let mut lines = Vec::new();
    let mut is_code = false;
    for line in text.split('\n') {
        is_code ^= line.trim_start().starts_with("```");
        let may_have_one = !is_code && line.contains('_');
        let kept = if may_have_one {
            strip_line(line, &mut markers)
        } else {
            line
        };
        if kept.len() == line.len() || !kept.trim().is_empty() {
            lines.push(kept);
        }
    }
    let text = lines.join("\n");
    Unmarked {
        text: if markers.is_empty() {
            text
        } else {
            text.trim().into()
        },
        markers,
    }
}
