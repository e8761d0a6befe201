//! Publishes each Budget's spend, its overrides, and whom it has refused.

use std::{sync::Arc, time::Duration};

use cadre_core::{
    Core,
    supervisor::{Placement, Registration, Worker, WorkerError},
};
use cadre_crds::{ApprovalPhase, Budget};
use cadre_rules::{
    approvals,
    budget::{Limit, NANOS_A_CENT},
};
use tokio::time::sleep;

/// However many calls settle, a Budget is written at most once in this time.
const ROUND: Duration = Duration::from_millis(500);

#[derive(Default)]
struct BudgetStatus;

inventory::submit!(Registration::of::<BudgetStatus>());

impl Worker for BudgetStatus {
    const NAME: &'static str = "budget_status";
    const RUNS_ON: Placement = Placement::Leader;

    async fn work(&mut self, core: &Arc<Core>) -> Result<(), WorkerError> {
        for namespace in core.work_queue.budgets.take() {
            if let Err(error) = publish_budgets(core, &namespace).await {
                tracing::warn!(namespace, %error, "cannot publish spend; trying again");
                core.work_queue.spent(&namespace);
            }
        }
        Ok(())
    }

    async fn wait(&mut self, core: &Core) {
        sleep(ROUND).await;
        core.work_queue.budgets.added().await;
    }
}

async fn publish_budgets(core: &Core, namespace: &str) -> Result<(), WorkerError> {
    let cluster = &core.cluster;
    let budgets = cluster.directory.budgets.within(namespace);
    if budgets.is_empty() {
        return Ok(());
    }
    let limits: Vec<_> = budgets.iter().map(|budget| Limit::of(budget)).collect();
    let tenant = cluster
        .tenant(namespace)
        .await
        .map_err(|error| error.message)?;
    let all = cluster.directory.approvals.within(namespace);
    let approved = all
        .iter()
        .filter(|approval| approvals::phase(approval) == ApprovalPhase::Approved);
    let overrides = approved.filter_map(|approval| {
        let extra = approval.spec.override_.as_ref()?;
        let limit = limits.iter().find(|limit| limit.name == extra.budget)?;
        let mark = approvals::mark(&**approval).filter(|mark| *mark != approvals::VOID)?;
        Some((mark, limit, extra.extra_cents * NANOS_A_CENT))
    });
    tenant.grant(&Vec::from_iter(overrides)).await?;
    let balances = tenant.balances(&Vec::from_iter(&limits)).await?;
    for (budget, limit) in budgets.iter().zip(&limits) {
        let runtime = limit.runtime(&balances.of(limit), balances.today);
        if limit.published(budget) == Some(&runtime) {
            continue;
        }
        core.status
            .write::<Budget>(namespace, &limit.name, &runtime)
            .await?;
    }
    Ok(())
}
