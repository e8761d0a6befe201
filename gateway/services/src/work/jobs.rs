//! Jobs are Routines that agents make. Annotations say for whom, and keep one from being a way
//! round a limit.

use cadre_core::{
    Core,
    error::{ServiceError, ServiceResult},
};
use cadre_crds::{Agent, FILED_BY_LABEL, Routine};
use cadre_protocol::Address;
use cadre_rules::{
    CompanyView,
    allowance::{ALLOWANCE_ANNOTATION, Allowance},
    issues::filed_by,
    routines::{ROUTINES_A_PARTY, ROUTINES_FOR_GUESTS, Schedule},
    trust::Party,
};
use cadre_store::{Provenance, Tenant};
use chrono::{DateTime, Utc};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

use crate::chats::recipient;

// A job of the `cron` tool has these annotations. They name the session and the chat that hear its
// replies and the project that pays, and say whether it is deleted after its first time.
pub const SESSION_ANNOTATION: &str = "cadre.dev/session";
pub const ADDRESS_ANNOTATION: &str = "cadre.dev/address";
pub const PROJECT_ANNOTATION: &str = "cadre.dev/project";
pub const ONCE_ANNOTATION: &str = "cadre.dev/once";
/// A job that is made under an Issue's Budget is charged to that Issue.
pub const ISSUE_ANNOTATION: &str = "cadre.dev/issue";
/// This says whom the Routine's runs work for. Without it, they work for the owners.
const AUDIENCE_ANNOTATION: &str = "cadre.dev/audience";
/// This says when an agent last set the Routine's schedule.
const SET_AT_ANNOTATION: &str = "cadre.dev/set-at";

pub fn is_job(routine: &Routine) -> bool {
    routine.annotations().contains_key(SESSION_ANNOTATION)
}

pub fn is_once(routine: &Routine) -> bool {
    routine.annotations().contains_key(ONCE_ANNOTATION) && filed_by(routine).is_some()
}

pub fn party(routine: &Routine) -> Party {
    routine
        .annotations()
        .get(AUDIENCE_ANNOTATION)
        .map_or_else(Party::owner, |text| Party::parse(text))
}

/// Gives a job of the first format, which does not say whom it is for, to the person in whose chat
/// it was made. Returns the annotations that it lacks.
pub async fn missing_audience(
    tenant: &Tenant,
    view: &CompanyView,
    routine: &Routine,
) -> ServiceResult<Option<Value>> {
    if routine.annotations().contains_key(AUDIENCE_ANNOTATION) {
        return Ok(None);
    }
    let Some(chat) = address(routine) else {
        return Ok(None);
    };
    // With its Channel gone, nobody hears it. That may be so only until the rest of a restore is
    // applied.
    let Ok(channel) = view.channel(&chat.channel, None) else {
        return Ok(None);
    };
    let writer = tenant.last_writer(&chat.channel, &chat.lane()).await?;
    let person = writer
        .as_deref()
        .and_then(|sender| sender.splitn(3, ':').nth(2));
    let target = person.map_or_else(|| chat.chat.clone(), |id| format!("user:{id}"));
    let party = recipient(tenant, view, channel, &target).await?.party;
    Ok(Some(json!({AUDIENCE_ANNOTATION: party.to_string()})))
}

pub fn address(routine: &Routine) -> Option<Address> {
    serde_json::from_str(routine.annotations().get(ADDRESS_ANNOTATION)?).ok()
}

fn set_at(routine: &Routine) -> Option<DateTime<Utc>> {
    let noted = routine
        .annotations()
        .get(SET_AT_ANNOTATION)
        .and_then(|text| text.parse().ok());
    noted.or_else(|| DateTime::from_timestamp_secs(routine.creation_timestamp()?.0.as_second()))
}

/// Returns the time of a job that fires once. Its schedule has no year, so this is its first time
/// after it was set.
pub fn single_time(routine: &Routine) -> Option<DateTime<Utc>> {
    Schedule::of(&routine.spec).ok()?.next(set_at(routine)?)
}

