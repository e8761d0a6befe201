//! Decides when a Routine is due.

use cadre_crds::{CatchUpPolicy, RoutineSpec};
use chrono::{DateTime, TimeDelta, Utc};
use chrono_tz::Tz;
use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Seconds, Year},
};

/// A time that lies further in the past than this counts as missed.
const GRACE: TimeDelta = TimeDelta::minutes(10);
const MAX_CATCH_UP: usize = 25;
/// One agent may have made this many Routines for its owners, or for one other person or group.
pub const ROUTINES_A_PARTY: usize = 20;
/// One agent may have made this many Routines for members and strangers together.
pub const ROUTINES_FOR_GUESTS: usize = 200;

/// This is more than the minutes in a day, so that every gap of a day is compared.
const TIMES_COMPARED: usize = 1500;

/// Says why a schedule cannot be used. The variant's name is the condition's reason.
#[derive(Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
pub enum ScheduleProblem {
    #[error(
        "the schedule is not valid: {0}; write minute, hour, day, month and weekday, such as `0 9 * * 1`"
    )]
    ScheduleInvalid(String),
    #[error("the time zone {0} is unknown; use an IANA name such as Asia/Seoul")]
    UnknownTimeZone(String),
}

pub struct Schedule {
    cron: Cron,
    zone: Tz,
    catch_up: CatchUpPolicy,
}

/// Returns the name of what a Routine makes for one of its times. The name is the same on every
/// try, so the object is made once.
pub fn firing(routine: &str, time: DateTime<Utc>) -> String {
    format!("{routine}-{}", time.format("%Y%m%d-%H%M"))
}

/// Returns the name of what a Routine makes when a person fires it for the `number`th time.
pub fn manual_firing(routine: &str, number: i64) -> String {
    format!("{routine}-run-{number}")
}

impl Schedule {
    pub fn of(spec: &RoutineSpec) -> Result<Self, ScheduleProblem> {
        // As in Vixie cron, a time of day fires once on the days when clocks change.
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .fixed_time_rule(FixedTimeRule::NoWildcard);
        let cron = parser
            .build()
            .parse(&spec.schedule)
            .map_err(|error| ScheduleProblem::ScheduleInvalid(error.to_string()))?;
        let zone = spec.time_zone.as_deref().unwrap_or("UTC");
        let zone = zone
            .parse()
            .map_err(|_| ScheduleProblem::UnknownTimeZone(zone.into()))?;
        let schedule = Self {
            cron,
            zone,
            catch_up: spec.catch_up_policy.unwrap_or_default(),
        };
        let never = || ScheduleProblem::ScheduleInvalid("no day matches it".into());
        schedule.next(DateTime::UNIX_EPOCH).ok_or_else(never)?;
        Ok(schedule)
    }

    pub fn next(&self, after: DateTime<Utc>) -> Option<DateTime<Utc>> {
        Some(
            self.cron
                .find_next_occurrence(&after.with_timezone(&self.zone), false)
                .ok()?
                .to_utc(),
        )
    }

    /// Returns whether two of its next times are closer together than `interval`.
    pub fn fires_within(&self, interval: TimeDelta, now: DateTime<Utc>) -> bool {
        let Some(first) = self.next(now) else {
            return false;
        };
        let mut last = first;
        for _ in 0..TIMES_COMPARED {
            let Some(time) = self.next(last) else { break };
            if time - last < interval {
                return true;
            }
            if time - first > interval.max(TimeDelta::days(8)) {
                break;
            }
            last = time;
        }
        false
    }

