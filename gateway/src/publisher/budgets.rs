//! Each Budget's spend, its overrides, and whom it has refused.

use std::{error::Error, time::Duration};

use cadre_crds::{ApprovalPhase, Budget};
use cadre_rules::{
    approvals,
    budget::{Limit, NANOS_A_CENT},
};
use tokio::time::sleep;

use super::Publisher;

/// However many calls settle, a Budget is written at most once in this time.
const ROUND: Duration = Duration::from_millis(500);

impl Publisher<'_> {
    pub(super) async fn budget_lane(&self) {
        let agenda = &self.0.agenda;
        loop {
            agenda.budget_lane.notified().await;
            let namespaces = std::mem::take(&mut agenda.lanes.lock().ledgers);
            for namespace in namespaces {
                if let Err(error) = self.publish_budgets(&namespace).await {
                    tracing::warn!(namespace, %error, "cannot publish spend; trying again");
                    agenda.spent(&namespace);
                }
            }
            sleep(ROUND).await;
        }
    }

    async fn publish_budgets(&self, namespace: &str) -> Result<(), Box<dyn Error + Send + Sync>> {
        let cluster = &self.0.cluster;
        let budgets = cluster.directory.budgets.within(namespace);
        if budgets.is_empty() {
            return Ok(());
        }
        let limits: Vec<_> = budgets.iter().map(|budget| Limit::of(budget)).collect();
        let tenant = cluster.tenant(namespace).await.map_err(|error| error.message)?;
        let all = cluster.directory.approvals.within(namespace);
        let approved = all.iter().filter(|approval| approvals::phase(approval) == ApprovalPhase::Approved);
        let overrides = approved.filter_map(|approval| {
            let extra = approval.spec.override_.as_ref()?;
            let limit = limits.iter().find(|limit| limit.name == extra.budget)?;
            let mark = approvals::mark(&**approval).filter(|mark| *mark != approvals::VOID)?;
            Some((mark, limit, extra.extra_cents * NANOS_A_CENT))
        });
        tenant.grant(&Vec::from_iter(overrides)).await?;
        let books = tenant.books(&Vec::from_iter(&limits)).await?;
        for (budget, limit) in budgets.iter().zip(&limits) {
            let runtime = limit.runtime(&books.of(limit), books.today);
            if limit.published(budget) == Some(&runtime) {
                continue;
            }
            self.write::<Budget>(namespace, &limit.name, &runtime).await?;
            self.pace().await;
        }
        Ok(())
    }
}
