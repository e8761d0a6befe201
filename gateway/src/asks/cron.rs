//! The `cron` tool. A job is a Routine that prompts its agent, so people see and change it like any.

use std::sync::Arc;

use cadre_crds::{Routine, RoutineSpec};
use cadre_rules::{issues::filed_by, routines::Schedule, trust::Origin};
use chrono::{DateTime, DurationRound, NaiveDateTime, TimeDelta, Utc};
use chrono_tz::Tz;
use kube::{Api, ResourceExt, api::PostParams};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Asker, forbidden};
use crate::{
    error::ApiError,
    work::{
        jobs::{self, ADDRESS_ANNOTATION, ONCE_ANNOTATION, PROJECT_ANNOTATION, SESSION_ANNOTATION},
        routines::{Firing, prompt_for},
    },
};

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    #[serde(alias = "status")]
    List,
    Add,
    Update,
    Remove,
    Run,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Job {
    action: Action,
    job_id: Option<String>,
    text: Option<String>,
    cron: Option<String>,
    at: Option<String>,
    time_zone: Option<String>,
    enabled: Option<bool>,
}

/// A time with an offset, or else one in `zone`. Its seconds may be left out.
fn parse_time(text: &str, zone: Tz) -> Option<DateTime<Utc>> {
    let text = text.trim().replacen(' ', "T", 1);
    ["%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M"]
        .into_iter()
        .find_map(|form| {
            let exact =
                DateTime::parse_from_str(&text, &format!("{form}%#z")).map(|time| time.to_utc());
            let local = || {
                Some(
                    NaiveDateTime::parse_from_str(&text, form)
                        .ok()?
                        .and_local_timezone(zone)
                        .earliest()?
                        .to_utc(),
                )
            };
            exact.ok().or_else(local)
        })
}

/// A single time, on the next whole minute.
fn single_time(at: &str, zone: Tz, now: DateTime<Utc>) -> Result<DateTime<Utc>, ApiError> {
    let after = humantime::parse_duration(at.trim_start_matches('+'))
        .ok()
        .and_then(|wait| now.checked_add_signed(TimeDelta::from_std(wait).ok()?));
    let time = after.or_else(|| parse_time(at, zone));
    // Its schedule has no year, and is read from a moment after this.
    let time = time
        .filter(|time| *time > now && *time < now + TimeDelta::days(364))
        .map(|time| time.max(now + TimeDelta::seconds(2)));
    let time = time.and_then(|time| time.duration_round_up(TimeDelta::minutes(1)).ok());
    time.ok_or_else(|| {
        ApiError::invalid("at is a wait such as 20m, or a local time such as 2027-01-31T09:00, within the next year")
    })
}

/// Sets a schedule that comes once a year. It is in `zone`, unless clocks show that time twice there.
fn set_single_time(spec: &mut RoutineSpec, time: DateTime<Utc>, zone: Tz) {
    let is_plain = time
        .with_timezone(&zone)
        .naive_local()
        .and_local_timezone(zone)
        .single()
        .is_some();
    let zone = if is_plain { zone } else { Tz::UTC };
    spec.schedule = time
        .with_timezone(&zone)
        .format("%-M %-H %-d %-m *")
        .to_string();
    spec.time_zone = Some(zone.name().into());
}

