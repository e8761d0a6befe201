//! `exec`: a shell command, bounded in time and output.

use std::{collections::VecDeque, io, time::Duration};

use cadre_process::Group;
use serde::Deserialize;
use tokio::{io::AsyncReadExt, net::unix::pipe, time::timeout};

use crate::{Agent, shell};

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

pub(super) async fn run(agent: &Agent, exec: Exec, network: bool, limit: usize) -> io::Result<String> {
    let ((reader, writer), mut command) = (io::pipe()?, shell::command(&agent.volume, &exec.command));
    command.current_dir(agent.volume.workspace.join(exec.workdir.unwrap_or_default()));
    command.stdout(writer.try_clone()?).stderr(writer);
    let mut group = agent.sandbox.run(network, move || Group::spawn(&mut command)).await?;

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

/// The start and the end of however much a command prints.
struct Output {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    half: usize,
    dropped: usize,
}

impl Output {
    fn new(limit: usize) -> Self {
        Self { head: Vec::new(), tail: VecDeque::new(), half: limit / 2, dropped: 0 }
    }

    async fn fill(&mut self, reader: &mut pipe::Receiver) {
        let mut buffer = vec![0; 16 << 10];
        while let Ok(count @ 1..) = reader.read(&mut buffer).await {
            let (head, tail) = buffer[..count].split_at(count.min(self.half - self.head.len()));
            self.head.extend(head);
            self.tail.extend(tail);
            self.dropped += self.tail.drain(..self.tail.len().saturating_sub(self.half)).len();
        }
    }

    fn into_text(mut self) -> String {
        if self.dropped > 0 {
            self.head.extend(format!("\n[{} bytes left out]\n", self.dropped).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}
