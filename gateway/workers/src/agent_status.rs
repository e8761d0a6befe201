//! Publishes each Agent's `status.runtime`, by which the controller starts and stops its pod.

use std::{collections::HashSet, sync::Arc, time::Duration};

use cadre_core::{
    Core,
    bus::AgentId,
    error::{ErrorKind, ServiceError},
    supervisor::{Placement, Registration, Worker, WorkerError},
};
use cadre_crds::{Agent, AgentRuntime};
use cadre_protocol::Failure;
use cadre_rules::{CompanyView, Unavailable, budget::Scope};
use cadre_store::{Activity, AwaitedAgent, Balances, Tenant};
use kube::ResourceExt;
use tokio::time::sleep;

use crate::RETRY;

/// A message is held this long for an agent that takes no work.
const HELD_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

/// A paused agent keeps its pod this long after a batch of files, since another may follow.
const TRANSFER_GAP: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Urgency {
    Wake,
    Usual,
}

#[derive(Default)]
struct AgentStatus;

inventory::submit!(Registration::of::<AgentStatus>());

impl Worker for AgentStatus {
    const NAME: &'static str = "agent_status";
    const RUNS_ON: Placement = Placement::Leader;

    async fn work(&mut self, core: &Arc<Core>) -> Result<(), WorkerError> {
        let changes = core.work_queue.take_wide_changes();
        for namespace in &changes.companies {
            queue_company(core, namespace);
        }
        let queued = if changes.everything {
            queue_everything(core).await
        } else {
            Ok(())
        };
        for (namespace, names) in core.work_queue.take_due_agents() {
            publish(core, &namespace, names, Urgency::Usual).await;
        }
        if queued.is_err() {
            sleep(RETRY).await;
            core.work_queue.all_changed();
        }
        Ok(queued?)
    }

    async fn wait(&mut self, core: &Core) {
        core.work_queue.agents_due().await;
    }
}

fn id_of(agent: &Agent) -> AgentId {
    AgentId {
        namespace: agent.namespace().unwrap_or_default(),
        name: agent.name_any(),
    }
}

/// Returns `None` if the Agent does not exist.
pub(super) fn published(core: &Core, agent: &AgentId) -> Option<AgentRuntime> {
    let agent = core
        .cluster
        .directory
        .agents
        .get(&agent.namespace, &agent.name)?;
    let runtime = agent
        .status
        .as_ref()
        .and_then(|status| status.runtime.clone());
    Some(runtime.unwrap_or_default())
}

/// Queues the agents whose status an edit in this company may change.
fn queue_company(core: &Core, namespace: &str) {
    let work_queue = &core.work_queue;
    for agent in core.cluster.directory.agents.within(namespace) {
        match agent
            .status
            .as_ref()
            .and_then(|status| status.runtime.as_ref())
        {
            Some(runtime) if runtime.queued > 0 => work_queue.has_work(id_of(&agent)),
            Some(runtime) if runtime.wants_to_run || runtime.plan_stop.is_some() => {
                work_queue.changed(id_of(&agent))
            }
            _ => (),
        }
    }
}

/// Queues every agent, Budget and company, because events may have been lost.
async fn queue_everything(core: &Core) -> cadre_store::Result<()> {
    let work_queue = &core.work_queue;
    let directory = &core.cluster.directory;
    for agent in directory.agents.store().state() {
        work_queue.changed(id_of(&agent));
    }
    let mut companies: HashSet<_> = directory.agents.namespaces().into_iter().collect();
    companies.extend(directory.issues.namespaces());
    for namespace in &companies {
        work_queue.work_may_be_due(namespace);
    }
    for namespace in directory.budgets.namespaces() {
        work_queue.spent(&namespace);
    }
    for AwaitedAgent { namespace, name } in core.store.awaited_agents().await? {
        work_queue.has_work(AgentId { namespace, name });
    }
    Ok(())
}

