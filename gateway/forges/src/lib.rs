//! This crate speaks to the server of a Repository: to git itself, and to the API of its forge.
//!
//! A [`Remote`] is the way in. It holds the credential, and every request goes through the
//! tenant's egress.

mod api;
mod body;
mod credential;
mod diff;
mod error;
mod forge;
mod gitea;
mod github;
mod github_app;
mod gitlab;
mod labels;
mod merge;
pub mod pkt_line;
mod refs;
mod remarks;
mod remote;
mod text;
mod webhook;

pub use credential::ForgeCredential;
pub use error::ForgeError;
pub use forge::*;
pub use labels::{ForgeIssue, LabelledIssue, Labelling};
pub use remote::{GitAccess, Remote};
pub use webhook::{is_signed, is_signed_as};
