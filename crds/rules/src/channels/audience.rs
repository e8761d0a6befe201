//! Decides which audience an admitted message of a Channel has. Nothing else decides that.

use cadre_crds::{ChannelSpec, ChannelType};

use super::{
    Sender,
    admission::{entries, group_senders},
    ids::normal_id,
};
use crate::{routing::RouteInput, trust::Audience};

/// Says whether and how a sender is paired with an account.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Paired {
    No,
    Later,
    /// Nobody was paired with the account before them.
    First,
    /// They were paired with `cadre pairing approve --owner`.
    AsOwner,
}

fn allow_from(spec: &ChannelSpec) -> &[String] {
    spec.allow_from.as_deref().unwrap_or_default()
}

/// Returns whether an entry of a list stands for particular people. On IRC anyone may take a nick,
/// so only a host does.
fn names_someone(platform: ChannelType, entry: &str) -> bool {
    let entry = normal_id(platform, entry);
    match platform {
        ChannelType::Irc => entry
            .split_once('@')
            .is_some_and(|(_, host)| host.contains(|c: char| c.is_ascii_alphanumeric())),
        _ => entry != "*",
    }
}

/// Returns the entries that make an owner.
fn owners(spec: &ChannelSpec) -> &[String] {
    match (&spec.owners, allow_from(spec)) {
        (Some(owners), _) => owners,
        // A mask may stand for several people.
        (None, only @ [_]) if spec.type_ != ChannelType::Irc => only,
        (None, _) => &[],
    }
}

/// Returns whether the first person who is paired becomes the owner.
pub fn first_paired_owns(spec: &ChannelSpec) -> bool {
    spec.owners.is_none() && allow_from(spec).is_empty() && spec.type_ != ChannelType::Irc
}

/// Returns whether `allowFrom` names several people, and nothing says which of them is the owner.
pub fn lacks_owner(spec: &ChannelSpec) -> bool {
    let named = allow_from(spec)
        .iter()
        .filter(|entry| names_someone(spec.type_, entry));
    spec.owners.is_none() && named.count() > 1
}

/// Returns whether a list can name a person by something other than their id.
pub fn has_aliases(spec: &ChannelSpec) -> bool {
    matches!(
        spec.type_,
        ChannelType::Googlechat | ChannelType::Irc | ChannelType::Msteams | ChannelType::Signal
    )
}

/// Returns the audience of a person who is known to be listed, though not by which entry.
pub fn audience_of_listed(spec: &ChannelSpec) -> Audience {
    let lists_only_owners = !owners(spec).is_empty()
        && allow_from(spec)
            .iter()
            .all(|entry| owners(spec).contains(entry));
    if lists_only_owners {
        Audience::Owner
    } else {
        Audience::Member
    }
}

/// Returns the audience of a person who is admitted by pairing alone.
pub fn audience_of_paired(spec: &ChannelSpec, paired: Paired) -> Audience {
    match paired {
        Paired::AsOwner => Audience::Owner,
        Paired::First if first_paired_owns(spec) => Audience::Owner,
        Paired::First | Paired::Later => Audience::Member,
        Paired::No => Audience::Stranger,
    }
}

pub fn audience(
    spec: &ChannelSpec,
    message: &RouteInput,
    sender: &Sender,
    paired: Paired,
) -> Audience {
    let platform = spec.type_;
    if !platform.is_platform() {
        return Audience::Stranger;
    }
    if !message.is_direct() {
        return if is_closed_group(spec, message) {
            Audience::Member
        } else {
            Audience::Stranger
        };
    }
    let is_named_in = |list: &[String]| {
        list.iter()
            .any(|entry| names_someone(platform, entry) && sender.fits(platform, entry))
    };
    let by_lists = if is_named_in(owners(spec)) {
        Audience::Owner
    } else if is_named_in(allow_from(spec)) {
        Audience::Member
    } else {
        Audience::Stranger
    };
    by_lists.max(audience_of_paired(spec, paired))
}

