//! What every platform must do. Each step ends with a post, so one that should not be there fails the next.

mod content;
mod faults;

use cadre_harness::{
    Act, Company, Model, assert_has,
    chats::{CALL, Features, Kind, Post, Said, Sample},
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
    whatsapp_web: WhatsAppWeb,
    matrix: Matrix,
    irc: Irc,
    signal: Signal,
    imessage: ImessageWebhook,
    googlechat: GoogleChatApp,
    msteams: Teams,
    line: Line,
    nostr: Nostr,
    mattermost: Mattermost,
    nextcloud_talk: Nextcloud,
    feishu: Feishu,
    zalouser: ZaloUser,
    zalo_by_polling: ZaloPolling,
    zalo_by_webhook: ZaloWebhook
);

const PICTURE: &[u8] = b"\x89PNG\r\n\x1a\n\0\xff";

struct Suite {
    company: Company<'static>,
    model: Model,
    bot: Bot,
    has: Features,
    /// Where the first person is answered.
    home: String,
}

async fn conform(kind: Kind) {
    let agent = json!({"queue": {"debounceMs": 0}, "groupChat": {"mentionPatterns": [CALL]}});
    let (company, model) = Company::staffed(API, agent).await;
    let bot = Bot::new(&company, kind, "bot").await;
    let groups = json!([{"id": bot.group(1).await}, {"id": bot.group(2).await, "requireMention": false}, {"id": bot.nobody()}]);
    let people = [1, 2].map(|number| bot.person(number));
    let has = bot.features();
    let mut spec =
        json!({"allowFrom": [people[0], bot.nobody()], "groupAllowFrom": people, "mediaMaxMb": 1});
    spec["groups"] = groups.as_array().unwrap()[..if has.direct_chats { 2 } else { 3 }].into();
    if has.direct_chats {
        spec["owners"] = json!([people[0]]);
    }
    if has.links {
        spec["webhookUrl"] = bot.hook(&company).into();
    }
    bot.connect(&company, spec).await;
    let home = if has.direct_chats {
        bot.person(1)
    } else {
        bot.group(2).await
    };
    let suite = Suite {
        company,
        model,
        bot,
        has,
        home,
    };
    suite.first_chat().await;
    if suite.bot.type_().is_personal() {
        suite.silence().await;
    } else if has.direct_chats {
        suite.pairing().await;
    }
    if has.groups {
        suite.groups().await;
    }
    if has.threads && has.thread_roots {
        suite.thread_roots().await;
    }
    suite.kinds().await;
    suite.markup().await;
    suite.files().await;
    suite.reactions().await;
    suite.troubles().await;
    suite.forgeries().await;
    suite.reconnection().await;
    assert_eq!(suite.bot.stage().breaches(), [""; 0]);
    suite.unprompted_sends().await;
    suite.wrong_token().await;
}

fn send(arguments: Value) -> Act {
    Act::Call("", vec![("message", arguments)])
}

impl Suite {
    /// What the model was last asked.
    fn asked(&self) -> String {
        self.model
            .seen()
            .pop()
            .unwrap()
            .messages
            .into_iter()
            .rfind(|said| said.starts_with("user: "))
            .unwrap()
    }

    fn echo(&self, text: &str) -> String {
        if self.has.direct_chats {
            format!("echo: {text}")
        } else {
            format!("echo: Person1 ({}): {text}", self.bot.person(1))
        }
    }

    async fn reply(&self, text: &'static str, to: Said) -> Post {
        self.model.will([Act::Say(text)]);
        let post = self.bot.answer(to).await;
        assert_eq!(post.text, text);
        post
    }

    async fn first_chat(&self) {
        let Self { bot, model, .. } = self;
        model.will([Act::Pause]);
        bot.say(Said::by(1, "안녕 there")).await;
        if self.has.typing {
            until("where the bot types", Some(bot.person(1)), async || {
                bot.stage().typing().pop()
            })
            .await;
        }
        model.release();
        let post = bot.next().await;
        assert_eq!(
            (&post.to, &post.text),
            (&self.home, &self.echo("안녕 there"))
        );
        assert!(post.about.is_none() || !self.has.direct_chats);
        assert_has(
            self.company
                .cadre(&["channels", "status", "--probe"], "")
                .await
                .unwrap(),
            "ok, ",
        );
    }

