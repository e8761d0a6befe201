//! Some servers leave a model's reasoning, its chat template's tokens or its tool calls in the
//! text.

/// What stands between these tags is not for people.
const HIDING: [&str; 9] = [
    "think",
    "thinking",
    "thought",
    "thoughts",
    "reasoning",
    "antthinking",
    "seed:think",
    CALL,
    "tool_calls",
];
const CALL: &str = "tool_call";
/// These tags are dropped, and what stands between them is kept.
const WRAPPING: [&str; 1] = ["final"];
/// Each of these spellings comes with the tag that it stands for. The last two are the channels of
/// gpt-oss.
const SPELLINGS: [(&str, &str); 6] = [
    ("[THINK]", "<think>"),
    ("[/THINK]", "</think>"),
    ("◁think▷", "<think>"),
    ("◁/think▷", "</think>"),
    ("<|channel|>analysis<|message|>", "<think>"),
    ("<|channel|>final<|message|>", "</think>"),
];
const LONGEST_TAG: usize = 100;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Untagged {
    pub(crate) text: String,
    /// This says whether the model wrote a tool call as text, so that it did not run.
    pub(crate) has_call: bool,
}

enum Tag {
    Opens(&'static str),
    Closes(&'static str),
    /// A token is dropped by itself.
    Token,
}

enum Found {
    /// The number is the tag's length.
    Tag(Tag, usize),
    /// More text may make it a tag.
    Partial,
    Nothing,
}

fn tag_at(text: &str) -> Found {
    for (spelling, meaning) in SPELLINGS {
        if text.starts_with(spelling) {
            let tag = if meaning.starts_with("</") {
                Tag::Closes(HIDING[0])
            } else {
                Tag::Opens(HIDING[0])
            };
            return Found::Tag(tag, spelling.len());
        }
        if spelling.starts_with(text) {
            return Found::Partial;
        }
    }
    let Some(rest) = text.strip_prefix('<') else {
        return Found::Nothing;
    };
    let rest = &rest[..rest.floor_char_boundary(LONGEST_TAG)];
    let end = rest.find(['>', '<', '\n']);
    let inside = &rest[..end.unwrap_or(rest.len())];
    let is_token = inside.starts_with(['|', '｜']) && !inside.contains(' ');
    let name = inside
        .trim_start_matches('/')
        .split(' ')
        .next()
        .unwrap_or_default()
        .to_lowercase();
    let mut names = HIDING.into_iter().chain(WRAPPING);
    let Some(end) = end else {
        let may_be_one = is_token || names.any(|known| known.starts_with(&name));
        return if may_be_one && text.len() <= LONGEST_TAG {
            Found::Partial
        } else {
            Found::Nothing
        };
    };
    let tag = match names.find(|known| *known == name) {
        _ if !rest[end..].starts_with('>') => return Found::Nothing,
        Some(name) if WRAPPING.contains(&name) || inside.ends_with('/') => Tag::Token,
        Some(name) if inside.starts_with('/') => Tag::Closes(name),
        Some(name) => Tag::Opens(name),
        None if is_token && inside.len() > 2 && inside.ends_with(['|', '｜']) => Tag::Token,
        None => return Found::Nothing,
    };
    Found::Tag(tag, end + 2)
}

/// Returns the length of the code that `text` begins with. Tags in code are text.
fn code_length(text: &str, starts_line: bool) -> usize {
    let marks = text.len() - text.trim_start_matches('`').len();
    let is_fence = marks >= 3 && starts_line;
    let scope = if is_fence {
        &text[marks..]
    } else {
        text[marks..].split('\n').next().unwrap_or_default()
    };
    match scope.find(&text[..marks]) {
        Some(end) => end + 2 * marks,
        None if is_fence => text.len(),
        None => marks,
    }
}

/// Returns what follows the tag that closes `name`.
fn after_closing<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.match_indices(['<', '[', '◁'])
        .find_map(|(place, _)| match tag_at(&text[place..]) {
            Found::Tag(Tag::Closes(closed), length) if closed == name => {
                Some(&text[place + length..])
            }
            _ => None,
        })
}

/// Until the text `is_whole`, an end that may turn out to be a tag is left out.
pub(crate) fn untagged(raw: &str, is_whole: bool) -> Untagged {
    let mut result = Untagged::default();
    let mut has_dropped = false;
    let mut rest = raw;
    while let Some(place) = rest.find(['<', '[', '◁', '`']) {
        result.text += &rest[..place];
        rest = &rest[place..];
        let starts_line = result
            .text
            .trim_end_matches([' ', '\t'])
            .chars()
            .last()
            .is_none_or(|last| last == '\n');
        let mut kept = rest.ceil_char_boundary(1);
        match tag_at(rest) {
            Found::Nothing if rest.starts_with('`') => kept = code_length(rest, starts_line),
            Found::Nothing => (),
            Found::Partial if is_whole => (),
            Found::Partial => {
                kept = 0;
                rest = "";
            }
            Found::Tag(tag, length) => {
                let after = &rest[length..];
                let next = match tag {
                    Tag::Token => Some(after),
                    // The chat template opened it in the prompt, so all before it was reasoning.
                    Tag::Closes(name) if !has_dropped && !name.starts_with(CALL) => {
                        result.text.clear();
                        Some(after)
                    }
                    Tag::Closes(_) => Some(after),
                    Tag::Opens(name) => {
                        // One that is never closed, in the middle of a line, is someone talking
                        // about it.
                        let is_open_to_the_end = starts_line || !is_whole;
                        let next = after_closing(after, name).or(is_open_to_the_end.then_some(""));
                        result.has_call |= next.is_some() && name.starts_with(CALL);
                        next
                    }
                };
                if let Some(next) = next {
                    has_dropped = true;
                    kept = 0;
                    rest = next;
                }
            }
        }
        result.text += &rest[..kept];
        rest = &rest[kept..];
    }
    result.text += rest;
    if has_dropped {
        result.text = result.text.trim_start().into();
    }
    result
}
