//! Finds out who asked for an Issue, and says how the gateway knows.

use cadre_core::{Core, error::ServiceResult};
use cadre_crds::{Issue, ROUTINE_LABEL};
use cadre_rules::trust::Origin;
use cadre_store::{About, Entity, IssueRow, LogEntry, Tenant};
use kube::{Api, ResourceExt, api::ListParams};
use serde::Serialize;

const FILED: &str = "issue.filed";
/// The clocks of the API server and the database may differ by this much.
const CLOCK_SKEW_SECONDS: i64 = 60;

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub(super) enum Asker {
    /// This person filed it through the gateway, which checked their token.
    User {
        name: String,
    },
    /// A run of this agent filed it. `cause` is where that run's message came from, if that message
    /// is still kept.
    Agent {
        name: String,
        cause: Option<Origin>,
    },
    /// The gateway filed it for an event that this Trigger accepted.
    Trigger {
        name: String,
    },
    /// The resource's label names this Routine. Whoever may edit the Issue can write that label.
    RoutineLabel {
        name: String,
    },
    /// It was written straight to the API server, which keeps no user's name. This is only what the
    /// program that wrote its title called itself.
    FieldManager {
        name: String,
    },
    Unknown,
}

pub(super) async fn find(
    core: &Core,
    tenant: &Tenant,
    namespace: &str,
    row: &IssueRow,
) -> ServiceResult<Asker> {
    let about = About {
        entity: Some(Entity {
            kind: "issue",
            name: &row.name,
        }),
        actions: &[FILED],
        key: None,
    };
    let cached = core.cluster.directory.issues.get(namespace, &row.name);
    let filing = tenant.events(about, 1).await?.pop();
    let filing = filing.filter(|filing| is_of_this_work(filing, row, cached.as_deref()));
    match filing {
        Some(filing) if filing.actor_type == "agent" => {
            let cause = tenant.cause_of("issue", &row.name, &[FILED]).await?;
            Ok(Asker::Agent {
                name: filing.actor,
                cause: cause.map(|cause| cause.provenance.origin),
            })
        }
        Some(filing) => Ok(match filing.details["trigger"].as_str() {
            Some(name) => Asker::Trigger { name: name.into() },
            None => Asker::User { name: filing.actor },
        }),
        None if cached.is_some() => ask_api_server(core, namespace, row).await,
        None => Ok(Asker::Unknown),
    }
}

/// The log is kept by name, so a filing may be of an earlier Issue whose name was used again.
fn is_of_this_work(filing: &LogEntry, row: &IssueRow, resource: Option<&Issue>) -> bool {
    let created = resource.and_then(|issue| issue.creation_timestamp());
    let latest = filing.created_at.timestamp() + CLOCK_SKEW_SECONDS;
    let is_newer = created.is_some_and(|time| time.0.as_second() > latest);
    row.progress.earlier_turns == 0 && (!is_newer || row.progress.is_reapplied)
}

/// The watch cache drops managed fields, and the gateway may list Issues but not get them.
async fn ask_api_server(core: &Core, namespace: &str, row: &IssueRow) -> ServiceResult<Asker> {
    let issues = Api::<Issue>::namespaced(core.cluster.client.clone(), namespace);
    let named = ListParams::default().fields(&format!("metadata.name={}", row.name));
    let listed = issues.list(&named).await?.items;
    let same = listed.iter().find(|issue| issue.uid() == row.progress.uid);
    Ok(same.map_or(Asker::Unknown, from_metadata))
}

fn from_metadata(issue: &Issue) -> Asker {
    if let Some(routine) = issue.labels().get(ROUTINE_LABEL) {
        return Asker::RoutineLabel {
            name: routine.clone(),
        };
    }
    let owns_title = issue.managed_fields().iter().find(|entry| {
        let fields = entry.fields_v1.as_ref();
        fields.is_some_and(|fields| fields.0.pointer("/f:spec/f:title").is_some())
    });
    match owns_title.and_then(|entry| entry.manager.clone()) {
        Some(name) => Asker::FieldManager { name },
        None => Asker::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use chrono::DateTime;
    use serde_json::{Value, json};

    use super::*;

    fn issue(metadata: Value) -> Issue {
        let mut issue = Issue::new("page", Default::default());
        issue.metadata = serde_json::from_value(metadata).unwrap();
        issue
    }

    #[test]
    fn the_field_manager_is_the_one_that_wrote_the_title() {
        let applied = issue(json!({"managedFields": [
            {"manager": "cadre-controller", "fieldsV1": {"f:status": {}}},
            {"manager": "argocd", "fieldsV1": {"f:spec": {"f:title": {}}}},
        ]}));
        let name = "argocd".to_owned();
        assert_eq!(from_metadata(&applied), Asker::FieldManager { name });
        assert_eq!(from_metadata(&issue(json!({}))), Asker::Unknown);
    }

    #[test]
    fn a_filing_is_not_credited_with_a_later_issue_of_its_name() {
        let filing = LogEntry {
            created_at: DateTime::UNIX_EPOCH,
            ..crate::work::event("page", FILED, json!({}))
        };
        let filed = issue(json!({"creationTimestamp": "1970-01-01T00:00:01Z"}));
        let later = issue(json!({"creationTimestamp": "1970-01-02T00:00:00Z"}));
        let mut row = IssueRow::default();
        assert!(is_of_this_work(&filing, &row, Some(&filed)));
        assert!(!is_of_this_work(&filing, &row, Some(&later)));
        row.progress.is_reapplied = true;
        assert!(is_of_this_work(&filing, &row, Some(&later)));
        row.progress.earlier_turns = 2;
        assert!(!is_of_this_work(&filing, &row, None));
    }
}
