//! One tenant's share of the connections, so that its flood leaves the rest to the others.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, TryFutureExt, future::BoxFuture, stream::BoxStream};
use sqlx::{
    Describe, Either, Error, Execute, Executor, PgPool, Postgres, SqlStr,
    postgres::{PgQueryResult, PgRow, PgStatement, PgTypeInfo},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const CONNECTIONS: usize = 6;
/// A query that has waited this long for its tenant's others fails, as if the database were away.
const WAIT: Duration = Duration::from_secs(20);

#[derive(Clone, Debug)]
pub(crate) struct Share {
    pool: PgPool,
    turns: Arc<Semaphore>,
}

impl Share {
    pub(crate) fn of(pool: &PgPool) -> Self {
        Self { pool: pool.clone(), turns: Arc::new(Semaphore::new(CONNECTIONS)) }
    }

    async fn turn(self) -> Result<(PgPool, OwnedSemaphorePermit), Error> {
        let turn = tokio::time::timeout(WAIT, self.turns.acquire_owned()).await;
        Ok((self.pool, turn.ok().and_then(Result::ok).ok_or(Error::PoolTimedOut)?))
    }
}

impl<'p> Executor<'p> for &Share {
    type Database = Postgres;

    fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, Result<Either<PgQueryResult, PgRow>, Error>>
    where
        'p: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        let rows = |(pool, turn): (PgPool, OwnedSemaphorePermit)| {
            pool.fetch_many(query).inspect(move |_| {
                let _held = &turn;
            })
        };
        self.clone().turn().map_ok(rows).try_flatten_stream().boxed()
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, Result<Option<PgRow>, Error>>
    where
        'p: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        let turn = self.clone().turn();
        async move {
            let (pool, _turn) = turn.await?;
            pool.fetch_optional(query).await
        }
        .boxed()
    }

    fn prepare_with<'e>(self, sql: SqlStr, parameters: &'e [PgTypeInfo]) -> BoxFuture<'e, Result<PgStatement, Error>>
    where
        'p: 'e,
    {
        self.pool.prepare_with(sql, parameters)
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, Result<Describe<Postgres>, Error>>
    where
        'p: 'e,
    {
        self.pool.describe(sql)
    }
}
