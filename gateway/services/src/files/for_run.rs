//! Works out which files a run for an Issue is given.

use std::collections::HashSet;

use cadre_core::error::ServiceResult;
use cadre_protocol::files::{IssueFile, IssueFiles, IssueLink};
use cadre_rules::{CompanyView, access::RunFacts, issues::is_closed};
use cadre_store::{FileRow, IssueFilter, IssueRow, Result, Tenant};
use kube::ResourceExt;

use super::deliverables::{self, Deliverable, live_parts};
use crate::caller::Caller;

/// A wake lists at most this many files, and as many links.
const LISTED: usize = 200;

/// A run gets files from these Issues.
#[derive(Default)]
struct Sources {
    /// This has the run's Issue and then all that it is part of, whose files are the task's input.
    lineage: Vec<String>,
    /// These are its parts, its blockers and their parts, whose results it builds on.
    contributors: Vec<IssueRow>,
}

impl Sources {
    /// No file passes between untrusted work and any other.
    async fn of(tenant: &Tenant, view: &CompanyView, issue: &str) -> Result<Self> {
        let mut lineage = Vec::from_iter(view.issues.lineage(issue).map(|above| above.name_any()));
        let rows = tenant.issues(IssueFilter::Named(&lineage)).await?;
        let Some(own) = rows.iter().find(|row| row.name == issue) else {
            return Ok(Self::default());
        };
        let has_same_mark = |row: &IssueRow| row.progress.untrusted == own.progress.untrusted;
        lineage.retain(|name| {
            rows.iter()
                .any(|row| row.name == *name && has_same_mark(row))
        });

        let mut contributors = live_parts(tenant, issue).await?;
        let mut blockers = own.spec.blocked_by.clone().unwrap_or_default();
        blockers.extend_from_slice(&own.progress.waited_for);
        if !blockers.is_empty() {
            for blocker in tenant.issues(IssueFilter::Named(&blockers)).await? {
                let parts = live_parts(tenant, &blocker.name).await?;
                contributors.push(blocker);
                contributors.extend(parts);
            }
        }
        contributors.retain(has_same_mark);
        Ok(Self {
            lineage,
            contributors,
        })
    }

    /// Returns the Issues whose work products count: the run's own, and its contributors.
    fn delivering(&self) -> Vec<String> {
        let contributors = self.contributors.iter().map(|row| &row.name);
        let own = self.lineage.first().into_iter();
        own.chain(contributors).cloned().collect()
    }

    /// Returns the Issues whose attachments all count. If a contributor was closed with no agent on
    /// it, a person did the work, and what they attached is its result.
    fn attaching(&self) -> Vec<String> {
        let is_by_person =
            |row: &&IssueRow| is_closed(row.progress.phase) && row.progress.assignee.is_none();
        let by_people = self.contributors.iter().filter(is_by_person);
        let by_people = by_people.map(|row| &row.name);
        self.lineage.iter().chain(by_people).cloned().collect()
    }
}

/// Returns whether the caller is a run that is given files of this Issue.
pub(super) async fn is_given_files_of(caller: &Caller, issue: &str) -> ServiceResult<bool> {
    let Some(own) = caller.run().and_then(|run| run.issue()) else {
        return Ok(false);
    };
    let sources = Sources::of(&caller.tenant, &caller.view, own).await?;
    let is_above = sources.lineage.iter().any(|name| name == issue);
    Ok(is_above || sources.contributors.iter().any(|row| row.name == issue))
}

pub async fn for_run(tenant: &Tenant, view: &CompanyView, run: RunFacts<'_>) -> Result<IssueFiles> {
    let Some(issue) = run.origin.issue() else {
        return Ok(IssueFiles::default());
    };
    let sources = Sources::of(tenant, view, issue).await?;
    let attached = tenant.latest_files(&sources.attaching()).await?;
    let products = tenant.products_of(&sources.delivering()).await?;
    let delivered = deliverables::read(tenant, products).await?;

    let own = view.issues.all.get(issue);
    let promised = own.and_then(|own| own.spec.deliverables.as_deref());
    Ok(IssueFiles {
        has_promises: !promised.unwrap_or_default().is_empty(),
        ..choose(issue, &run.agent.name_any(), attached, delivered)
    })
}

/// Takes each name of an Issue once, and leaves out what the agent itself put on its own Issue.
fn choose(
    issue: &str,
    agent: &str,
    attached: Vec<FileRow>,
    delivered: Vec<Deliverable>,
) -> IssueFiles {
    let mut candidates = attached;
    let mut links = Vec::new();
    for Deliverable { row, details, file } in delivered {
        candidates.extend(file);
        links.extend(details.url.map(|url| IssueLink {
            issue: row.issue,
            title: details.title,
            url,
        }));
    }
    let mut taken = HashSet::new();
    let mut files = Vec::new();
    for file in candidates {
        let is_new = taken.insert((file.issue.clone(), file.name.clone()));
        let file = IssueFile {
            id: file.id,
            issue: file.issue.unwrap_or_default(),
            name: file.name,
            size: file.size.unsigned_abs().into(),
            agent: file.is_by_agent.then_some(file.author),
        };
        let is_own_work = file.issue == issue && file.agent.as_deref() == Some(agent);
        if is_new && !is_own_work {
            files.push(file);
        }
    }
    let left_out = files.len().saturating_sub(LISTED) + links.len().saturating_sub(LISTED);
    files.truncate(LISTED);
    links.truncate(LISTED);
    IssueFiles {
        files,
        links,
        left_out,
        has_promises: false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(issue: &str, name: &str, author: &str) -> FileRow {
        FileRow {
            issue: Some(issue.into()),
            name: name.into(),
            author: author.into(),
            is_by_agent: true,
            ..FileRow::default()
        }
    }

    #[test]
    fn an_agent_gets_each_file_once_and_not_its_own_work_on_this_issue() {
        let attached = vec![
            file("own", "mine.txt", "dev"),
            file("own", "theirs.txt", "qa"),
            file("own", "theirs.txt", "qa"),
            file("above", "mine.txt", "dev"),
        ];
        let files = choose("own", "dev", attached, Vec::new()).files;
        let path = |file: &IssueFile| format!("{}/{}", file.issue, file.name);
        let paths = Vec::from_iter(files.iter().map(path));
        assert_eq!(paths, ["own/theirs.txt", "above/mine.txt"]);
    }

    #[test]
    fn files_past_the_limit_are_counted() {
        let attached = (0..=LISTED).map(|number| file("part", &number.to_string(), "dev"));
        let chosen = choose("own", "cto", attached.collect(), Vec::new());
        assert_eq!((chosen.files.len(), chosen.left_out), (LISTED, 1));
    }
}
