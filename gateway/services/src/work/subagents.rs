//! The report of a sub-agent that works for an Issue is that Issue's next turn.

use cadre_protocol::quoted;
use cadre_rules::issues::{is_closed, reasons};
use cadre_store::{About, Entity, IssueFilter, IssueRow, LogEntry, Report, Result, Tenant};
use serde_json::json;
use uuid::Uuid;

use super::{event, wake::session_key};

const REPORTED: &str = "issue.subagent_reported";

/// Stores `said` for the Issue's next turn. Returns false if the report is not for an Issue's
/// session.
pub(crate) async fn take_report(
    tenant: &Tenant,
    message: Uuid,
    report: &Report,
    said: &str,
) -> Result<bool> {
    let (Some(issue), Some(relay)) = (&report.attribution.issue, &report.input.relay) else {
        return Ok(false);
    };
    let Some(label) = &relay.label else {
        return Ok(false);
    };
    let key = message.to_string();
    let text = format!(
        "Your sub-agent {label} has ended, and reports:\n{}",
        quoted(said)
    );
    loop {
        let row = tenant
            .issues(IssueFilter::Named(std::slice::from_ref(issue)))
            .await?
            .pop();
        let Some(mut row) = row.filter(|row| session_key(row) == relay.session_key) else {
            return Ok(false);
        };
        if find(tenant, issue, &key).await?.is_some() {
            return Ok(true);
        }
        if !is_closed(row.progress.phase) {
            row.progress.wake(&relay.agent, reasons::SUBAGENT_REPORTED);
            row.progress.add_report(&relay.agent, &key);
        }
        let entry = event(issue, REPORTED, json!({"key": key, "body": text}));
        if tenant.save_issue(&row, &[entry]).await? {
            return Ok(true);
        }
    }
}

/// Returns the reports that the Issue's current turn is to be told.
pub(super) async fn reports(tenant: &Tenant, row: &IssueRow) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for key in &row.progress.turn.reports {
        let entry = find(tenant, &row.name, key).await?;
        texts.extend(entry.and_then(|entry| entry.details["body"].as_str().map(String::from)));
    }
    Ok(texts)
}

async fn find(tenant: &Tenant, issue: &str, key: &str) -> Result<Option<LogEntry>> {
    let about = About {
        entity: Some(Entity {
            kind: "issue",
            name: issue,
        }),
        actions: &[REPORTED],
        key: Some(key),
    };
    Ok(tenant.events(about, 1).await?.pop())
}
