//! The Issues that agents file wait until the board has approved a strategy.

use cadre_core::error::ServiceResult;
use cadre_crds::{Approval, ApprovalType};
use cadre_rules::issues::Denial;
use serde_json::json;

use crate::caller::Caller;

/// This holds for a new Approval. An agent may still revise the one that was filed in its name.
pub(super) fn check_proposer(caller: &Caller) -> ServiceResult<()> {
    if caller.is_agent() && !caller.view.proposes_strategy(&caller.name) {
        return Err(Denial::Forbidden("only the CEO proposes the strategy").into());
    }
    Ok(())
}

/// Asks the board to let delegated work start, if nobody else would. The caller has just filed
/// `issue` for an agent.
pub(crate) async fn ask_if_nobody_will(caller: &mut Caller, issue: &str) {
    let type_ = ApprovalType::ApproveCeoStrategy;
    let agent = caller.name.clone();
    let is_held = caller.is_agent() && caller.view.holds_filed_issues();
    if !is_held || caller.view.proposes_strategy(&agent) {
        return;
    }
    let approvals = caller.all::<Approval>();
    if approvals.iter().any(|other| other.spec.type_ == type_) {
        return;
    }
    let rationale = format!(
        "{agent} has filed the Issue {issue}, and the CEO has proposed no strategy. Approving this \
         lets that Issue start, and all others that agents file."
    );
    // The Issue exists whatever comes of this, and its status says what it waits for.
    if let Err(error) = super::file(caller, type_, &json!({"rationale": rationale}), None).await {
        let (namespace, error) = (&caller.namespace, error.message);
        tracing::warn!(
            namespace,
            issue,
            error,
            "cannot ask the board for a strategy"
        );
    }
}
