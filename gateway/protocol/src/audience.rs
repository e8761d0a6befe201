//! An audience says how far the people behind a run are trusted.

use serde::{Deserialize, Serialize};

/// The variants are in rising order of trust. There is no default, so that nothing is trusted by
/// oversight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Audience {
    /// A stranger is whoever an open policy, a `webchat` or an `api` Channel lets in.
    Stranger,
    /// A member is an admitted person who is no owner, or a listed group.
    Member,
    /// The owners are Kubernetes callers, Issues, Routines, and the direct chats of a Channel's
    /// owners.
    Owner,
}

impl Audience {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Stranger => "stranger",
            Self::Member => "member",
            Self::Owner => "owner",
        }
    }

    /// A word that this release does not know is a stranger.
    pub fn named(word: &str) -> Self {
        match word {
            "owner" => Self::Owner,
            "member" => Self::Member,
            _ => Self::Stranger,
        }
    }
}

/// A guest is the member or stranger whom a run is for. Its tools work in a folder of theirs, apart
/// from the workspace. The work of an untrusted Trigger counts as a member.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Guest {
    pub audience: Audience,
    /// This is the name of their folder.
    pub id: String,
    /// This says whether their tools may read the manifest's `workspace.files`.
    pub reads_manifest_files: bool,
    /// This says whether their programs get the pod's environment.
    pub has_pod_env: bool,
}
