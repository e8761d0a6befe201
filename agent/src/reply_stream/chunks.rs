//! Cuts text into blocks. Joined, they are the text again, but for code fences that had to be cut.

/// Holds what is not yet a block.
pub(super) struct Chunker {
    text: String,
    min: usize,
    max: usize,
}

/// Returns for each line where it ends, and the fence that is open after it.
fn fences(text: &str) -> Vec<(usize, Option<&str>)> {
    let mut open = None::<&str>;
    let mut end = 0;
    let after = |line: &str| {
        let line_at = end;
        end += line.len();
        let line = text[line_at..end].trim();
        open = match open {
            Some(opening) if line.starts_with(marker(opening)) && line == marker(line) => None,
            None if marker(line).len() >= 3 && !line[marker(line).len()..].contains('`') => {
                Some(line)
            }
            open => open,
        };
        (end, open)
    };
    text.split_inclusive('\n').map(after).collect()
}

fn marker(line: &str) -> &str {
    let mark = if line.starts_with('~') { '~' } else { '`' };
    &line[..line.len() - line.trim_start_matches(mark).len()]
}

impl Chunker {
    pub(super) fn new(min: usize, max: usize) -> Self {
        Self {
            text: String::new(),
            min,
            max: max.max(40),
        }
    }

    pub(super) fn push(&mut self, text: &str) {
        self.text += text;
    }

    /// Returns the next block, if there is one. With `flush`, the rest is one too.
    pub(super) fn next(&mut self, flush: bool) -> Option<String> {
        let at = |chars: usize| self.text.char_indices().nth(chars).map(|(at, _)| at);
        let is_over = at(self.max).is_some();
        let low = at(self.min).unwrap_or(self.text.len());
        let high = at(self.max).unwrap_or(self.text.len());
        if !flush && at(self.min.saturating_sub(1)).is_none() {
            return None;
        }
        if flush && !is_over {
            return Some(std::mem::take(&mut self.text)).filter(|text| !text.is_empty());
        }
        let lines = fences(&self.text[..high]);
        let open_at = |cut: usize| {
            lines
                .iter()
                .take_while(|(end, _)| *end <= cut)
                .last()
                .and_then(|(_, open)| *open)
        };
        // A line that has only begun may yet turn out to be a fence.
        let is_clear = |cut: usize| {
            open_at(cut).is_none()
                && (self.text[..cut].ends_with('\n')
                    || self.text[..cut]
                        .rsplit('\n')
                        .next()
                        .is_none_or(|line| marker(line.trim()).len() < 3))
        };
        let last = |marks: &[&str], high: usize, fits: &dyn Fn(usize) -> bool| {
            let ends = marks
                .iter()
                .flat_map(|mark| self.text[..high].match_indices(mark))
                .map(|(at, mark)| at + mark.len());
            ends.filter(|cut| *cut >= low.min(high) && fits(*cut)).max()
        };
        let kinds: &[&[&str]] = &[
            &["\n\n"],
            &["\n"],
            &[". ", "! ", "? ", "。", "！", "？"],
            &[" "],
        ];
        let clean = kinds[..if is_over { 4 } else { 1 }]
            .iter()
            .find_map(|marks| last(marks, high, &is_clear));
        if let Some(cut) = clean.or((is_over && is_clear(high)).then_some(high)) {
            return Some(self.text.drain(..cut).collect());
        }
        if !is_over {
            return None;
        }
        // Room is left to close the fence. One whose opening is very long is cut like any text.
        let high = at(self.max - 12).unwrap_or(high);
        let cut = last(&["\n"], high, &|_| true).unwrap_or(high);
        let opening = open_at(cut)
            .filter(|opening| {
                marker(opening).len() <= 10 && opening.len() + 1 < cut.min(self.max / 2)
            })
            .map(String::from);
        let mut block: String = self.text.drain(..cut).collect();
        if let Some(opening) = opening {
            block += &format!(
                "{}{}\n",
                if block.ends_with('\n') { "" } else { "\n" },
                marker(&opening)
            );
            self.text.insert_str(0, &format!("{opening}\n"));
        }
        Some(block)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        collection::vec,
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    fn cut(pieces: &[String], min: usize, max: usize) -> Vec<String> {
        let mut chunker = Chunker::new(min, max);
        let mut blocks = Vec::new();
        for piece in pieces {
            chunker.push(piece);
            blocks.extend(std::iter::from_fn(|| chunker.next(false)));
        }
        blocks
            .into_iter()
            .chain(std::iter::from_fn(|| chunker.next(true)))
            .collect()
    }

    #[test]
    fn a_paragraph_beats_a_line_and_a_line_a_sentence() {
        let first = |text: &str| {
            cut(
                &[format!("{}{text}{}", "a".repeat(20), "z".repeat(40))],
                20,
                40,
            )[0][20..]
                .to_owned()
        };
        assert_eq!(
            ["\n\nb\nc. d ", "b\nc. d ", "c. d ", "d "].map(first),
            ["\n\n", "b\n", "c. ", "d "]
        );
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::with_cases(500) })]

        #[test]
        fn blocks_keep_their_bounds_and_join_to_the_text(pieces in vec("[a가🙂 .\n]{0,50}", 0..40), min in 1..30usize, max in 45..90usize) {
            let blocks = cut(&pieces, min, max);
            prop_assert_eq!(blocks.concat(), pieces.concat());
            prop_assert!(blocks.iter().all(|block| block.chars().count() <= max));
            prop_assert!(blocks.iter().rev().skip(1).all(|block| block.chars().count() >= min));
        }

        #[test]
        fn no_block_leaves_a_fence_open_or_loses_a_letter(parts in vec((any::<bool>(), "[a 가\n]{0,200}"), 0..8), max in 45..90usize) {
            let pieces = Vec::from_iter(parts.iter().map(|(is_code, text)| if *is_code { format!("\n```sh\n{text}\n```\n") } else { text.clone() }));
            let blocks = cut(&pieces, 20, max);
            let letters = |text: String| text.replace(|c| !"a가".contains(c), "");
            prop_assert!(blocks.iter().all(|block| block.chars().count() <= max && block.matches("```").count() % 2 == 0), "{blocks:?}");
            prop_assert_eq!(letters(blocks.concat()), letters(pieces.concat()));
        }
    }
}
