//! What a platform, a forger or a wrong token may do to an account.

use super::Suite;
use cadre_harness::{
    Act, assert_has,
    chats::{SIGNING_SECRET, Said, Trouble, webhook},
    until,
};

impl Suite {
    pub(super) async fn troubles(&self) {
        let Self {
            bot, model, has, ..
        } = self;
        if !has.troubles {
            return;
        }
        bot.stage().will([Trouble::Limit(2), Trouble::Outage]);
        bot.say(Said::by(1, "first")).await;
        until("the sends that were limited", 1, async || {
            bot.stage().limited()
        })
        .await;
        assert_eq!(
            [
                bot.answer(Said::by(1, "second")).await.text,
                bot.next().await.text
            ],
            [self.echo("first"), self.echo("second")]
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

    pub(super) async fn forgeries(&self) {
        let Self {
            bot, company, has, ..
        } = self;
        let post = |headers: &[(&str, String)], body: &str| {
            webhook(&company.http(), &bot.hook(company), headers, body).send()
        };
        assert!([400, 401].contains(&post(&[], "{}").await.unwrap().status().as_u16()));
        let webhooks = async || bot.status(company).await["webhooks"].take();
        until("the webhooks that failed", true, async || {
            webhooks().await["failures"] != 0
        })
        .await;
        assert_eq!(webhooks().await["passedAt"].is_string(), has.webhooks);
        if has.webhooks {
            let (headers, body) = bot.stage().last_hook();
            // A signature covers the body, and a secret or a token does not.
            let spoil = |value: &str| {
                value.replace(SIGNING_SECRET, "guess")
                    + if value.starts_with("Bearer") {
                        "AAAA"
                    } else {
                        ""
                    }
            };
            let wrong = Vec::from_iter(headers.iter().map(|(name, value)| (*name, spoil(value))));
            let forged = body.replace("lost", "forged") + " ";
            let statuses = [
                post(&[], &forged),
                post(&wrong, &forged),
                post(&headers, &" ".repeat(5 << 20)),
                post(&headers, &body),
            ];
            let statuses = futures::future::join_all(statuses)
                .await
                .into_iter()
                .map(|response| response.unwrap().status());
            assert_eq!(Vec::from_iter(statuses), [401, 401, 413, 200]);
        }
    }

    pub(super) async fn reconnection(&self) {
        self.bot.cut().await;
        self.reply("Back", Said::by(1, "still there?")).await;
        self.company
            .await_condition("channels/bot", "Connected", "True Connected")
            .await;
    }

    pub(super) async fn wrong_token(&self) {
        let Self { bot, company, .. } = self;
        company.secret("bot", bot.wrong_secret()).await;
        let is_connected = async || bot.status(company).await["connected"].take();
        until("whether it is connected", false, is_connected).await;
        let why = company
            .await_condition("channels/bot", "Connected", "False Denied")
            .await;
        let probed = company
            .cadre(&["channels", "status", "--probe"], "")
            .await
            .unwrap_err();
        assert_has(&probed, &why);
        assert!(
            ![why, probed, company.up.log("gateway")]
                .concat()
                .contains("wrong-token")
        );
        company.secret("bot", bot.account().1).await;
        until("whether it is connected", true, is_connected).await;
        self.reply("Mended", Said::by(1, "and now?")).await;
    }
}
