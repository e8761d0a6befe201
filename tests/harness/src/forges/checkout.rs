//! A maintainer works on a repository with plain git, past Cadre.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use crate::{instance::PATH, scratch};

/// This is the text of every repository's AGENTS.md.
pub const INSTRUCTIONS: &str = "In this repository, every colour is spelled in capitals.";

/// Runs git with none of this machine's settings. Returns its output, or else its errors.
pub fn git(folder: &Path, arguments: &[&str]) -> Result<String, String> {
    let output = Command::new("git")
        .args(["-c", "user.name=Maintainer"])
        .args(["-c", "user.email=maintainer@example.com"])
        .args(arguments)
        .current_dir(folder)
        .env_clear()
        .env("PATH", PATH)
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .env("GIT_TERMINAL_PROMPT", "0")
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end().to_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(text(&output.stderr))
    }
}

pub struct Checkout {
    folder: PathBuf,
}

impl Checkout {
    /// Gives the empty repository at `remote` its first commit.
    pub(super) fn fill(remote: &str) -> Self {
        let checkout = Self {
            folder: scratch("checkout"),
        };
        checkout.git(&["init", "--initial-branch=main"]);
        checkout.git(&["remote", "add", "origin", remote]);
        checkout.add("README.md", "# Web\n");
        checkout.add("AGENTS.md", INSTRUCTIONS);
        checkout.git(&["commit", "--message=Begin"]);
        checkout.git(&["push", "origin", "main"]);
        checkout
    }

    /// Returns the full name of each of the remote's refs, in order.
    pub fn refs(&self) -> Vec<String> {
        let listed = self.git(&["ls-remote", "--refs", "origin"]);
        let refs = listed.lines().filter_map(|line| line.split_once('\t'));
        refs.map(|(_, name)| name.into()).collect()
    }

    /// Returns the last commit of a branch on the remote, if it has that branch.
    pub fn head(&self, branch: &str) -> Option<String> {
        let listed = self.git(&["ls-remote", "origin", &format!("refs/heads/{branch}")]);
        Some(listed.split_once('\t')?.0.into())
    }

    /// Returns a file of a branch, without the line break at its end.
    pub fn file(&self, branch: &str, path: &str) -> Option<String> {
        self.git(&["fetch", "origin", branch]);
        git(&self.folder, &["show", &format!("FETCH_HEAD:{path}")]).ok()
    }

    /// Returns the author of each commit of a branch, newest first.
    pub fn authors(&self, branch: &str) -> Vec<String> {
        self.git(&["fetch", "origin", branch]);
        let log = self.git(&["log", "--format=%an", "FETCH_HEAD"]);
        log.lines().map(Into::into).collect()
    }

    /// Pushes a commit that writes one file, and returns it. A new branch starts from `main`.
    pub fn commit(&self, branch: &str, path: &str, content: impl AsRef<[u8]>) -> String {
        let exists = self.head(branch).is_some();
        self.switch_to(if exists { branch } else { "main" });
        self.add(path, content);
        self.git(&["commit", &format!("--message=Write {path}")]);
        self.git(&["push", "origin", &format!("HEAD:refs/heads/{branch}")]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// Replaces a branch's last commit by force with one that also writes this file, and returns it.
    pub fn amend(&self, branch: &str, path: &str, content: &str) -> String {
        self.switch_to(branch);
        self.add(path, content);
        self.git(&["commit", "--amend", "--no-edit"]);
        self.git(&["push", "origin", &format!("+HEAD:refs/heads/{branch}")]);
        self.git(&["rev-parse", "HEAD"])
    }

    fn switch_to(&self, branch: &str) {
        self.git(&["fetch", "origin", branch]);
        self.git(&["switch", "--detach", "FETCH_HEAD"]);
    }

    fn add(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::write(self.folder.join(path), content).unwrap();
        self.git(&["add", path]);
    }

    #[track_caller]
    fn git(&self, arguments: &[&str]) -> String {
        git(&self.folder, arguments).unwrap()
    }
}
