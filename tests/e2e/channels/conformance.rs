//! What every platform must do. Each step ends with a post, so one that should not be there fails the next.

use cadre_harness::{
    Act, Company, Model, assert_has,
    chats::{Features, Kind, SIGNING_SECRET, Said, Trouble},
    until,
};
use serde_json::{Value, json};

use super::{API, Bot};

macro_rules! conformance {
    ($($name:ident: $kind:ident),*) => {$(
        #[tokio::test]
        async fn $name() {
            conform(Kind::$kind).await;
        }
    )*};
}

conformance!(
    telegram_by_polling: TelegramPolling,
    telegram_by_webhook: TelegramWebhook,
    slack_by_socket: SlackSocket,
    slack_by_events: SlackEvents,
    discord: Discord,
    whatsapp: WhatsApp,
    matrix: Matrix,
    irc: Irc
);

const PICTURE: &[u8] = b"\x89PNG\r\n\x1a\n\0\xff";

struct Suite {
    company: Company<'static>,
    model: Model,
    bot: Bot,
    has: Features,
}

async fn conform(kind: Kind) {
    let (company, model) = Company::staffed(API, json!({"queue": {"debounceMs": 0}})).await;
    let bot = Bot::new(&company, kind, "bot").await;
    let groups = json!([{"id": bot.group(1).await}, {"id": bot.group(2).await, "requireMention": false}]);
    let people = [1, 2].map(|number| bot.person(number));
    bot.connect(
        &company,
        json!({"allowFrom": [people[0], bot.nobody()], "groups": groups, "groupAllowFrom": people, "mediaMaxMb": 1}),
    )
    .await;
    let suite = Suite { has: bot.features(), company, model, bot };
    suite.direct_chat().await;
    suite.pairing().await;
    suite.groups().await;
    suite.markup().await;
    suite.files_and_reactions().await;
    suite.troubles().await;
    suite.forgeries().await;
    suite.reconnection().await;
    assert_eq!(suite.bot.stage().breaches(), [""; 0]);
    suite.unprompted_sends().await;
    suite.wrong_token().await;
}

impl Suite {
    /// What the model was last asked.
    fn asked(&self) -> String {
        self.model.seen().pop().unwrap().messages.into_iter().rfind(|said| said.starts_with("user: ")).unwrap()
    }

    async fn reply(&self, text: &'static str, to: Said) -> cadre_harness::chats::Post {
        self.model.will([Act::Say(text)]);
        let post = self.bot.answer(to).await;
        assert_eq!(post.text, text);
        post
    }

    async fn direct_chat(&self) {
        let Self { bot, model, .. } = self;
        model.will([Act::Pause]);
        bot.say(Said::by(1, "안녕 there")).await;
        if self.has.typing {
            until("where the bot types", Some(bot.person(1)), async || bot.stage().typing().pop()).await;
        }
        model.release();
        let post = bot.next().await;
        assert_eq!((post.to, &*post.text, post.about), (bot.person(1), "echo: 안녕 there", None));
        assert_has(self.company.cadre(&["channels", "status", "--probe"], "").await.unwrap(), "ok, ");
    }

    async fn pairing(&self) {
        let Self { bot, company, .. } = self;
        let (calls, notice) = (self.model.seen().len(), bot.answer(Said::by(3, "let me in")).await);
        let requests: Value = company.cadre(&["pairing", "list", "-o=json"], "").await.unwrap().parse().unwrap();
        let code = requests[0]["code"].as_str().unwrap();
        assert!(notice.to == bot.person(3) && notice.text.contains(code), "{notice:?}");
        if !notice.text.contains("approve") {
            assert_has(bot.next().await.text, "approve");
        }
        bot.is_refused(company, Said::by(3, "please"), "the sender is not paired; see `cadre pairing list`").await;
        company.cadre(&["pairing", "approve", &code.to_lowercase()], "").await.unwrap();
        assert_has(bot.next().await.text, "You are in");
        assert_eq!(
            (self.reply("Welcome", Said::by(3, "hello")).await.to, self.model.seen().len()),
            (bot.person(3), calls + 1)
        );
    }

