//! Starts child processes that end with their parent, even if it dies by SIGKILL.

use std::{io, process::Stdio, time::Duration};

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use tokio::process::{Child, Command};

/// A group is a process and all that it starts. Dropping this kills them.
///
/// The group's leader is a shell that reads a pipe from this process and kills the group when the
/// pipe closes. A group of its own also keeps the terminal's Ctrl-C away, so the parent chooses the
/// order in which its children stop.
pub struct Group {
    pub child: Child,
    watchdog: Child,
}

impl Group {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let watchdog = Command::new("/bin/sh")
            .args(["-c", "trap '' HUP INT TERM; read _; kill -KILL 0"])
            .env_clear()
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let leader = pid(&watchdog).ok_or(io::ErrorKind::NotFound)?;
        let child = command
            .process_group(leader.as_raw_pid())
            .kill_on_drop(true)
            .spawn()?;
        Ok(Self { child, watchdog })
    }

    /// Asks the process to end, and after `grace` kills whatever is left.
    pub async fn stop(mut self, signal: Signal, grace: Duration) {
        if let Some(pid) = pid(&self.child) {
            // It may have ended just now.
            let _ = kill_process(pid, signal);
            let _ = tokio::time::timeout(grace, self.child.wait()).await;
        }
        // Waiting closes the pipe.
        let _ = self.watchdog.wait().await;
        let _ = self.child.kill().await;
    }
}

fn pid(child: &Child) -> Option<Pid> {
    Pid::from_raw(child.id()?.try_into().ok()?)
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn dropping_a_group_ends_its_grandchildren() {
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", "sleep 1000 & echo started; wait"])
            .stdout(Stdio::piped());
        let mut group = Group::spawn(&mut command).unwrap();
        let mut output = group.child.stdout.take().unwrap();
        output.read_exact(&mut [0; 8]).await.unwrap();
        drop(group);
        // The pipe ends only once `sleep` has let go of it.
        assert_eq!(output.read(&mut [0]).await.unwrap(), 0);
    }
}
