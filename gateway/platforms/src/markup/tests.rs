use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::{
    discord, feishu, fuzzing::ALL, googlechat, irc, mattermost, msteams, signal, slack, telegram,
    whatsapp,
};

fn marked(dialect: &Dialect, markdown: &str) -> String {
    Vec::from_iter(dialect.split(markdown).into_iter().map(|part| part.marked)).join("¶")
}

#[test]
fn each_platform_gets_its_own_markup() {
    let markdown = "# Hi\n\n**a _b_** ~~c~~ `<d>` [e](https://x.example/?a&b)\n\n```sh\n1 < 2\n```";
    let expected = [
        "<b>Hi</b>\n\n<b>a <i>b</i></b> <s>c</s> <code>&lt;d&gt;</code> \
         <a href=\"https://x.example/?a&amp;b\">e</a>\n\n\
         <pre><code class=\"language-sh\">1 &lt; 2</code></pre>",
        "*Hi*\n\n*a _b_* ~c~ `&lt;d&gt;` <https://x.example/?a&amp;b|e>\n\n```\n1 &lt; 2\n```",
        "**Hi**\n\n**a *b*** ~~c~~ `<d>` [e](<https://x.example/?a&b>)\n\n```sh\n1 < 2\n```",
        "*Hi*\n\n*a _b_* ~c~ `<d>` e (https://x.example/?a&b)\n\n```\n1 < 2\n```",
        "<b>Hi</b><br><br><b>a <i>b</i></b> <s>c</s> <code>&lt;d&gt;</code> \
         <a href=\"https://x.example/?a&amp;b\">e</a><br><br>\
         <pre><code class=\"language-sh\">1 &lt; 2</code></pre>",
        "\x02Hi\x02¶\x02a \x1db\x1d\x02 \x1ec\x1e <d> e (https://x.example/?a&b)¶1 < 2",
        "\x01Hi\x01\n\n\x01a \x02b\x02\x01 \x03c\x03 \x04<d>\x04 e (https://x.example/?a&b)\n\n\
         \x041 < 2\x04",
        "Hi\n\na b c <d> e (https://x.example/?a&b)\n\n1 < 2",
        "*Hi*\n\n*a _b_* ~c~ `<\u{200b}d>` <https://x.example/?a&b|e>\n\n```\n1 < 2\n```",
        "**Hi**  \n  \n**a *b*** ~~c~~ `<d>` \u{200b}[e](https://x.example/?a&b)  \n  \n\
         ```sh\n1 < 2\n```",
        "**Hi**\n\n**a *b*** ~~c~~ `<d>` \u{200b}[e](https://x.example/?a&b)\n\n```sh\n1 < 2\n```",
        "**Hi**\n\n**a *b*** ~~c~~ `<\u{200b}d>` \u{200b}[e](https://x.example/?a&b)\n\n\
         ```sh\n1 < 2\n```",
    ];
    assert_eq!(ALL.map(|dialect| marked(dialect, markdown)), expected);
}

#[test]
fn what_only_looks_like_markup_stays_text() {
    for (dialect, markdown, expected) in [
        (
            &telegram::DIALECT,
            "<b>x</b> [y](tg://user?id=1)",
            "&lt;b&gt;x&lt;/b&gt; y (tg://user?id=1)",
        ),
        (
            &slack::DIALECT,
            "[all](!here) <!channel> <@U1>",
            "all (!here) &lt;!channel&gt; &lt;@U1&gt;",
        ),
        (
            &discord::DIALECT,
            r"2\*3 a_b \_c https://x.example/_a_/*",
            r"2\*3 a_b \_c https://x.example/_a_/*",
        ),
        (
            &mattermost::DIALECT,
            "@ALL @team a@b.example `@x @here` https://x.example/@y",
            "@\u{200b}ALL @\u{200b}team a@b.example `@x @\u{200b}here` https://x.example/@y",
        ),
        (
            &mattermost::DIALECT,
            r"\![a](https://x.example/(b))",
            "!\u{200b}[a](https://x.example/%28b%29)",
        ),
        (
            &googlechat::DIALECT,
            r"\<users/all> <",
            "<\u{200b}users/all> <\u{200b}",
        ),
        (
            &feishu::DIALECT,
            "<at user_id=\"all\"></at>",
            "<\u{200b}at user_id=\"all\"></at>",
        ),
        (&msteams::DIALECT, "<img src=x>", "&lt;img src=x>"),
        (&signal::DIALECT, "\x01a\x01", "a"),
        (&irc::DIALECT, "\x01ACTION\x01\rQUIT", "ACTION¶QUIT"),
        (
            &whatsapp::DIALECT,
            "3. a\n4. b\n   - c\n\n> d\n> e\n\n|f|\n|-|",
            "3. a\n4. b\n  • c\n\n> d\n> e\n\n|f|\n|-|",
        ),
    ] {
        assert_eq!(marked(dialect, markdown), expected);
    }
}

#[test]
fn a_cut_falls_between_paragraphs_and_never_in_an_emoji_and_there_are_not_too_many() {
    let paragraph = "word ".repeat(300);
    let family = "👨‍👩‍👧";
    assert_eq!(
        marked(&discord::DIALECT, &[&*paragraph; 2].join("\n\n")),
        [paragraph.trim(); 2].join("¶")
    );
    assert!(
        telegram::DIALECT
            .split(&family.repeat(1000))
            .iter()
            .all(|part| part.plain.replace(family, "").is_empty())
    );
    let many = irc::DIALECT.split(&"line\n".repeat(100_000));
    assert_eq!(
        (many.len(), &*many[MAX_PARTS - 1].plain),
        (MAX_PARTS, CUT_OFF)
    );
    assert_eq!(
        irc::DIALECT
            .split(&"line\n".repeat(MAX_PARTS))
            .pop()
            .unwrap()
            .plain,
        "line"
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn every_part_fits_is_well_formed_and_no_letter_is_lost(
        words in prop::collection::vec((prop::sample::select(&[
            "**", "*", "~~", "`", "\n```\n", "\n", "\n\n", " ", "\n- ", "\n> ", "<", "&", "[",
            "](https://x.example/)", "\\", "한", "한한한한한한한한한한한한한한한한", "😀",
            "e\u{301}", "\r", "\u{3000}",
        ][..]), 1..6usize), 0..40),
    ) {
        let markdown: String = words.iter().map(|(word, times)| word.repeat(*times)).collect();
        for dialect in ALL {
            let narrow = Dialect { limit: 200, ..*dialect };
            let parts = narrow.split(&markdown);
            for Part { marked, plain } in &parts {
                prop_assert!((narrow.size)(marked) <= 200 && (narrow.size)(plain) <= 200);
                prop_assert!(!plain.trim().is_empty());
                prop_assert!(!narrow.by_lines || !marked.contains(['\r', '\n', '\0']));
                if std::ptr::eq(dialect, ALL[0]) {
                    prop_assert_eq!(marked.matches('<').count(), 2 * marked.matches("</").count());
                }
            }
            let letters = |text: &str| text.matches(['한', '😀']).count();
            let whole = letters(&Document::parse(&markdown, narrow.has_links).text);
            let kept: usize = parts.iter().map(|part| letters(&part.marked)).sum();
            prop_assert!(parts.len() == MAX_PARTS || whole == kept);
        }
    }
}
