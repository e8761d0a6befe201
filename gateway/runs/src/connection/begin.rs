//! Claims an agent's waiting messages, and begins a run for each.

use std::time::Duration;

use cadre_crds::Agent;
use cadre_protocol::{Failure, Run, ToAgent};
use cadre_rules::{CompanyView, budget::Scope, settings::Settings};
use cadre_services::{allowance, inbox::Inbox, work};
use cadre_store::{Balances, Claim, Holds, RunOutcome, Tenant};

use super::{Connection, DisconnectReason, live_run::LiveRun};
use crate::build_run::build_run;

/// The runs that are claimed together share this.
struct Batch<'a> {
    view: &'a CompanyView,
    agent: &'a Agent,
    settings: &'a Settings,
    fallbacks: &'a [String],
    balances: &'a Balances,
}

/// This is how the Budgets stand for an agent, and which of its messages must wait.
struct Funds {
    balances: Balances,
    holds: Holds,
}

impl Connection {
    pub(super) async fn begin_runs(&mut self) -> Result<(), DisconnectReason> {
        while !self.agent_draining && !self.core.replica.draining.is_cancelled() {
            let view = self.core.cluster.view(&self.agent.namespace);
            let Ok(agent) = view.available_for_transfers(&self.agent.name) else {
                break;
            };
            let settings = view.settings(agent);
            let room = (settings.max_concurrent as usize).saturating_sub(self.runs.len());
            if room == 0 {
                break;
            }
            let funds = read_funds(&self.tenant, &view, &self.agent.name).await?;
            let (model, fallbacks) = resolve_models(&view, agent);
            let claims = self
                .agent_lease
                .claim(room, &model, &fallbacks, &funds.holds)
                .await?;
            let batch = Batch {
                view: &view,
                agent,
                settings: &settings,
                fallbacks: &fallbacks,
                balances: &funds.balances,
            };

            // A run that ends at once leaves room for another.
            let mut ended_some = false;
            for claim in claims {
                let id = claim.run;
                if let Some(failure) = self.begin_run(claim, &batch).await? {
                    self.end(id, RunOutcome::Failed(failure)).await?;
                    ended_some = true;
                }
            }
            if !ended_some {
                break;
            }
        }
        Ok(())
    }

    /// Sends the run to the agent, or returns the failure with which it must end instead.
    async fn begin_run(
        &mut self,
        claim: Claim,
        batch: &Batch<'_>,
    ) -> Result<Option<Failure>, DisconnectReason> {
        let id = claim.run;
        let live = LiveRun::of(&self.agent, &claim, batch.settings)?;
        self.runs.insert(id, live);
        if let Some(failure) = self.admit(&claim, batch.view).await? {
            return Ok(Some(failure));
        }
        let followers = if claim.mergeable {
            Inbox::new(&self.core, &self.tenant)
                .gather(&self.agent, claim.message)
                .await?
        } else {
            Vec::new()
        };
        let fence = self.agent_lease.fence();
        let built = build_run(
            &self.core,
            &self.tenant,
            claim,
            fence,
            batch.agent,
            batch.fallbacks,
            batch.view,
            batch.balances,
        )
        .await;
        let run = match built {
            Ok(run) => Run { followers, ..run },
            Err(failure) => return Ok(Some(failure)),
        };
        if let (Some(live), Some(model)) = (self.runs.get_mut(&id), &run.model) {
            live.retry_for = Duration::from_secs(model.retry_seconds);
        }
        self.send_frame(ToAgent::Run(Box::new(run))).await?;
        Ok(None)
    }

    /// Checks the message's allowance, and then begins the work on its Issue, if it has one.
    /// Returns a failure if either refuses the run.
    async fn admit(
        &mut self,
        claim: &Claim,
        view: &CompanyView,
    ) -> Result<Option<Failure>, DisconnectReason> {
        let allowance = &claim.provenance.allowance;
        if claim.calls_made >= view.max_calls(allowance) {
            let namespace = &self.agent.namespace;
            let refusal = allowance::check(
                &self.core,
                &self.tenant,
                namespace,
                allowance,
                claim.message,
            )
            .await?;
            if refusal.is_some() {
                return Ok(refusal);
            }
        }
        if !work::begin(&self.core, &self.tenant, &self.agent, claim).await? {
            return Ok(Some(work::recalled()));
        }
        Ok(None)
    }
}

async fn read_funds(
    tenant: &Tenant,
    view: &CompanyView,
    agent: &str,
) -> cadre_store::Result<Funds> {
    let own_limits = view.limits(agent, None);
    let mut all_limits = own_limits.clone();
    let mut project_limits = Vec::new();
    for limit in view.all_limits() {
        if let Scope::Project(project) = &limit.scope {
            all_limits.push(limit);
            project_limits.push((project, limit));
        }
    }
    let balances = tenant.balances(&all_limits).await?;
    let is_stopped = balances.stop(&own_limits, agent).is_some();
    let mut holds = Holds {
        projects: Vec::new(),
        issues: tenant.held_issues(view, agent).await?,
        all_but_transfers: is_stopped || view.available(agent).is_err(),
    };
    for (project, limit) in project_limits {
        if balances.stop(&[limit], agent).is_some() {
            holds.projects.push(project.clone());
        }
    }
    Ok(Funds { balances, holds })
}

/// Returns the agent's model and its fallbacks. Aliases are resolved now, so that a run keeps its
/// models whatever is edited under it.
fn resolve_models(view: &CompanyView, agent: &Agent) -> (String, Vec<String>) {
    let resolve = |name: &str| {
        view.model(Some(name))
            .map_or_else(|_| name.to_owned(), |model| model.reference())
    };
    let model = view.model_of(agent).map(resolve).unwrap_or_default();
    let fallbacks = view.fallbacks_of(agent).iter().map(|name| resolve(name));
    (model, fallbacks.collect())
}
