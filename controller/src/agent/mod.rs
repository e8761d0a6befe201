//! The Agent reconciler.

mod extras;
mod pod;
mod set;
mod verdict;
mod workload;

use std::{sync::Arc, time::Duration};

use cadre_crds::{AGENT_LABEL, Agent, AgentPhase, Status};
use cadre_rules::{CompanyView, Unavailable, secrets::Withheld};
use cadre_watch::{Cache, Change, Watched};
use k8s_openapi::api::{
    core::v1::{PersistentVolumeClaim, Pod, ServiceAccount},
    networking::v1::NetworkPolicy,
};
use kube::{Client, ResourceExt};
use serde_json::{Value, json};

use self::{pod::Absences, set::Set, workload::Workload};
use crate::{
    Context,
    children::{ChildError, keep},
    pods::{self, PodFault},
    reconcile::Reconciled,
    status::Report,
    triggers::Triggers,
};

/// The objects that run agents.
pub(crate) struct Workloads {
    accounts: Cache<ServiceAccount>,
    policies: Cache<NetworkPolicy>,
    claims: Cache<PersistentVolumeClaim>,
    sets: Cache<Set>,
    pods: Cache<Pod>,
    absences: Absences,
}

impl Workloads {
    pub(crate) fn watch(client: &Client, triggers: &Triggers) -> Self {
        fn cache<K: Watched>(client: &Client, triggers: &Triggers) -> Cache<K> {
            let due = triggers.agents.clone();
            Cache::start(
                client,
                AGENT_LABEL,
                move |Change { object, .. }: Change<K>| {
                    let agent = object.labels().get(AGENT_LABEL).cloned();
                    due.add((
                        object.namespace().unwrap_or_default(),
                        agent.unwrap_or_default(),
                    ));
                },
            )
        }
        Self {
            accounts: cache(client, triggers),
            policies: cache(client, triggers),
            claims: cache(client, triggers),
            sets: cache(client, triggers),
            pods: cache(client, triggers),
            absences: Absences::default(),
        }
    }

    pub(crate) async fn synced(&self) {
        tokio::join!(
            self.accounts.synced(),
            self.policies.synced(),
            self.claims.synced(),
            self.sets.synced(),
            self.pods.synced()
        );
    }

    pub(crate) fn has_volume(&self, namespace: &str, agent: &str) -> bool {
        self.claims
            .get(namespace, &cadre_rules::workload::name(agent))
            .is_some()
    }

    fn pod(&self, workload: &Workload) -> Option<Arc<Pod>> {
        self.pods.get(
            &workload.agent.namespace()?,
            &format!("{}-0", workload.name()),
        )
    }
}

/// The workload, and why it may not run. A Secret that is withheld never gets into its template.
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
    settings.pod.env.take_if(|_| withheld.is_some());
    (
        Workload {
            agent,
            settings,
            options: &context.options,
        },
        withheld,
    )
}

impl Reconciled for Agent {
    fn cache(context: &Context) -> &Cache<Self> {
        &context.directory.agents
    }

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
        Some(value).filter(|value| !value.is_null())
    }

    fn report(&self, view: &CompanyView, context: &Context) -> Report {
        let report = verdict::report(self, view, |namespace, key| {
            context.secrets.check(namespace, &key.name, &key.key)
        });
        if view.available(&self.name_any()).is_err()
            || view.published_stop(&self.name_any()).is_some()
        {
            return report;
        }
        let (workload, withheld) = plan(self, view, context);
        // What is wrong with a pod of an earlier spec may have been put right.
        let pod = context
            .workloads
            .pod(&workload)
            .filter(|pod| pods::is_from(pod, &workload.template()));
        let connected = verdict::runtime(self).is_some_and(|runtime| runtime.connected);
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
            keep(context, &caches.accounts, workload.account()),
            keep(context, &caches.policies, workload.network_policy()),
            keep(context, &caches.claims, workload.claim(claim.as_deref())),
        );
        let (claimed, resized) = match claimed {
            Err(ChildError::WorkloadRefused { message, .. }) if claim.is_some() => {
                (Ok(()), Err(ChildError::ResizeRefused(message)))
            }
            other => (other, Ok(())),
        };
        let prepared = account.and(policy).and(claimed);
        let awake = withheld.is_none() && verdict::should_run(self, view, &workload.settings);
        let set = caches.sets.get(&namespace, &workload.name());
        let pod = caches.pod(&workload);
        let absent_for = caches
            .absences
            .note((namespace, self.name_any()), awake && pod.is_none());
        // Whatever else is wrong, an agent that should stop does.
        if prepared.is_ok() || (!awake && set.is_some()) {
            keep(
                context,
                &caches.sets,
                workload.stateful_set(awake, absent_for.and_then(pod::poke)),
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
                    && set.makes(&template) =>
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
