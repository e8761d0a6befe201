//! Decides when a session starts afresh: by the clock, or on `/new` and `/reset`.

use cadre_crds::{ResetMode, SessionSettings};
use chrono::{DateTime, Days, TimeDelta, TimeZone, Utc};
use chrono_tz::Tz;

/// The daily reset passes over a session that was used this recently.
const IN_USE: TimeDelta = TimeDelta::hours(1);

#[derive(Clone, Copy, Debug)]
pub enum Conversation {
    Direct,
    Group,
    Thread,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error(
    "time zone {0} is unknown, so sessions reset by UTC; set session.timeZone to an IANA name such as Asia/Seoul"
)]
pub struct UnknownTimeZone(String);

pub fn time_zone(session: &SessionSettings) -> Result<Tz, UnknownTimeZone> {
    let name = session.time_zone.as_deref().unwrap_or("UTC");
    name.parse().map_err(|_| UnknownTimeZone(name.into()))
}

/// Returns the moment before which a session must have been last used to be stale at `now`.
pub fn stale_before(
    session: Option<&SessionSettings>,
    channel: &str,
    conversation: Conversation,
    now: DateTime<Utc>,
) -> Option<DateTime<Utc>> {
    let unset = SessionSettings::default();
    let session = session.unwrap_or(&unset);
    let by_channel = session
        .reset_by_channel
        .iter()
        .flatten()
        .find(|(name, _)| name.trim().eq_ignore_ascii_case(channel));
    let by_type = session
        .reset_by_type
        .as_ref()
        .and_then(|types| match conversation {
            Conversation::Direct => types.direct,
            Conversation::Group => types.group,
            Conversation::Thread => types.thread,
        });
    let (first, base) = match by_channel {
        Some((_, policy)) => (*policy, Default::default()),
        None => (
            by_type.unwrap_or_default(),
            session.reset.unwrap_or_default(),
        ),
    };
    let idle = |default: i32| {
        let minutes = first.idle_minutes.or(base.idle_minutes).unwrap_or(default);
        if minutes <= 0 {
            return None;
        }
        Some(now - TimeDelta::minutes(minutes.into()))
    };
    match first.mode.or(base.mode).unwrap_or_default() {
        ResetMode::Daily => {
            let hour = first.at_hour.or(base.at_hour).map_or(4, i32::unsigned_abs);
            let daily = latest_hour(hour, time_zone(session).unwrap_or(Tz::UTC), now);
            daily.map(|moment| moment.min(now - IN_USE)).max(idle(0))
        }
        ResetMode::Idle => idle(60),
        _ => None,
    }
}

fn latest_hour(hour: u32, zone: Tz, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
    let today = now.with_timezone(&zone).date_naive();
    [today, today - Days::new(1)].into_iter().find_map(|day| {
        let wall = day.and_hms_opt(hour, 0, 0)?;
        // An hour that summer time skips falls on the next one.
        let moment = [wall, wall + TimeDelta::hours(1)]
            .iter()
            .find_map(|t| zone.from_local_datetime(t).earliest())?;
        let moment = moment.to_utc();
        if moment <= now { Some(moment) } else { None }
    })
}

/// Describes a message that starts with `/new` or `/reset`.
#[derive(Debug, PartialEq)]
pub struct ResetCommand<'a> {
    /// `/new` named this model for the new session.
    pub model: Option<&'a str>,
    /// This is the new session's first message. It may be empty.
    pub text: &'a str,
}

impl<'a> ResetCommand<'a> {
    pub fn parse(message: &'a str, is_model: impl Fn(&str) -> bool) -> Option<Self> {
        let (command, text) = first_word(message);
        let (word, after) = first_word(text);
        match command.to_ascii_lowercase().as_str() {
            "/new" if is_model(word) => Some(Self {
                model: Some(word),
                text: after,
            }),
            "/new" | "/reset" => Some(Self { model: None, text }),
            _ => None,
        }
    }
}

pub(crate) fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once(char::is_whitespace)
        .map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{Conversation::*, *};
    use crate::testing::parse;

    fn stale(session: Value, conversation: Conversation, now: &str) -> Option<String> {
        let before = stale_before(
            Some(&parse(session)),
            "api",
            conversation,
            now.parse().unwrap(),
        )?;
        Some(before.format("%m-%d %H:%M").to_string())
    }

    #[test]
    fn the_default_is_the_latest_four_in_the_morning_and_spares_the_last_hour() {
        assert_eq!(
            stale(json!({}), Direct, "2026-03-01T03:59:00Z").unwrap(),
            "02-28 04:00"
        );
        assert_eq!(
            stale(json!({}), Direct, "2026-03-01T04:01:00Z").unwrap(),
            "03-01 03:01"
        );
        assert_eq!(
            stale(json!({}), Direct, "2026-03-01T05:00:00Z").unwrap(),
            "03-01 04:00"
        );
        assert_eq!(
            stale(
                json!({"timeZone": "Asia/Seoul"}),
                Direct,
                "2026-03-01T03:00:00Z"
            )
            .unwrap(),
            "02-28 19:00"
        );
    }

    #[test]
    fn an_hour_skipped_by_summer_time_still_resets() {
        let session = json!({"timeZone": "Europe/Berlin", "reset": {"atHour": 2}});
        assert_eq!(
            stale(session, Direct, "2026-03-29T09:00:00Z").unwrap(),
            "03-29 01:00"
        );
    }

    #[test]
    fn type_overrides_by_field_and_channel_replaces() {
        let now = "2026-03-01T12:00:00Z";
        let mut session = json!({"reset": {"atHour": 9, "idleMinutes": 600},
            "resetByType": {"group": {"idleMinutes": 30}, "thread": {"mode": "idle"}}});
        assert_eq!(stale(session.clone(), Direct, now).unwrap(), "03-01 09:00");
        assert_eq!(stale(session.clone(), Group, now).unwrap(), "03-01 11:30");
        assert_eq!(stale(session.clone(), Thread, now).unwrap(), "03-01 02:00");
        session["resetByChannel"] = json!({"API": {"mode": "idle"}});
        assert_eq!(stale(session.clone(), Group, now).unwrap(), "03-01 11:00");
        session["resetByChannel"] = json!({"api": {"mode": "none", "idleMinutes": 5}});
        assert_eq!(stale(session, Group, now), None);
    }

    #[test]
    fn commands_keep_their_trailing_text() {
        let parse =
            |text| ResetCommand::parse(text, |word| word == "big").map(|c| (c.model, c.text));
        assert_eq!(parse(" /NEW"), Some((None, "")));
        assert_eq!(
            parse("/new big  hello there"),
            Some((Some("big"), "hello there"))
        );
        assert_eq!(parse("/new hello"), Some((None, "hello")));
        assert_eq!(parse("/reset\nbig news"), Some((None, "big news")));
        assert_eq!(parse("/newsletter"), None);
        assert_eq!(parse("say /new"), None);
    }
}
