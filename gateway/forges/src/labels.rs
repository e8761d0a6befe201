//! Finds the issues on which a writer has set a label.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use moka::sync::Cache;
use serde::Deserialize;

use crate::{Forge, ForgeError, error::if_found};

/// A forge's times are whole seconds, and its clock may differ from ours. So an issue that changed
/// this recently may change again and show the same time.
const SETTLING_TIME: TimeDelta = TimeDelta::minutes(5);
const CACHE_TIME: Duration = Duration::from_secs(3600);
const MAX_CACHED_ISSUES: u64 = 10_000;

/// This is an open issue of the forge's own tracker. The aliases are GitLab's names.
#[derive(Clone, Debug, Deserialize)]
pub struct ForgeIssue {
    #[serde(alias = "iid")]
    pub number: i64,
    pub title: String,
    #[serde(alias = "description")]
    pub body: Option<String>,
    #[serde(rename = "html_url", alias = "web_url")]
    pub url: String,
    updated_at: DateTime<Utc>,
    labels: Option<Vec<Label>>,
    /// GitHub lists pull requests among the issues.
    pull_request: Option<serde_json::Value>,
}

/// GitLab's list of issues has only the names.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub(crate) enum Label {
    Name(String),
    Object { name: String },
}

impl Label {
    pub(crate) fn is(&self, wanted: &str) -> bool {
        let (Self::Name(name) | Self::Object { name }) = self;
        name.to_lowercase() == wanted.to_lowercase()
    }
}

/// Someone with write access has set a label.
#[derive(Clone, Debug)]
pub struct Labelling {
    /// Setting the label again makes another id.
    pub id: i64,
    pub by: String,
}

pub struct LabelledIssue {
    pub issue: ForgeIssue,
    pub labelling: Labelling,
}

#[derive(PartialEq, Eq, Hash)]
struct IssueVersion {
    number: i64,
    label: String,
    updated_at: DateTime<Utc>,
}

/// Remembers who set each label, so that a poll of quiet issues takes one request.
pub(crate) struct Labellings(Cache<IssueVersion, Option<Labelling>>);

impl Labellings {
    pub(crate) fn new() -> Self {
        let builder = Cache::builder().max_capacity(MAX_CACHED_ISSUES);
        Self(builder.time_to_live(CACHE_TIME).build())
    }

    /// Returns the oldest issue first.
    pub(crate) async fn find(
        &self,
        forge: &dyn Forge,
        label: &str,
    ) -> Result<Vec<LabelledIssue>, ForgeError> {
        let mut issues = forge.open_issues(label).await?;
        // Gitea ignores a filter by a label that does not exist.
        issues.retain(|issue| issue.labels.iter().flatten().any(|own| own.is(label)));
        issues.retain(|issue| issue.pull_request.is_none());
        issues.sort_by_key(|issue| issue.number);
        let mut found = Vec::new();
        for issue in issues {
            if let Some(labelling) = self.of_issue(forge, &issue, label).await? {
                found.push(LabelledIssue { issue, labelling });
            }
        }
        Ok(found)
    }

    async fn of_issue(
        &self,
        forge: &dyn Forge,
        issue: &ForgeIssue,
        label: &str,
    ) -> Result<Option<Labelling>, ForgeError> {
        let version = IssueVersion {
            number: issue.number,
            label: label.into(),
            updated_at: issue.updated_at,
        };
        if let Some(known) = self.0.get(&version) {
            return Ok(known);
        }
        // The issue may have been deleted since it was listed.
        let labelling = if_found(forge.labelling(issue.number, label).await)?.flatten();
        if Utc::now() - issue.updated_at > SETTLING_TIME {
            self.0.insert(version, labelling.clone());
        }
        Ok(labelling)
    }
}
