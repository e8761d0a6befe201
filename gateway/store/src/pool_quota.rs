//! One tenant's share of the connections, so that its flood leaves the rest to the others.

use std::{sync::Arc, time::Duration};

use futures::{
    FutureExt, StreamExt, TryFutureExt, TryStreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use sqlx::{
    Describe, Either, Error, Execute, Executor, Postgres, SqlStr,
    pool::PoolConnection,
    postgres::{PgQueryResult, PgRow, PgStatement, PgTypeInfo},
};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::warm::Warm;

const CONNECTIONS: usize = 6;
/// A query that has waited this long for its tenant's other queries fails, as in an outage.
const MAX_WAIT: Duration = Duration::from_secs(20);

#[derive(Clone, Debug)]
pub(crate) struct PoolQuota {
    warm: Arc<Warm>,
    permits: Arc<Semaphore>,
}

impl PoolQuota {
    pub(crate) fn of(warm: &Arc<Warm>) -> Self {
        Self {
            warm: warm.clone(),
            permits: Arc::new(Semaphore::new(CONNECTIONS)),
        }
    }

    async fn acquire(&self) -> Result<(PoolConnection<Postgres>, SemaphorePermit<'_>), Error> {
        let Ok(Ok(permit)) = tokio::time::timeout(MAX_WAIT, self.permits.acquire()).await else {
            return Err(Error::PoolTimedOut);
        };
        Ok((self.warm.take().await?, permit))
    }
}

impl<'p> Executor<'p> for &'p PoolQuota {
    type Database = Postgres;

    /// Reads all the rows before it yields any, since every caller wants them at once.
    fn fetch_many<'e, 'q: 'e, E>(
        self,
        query: E,
    ) -> BoxStream<'e, Result<Either<PgQueryResult, PgRow>, Error>>
    where
        'p: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        let rows = async move {
            let (mut connection, _permit) = self.acquire().await?;
            let rows: Vec<_> = connection.fetch_many(query).try_collect().await?;
            self.warm.keep(connection);
            Ok(stream::iter(rows).map(Ok))
        };
        rows.try_flatten_stream().boxed()
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, Result<Option<PgRow>, Error>>
    where
        'p: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        async move {
            let (mut connection, _permit) = self.acquire().await?;
            let row = connection.fetch_optional(query).await?;
            self.warm.keep(connection);
            Ok(row)
        }
        .boxed()
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        parameters: &'e [PgTypeInfo],
    ) -> BoxFuture<'e, Result<PgStatement, Error>>
    where
        'p: 'e,
    {
        self.warm.pool.prepare_with(sql, parameters)
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, Result<Describe<Postgres>, Error>>
    where
        'p: 'e,
    {
        self.warm.pool.describe(sql)
    }
}
