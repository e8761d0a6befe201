//! When an allowance is used up, its work stops, and the person who began it is told once.

use cadre_core::{Core, bus::Event};
use cadre_protocol::{Failure, codes};
use cadre_rules::allowance::Allowance;
use cadre_store::{Awaiting, Result, Tenant};
use uuid::Uuid;

use crate::{inbox::board_session, work::Requester};

/// Stops the work if the allowance is used up, and returns why the run for `message` fails then.
pub async fn check(
    core: &Core,
    tenant: &Tenant,
    namespace: &str,
    allowance: &Allowance,
    message: Uuid,
) -> Result<Option<Failure>> {
    let limit = core.cluster.view(namespace).max_calls(allowance);
    if tenant.calls_made(allowance).await? < limit {
        return Ok(None);
    }
    let first = allowance.message().and_then(|id| id.parse::<Uuid>().ok());
    let requester = match first {
        Some(first) => Requester::of_message(tenant, namespace, first).await?,
        // The Issues that stop say so themselves.
        None => None,
    };
    let awaiting = requester.as_ref().map(|requester| Awaiting {
        agent: &requester.agent.name,
        session_key: &requester.listener,
    });
    let key = tenant.stop_allowance(allowance, limit, awaiting).await?;
    let setting = allowance.setting();
    // A caller who waits for this very run reads its failure.
    if let Some(requester) =
        requester.filter(|requester| first != Some(message) || !requester.waits_for_reply())
    {
        // Nobody can write in the board's session.
        let how_to_resume = if requester.listener == board_session(&requester.agent.name) {
            "To let an Issue that has stopped go on, comment on it with `cadre issue comment`."
        } else {
            "Tell me to go on if I should."
        };
        let notice = format!(
            "I have stopped, since this has taken {limit} model calls, which is the most that \
             {setting} allows. {how_to_resume}"
        );
        requester
            .notify(core, tenant, &format!("calls/{key}"), &notice)
            .await?;
    }
    core.bus.publish(Event::Issues(namespace.into()));
    let why = format!(
        "this work has made {limit} model calls, which is the most that the Company's \
         {setting} allows; tell the agent to go on"
    );
    Ok(Some(Failure::permanent(codes::CALL_LIMIT, why)))
}