impl Job {
    /// Each field changes alone.
    fn apply(self, asker: &Asker, routine: &mut Routine) -> Result<(), ApiError> {
        let before = (
            routine.spec.schedule.clone(),
            routine.spec.time_zone.clone(),
        );
        if let Some(zone) = self.time_zone {
            routine.spec.time_zone = Some(zone);
        }
        let zone = routine.spec.time_zone.as_deref().unwrap_or("UTC").parse();
        let zone = zone.map_err(|_| ApiError::invalid("timeZone is a name such as Asia/Seoul"))?;
        let is_new_time = self.at.is_some();
        if let Some(at) = self.at {
            set_single_time(&mut routine.spec, single_time(&at, zone, Utc::now())?, zone);
            routine
                .annotations_mut()
                .insert(ONCE_ANNOTATION.into(), "true".into());
        } else if let Some(cron) = self.cron {
            routine.spec.schedule = cron;
            routine.spec.catch_up_policy = None;
            routine.annotations_mut().remove(ONCE_ANNOTATION);
        }
        let prompt = routine.spec.prompt.get_or_insert_default();
        prompt.agent = asker.id.name.clone();
        if let Some(text) = self.text {
            prompt.text = text;
        }
        routine.spec.suspend = self
            .enabled
            .map(|enabled| !enabled)
            .or(routine.spec.suspend);
        if routine.spec.schedule.is_empty() {
            return Err(ApiError::invalid("give the job a time, with cron or at"));
        }
        if is_new_time
            || before
                != (
                    routine.spec.schedule.clone(),
                    routine.spec.time_zone.clone(),
                )
        {
            jobs::note_schedule(&asker.view, routine, &asker.run.provenance)
                .map_err(ApiError::invalid)?;
        }
        let is_next_year = |time| time >= Utc::now() + TimeDelta::days(364) + TimeDelta::minutes(1);
        if jobs::is_once(routine) && jobs::single_time(routine).is_none_or(is_next_year) {
            return Err(ApiError::invalid(
                "in that timeZone the job's time has passed; give at as well",
            ));
        }
        Ok(())
    }
}

fn describe(routine: &Routine) -> Value {
    let spec = &routine.spec;
    let is_once = jobs::is_once(routine);
    let next = if is_once {
        jobs::single_time(routine)
    } else {
        Schedule::of(spec).ok().and_then(|all| all.next(Utc::now()))
    };
    json!({
        "jobId": routine.name_any(), "text": spec.prompt.as_ref().map(|prompt| &prompt.text), "cron": spec.schedule,
        "timeZone": spec.time_zone, "once": is_once, "enabled": spec.suspend != Some(true), "next": next,
    })
}

/// A job with no time and no text yet, whose replies come to the run's own people.
fn new_job(asker: &Asker) -> Result<Routine, ApiError> {
    let mut routine = Routine::new("", RoutineSpec::default());
    routine.metadata.name = None;
    routine.metadata.generate_name = Some(format!("{}-", asker.id.name));
    routine.spec.time_zone = Some(asker.view.time_zone().name().into());
    jobs::claim(
        &asker.gateway,
        &mut routine,
        &asker.agent,
        &asker.run.provenance,
    )
    .map_err(forbidden)?;
    let annotations = routine.annotations_mut();
    annotations.insert(SESSION_ANNOTATION.into(), asker.listener());
    if let Some(project) = &asker.run.attribution.project {
        annotations.insert(PROJECT_ANNOTATION.into(), project.clone());
    }
    if let Some(address) = asker.input.address.clone() {
        annotations.insert(
            ADDRESS_ANNOTATION.into(),
            json!(address.unprompted()).to_string(),
        );
    }
    Ok(routine)
}

