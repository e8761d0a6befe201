//! Parses durations as the resources write them.

use std::time::Duration;

/// Parses `text`, or returns `default` if there is none. The schemas admit only durations that
/// parse.
pub(crate) fn duration_or(text: Option<&str>, default: Duration) -> Duration {
    text.and_then(|text| humantime::parse_duration(text).ok())
        .unwrap_or(default)
}
