//! Mirrors the database into `status.runtime`, which is also what wakes, sleeps and pauses agents.
//!
//! One replica does this, under a lease. It compares rather than remembers, so a lost write, a
//! restore or a deposed publisher's last word is mended by the next look.

mod agenda;
mod budgets;
mod channels;
mod heartbeats;
mod issues;
mod notify;
mod reports;
mod routines;

use std::{sync::Arc, time::Duration};

use axum::http::StatusCode;
use cadre_crds::{Agent, AgentRuntime};
use cadre_protocol::Failure;
use cadre_rules::budget::Scope;
use cadre_rules::{CompanyView, Unavailable};
use cadre_store::{Activity, Books, Tenant};
use cadre_watch::Watched;
use futures::{StreamExt, stream};
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Resource, ResourceExt,
    api::{Patch, PatchParams},
};
use serde::Serialize;
use serde_json::json;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, sleep_until},
};

pub(crate) use self::agenda::Agenda;
use crate::{Gateway, bus::AgentId, error::ApiError};

/// The pause after each write that wakes nobody: at most 50 of them a second.
const WRITE_SPACING: Duration = Duration::from_millis(20);
const RETRY: Duration = Duration::from_secs(1);
/// How long a message is held for an agent that takes no work.
const HELD_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

pub(crate) async fn run(gateway: Arc<Gateway>) {
    gateway.agenda.all_changed();
    let publisher = Publisher(&gateway, Mutex::default());
    tokio::join!(
        publisher.wake_lane(),
        publisher.slow_lane(),
        publisher.budget_lane(),
        publisher.work_lane(),
        publisher.issue_lane(),
        publisher.timers(),
        publisher.heartbeat_lane(),
        publisher.routine_lane(),
        publisher.report_lane(),
        publisher.channel_lane(),
        publisher.notify_lane()
    );
}

/// The lanes that wake nobody take turns at the mutex.
struct Publisher<'a>(&'a Gateway, Mutex<()>);

#[derive(Clone, Copy, PartialEq)]
enum Lane {
    Wake,
    Slow,
}

impl Publisher<'_> {
    fn published(&self, namespace: &str, name: &str) -> Option<AgentRuntime> {
        let agent = self.0.cluster.directory.agents.get(namespace, name)?;
        Some(agent.status.as_ref().and_then(|status| status.runtime.clone()).unwrap_or_default())
    }

    /// An object that is gone needs no status.
    async fn write<K>(&self, namespace: &str, name: &str, runtime: &impl Serialize) -> kube::Result<()>
    where
        K: Watched + Resource<Scope = NamespaceResourceScope>,
    {
        let patch = json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "status": {"runtime": runtime}});
        let api = Api::<K>::namespaced(self.0.cluster.client.clone(), namespace);
        self.0.metrics.status_writes.inc();
        match api.patch_status(name, &PatchParams::apply("cadre-gateway").force(), &Patch::Apply(patch)).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            other => other.map(drop),
        }
    }

    async fn pace(&self) {
        let _turn = self.1.lock().await;
        sleep(WRITE_SPACING).await;
    }

    async fn wake_lane(&self) {
        let agenda = &self.0.agenda;
        loop {
            agenda.wake_lane.notified().await;
            let wakes = std::mem::take(&mut agenda.lanes.lock().wakes);
            let wake = |AgentId { namespace, name }| async move {
                if self.published(&namespace, &name).is_some_and(|runtime| !runtime.wants_to_run) {
                    self.look(&namespace, vec![name], Lane::Wake).await;
                }
            };
            stream::iter(wakes).for_each_concurrent(16, wake).await;
        }
    }

    async fn slow_lane(&self) {
        let agenda = &self.0.agenda;
        loop {
            self.widen().await;
            let (due, next) = agenda.take_due();
            for (namespace, names) in due {
                self.look(&namespace, names, Lane::Slow).await;
            }
            tokio::select! {
                () = agenda.slow_lane.notified() => (),
                () = sleep_until(next.unwrap_or_else(|| Instant::now() + HELD_FOR)) => (),
            }
        }
    }

    /// Turns "this company" and "everyone" into the agents that they may concern.
    async fn widen(&self) {
        let Gateway { agenda, cluster, store, .. } = self.0;
        let (all, companies) = {
            let lanes = &mut *agenda.lanes.lock();
            (std::mem::take(&mut lanes.all), std::mem::take(&mut lanes.companies))
        };
        let id = |agent: &Agent| AgentId { namespace: agent.namespace().unwrap_or_default(), name: agent.name_any() };
        for agent in companies.iter().flat_map(|namespace| cluster.directory.agents.within(namespace)) {
            match agent.status.as_ref().and_then(|status| status.runtime.as_ref()) {
                Some(runtime) if runtime.queued > 0 => agenda.has_work(id(&agent)),
                Some(runtime) if runtime.wants_to_run || runtime.plan_stop.is_some() => agenda.changed(id(&agent)),
                _ => (),
            }
        }
        if all {
            cluster.directory.agents.store().state().iter().for_each(|agent| agenda.changed(id(agent)));
            self.namespaces().iter().for_each(|namespace| agenda.work_may_be_due(namespace));
            for budget in cluster.directory.budgets.store().state() {
                agenda.spent(&budget.namespace().unwrap_or_default());
            }
            match store.awaited_agents().await {
                Ok(agents) => {
                    agents.into_iter().for_each(|(namespace, name)| agenda.has_work(AgentId { namespace, name }))
                }
                Err(_) => {
                    sleep(RETRY).await;
                    agenda.all_changed();
                }
            }
        }
    }

    async fn look(&self, namespace: &str, names: Vec<String>, lane: Lane) {
        let id = |name: &str| AgentId { namespace: namespace.into(), name: name.into() };
        let view = self.0.cluster.view(namespace);
        let read = async {
            let tenant = self.0.cluster.tenant(namespace).await?;
            let activities = tenant.activity(&names).await?;
            let mut limits = Vec::new();
            for Activity { agent, next_projects, .. } in &activities {
                let projects = next_projects.iter().map(Option::as_deref).chain([None]);
                limits.extend(projects.flat_map(|project| view.limits(agent, project)));
            }
            limits.sort_by_key(|limit| &limit.name);
            limits.dedup();
            Ok::<_, ApiError>((tenant.books(&limits).await?, activities, tenant))
        };
        let (books, activities, tenant) = match read.await {
            Ok(found) => found,
            // The namespace is gone, and its agents with it.
            Err(error) if error.status == StatusCode::NOT_FOUND && view.agents.is_empty() => {
                return;
            }
            Err(_) => return names.iter().for_each(|name| self.0.agenda.look_in(RETRY, id(name))),
        };
        for activity in activities {
            let agent = id(&activity.agent);
            let plan = Plan::of(&activity, &books, &view);
            let again = match self.carry_out(&tenant, &agent, &plan, lane).await {
                Ok(()) => plan.look_again,
                Err(error) => {
                    tracing::warn!(namespace, agent = agent.name, %error, "cannot publish status; trying again");
                    Some(RETRY)
                }
            };
            if let Some(delay) = again {
                self.0.agenda.look_in(delay, agent);
            }
        }
    }

    async fn carry_out(
        &self,
        tenant: &Tenant,
        agent: &AgentId,
        plan: &Plan,
        lane: Lane,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        if let Some((age, why)) = plan.abandon.clone() {
            self.0.bus.settled(agent, &tenant.abandon(&agent.name, age, why).await?);
            self.0.agenda.changed(agent.clone());
        }
        if self.published(&agent.namespace, &agent.name).is_none_or(|published| published == plan.runtime) {
            return Ok(());
        }
        self.write::<Agent>(&agent.namespace, &agent.name, &plan.runtime).await?;
        if lane == Lane::Slow {
            self.pace().await;
        }
        Ok(())
    }
}

