//! This module turns a model's Markdown into messages in a platform's markup and within its limit.
//!
//! Text is cut before it is marked up, so no cut falls inside a tag, and a style that a cut divides
//! is closed and opened again.

mod document;
mod marks;

use std::ops::Range;

use unicode_segmentation::GraphemeCursor;

use self::document::Document;
pub(crate) use self::{document::Style, marks::*};

/// One text becomes at most this many messages.
const MAX_PARTS: usize = 50;
const CUT_OFF: &str = "[The rest is too long to send.]";

/// A dialect is a platform's markup and its limit on a message's size.
pub struct Dialect {
    /// This keeps text from being read as markup. The flag says that the text is code.
    pub(crate) escape: fn(&str, bool) -> String,
    /// This puts a style around text that is marked up already.
    pub(crate) wrap: fn(&Style, String) -> String,
    /// Without links, an address follows its label in brackets.
    pub(crate) has_links: bool,
    /// This is true if each line is a message.
    pub(crate) by_lines: bool,
    pub(crate) size: fn(&str) -> usize,
    pub(crate) limit: usize,
}

/// A part is one message, with and without markup. Both forms fit the limit.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub marked: String,
    pub plain: String,
}

impl Dialect {
    /// Makes the dialect of a platform with no markup.
    pub(crate) const fn plain(size: fn(&str) -> usize, limit: usize) -> Self {
        Self {
            escape: |text, _| text.into(),
            wrap: |_, inner| inner,
            has_links: false,
            by_lines: false,
            size,
            limit,
        }
    }

    /// Splits Markdown into messages. Blank text makes no message.
    pub fn split(&self, markdown: &str) -> Vec<Part> {
        let document = Document::parse(markdown, self.has_links);
        let text = &document.text;
        let mut parts = Vec::new();
        let mut start = 0;
        while let Some(first) = text[start..].find(|c: char| !c.is_whitespace()) {
            // A line keeps its indentation.
            start += text[start..start + first]
                .rfind('\n')
                .map_or(0, |end| end + 1)
                .max(first.saturating_sub(64));
            start = text.ceil_char_boundary(start);
            if parts.len() == MAX_PARTS {
                parts[MAX_PARTS - 1] = Part {
                    marked: (self.escape)(CUT_OFF, false),
                    plain: CUT_OFF.into(),
                };
                break;
            }
            let end = self.cut(&document, start);
            parts.push(self.part(&document, start..end));
            start = end;
        }
        parts.retain(|part| !part.plain.is_empty());
        parts
    }

    fn part(&self, document: &Document, range: Range<usize>) -> Part {
        let range = range.start..range.start + document.text[range].trim_end().len();
        let expand_links = |style: &Style, inner| {
            if let Style::Link(url) = style {
                format!("{inner} ({url})")
            } else {
                inner
            }
        };
        Part {
            marked: document.render(range.clone(), self.escape, self.wrap),
            plain: document.render(range, |text, _| text.into(), expand_links),
        }
    }

    /// Returns where the message that begins at `start` ends.
    fn cut(&self, document: &Document, start: usize) -> usize {
        let text = &document.text;
        let fits = |end: usize| {
            let Part { marked, plain } = self.part(document, start..end);
            (self.size)(&marked).max((self.size)(&plain)) <= self.limit
        };
        // No unit is worth more than four bytes.
        let window = &text[start..text.floor_char_boundary(start + 4 * self.limit)];
        let last = match window.find('\n') {
            Some(line_end) if self.by_lines => start + line_end,
            _ => start + window.len(),
        };
        if (last == text.len() || text[last..].starts_with('\n')) && fits(last) {
            return last;
        }
        let mut good = text.ceil_char_boundary(start + 1);
        let mut bad = last;
        while let middle = text.ceil_char_boundary((good + bad).div_ceil(2))
            && good < middle
            && middle < bad
        {
            if fits(middle) {
                good = middle
            } else {
                bad = middle
            }
        }
        let half = text.floor_char_boundary((start + good) / 2).max(start);
        let breaks = ["\n\n", "\n", ". ", "。", " "]
            .into_iter()
            .filter_map(|gap| Some(half + text[half..good].rfind(gap)? + gap.len()));
        let whole = GraphemeCursor::new(text.ceil_char_boundary(good + 1), text.len(), true)
            .prev_boundary(text, 0);
        breaks
            .chain(whole.ok().flatten())
            .find(|end| *end > start && fits(*end))
            .unwrap_or(good)
    }
}

#[cfg(test)]
mod tests;
