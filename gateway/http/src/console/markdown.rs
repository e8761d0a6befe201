//! Renders Markdown from a model or a person as inert HTML.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Alignment, CowStr, Event, HeadingLevel, Options, Parser, Tag, TagEnd};

/// HTML in it stays text, a picture becomes a link, and a link leads only to the web or to mail.
pub(super) fn render(text: &str) -> Markup {
    let is_safe = |url: &CowStr| {
        ["https://", "http://", "mailto:"]
            .iter()
            .any(|scheme| url.starts_with(scheme))
    };
    let mut links = Vec::new();
    let events = Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).map(
        |event| match event {
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
            Event::SoftBreak => Event::HardBreak,
            // The page has its own first headings, and its policy allows no style attribute.
            Event::Start(Tag::Heading { .. }) => Event::Start(Tag::Heading {
                level: HeadingLevel::H4,
                id: None,
                classes: Vec::new(),
                attrs: Vec::new(),
            }),
            Event::End(TagEnd::Heading(_)) => Event::End(TagEnd::Heading(HeadingLevel::H4)),
            Event::Start(Tag::Table(columns)) => {
                Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))
            }
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                let href = html! { (*dest_url) };
                links.push(is_safe(&dest_url));
                let opening = format!(
                    r#"<a href="{}" target="_blank" rel="noopener noreferrer nofollow">"#,
                    href.0
                );
                Event::InlineHtml(if is_safe(&dest_url) {
                    opening.into()
                } else {
                    "".into()
                })
            }
            Event::End(TagEnd::Link | TagEnd::Image) => Event::InlineHtml(
                if links.pop() == Some(true) {
                    "</a>"
                } else {
                    ""
                }
                .into(),
            ),
            other => other,
        },
    );
    let mut rendered = String::new();
    pulldown_cmark::html::push_html(&mut rendered, events);
    html! { div.prose { (PreEscaped(rendered)) } }
}

/// Returns the text without its markup, for a summary of one line.
pub(super) fn words(text: &str) -> String {
    let word = |event| match event {
        Event::Text(text) | Event::Code(text) | Event::Html(text) | Event::InlineHtml(text) => {
            text.into_string()
        }
        Event::SoftBreak
        | Event::HardBreak
        | Event::Start(Tag::Paragraph | Tag::Item | Tag::Heading { .. }) => " ".into(),
        _ => String::new(),
    };
    Parser::new(text).map(word).collect()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn only_known_tags_and_safe_links_come_out(words in prop::collection::vec(prop::sample::select(&[
            "<script>", "<img src=x onerror=a>", "[", "![", "](javascript:a)", "](https://a/\"onclick=a)", "](<https://a b>)", "](data:a)", "<javascript:a>",
            "\n", "\n\n", "```\" x=\"", "`", "*", "# ", "|a|\n|:-:|\n", "<!--", "&lt;", "\"", "1. ", "[a]: javascript:a\n", "[a]",
        ][..]), 0..12)) {
            let page = render(&words.concat()).into_string();
            for tag in page.split('<').skip(2).map(|rest| rest.split_once('>').unwrap().0) {
                let quotes = tag.matches('"').count();
                let is_known = match tag.trim_start_matches('/').split(' ').next().unwrap() {
                    "a" => tag == "/a" || (tag.starts_with("a href=\"https://") && quotes == 6),
                    "code" | "ol" => quotes <= 2,
                    name => quotes == 0 && "div p br hr h4 em strong del pre ul li blockquote table thead tbody tr th td".split(' ').any(|known| known == name),
                };
                prop_assert!(is_known, "{page}");
            }
        }
    }
}
