//! A package's recurring tasks, as Routines and Triggers.

use chrono::{DateTime, Timelike};
use serde_json::{Value, json};

use crate::{
    import::{
        report::{Report, Secret},
        setting::Setting,
    },
    manifest,
    output::cell,
    values::items,
};

/// The name of a firing's Issue adds the date and time to this.
const NAME_CHARS: usize = 49;
const WEEKDAYS: [&str; 7] = [
    "sunday",
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
];

/// Returns the cron schedule for the `schedule` that older packages have in a task's front matter,
/// if there is one that fires at just the same times.
fn cron_for(schedule: &Value) -> Option<String> {
    let rule = &schedule["recurrence"];
    let is_limited = ["until", "count", "months", "ordinalWeekdays"]
        .iter()
        .any(|field| !rule[field].is_null());
    if is_limited || rule["interval"].as_u64().unwrap_or(1) != 1 {
        return None;
    }
    // A start in UTC says nothing plain about the hour in another zone.
    let is_utc = schedule["timezone"]
        .as_str()
        .is_none_or(|zone| zone == "UTC");
    let start = schedule["startsAt"]
        .as_str()
        .filter(|start| start.ends_with('Z') == is_utc);
    let start = start.and_then(|start| DateTime::parse_from_rfc3339(start).ok());
    let hour = rule["time"]["hour"]
        .as_u64()
        .or(start.map(|start| start.hour().into()))?;
    let minute = rule["time"]["minute"]
        .as_u64()
        .or(start.map(|start| start.minute().into()))
        .unwrap_or(0);
    let weekday = |day: &Value| {
        let number = WEEKDAYS
            .iter()
            .position(|name| name.eq_ignore_ascii_case(&cell(day)))?;
        Some(number.to_string())
    };
    let weekdays = items(&rule["weekdays"])
        .map(weekday)
        .collect::<Option<Vec<_>>>()?
        .join(",");
    let month_days = Vec::from_iter(items(&rule["monthDays"]).map(cell)).join(",");
    match (
        rule["frequency"].as_str()?,
        weekdays.is_empty(),
        month_days.is_empty(),
    ) {
        ("daily", true, true) => Some(format!("{minute} {hour} * * *")),
        ("daily" | "weekly", false, true) => Some(format!("{minute} {hour} * * {weekdays}")),
        ("monthly", true, false) if !month_days.contains('-') => {
            Some(format!("{minute} {hour} {month_days} * *"))
        }
        _ => None,
    }
}

fn signature(trigger: &mut Setting) -> &'static str {
    let mode = trigger.take("signingMode").text();
    let (signature, change) = match mode.as_deref() {
        None | Some("bearer") => return "bearer",
        Some("github_hmac") => return "github",
        Some("hmac_sha256") => ("standard", "sign as Standard Webhooks do"),
        Some(_) => ("bearer", "send the secret as a bearer token"),
    };
    trigger.report().note(format_args!(
        "{} has a signingMode that Cadre lacks, so its sender must now {change}.",
        trigger.path
    ));
    signature
}

/// The Routines and Triggers of a package. One task may have several of each.
#[derive(Default)]
pub(super) struct Recurring {
    routines: Vec<Named>,
    triggers: Vec<Named>,
}

struct Named {
    /// This is the name of the task.
    name: String,
    spec: Value,
}

fn distinct(all: Vec<Named>) -> impl Iterator<Item = Named> {
    let wanted = Vec::from_iter(all.iter().map(|one| one.name.clone()));
    let names = manifest::labels(&wanted, "task", NAME_CHARS);
    all.into_iter()
        .zip(names)
        .map(|(one, name)| Named { name, ..one })
}

