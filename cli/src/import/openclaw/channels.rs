//! `channels`: a Channel for each account.

mod connection;

use cadre_crds::ChannelType;
use cadre_rules::routing::normal_account;
use serde_json::{Value, json};

use super::routing::channel_type;
use crate::{import::setting::Setting, manifest};

/// An account's settings, over its channel's.
struct Account {
    own: Setting,
    inherited: Setting,
    platform: String,
    id: String,
}

pub(super) fn read(channels: Setting) -> Vec<Value> {
    let mut accounts = Vec::new();
    for (platform, mut channel) in channels
        .entries()
        .into_iter()
        .map(|(name, channel)| (channel_type(&name), channel))
    {
        if !serde_json::from_value(json!(platform)).is_ok_and(ChannelType::is_platform) {
            channel.leave(match &*platform {
                "webchat" => "apply a Channel of type webchat, with its allowedOrigins",
                "zalouser" => {
                    "personal Zalo accounts use an unofficial protocol, which Cadre does not speak"
                }
                "defaults" => "set it on each Channel",
                _ => "Cadre has no Channel of this type; its Bindings are kept, and wait",
            });
            continue;
        }
        let chosen = channel.take("defaultAccount").text();
        let mut listed = channel.take("accounts").entries();
        let has_token = [
            "botToken",
            "token",
            "tokenFile",
            "accessToken",
            "channelAccessToken",
            "botSecret",
            "appSecret",
            "serviceAccount",
            "account",
            "serverUrl",
        ]
        .iter()
        .any(|key| !channel.peek(key).is_null());
        if listed.is_empty()
            || (has_token
                && listed
                    .iter()
                    .all(|(id, _)| normal_account(Some(id)) != "default"))
        {
            listed.insert(0, ("default".into(), channel.take("accounts")));
        }
        for (id, own) in listed {
            let is_chosen = chosen
                .as_ref()
                .is_some_and(|chosen| normal_account(Some(chosen)) == normal_account(Some(&id)));
            accounts.push((
                Account {
                    own,
                    inherited: channel.clone(),
                    platform: platform.clone(),
                    id,
                },
                is_chosen,
            ));
        }
        channel.ignore();
    }
    let name = |Account { platform, id, .. }: &Account| {
        if id == "default" {
            platform.clone()
        } else {
            format!("{platform}-{id}")
        }
    };
    let names = manifest::labels(
        &Vec::from_iter(accounts.iter().map(|(account, _)| name(account))),
        "channel",
        63,
    );
    accounts
        .into_iter()
        .zip(names)
        .filter_map(|((account, is_chosen), name)| account.manifest(&name, is_chosen))
        .collect()
}

impl Account {
    fn take(&mut self, name: &str) -> Setting {
        self.own.take(name).or(self.inherited.take(name))
    }

