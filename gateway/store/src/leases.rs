//! Locks that end by themselves, on the database's clock.

use std::time::Duration;

use crate::{AgentLease, Result, Store};

/// A lease as it was granted. Once its fence is out of date, it grants nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Lease {
    pub(crate) name: String,
    pub(crate) fence: i64,
}

impl Store {
    /// Takes the lease if it is free or has run out. A process that restarts under its old
    /// `holder` name takes over from its former self.
    pub async fn acquire(&self, name: &str, holder: &str, term: Duration) -> Result<Option<Lease>> {
        // A fence begins at the current time, so that a lease that was forgotten never comes back
        // with the same fence.
        let query = sqlx::query_scalar!(
            "insert into leases
             values ($1, $2, (extract(epoch from now()) * 1e6)::bigint, now() + $3::interval)
             on conflict (name) do update
             set holder = $2, fence = leases.fence + 1, expires_at = now() + $3
             where leases.holder = $2 or leases.expires_at <= now()
             returning fence",
            name,
            holder,
            term as _,
        );
        let fence = query.fetch_optional(&self.pool).await?;
        Ok(fence.map(|fence| Lease {
            name: name.into(),
            fence,
        }))
    }

    /// Extends the lease, and returns whether it was still held. A `term` of zero gives it up.
    pub async fn renew(&self, lease: &Lease, term: Duration) -> Result<bool> {
        let query = sqlx::query!(
            "update leases set expires_at = now() + $3::interval
             where name = $1 and fence = $2 and expires_at > now()",
            lease.name,
            lease.fence,
            term as _,
        );
        Ok(query.execute(&self.pool).await?.rows_affected() == 1)
    }

    /// Returns the agents' connections whose replica has lost its lease, each with its namespace.
    pub async fn orphans(&self) -> Result<Vec<(String, AgentLease)>> {
        let query = sqlx::query!(
            "select t.namespace, a.tenant, a.name, a.fence
             from agents a join tenants t on t.id = a.tenant
             where a.lease is not null and not exists (
                 select from leases l
                 where l.name = a.lease and l.fence = a.lease_fence and l.expires_at > now())",
        );
        let mut orphans = Vec::new();
        for row in query.fetch_all(&self.pool).await? {
            let lease = AgentLease {
                tenant: self.bind(row.tenant),
                agent: row.name,
                fence: row.fence,
            };
            orphans.push((row.namespace, lease));
        }
        Ok(orphans)
    }

    /// Forgets the leases under `prefix` that have run out, and says whether there were any.
    pub async fn forget_expired(&self, prefix: &str) -> Result<bool> {
        let query = sqlx::query!(
            "delete from leases l where starts_with(name, $1) and expires_at <= now()
             and not exists (select from agents a where a.lease = l.name)",
            prefix,
        );
        Ok(query.execute(&self.pool).await?.rows_affected() > 0)
    }
}
