//! The `message` tool: text, a file or a reaction, now and besides the reply.

use base64::{Engine, prelude::BASE64_STANDARD};
use cadre_platforms::Files;
use cadre_protocol::Address;
use cadre_store::{MEDIA_MEBIBYTES, WAITING_LIMIT};
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Asker, forbidden, sessions::check_text};
use crate::{
    channels::{self, Content, UNPROMPTED_KEY},
    error::ApiError,
    inbox::board_session,
};

const EMOJI_BYTES: usize = 64;

#[derive(Deserialize)]
pub(super) struct Message {
    message: Option<String>,
    channel: Option<String>,
    target: Option<String>,
    emoji: Option<String>,
    /// The agent puts it in the place of the model's `path`.
    file: Option<File>,
}

#[derive(Deserialize)]
struct File {
    name: String,
    /// In base64.
    data: String,
}

pub(super) async fn send(asker: &Asker, message: Message) -> Result<Value, ApiError> {
    if message.message.is_some() || (message.emoji.is_none() && message.file.is_none()) {
        check_text(message.message.as_deref().unwrap_or_default())?;
    }
    match (&message.channel, &message.target, &asker.input.address) {
        (Some(channel), Some(target), _) => {
            to_chat(asker, &elsewhere(asker, channel, target).await?, message).await
        }
        (Some(_), None, None) => Err(ApiError::invalid(
            "with a channel, give a target: the id of a person or group",
        )),
        (None, None, Some(here)) => to_chat(asker, here, message).await,
        (Some(name), None, Some(here)) => {
            let own = asker.view.channel(&here.channel, None).map_err(forbidden)?;
            match [&own.name_any(), own.spec.type_.as_str()].contains(&name.as_str()) {
                true => to_chat(asker, here, message).await,
                false => Err(ApiError::invalid(
                    "with another channel, give a target: the id of a person or group",
                )),
            }
        }
        _ => as_notice(asker, message).await,
    }
}

/// Only through an account that the agent is bound to, and to those whom that account would hear.
async fn elsewhere(asker: &Asker, channel: &str, target: &str) -> Result<Address, ApiError> {
    if !asker.is_for_owner() {
        return Err(forbidden(
            "only an owner may have you write elsewhere; leave out channel and target",
        ));
    }
    let channel = asker
        .view
        .channel(channel, Some(&asker.id.name))
        .map_err(forbidden)?;
    let to = channels::recipient(&asker.tenant, &asker.view, channel, target).await?;
    let why =
        "that channel does not admit that target; user: or group: before an id says which it is";
    if to.is_admitted {
        Ok(to.address)
    } else {
        Err(forbidden(why))
    }
}

async fn to_chat(
    asker: &Asker,
    to: &Address,
    Message {
        message,
        emoji,
        file,
        ..
    }: Message,
) -> Result<Value, ApiError> {
    let Asker {
        gateway,
        tenant,
        id,
        ..
    } = asker;
    let channel = asker.view.channel(&to.channel, None).map_err(forbidden)?;
    let (_, platform) = gateway.accounts.open(gateway, channel);
    let capabilities = platform
        .map_err(|_| forbidden("that channel is not ready"))?
        .capabilities();
    if emoji.as_ref().is_some_and(|emoji| {
        !capabilities.has_reactions || to.message.is_none() || emoji.len() > EMOJI_BYTES
    }) {
        return Err(ApiError::invalid(
            "emoji is one emoji, for the message that you answer, on a platform that has reactions",
        ));
    }
    let mut contents = Vec::from_iter(
        emoji
            .map(Content::Reaction)
            .into_iter()
            .chain(message.map(Content::Text)),
    );
    if let Some(File { name, data }) = file {
        let bytes = BASE64_STANDARD
            .decode(data)
            .map_err(|_| ApiError::invalid("the file is not in base64"))?;
        let most = match capabilities.files {
            Files::None => return Err(ApiError::invalid("this platform takes no files")),
            Files::Linked { .. } if channels::links::base(gateway, channel).is_none() => {
                return Err(ApiError::invalid(
                    "this platform takes files only by link, and its Channel has no webhookUrl, nor the gateway a publicUrl",
                ));
            }
            _ => channels::media_bytes(&channel.spec),
        };
        if bytes.len() > most || bytes.is_empty() {
            return Err(ApiError::invalid(format!(
                "the file is empty, or larger than the {} MiB that this channel takes",
                most >> 20
            )));
        }
        let owner = Uuid::now_v7();
        let full = || {
            forbidden(format!(
                "{MEDIA_MEBIBYTES} MiB of files are on their way already"
            ))
        };
        let id = tenant.keep_file(owner, &bytes).await?.ok_or_else(full)?;
        contents.push(Content::File {
            id,
            owner,
            name: channels::file_name(Some(&name), None),
        });
    }
    let is_own_turn =
        asker.run.provenance.origin.is_person() && asker.input.address.as_ref() == Some(to);
    let kind = if is_own_turn { "tool/" } else { UNPROMPTED_KEY };
    for content in contents {
        if !content
            .send(
                gateway,
                tenant,
                &id.namespace,
                &format!("{kind}{}", Uuid::now_v7()),
                to,
            )
            .await?
        {
            return Err(forbidden(format!(
                "{WAITING_LIMIT} messages wait to be sent on that channel already"
            )));
        }
    }
    Ok(json!({"status": "queued"}))
}

async fn as_notice(
    asker: &Asker,
    Message {
        message,
        target,
        emoji,
        file,
        ..
    }: Message,
) -> Result<Value, ApiError> {
    let Some(message) = message.filter(|_| emoji.is_none() && file.is_none()) else {
        return Err(ApiError::invalid(
            "files and reactions go only to a chat platform; send text alone, with the file's content or its path in it",
        ));
    };
    let to = match target.as_deref() {
        None => asker.listener(),
        Some("board") if asker.is_for_owner() => board_session(&asker.id.name),
        Some(key) => {
            let own = Some(asker.find(key).await?).filter(|session| session.agent == asker.id.name);
            own.ok_or_else(|| forbidden("that is another agent's session"))?
                .key
        }
    };
    asker
        .tenant
        .announce(&asker.id.name, &to, &message, None)
        .await?;
    Ok(json!({"status": "sent"}))
}
