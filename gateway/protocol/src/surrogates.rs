//! Some servers cut their text in the middle of a UTF-16 surrogate pair, and JSON parsers refuse
//! each half.

const ESCAPE_BYTES: usize = 6;
const REPLACEMENT: &str = r"\ufffd";

#[derive(PartialEq)]
enum Half {
    High,
    Low,
}

/// Returns which half the escape at the start of `text` is, if it is one.
fn half(text: &str) -> Option<Half> {
    let digits = text.strip_prefix(r"\u")?.get(..4)?;
    match u16::from_str_radix(digits, 16).ok()? {
        0xd800..0xdc00 => Some(Half::High),
        0xdc00..0xe000 => Some(Half::Low),
        _ => None,
    }
}

/// Returns one whole document, with U+FFFD for each lone half and for bytes that are not UTF-8.
pub fn mended(json: &[u8]) -> String {
    Mender {
        joins: false,
        waiting: None,
    }
    .mend(&String::from_utf8_lossy(json))
}

/// A mender mends the events of one stream, in their order.
pub struct Mender {
    /// This says whether a high half at the end of a string is kept for the next event.
    joins: bool,
    /// This is the high half with which a string of an earlier event ended.
    waiting: Option<String>,
}

impl Default for Mender {
    fn default() -> Self {
        Self {
            joins: true,
            waiting: None,
        }
    }
}

impl Mender {
    /// Joins a pair that was split over two events. Any other lone half costs only its own
    /// character.
    pub fn mend(&mut self, json: &str) -> String {
        let mut mended = String::new();
        let mut rest = json;
        while let Some(place) = rest.find('\\') {
            mended += &rest[..place];
            rest = &rest[place..];
            let Some(kind) = half(rest) else {
                // The escaped character may be a backslash itself.
                let (escape, after) = rest.split_at(rest.ceil_char_boundary(2.min(rest.len())));
                mended += escape;
                rest = after;
                continue;
            };
            let (escape, after) = rest.split_at(ESCAPE_BYTES);
            rest = after;
            match kind {
                Half::High if half(after) == Some(Half::Low) => {
                    mended += escape;
                    mended += &after[..ESCAPE_BYTES];
                    rest = &after[ESCAPE_BYTES..];
                }
                Half::High if self.joins && after.starts_with('"') => {
                    self.waiting = Some(escape.into())
                }
                Half::Low
                    if mended.ends_with('"')
                        && let Some(high) = self.waiting.take() =>
                {
                    mended += &high;
                    mended += escape;
                }
                _ => mended += REPLACEMENT,
            }
        }
        mended + rest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn heard(events: &[&str]) -> String {
        let mut mender = Mender::default();
        events
            .iter()
            .map(|event| serde_json::from_str::<String>(&mender.mend(event)).unwrap())
            .collect()
    }

    #[test]
    fn a_lone_half_in_a_document_is_replaced() {
        assert_eq!(
            mended(br#"["a\ud83d", "\ude00"]"#),
            r#"["a\ufffd", "\ufffd"]"#
        );
    }

    #[test]
    fn a_split_pair_is_joined_and_a_lone_half_costs_one_character() {
        assert_eq!(heard(&[r#""NOT \ud83d""#, r#""\ude00 ""#]), "NOT 😀 ");
        assert_eq!(
            heard(&[r#""a\uD83Db\ude00c\ud83d\ude00""#]),
            "a\u{fffd}b\u{fffd}c😀"
        );
        assert_eq!(
            heard(&[r#""a\ud83d""#, r#""b\\ud83d\n한""#]),
            "ab\\ud83d\n한"
        );
    }
}
