//! Splits text into search terms. Chinese and Japanese have no spaces, and Korean joins its
//! particles to its words, so in those scripts each pair of letters is a term.

use unicode_normalization::UnicodeNormalization;

fn is_hangul(letter: char) -> bool {
    ('\u{ac00}'..='\u{d7af}').contains(&letter)
}

fn is_han(letter: char) -> bool {
    matches!(letter, '\u{3400}'..='\u{9fff}' | '\u{20000}'..='\u{323af}')
}

/// Says whether the letter's script is indexed in pairs, as Hangul, Han, Thai and kana are.
fn is_paired(letter: char) -> bool {
    is_hangul(letter)
        || is_han(letter)
        || matches!(letter, '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{30ff}')
}

/// Returns the text's terms, separated by spaces.
pub(super) fn spaced(text: &str) -> String {
    let letters = Vec::from_iter(text.nfkc().flat_map(char::to_lowercase));
    let kind = |letter: &char| {
        (
            is_paired(*letter),
            letter.is_alphanumeric() || is_paired(*letter),
        )
    };
    let mut terms = Vec::<String>::new();
    for run in letters.chunk_by(|a, b| kind(a) == kind(b)) {
        match kind(&run[0]) {
            (true, _) => {
                terms.extend(run.windows(2).map(String::from_iter));
                // A word may have one letter, with or without a particle.
                let alone = run.iter().enumerate().filter(|(place, letter)| {
                    is_han(**letter) || (*place == 0 && (is_hangul(**letter) || run.len() == 1))
                });
                terms.extend(alone.map(|(_, letter)| letter.to_string()));
            }
            (_, true) => terms.push(run.iter().take(64).collect()),
            _ => (),
        }
    }
    terms.join(" ")
}
