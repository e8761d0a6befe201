//! A stack of the connections that were used last, so that they are used next.
//!
//! The pool hands its connections out in turn, so each statement would meet a server process whose
//! memory has left the CPU's caches. It also pings each connection that comes back, which is
//! needless after a statement that went well.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sqlx::{Error, PgPool, Postgres, pool::PoolConnection};

const MAX_KEPT: usize = 4;
/// A connection that has rested for longer is pinged before it is used.
pub(crate) const PING_AFTER: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(crate) struct Warm {
    pub(crate) pool: PgPool,
    /// Each connection has the time of its last use. The most recent one is last.
    kept: Mutex<Vec<(PoolConnection<Postgres>, Instant)>>,
}

impl Warm {
    pub(crate) fn over(pool: &PgPool) -> Self {
        Self {
            pool: pool.clone(),
            kept: Mutex::default(),
        }
    }

    pub(crate) async fn take(&self) -> Result<PoolConnection<Postgres>, Error> {
        let latest = {
            let mut kept = self.kept.lock();
            kept.retain(|(_, since)| since.elapsed() <= PING_AFTER);
            kept.pop()
        };
        match latest {
            Some((connection, _)) => Ok(connection),
            None => self.pool.acquire().await,
        }
    }

    /// Keeps a connection for the next statement. If the pool has none to spare, a task may be
    /// waiting there, so the connection goes back to the pool instead.
    pub(crate) fn keep(&self, connection: PoolConnection<Postgres>) {
        let mut kept = self.kept.lock();
        if kept.len() < MAX_KEPT && self.pool.num_idle() > 0 {
            kept.push((connection, Instant::now()));
        }
    }
}