    async fn groups(&self) {
        let (Self { bot, company, has, .. }, group) = (self, self.bot.group(1).await);
        let why = "the sender is not in groupAllowFrom, which is allowFrom if left out";
        bot.is_refused(company, Said::by(3, "paired").in_group(1).to_the_bot(), why).await;
        bot.say(Said::by(1, "unlisted").in_group(3).to_the_bot()).await;
        let first = bot.say(Said::by(2, "lunch at <noon>").in_group(1)).await;
        self.model.will([Act::Say("Noon")]);
        let (question, post) = (bot.say(Said::by(1, "when?").in_group(1).to_the_bot()).await, bot.next().await);
        assert_eq!((&post.to, &*post.text, post.about), (&group, "Noon", has.quotes.then_some(question)));
        let asked = self.asked().to_lowercase();
        assert!(
            asked.contains("person2") && asked.contains(": lunch at <noon>\n") && asked.ends_with(": when?"),
            "{asked}"
        );
        assert!(!asked.contains("paired") && !asked.contains("unlisted"), "{asked}");

        assert_eq!(self.reply("Heard", Said::by(2, "anyone?").in_group(2)).await.to, bot.group(2).await);
        if has.replies {
            self.reply("Sure", Said { reply_to: Some(post.id), ..Said::by(2, "sure?").in_group(1) }).await;
            assert!(!self.asked().contains("lunch"), "context is shown once");
        }
        if has.threads {
            let in_thread = |text| Said { thread: Some(first.clone()), ..Said::by(1, text).in_group(1) };
            bot.say(in_thread("aside")).await;
            let post = self.reply("Here", in_thread("where?").to_the_bot()).await;
            assert_eq!((post.to, post.thread, self.model.last().messages.len()), (group, Some(first.clone()), 1));
            assert_has(self.asked(), ": aside\n");
        }
    }

    async fn markup(&self) {
        let Self { bot, model, has, .. } = self;
        model.will([Act::Say("**b** <i> & @everyone <!channel> @room [x](tg://user?id=1)")]);
        assert!(bot.answer(Said::by(1, "mark")).await.text.starts_with(has.bold));

        let words = Vec::from_iter((0..has.limit / 6).map(|number| format!("{number}한😀&")));
        model.will([Act::Say(format!("**{}** end", words.join(" ")).leak())]);
        let mut parts = vec![bot.answer(Said::by(1, "long")).await.text];
        while !parts.last().unwrap().ends_with("end") {
            parts.push(bot.next().await.text);
        }
        let (opening, all) = (&has.bold[..1], parts.join(" "));
        assert!(parts.len() > 1 && parts.iter().all(|part| part.starts_with(opening) || part == "end"), "{parts:?}");
        let numbers = all.split("한😀").map(|piece| piece.rsplit(|c: char| !c.is_ascii_digit()).next().unwrap());
        assert_eq!(
            Vec::from_iter(numbers.filter_map(|number| number.parse::<usize>().ok())),
            Vec::from_iter(0..words.len())
        );
    }

    async fn files_and_reactions(&self) {
        let Self { bot, model, has, .. } = self;
        let send = |arguments: Value| Act::Call("", vec![("message", arguments)]);
        if !has.files {
            model.will([send(json!({"path": "AGENTS.md"})), send(json!({"emoji": "👍"}))]);
            self.reply("No", Said::by(1, "a file?")).await;
            return assert_eq!(model.last().messages.iter().filter(|said| said.starts_with("tool: Error")).count(), 2);
        }
        let with = |name, bytes: &[u8]| Said { file: Some((name, bytes.into())), ..Said::by(1, "look") };
        for (name, bytes) in [("cat.png", PICTURE), ("../notes.txt", b"Notes"), ("fake.png", b"text")] {
            self.reply("Seen", with(name, bytes)).await;
            assert_eq!(
                model.last().messages.iter().filter(|said| *said == "image: image/png").count(),
                1,
                "only the first is one"
            );
            let path = self.asked().split("saved as ").nth(1).unwrap().trim_end_matches(']').to_owned();
            assert_eq!(std::fs::read(self.company.volume("main").await.join("workspace").join(&path)).unwrap(), bytes);
            if name != "fake.png" {
                model.will([send(json!({"path": path})), Act::Say("NO_REPLY")]);
                let (sent, content) = bot.answer(Said::by(1, "back")).await.file.unwrap();
                assert_eq!((&*sent, &*content), (path.rsplit('/').next().unwrap(), bytes));
                self.settle().await;
            }
        }
        let last = self.reply("Too big", with("big.bin", &vec![0; (1 << 20) + 1])).await;
        assert_has(self.asked(), "look\n[The file big.bin was not taken: it is larger than 1 MiB.]");

        assert!(has.reactions);
        bot.say(Said { reaction_to: Some(last.id), ..Said::by(1, "👍") }).await;
        model.will([send(json!({"emoji": "👍"})), Act::Say("NO_REPLY")]);
        let (thanks, post) = (bot.say(Said::by(1, "thanks")).await, bot.next().await);
        assert_eq!((post.is_reaction, &*post.text, post.about), (true, "👍", Some(thanks)));
        assert_has(self.asked(), " reacted: 👍\n");
        self.settle().await;
    }

