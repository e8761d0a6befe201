//! Channels' accounts: which replica owns each, and how it fares.

use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::{Lease, Result, Store, Tenant};

/// The right to listen and send for one account. Once it has passed on, what it writes has no effect.
#[derive(Clone)]
pub struct AccountLease {
    pub(crate) tenant: Tenant,
    pub(crate) channel: String,
    pub(crate) lease: Lease,
}

/// The condition that `$1` to `$4`, as [`AccountLease::bound`] binds them, still own the account.
macro_rules! is_owner {
    () => {
        "exists (select from owned_accounts o where (o.tenant, o.channel, o.lease, o.lease_fence) = ($1, $2, $3, $4))"
    };
}
pub(crate) use is_owner;

#[derive(sqlx::FromRow)]
pub struct AccountState {
    /// These two are JSON, as the owner wrote it.
    pub health: Option<String>,
    pub last_refusal: Option<String>,
    /// The replica's name.
    pub owner: Option<String>,
    pub paired: i64,
    /// The latest, if it was within the hour.
    pub send_failure: Option<String>,
}

#[derive(Serialize, sqlx::FromRow)]
pub struct Backlog {
    /// Messages that are not yet sorted, that wait for a Binding, and that are not yet sent.
    pub waiting: i64,
    pub held: i64,
    pub unsent: i64,
    pub failed: i64,
}

/// Something that was given up on.
#[derive(Serialize, sqlx::FromRow)]
pub struct Loss {
    pub at: DateTime<Utc>,
    pub outbound: bool,
    pub chat: String,
    pub why: String,
}

fn columns<'a>(accounts: &[(&Tenant, &'a str)]) -> (Vec<i64>, Vec<&'a str>) {
    accounts
        .iter()
        .map(|(tenant, channel)| (tenant.id, *channel))
        .unzip()
}

impl Store {
    /// Takes each of these accounts that no other replica has.
    pub async fn take_accounts(
        &self,
        accounts: &[(&Tenant, &str)],
        lease: &Lease,
    ) -> Result<Vec<Option<AccountLease>>> {
        // The first test spares a write where the owner is alive. The second settles a race.
        let query = sqlx::query_as(
            "insert into accounts as a (tenant, channel, lease, lease_fence)
             select *, $3, $4 from unnest($1::bigint[], $2::text[]) wanted (tenant, channel) where not exists (
                 select from owned_accounts o where (o.tenant, o.channel) = (wanted.tenant, wanted.channel) and o.lease <> $3)
             order by tenant, channel
             on conflict (tenant, channel) do update set lease = $3, lease_fence = $4
             where a.lease = $3 or not exists (
                 select from leases l where l.name = a.lease and l.fence = a.lease_fence and l.expires_at > now())
             returning tenant, channel",
        );
        let (tenants, channels) = columns(accounts);
        let query = query
            .bind(tenants)
            .bind(channels)
            .bind(&lease.name)
            .bind(lease.fence);
        let taken = std::collections::HashSet::<(i64, String)>::from_iter(
            query.fetch_all(&self.pool).await?,
        );
        let account_lease = |(tenant, channel): &(&Tenant, &str)| {
            let account_lease = || AccountLease {
                tenant: (*tenant).clone(),
                channel: (*channel).into(),
                lease: lease.clone(),
            };
            taken
                .contains(&(tenant.id, (*channel).into()))
                .then(account_lease)
        };
        Ok(accounts.iter().map(account_lease).collect())
    }

    /// One for each, in their order.
    pub async fn account_states(&self, accounts: &[(&Tenant, &str)]) -> Result<Vec<AccountState>> {
        let query = sqlx::query_as(
            "select a.health, a.last_refusal, l.holder as owner,
                 (select count(*) from pairings p where (p.tenant, p.channel) = (w.tenant, w.channel) and approved_at is not null
                    and (p.bot = a.bot) is not false) as paired,
                 (select failure from traffic t where (t.tenant, t.channel) = (w.tenant, w.channel) and state = 'failed' and outbound
                      and settled_at > now() - interval '1 hour' order by settled_at desc limit 1) as send_failure
             from unnest($1::bigint[], $2::text[]) with ordinality w (tenant, channel, place)
             left join accounts a using (tenant, channel)
             left join leases l on (l.name, l.fence) = (a.lease, a.lease_fence) and l.expires_at > now()
             order by place",
        );
        let (tenants, channels) = columns(accounts);
        Ok(query
            .bind(tenants)
            .bind(channels)
            .fetch_all(&self.pool)
            .await?)
    }
}

impl Tenant {
    /// With the ten latest losses.
    pub async fn backlog(&self, channel: &str) -> Result<(Backlog, Vec<Loss>)> {
        let counts = sqlx::query_as(
            "select count(*) filter (where state = 'waiting' and not outbound) as waiting, count(*) filter (where state = 'held') as held,
                    count(*) filter (where state = 'waiting' and outbound) as unsent, count(*) filter (where state = 'failed') as failed
             from traffic where tenant = $1 and channel = $2 and (state = 'waiting' or state = 'held' or state = 'failed')",
        );
        let losses = sqlx::query_as(
            "select settled_at as at, outbound, lane as chat, failure as why from traffic
             where tenant = $1 and channel = $2 and state = 'failed' order by settled_at desc limit 10",
        );
        let counts = counts
            .bind(self.id)
            .bind(channel)
            .fetch_one(&self.pool)
            .await?;
        Ok((
            counts,
            losses
                .bind(self.id)
                .bind(channel)
                .fetch_all(&self.pool)
                .await?,
        ))
    }
}

impl AccountLease {
    pub fn tenant(&self) -> &Tenant {
        &self.tenant
    }

    pub(crate) fn bound(
        &self,
        sql: &'static str,
    ) -> sqlx::query::Query<'static, sqlx::Postgres, sqlx::postgres::PgArguments> {
        sqlx::query(sql)
            .bind(self.tenant.id)
            .bind(&self.channel)
            .bind(&self.lease.name)
            .bind(self.lease.fence)
    }

    pub async fn release(&self) -> Result<()> {
        let query = self.bound(
            "update accounts set lease = null, lease_fence = null where (tenant, channel, lease, lease_fence) = ($1, $2, $3, $4)",
        );
        Ok(query.execute(&self.tenant.pool).await.map(drop)?)
    }

    pub async fn cursor(&self) -> Result<Option<String>> {
        let query =
            sqlx::query_scalar("select cursor from accounts where tenant = $1 and channel = $2");
        Ok(query
            .bind(self.tenant.id)
            .bind(&self.channel)
            .fetch_one(&self.tenant.pool)
            .await?)
    }

    pub async fn set_cursor(&self, cursor: &str) -> Result<()> {
        self.set(
            concat!(
                "update accounts set cursor = $5 where tenant = $1 and channel = $2 and ",
                is_owner!()
            ),
            cursor,
        )
        .await
    }

    pub async fn set_health(&self, json: &str) -> Result<()> {
        self.set(
            concat!(
                "update accounts set health = $5 where tenant = $1 and channel = $2 and ",
                is_owner!()
            ),
            json,
        )
        .await
    }

    pub async fn set_last_refusal(&self, json: &str) -> Result<()> {
        self.set(
            concat!(
                "update accounts set last_refusal = $5 where tenant = $1 and channel = $2 and ",
                is_owner!()
            ),
            json,
        )
        .await
    }

    async fn set(&self, sql: &'static str, value: &str) -> Result<()> {
        Ok(self
            .bound(sql)
            .bind(value)
            .execute(&self.tenant.pool)
            .await
            .map(drop)?)
    }
}