pub(super) async fn publish(core: &Core, namespace: &str, names: Vec<String>, urgency: Urgency) {
    let id = |name: &str| AgentId {
        namespace: namespace.into(),
        name: name.into(),
    };
    let view = core.cluster.view(namespace);
    let read = async {
        let tenant = core.cluster.tenant(namespace).await?;
        let mut activities = tenant.activity(&names).await?;
        for activity in activities.iter_mut().filter(|activity| activity.queued > 0) {
            let held = tenant.held_issues(&view, &activity.agent).await?;
            activity.pass_over(&held);
        }
        let mut limits = Vec::new();
        for Activity {
            agent,
            next_projects,
            ..
        } in &activities
        {
            let projects = next_projects.iter().map(Option::as_deref).chain([None]);
            limits.extend(projects.flat_map(|project| view.limits(agent, project)));
        }
        limits.sort_by_key(|limit| &limit.name);
        limits.dedup();
        Ok::<_, ServiceError>((tenant.balances(&limits).await?, activities, tenant))
    };
    let (balances, activities, tenant) = match read.await {
        Ok(found) => found,
        // The namespace is gone, and its agents with it.
        Err(error) if error.kind == ErrorKind::NotFound && view.agents.is_empty() => {
            return;
        }
        Err(_) => {
            for name in &names {
                core.work_queue.look_in(RETRY, id(name));
            }
            return;
        }
    };
    for activity in activities {
        let agent = id(&activity.agent);
        let before = published(core, &agent).unwrap_or_default();
        let plan = Plan::of(&activity, &balances, &view, &before);
        let again = match carry_out(core, &tenant, &agent, &plan, urgency).await {
            Ok(()) => plan.look_again,
            Err(error) => {
                tracing::warn!(
                    namespace,
                    agent = agent.name,
                    %error,
                    "cannot publish status; trying again"
                );
                Some(RETRY)
            }
        };
        if let Some(delay) = again {
            core.work_queue.look_in(delay, agent);
        }
    }
}

async fn carry_out(
    core: &Core,
    tenant: &Tenant,
    agent: &AgentId,
    plan: &Plan,
    urgency: Urgency,
) -> Result<(), WorkerError> {
    if let Some((age, why)) = plan.abandon.clone() {
        core.bus
            .settled(agent, &tenant.abandon(&agent.name, age, why).await?);
        core.work_queue.changed(agent.clone());
    }
    if published(core, agent).is_none_or(|published| published == plan.runtime) {
        return Ok(());
    }
    core.status
        .write_unpaced::<Agent>(&agent.namespace, &agent.name, &plan.runtime)
        .await?;
    if urgency == Urgency::Usual {
        core.status.pace().await;
    }
    Ok(())
}

/// A plan says what to do about one agent.
struct Plan {
    runtime: AgentRuntime,
    /// The messages that have waited this long are given up on.
    abandon: Option<(Duration, Failure)>,
    /// After this long, time alone will change the plan.
    look_again: Option<Duration>,
}

impl Plan {
    fn of(
        activity: &Activity,
        balances: &Balances,
        view: &CompanyView,
        before: &AgentRuntime,
    ) -> Self {
        let agent = view.available(&activity.agent);
        let affords = |project: Option<&str>| {
            balances
                .stop(&view.limits(&activity.agent, project), &activity.agent)
                .is_none()
        };
        let busy = activity.running > 0
            || activity
                .next_projects
                .iter()
                .map(Option::as_deref)
                .any(affords);
        let sleep_after = agent
            .as_ref()
            .ok()
            .and_then(|agent| view.settings(agent).sleep_after);
        let lingers_for = sleep_after
            .zip(activity.idle_for())
            .and_then(|(after, idle)| after.checked_sub(idle));
        let mut runtime = AgentRuntime::default();
        let may_work = agent.is_ok() && affords(None);
        runtime.wants_to_run = may_work && (busy || lingers_for.is_some());
        let awaits_batch_for = activity
            .idle_for()
            .and_then(|idle| TRANSFER_GAP.checked_sub(idle))
            .filter(|_| before.transferring == Some(true));
        let is_transferring = !may_work && (activity.has_transfer || awaits_batch_for.is_some());
        runtime.transferring = is_transferring.then_some(true);
        runtime.connected = activity.connected;
        runtime.running = activity.running > 0;
        runtime.queued = activity.queued;
        runtime.dead_letters = activity.dead_letters;
        runtime.last_failure = activity.last_failure.clone();
        let cap = view
            .limits(&activity.agent, None)
            .into_iter()
            .find(|limit| limit.scope == Scope::Host);
        runtime.plan_stop = balances
            .stop(cap.as_slice(), &activity.agent)
            .map(|stop| stop.to_string());
        runtime.problems = activity.findings().unwrap_or_default().problems;

        let expires_in = activity
            .longest_wait()
            .map(|waited| HELD_FOR.saturating_sub(waited));
        let abandon = match (&agent, expires_in) {
            (Err(why @ Unavailable::AgentTerminated(_)), Some(_)) => {
                Some((Duration::ZERO, Failure::permanent(why.into(), why)))
            }
            (_, Some(Duration::ZERO)) => Some((
                HELD_FOR,
                Failure::permanent("Expired", "no agent took this message in 7 days"),
            )),
            _ => None,
        };
        Self {
            runtime,
            abandon,
            look_again: expires_in
                .into_iter()
                .chain(lingers_for.filter(|_| !busy))
                .chain(awaits_batch_for)
                .min(),
        }
    }
}
