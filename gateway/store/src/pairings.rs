//! Strangers who have asked to be let in, and those who were.

use cadre_rules::channels::Paired;
use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::{AccountLease, Result, Tenant, accounts::is_owner};

/// How many requests an account may have at once. Each lasts an hour.
const PENDING_PAIRINGS: i64 = 3;

/// The pairings that count: those with the account's present bot that are approved, or have not run out.
macro_rules! current_pairings {
    () => {
        "select p.* from pairings p left join accounts a using (tenant, channel)
        where p.tenant = $1 and (p.bot = a.bot) is not false
        and (p.approved_at is not null or p.requested_at > now() - interval '1 hour') "
    };
}

#[derive(Clone, Default, Serialize, sqlx::FromRow)]
#[serde(rename_all = "camelCase")]
pub struct Pairing {
    pub channel: String,
    /// The platform, a colon and the id, as `allowFrom` takes it.
    pub sender: String,
    pub name: String,
    pub code: String,
    pub requested_at: DateTime<Utc>,
    pub approved_at: Option<DateTime<Utc>>,
    pub approved_by: Option<String>,
    /// JSON.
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
    /// Notes which bot the account is. That bot takes over the pairings that name none, and with `has_first`
    /// the oldest as its first.
    pub async fn set_bot(&self, bot: &str, has_first: bool) -> Result<()> {
        let query = self.bound(concat!(
            "with noted as (
                update accounts set bot = $5 where tenant = $1 and channel = $2 and ",
            is_owner!(),
            " returning bot
            ), oldest as (
                select sender from pairings where tenant = $1 and channel = $2 and (bot = $5) is not false
                and (is_first or approved_at is not null) order by is_first desc, approved_at limit 1
            )
            update pairings p set bot = noted.bot, is_first = $6 and p.sender in (select sender from oldest)
            from noted where p.tenant = $1 and p.channel = $2 and p.bot is null"
        ));
        query
            .bind(bot)
            .bind(has_first)
            .execute(&self.tenant.pool)
            .await?;
        Ok(())
    }
}

impl Tenant {
    /// The sender's pairing, approved or pending.
    pub async fn pairing(&self, channel: &str, sender: &str) -> Result<Option<Pairing>> {
        let query = sqlx::query_as(concat!(
            current_pairings!(),
            "and p.channel = $2 and p.sender = $3"
        ));
        Ok(query
            .bind(self.id)
            .bind(channel)
            .bind(sender)
            .fetch_optional(&self.pool)
            .await?)
    }

    /// For a sender who has none. Returns whether there was room. Two calls for one account must not overlap.
    pub async fn request_pairing(&self, request: &Pairing) -> Result<bool> {
        let query = sqlx::query(concat!(
            "insert into pairings as old (tenant, channel, sender, name, address, code, bot)
            select $1, $2, $3, $4, $5, $6, (select bot from accounts where tenant = $1 and channel = $2)
            where $7 > (select count(*) from (",
            current_pairings!(),
            "and p.channel = $2 and p.approved_at is null) pending)
            on conflict (tenant, channel, sender) do update set name = $4, address = $5, code = $6, requested_at = now(),
                approved_at = null, approved_by = null, is_owner = false, bot = excluded.bot,
                is_first = old.is_first and old.bot is not distinct from excluded.bot"
        ));
        let query = query
            .bind(self.id)
            .bind(&request.channel)
            .bind(&request.sender)
            .bind(&request.name)
            .bind(&request.address);
        Ok(query
            .bind(&request.code)
            .bind(PENDING_PAIRINGS)
            .execute(&self.pool)
            .await?
            .rows_affected()
            == 1)
    }

    /// Those that are pending come first.
    pub async fn pairings(&self, channels: &[String]) -> Result<Vec<Pairing>> {
        let query = sqlx::query_as(concat!(
            current_pairings!(),
            "and p.channel = any ($2) order by p.approved_at desc, p.requested_at"
        ));
        Ok(query
            .bind(self.id)
            .bind(channels)
            .fetch_all(&self.pool)
            .await?)
    }

    /// `may_be_first` says whether being the first to be paired makes an owner now. Returns the pairing as it then is.
    pub async fn approve_pairing(
        &self,
        pairing: &Pairing,
        by: &str,
        as_owner: bool,
        may_be_first: bool,
    ) -> Result<Pairing> {
        let approve = || {
            let query = sqlx::query_as(
                "update pairings p set approved_at = coalesce(approved_at, now()), approved_by = coalesce(approved_by, $4),
                    is_owner = is_owner or $5,
                    is_first = is_first or ($6 and approved_at is null and not exists (
                        select from pairings other where (other.tenant, other.channel) = ($1, $2)
                        and other.bot is not distinct from p.bot and (other.is_first or other.approved_at is not null)))
                where tenant = $1 and channel = $2 and sender = $3 returning *",
            );
            let query = query
                .bind(self.id)
                .bind(&pairing.channel)
                .bind(&pairing.sender)
                .bind(by);
            async {
                Ok(query
                    .bind(as_owner)
                    .bind(may_be_first)
                    .fetch_one(&self.pool)
                    .await?)
            }
        };
        let approved: Result<Pairing> = approve().await;
        match approved {
            // Someone else became the first while this statement ran.
            Err(error) if error.is_duplicate() => approve().await,
            other => other,
        }
    }

    /// The row runs out at once. The sweep deletes it, unless it is the first, so that no later person takes that place.
    pub async fn revoke_pairing(&self, pairing: &Pairing) -> Result<()> {
        let query = sqlx::query(
            "update pairings set approved_at = null, approved_by = null, is_owner = false, requested_at = 'epoch', name = ''
            where tenant = $1 and channel = $2 and sender = $3",
        );
        Ok(query
            .bind(self.id)
            .bind(&pairing.channel)
            .bind(&pairing.sender)
            .execute(&self.pool)
            .await
            .map(drop)?)
    }
}
