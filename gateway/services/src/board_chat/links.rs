//! A signed-in person takes a code, with which they link a chat account to themselves.

use std::time::Duration;

use cadre_core::{
    Core,
    auth::Person,
    error::{ErrorKind, ServiceError, ServiceResult},
    principal::Principal,
};
use cadre_crds::Channel;
use cadre_rules::board_commands::{LINK_CODE_LENGTH, code_of};
use cadre_store::ChatLink;
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{caller::Caller, permissions};

const CODE_TERM: Duration = Duration::from_secs(10 * 60);
/// The person's groups are those of the day on which they linked, so a link must not last long.
pub const LINK_TERM: Duration = Duration::from_secs(30 * 24 * 3600);

pub(super) fn digest(code: &str) -> [u8; 32] {
    Sha256::digest(code).into()
}

/// Returns what a link through this Channel has as its `account`.
pub fn account_of(core: &Core, channel: &Channel) -> String {
    let (account, _) = core.open_account(channel);
    account.digest(&channel.uid().unwrap_or_default())
}

/// Returns the person, if the gateway may act as groups of theirs that have a role in this company.
pub async fn linkable(caller: &Caller) -> ServiceResult<Person> {
    let Principal::User(user) = &caller.principal else {
        return Err(ServiceError::forbidden(
            "only a person links a chat account",
        ));
    };
    let acting = caller.core.act_as(&user.person())?;
    let person = acting.person();
    let permission = permissions::OVERSEE_COMPANY;
    match Caller::for_user(caller.core.clone(), acting, &caller.namespace, permission).await {
        Err(error) if error.kind == ErrorKind::Forbidden => Err(ServiceError::forbidden(format!(
            "a linked account has only the rights of your groups ({}), and they have no role in \
             this company; bind cadre-board to one of them",
            person.groups.join(", ")
        ))),
        checked => checked.map(|_| person),
    }
}

/// Returns the code in groups of four. It replaces the person's earlier one.
pub async fn new_code(caller: &Caller) -> ServiceResult<String> {
    caller.check(permissions::OVERSEE_COMPANY).await?;
    let person = json!(linkable(caller).await?).to_string();
    let code = code_of(&rand::random::<[u8; LINK_CODE_LENGTH]>());
    let stored = digest(&code);
    caller
        .tenant
        .put_link_code(&caller.name, &stored, &person, CODE_TERM)
        .await?;
    Ok(format!("{}-{}-{}", &code[..4], &code[4..8], &code[8..]))
}

/// Someone who may edit Channels sees and ends everyone's links, and anyone else only their own.
async fn only_user(caller: &Caller) -> ServiceResult<Option<&str>> {
    caller.check(permissions::OVERSEE_COMPANY).await?;
    let sees_all = caller.check(permissions::EDIT_CHANNELS).await.is_ok();
    Ok(Some(caller.name.as_str()).filter(|_| !sees_all))
}

pub async fn list(caller: &Caller) -> ServiceResult<Vec<ChatLink>> {
    let mut links = caller.tenant.chat_links(only_user(caller).await?).await?;
    links.retain(|link| {
        let channel = caller.find::<Channel>(&link.channel);
        channel.is_some_and(|channel| account_of(&caller.core, &channel) == link.account)
    });
    Ok(links)
}

#[derive(Deserialize)]
pub struct LinkName {
    channel: String,
    sender: String,
}

pub async fn end(caller: &Caller, LinkName { channel, sender }: LinkName) -> ServiceResult<()> {
    let user = only_user(caller).await?;
    let is_sound = [&channel, &sender].iter().all(|id| crate::chats::is_id(id));
    if !is_sound || !caller.tenant.unlink_chat(&channel, &sender, user).await? {
        return Err(ServiceError::missing("link"));
    }
    caller
        .log("channel", &channel, "unlinked", json!({"sender": sender}))
        .await?;
    Ok(())
}
