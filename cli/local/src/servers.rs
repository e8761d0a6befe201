//! Starts child servers in order, restarts them if they die, and stops them in reverse.

use std::{
    ffi::OsStr,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use cadre_process::{Group, Signal};
use tokio::{
    process::Command,
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::folder::private_folder;

const START_TIME: Duration = Duration::from_secs(180);
/// A server that takes this long may be waiting for the user, as the gateway does at an empty database.
const SLOW_START: Duration = Duration::from_secs(20);
/// A start is tried again, because the last server's children may still hold something.
const START_TRIES: u32 = 3;

/// Returns a command that inherits nothing, so that the keys in the user's environment go no
/// further.
pub(crate) fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", "/usr/local/bin:/usr/bin:/bin")
        .current_dir("/")
        .stdin(Stdio::null());
    command
}

/// Runs a command to its end and returns what it printed.
pub(crate) async fn output(command: &mut Command) -> Result<String> {
    let output = command.kill_on_drop(true).process_group(0).output().await?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub(crate) fn spawn_logged(command: &mut Command, log: &Path) -> Result<Group> {
    let log = File::options().append(true).create(true).open(log)?;
    let spawned = Group::spawn(command.stdout(log.try_clone()?).stderr(log));
    spawned.with_context(|| format!("cannot run {}", command.as_std().get_program().display()))
}

pub(crate) async fn answers_ok(url: &str) -> bool {
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .timeout(Duration::from_secs(2))
        .build();
    let Ok(client) = client else { return false };
    client
        .get(url)
        .send()
        .await
        .is_ok_and(|response| response.status().is_success())
}

pub(crate) struct Server {
    pub(crate) name: &'static str,
    pub(crate) command: Command,
    /// This signal asks the server to stop, and the duration is how long that may take.
    pub(crate) stop: (Signal, Duration),
}

impl Server {
    pub(crate) fn new(name: &'static str, command: Command) -> Self {
        Self {
            name,
            command,
            stop: (Signal::TERM, Duration::from_secs(3)),
        }
    }
}

pub(crate) struct Servers {
    logs: PathBuf,
    running: Vec<(CancellationToken, JoinHandle<()>)>,
}

impl Servers {
    pub(crate) fn new(logs: PathBuf) -> Self {
        Self {
            logs,
            running: Vec::new(),
        }
    }

    pub(crate) fn add<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        task: impl FnOnce(CancellationToken) -> F,
    ) {
        let stop = CancellationToken::new();
        self.running.push((stop.clone(), tokio::spawn(task(stop))));
    }

    /// Starts the server, and returns once it is `ready`. The previous start's log is kept as
    /// `.old`.
    pub(crate) async fn start(
        &mut self,
        mut server: Server,
        ready: impl AsyncFn() -> bool,
    ) -> Result<()> {
        let name = server.name;
        let log = self.logs.join(format!("{}.log", server.name));
        private_folder(&self.logs)?;
        if log.exists() {
            fs::rename(&log, log.with_extension("old"))?;
        }
        let mut tries = 0;
        let mut group = loop {
            let mut group = spawn_logged(&mut server.command, &log)?;
            let became_ready = timeout(START_TIME, async {
                let mut hint_at = Some(Instant::now() + SLOW_START);
                while !ready().await {
                    if hint_at.take_if(|time| *time <= Instant::now()).is_some() {
                        eprintln!("{name} is not ready yet. {} may say why.", log.display());
                    }
                    sleep(Duration::from_millis(50)).await;
                }
            });
            tries += 1;
            tokio::select! {
                in_time = became_ready => match in_time {
                    Ok(()) => break group,
                    Err(_) => bail!("{name} was not ready after {START_TIME:?}. {}", tail(&log)),
                },
                status = group.child.wait() => {
                    ensure!(tries < START_TRIES, "{name} ended with {}. {}", status?, tail(&log));
                }
            }
            sleep(Duration::from_millis(500)).await;
        };
        self.add(|stop| async move {
            while let Some(Ok(status)) = stop.run_until_cancelled(group.child.wait()).await {
                eprintln!(
                    "{name} ended with {status} and is restarted; see {}",
                    log.display()
                );
                if stop
                    .run_until_cancelled(sleep(Duration::from_secs(1)))
                    .await
                    .is_none()
                {
                    return;
                }
                match spawn_logged(&mut server.command, &log) {
                    Ok(restarted) => group = restarted,
                    Err(error) => eprintln!("{error:#}"),
                }
            }
            group.stop(server.stop.0, server.stop.1).await;
        });
        Ok(())
    }

    pub(crate) async fn stop(self) {
        for (stop, task) in self.running.into_iter().rev() {
            stop.cancel();
            // A task that panicked has dropped its group, which killed it.
            let _ = task.await;
        }
    }
}

fn tail(log: &Path) -> String {
    let text = String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned();
    let lines: Vec<_> = text.lines().collect();
    format!(
        "The end of {}:\n{}",
        log.display(),
        lines[lines.len().saturating_sub(8)..].join("\n")
    )
}
