//! Owners, members and strangers: nobody reads another person's words, and no stranger has a shell.

mod forwards;
mod members;
mod pairing;
mod strangers;

use cadre_harness::{
    Act, Company, Model,
    chats::{Kind, Said},
};
use serde_json::{Value, json};

use crate::channels::Bot;

const API: &str = "anthropic-messages";

/// A company with default settings, and its Telegram bot.
struct Household {
    company: Company<'static>,
    model: Model,
    bot: Bot,
}

impl Household {
    /// In `channel`, `owners` and `allowFrom` have people's numbers.
    async fn new(main: Value, mut channel: Value) -> Self {
        let (company, model) = Company::staffed(API, main).await;
        let bot = Bot::new(&company, Kind::TelegramPolling, "bot").await;
        for list in ["owners", "allowFrom"] {
            let numbers = channel
                .get_mut(list)
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten();
            numbers.for_each(|number| *number = json!(bot.person(number.as_u64().unwrap() as u32)));
        }
        channel["sendsPerMinute"] = json!(55);
        bot.connect(&company, channel).await;
        Self {
            company,
            model,
            bot,
        }
    }

    /// Returns what `cadre pairing approve` printed.
    async fn pair(&self, person: u32, flags: &[&str]) -> String {
        let notice = self.bot.answer(Said::by(person, "hello")).await.text;
        let code = &notice.split("cadre pairing approve ").nth(1).unwrap()[..8];
        let printed = self
            .company
            .cadre(&[&["pairing", "approve", code], flags].concat(), "")
            .await
            .unwrap();
        self.bot.next().await;
        printed
    }

    /// The whole request that the model gets for a message.
    async fn request(&self, person: u32, text: &str) -> String {
        self.bot.answer(Said::by(person, text)).await;
        self.model.last().body.to_string()
    }

    /// Has the model call these tools for a message, and returns their results.
    async fn calls(&self, said: Said, calls: &[(&'static str, Value)]) -> Vec<String> {
        self.model
            .will([Act::Call("", calls.into()), Act::Say("Done.")]);
        self.bot.answer(said).await;
        let messages = self.model.last().messages;
        messages[messages.len() - calls.len()..].into()
    }
}

fn exec(command: impl Into<String>) -> (&'static str, Value) {
    ("exec", json!({"command": command.into()}))
}

fn read(path: impl Into<String>) -> (&'static str, Value) {
    ("read", json!({"path": path.into()}))
}

fn write(path: &str, content: &str) -> (&'static str, Value) {
    ("write", json!({"path": path, "content": content}))
}

fn with_file(person: u32, name: &'static str, content: &str) -> Said {
    Said {
        file: Some((name, content.into())),
        ..Said::by(person, "a file")
    }
}

/// Where the model was told that a message's file is.
fn saved_path(model: &Model) -> String {
    let message = model
        .last()
        .messages
        .into_iter()
        .rfind(|message| message.contains("saved as "))
        .unwrap();
    message
        .split("saved as ")
        .nth(1)
        .unwrap()
        .split(']')
        .next()
        .unwrap()
        .into()
}
