//! Signed receipts, the Issues that wait for one, and the public keys.

use chrono::{DateTime, Utc};

use crate::{Result, Store, Tenant};

/// This tenant has a closed Issue with no receipt.
pub struct TenantOwedReceipts {
    pub namespace: String,
    pub namespace_uid: String,
}

pub struct NewReceipt<'a> {
    pub issue: &'a str,
    /// This says which closing of the Issue it is for.
    pub closed_at: DateTime<Utc>,
    pub digest: &'a str,
    pub envelope: &'a str,
}

pub struct ReceiptKey {
    pub id: String,
    pub public_key: String,
}

impl Store {
    /// Reads an index that holds only the Issues that wait, so it is cheap to call often.
    pub async fn tenants_owed_receipts(&self) -> Result<Vec<TenantOwedReceipts>> {
        let query = sqlx::query_as!(
            TenantOwedReceipts,
            r#"select t.namespace as "namespace!", t.namespace_uid as "namespace_uid!"
               from tenants t
               where t.id = any (array(select distinct tenant from issues where is_receipt_due))"#,
        );
        Ok(query.fetch_all(&self.pool).await?)
    }

    pub async fn publish_receipt_key(&self, id: &str, public_key: &str) -> Result<()> {
        let query = sqlx::query!(
            "insert into receipt_keys (id, public_key) values ($1, $2) on conflict do nothing",
            id,
            public_key,
        );
        query.execute(&self.pool).await?;
        Ok(())
    }

    /// Lists the keys, newest first.
    pub async fn receipt_keys(&self) -> Result<Vec<ReceiptKey>> {
        let query = sqlx::query_as!(
            ReceiptKey,
            r#"select id as "id!", public_key as "public_key!" from receipt_keys
               order by created_at desc"#,
        );
        Ok(query.fetch_all(&self.pool).await?)
    }
}

impl Tenant {
    /// Lists the closed Issues that have no receipt, in the order of their names.
    pub async fn issues_without_receipt(&self, after: &str, limit: u16) -> Result<Vec<String>> {
        let query = sqlx::query_scalar!(
            r#"select name as "name!" from issues
               where tenant = $1 and name > $2 and is_receipt_due
               order by name limit $3"#,
            self.id,
            after,
            i64::from(limit),
        );
        Ok(query.fetch_all(&self.pool).await?)
    }

    /// Stores the receipt, unless that closing has one or the Issue has been reopened. Returns
    /// whether it was stored.
    pub async fn save_receipt(&self, receipt: NewReceipt<'_>) -> Result<bool> {
        let query = sqlx::query!(
            "with marked as (
                 update issues set is_receipt_due = false
                 where tenant = $1 and name = $2 and closed_at = $3
                 returning tenant, name, closed_at
             )
             insert into receipts (tenant, issue, closed_at, digest, envelope)
             select tenant, name, closed_at, $4::text, $5::text from marked
             on conflict do nothing",
            self.id,
            receipt.issue,
            receipt.closed_at,
            receipt.digest,
            receipt.envelope,
        );
        Ok(query.execute(&self.pool).await?.rows_affected() == 1)
    }

    /// Returns the envelope of the receipt for one closing of an Issue.
    pub async fn receipt_for(
        &self,
        issue: &str,
        closed_at: DateTime<Utc>,
    ) -> Result<Option<String>> {
        let query = sqlx::query_scalar!(
            r#"select envelope as "envelope!" from receipts
               where tenant = $1 and issue = $2 and closed_at = $3"#,
            self.id,
            issue,
            closed_at,
        );
        Ok(query.fetch_optional(&self.pool).await?)
    }

    /// Returns the envelope of the Issue's receipt that has this digest.
    pub async fn receipt_with_digest(&self, issue: &str, digest: &str) -> Result<Option<String>> {
        let query = sqlx::query_scalar!(
            r#"select envelope as "envelope!" from receipts
               where tenant = $1 and issue = $2 and digest = $3"#,
            self.id,
            issue,
            digest,
        );
        Ok(query.fetch_optional(&self.pool).await?)
    }
}
