//! Strangers who have asked to be let in, and those who were.
//!
//! A pairing counts if it was made with the account's present bot, and is either approved or less
//! than an hour old.

use cadre_rules::channels::Paired;
use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::{AccountLease, Error, Result, Tenant};

/// An account may have this many requests at once. Each lasts an hour.
const PENDING_PAIRINGS: i64 = 3;

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pairing {
    pub channel: String,
    /// This is the platform, a colon and the id, as `allowFrom` takes it.
    pub sender: String,
    pub name: String,
    pub code: String,
    pub requested_at: DateTime<Utc>,
    pub approved_at: Option<DateTime<Utc>>,
    pub approved_by: Option<String>,
    /// This is JSON.
    #[serde(skip)]
    pub address: String,
    #[serde(skip)]
    pub is_first: bool,
    #[serde(skip)]
    pub is_owner: bool,
}

impl Pairing {
    pub fn standing(&self) -> Paired {
        match self.approved_at {
            None => Paired::No,
            Some(_) if self.is_owner => Paired::AsOwner,
            Some(_) if self.is_first => Paired::First,
            Some(_) => Paired::Later,
        }
    }
}

impl AccountLease {
    /// Records which bot the account is. That bot takes over the pairings that name none. With
    /// `has_first`, the oldest of them becomes its first.
    pub async fn set_bot(&self, bot: &str, has_first: bool) -> Result<()> {
        let query = sqlx::query!(
            "with noted as (
                 update accounts set bot = $5 where tenant = $1 and channel = $2 and exists (
                     select from owned_accounts o
                     where (o.tenant, o.channel, o.lease, o.lease_fence) = ($1, $2, $3, $4))
                 returning bot
             ), oldest as (
                 select sender from pairings
                 where tenant = $1 and channel = $2 and (bot = $5) is not false
                     and (is_first or approved_at is not null)
                 order by is_first desc, approved_at limit 1
             )
             update pairings p
             set bot = noted.bot, is_first = $6 and p.sender in (select sender from oldest)
             from noted where p.tenant = $1 and p.channel = $2 and p.bot is null",
            self.tenant.id,
            self.channel,
            self.lease.name,
            self.lease.fence,
            bot,
            has_first,
        );
        query.execute(&self.tenant.pool).await?;
        Ok(())
    }
}

impl Tenant {
    /// Returns the sender's pairing, whether it is approved or pending.
    pub async fn pairing(&self, channel: &str, sender: &str) -> Result<Option<Pairing>> {
        let query = sqlx::query_as!(
            Pairing,
            "select p.channel, p.sender, p.name, p.address, p.code, p.requested_at,
                 p.approved_at, p.approved_by, p.is_first, p.is_owner
             from pairings p left join accounts a using (tenant, channel)
             where p.tenant = $1 and (p.bot = a.bot) is not false
                 and (p.approved_at is not null or p.requested_at > now() - interval '1 hour')
                 and p.channel = $2 and p.sender = $3",
            self.id,
            channel,
            sender,
        );
        Ok(query.fetch_optional(&self.pool).await?)
    }

    /// Stores a request from a sender who has no pairing. Returns whether there was room. Two calls
    /// for one account must not overlap.
    pub async fn request_pairing(&self, request: &Pairing) -> Result<bool> {
        let query = sqlx::query!(
            "insert into pairings as old (tenant, channel, sender, name, address, code, bot)
             select $1, $2, $3, $4, $5, $6,
                 (select bot from accounts where tenant = $1 and channel = $2)
             where $7 > (
                 select count(*) from pairings p left join accounts a using (tenant, channel)
                 where p.tenant = $1 and (p.bot = a.bot) is not false
                     and (p.approved_at is not null or p.requested_at > now() - interval '1 hour')
                     and p.channel = $2 and p.approved_at is null)
             on conflict (tenant, channel, sender) do update
             set name = $4, address = $5, code = $6, requested_at = now(),
                 approved_at = null, approved_by = null, is_owner = false, bot = excluded.bot,
                 is_first = old.is_first and old.bot is not distinct from excluded.bot",
            self.id,
            request.channel,
            request.sender,
            request.name,
            request.address,
            request.code,
            PENDING_PAIRINGS,
        );
        Ok(query.execute(&self.pool).await?.rows_affected() == 1)
    }

    /// Lists the pairings of these channels. Those that are pending come first.
    pub async fn pairings(&self, channels: &[String]) -> Result<Vec<Pairing>> {
        let query = sqlx::query_as!(
            Pairing,
            "select p.channel, p.sender, p.name, p.address, p.code, p.requested_at,
                 p.approved_at, p.approved_by, p.is_first, p.is_owner
             from pairings p left join accounts a using (tenant, channel)
             where p.tenant = $1 and (p.bot = a.bot) is not false
                 and (p.approved_at is not null or p.requested_at > now() - interval '1 hour')
                 and p.channel = any ($2)
             order by p.approved_at desc, p.requested_at",
            self.id,
            channels,
        );
        Ok(query.fetch_all(&self.pool).await?)
    }

    /// Approves a pairing, and returns it as it then is. `may_be_first` says whether being the
    /// first to be paired makes an owner now.
    pub async fn approve_pairing(
        &self,
        pairing: &Pairing,
        by: &str,
        as_owner: bool,
        may_be_first: bool,
    ) -> Result<Pairing> {
        let approve = || {
            let query = sqlx::query_as!(
                Pairing,
                "update pairings p
                 set approved_at = coalesce(approved_at, now()),
                     approved_by = coalesce(approved_by, $4),
                     is_owner = is_owner or $5,
                     is_first = is_first or ($6 and approved_at is null and not exists (
                         select from pairings other where (other.tenant, other.channel) = ($1, $2)
                             and other.bot is not distinct from p.bot
                             and (other.is_first or other.approved_at is not null)))
                 where tenant = $1 and channel = $2 and sender = $3
                 returning channel, sender, name, address, code, requested_at,
                     approved_at, approved_by, is_first, is_owner",
                self.id,
                pairing.channel,
                pairing.sender,
                by,
                as_owner,
                may_be_first,
            );
            query.fetch_one(&self.pool)
        };
        match approve().await.map_err(Error::from) {
            // Someone else became the first while this statement ran.
            Err(error) if error.is_duplicate() => Ok(approve().await?),
            other => other,
        }
    }

    /// Makes the pairing expire at once. The sweep deletes its row unless it is the first, which
    /// stays so that no later person takes that place.
    pub async fn revoke_pairing(&self, pairing: &Pairing) -> Result<()> {
        let query = sqlx::query!(
            "update pairings set approved_at = null, approved_by = null, is_owner = false,
                 requested_at = 'epoch', name = ''
             where tenant = $1 and channel = $2 and sender = $3",
            self.id,
            pairing.channel,
            pairing.sender,
        );
        query.execute(&self.pool).await?;
        Ok(())
    }
}
