//! Reads an Issue together with its parts. Rows outlive their resources, so a part that has been
//! deleted still counts.

use cadre_rules::issues::{Progress, PullRequest};
use serde::Serialize;

use crate::{Counts, Result, Tenant, costs::counts_of};

/// This says where an Issue's cost may be rolled up to.
#[derive(Default)]
pub struct IssueLink {
    pub name: String,
    pub parent: Option<String>,
    pub pull_request: Option<PullRequest>,
}

/// One agent's settled calls to one model.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelUse {
    pub agent: String,
    pub model: String,
    /// These calls did not pass the proxy, so their counts and cost are the caller's word.
    pub reported: bool,
    pub calls: i64,
    pub estimated: i64,
    pub unpriced: i64,
    #[serde(flatten)]
    pub counts: Counts,
}

/// The sums of the settled calls for some Issues.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct IssuesCost {
    pub calls: i64,
    pub unpriced: i64,
    pub nanodollars: i64,
    /// This much of `nanodollars` was only reported.
    pub reported_nanodollars: i64,
}

impl Tenant {
    /// Lists the names of an Issue's parts, at any depth.
    pub async fn parts_of(&self, issue: &str) -> Result<Vec<String>> {
        // `union` drops a name that comes round again, so a cycle of parents ends.
        let query = sqlx::query_scalar!(
            r#"with recursive tree (name) as (
                   select $2::text
                   union
                   select i.name from tree
                   join issues i on i.tenant = $1 and issue_parent(i.spec) = tree.name
               )
               select name as "name!" from tree where name <> $2 order by name"#,
            self.id,
            issue,
        );
        Ok(query.fetch_all(&self.pool).await?)
    }

    /// Returns these Issues, and all that they are part of.
    pub async fn issues_and_ancestors(&self, issues: &[String]) -> Result<Vec<IssueLink>> {
        let query = sqlx::query!(
            r#"with recursive line (name) as (
                   select unnest($2::text[])
                   union
                   select issue_parent(i.spec) from line
                   join issues i on i.tenant = $1 and i.name = line.name
               )
               select i.name as "name!", issue_parent(i.spec) as "parent?",
                   i.progress as "progress!"
               from line join issues i on i.tenant = $1 and i.name = line.name"#,
            self.id,
            issues,
        );
        let mut links = Vec::new();
        for row in query.fetch_all(&self.pool).await? {
            let progress: Progress = serde_json::from_str(&row.progress)?;
            links.push(IssueLink {
                name: row.name,
                parent: row.parent,
                pull_request: progress.pull_request,
            });
        }
        Ok(links)
    }

    /// Returns whether a run or a model call for one of these Issues is going on, or a run is about
    /// to begin. A paused agent's message may wait for ever, so it counts for only ten minutes.
    pub async fn is_working_on(&self, issues: &[String]) -> Result<bool> {
        let query = sqlx::query_scalar!(
            r#"select exists (
                   select from inbox
                   where tenant = $1 and issue = any ($2) and state in ('queued', 'running')
                       and (state = 'running' or outage_since is not null
                           or received_at > now() - interval '10 minutes')
               ) or exists (
                   select from calls where tenant = $1 and issue = any ($2) and state = 'open'
               ) as "working!""#,
            self.id,
            issues,
        );
        Ok(query.fetch_one(&self.pool).await?)
    }

    /// Lists the agents that acted on these Issues or called a model for them, in the order in
    /// which they first did.
    pub async fn agents_on(&self, issues: &[String]) -> Result<Vec<String>> {
        let query = sqlx::query_scalar!(
            r#"select agent as "agent!" from (
                   select actor as agent, created_at as acted_at from activity
                   where tenant = $1 and entity_type = 'issue' and entity = any ($2)
                       and actor_type = 'agent'
                   union all
                   select agent, started_at from calls where tenant = $1 and issue = any ($2)
               ) acts group by agent order by min(acted_at), agent"#,
            self.id,
            issues,
        );
        Ok(query.fetch_all(&self.pool).await?)
    }

    /// Sums the calls for these Issues by agent and model, most expensive first.
    pub async fn models_used_on(&self, issues: &[String], limit: u16) -> Result<Vec<ModelUse>> {
        let query = sqlx::query!(
            r#"select agent as "agent!", provider || '/' || model as "model!",
                   state = 'reported' as "reported!",
                   count(*) as "calls!",
                   count(*) filter (where state = 'estimated') as "estimated!",
                   count(*) filter (where nanos is null) as "unpriced!",
                   sum(nanos)::bigint as "nanodollars?",
                   sum(input_tokens)::bigint as "input_tokens!",
                   sum(cache_read_tokens)::bigint as "cache_read_tokens!",
                   sum(cache_write_tokens)::bigint as "cache_write_tokens!",
                   sum(output_tokens)::bigint as "output_tokens!",
                   sum(reasoning_tokens)::bigint as "reasoning_tokens!"
               from calls
               where tenant = $1 and issue = any ($2) and state not in ('open', 'failed')
               group by 1, 2, 3 order by sum(nanos) desc nulls last, 1, 2, 3 limit $3"#,
            self.id,
            issues,
            i64::from(limit),
        );
        let query = query.map(|row| ModelUse {
            agent: row.agent,
            model: row.model,
            reported: row.reported,
            calls: row.calls,
            estimated: row.estimated,
            unpriced: row.unpriced,
            counts: counts_of!(row),
        });
        Ok(query.fetch_all(&self.pool).await?)
    }

    pub async fn cost_of(&self, issues: &[String]) -> Result<IssuesCost> {
        let query = sqlx::query_as!(
            IssuesCost,
            r#"select count(*) as "calls!",
                   count(*) filter (where nanos is null) as "unpriced!",
                   coalesce(sum(nanos), 0)::bigint as "nanodollars!",
                   coalesce(sum(nanos) filter (where state = 'reported'), 0)::bigint
                       as "reported_nanodollars!"
               from calls
               where tenant = $1 and issue = any ($2) and state not in ('open', 'failed')"#,
            self.id,
            issues,
        );
        Ok(query.fetch_one(&self.pool).await?)
    }
}
