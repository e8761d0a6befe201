//! This is the Agent reconciler.

mod conditions;
mod features;
mod pod;
mod workload;

use std::time::Duration;

use cadre_crds::{Agent, AgentPhase, AgentRuntime, Status};
use cadre_rules::{CompanyView, Unavailable, secrets::Withheld};
use cadre_watch::Cache;
use kube::ResourceExt;
use serde_json::{Value, json};

use self::workload::Workload;
use crate::{
    children::{ChildError, ensure},
    context::Context,
    pods::{self, PodFault},
    reconcile::Reconciled,
    status::{HasStatus, Report},
    triggers::ObjectKey,
};

/// Returns the workload, and the Secret that keeps it from running, if any. A withheld Secret never
/// gets into the pod's template.
fn plan<'a>(
    agent: &'a Agent,
    view: &CompanyView,
    context: &'a Context,
) -> (Workload<'a>, Option<Withheld>) {
    let mut settings = view.settings(agent);
    let namespace = agent.namespace().unwrap_or_default();
    let mut secrets = settings
        .pod
        .env
        .iter()
        .flatten()
        .filter_map(|variable| variable.value_from.as_ref()?.secret_key_ref.as_ref());
    let withheld = secrets.find_map(|secret| {
        context
            .secrets
            .check_visible(&namespace, &secret.name)
            .err()
    });
    if withheld.is_some() {
        settings.pod.env = None;
    }
    (
        Workload {
            agent,
            settings,
            options: &context.options,
        },
        withheld,
    )
}

impl HasStatus for Agent {
    fn common(&self) -> Option<&Status> {
        Some(&self.status.as_ref()?.common)
    }

    fn field(&self, name: &str) -> Option<Value> {
        let status = self.status.as_ref()?;
        let value = match name {
            "phase" => json!(status.phase),
            "model" => json!(status.model),
            "firstSeenVersion" => json!(status.first_seen_version),
            "chainOfCommand" if !status.chain_of_command.is_empty() => {
                json!(status.chain_of_command)
            }
            _ => Value::Null,
        };
        if value.is_null() { None } else { Some(value) }
    }
}

impl Reconciled for Agent {
    fn cache(context: &Context) -> &Cache<Self> {
        &context.directory.agents
    }

    fn report(&self, view: &CompanyView, context: &Context) -> Report {
        let report = conditions::report(self, view, |namespace, key| {
            context.secrets.check(namespace, &key.name, &key.key)
        });
        if view.available(&self.name_any()).is_err()
            || view.published_stop(&self.name_any()).is_some()
        {
            return report;
        }
        let (workload, withheld) = plan(self, view, context);
        // A pod of an earlier spec is ignored, because the new spec may have fixed its fault.
        let pod = context
            .workloads
            .pod(self)
            .filter(|pod| pods::is_from(pod, &workload.template()));
        let connected = runtime(self).is_some_and(|runtime| runtime.connected);
        if let Some(withheld) = withheld {
            invalid(report, (&withheld).into(), withheld)
        } else if let Some(fault) = pod.as_ref().and_then(|pod| PodFault::of(pod, connected)) {
            invalid(report, (&fault).into(), fault)
        } else if let Some(why) = pod.as_deref().and_then(pods::unschedulable) {
            report.condition("Scheduled", false, "Unschedulable", why)
        } else {
            report
        }
    }

    async fn apply(
        &self,
        view: &CompanyView,
        context: &Context,
    ) -> Result<Option<Duration>, ChildError> {
        let caches = &context.workloads;
        let namespace = self.namespace().unwrap_or_default();
        let (workload, withheld) = plan(self, view, context);
        let claim = caches.claims.get(&namespace, &workload.name());
        if claim.is_none()
            && matches!(
                view.available(&self.name_any()),
                Err(Unavailable::TooManyAgents(..))
            )
        {
            return Ok(None);
        }
        // The pod comes last, so that it never runs without its NetworkPolicy.
        let (account, policy, claimed) = tokio::join!(
            ensure(context, &caches.accounts, workload.account()),
            ensure(context, &caches.policies, workload.network_policy()),
            ensure(context, &caches.claims, workload.claim(claim.as_deref())),
        );
        let (claimed, resized) = match claimed {
            Err(ChildError::WorkloadRefused { message, .. }) if claim.is_some() => {
                (Ok(()), Err(ChildError::ResizeRefused(message)))
            }
            other => (other, Ok(())),
        };
        let prepared = account.and(policy).and(claimed);
        let awake = withheld.is_none() && conditions::should_run(self, view, &workload.settings);
        let set = caches.sets.get(&namespace, &workload.name());
        let pod = caches.pod(self);
        let absent_for = caches
            .absences
            .record(ObjectKey::of(self), awake && pod.is_none());
        // An agent that should stop is stopped, whatever else is wrong.
        if prepared.is_ok() || (!awake && set.is_some()) {
            ensure(
                context,
                &caches.sets,
                workload.stateful_set(awake, absent_for.and_then(pod::retry_count)),
            )
            .await?;
        }
        prepared?;

        match (set, pod) {
            (Some(set), Some(pod))
                if awake
                    && let template = workload.template()
                    && !pods::is_from(&pod, &template)
                    && pod.metadata.deletion_timestamp.is_none()
                    && set.creates_pods_from(&template) =>
            {
                pod::replace(context, &pod).await?;
            }
            (Some(set), None) if absent_for >= Some(pod::CREATION_TIME) => {
                pod::check_refusal(context, &set).await?
            }
            _ => (),
        }
        resized.map(|()| absent_for.map(|_| pod::CREATION_TIME))
    }

    fn report_failure(&self, report: Report, error: &ChildError) -> Report {
        match error {
            ChildError::ResizeRefused(_) => report.condition("Resized", false, error.into(), error),
            _ => invalid(report, error.into(), error),
        }
    }
}

fn invalid(report: Report, reason: &'static str, message: impl std::fmt::Display) -> Report {
    report
        .not_ready(reason, message, false)
        .field("phase", Some(AgentPhase::Invalid))
}

fn runtime(agent: &Agent) -> Option<&AgentRuntime> {
    agent.status.as_ref()?.runtime.as_ref()
}
