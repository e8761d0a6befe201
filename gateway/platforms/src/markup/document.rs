//! This module reads Markdown into plain text, with the styles of each stretch of it.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// A longer address is written out, where it can be cut like any text.
const LINK_BYTES: usize = 300;
const MAX_LIST_DEPTH: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Style {
    Bold,
    Italic,
    Strike,
    Code,
    /// This is a code block. Its language's name is safe in any markup.
    Block(String),
    /// The link leads to the web or to mail, and has no space, quote, bracket or bar in it.
    Link(String),
}

#[derive(Default)]
pub(super) struct Document {
    pub(super) text: String,
    /// The runs cover the text, in order. The outermost style of each comes first.
    runs: Vec<(Range<usize>, Vec<Style>)>,
}

/// Accepts only web and mail addresses. Other schemes may have effects, as `tg://user` pings
/// someone.
fn is_link(url: &str) -> bool {
    ["https://", "http://", "mailto:"]
        .iter()
        .any(|scheme| url.starts_with(scheme))
        && url.len() <= LINK_BYTES
        && !url.contains(|c: char| c.is_whitespace() || c.is_control() || "<>\"|".contains(c))
}

#[derive(Default)]
struct Reader {
    document: Document,
    /// This holds the style that each open element added.
    open: Vec<Option<Style>>,
    styles: Vec<Style>,
    /// This holds the next number of each open list.
    lists: Vec<Option<u64>>,
    /// This holds where each open link's label begins, and the link's address.
    links: Vec<(usize, String)>,
    quotes: usize,
    /// This many line breaks must come before more text.
    gap: usize,
    /// This is true if a list item's marker was the last thing written.
    is_at_item: bool,
}

impl Reader {
    fn append(&mut self, text: &str, is_styled: bool) {
        let Document { text: all, runs } = &mut self.document;
        let start = all.len();
        let styles = if is_styled { &self.styles[..] } else { &[] };
        all.extend(
            text.chars()
                .filter(|c| !c.is_control() || matches!(c, '\n' | '\t')),
        );
        match runs.last_mut() {
            Some((range, last)) if last == styles => range.end = all.len(),
            _ => runs.push((start..all.len(), styles.to_vec())),
        }
    }

    fn write(&mut self, text: &str) {
        let gap = std::mem::take(&mut self.gap);
        let is_first = self.document.text.is_empty();
        let is_at_item = std::mem::take(&mut self.is_at_item);
        if !is_at_item && (gap > 0 || is_first) {
            let breaks = "\n".repeat(if is_first { 0 } else { gap });
            let quote = if self.quotes > 0 { "> " } else { "" };
            self.append(&(breaks + quote), false);
        }
        self.append(text, true);
    }

    /// Markdown takes the `_a_` of a bare address for italics, and the address would lose its
    /// marks.
    fn is_in_address(&self) -> bool {
        let text = &self.document.text;
        let tail = &text[text.ceil_char_boundary(text.len().saturating_sub(LINK_BYTES))..];
        self.gap == 0
            && tail
                .rsplit(char::is_whitespace)
                .next()
                .is_some_and(|word| word.contains("://"))
    }

    fn end_block(&mut self) {
        self.gap = self.gap.max(if self.lists.is_empty() { 2 } else { 1 });
    }

    fn open(&mut self, style: Option<Style>) {
        let style = style.filter(|style| {
            !self
                .styles
                .iter()
                .any(|other| std::mem::discriminant(other) == std::mem::discriminant(style))
        });
        self.styles.extend(style.clone());
        self.open.push(style);
    }

    fn close(&mut self) {
        if self.open.pop().flatten().is_some() {
            self.styles.pop();
        }
    }

    /// Code stands outside other styles, since few platforms nest it.
    fn code(&mut self, text: &str) {
        let links = self
            .styles
            .iter()
            .filter(|style| matches!(style, Style::Link(_)))
            .cloned();
        let mut inner = links.collect::<Vec<_>>();
        if inner.is_empty() {
            inner.push(Style::Code);
        }
        let outer = std::mem::replace(&mut self.styles, inner);
        self.write(text);
        self.styles = outer;
    }