    async fn pairing(&self) {
        let Self { bot, company, .. } = self;
        let calls = self.model.seen().len();
        let notice = bot.answer(Said::by(3, "let me in")).await;
        let requests: Value = company
            .cadre(&["pairing", "list", "-o=json"], "")
            .await
            .unwrap()
            .parse()
            .unwrap();
        let code = requests[0]["code"].as_str().unwrap();
        assert!(
            notice.to == bot.person(3) && notice.text.contains(code),
            "{notice:?}"
        );
        if !notice.text.contains("approve") {
            assert_has(bot.next().await.text, "approve");
        }
        bot.is_refused(
            company,
            Said::by(3, "please"),
            "the sender is not paired; see `cadre pairing list`",
        )
        .await;
        company
            .cadre(&["pairing", "approve", &code.to_lowercase()], "")
            .await
            .unwrap();
        assert_has(bot.next().await.text, "You are in");
        assert_eq!(
            (
                self.reply("Welcome", Said::by(3, "hello")).await.to,
                self.model.seen().len()
            ),
            (bot.person(3), calls + 1)
        );
    }

    /// A personal account has no word for a stranger, and keeps none of theirs.
    async fn silence(&self) {
        let Self { bot, company, .. } = self;
        let why = if bot.type_().has_login() {
            "the sender is not in allowFrom"
        } else {
            "the sender is not paired; see `cadre pairing list`"
        };
        bot.is_refused(company, Said::by(3, "are you free?"), why)
            .await;
        if !bot.type_().has_login() {
            let listed = company.cadre(&["pairing", "list", "-o=json"], "").await;
            let requests: Value = listed.unwrap().parse().unwrap();
            let code = requests[0]["code"].as_str().unwrap();
            let approved = company.cadre(&["pairing", "approve", code], "").await;
            approved.unwrap();
            let post = self.reply("Welcome", Said::by(3, "hello")).await;
            assert_eq!(post.to, bot.person(3));
        }
        self.reply("Only you", Said::by(1, "who else?")).await;
    }

    /// Whatever a person sends reaches the agent, or is named to it.
    async fn kinds(&self) {
        let Self { bot, model, .. } = self;
        let calls = model.seen().len();
        let samples = bot.samples();
        let (notices, messages): (Vec<_>, Vec<_>) =
            samples.into_iter().partition(|it| it.shown.is_empty());
        let said = |sample: &Sample| Said {
            fields: sample.fields.as_object().unwrap().clone(),
            ..Said::by(1, "")
        };
        assert!(!messages.is_empty());
        for (place, sample) in messages.iter().enumerate() {
            // An answer would only wait for the platform's pace.
            model.will([Act::Say("NO_REPLY")]);
            bot.say(said(sample)).await;
            until(sample.kind, calls + place + 1, async || model.seen().len()).await;
            let asked = self.asked();
            for shown in sample.shown {
                assert!(asked.contains(shown), "{}: {asked}", sample.kind);
            }
        }
        for notice in &notices {
            bot.say(said(notice)).await;
        }
        bot.send_nonsense().await;
        let post = bot.answer(Said::by(1, "after all that")).await;
        assert!(post.text.ends_with("after all that"), "{post:?}");
        assert_eq!(model.seen().len(), calls + messages.len() + 1);
    }

    /// A thread's first turn has its first message, which is never a command.
    async fn thread_roots(&self) {
        let Self { bot, .. } = self;
        let ask_under = |root: &str| Said {
            thread: Some(root.into()),
            ..Said::by(1, "explain").in_group(1).to_the_bot()
        };
        let persons = bot.say(Said::by(2, "/help disk is full").in_group(1)).await;
        let question = Said::by(1, "status?").in_group(1).to_the_bot();
        let bots = self.reply("All green", question).await;
        let mut roots = vec![(persons, "> /help disk is full")];
        // Where the bot answers in a thread, its answer cannot begin one.
        if bots.thread.is_none() {
            roots.push((bots.id, "> All green"));
        }
        for (root, shown) in &roots {
            self.reply("Explained", ask_under(root)).await;
            assert_has(self.asked(), "[This thread began with this message");
            assert_has(self.asked(), shown);
        }
        self.reply("Again", ask_under(&roots[0].0)).await;
        assert!(!self.asked().contains("This thread began"));
    }