    /// Returns the times to act on that are after `since` and not after `now`, oldest first.
    pub fn due(&self, since: DateTime<Utc>, now: DateTime<Utc>) -> Vec<DateTime<Utc>> {
        let (since, most) = match self.catch_up {
            CatchUpPolicy::EnqueueMissedWithCap => (since, MAX_CATCH_UP),
            _ => (since.max(now - GRACE), 1),
        };
        let before = |time: DateTime<Utc>, inclusive| {
            Some(
                self.cron
                    .find_previous_occurrence(&time.with_timezone(&self.zone), inclusive)
                    .ok()?
                    .to_utc(),
            )
        };
        let latest_first = std::iter::successors(before(now, true), |time| before(*time, false));
        let mut times: Vec<_> = latest_first
            .take_while(|time| *time > since)
            .take(most)
            .collect();
        times.reverse();
        times
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::parse;

    fn schedule(cron: &str, zone: &str, policy: &str) -> Result<Schedule, ScheduleProblem> {
        Schedule::of(&parse(
            json!({"schedule": cron, "timeZone": zone, "catchUpPolicy": policy}),
        ))
    }

    fn due(cron: &str, policy: &str, since: &str, now: &str) -> Vec<String> {
        let times = schedule(cron, "Europe/Berlin", policy)
            .unwrap()
            .due(since.parse().unwrap(), now.parse().unwrap());
        times.into_iter().map(|time| firing("r", time)).collect()
    }

    #[test]
    fn a_schedule_is_too_frequent_if_any_two_times_are_close() {
        let is_too_frequent = |schedule: &str| {
            let schedule = Schedule::of(&crate::testing::parse(
                serde_json::json!({"schedule": schedule}),
            ))
            .unwrap();
            schedule.fires_within(
                TimeDelta::minutes(15),
                "2027-01-01T00:00:00Z".parse().unwrap(),
            )
        };
        assert_eq!(
            ["* * * * *", "*/14 * * * *", "0,5 9 * * 1", "5,55 * * * *"].map(is_too_frequent),
            [true; 4]
        );
        assert_eq!(
            ["*/15 * * * *", "0 9 * * *", "0 0 29 2 *"].map(is_too_frequent),
            [false; 3]
        );
    }

    #[test]
    fn a_time_of_day_fires_once_on_the_days_when_clocks_change() {
        let all = "enqueue_missed_with_cap";
        assert_eq!(
            due(
                "30 2 * * *",
                all,
                "2027-03-27T12:00:00Z",
                "2027-03-29T12:00:00Z"
            ),
            ["r-20270328-0100", "r-20270329-0030"]
        );
        assert_eq!(
            due(
                "30 2 * * *",
                all,
                "2027-10-30T12:00:00Z",
                "2027-11-01T12:00:00Z"
            ),
            ["r-20271031-0030", "r-20271101-0130"]
        );
    }

    #[test]
    fn looking_often_finds_each_time_once() {
        let schedule = schedule("30 2 * * *", "Europe/Berlin", "skip_missed").unwrap();
        for start in ["2027-03-27T22:00:00.5Z", "2027-10-30T22:00:00.5Z"] {
            let looks: Vec<DateTime<Utc>> = (0..400)
                .map(|step| start.parse::<DateTime<Utc>>().unwrap() + TimeDelta::seconds(50 * step))
                .collect();
            assert_eq!(
                looks
                    .windows(2)
                    .flat_map(|pair| schedule.due(pair[0], pair[1]))
                    .count(),
                1,
                "{start}"
            );
        }
    }

    #[test]
    fn missed_times_are_dropped_or_made_up_to_a_cap() {
        let since = "2026-01-01T00:00:00Z";
        assert_eq!(
            due("@hourly", "skip_missed", since, "2027-01-01T12:09:00Z"),
            ["r-20270101-1200"]
        );
        assert!(due("@hourly", "skip_missed", since, "2027-01-01T12:11:00Z").is_empty());
        assert_eq!(
            due(
                "@hourly",
                "enqueue_missed_with_cap",
                since,
                "2027-01-01T12:11:00Z"
            )
            .len(),
            25
        );
    }

    #[test]
    fn each_mistake_has_its_reason() {
        let reason = |cron, zone| schedule(cron, zone, "skip_missed").err().map(<&str>::from);
        for cron in ["* * * * * *", "61 * * * *", "0 0 30 2 *", "weekly"] {
            assert_eq!(reason(cron, "UTC"), Some("ScheduleInvalid"), "{cron}");
        }
        assert_eq!(
            [
                reason("0 9 * * MON", "KST"),
                reason(" 0  9 * * mon\n", "UTC")
            ],
            [Some("UnknownTimeZone"), None]
        );
    }
}
