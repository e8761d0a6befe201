//! Several platforms share these markups.

use super::Style;

pub(crate) fn utf16_len(text: &str) -> usize {
    text.encode_utf16().count()
}

pub(crate) fn escape_html(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

/// Writes the tags that Telegram and Matrix share.
pub(crate) fn wrap_html(style: &Style, inner: String) -> String {
    match style {
        Style::Bold => format!("<b>{inner}</b>"),
        Style::Italic => format!("<i>{inner}</i>"),
        Style::Strike => format!("<s>{inner}</s>"),
        Style::Code => format!("<code>{inner}</code>"),
        Style::Block(language) if language.is_empty() => format!("<pre>{inner}</pre>"),
        Style::Block(language) => {
            format!("<pre><code class=\"language-{language}\">{inner}</code></pre>")
        }
        Style::Link(url) => format!("<a href=\"{}\">{inner}</a>", escape_html(url)),
    }
}

/// Puts `mark` around the words of each line, since marks count only next to a letter and on one
/// line.
pub(crate) fn between(mark: &str, inner: &str) -> String {
    let marked = |line: &str| match line.trim() {
        "" => line.to_owned(),
        words => line.replacen(words, &format!("{mark}{words}{mark}"), 1),
    };
    inner.split_inclusive('\n').map(marked).collect()
}

/// A zero-width space keeps backticks in the code from ending it.
pub(crate) fn fenced(language: &str, code: &str) -> String {
    format!(
        "```{language}\n{}\n```",
        code.replace("``", "`\u{200b}`\u{200b}")
    )
}

/// Writes the marks that Slack and WhatsApp share.
pub(crate) fn wrap_marks(style: &Style, inner: String) -> String {
    match style {
        Style::Bold => between("*", &inner),
        Style::Italic => between("_", &inner),
        Style::Strike => between("~", &inner),
        Style::Code if !inner.contains('`') => between("`", &inner),
        Style::Block(_) => fenced("", &inner),
        Style::Code | Style::Link(_) => inner,
    }
}

pub(crate) fn escape_markdown(text: &str, is_code: bool) -> String {
    if is_code {
        text.into()
    } else {
        text.split_inclusive(char::is_whitespace)
            .map(escape)
            .collect()
    }
}

/// A backslash would break an address, and `_` within a word means nothing.
fn escape(word: &str) -> String {
    let is_letter = |c: Option<char>| c.is_some_and(char::is_alphanumeric);
    let is_mark = |at: usize, c: char| match c {
        '_' => {
            !is_letter(word[..at].chars().next_back()) || !is_letter(word[at + 1..].chars().next())
        }
        ']' => word[at..].starts_with("]("),
        '|' => word[at..].starts_with("||"),
        _ => r"\*~`".contains(c),
    };
    let address = word
        .find("https://")
        .or(word.find("http://"))
        .unwrap_or(word.len());
    let mut escaped = String::new();
    for (at, c) in word.char_indices() {
        if at < address && is_mark(at, c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

pub(crate) fn wrap_markdown(style: &Style, inner: String) -> String {
    match style {
        Style::Bold => between("**", &inner),
        Style::Italic => between("*", &inner),
        Style::Strike => between("~~", &inner),
        Style::Code if inner.contains('`') => {
            format!("`` {} ``", inner.replace("``", "`\u{200b}`\u{200b}"))
        }
        Style::Code => between("`", &inner),
        Style::Block(language) => fenced(language, &inner),
        Style::Link(url) if inner == *url => inner,
        // After a `!` it would be a picture, which each reader's client fetches unasked.
        Style::Link(url) => format!(
            "\u{200b}[{inner}]({})",
            url.replace('(', "%28").replace(')', "%29")
        ),
    }
}

/// Keeps text from beginning a picture, for platforms that render all of Markdown.
pub(crate) fn disarm_images(text: &str) -> String {
    text.replace("![", "!\u{200b}[")
}

/// Disarms `@name`, for platforms where it pings. Mail addresses, links and code are left alone,
/// unless they name everyone.
pub(crate) fn disarm_mentions(text: &str, is_code: bool) -> String {
    let mut done = String::new();
    for (place, piece) in text.split('@').enumerate() {
        let is_everyone = ["all", "channel", "here", "\""].iter().any(|word| {
            piece
                .get(..word.len())
                .is_some_and(|start| start.eq_ignore_ascii_case(word))
        });
        let is_name = !is_code && !done.ends_with(|c: char| c.is_alphanumeric() || c == '/');
        if place > 0 {
            done.push('@');
            if is_everyone || is_name {
                done.push('\u{200b}');
            }
        }
        done += piece;
    }
    done
}

/// Escapes text for a Markdown in which `@name` pings.
pub(crate) fn escape_markdown_and_mentions(text: &str, is_code: bool) -> String {
    if is_code {
        disarm_mentions(text, true)
    } else {
        disarm_mentions(&disarm_images(&escape_markdown(text, false)), false)
    }
}

/// Disarms `<tag>`, for platforms where it pings and cannot be escaped.
pub(crate) fn disarm_tags(text: &str) -> String {
    let starts_tag = |rest: &str| rest.starts_with(|c: char| c.is_ascii_alphabetic());
    let mut disarmed = String::new();
    for (at, c) in text.char_indices() {
        disarmed.push(c);
        if c == '<' && (at + 1 == text.len() || starts_tag(&text[at + 1..])) {
            disarmed.push('\u{200b}');
        }
    }
    disarmed
}

/// Returns an emoji's short code, for the platforms that know it by that.
pub(crate) fn emoji_name(emoji: &str) -> &str {
    emojis::get(emoji)
        .and_then(|emoji| emoji.shortcode())
        .unwrap_or(emoji.trim_matches(':'))
}

pub(crate) fn emoji_named(name: &str) -> String {
    emojis::get_by_shortcode(name).map_or(format!(":{name}:"), ToString::to_string)
}