    /// Waits for a run that ends in silence.
    async fn settle(&self) {
        until("the last message", "answered", async || self.company.messages().await[0]["state"].take()).await;
    }

    async fn troubles(&self) {
        let Self { bot, model, has, .. } = self;
        if !has.troubles {
            return;
        }
        bot.stage().will([Trouble::Limit(2), Trouble::Outage]);
        bot.say(Said::by(1, "first")).await;
        until("the sends that were limited", 1, async || bot.stage().limited()).await;
        assert_eq!(
            [bot.answer(Said::by(1, "second")).await.text, bot.next().await.text],
            ["echo: first", "echo: second"]
        );

        bot.stage().will([Trouble::Markup]);
        model.will([Act::Say("**b**")]);
        let plain = bot.answer(Said::by(1, "mark")).await;
        assert_eq!((&*plain.text, plain.is_marked), ("b", false));

        bot.stage().will([Trouble::LostAnswer]);
        self.reply("Once", Said::by(1, "lost")).await;
        if !has.send_key {
            assert_eq!(bot.next().await.text, "Once");
        }
    }

    async fn forgeries(&self) {
        let Self { bot, company, has, .. } = self;
        let post = |headers: &[(&str, String)], body: &str| {
            let request =
                company.http().post(format!("{}/hooks/{}/bot", company.up.url, company.name)).body(body.to_owned());
            headers.iter().fold(request, |request, (name, value)| request.header(*name, value)).send()
        };
        assert!([400, 401].contains(&post(&[], "{}").await.unwrap().status().as_u16()));
        if has.webhooks {
            let (headers, body) = bot.stage().last_hook();
            let wrong =
                Vec::from_iter(headers.iter().map(|(name, value)| (*name, value.replace(SIGNING_SECRET, "guess"))));
            let forged = body.replace("lost", "forged");
            let statuses = [
                post(&[], &forged),
                post(&wrong, &forged),
                post(&headers, &" ".repeat(5 << 20)),
                post(&headers, &body),
            ];
            let statuses =
                futures::future::join_all(statuses).await.into_iter().map(|response| response.unwrap().status());
            assert_eq!(Vec::from_iter(statuses), [401, 401, 413, 200]);
        }
    }

    async fn reconnection(&self) {
        self.bot.cut().await;
        self.reply("Back", Said::by(1, "still there?")).await;
        self.company.await_condition("channels/bot", "Connected", "True Connected").await;
    }

    async fn unprompted_sends(&self) {
        let Self { bot, company, model, .. } = self;
        let tell = async |target: String| {
            crate::tools::call(
                company,
                model,
                "message",
                json!({"channel": "bot", "target": target, "message": "News"}),
            )
            .await
        };
        for (prefix, id) in [("", bot.person(1)), ("group:", bot.group(1).await)] {
            assert_has(tell(format!("{prefix}{id}")).await, "queued");
            let post = bot.next().await;
            assert_eq!((post.to, &*post.text), (id, "News"));
        }
        assert_has(tell(format!("user:{}", bot.person(4))).await, "does not admit");
        tell(bot.nobody()).await;
        let why = company.await_condition("channels/bot", "Delivered", "False SendFailed").await;
        let status = company.cadre(&["channels", "status"], "").await.unwrap();
        assert_has(
            status,
            &format!("{} failed: {}", bot.nobody().trim_start_matches('+'), why.split("; see").next().unwrap()),
        );
    }

    async fn wrong_token(&self) {
        let (Self { bot, company, .. }, mut secret) = (self, self.bot.account().1);
        secret["token"] = json!("4242:wrong-token");
        company.secret("bot", secret).await;
        let is_connected = async || bot.status(company).await["connected"].take();
        until("whether it is connected", false, is_connected).await;
        let why = company.await_condition("channels/bot", "Connected", "False Denied").await;
        let probed = company.cadre(&["channels", "status", "--probe"], "").await.unwrap_err();
        assert_has(&probed, &why);
        assert!(![why, probed, company.up.log("gateway")].concat().contains("wrong-token"));
        company.secret("bot", bot.account().1).await;
        until("whether it is connected", true, is_connected).await;
        self.reply("Mended", Said::by(1, "and now?")).await;
    }
}
