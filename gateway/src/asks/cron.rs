//! The `cron` tool. A job is a Routine that prompts its agent, so people see and change it like any.

use std::sync::Arc;

use cadre_crds::{FILED_BY_LABEL, Routine, RoutineSpec};
use cadre_rules::{
    issues::filed_by,
    routines::{ROUTINES_AN_AGENT, Schedule},
};
use chrono::{DateTime, DurationRound, NaiveDateTime, TimeDelta, Utc};
use chrono_tz::Tz;
use kube::{Api, ResourceExt, api::PostParams};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Asker, forbidden};
use crate::{
    error::ApiError,
    work::routines::{ADDRESS_ANNOTATION, ONCE_ANNOTATION, PROJECT_ANNOTATION, SESSION_ANNOTATION, prompt_for},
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
    ["%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M"].into_iter().find_map(|form| {
        let exact = DateTime::parse_from_str(&text, &format!("{form}%#z")).map(|time| time.to_utc());
        let local =
            || Some(NaiveDateTime::parse_from_str(&text, form).ok()?.and_local_timezone(zone).earliest()?.to_utc());
        exact.ok().or_else(local)
    })
}

/// A single time as a schedule in UTC, on the next whole minute. Within a year, it has one first time.
fn once(at: &str, zone: Tz, now: DateTime<Utc>) -> Result<String, ApiError> {
    let after = humantime::parse_duration(at.trim_start_matches('+'))
        .ok()
        .and_then(|wait| now.checked_add_signed(TimeDelta::from_std(wait).ok()?));
    let time = after.or_else(|| parse_time(at, zone));
    // The Routine must be seen before its time has passed.
    let time = time
        .filter(|time| *time > now && *time < now + TimeDelta::days(364))
        .map(|time| time.max(now + TimeDelta::seconds(10)));
    let time = time.and_then(|time| time.duration_round_up(TimeDelta::minutes(1)).ok());
    let wrong = || {
        ApiError::invalid("at is a wait such as 20m, or a local time such as 2027-01-31T09:00, within the next year")
    };
    Ok(time.ok_or_else(wrong)?.format("%-M %-H %-d %-m *").to_string())
}

impl Job {
    fn apply(self, asker: &Asker, routine: &mut Routine) -> Result<(), ApiError> {
        let is_once = self.at.is_some();
        let unknown = |_| ApiError::invalid("timeZone is a name such as Asia/Seoul");
        let local = self.time_zone.as_deref().map_or(Ok(asker.view.time_zone()), str::parse).map_err(unknown)?;
        if let Some(schedule) = self.at.map(|at| once(&at, local, Utc::now())).transpose()?.or(self.cron) {
            let zone = self.time_zone.or_else(|| asker.view.session()?.time_zone.clone());
            (routine.spec.schedule, routine.spec.time_zone) = (schedule, zone.filter(|_| !is_once));
            routine.spec.catch_up_policy = is_once.then_some(cadre_crds::CatchUpPolicy::EnqueueMissedWithCap);
            routine.annotations_mut().remove(ONCE_ANNOTATION);
            routine.annotations_mut().extend(is_once.then(|| (ONCE_ANNOTATION.into(), "true".into())));
        }
        let prompt = routine.spec.prompt.get_or_insert_default();
        (prompt.agent, prompt.text) = (asker.id.name.clone(), self.text.unwrap_or(prompt.text.clone()));
        routine.spec.suspend = self.enabled.map(|enabled| !enabled).or(routine.spec.suspend);
        Schedule::of(&routine.spec).map(drop).map_err(ApiError::invalid)
    }
}

fn describe(routine: &Routine) -> Value {
    let spec = &routine.spec;
    json!({
        "jobId": routine.name_any(), "text": spec.prompt.as_ref().map(|prompt| &prompt.text), "cron": spec.schedule, "timeZone": spec.time_zone,
        "once": routine.annotations().contains_key(ONCE_ANNOTATION), "enabled": spec.suspend != Some(true),
        "next": Schedule::of(spec).ok().and_then(|schedule| schedule.next(Utc::now())),
    })
}