/// Returns whether the Channel names the group, its server, or everyone who is heard in it. All who
/// write in a group share its session, so who wrote this message plays no part.
fn is_closed_group(spec: &ChannelSpec, message: &RouteInput) -> bool {
    let is_named = |id: &Option<String>| {
        id.as_deref()
            .is_some_and(|id| normal_id(spec.type_, id) != "*")
    };
    let is_listed = entries(spec, message)
        .iter()
        .any(|group| is_named(&group.id) || is_named(&group.guild_id));
    let names_all =
        |members: &Vec<String>| members.iter().all(|entry| names_someone(spec.type_, entry));
    is_listed || group_senders(spec).is_some_and(names_all)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{Audience::*, *};
    use crate::{routing::PeerKind, testing::parse};

    fn judge(mut spec: Value, kind: PeerKind, paired: Paired) -> Audience {
        if spec["type"].is_null() {
            spec["type"] = json!("telegram");
        }
        let mask = (spec["type"] == "irc").then(|| "1!sam@home.example".into());
        let peer = if kind == PeerKind::Direct { "1" } else { "-5" };
        audience(
            &parse(spec),
            &RouteInput::with(kind, peer),
            &Sender {
                id: "1".into(),
                mask,
                ..Sender::default()
            },
            paired,
        )
    }

    #[test]
    fn a_direct_chat_is_an_owners_only_where_the_channel_says_so() {
        for (spec, paired, expected) in [
            (json!({"allowFrom": ["tg:1"]}), Paired::No, Owner),
            (json!({"allowFrom": ["1", "2"]}), Paired::No, Member),
            (
                json!({"allowFrom": ["1", "2"], "owners": ["1"]}),
                Paired::No,
                Owner,
            ),
            (
                json!({"allowFrom": ["1"], "owners": []}),
                Paired::No,
                Member,
            ),
            (json!({"allowFrom": ["*"]}), Paired::No, Stranger),
            (json!({"allowFrom": ["*", "1"]}), Paired::No, Member),
            (
                json!({"owners": ["tg:*"], "dmPolicy": "open"}),
                Paired::No,
                Stranger,
            ),
            (json!({"dmPolicy": "open"}), Paired::No, Stranger),
            (
                json!({"dmPolicy": "open", "owners": ["1"]}),
                Paired::No,
                Owner,
            ),
            (json!({}), Paired::First, Owner),
            (json!({}), Paired::Later, Member),
            (json!({"allowFrom": ["2"]}), Paired::First, Member),
            (json!({"owners": ["2"]}), Paired::First, Member),
            (json!({"owners": ["2"]}), Paired::AsOwner, Owner),
            (json!({"type": "api"}), Paired::AsOwner, Stranger),
            (
                json!({"type": "irc", "owners": ["1"]}),
                Paired::No,
                Stranger,
            ),
            (
                json!({"type": "irc", "allowFrom": ["1!*@*"]}),
                Paired::No,
                Stranger,
            ),
            (
                json!({"type": "irc", "allowFrom": ["*!*@home.example"]}),
                Paired::No,
                Member,
            ),
            (
                json!({"type": "irc", "owners": ["1!sam@home.example"]}),
                Paired::No,
                Owner,
            ),
        ] {
            assert_eq!(
                judge(spec.clone(), PeerKind::Direct, paired),
                expected,
                "{spec} {paired:?}"
            );
        }
    }

    #[test]
    fn a_group_is_a_members_if_it_is_listed_and_never_an_owners() {
        for (spec, expected) in [
            (json!({"owners": ["1"], "groups": [{"id": "-5"}]}), Member),
            (json!({"groups": [{"id": "*"}]}), Stranger),
            (json!({"groups": [{"id": "*"}], "allowFrom": ["1"]}), Member),
            (json!({"groupPolicy": "open", "allowFrom": ["1"]}), Stranger),
            (
                json!({"groupPolicy": "open", "groupAllowFrom": ["1", "*"]}),
                Stranger,
            ),
        ] {
            assert_eq!(
                judge(spec.clone(), PeerKind::Group, Paired::AsOwner),
                expected,
                "{spec}"
            );
        }
    }
}
