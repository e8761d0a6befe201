//! Commands that are running, and `process`, which manages those in the background.

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use cadre_process::Group;
use cadre_protocol::Run;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::{
    io::AsyncWriteExt,
    net::unix::pipe,
    process::ChildStdin,
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::sync::{CancellationToken, DropGuard};
use uuid::Uuid;

use crate::output::{Output, drain};

const RUNNING: usize = 16;
const KEPT: usize = 64;
/// How long to read on after the command has ended. A daemon that it left may hold the pipe open.
const LINGER: Duration = Duration::from_millis(500);
/// How long `poll`, `kill` and `write` wait.
const MOMENT: Duration = Duration::from_secs(2);

const GLANCE: Duration = Duration::from_millis(300);

type Ending = Result<(), String>;

/// Dropping it kills the command.
pub(super) struct Job {
    /// All of it, what has not been given out, and what has not been shown to those who watch.
    output: Arc<Mutex<[Output; 3]>>,
    ending: watch::Receiver<Option<Ending>>,
    input: Option<ChildStdin>,
    alive: Option<DropGuard>,
}

async fn ended(mut ending: watch::Receiver<Option<Ending>>) -> Ending {
    ending
        .wait_for(Option::is_some)
        .await
        .ok()
        .and_then(|ending| ending.clone())
        .unwrap_or(Ok(()))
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
        let output = Arc::new(Mutex::new([limit; 3].map(Output::new)));
        let (done, ending) = watch::channel(None);
        let killed = CancellationToken::new();
        let job = Self {
            output: output.clone(),
            ending,
            input,
            alive: Some(killed.clone().drop_guard()),
        };
        tokio::spawn(async move {
            let mut read =
                std::pin::pin!(futures::future::maybe_done(drain(&mut reader, |bytes| {
                    output.lock().iter_mut().for_each(|kept| kept.add(bytes))
                })));
            let ending = tokio::select! {
                status = group.child.wait() => match status {
                    Ok(status) if status.success() => Ok(()),
                    status => Err(format!("the command ended with {}", status.map_or_else(|error| error.to_string(), |status| status.to_string()))),
                },
                // Its output may end long before it does.
                ((), never) = futures::future::join(&mut read, std::future::pending()) => never,
                () = sleep(Duration::from_secs(seconds)) => Err(format!("the command was killed after {seconds} seconds")),
                () = killed.cancelled() => Err("the command was killed".into()),
            };
            drop(group);
            let _ = timeout(LINGER, read).await;
            done.send_replace(Some(ending));
        });
        Ok(job)
    }

    pub(super) async fn ending(&mut self) -> Ending {
        ended(self.ending.clone()).await
    }

    pub(super) fn news(&self) -> String {
        self.output.lock()[1].take_text()
    }

    /// As [`Self::ending`], and meanwhile shows what it prints.
    pub(super) async fn watched(&mut self, watch: &super::Watch) -> Ending {
        loop {
            let ending = timeout(GLANCE, self.ending()).await;
            watch.show(&self.output.lock()[2].take_text());
            if let Ok(ending) = ending {
                return ending;
            }
        }
    }

    fn state(&self) -> String {
        self.ending
            .borrow()
            .clone()
            .map_or("running".into(), |ending| {
                ending.err().unwrap_or("the command succeeded".into())
            })
    }
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Action {
    List,
    Poll,
    Log,
    Write,
    Kill,
    #[serde(alias = "clear")]
    Remove,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Order {
    action: Action,
    session_id: Option<String>,
    data: Option<String>,
}

/// Who started a command. With `dmScope: main`, one session has several people.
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

/// By who started them and their id, each with its command. They end with the pod.
#[derive(Default)]
pub(crate) struct Processes(Mutex<BTreeMap<(Starter, String), (String, Job)>>);

impl Processes {
    pub(super) fn check_room(&self) -> io::Result<()> {
        let mut jobs = self.0.lock();
        let is_running = |job: &Job| job.ending.borrow().is_none();
        if jobs.len() >= KEPT {
            jobs.retain(|_, (_, job)| is_running(job));
        }
        match jobs.values().filter(|(_, job)| is_running(job)).count() < RUNNING {
            true => Ok(()),
            false => Err(io::Error::other(format!(
                "{RUNNING} commands are in the background; kill one first"
            ))),
        }
    }

    pub(super) fn keep(&self, starter: Starter, command: &str, job: Job) -> String {
        let id = format!("p{:06x}", rand::random_range(0..1 << 24));
        self.0
            .lock()
            .insert((starter, id.clone()), (format!("{command:.100}"), job));
        id
    }

    fn with<T>(&self, key: &(Starter, String), work: impl FnOnce(&mut Job) -> T) -> io::Result<T> {
        let gone = || {
            io::Error::other(
                "this session has no such command; those in the background end when the agent sleeps",
            )
        };
        Ok(work(&mut self.0.lock().get_mut(key).ok_or_else(gone)?.1))
    }

    pub(super) async fn act(
        &self,
        starter: Starter,
        Order {
            action,
            session_id,
            data,
        }: Order,
    ) -> io::Result<String> {
        let key = (starter, session_id.unwrap_or_default());
        match action {
            Action::List => {
                let jobs = self.0.lock();
                let own = jobs.iter().filter(|((owner, _), _)| *owner == key.0);
                return Ok(Some(
                    own.map(|((_, id), (command, job))| {
                        format!("{id} [{}] {command}\n", job.state())
                    })
                    .collect(),
                )
                .filter(|list: &String| !list.is_empty())
                .unwrap_or("[none]".into()));
            }
            Action::Log => {
                return self.with(&key, |job| {
                    format!(
                        "{}[{}]",
                        job.output.lock()[0].clone().into_text(),
                        job.state()
                    )
                });
            }
            Action::Write => {
                let mut input = self
                    .with(&key, |job| job.input.take())?
                    .ok_or_else(|| io::Error::other("its input is closed"))?;
                let written =
                    timeout(MOMENT, input.write_all(data.unwrap_or_default().as_bytes())).await;
                self.with(&key, |job| job.input = Some(input))?;
                written.map_err(|_| io::Error::other("it does not read its input"))??;
            }
            Action::Kill | Action::Remove => self.with(&key, |job| job.alive = None)?,
            Action::Poll => (),
        }
        let _ = timeout(MOMENT, ended(self.with(&key, |job| job.ending.clone())?)).await;
        let report = self.with(&key, |job| format!("{}[{}]", job.news(), job.state()))?;
        self.0
            .lock()
            .retain(|other, _| action != Action::Remove || *other != key);
        Ok(report)
    }
}
