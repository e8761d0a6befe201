//! Notices an answer that says the same again and again, which would go on to the output cap.

/// A passage of more bytes than this is not noticed.
const LONGEST_PASSAGE: usize = 400;
const TIMES: usize = 4;
/// A short passage must come more often, to fill this many bytes.
const LEAST_BYTES: usize = 200;

/// Says whether the text ends in one passage, several times over. Rules and rows of figures have no
/// words, and do not count.
pub(super) fn repeats_itself(text: &str) -> bool {
    let bytes = text.as_bytes();
    (1..=LONGEST_PASSAGE).any(|length| {
        let Some(start) = bytes.len().checked_sub(LEAST_BYTES.max(length * TIMES)) else {
            return false;
        };
        let end = &bytes[start..];
        end[length..] == end[..end.len() - length] && has_words(end)
    })
}

fn has_words(bytes: &[u8]) -> bool {
    let has_letters = bytes
        .iter()
        .any(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii());
    has_letters && bytes.iter().any(u8::is_ascii_whitespace)
}

#[test]
fn a_passage_goes_round_and_a_list_or_a_rule_does_not() {
    let passage = "The script is correct. The test should pass, so there is nothing to do. ";
    assert!(repeats_itself(&format!(
        "Let me see. {}The scr",
        passage.repeat(4)
    )));
    assert!(repeats_itself(&"다시 시도합니다. ".repeat(20)));
    let list =
        String::from_iter((0..100).map(|number| format!("Check line {number} of the log.\n")));
    for text in [
        passage.repeat(3),
        list,
        "-".repeat(500),
        "| 0 | 0 |\n".repeat(50),
    ] {
        assert!(!repeats_itself(&text), "{text}");
    }
}
