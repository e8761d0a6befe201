//! Reads the commands with which a person decides from a chat. No model is given one of them.

use crate::reset::first_word;

/// The alphabet leaves out I, O, 0 and 1, which people mistake for each other.
const CODE_LETTERS: &[u8; 32] = b"ABCDEFGHJKLMNPQRSTUVWXYZ23456789";
/// A link's code has 60 bits, which nobody guesses in the minutes that it lasts.
pub const LINK_CODE_LENGTH: usize = 12;
pub const PROMPT_ID_LENGTH: usize = 8;
/// A notice has this and its prompt's id, which a reply then quotes.
const REFERENCE: &str = "ref ";

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Approve,
    Reject,
}

#[derive(Debug, PartialEq)]
pub enum BoardCommand {
    /// The code is in capitals, with no dashes.
    Link(String),
    Unlink,
    Decide {
        verdict: Verdict,
        name: String,
        /// This follows the name after a slash.
        revision: Option<i32>,
        note: Option<String>,
    },
    Answer {
        issue: String,
        text: String,
    },
}

/// This is what a company has, by which a command with no slash is told from ordinary words.
pub trait Names {
    fn is_approval(&self, name: &str) -> bool;
    fn is_issue(&self, name: &str) -> bool;
}

/// People copy a command out of a notice together with its marks, and phones add a capital.
fn bare_name(word: &str) -> String {
    word.trim_matches(['`', ':', '.', '*']).to_lowercase()
}

/// Finds a code as the console writes it, whatever surrounds it. One that is missed would stay valid.
fn code_among(text: &str) -> Option<String> {
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    words.find_map(|word| {
        let is_grouped = word.split('-').map(str::len).eq([4; LINK_CODE_LENGTH / 4]);
        let code = word.replace('-', "").to_ascii_uppercase();
        (is_grouped && code.bytes().all(|byte| CODE_LETTERS.contains(&byte))).then_some(code)
    })
}

impl BoardCommand {
    /// Some clients keep a leading slash for themselves, so it may be left out. Then the words
    /// must be exact: `approve NAME`, or `approve NAME: NOTE`.
    pub fn parse(message: &str, names: &impl Names) -> Option<Self> {
        let (word, rest) = first_word(message.trim().trim_start_matches('`'));
        let word = word.to_ascii_lowercase();
        let has_slash = word.starts_with('/');
        let (subject, more) = first_word(rest);
        let is_exact = more.is_empty() || subject.ends_with(':');
        let subject = bare_name(subject);
        match word.strip_prefix('/').unwrap_or(&word) {
            "link" => {
                let typed = || rest.replace([' ', '-', '`'], "").to_ascii_uppercase();
                code_among(rest)
                    .or_else(|| has_slash.then(typed))
                    .map(Self::Link)
            }
            "unlink" => (has_slash || rest.is_empty()).then_some(Self::Unlink),
            "answer" => {
                let is_meant = is_exact && !more.is_empty() && names.is_issue(&subject);
                (has_slash || is_meant).then(|| Self::Answer {
                    issue: subject,
                    text: more.into(),
                })
            }
            verb => {
                let verdict = verb.parse().ok()?;
                let (name, revision) = subject.split_once('/').unwrap_or((&subject, ""));
                (has_slash || (is_exact && names.is_approval(name))).then(|| Self::Decide {
                    verdict,
                    name: name.into(),
                    revision: revision.parse().ok(),
                    note: Some(more.into()).filter(|_| !more.is_empty()),
                })
            }
        }
    }

    /// Returns whether this is such a command with its slash.
    pub fn is_spelt_out(message: &str) -> bool {
        let (word, _) = first_word(message);
        let words = ["/link", "/unlink", "/approve", "/reject", "/answer"];
        words.iter().any(|known| word.eq_ignore_ascii_case(known))
    }
}

