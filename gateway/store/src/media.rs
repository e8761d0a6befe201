//! Files on their way between a platform and an agent.

use uuid::Uuid;

use crate::{Result, Tenant};

/// One company's files in transit may take up this much space.
pub const MEDIA_MEBIBYTES: i64 = 512;

impl Tenant {
    /// Keeps a file while `message` is open, in the inbox or as traffic. Returns `None` if there is
    /// no room.
    pub async fn keep_file(&self, message: Uuid, bytes: &[u8]) -> Result<Option<Uuid>> {
        let query =
            sqlx::query_scalar!(
            "insert into media (id, tenant, message, bytes) select gen_random_uuid(), $1, $2, $3
             where octet_length($3::bytea)
                 + (select coalesce(sum(octet_length(bytes)), 0) from media where tenant = $1) <= $4
             returning id",
            self.id, message, bytes, MEDIA_MEBIBYTES << 20,
        );
        Ok(query.fetch_optional(&self.pool).await?)
    }

    pub async fn file(&self, id: Uuid) -> Result<Option<Vec<u8>>> {
        let query = sqlx::query_scalar!(
            "select bytes from media where tenant = $1 and id = $2",
            self.id,
            id
        );
        Ok(query.fetch_optional(&self.pool).await?)
    }

    /// Keeps a file for a week, during which [`Self::linked_file`] returns it. Returns its size, if
    /// it is still there.
    pub async fn link_file(&self, id: Uuid) -> Result<Option<i32>> {
        let query = sqlx::query_scalar!(
            r#"update media set linked_until = now() + interval '7 days'
               where tenant = $1 and id = $2 returning octet_length(bytes) as "size!""#,
            self.id,
            id,
        );
        Ok(query.fetch_optional(&self.pool).await?)
    }

    pub async fn linked_file(&self, id: Uuid) -> Result<Option<Vec<u8>>> {
        let query = sqlx::query_scalar!(
            "select bytes from media where tenant = $1 and id = $2 and linked_until > now()",
            self.id,
            id
        );
        Ok(query.fetch_optional(&self.pool).await?)
    }
}