impl Recurring {
    /// Adds a Routine for each schedule and a Trigger for each webhook. Returns whether there was any.
    pub(super) fn add(
        &mut self,
        name: &str,
        issue: &Value,
        mut own: Setting,
        older_schedule: Setting,
    ) -> bool {
        let is_paused = own
            .take("status")
            .text()
            .is_some_and(|status| status != "active");
        let mut schedules = Vec::new();
        let mut has_webhook = false;
        for mut trigger in own.take("triggers").items() {
            trigger.take("label").ignore();
            let is_off = trigger.take("enabled").flag() == Some(false);
            let suspend = (is_paused || is_off).then_some(true);
            let kind = trigger.take("kind").text();
            if kind.as_deref() == Some("webhook") {
                let webhook = json!({"signature": signature(&mut trigger)});
                let spec = json!({"webhook": webhook, "issue": issue, "suspend": suspend});
                self.triggers.push(Named {
                    name: name.into(),
                    spec,
                });
                has_webhook = true;
            } else if let Some(schedule) = trigger.take("cronExpression").text() {
                let time_zone = trigger.take("timezone").text();
                schedules
                    .push(json!({"schedule": schedule, "timeZone": time_zone, "suspend": suspend}));
            } else {
                trigger.leave(
                    "it is neither a schedule nor a webhook; fire a Routine with `cadre routine \
                     run`, or file an Issue through the API",
                );
            }
        }
        if schedules.is_empty()
            && let Some(schedule) = cron_for(older_schedule.value())
        {
            let time_zone = older_schedule.peek("timezone");
            schedules.push(json!({"schedule": schedule, "timeZone": time_zone, "suspend": is_paused.then_some(true)}));
            older_schedule.ignore();
        }
        if schedules.is_empty() {
            return has_webhook;
        }
        let concurrency = own.take("concurrencyPolicy").choice(&[
            "coalesce_if_active",
            "skip_if_active",
            "always_enqueue",
        ]);
        let catch_up = own
            .take("catchUpPolicy")
            .choice(&["skip_missed", "enqueue_missed_with_cap"]);
        for mut spec in schedules {
            spec["issue"] = issue.clone();
            spec["concurrencyPolicy"] = concurrency.into();
            spec["catchUpPolicy"] = catch_up.into();
            self.routines.push(Named {
                name: name.into(),
                spec,
            });
        }
        true
    }

    /// Returns the manifests, and reports the secret and the address of each Trigger.
    pub(super) fn manifests(self, report: &Report) -> Vec<Value> {
        let mut manifests = Vec::new();
        for Named { name, spec } in distinct(self.routines) {
            manifests.push(manifest::of("Routine", &name, spec));
        }
        for Named { name, mut spec } in distinct(self.triggers) {
            let secret = format!("trigger-{name}");
            let wanted = if spec["webhook"]["signature"] == "standard" {
                "whsec_ and 32 random bytes in base64, which the sender gets too"
            } else {
                "the secret that the sender has, or a new one"
            };
            report.credential(&secret, "signingSecret", Secret::Elsewhere(wanted.into()));
            report.note(format_args!(
                "Point the sender of Trigger {name} at https://HOST/triggers/NAMESPACE/{name}."
            ));
            spec["webhook"]["secretRef"] = json!({"name": secret});
            manifests.push(manifest::of("Trigger", &name, spec));
        }
        manifests
    }
}

#[test]
fn an_older_schedule_becomes_cron_only_if_that_means_the_same() {
    let cron = |start: &str, rule: Value| {
        cron_for(&json!({"timezone": "Asia/Seoul", "startsAt": start, "recurrence": rule}))
    };
    let local = "2026-03-02T09:30:00+09:00";
    let weekly = json!({"frequency": "weekly", "weekdays": ["Monday", "friday"]});
    assert_eq!(cron(local, weekly.clone()).unwrap(), "30 9 * * 1,5");
    let monthly =
        json!({"frequency": "monthly", "monthDays": [1], "time": {"hour": 7, "minute": 0}});
    assert_eq!(cron(local, monthly).unwrap(), "0 7 1 * *");
    assert_eq!(cron("2026-03-02T00:30:00Z", weekly), None);
    assert_eq!(
        cron(local, json!({"frequency": "daily", "interval": 2})),
        None
    );
}