pub(super) async fn act(asker: &Asker, job: Job) -> Result<Value, ApiError> {
    let cluster = &asker.gateway.cluster;
    let agent = &asker.id;
    let api = Api::<Routine>::namespaced(cluster.client.clone(), &agent.namespace);
    let mut own = cluster.directory.routines.within(&agent.namespace);
    // Other people's jobs are their words.
    own.retain(|routine| {
        filed_by(&**routine) == Some(&agent.name)
            && jobs::is_job(routine)
            && jobs::party(routine) == asker.run.provenance.party
    });
    let named = own
        .iter()
        .find(|routine| routine.metadata.name == job.job_id)
        .cloned()
        .ok_or_else(|| ApiError::invalid("you have no job with that jobId"));
    let refused = |error: kube::Error| match error {
        kube::Error::Api(status) if status.code < 500 => ApiError::invalid(status.message),
        _ => ApiError::unavailable("ApiServerUnavailable", "the API server is away; try again"),
    };
    let routine = match job.action {
        Action::List => return Ok(own.iter().map(|routine| describe(routine)).collect()),
        Action::Add => {
            let mut routine = new_job(asker)?;
            job.apply(asker, &mut routine)?;
            api.create(&PostParams::default(), &routine)
                .await
                .map_err(refused)?
        }
        Action::Update => {
            let (before, mut routine) =
                named.map(|routine| (routine.clone(), Arc::unwrap_or_clone(routine)))?;
            job.apply(asker, &mut routine)?;
            let part = |routine: &Routine| json!({"metadata": {"annotations": routine.annotations()}, "spec": routine.spec});
            let patch =
                kube::api::Patch::Merge(crate::api::replacing(&part(&before), part(&routine)));
            api.patch(&routine.name_any(), &Default::default(), &patch)
                .await
                .map_err(refused)?
        }
        Action::Remove => {
            return api
                .delete(&named?.name_any(), &Default::default())
                .await
                .map(|_| json!({"removed": true}))
                .map_err(refused);
        }
        Action::Run => {
            // A job that ran itself would never stop.
            if matches!(asker.run.provenance.origin, Origin::Job(_)) {
                return Err(forbidden("a job cannot run a job"));
            }
            let firing = Firing {
                key: format!("cron/{}", uuid::Uuid::now_v7()),
                time: Utc::now(),
                allowance: Some(asker.run.provenance.allowance.clone()),
            };
            let started = prompt_for(
                &asker.gateway,
                &asker.tenant,
                &*named?,
                agent.clone(),
                firing,
            )
            .await?;
            return Ok(json!({"started": started}));
        }
    };
    // The model's next call may name it.
    let cached = || {
        cluster
            .directory
            .routines
            .get(&agent.namespace, &routine.name_any())
    };
    crate::api::wait_for_cache(|| {
        std::future::ready(
            cached()
                .is_some_and(|cached| cached.metadata.generation >= routine.metadata.generation),
        )
    })
    .await;
    Ok(describe(&routine))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_single_time_is_read_in_every_spelling_and_is_never_past() {
        let at = |text| {
            let mut spec = RoutineSpec::default();
            set_single_time(
                &mut spec,
                single_time(text, Tz::UTC, "2027-01-31T23:50:59Z".parse().unwrap()).ok()?,
                Tz::UTC,
            );
            Some(spec.schedule)
        };
        assert_eq!(
            [
                "+20m",
                "1s",
                "2027-02-01T09:00:00+09:00",
                "2027-02-01T00:00:00"
            ]
            .map(at)
            .map(Option::unwrap),
            ["11 0 1 2 *", "52 23 31 1 *", "0 0 1 2 *", "0 0 1 2 *"]
        );
        assert_eq!(
            ["2027-01-01T00:00:00Z", "2y", "soon"].map(at),
            [None, None, None]
        );
    }

    #[test]
    fn a_time_that_clocks_show_twice_is_kept_in_utc() {
        let set = |time: &str| {
            let mut spec = RoutineSpec::default();
            set_single_time(&mut spec, time.parse().unwrap(), Tz::Europe__Berlin);
            format!("{} {}", spec.schedule, spec.time_zone.unwrap())
        };
        assert_eq!(set("2027-10-31T01:30:00Z"), "30 1 31 10 * UTC");
        assert_eq!(set("2027-10-31T02:30:00Z"), "30 3 31 10 * Europe/Berlin");
    }

    #[test]
    fn a_time_with_no_offset_is_local() {
        for text in [
            "2027-01-15T09:00:00",
            "2027-01-15 09:00",
            "2027-01-15T09:00+09:00",
            "2027-01-15T00:00Z",
        ] {
            assert_eq!(
                parse_time(text, Tz::Asia__Seoul),
                "2027-01-15T00:00:00Z".parse().ok(),
                "{text}"
            );
        }
    }
}