/// Returns whether a reply is only a word with which someone would try to decide.
pub fn is_bare_verdict(text: &str) -> bool {
    let word = text
        .trim_matches(|c: char| !c.is_alphabetic())
        .to_lowercase();
    [
        "approve", "approved", "reject", "rejected", "yes", "no", "ok",
    ]
    .contains(&word.as_str())
}

/// Makes a code out of random bytes, one letter for each.
pub fn code_of(random: &[u8]) -> String {
    let letter = |byte: &u8| char::from(CODE_LETTERS[usize::from(*byte) % CODE_LETTERS.len()]);
    random.iter().map(letter).collect()
}

/// Returns the value that a button sends when it is pressed.
pub fn button_value(verdict: Verdict, prompt: &str) -> String {
    format!("{verdict}:{prompt}")
}

/// Returns the verdict and the prompt's id.
pub fn read_button(value: &str) -> Option<(Verdict, &str)> {
    let (verdict, prompt) = value.split_once(':')?;
    Some((verdict.parse().ok()?, prompt)).filter(|_| is_prompt_id(prompt))
}

fn is_prompt_id(id: &str) -> bool {
    id.len() == PROMPT_ID_LENGTH && id.bytes().all(|byte| CODE_LETTERS.contains(&byte))
}

pub fn reference(prompt: &str) -> String {
    format!("({REFERENCE}{prompt})")
}

/// Only the first line counts, since the rest of a notice has an agent's words.
pub fn referenced(quoted: &str) -> Option<&str> {
    let first_line = quoted.trim_start().lines().next()?;
    let (_, rest) = first_line.rsplit_once(REFERENCE)?;
    rest.get(..PROMPT_ID_LENGTH).filter(|id| is_prompt_id(id))
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Company;

    impl Names for Company {
        fn is_approval(&self, name: &str) -> bool {
            name == "hire-qa"
        }

        fn is_issue(&self, name: &str) -> bool {
            name == "launch"
        }
    }

    fn parse(text: &str) -> Option<BoardCommand> {
        BoardCommand::parse(text, &Company)
    }

    #[test]
    fn a_decision_is_read_as_people_type_it() {
        let approval = |revision, note: Option<&str>| {
            let (verdict, name) = (Verdict::Approve, "hire-qa".into());
            Some(BoardCommand::Decide {
                verdict,
                name,
                revision,
                note: note.map(Into::into),
            })
        };
        for text in [
            "/approve hire-qa",
            " Approve Hire-QA. ",
            "`/approve hire-qa`",
        ] {
            assert_eq!(parse(text), approval(None, None), "{text}");
        }
        assert_eq!(
            parse("/approve hire-qa/2 Go on"),
            approval(Some(2), Some("Go on"))
        );
        assert_eq!(
            parse("approve hire-qa: Go on"),
            approval(None, Some("Go on"))
        );
    }

    #[test]
    fn ordinary_words_and_quotations_are_no_command() {
        let texts = [
            "approve hire-qa or not?",
            "approve hire-qa?",
            "approve everything",
            "> /approve hire-qa",
            "please /approve hire-qa",
            "link these pages up",
            "link thetasks here",
            "unlink the two files",
            "answer launch questions politely",
            "/approved",
        ];
        for text in texts {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    #[test]
    fn a_code_may_be_typed_in_small_letters() {
        let linked = Some(BoardCommand::Link("ABCD2345EFGH".into()));
        assert_eq!(parse("link abcd-2345-efgh."), linked);
        assert_eq!(parse("/link ABCD-2345-EFGH thanks"), linked);
        assert_eq!(parse("/link ABCD 2345 EFGH"), linked);
    }

    #[test]
    fn a_reference_counts_only_in_the_first_line() {
        let mark = reference("ABCD2345");
        assert_eq!(
            referenced(&format!("Issue a asks {mark}\nWhy?")),
            Some("ABCD2345")
        );
        assert_eq!(referenced(&format!("Issue a is done.\n> {mark}")), None);
        let value = button_value(Verdict::Reject, "ABCD2345");
        assert_eq!(read_button(&value), Some((Verdict::Reject, "ABCD2345")));
    }
}
