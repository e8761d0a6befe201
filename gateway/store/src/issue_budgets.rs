//! Finds the Budgets that cover an Issue, and what an Issue has cost with its parts.
//!
//! The links between Issues come from their rows, as they do when the ledger adds up a limit. So a
//! watch that lags, or a parent whose resource is gone, takes no part out of a Budget.

use std::collections::HashMap;

use cadre_rules::{
    CompanyView,
    budget::{Limit, Scope},
};

use crate::{Result, Tenant};

impl Tenant {
    /// Returns the Budgets of this Issue, and of all that it is part of. A company that has no
    /// Budget for any Issue is spared the query.
    pub async fn issue_limits<'a>(
        &self,
        view: &'a CompanyView,
        issue: Option<&str>,
    ) -> Result<Vec<&'a Limit>> {
        let Some(issue) = issue.filter(|_| view.has_issue_budgets()) else {
            return Ok(Vec::new());
        };
        let query = sqlx::query_scalar!(
            r#"with recursive line (name) as (
                   select $2::text
                   union
                   select issue_parent(i.spec) from line
                   join issues i on i.tenant = $1 and i.name = line.name
               )
               select name as "name!" from line where name is not null"#,
            self.id,
            issue,
        );
        let mut limits = Vec::new();
        for name in query.fetch_all(&self.pool).await? {
            limits.extend(view.limits_of(&Scope::Issue(name)));
        }
        Ok(limits)
    }

    /// Returns the Issues for which the agent has a message waiting that such a Budget stops.
    pub async fn held_issues(&self, view: &CompanyView, agent: &str) -> Result<Vec<String>> {
        if !view.has_issue_budgets() {
            return Ok(Vec::new());
        }
        let query = sqlx::query_scalar!(
            r#"select distinct issue as "issue!" from inbox
               where tenant = $1 and agent = $2 and state = 'queued' and issue is not null"#,
            self.id,
            agent,
        );
        let mut held = Vec::new();
        for issue in query.fetch_all(&self.pool).await? {
            let limits = self.issue_limits(view, Some(&issue)).await?;
            let balances = self.balances(&limits).await?;
            if balances.stop(&limits, agent).is_some() {
                held.push(issue);
            }
        }
        Ok(held)
    }

    /// Returns the nanodollars that each of these Issues has ever cost, with its parts.
    pub async fn spent_with_parts(&self, issues: &[String]) -> Result<HashMap<String, i64>> {
        let query = sqlx::query!(
            r#"select n.name as "name!", coalesce(sum((
                       select nanos from counters c
                       where (c.tenant, c.scope, c.period) = ($1, s.scope, 'lifetime')
                   )), 0)::bigint as "nanos!"
               from unnest($2::text[]) n(name),
                   unnest(counted_scopes($1, 'issue/' || n.name)) s(scope)
               group by n.name"#,
            self.id,
            issues,
        );
        let rows = query.fetch_all(&self.pool).await?;
        Ok(rows.into_iter().map(|row| (row.name, row.nanos)).collect())
    }
}