pub(super) async fn act(asker: &Asker, job: Job) -> Result<Value, ApiError> {
    let (cluster, agent) = (&asker.gateway.cluster, &asker.id);
    let api = Api::<Routine>::namespaced(cluster.client.clone(), &agent.namespace);
    let mut own = cluster.directory.routines.within(&agent.namespace);
    own.retain(|routine| filed_by(&**routine) == Some(&agent.name));
    let jobs = || own.iter().filter(|routine| routine.annotations().contains_key(SESSION_ANNOTATION));
    let named = jobs()
        .find(|routine| routine.metadata.name == job.job_id)
        .cloned()
        .ok_or_else(|| ApiError::invalid("you have no job with that jobId"));
    let refused = |error: kube::Error| match error {
        kube::Error::Api(status) if status.code < 500 => ApiError::invalid(status.message),
        _ => ApiError::unavailable("ApiServerUnavailable", "the API server is away; try again"),
    };
    let routine = match job.action {
        Action::List => return Ok(jobs().map(|routine| describe(routine)).collect()),
        Action::Add if own.len() >= ROUTINES_AN_AGENT => {
            return Err(forbidden(format!("you have {ROUTINES_AN_AGENT} jobs; remove one first")));
        }
        Action::Add => {
            let mut routine = Routine::new("", RoutineSpec::default());
            (routine.metadata.name, routine.metadata.generate_name) = (None, Some(format!("{}-", agent.name)));
            routine.labels_mut().insert(FILED_BY_LABEL.into(), agent.name.clone());
            routine.annotations_mut().insert(SESSION_ANNOTATION.into(), asker.listener());
            routine
                .annotations_mut()
                .extend(asker.run.booking.project.clone().map(|project| (PROJECT_ANNOTATION.into(), project)));
            let address = asker.input.address.clone().map(|address| json!(address.unprompted()).to_string());
            routine.annotations_mut().extend(address.map(|address| (ADDRESS_ANNOTATION.into(), address)));
            job.apply(asker, &mut routine)?;
            api.create(&PostParams::default(), &routine).await.map_err(refused)?
        }
        Action::Update => {
            let (before, mut routine) = named.map(|routine| (routine.clone(), Arc::unwrap_or_clone(routine)))?;
            job.apply(asker, &mut routine)?;
            let part =
                |routine: &Routine| json!({"metadata": {"annotations": routine.annotations()}, "spec": routine.spec});
            let patch = kube::api::Patch::Merge(crate::api::replacing(&part(&before), part(&routine)));
            api.patch(&routine.name_any(), &Default::default(), &patch).await.map_err(refused)?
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
            if asker.session_key.starts_with(&format!("agent:{}:cron:", agent.name)) {
                return Err(forbidden("a job cannot run a job"));
            }
            let (routine, key) = (named?, format!("cron/{}", uuid::Uuid::now_v7()));
            return Ok(
                json!({"started": prompt_for(&asker.gateway, &asker.tenant, &routine, agent.clone(), &key).await?}),
            );
        }
    };
    // The model's next call may name it.
    let cached = || cluster.directory.routines.get(&agent.namespace, &routine.name_any());
    crate::api::soon(|| {
        std::future::ready(cached().is_some_and(|cached| cached.metadata.generation >= routine.metadata.generation))
    })
    .await;
    Ok(describe(&routine))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_single_time_is_read_in_every_spelling_and_is_never_past() {
        let at = |text| once(text, Tz::UTC, "2027-01-31T23:50:55Z".parse().unwrap()).ok();
        assert_eq!(
            ["+20m", "1s", "2027-02-01T09:00:00+09:00", "2027-02-01T00:00:00"].map(at).map(Option::unwrap),
            ["11 0 1 2 *", "52 23 31 1 *", "0 0 1 2 *", "0 0 1 2 *"]
        );
        assert_eq!(["2027-01-01T00:00:00Z", "2y", "soon"].map(at), [None, None, None]);
    }

    #[test]
    fn a_time_with_no_offset_is_local() {
        for text in ["2027-01-15T09:00:00", "2027-01-15 09:00", "2027-01-15T09:00+09:00", "2027-01-15T00:00Z"] {
            assert_eq!(parse_time(text, Tz::Asia__Seoul), "2027-01-15T00:00:00Z".parse().ok(), "{text}");
        }
    }
}
