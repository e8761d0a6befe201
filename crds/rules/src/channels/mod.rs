//! Chat channels: who is heard, what is meant for an agent, and where an agent may send.

mod admission;
mod audience;
mod ids;
mod mentions;
mod reach;
mod warnings;

pub use admission::{Admission, Refusal, Sender, admit, admits_room};
pub use audience::{
    Paired, audience, audience_of_listed, audience_of_paired, first_paired_owns, has_aliases,
    lacks_owner,
};
pub use ids::{Target, group_id};
pub use reach::Unreachable;

/// Why a room is listed as unreadable, if it is for this.
pub const ENCRYPTED: &str =
    "it is encrypted, and Cadre reads only plain rooms; make one without encryption";

#[cfg(test)]
mod tests;