/// What to do about one agent.
struct Plan {
    runtime: AgentRuntime,
    /// Give up on the messages that have waited this long.
    abandon: Option<(Duration, Failure)>,
    /// When time alone will change the plan.
    look_again: Option<Duration>,
}

impl Plan {
    fn of(activity: &Activity, books: &Books, view: &CompanyView) -> Self {
        let agent = view.available(&activity.agent);
        let affords =
            |project: Option<&str>| books.stop(&view.limits(&activity.agent, project), &activity.agent).is_none();
        let busy = activity.running > 0 || activity.next_projects.iter().map(Option::as_deref).any(affords);
        let sleep_after = agent.as_ref().ok().and_then(|agent| view.settings(agent).sleep_after);
        let lingers_for = sleep_after.zip(activity.idle_for()).and_then(|(after, idle)| after.checked_sub(idle));
        let mut runtime = AgentRuntime::default();
        runtime.wants_to_run = agent.is_ok() && affords(None) && (busy || lingers_for.is_some());
        runtime.connected = activity.connected;
        runtime.running = activity.running > 0;
        runtime.queued = activity.queued;
        runtime.dead_letters = activity.dead_letters;
        runtime.last_failure = activity.last_failure.clone();
        let cap = view.limits(&activity.agent, None).into_iter().find(|limit| limit.scope == Scope::Host);
        runtime.plan_stop = books.stop(cap.as_slice(), &activity.agent).map(|stop| stop.to_string());
        runtime.problems = activity.findings().unwrap_or_default().problems;

        let expires_in = activity.longest_wait().map(|waited| HELD_FOR.saturating_sub(waited));
        let abandon = match (&agent, expires_in) {
            (Err(why @ Unavailable::AgentTerminated(_)), Some(_)) => {
                Some((Duration::ZERO, Failure::permanent(why.into(), why)))
            }
            (_, Some(Duration::ZERO)) => {
                Some((HELD_FOR, Failure::permanent("Expired", "no agent took this message in 7 days")))
            }
            _ => None,
        };
        Self { runtime, abandon, look_again: expires_in.into_iter().chain(lingers_for.filter(|_| !busy)).min() }
    }
}
