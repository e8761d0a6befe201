//! Files on their way between a platform and an agent.

use uuid::Uuid;

use crate::{Result, Tenant};

/// How much of one company's may be on its way.
pub const MEDIA_MEBIBYTES: i64 = 512;

impl Tenant {
    /// Keeps a file while `message` is open, in the inbox or as traffic. `None` if there is no room.
    pub async fn keep_file(&self, message: Uuid, bytes: &[u8]) -> Result<Option<Uuid>> {
        let query = sqlx::query_scalar(
            "insert into media (id, tenant, message, bytes) select gen_random_uuid(), $1, $2, $3
             where octet_length($3) + (select coalesce(sum(octet_length(bytes)), 0) from media where tenant = $1) <= $4 returning id",
        );
        Ok(query
            .bind(self.id)
            .bind(message)
            .bind(bytes)
            .bind(MEDIA_MEBIBYTES << 20)
            .fetch_optional(&self.pool)
            .await?)
    }

    pub async fn file(&self, id: Uuid) -> Result<Option<Vec<u8>>> {
        let query = sqlx::query_scalar("select bytes from media where tenant = $1 and id = $2");
        Ok(query
            .bind(self.id)
            .bind(id)
            .fetch_optional(&self.pool)
            .await?)
    }

    /// Keeps a file for a week, in which [`Self::linked_file`] gives it. Returns its size, if it is still there.
    pub async fn link_file(&self, id: Uuid) -> Result<Option<i32>> {
        let query = sqlx::query_scalar(
            "update media set linked_until = now() + interval '7 days' where tenant = $1 and id = $2 returning octet_length(bytes)",
        );
        Ok(query
            .bind(self.id)
            .bind(id)
            .fetch_optional(&self.pool)
            .await?)
    }

    pub async fn linked_file(&self, id: Uuid) -> Result<Option<Vec<u8>>> {
        let query = sqlx::query_scalar(
            "select bytes from media where tenant = $1 and id = $2 and linked_until > now()",
        );
        Ok(query
            .bind(self.id)
            .bind(id)
            .fetch_optional(&self.pool)
            .await?)
    }
}
