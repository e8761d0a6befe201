//! The connections that were used last, which are used next.
//!
//! The pool hands its connections out in turn, so each statement would meet a server process whose memory has left
//! the CPU's caches. It also pings each one that comes back, which a statement that went well makes needless.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sqlx::{Error, PgPool, Postgres, pool::PoolConnection};

const KEPT: usize = 4;
/// A connection that has rested for longer is pinged before it is used.
pub(crate) const TRUSTED: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(crate) struct Warm {
    pub(crate) pool: PgPool,
    /// The latest last.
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
            kept.retain(|(_, since)| since.elapsed() <= TRUSTED);
            kept.pop()
        };
        match latest {
            Some((connection, _)) => Ok(connection),
            None => self.pool.acquire().await,
        }
    }

    /// If the pool has none to spare, somebody may be waiting there, so it goes back.
    pub(crate) fn keep(&self, connection: PoolConnection<Postgres>) {
        let mut kept = self.kept.lock();
        if kept.len() < KEPT && self.pool.num_idle() > 0 {
            kept.push((connection, Instant::now()));
        }
    }
}
