//! Publishes each Budget's spend, its overrides, and whom it has refused.

use std::{sync::Arc, time::Duration};

use cadre_crds::{ApprovalPhase, Budget};
use cadre_rules::{
    approvals,
    budget::{Limit, NANOS_A_CENT},
};
use tokio::time::sleep;

use crate::{
    Gateway,
    supervisor::{Worker, WorkerError},
};

/// However many calls settle, a Budget is written at most once in this time.
const ROUND: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct BudgetStatus;

impl Worker<Gateway> for BudgetStatus {
    const NAME: &'static str = "budget_status";

    async fn work(&mut self, gateway: &Arc<Gateway>) -> Result<(), WorkerError> {
        for namespace in gateway.work_queue.budgets.take() {
            if let Err(error) = publish_budgets(gateway, &namespace).await {
                tracing::warn!(namespace, %error, "cannot publish spend; trying again");
                gateway.work_queue.spent(&namespace);
            }
        }
        Ok(())
    }

    async fn wait(&mut self, gateway: &Gateway) {
        sleep(ROUND).await;
        gateway.work_queue.budgets.added().await;
    }
}

async fn publish_budgets(gateway: &Gateway, namespace: &str) -> Result<(), WorkerError> {
    let cluster = &gateway.cluster;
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
        gateway
            .status
            .write::<Budget>(namespace, &limit.name, &runtime)
            .await?;
    }
    Ok(())
}
