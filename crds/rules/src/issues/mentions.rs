//! Finds whom a comment mentions.

use std::collections::BTreeSet;

use pulldown_cmark::{Event, Parser, Tag, TagEnd, TextMergeStream};
use unicode_normalization::char::is_combining_mark;

use crate::{Assignee, CompanyView, view::fold};

/// Paperclip's agents write a mention as a link to `agent://NAMESPACE.NAME`.
const AGENT_LINK: &str = "agent://";
/// This much of what stands before an `@` is read to tell whether it is an address.
const ADDRESS_BYTES: usize = 256;

/// These are the parts of a Markdown text in which a mention counts.
#[derive(Default)]
struct Prose {
    /// Each run of text is folded, and has no code.
    runs: Vec<String>,
    linked_agents: Vec<String>,
}

impl Prose {
    fn of(markdown: &str) -> Self {
        let mut prose = Self::default();
        let mut in_code = false;
        let mut in_agent_link = false;
        for event in TextMergeStream::new(Parser::new(markdown)) {
            match event {
                Event::Text(text) if !in_code && !in_agent_link => {
                    prose.runs.push(fold(&text.replace('＠', "@")));
                }
                Event::Start(Tag::CodeBlock(_)) => in_code = true,
                Event::End(TagEnd::CodeBlock | TagEnd::Paragraph) => in_code = false,
                Event::InlineHtml(tag) if tag.starts_with("<code") => in_code = true,
                Event::InlineHtml(tag) if tag.starts_with("</code") => in_code = false,
                Event::Start(Tag::Link { dest_url, .. }) if !in_code => {
                    if let Some(id) = dest_url.strip_prefix(AGENT_LINK) {
                        let id = id.split(['?', '#', '/']).next().unwrap_or_default();
                        let name = id.rsplit('.').next().unwrap_or_default();
                        prose.linked_agents.push(name.to_lowercase());
                        in_agent_link = true;
                    }
                }
                Event::End(TagEnd::Link) => in_agent_link = false,
                _ => (),
            }
        }
        prose
    }
}

/// Returns whether a name cannot end before this character. Thai, Lao, Japanese, Chinese and Korean
/// put the next word or a particle right behind a name.
fn continues_a_word(c: char) -> bool {
    let needs_no_space = matches!(
        c,
        '\u{0e00}'..='\u{0eff}'
            | '\u{3040}'..='\u{30ff}'
            | '\u{3400}'..='\u{9fff}'
            | '\u{ac00}'..='\u{d7af}'
    );
    is_combining_mark(c) || c == '_' || (c.is_alphanumeric() && !needs_no_space)
}

/// Returns whether an `@` after this text is part of an e-mail address, a URL or a path.
fn ends_in_an_address(before: &str) -> bool {
    if before.ends_with(|c| continues_a_word(c) || "+=%".contains(c)) {
        return true;
    }
    let near = &before[before.floor_char_boundary(before.len().saturating_sub(ADDRESS_BYTES))..];
    let word = near
        .rsplit(|c: char| !c.is_ascii_graphic())
        .next()
        .unwrap_or_default();
    // In `@cto/@cfo`, the slash only stands between two mentions.
    let is_a_path = word
        .split_once('/')
        .is_some_and(|(start, _)| !start.contains('@'));
    is_a_path || word.starts_with("www.")
}

/// Returns whether a name before this text is only the start of something else, such as `dev-2`,
/// `cto.example.com` or `types/node`.
fn continues_a_name(after: &str) -> bool {
    let rest = after.strip_prefix(['-', '.', '/', '@']).unwrap_or(after);
    rest.starts_with(continues_a_word)
}

impl CompanyView {
    /// Returns whom the Markdown text mentions. The longest name that fits counts, and one that
    /// several go by means none of them.
    pub(super) fn mentioned_in(&self, markdown: &str) -> BTreeSet<Assignee> {
        let prose = Prose::of(markdown);
        let names = self.names();
        let lengths = names.lengths();
        let bearers_at = |text: &str| {
            lengths.iter().rev().find_map(|length| {
                let (name, after) = text.split_at_checked(*length)?;
                names.bearers(name).filter(|_| !continues_a_name(after))
            })
        };

        let mut mentioned = BTreeSet::new();
        for run in &prose.runs {
            for (at, _) in run.match_indices('@') {
                if let Some(bearers) = bearers_at(&run[at + 1..])
                    && bearers.len() == 1
                    && !ends_in_an_address(&run[..at])
                {
                    mentioned.extend(bearers.iter().cloned());
                }
            }
        }
        for name in prose.linked_agents {
            if self.agents.contains_key(&name) {
                mentioned.insert(Assignee::Agent(name));
            }
        }
        mentioned
    }
}