/// Returns the allowance of the run that set the schedule, if this firing comes so soon after that
/// it follows from that run. Otherwise a chain of new jobs would have a fresh allowance every
/// minute.
pub(crate) fn inherited_allowance(
    view: &CompanyView,
    routine: &Routine,
    time: DateTime<Utc>,
) -> Option<Allowance> {
    let allowance = Allowance::parse(routine.annotations().get(ALLOWANCE_ANNOTATION)?)?;
    (time - set_at(routine)? < view.min_job_interval()).then_some(allowance)
}

/// Kubernetes deletes the Routine when this is gone.
pub fn owner_reference(agent: &Agent) -> Option<OwnerReference> {
    agent.owner_ref(&())
}

/// Marks a new Routine as one that a run of `agent` made, unless its people have too many.
pub fn claim(
    core: &Core,
    routine: &mut Routine,
    agent: &Agent,
    run: &Provenance,
) -> Result<(), String> {
    let name = agent.name_any();
    let all = core
        .cluster
        .directory
        .routines
        .within(&agent.namespace().unwrap_or_default());
    let parties = Vec::from_iter(
        all.iter()
            .filter(|other| filed_by(&***other) == Some(&name))
            .map(|other| party(other)),
    );
    if parties.iter().filter(|party| **party == run.party).count() >= ROUTINES_A_PARTY {
        return Err(format!(
            "you have {ROUTINES_A_PARTY} jobs and routines; remove one first"
        ));
    }
    if !run.party.is_owner()
        && parties.iter().filter(|party| !party.is_owner()).count() >= ROUTINES_FOR_GUESTS
    {
        return Err(format!(
            "you have {ROUTINES_FOR_GUESTS} jobs for members and strangers, which is the most"
        ));
    }
    routine.labels_mut().insert(FILED_BY_LABEL.into(), name);
    routine
        .annotations_mut()
        .insert(AUDIENCE_ANNOTATION.into(), run.party.to_string());
    routine
        .owner_references_mut()
        .extend(owner_reference(agent));
    Ok(())
}

/// Checks a schedule that a run has just set, and notes that it did.
pub fn note_schedule(
    view: &CompanyView,
    routine: &mut Routine,
    run: &Provenance,
) -> Result<(), String> {
    let schedule = Schedule::of(&routine.spec).map_err(|problem| problem.to_string())?;
    let now = Utc::now();
    let interval = view.min_job_interval();
    if !is_once(routine) && schedule.fires_within(interval, now) {
        let minutes = interval.num_minutes();
        return Err(format!(
            "a job may fire at most every {minutes} minutes, unless the Company's \
             minJobInterval allows more; choose a rarer schedule"
        ));
    }
    routine
        .annotations_mut()
        .insert(SET_AT_ANNOTATION.into(), now.to_rfc3339());
    routine
        .annotations_mut()
        .insert(ALLOWANCE_ANNOTATION.into(), run.allowance.as_str().into());
    Ok(())
}

/// Deletes the jobs that were made in a chat, whose person is no longer admitted.
pub(crate) async fn remove_those_of(
    core: &Core,
    namespace: &str,
    chat: &Address,
) -> ServiceResult<()> {
    let api = Api::<Routine>::namespaced(core.cluster.client.clone(), namespace);
    for routine in core.cluster.directory.routines.within(namespace) {
        let is_theirs =
            address(&routine).is_some_and(|to| to.channel == chat.channel && to.chat == chat.chat);
        if !is_theirs || filed_by(&*routine).is_none() {
            continue;
        }
        match api.delete(&routine.name_any(), &Default::default()).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => (),
            Err(_) => {
                let message = "they are no longer paired, but their jobs are left; delete those \
                     with `kubectl delete routine`";
                return Err(ServiceError::unavailable("ApiServerUnavailable", message));
            }
            Ok(_) => (),
        }
    }
    Ok(())
}
