//! A ServiceAccount stands in for a user who has only a client certificate.
//!
//! It lasts while a command holds it. A hold is an annotation with the time at which it runs out,
//! which only the user's own rights can put off. So the account ends within minutes of those
//! rights, however the command ends.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};

/// The value of this annotation is the user.
pub const USER_ANNOTATION: &str = "cadre.dev/stands-in-for";
/// A hold's annotation is this prefix followed by a command's id.
pub const HOLD_PREFIX: &str = "cadre.dev/held-by-";
pub const HOLD_TIME: TimeDelta = TimeDelta::minutes(3);

/// Returns whether these are the annotations of a stand-in that no command holds.
pub fn is_abandoned(annotations: &BTreeMap<String, String>, now: DateTime<Utc>) -> bool {
    let mut holds = annotations
        .iter()
        .filter(|(name, _)| name.starts_with(HOLD_PREFIX));
    annotations.contains_key(USER_ANNOTATION)
        && !holds.any(|(_, end)| end.parse().is_ok_and(|end: DateTime<Utc>| end > now))
}
