//! Calls tenants' servers now and then. Each call has a task of its own, so that one slow server holds
//! no other back.

use std::{collections::HashMap, hash::Hash, time::Duration};

use cadre_core::error::ServiceError;
use cadre_services::pull_requests::NextPoll;
use futures::FutureExt;
use tokio::{task::JoinHandle, time::Instant};
use tokio_util::task::AbortOnDropHandle;

const AT_ONCE: usize = 64;
/// A call that has failed or panicked is made again after this time.
const AFTER_FAILURE: Duration = Duration::from_secs(30);
/// The workers that poll look this often for what is due.
pub(crate) const TICK: Duration = Duration::from_millis(250);

pub(crate) struct Poller<K> {
    entries: HashMap<K, Entry>,
}

struct Entry {
    /// The subject is polled at once when this changes.
    signature: String,
    due: Instant,
    not_before: Instant,
    is_hurried: bool,
    task: Option<AbortOnDropHandle<NextPoll>>,
}

/// Something that is to be polled.
pub(crate) struct Subject<K> {
    pub(crate) key: K,
    pub(crate) signature: String,
    /// There is reason to believe that it has changed.
    pub(crate) is_hurried: bool,
}

impl<K> Default for Poller<K> {
    fn default() -> Self {
        Self {
            entries: HashMap::new(),
        }
    }
}

impl Entry {
    fn finish(&mut self, now: Instant) {
        let Some(ended) = self.task.take_if(|task| task.is_finished()) else {
            return;
        };
        let next = ended.now_or_never().and_then(Result::ok);
        match next.unwrap_or(NextPoll::After(AFTER_FAILURE)) {
            NextPoll::After(pause) => self.due = now + pause,
            NextPoll::NotBefore(pause) => {
                self.due = now + pause;
                self.not_before = self.due;
            }
        }
    }
}

impl<K: Clone + Eq + Hash> Poller<K> {
    /// Starts a poll of each subject that is due, and forgets those that are not listed.
    pub(crate) fn round(
        &mut self,
        subjects: Vec<Subject<K>>,
        start: impl Fn(K) -> JoinHandle<NextPoll>,
    ) {
        let now = Instant::now();
        let mut before = std::mem::take(&mut self.entries);
        let mut running = before.values().filter(|entry| entry.task.is_some()).count();
        for Subject {
            key,
            signature,
            is_hurried,
        } in subjects
        {
            let mut entry = before.remove(&key).unwrap_or(Entry {
                signature: signature.clone(),
                due: now,
                not_before: now,
                is_hurried,
                task: None,
            });
            entry.finish(now);
            if entry.signature != signature {
                entry.signature = signature;
                entry.not_before = now;
                entry.is_hurried = true;
            }
            entry.is_hurried |= is_hurried;
            let is_due = entry.due <= now || (entry.is_hurried && entry.not_before <= now);
            if is_due && entry.task.is_none() && running < AT_ONCE {
                entry.is_hurried = false;
                entry.task = Some(AbortOnDropHandle::new(start(key.clone())));
                running += 1;
            }
            self.entries.insert(key, entry);
        }
    }
}

/// Returns when to try again after this failure.
pub(crate) fn after_error(error: &ServiceError) -> NextPoll {
    match error.retry_after {
        Some(seconds) if error.code == "RateLimited" => {
            NextPoll::NotBefore(Duration::from_secs(seconds.clamp(1, 3600).into()))
        }
        _ => NextPoll::After(AFTER_FAILURE),
    }
}

#[tokio::test]
async fn a_hint_brings_a_poll_forward_unless_the_server_has_asked_for_a_pause() {
    let hour = Duration::from_secs(3600);
    let mut poller = Poller::default();
    let mut polls = async |signature: &str, is_hurried, next| {
        let started = std::cell::Cell::new(false);
        let subject = Subject {
            key: (),
            signature: signature.into(),
            is_hurried,
        };
        poller.round(vec![subject], |()| {
            started.set(true);
            tokio::spawn(async move { next })
        });
        tokio::task::yield_now().await;
        started.get()
    };
    assert!(polls("a", false, NextPoll::After(hour)).await);
    assert!(!polls("a", false, NextPoll::After(hour)).await);
    assert!(polls("a", true, NextPoll::NotBefore(hour)).await);
    assert!(!polls("a", true, NextPoll::After(hour)).await);
    assert!(polls("b", false, NextPoll::After(hour)).await);
}
