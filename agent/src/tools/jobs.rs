//! Keeps track of running commands. `exec` starts them, and `process` manages those in the
//! background.

use std::{collections::BTreeMap, io, pin::pin, process::ExitStatus, sync::Arc, time::Duration};

use cadre_process::Group;
use cadre_protocol::Run;
use futures::future::{join, maybe_done, pending};
use parking_lot::Mutex;
use tokio::{
    net::unix::pipe,
    process::ChildStdin,
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::sync::{CancellationToken, DropGuard};
use uuid::Uuid;

use super::Watch;
use crate::output::{Output, drain};

const MAX_RUNNING: usize = 16;
/// Once this many commands are kept, those that have ended are forgotten.
const MAX_KEPT: usize = 64;
/// Output is read for this long after the command has ended. A daemon that the command left behind
/// may hold the pipe open.
const LINGER: Duration = Duration::from_millis(500);
/// People who watch the run are sent new output this often.
const WATCH_INTERVAL: Duration = Duration::from_millis(300);

/// The error says how the command failed.
type Ending = Result<(), String>;

/// A command's output has three readers, and each has its own copy.
struct Outputs {
    all: Output,
    /// The model has not been given this yet.
    unread: Output,
    /// People who watch the run have not been shown this yet.
    unshown: Output,
}

impl Outputs {
    fn add(&mut self, bytes: &[u8]) {
        self.all.add(bytes);
        self.unread.add(bytes);
        self.unshown.add(bytes);
    }
}

/// Dropping a job kills its command.
pub(super) struct Job {
    output: Arc<Mutex<Outputs>>,
    ending: watch::Receiver<Option<Ending>>,
    pub(super) input: Option<ChildStdin>,
    alive: Option<DropGuard>,
}

fn ending_of(status: io::Result<ExitStatus>) -> Ending {
    match status {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("the command ended with {status}")),
        Err(error) => Err(format!("the command ended with {error}")),
    }
}

impl Job {
    pub(super) fn start(
        mut group: Group,
        reader: io::PipeReader,
        seconds: u64,
        limit: usize,
    ) -> io::Result<Self> {
        let mut reader = pipe::Receiver::from_owned_fd(reader.into())?;
        let input = group.child.stdin.take();
        let output = Arc::new(Mutex::new(Outputs {
            all: Output::new(limit),
            unread: Output::new(limit),
            unshown: Output::new(limit),
        }));
        let (done, ending) = watch::channel(None);
        let killed = CancellationToken::new();
        let job = Self {
            output: output.clone(),
            ending,
            input,
            alive: Some(killed.clone().drop_guard()),
        };
        tokio::spawn(async move {
            let read = drain(&mut reader, |bytes| output.lock().add(bytes));
            let mut read = pin!(maybe_done(read));
            let ending = tokio::select! {
                status = group.child.wait() => ending_of(status),
                // The output may end long before the command does.
                ((), never) = join(&mut read, pending()) => never,
                () = sleep(Duration::from_secs(seconds)) => {
                    Err(format!("the command was killed after {seconds} seconds"))
                }
                () = killed.cancelled() => Err("the command was killed".into()),
            };
            drop(group);
            let _ = timeout(LINGER, read).await;
            done.send_replace(Some(ending));
        });
        Ok(job)
    }

    /// Waits for the command to end. The future does not borrow the job.
    pub(super) fn wait(&self) -> impl Future<Output = Ending> + use<> {
        let mut ending = self.ending.clone();
        async move {
            match ending.wait_for(Option::is_some).await {
                Ok(ending) => ending.clone().unwrap_or(Ok(())),
                Err(_) => Ok(()),
            }
        }
    }

    /// Waits for the command to end, and meanwhile shows people what it prints.
    pub(super) async fn wait_watched(&self, watch: &Watch) -> Ending {
        loop {
            let ending = timeout(WATCH_INTERVAL, self.wait()).await;
            watch.show(&self.output.lock().unshown.take_text());
            if let Ok(ending) = ending {
                return ending;
            }
        }
    }

    pub(super) fn kill(&mut self) {
        self.alive = None;
    }

    pub(super) fn take_new_output(&self) -> String {
        self.output.lock().unread.take_text()
    }

    pub(super) fn all_output(&self) -> String {
        self.output.lock().all.clone().into_text()
    }

    fn is_running(&self) -> bool {
        self.ending.borrow().is_none()
    }

    pub(super) fn state(&self) -> String {
        match &*self.ending.borrow() {
            None => "running".into(),
            Some(Ok(())) => "the command succeeded".into(),
            Some(Err(why)) => why.clone(),
        }
    }
}

/// Says who started a command. With `dmScope: main`, one session has several people.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Starter {
    session: Uuid,
    guest: Option<String>,
}

impl Starter {
    pub(super) fn of(run: &Run) -> Self {
        Self {
            session: run.session_id,
            guest: run.guest.as_ref().map(|guest| guest.id.clone()),
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct JobKey {
    pub(super) starter: Starter,
    pub(super) id: String,
}

struct BackgroundJob {
    command: String,
    job: Job,
}

/// Holds the commands in the background. They end with the pod.
#[derive(Default)]
pub(crate) struct Processes(Mutex<BTreeMap<JobKey, BackgroundJob>>);

impl Processes {
    pub(super) fn check_room(&self) -> io::Result<()> {
        let mut jobs = self.0.lock();
        if jobs.len() >= MAX_KEPT {
            jobs.retain(|_, kept| kept.job.is_running());
        }
        let running = jobs.values().filter(|kept| kept.job.is_running()).count();
        if running >= MAX_RUNNING {
            return Err(io::Error::other(format!(
                "{MAX_RUNNING} commands are in the background; kill one first"
            )));
        }
        Ok(())
    }

    /// Keeps a job in the background, and returns its id.
    pub(super) fn keep(&self, starter: Starter, command: &str, job: Job) -> String {
        let id = format!("p{:06x}", rand::random_range(0..1 << 24));
        let key = JobKey {
            starter,
            id: id.clone(),
        };
        let command = format!("{command:.100}");
        self.0.lock().insert(key, BackgroundJob { command, job });
        id
    }

    /// Returns a line for each of the starter's commands.
    pub(super) fn list(&self, starter: &Starter) -> String {
        let mut list = String::new();
        for (key, BackgroundJob { command, job }) in self.0.lock().iter() {
            if key.starter == *starter {
                list += &format!("{} [{}] {command}\n", key.id, job.state());
            }
        }
        list
    }

    pub(super) fn with<T>(&self, key: &JobKey, work: impl FnOnce(&mut Job) -> T) -> io::Result<T> {
        match self.0.lock().get_mut(key) {
            Some(kept) => Ok(work(&mut kept.job)),
            None => Err(io::Error::other(
                "this session has no such command; those in the background end when the agent \
                 sleeps",
            )),
        }
    }

    pub(super) fn remove(&self, key: &JobKey) {
        self.0.lock().remove(key);
    }
}
