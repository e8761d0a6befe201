//! The files of Issues, with all their versions.

use cadre_protocol::files::{FILES_AN_ISSUE, VERSIONS_A_FILE};
use chrono::{DateTime, Utc};
use uuid::Uuid;

use crate::{MEDIA_MEBIBYTES, Result, Store, Tenant};

/// One version of a file, without its bytes.
#[derive(Clone, Debug, Default)]
pub struct FileRow {
    pub id: Uuid,
    /// This is `None` until the Issue that the file was uploaded for is filed.
    pub issue: Option<String>,
    pub name: String,
    pub version: i32,
    pub size: i32,
    pub sha256: String,
    /// `author` is an Agent if this is true, and else a Kubernetes user.
    pub is_by_agent: bool,
    pub author: String,
    pub run: Option<Uuid>,
    pub created_at: DateTime<Utc>,
}

pub struct NewFile<'a> {
    pub issue: Option<&'a str>,
    pub name: &'a str,
    pub sha256: &'a str,
    pub author: &'a str,
    /// This is `None` if the author is a person.
    pub run: Option<Uuid>,
    pub bytes: &'a [u8],
}

pub enum FileOutcome {
    Stored(Uuid),
    TooManyFiles,
    TooManyVersions,
    /// The tenant's files would take more bytes than it may have.
    NoRoom,
}

macro_rules! select_files {
    ($rest:literal, $($argument:expr),*) => {
        sqlx::query_as!(
            FileRow,
            r#"select id as "id!", issue, name as "name!", version as "version!", size as "size!",
                   sha256 as "sha256!", is_by_agent as "is_by_agent!", author as "author!", run,
                   created_at as "created_at!"
               from files f where tenant = $1 and "#
                + $rest,
            $($argument),*
        )
    };
}

impl Store {
    /// Deletes the uploads that no Issue has claimed within an hour.
    pub async fn sweep_uploads(&self) -> Result<()> {
        let query = sqlx::query!(
            "delete from files where issue is null and created_at < now() - interval '1 hour'"
        );
        query.execute(&self.pool).await?;
        Ok(())
    }

    /// Deletes the files of Issues that have been closed or gone for `days`. They stay while their
    /// tree of parts has an Issue that is open, or that an open one waited for.
    pub async fn retain_files(&self, days: i32) -> Result<()> {
        // The JSON is read as text, for the reason that `issue_parent` gives.
        let query = sqlx::query!(
            r#"with recursive
               open as (select * from issues where listed and closed_at is null),
               needed (tenant, name) as (
                   select tenant, name from open
                   union
                   select tenant, blocker[1]
                   from open, regexp_matches(
                       concat(substring(spec from '"blockedBy":\[([^\]]*)\]'), ',',
                           substring(progress from '"waitedFor":\[([^\]]*)\]')),
                       '"([^"]+)"', 'g') blocker
                   union
                   select needed.tenant, kin.name
                   from needed, lateral (
                       select name from issues
                       where tenant = needed.tenant and issue_parent(spec) = needed.name
                       union all
                       select issue_parent(spec) from issues
                       where tenant = needed.tenant and name = needed.name) kin
                   where kin.name is not null)
               delete from files f
               where created_at < now() - make_interval(days => $1)
                   and not exists (select from needed where tenant = f.tenant and name = f.issue)
                   and not exists (
                       select from issues
                       where tenant = f.tenant and name = f.issue
                           and coalesce(closed_at, updated_at) > now() - make_interval(days => $1))"#,
            days,
        );
        query.execute(&self.pool).await?;
        Ok(())
    }
}

impl Tenant {
    /// Stores the next version of a file. A repeat of the latest version stores nothing, and returns
    /// that version. All of the tenant's files may take `max_bytes`.
    pub async fn store_file(&self, file: NewFile<'_>, max_bytes: i64) -> Result<FileOutcome> {
        let query = sqlx::query!(
            r#"select file as "file?", passed_limit as "passed_limit?"
               from store_file($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)"#,
            self.id,
            file.issue,
            file.name,
            file.sha256,
            file.run.is_some(),
            file.author,
            file.run,
            file.bytes,
            FILES_AN_ISSUE as i64,
            VERSIONS_A_FILE as i64,
            max_bytes,
        );
        let row = query.fetch_one(&self.pool).await?;
        Ok(match (row.file, row.passed_limit.as_deref()) {
            (Some(id), _) => FileOutcome::Stored(id),
            (None, Some("files")) => FileOutcome::TooManyFiles,
            (None, Some("versions")) => FileOutcome::TooManyVersions,
            (None, _) => FileOutcome::NoRoom,
        })
    }

    /// Lists every version of an Issue's files, newest first.
    pub async fn file_versions(&self, issue: &str) -> Result<Vec<FileRow>> {
        let query = select_files!(
            "issue = $2 order by created_at desc, version desc",
            self.id,
            issue
        );
        Ok(query.fetch_all(&self.pool).await?)
    }

    /// Lists the latest version of each file of these Issues, in the order of the Issues.
    pub async fn latest_files(&self, issues: &[String]) -> Result<Vec<FileRow>> {
        let query = select_files!(
            "issue = any ($2) and not exists (
                 select from files later
                 where (later.tenant, later.issue, later.name) = (f.tenant, f.issue, f.name)
                     and later.version > f.version)
             order by array_position($2, issue), name",
            self.id,
            issues
        );
        Ok(query.fetch_all(&self.pool).await?)
    }

    pub async fn files_with_ids(&self, ids: &[Uuid]) -> Result<Vec<FileRow>> {
        let query = select_files!("id = any ($2)", self.id, ids);
        Ok(query.fetch_all(&self.pool).await?)
    }

    pub async fn file_bytes(&self, id: Uuid) -> Result<Option<Vec<u8>>> {
        let query = sqlx::query_scalar!(
            "select bytes from files where tenant = $1 and id = $2",
            self.id,
            id
        );
        Ok(query.fetch_optional(&self.pool).await?)
    }

    /// Gives uploads to an Issue, or with `None` takes them back. No two of them may share a name.
    pub async fn move_files(&self, ids: &[Uuid], issue: Option<&str>) -> Result<()> {
        let query = sqlx::query!(
            "update files f set issue = $3, version = 1 + (
                 select coalesce(max(version), 0) from files earlier
                 where (earlier.tenant, earlier.issue, earlier.name) = (f.tenant, $3, f.name))
             where tenant = $1 and id = any ($2)",
            self.id,
            ids,
            issue,
        );
        query.execute(&self.pool).await?;
        Ok(())
    }

    /// Deletes one version, and the work product that it is.
    pub async fn delete_file(&self, id: Uuid) -> Result<()> {
        let query = sqlx::query!(
            "delete from files where tenant = $1 and id = $2",
            self.id,
            id
        );
        query.execute(&self.pool).await?;
        Ok(())
    }

    /// Does what [`Self::keep_file`] does, with a copy of an Issue's file.
    pub async fn keep_copy(&self, message: Uuid, file: Uuid) -> Result<Option<Uuid>> {
        let query = sqlx::query_scalar!(
            "insert into media (id, tenant, message, bytes)
             select gen_random_uuid(), $1, $2, f.bytes from files f
             where f.tenant = $1 and f.id = $3 and f.size + (
                 select coalesce(sum(octet_length(m.bytes)), 0) from media m where m.tenant = $1
             ) <= $4
             returning id",
            self.id,
            message,
            file,
            MEDIA_MEBIBYTES << 20,
        );
        Ok(query.fetch_optional(&self.pool).await?)
    }
}