    fn manifest(mut self, name: &str, is_chosen: bool) -> Option<Value> {
        if self.take("enabled").flag() == Some(false) {
            self.own.report().left(
                &format!("channels.{} ({})", self.platform, self.id),
                "it is turned off; enable it and import again if you want it",
            );
            self.own.ignore();
            self.inherited.ignore();
            return None;
        }
        self.take("name").ignore();
        let mut dm = self.take("dm");
        let policy = self.take("dmPolicy").or(dm.take("policy")).choice(&[
            "pairing",
            "allowlist",
            "open",
            "disabled",
        ]);
        let members = self
            .take("groupAllowFrom")
            .texts()
            .filter(|members| !members.is_empty());
        let mut groups = self.groups();
        // A list of senders with no list of groups is those senders in any group.
        if groups.is_empty() && members.is_some() {
            groups.push(json!({"id": "*"}));
        }
        let mut spec = json!({
            "type": self.platform,
            "accountId": Some(&self.id).filter(|id| *id != "default" && !id.trim().is_empty()),
            "defaultAccount": is_chosen.then_some(true),
            "secretRef": {"name": name},
            "dmPolicy": if dm.take("enabled").flag() == Some(false) { Some("disabled") } else { policy },
            "allowFrom": self.take("allowFrom").or(dm.take("allowFrom")).texts(),
            "groupPolicy": self.take("groupPolicy").choice(&["allowlist", "open", "disabled"]),
            "groups": Some(groups).filter(|groups| !groups.is_empty()),
            "groupAllowFrom": members,
            "historyLimit": self.take("historyLimit").count(0, 200),
            "mediaMaxMb": self.take("mediaMaxMb").count(0, 16),
        });
        if matches!(&*self.platform, "telegram" | "mattermost" | "msteams")
            && [&spec["allowFrom"], &spec["groupAllowFrom"]]
                .iter()
                .any(|list| list.to_string().contains('@'))
        {
            self.own.report().note(format_args!(
                "Channel {name} lists people by name or address, which admits nobody. Put their ids in its place."
            ));
        }
        if spec["allowFrom"]
            .as_array()
            .is_some_and(|entries| entries.len() > 1)
        {
            self.own.report().note(format_args!(
                "Channel {name} admits several people. List in its owners those who may have the agent's private memory."
            ));
        }
        if let Err(why) = self.connection(name, &mut spec) {
            self.own
                .report()
                .left(&format!("channels.{} ({})", self.platform, self.id), why);
            return None;
        }
        Some(manifest::of("Channel", name, spec))
    }

    fn groups(&mut self) -> Vec<Value> {
        let mention = self.take("requireMention").flag();
        let mut all = Vec::new();
        for rooms in ["groups", "rooms", "channels"].map(|name| self.take(name)) {
            match rooms.is_object() {
                true => rooms.entries().into_iter().for_each(|(id, room)| {
                    add(&mut all, json!({"id": id, "requireMention": mention}), room)
                }),
                false => all.extend(
                    rooms
                        .texts()
                        .into_iter()
                        .flatten()
                        .map(|id| json!({"id": id, "requireMention": mention})),
                ),
            }
        }
        for (id, guild) in self.take("guilds").entries() {
            if id != "*" && !id.bytes().all(|byte| byte.is_ascii_digit()) {
                guild.report().note(format_args!(
                    "{} is a name, which matches nothing. Put the server's id in its place.",
                    guild.path
                ));
            }
            add(
                &mut all,
                json!({"guildId": id, "requireMention": mention}),
                guild,
            );
        }
        all
    }
}

/// Adds a group, or a guild's channels. Each inherits from `entry`, which is what is known from above it.
fn add(all: &mut Vec<Value>, mut entry: Value, mut room: Setting) {
    if !room.is_object() {
        entry["allow"] = room.flag().filter(|allowed| !allowed).into();
        return all.push(entry);
    }
    room.take("slug").ignore();
    if [room.take("allow").flag(), room.take("enabled").flag()].contains(&Some(false)) {
        entry["allow"] = false.into();
    }
    if let Some(mention) = room.take("requireMention").flag() {
        entry["requireMention"] = mention.into();
    }
    // Without its list the group would be open to more people than it was.
    for list in ["users", "roles", "allowFrom"].map(|name| room.take(name)) {
        let path = list.path.clone();
        let report = list.report().clone();
        if list
            .texts()
            .is_some_and(|list| !list.is_empty() && !list.contains(&"*".into()))
        {
            entry["allow"] = false.into();
            report.left(&path, "a Channel has one list of members for all its groups, so this group is shut; set groupAllowFrom, then take allow: false out");
        }
    }
    let channels = room.take("channels").entries();
    let topics = room.take("topics").entries();
    let within = |id: String| {
        let mut inner = entry.clone();
        inner["id"] = id.into();
        inner
    };
    all.extend(channels.is_empty().then(|| entry.clone()));
    channels
        .into_iter()
        .for_each(|(id, channel)| add(all, within(id), channel));
    topics.into_iter().for_each(|(id, topic)| {
        add(
            all,
            within(format!(
                "{}:topic:{id}",
                entry["id"].as_str().unwrap_or_default()
            )),
            topic,
        )
    });
}
