//! `exec`: a shell command, bounded in time and output.

use std::{io, time::Duration};

use cadre_process::Group;
use cadre_protocol::Run;
use serde::Deserialize;
use tokio::{net::unix::pipe, time::timeout};

use crate::{Agent, adapter::Envelope, output::Output, shell};

const SECONDS: u64 = 120;
const MOST_SECONDS: u64 = 1800;
/// How long to read on after the command has ended. A daemon that it left may hold the pipe open.
const LINGER: Duration = Duration::from_millis(500);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Exec {
    command: String,
    workdir: Option<String>,
    #[serde(alias = "timeout")]
    timeout_seconds: Option<u64>,
}

pub(super) async fn run(agent: &Agent, run: &Run, exec: Exec, limit: usize) -> io::Result<String> {
    let ((reader, writer), mut command) = (io::pipe()?, shell::command(&agent.volume, &exec.command));
    command.current_dir(agent.volume.workspace.join(exec.workdir.unwrap_or_default()));
    if run.input.wake.is_some() {
        command.envs(Envelope::of(agent, run).variables);
    }
    command.stdout(writer.try_clone()?).stderr(writer);
    let mut group = agent.sandbox.run(run.network, move || Group::spawn(&mut command)).await?;

    let seconds = exec.timeout_seconds.filter(|seconds| *seconds > 0).unwrap_or(SECONDS).min(MOST_SECONDS);
    let (mut reader, mut output) = (pipe::Receiver::from_owned_fd(reader.into())?, Output::new(limit));
    let ended = timeout(Duration::from_secs(seconds), async {
        tokio::select! {
            status = group.child.wait() => status,
            () = output.fill(&mut reader) => group.child.wait().await,
        }
    });
    let ended = ended.await;
    drop(group);
    let _ = timeout(LINGER, output.fill(&mut reader)).await;
    let output = output.into_text();
    match ended {
        Err(_) => Err(io::Error::other(format!("the command was killed after {seconds} seconds\n{output}"))),
        Ok(Ok(status)) if !status.success() => {
            Err(io::Error::other(format!("the command ended with {status}\n{output}")))
        }
        Ok(status) => status.map(|_| if output.trim().is_empty() { "[no output]".into() } else { output }),
    }
}
