//! Computes a Repository's conditions, from its spec and from what the gateway found.

use cadre_crds::{Repository, Status};
use cadre_rules::{
    CompanyView,
    repositories::{Location, check_secret},
};
use cadre_watch::Cache;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{
    context::Context,
    reconcile::Reconciled,
    status::{HasStatus, Report},
};

/// The gateway reports these reasons. A condition's reason is never a text from elsewhere.
const FAILURES: [&str; 5] = [
    "AuthFailed",
    "NotFound",
    "RateLimited",
    "Redirected",
    "Refused",
];

impl HasStatus for Repository {
    fn common(&self) -> Option<&Status> {
        Some(&self.status.as_ref()?.common)
    }

    fn field(&self, name: &str) -> Option<Value> {
        json!(self.status).get(name).cloned()
    }
}

impl Reconciled for Repository {
    fn cache(context: &Context) -> &Cache<Self> {
        &context.directory.repositories
    }

    fn report(&self, _: &CompanyView, context: &Context) -> Report {
        let namespace = self.namespace().unwrap_or_default();
        let location = Location::of(&self.spec);
        let secret = check_secret(self, |name, key| {
            context.secrets.check(&namespace, name, key)
        });
        let report = Report::ready("Reconciled", "its address and its credential can be read")
            .field(
                "forge",
                location.as_ref().ok().map(|location| location.forge),
            );
        let report = match (location, secret) {
            (Err(problem), _) => report.not_ready("UrlInvalid", problem, true),
            (_, Err(problem)) => report.not_ready((&problem).into(), problem, false),
            _ => report,
        };
        with_connection(report, self)
    }
}

fn with_connection(report: Report, repository: &Repository) -> Report {
    let runtime = repository
        .status
        .as_ref()
        .and_then(|status| status.runtime.as_ref());
    let Some(runtime) =
        runtime.filter(|runtime| Some(runtime.generation) == repository.metadata.generation)
    else {
        return report.condition(
            "Connected",
            false,
            "Connecting",
            "no gateway has tried it yet",
        );
    };
    let Some(reason) = &runtime.reason else {
        return report.condition("Connected", true, "Connected", "the gateway can read it");
    };
    let reason = FAILURES
        .into_iter()
        .find(|known| known == reason)
        .unwrap_or("Unreachable");
    report.condition(
        "Connected",
        false,
        reason,
        runtime.message.as_deref().unwrap_or_default(),
    )
}
