//! An Issue's conditions, from its spec and the progress that the gateway publishes.

use cadre_crds::{Issue, IssuePhase, Status};
use cadre_rules::{
    CompanyView,
    budget::Amount,
    issues::{HOPS, Hindrance, IDLE_RUNS, is_closed, published_phase},
};
use cadre_watch::Cache;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{Context, reconcile::Reconciled, status::Report};

impl Reconciled for Issue {
    fn cache(context: &Context) -> &Cache<Self> {
        &context.directory.issues
    }

    fn common(&self) -> Option<&Status> {
        Some(&self.status.as_ref()?.common)
    }

    fn field(&self, name: &str) -> Option<Value> {
        json!(self.status).get(name).cloned()
    }

    fn report(&self, view: &CompanyView, _: &Context) -> Report {
        let (name, runtime) = (self.name_any(), self.status.as_ref().and_then(|status| status.runtime.as_ref()));
        let phase_of = |name: &str| published_phase(view.issues.all.get(name)?);
        let assignee = runtime.map_or(self.spec.assignee.as_deref(), |runtime| runtime.assignee.as_deref());
        let (phase, open) =
            (runtime.map(|runtime| runtime.phase), runtime.is_none_or(|runtime| !is_closed(runtime.phase)));
        let hindrance = view.hindrance(&name, phase_of).or_else(|| view.absence(assignee)).filter(|_| open);
        let report = Report::ready("Reconciled", "what it refers to exists");
        let report = match &hindrance {
            Some(why @ Hindrance::Cycle(_)) => report.not_ready(why.into(), why, true),
            Some(why @ (Hindrance::ProjectNotFound(_) | Hindrance::AgentNotFound(_))) => {
                report.not_ready(why.into(), why, false)
            }
            _ => report,
        };

        let go_on = format!("read it with `cadre issue show {name}`, and answer with `cadre issue comment`");
        let open_child = view.issues.children(&name).iter().find(|child| !phase_of(child).is_some_and(is_closed));
        let (workable, reason, message) = match (runtime.and_then(|runtime| runtime.halt.as_deref()), phase, &hindrance)
        {
            (Some("HopLimit"), ..) => {
                (false, "HopLimit", format!("agents took {HOPS} turns with no word from a person; {go_on}"))
            }
            _ if !open => (true, "Closed", "nothing is left to do".into()),
            (Some("Question"), ..) => (false, "Question", format!("its agent has a question for the board; {go_on}")),
            (Some(_), ..) => (false, "NoProgress", format!("{IDLE_RUNS} runs in a row left it as it was; {go_on}")),
            (.., Some(why)) => (false, why.into(), why.to_string()),
            (_, Some(IssuePhase::Blocked), _) => (false, "Blocked", format!("its agent cannot go on; {go_on}")),
            (_, Some(IssuePhase::Backlog), _) => (true, "Backlog", "it starts when it leaves the backlog".into()),
            (_, Some(IssuePhase::InProgress), _) if view.issues.awaits_approval(&name) => {
                (true, "AwaitingApproval", "it waits for an Approval; `kubectl get approvals` lists them".into())
            }
            (_, Some(IssuePhase::InProgress), _) if let Some(child) = open_child => {
                (true, "Delegated", format!("it waits for its part {child}"))
            }
            _ => (true, "Workable", "nothing holds it back".into()),
        };
        report
            .condition("Workable", workable, reason, message)
            .field("phase", phase)
            .field("assignee", assignee)
            .field("goal", view.goal_of(&name).map(|goal| &goal.name))
            .field("spentCents", runtime.map(|runtime| Amount { nanos: runtime.spent_nanodollars, tokens: 0 }.cents()))
    }
}
