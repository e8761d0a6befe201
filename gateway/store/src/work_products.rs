//! What Issues have delivered, and which of them have just been closed.

use cadre_protocol::files::LINKS_AN_ISSUE;
use chrono::{DateTime, Utc};
use uuid::Uuid;

use crate::{Result, Store, Tenant};

#[derive(Clone, Debug, Default)]
pub struct ProductRow {
    pub id: Uuid,
    pub issue: String,
    /// This is its file's name, or else its title. An Issue has one work product of each name.
    pub name: String,
    pub file: Option<Uuid>,
    /// This is JSON.
    pub details: String,
    pub run: Option<Uuid>,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
}

pub struct NewProduct<'a> {
    pub issue: &'a str,
    pub name: &'a str,
    pub file: Option<Uuid>,
    pub details: &'a str,
    pub run: Option<Uuid>,
}

/// This describes the latest revision of one of an Issue's documents.
pub struct DocumentRow {
    pub revision: Uuid,
    pub key: String,
    pub run: Option<Uuid>,
    pub updated_at: DateTime<Utc>,
}

/// This is one closing of a top-level Issue.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Closing {
    pub namespace: String,
    pub namespace_uid: String,
    pub issue: String,
    pub closed_at: DateTime<Utc>,
}

impl Store {
    /// Lists the top-level Issues that were closed in the last hour, oldest first.
    pub async fn recent_closings(&self, namespaces: &[String]) -> Result<Vec<Closing>> {
        let query = sqlx::query_as!(
            Closing,
            r#"select t.namespace as "namespace!", t.namespace_uid as "namespace_uid!",
                   i.name as "issue!", i.closed_at as "closed_at!"
               from issues i join tenants t on t.id = i.tenant
               where i.closed_at > now() - interval '1 hour' and issue_parent(i.spec) is null
                   and t.namespace = any ($1)
               order by i.closed_at"#,
            namespaces,
        );
        Ok(query.fetch_all(&self.pool).await?)
    }
}

impl Tenant {
    /// Stores a work product in place of any of its name. Returns `None` if it has no file, and the
    /// Issue has as many such as it may.
    pub async fn store_product(&self, product: NewProduct<'_>) -> Result<Option<ProductRow>> {
        let query = sqlx::query_as!(
            ProductRow,
            "insert into work_products (id, tenant, issue, name, file, details, run)
             select gen_random_uuid(), $1, $2, $3, $4, $5, $6
             where $4::uuid is not null or $7 > (
                 select count(*) from work_products
                 where tenant = $1 and issue = $2 and name <> $3 and file is null)
             on conflict (tenant, issue, name) do update
             set file = $4, details = $5, run = $6, updated_at = now()
             returning id, issue, name, file, details, run, created_at, updated_at",
            self.id,
            product.issue,
            product.name,
            product.file,
            product.details,
            product.run,
            LINKS_AN_ISSUE as i64,
        );
        Ok(query.fetch_optional(&self.pool).await?)
    }

    /// Lists the work products of these Issues, in the order of the Issues.
    pub async fn products_of(&self, issues: &[String]) -> Result<Vec<ProductRow>> {
        let query = sqlx::query_as!(
            ProductRow,
            "select id, issue, name, file, details, run, created_at, updated_at from work_products
             where tenant = $1 and issue = any ($2)
             order by array_position($2, issue), created_at",
            self.id,
            issues,
        );
        Ok(query.fetch_all(&self.pool).await?)
    }

    pub async fn product(&self, id: Uuid) -> Result<Option<ProductRow>> {
        let query = sqlx::query_as!(
            ProductRow,
            "select id, issue, name, file, details, run, created_at, updated_at from work_products
             where tenant = $1 and id = $2",
            self.id,
            id,
        );
        Ok(query.fetch_optional(&self.pool).await?)
    }

    pub async fn change_product(&self, id: Uuid, details: &str) -> Result<Option<ProductRow>> {
        let query = sqlx::query_as!(
            ProductRow,
            "update work_products set details = $3, updated_at = now() where tenant = $1 and id = $2
             returning id, issue, name, file, details, run, created_at, updated_at",
            self.id,
            id,
            details,
        );
        Ok(query.fetch_optional(&self.pool).await?)
    }

    pub async fn delete_product(&self, id: Uuid) -> Result<()> {
        let query = sqlx::query!(
            "delete from work_products where tenant = $1 and id = $2",
            self.id,
            id
        );
        query.execute(&self.pool).await?;
        Ok(())
    }

    /// Forgets what an Issue has delivered. Its files stay.
    pub async fn delete_products_of(&self, issue: &str) -> Result<()> {
        let query = sqlx::query!(
            "delete from work_products where tenant = $1 and issue = $2",
            self.id,
            issue
        );
        query.execute(&self.pool).await?;
        Ok(())
    }

    /// Lists an Issue's documents, whose revisions are the log's entries with this action.
    pub async fn documents_of(&self, issue: &str, action: &str) -> Result<Vec<DocumentRow>> {
        // Details may hold `\u0000`, which PostgreSQL's JSON functions refuse, so the key is cut out
        // as text, with its quotes.
        let query = sqlx::query!(
            r#"select distinct on (key) id as "id!", key as "key!", run, created_at as "created_at!"
               from activity, substring(details from '"key":("(?:[^"\\]|\\.)*")') as key
               where tenant = $1 and entity_type = 'issue' and entity = $2 and action = $3
                   and key is not null
               order by key, seq desc limit 100"#,
            self.id,
            issue,
            action,
        );
        let mut documents = Vec::new();
        for row in query.fetch_all(&self.pool).await? {
            documents.push(DocumentRow {
                revision: row.id,
                key: serde_json::from_str(&row.key)?,
                run: row.run,
                updated_at: row.created_at,
            });
        }
        Ok(documents)
    }
}
