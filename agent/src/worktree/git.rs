//! Runs git for the agent itself. A model can write the clone's settings, which name programs, so
//! git is confined exactly like the run's own commands.

use std::{io, process::Stdio, time::Duration};

use cadre_protocol::Failure;
use tokio::{process::Command, time::timeout};

use crate::{
    environment::ToolEnvironment,
    output::Output,
    text,
    volume::{WorktreeFolders, volume_failure},
};

const COMMAND_MINUTES: u64 = 15;
const OUTPUT_BYTES: usize = 16 << 10;
const COMPLAINT_BYTES: usize = 1500;

const SETTINGS: [&str; 7] = [
    // A broken hook must not keep the model from the run in which it could mend it.
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.quotePath=false",
    // What goes to the background is killed when the command ends.
    "gc.autoDetach=false",
    "maintenance.autoDetach=false",
    // A transfer is given up after two minutes of silence.
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=120",
];

/// Git says one of these when the gateway or the remote is away.
const OUTAGE_SIGNS: [&str; 12] = [
    "could not resolve host",
    "failed to connect",
    "couldn't connect",
    "connection reset",
    "empty reply",
    "timed out",
    "too slow",
    "rpc failed",
    "early eof",
    "transfer closed",
    "unexpected disconnect",
    "hung up unexpectedly",
];

#[derive(Debug, thiserror::Error)]
pub(super) enum GitError {
    #[error(
        "the program git cannot be started: {0}; put it in pod.image, or install it with \
         sandbox.setupCommand"
    )]
    NotStarted(io::Error),
    #[error("git {command} failed: {words}")]
    Failed { command: String, words: String },
    #[error("git {0} was stopped after {COMMAND_MINUTES} minutes")]
    TooSlow(String),
    #[error("the repository has no {0}; set the Repository's baseBranch to one of its branches")]
    NoBase(String),
    #[error(transparent)]
    Volume(#[from] io::Error),
}

impl From<GitError> for Failure {
    fn from(error: GitError) -> Self {
        let is_transient = match &error {
            GitError::Failed { words, .. } => is_outage(words),
            GitError::TooSlow(_) => true,
            _ => false,
        };
        match error {
            GitError::Volume(cause) => volume_failure(cause),
            _ if is_transient => Failure::transient("GitUnavailable", error),
            _ => Failure::permanent("GitFailed", error),
        }
    }
}

fn is_outage(words: &str) -> bool {
    let words = words.to_lowercase();
    let status = words
        .split_once("returned error: ")
        .and_then(|(_, rest)| rest.get(..3)?.parse::<u16>().ok());
    match status {
        Some(status) => matches!(status, 408 | 429 | 500..),
        None => OUTAGE_SIGNS.iter().any(|sign| words.contains(sign)),
    }
}

pub(super) struct Git<'a> {
    /// Its working folder is the worktree.
    pub(super) environment: &'a ToolEnvironment,
    pub(super) folders: &'a WorktreeFolders,
    pub(super) run_key: &'a str,
}

impl Git<'_> {
    /// Runs a command that needs no worktree, and returns what it prints.
    pub(super) async fn in_clone(&self, arguments: &[&str]) -> Result<String, GitError> {
        let mut command = self.command();
        command.arg("--git-dir").arg(&self.folders.clone);
        self.finish(command, arguments, OUTPUT_BYTES).await
    }

    pub(super) async fn in_worktree(&self, arguments: &[&str]) -> Result<String, GitError> {
        self.excerpt(arguments, OUTPUT_BYTES).await
    }

    /// Runs a command in the worktree, and keeps about `bytes` of what it prints.
    pub(super) async fn excerpt(
        &self,
        arguments: &[&str],
        bytes: usize,
    ) -> Result<String, GitError> {
        let mut command = self.command();
        command.arg("--git-dir").arg(self.folders.records());
        command.arg("--work-tree").arg(&self.folders.work);
        self.finish(command, arguments, bytes).await
    }

    /// Says whether the clone has this ref, or any below it.
    pub(super) async fn has_refs(&self, pattern: &str) -> Result<bool, GitError> {
        let list = ["for-each-ref", "--count=1", pattern];
        Ok(!self.in_clone(&list).await?.is_empty())
    }

    /// Says whether `tips` have a commit that `others` lack. A ref that is missing has no commits.
    pub(super) async fn is_ahead(&self, tips: &[&str], others: &[&str]) -> Result<bool, GitError> {
        let mut list = vec!["rev-list", "--max-count=1", "--ignore-missing"];
        list.extend(tips);
        list.push("--not");
        list.extend(others);
        list.push("--");
        Ok(!self.in_worktree(&list).await?.is_empty())
    }

    /// Works on the folders from inside the sandbox, since a model may have put links in them.
    pub(super) async fn with_folders<T: Send + 'static>(
        &self,
        work: impl FnOnce(&WorktreeFolders) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let folders = self.folders.clone();
        let sandbox = &self.environment.sandbox;
        sandbox.run(false, move || work(&folders)).await
    }

    fn command(&self) -> Command {
        let mut command = self.environment.program("git", ["--no-optional-locks"]);
        for setting in SETTINGS {
            command.args(["-c", setting]);
        }
        // An outage is recognised by git's English words.
        command.env("LC_ALL", "C");
        // The module `layout` writes a worktree's HEAD as a file.
        command.env("GIT_DEFAULT_REF_FORMAT", "files");
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    async fn finish(
        &self,
        mut command: Command,
        arguments: &[&str],
        bytes: usize,
    ) -> Result<String, GitError> {
        let name = arguments.first().copied().unwrap_or_default().to_owned();
        command.args(arguments);
        let access = self.environment.access_with_gateway();
        let started = self.environment.spawn(access, command).await;
        let mut group = started.map_err(GitError::NotStarted)?;
        let pipes = (group.child.stdout.take(), group.child.stderr.take());
        let (Some(mut stdout), Some(mut stderr)) = pipes else {
            return Err(GitError::NotStarted(io::ErrorKind::BrokenPipe.into()));
        };
        let mut printed = Output::new(bytes);
        let mut complaints = Output::new(OUTPUT_BYTES);
        let wait = async {
            tokio::join!(printed.fill(&mut stdout), complaints.fill(&mut stderr));
            group.child.wait().await
        };
        let Ok(status) = timeout(Duration::from_secs(60 * COMMAND_MINUTES), wait).await else {
            return Err(GitError::TooSlow(name));
        };
        if status?.success() {
            return Ok(printed.into_text().trim_end().to_owned());
        }
        let words = text::hide_variables(complaints.into_text().trim(), self.run_key);
        Err(GitError::Failed {
            command: name,
            words: text::shorten(&words, COMPLAINT_BYTES),
        })
    }
}

#[test]
fn a_refusal_is_final_and_an_outage_is_not() {
    for words in [
        "fatal: unable to access 'x': The requested URL returned error: 502",
        "fatal: unable to access 'x': The requested URL returned error: 429",
        "fatal: unable to access 'x': Failed to connect to gateway port 80",
        "fatal: early EOF",
    ] {
        assert!(is_outage(words), "{words}");
    }
    for words in [
        "error: RPC failed; HTTP 403 curl 22 The requested URL returned error: 403",
        "fatal: repository 'x' not found",
    ] {
        assert!(!is_outage(words), "{words}");
    }
}
