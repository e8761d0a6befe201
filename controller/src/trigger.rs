//! Computes a Trigger's conditions, from its spec and from what the gateway found.

use cadre_crds::{Status, Trigger, TriggerRuntime};
use cadre_rules::{CompanyView, secrets::SIGNING_KEY, triggers};
use cadre_watch::Cache;
use kube::ResourceExt;

use crate::{
    context::Context,
    reconcile::Reconciled,
    status::{HasStatus, Report},
};

impl HasStatus for Trigger {
    fn common(&self) -> Option<&Status> {
        Some(&self.status.as_ref()?.common)
    }
}

impl Reconciled for Trigger {
    fn cache(context: &Context) -> &Cache<Self> {
        &context.directory.triggers
    }

    fn report(&self, view: &CompanyView, context: &Context) -> Report {
        let runtime = self.status.as_ref().and_then(|it| it.runtime.clone());
        let runtime = runtime.unwrap_or_default();
        let report = readiness(self, &runtime, view, context);
        if runtime.limited_until.is_some() {
            report.condition("Limited", true, "Limited", triggers::limit_message(self))
        } else {
            let message = "it has refused no event for maxPerDay today";
            report.condition("Limited", false, "WithinLimit", message)
        }
    }
}

fn readiness(
    trigger: &Trigger,
    runtime: &TriggerRuntime,
    view: &CompanyView,
    context: &Context,
) -> Report {
    let namespace = trigger.namespace().unwrap_or_default();
    let spec = &trigger.spec;
    let purpose = match &spec.label {
        Some(label) => format!("it waits for the label {}", label.name),
        None => format!("it takes POST /triggers/{namespace}/{}", trigger.name_any()),
    };
    let report = Report::ready("Reconciled", purpose);
    if let Err(problem) = triggers::check(view, spec) {
        return report.not_ready((&problem).into(), &problem, !problem.is_missing());
    }
    if let Some(webhook) = &spec.webhook
        && let Err(problem) =
            context
                .secrets
                .check(&namespace, &webhook.secret_ref.name, SIGNING_KEY)
    {
        return report.not_ready((&problem).into(), problem, false);
    }
    if let Some(problem) = &runtime.filing_problem {
        let message = format!("an event is stored, and is tried again: {problem}");
        return report.not_ready("FilingFailed", message, false);
    }
    if spec.suspend == Some(true) {
        return Report::ready("Suspended", "set spec.suspend to false to start it again");
    }
    match &runtime.forge_problem {
        Some(problem) => report.not_ready("ForgeUnreadable", problem, false),
        None => report,
    }
}