    fn start(&mut self, tag: Tag, has_links: bool) {
        let style = match tag {
            Tag::Strong | Tag::Heading { .. } => Some(Style::Bold),
            Tag::Emphasis => Some(Style::Italic),
            Tag::Strikethrough => Some(Style::Strike),
            Tag::CodeBlock(kind) => {
                let info = if let CodeBlockKind::Fenced(info) = &kind {
                    &**info
                } else {
                    ""
                };
                self.end_block();
                self.is_at_item = false;
                Some(Style::Block(
                    info.chars()
                        .take_while(char::is_ascii_alphanumeric)
                        .take(20)
                        .collect(),
                ))
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.write("");
                self.links
                    .push((self.document.text.len(), dest_url.to_string()));
                if has_links && is_link(&dest_url) {
                    Some(Style::Link(dest_url.into_string()))
                } else {
                    None
                }
            }
            Tag::BlockQuote(_) => {
                self.quotes += 1;
                None
            }
            Tag::List(first) => {
                self.end_block();
                self.lists.push(first);
                None
            }
            Tag::Item => {
                let indent = "  ".repeat(self.lists.len().clamp(1, MAX_LIST_DEPTH) - 1);
                let mut marker = format!("{indent}• ");
                if let Some(Some(number)) = self.lists.last_mut() {
                    marker = format!("{indent}{number}. ");
                    *number += 1;
                }
                self.is_at_item = false;
                self.write(&marker);
                self.is_at_item = true;
                None
            }
            _ => None,
        };
        self.open(style);
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Link | TagEnd::Image => {
                let (start, url) = self.links.pop().unwrap_or_default();
                let label = &self.document.text[start..];
                let is_styled = self.open.last().is_some_and(Option::is_some);
                if label.is_empty() {
                    self.write(&url);
                } else if !is_styled && label != url && !url.is_empty() {
                    self.write(&format!(" ({url})"));
                }
            }
            TagEnd::BlockQuote(_) => self.quotes -= 1,
            TagEnd::List(_) => {
                self.lists.pop();
                self.end_block();
            }
            TagEnd::Paragraph
            | TagEnd::Heading(_)
            | TagEnd::CodeBlock
            | TagEnd::HtmlBlock
            | TagEnd::Item => self.end_block(),
            _ => (),
        }
        self.close();
    }
}

impl Document {
    /// Parses Markdown. Any HTML in it is treated as text, and a table stays as it was written.
    pub(super) fn parse(markdown: &str, has_links: bool) -> Self {
        let mut reader = Reader::default();
        let mut events = Parser::new_ext(markdown, Options::ENABLE_STRIKETHROUGH)
            .into_offset_iter()
            .peekable();
        while let Some((event, source)) = events.next() {
            let ends_block = matches!(
                events.peek(),
                Some((Event::End(TagEnd::CodeBlock | TagEnd::HtmlBlock), _))
            );
            match event {
                Event::Start(Tag::Emphasis | Tag::Strong | Tag::Strikethrough)
                    if reader.is_in_address()
                        && !markdown[source.clone()].contains(char::is_whitespace) =>
                {
                    reader.write(&markdown[source.clone()]);
                    while events
                        .next_if(|(_, inner)| source.contains(&inner.start))
                        .is_some()
                    {}
                }
                Event::Start(tag) => reader.start(tag, has_links),
                Event::End(tag) => reader.end(tag),
                Event::Text(text) | Event::Html(text) if ends_block => {
                    reader.write(text.trim_end_matches('\n'))
                }
                Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                    reader.write(&text)
                }
                Event::Code(text) => reader.code(&text),
                Event::SoftBreak | Event::HardBreak => reader.gap = 1,
                Event::Rule => {
                    reader.write("———");
                    reader.end_block();
                }
                _ => (),
            }
        }
        reader.document
    }

    pub(super) fn render(
        &self,
        range: Range<usize>,
        escape: fn(&str, bool) -> String,
        wrap: fn(&Style, String) -> String,
    ) -> String {
        let first = self.runs.partition_point(|(run, _)| run.end <= range.start);
        let within = self.runs[first..]
            .iter()
            .take_while(|(run, _)| run.start < range.end)
            .filter(|(run, _)| !run.is_empty());
        let pieces = within.map(|(run, styles)| {
            let is_code = matches!(styles.last(), Some(Style::Code | Style::Block(_)));
            let text = &self.text[run.start.max(range.start)..run.end.min(range.end)];
            (escape(text, is_code), &styles[..])
        });
        nest(&Vec::from_iter(pieces), 0, wrap)
    }
}

/// Joins pieces that have their first `depth` styles in common.
fn nest(pieces: &[(String, &[Style])], depth: usize, wrap: fn(&Style, String) -> String) -> String {
    let join = |alike: &[(String, &[Style])]| match alike[0].1.get(depth) {
        Some(style) => wrap(style, nest(alike, depth + 1, wrap)),
        None => alike.iter().map(|(text, _)| text.as_str()).collect(),
    };
    pieces
        .chunk_by(|(_, one), (_, other)| one.get(depth) == other.get(depth))
        .map(join)
        .collect()
}