    async fn groups(&self) {
        let Self {
            bot, company, has, ..
        } = self;
        let group = self.bot.group(1).await;
        let why = "the sender is not in groupAllowFrom, which is allowFrom if left out";
        bot.is_refused(company, Said::by(3, "paired").in_group(1).to_the_bot(), why)
            .await;
        bot.say(Said::by(1, "unlisted").in_group(3).to_the_bot())
            .await;
        let first = bot.say(Said::by(2, "lunch at <noon>").in_group(1)).await;
        self.model.will([Act::Say("Noon")]);
        let question = bot.say(Said::by(1, "when?").in_group(1).to_the_bot()).await;
        let post = bot.next().await;
        assert_eq!(
            (&post.to, &*post.text, post.about),
            (&group, "Noon", has.quotes.then_some(question))
        );
        let asked = self.asked().to_lowercase();
        let has_context = asked.contains("person2") && asked.contains(": lunch at <noon>\n");
        assert!(
            has_context == has.overhears && asked.contains("person1") && asked.ends_with(" when?"),
            "{asked}"
        );
        assert!(
            !asked.contains("paired") && !asked.contains("unlisted"),
            "{asked}"
        );

        let unasked = Said {
            mention: !has.overhears,
            ..Said::by(2, "anyone?").in_group(2)
        };
        assert_eq!(self.reply("Heard", unasked).await.to, bot.group(2).await);
        if has.replies {
            self.reply(
                "Sure",
                Said {
                    reply_to: Some(post.id),
                    ..Said::by(2, "sure?").in_group(1)
                },
            )
            .await;
            assert!(!self.asked().contains("lunch"), "context is shown once");
        }
        if has.threads {
            let in_thread = |text| Said {
                thread: Some(first.clone()),
                ..Said::by(1, text).in_group(1)
            };
            bot.say(in_thread("aside")).await;
            let post = self.reply("Here", in_thread("where?").to_the_bot()).await;
            assert_eq!(
                (post.to, post.thread, self.model.last().messages.len()),
                (group, Some(first.clone()), 1)
            );
            assert_eq!(self.asked().contains(": aside\n"), has.overhears);
        }
    }

    /// The `message` tool is refused, and the model is told.
    async fn cannot_send(&self, arguments: Value) {
        self.model.will([send(arguments)]);
        self.reply("No", Said::by(1, "can you?")).await;
        assert_has(self.model.last().messages.last().unwrap(), "tool: Error");
    }

    /// Waits for a run that ends in silence.
    async fn settle(&self) {
        until("the last message", "answered", async || {
            self.company.messages().await[0]["state"].take()
        })
        .await;
    }

    async fn unprompted_sends(&self) {
        let Self {
            bot,
            company,
            model,
            ..
        } = self;
        let tell = async |target: String| {
            crate::tools::call(
                company,
                model,
                "message",
                json!({"channel": "bot", "target": target, "message": "News"}),
            )
            .await
        };
        let targets = [
            (self.has.direct_chats, "", bot.person(1)),
            (self.has.groups, "group:", bot.group(1).await),
        ];
        for (_, prefix, id) in targets.into_iter().filter(|(exists, ..)| *exists) {
            assert_has(tell(format!("{prefix}{id}")).await, "queued");
            let post = bot.next().await;
            assert_eq!((post.to, &*post.text), (id, "News"));
        }
        assert_has(
            tell(format!("user:{}", bot.person(4))).await,
            "does not admit",
        );
        tell(bot.nobody()).await;
        let why = company
            .await_condition("channels/bot", "Delivered", "False SendFailed")
            .await;
        let status = company.cadre(&["channels", "status"], "").await.unwrap();
        assert_has(
            status,
            &format!(
                "{} failed: {}",
                bot.nobody().trim_start_matches('+'),
                why.split("; see").next().unwrap()
            ),
        );
    }
}
