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
/// A query that has waited this long for its tenant's others fails, as if the database were away.
const WAIT: Duration = Duration::from_secs(20);

#[derive(Clone, Debug)]
pub(crate) struct PoolQuota {
    warm: Arc<Warm>,
    turns: Arc<Semaphore>,
}

impl PoolQuota {
    pub(crate) fn of(warm: &Arc<Warm>) -> Self {
        Self {
            warm: warm.clone(),
            turns: Arc::new(Semaphore::new(CONNECTIONS)),
        }
    }

    async fn turn(&self) -> Result<(PoolConnection<Postgres>, SemaphorePermit<'_>), Error> {
        let turn = tokio::time::timeout(WAIT, self.turns.acquire()).await;
        let turn = turn.ok().and_then(Result::ok).ok_or(Error::PoolTimedOut)?;
        Ok((self.warm.take().await?, turn))
    }
}

impl<'p> Executor<'p> for &'p PoolQuota {
    type Database = Postgres;

    /// Every caller wants all the rows at once.
    fn fetch_many<'e, 'q: 'e, E>(
        self,
        query: E,
    ) -> BoxStream<'e, Result<Either<PgQueryResult, PgRow>, Error>>
    where
        'p: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        let rows = async move {
            let (mut connection, _turn) = self.turn().await?;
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
            let (mut connection, _turn) = self.turn().await?;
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
