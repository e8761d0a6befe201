//! Tells a model the time.

use cadre_protocol::Run;
use chrono::{TimeDelta, Utc};

/// Returns a time such as `Friday 2027-01-15 09:00, Asia/Seoul`.
pub(crate) fn local_time(run: &Run) -> String {
    let local = Utc::now().naive_utc() + TimeDelta::seconds(run.setup.utc_offset_seconds.into());
    let zone = if run.setup.time_zone.is_empty() {
        "UTC"
    } else {
        &run.setup.time_zone
    };
    format!("{}, {zone}", local.format("%A %F %H:%M"))
}

/// This note follows a message. A time before a message looks like a log, which small models then
/// go on writing.
pub(crate) fn time_note(time: &str) -> String {
    format!("\n\n(It is now {time}.)")
}
