//! What a message may hold: markup, files and reactions.

use super::{PICTURE, Suite, send};
use cadre_harness::{
    Act, assert_has,
    chats::{Post, Said},
};
use serde_json::json;

impl Suite {
    pub(super) async fn markup(&self) {
        let Self {
            bot, model, has, ..
        } = self;
        let pings = r#"@everyone @all @here <!channel> @room \<users/all> <at user_id="all"></at> [x](tg://user?id=1)"#;
        model.will([Act::Say(format!("**b** <i> & {pings}").leak())]);
        assert!(
            bot.answer(Said::by(1, "mark"))
                .await
                .text
                .starts_with(has.bold)
        );

        let words = Vec::from_iter((0..has.limit / 6).map(|number| format!("{number}한😀&")));
        model.will([Act::Say(format!("**{}** end", words.join(" ")).leak())]);
        let mut parts = vec![bot.answer(Said::by(1, "long")).await.text];
        while !parts.last().unwrap().ends_with("end") {
            parts.push(bot.next().await.text);
        }
        let opening = &has.bold[..usize::from(has.bold != "b")];
        let all = parts.join(" ");
        assert!(
            parts.len() > 1
                && parts
                    .iter()
                    .all(|part| part.starts_with(opening) || part == "end"),
            "{parts:?}"
        );
        let numbers = all
            .split("한😀")
            .map(|piece| piece.rsplit(|c: char| !c.is_ascii_digit()).next().unwrap());
        assert_eq!(
            Vec::from_iter(numbers.filter_map(|number| number.parse::<usize>().ok())),
            Vec::from_iter(0..words.len())
        );
    }

    /// The name and content of the file in a post.
    async fn file_in(&self, post: Post) -> (String, Vec<u8>) {
        if !self.has.links {
            return post.file.unwrap();
        }
        let get = async |url: &str| self.company.http().get(url).send().await.unwrap();
        let response = get(&post.text).await;
        let (folder, name) = post.text.rsplit_once('/').unwrap();
        assert_eq!(post.is_picture, !name.ends_with(".txt"));
        assert_eq!(
            response.headers()["content-disposition"],
            if post.is_picture {
                "inline"
            } else {
                "attachment"
            }
        );
        assert_eq!(
            get(&format!("{folder}/page.html")).await.headers()["content-type"],
            "application/octet-stream"
        );
        assert_eq!(
            get(&format!(
                "{}000000000000/{name}",
                &folder[..folder.len() - 12]
            ))
            .await
            .status(),
            404
        );
        (name.into(), response.bytes().await.unwrap().into())
    }

    pub(super) async fn files(&self) {
        let Self {
            bot, model, has, ..
        } = self;
        if !has.files {
            return self.cannot_send(json!({"path": "AGENTS.md"})).await;
        }
        let with = |name, bytes: &[u8]| Said {
            file: Some((name, bytes.into())),
            ..Said::by(1, "look")
        };
        let files = [
            ("cat.png", PICTURE),
            ("../notes.txt", b"Notes"),
            ("fake.png", b"text"),
        ];
        for (name, bytes) in files.into_iter().take(if has.documents { 3 } else { 1 }) {
            self.reply("Seen", with(name, bytes)).await;
            assert_eq!(
                model
                    .last()
                    .messages
                    .iter()
                    .filter(|said| *said == "image: image/png")
                    .count(),
                1,
                "only the first is one"
            );
            let path = self
                .asked()
                .split("saved as ")
                .nth(1)
                .unwrap()
                .trim_end_matches(']')
                .to_owned();
            assert_eq!(
                std::fs::read(
                    self.company
                        .volume("main")
                        .await
                        .join("workspace")
                        .join(&path)
                )
                .unwrap(),
                bytes
            );
            if name != "fake.png" {
                model.will([send(json!({"path": path})), Act::Say("NO_REPLY")]);
                let (sent, content) = self.file_in(bot.answer(Said::by(1, "back")).await).await;
                // A picture has no name in WhatsApp's own protocol.
                let is_nameless = sent.is_empty() && bytes == PICTURE;
                assert!(is_nameless || path.ends_with(&format!("/{sent}")), "{sent}");
                assert_eq!(content, bytes);
                self.settle().await;
            }
        }
        self.reply("Too big", with("big.bin", &vec![0; (1 << 20) + 1]))
            .await;
        assert_has(
            self.asked(),
            if has.captions {
                "look\n[The file "
            } else {
                "[The file "
            },
        );
        assert_has(self.asked(), " was not taken: it is larger than 1 MiB.]");
    }

    pub(super) async fn reactions(&self) {
        let Self {
            bot, model, has, ..
        } = self;
        if !has.reactions {
            return self.cannot_send(json!({"emoji": "👍"})).await;
        }
        let last = self.reply("Done", Said::by(1, "do it")).await;
        bot.say(Said {
            reaction_to: Some(last.id),
            ..Said::by(1, "👍")
        })
        .await;
        model.will([send(json!({"emoji": "👍"})), Act::Say("NO_REPLY")]);
        let thanks = bot.say(Said::by(1, "thanks")).await;
        let post = bot.next().await;
        assert_eq!(
            (post.is_reaction, &*post.text, post.about),
            (true, "👍", Some(thanks))
        );
        assert_has(self.asked(), " reacted: 👍\n");
        self.settle().await;
    }
}
