//! Strangers who have asked to be let in, and those who were.

use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::{Result, Tenant};

/// How many requests an account may have at once. Each lasts an hour.
const PENDING_PAIRINGS: i64 = 3;

#[derive(Serialize, sqlx::FromRow)]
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
}

impl Tenant {
    /// The sender's pairing, approved or pending.
    pub async fn pairing(&self, channel: &str, sender: &str) -> Result<Option<Pairing>> {
        let query = sqlx::query_as(
            "select * from pairings where tenant = $1 and channel = $2 and sender = $3
             and (approved_at is not null or requested_at > now() - interval '1 hour')",
        );
        Ok(query.bind(self.id).bind(channel).bind(sender).fetch_optional(&self.pool).await?)
    }

    /// For a sender who has none. Returns whether there was room. Two calls for one account must not overlap.
    pub async fn request_pairing(&self, request: &Pairing) -> Result<bool> {
        let query = sqlx::query(
            "insert into pairings as p (tenant, channel, sender, name, address, code) select $1, $2, $3, $4, $5, $6
             where $7 > (select count(*) from pairings where tenant = $1 and channel = $2
                         and approved_at is null and requested_at > now() - interval '1 hour')
             on conflict (tenant, channel, sender) do update set name = $4, address = $5, code = $6, requested_at = now()",
        );
        let query =
            query.bind(self.id).bind(&request.channel).bind(&request.sender).bind(&request.name).bind(&request.address);
        Ok(query.bind(&request.code).bind(PENDING_PAIRINGS).execute(&self.pool).await?.rows_affected() == 1)
    }

    /// Those that are pending come first.
    pub async fn pairings(&self, channels: &[String]) -> Result<Vec<Pairing>> {
        let query = sqlx::query_as(
            "select * from pairings where tenant = $1 and channel = any ($2)
             and (approved_at is not null or requested_at > now() - interval '1 hour') order by approved_at desc, requested_at",
        );
        Ok(query.bind(self.id).bind(channels).fetch_all(&self.pool).await?)
    }

    pub async fn approve_pairing(&self, pairing: &Pairing, by: &str) -> Result<()> {
        let query = sqlx::query(
            "update pairings set approved_at = now(), approved_by = $4 where tenant = $1 and channel = $2 and sender = $3 and approved_at is null",
        );
        Ok(query
            .bind(self.id)
            .bind(&pairing.channel)
            .bind(&pairing.sender)
            .bind(by)
            .execute(&self.pool)
            .await
            .map(drop)?)
    }

    pub async fn revoke_pairing(&self, pairing: &Pairing) -> Result<()> {
        let query = sqlx::query("delete from pairings where tenant = $1 and channel = $2 and sender = $3");
        Ok(query.bind(self.id).bind(&pairing.channel).bind(&pairing.sender).execute(&self.pool).await.map(drop)?)
    }
}
