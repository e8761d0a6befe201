//! Tries worktrees with real git, on a bare repository in a temporary folder.

use std::{fs, path::PathBuf, process::Command};

use cadre_protocol::{GitRemote, Worktree, WorktreeState};

use super::{
    git::{Git, GitError},
    layout, prepare, progress, removal,
};
use crate::{
    environment::ToolEnvironment,
    volume::{Volume, WorktreeFolders},
};

struct Bench {
    folder: tempfile::TempDir,
    environment: ToolEnvironment,
    folders: WorktreeFolders,
    worktree: Worktree,
}

impl Bench {
    /// The remote is empty, and a colleague has a clone of it.
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let volume = Volume::open(&folder.path().join("volume")).await.unwrap();
        let folders = volume.worktree(None, "web", "login");
        folders.create().unwrap();
        let bench = Self {
            environment: ToolEnvironment::unconfined(volume, folders.work.clone()),
            folders,
            worktree: Worktree {
                issue: "login".into(),
                remote: GitRemote {
                    name: "web".into(),
                    url: format!("file://{}/remote", folder.path().display()),
                },
                branch: "cadre/login".into(),
                base_branch: None,
                owns_branch: false,
                may_push: true,
                shows_diff: false,
                has_pull_requests: true,
            },
            folder,
        };
        bench.shell(
            bench.folder.path().into(),
            "git init --bare -b main remote; git -C remote config uploadpack.allowFilter true
             git clone remote colleague; git -C colleague checkout -B main",
        );
        bench
    }

    async fn with_base() -> Self {
        let bench = Self::new().await;
        bench.colleague("echo base > a; git add a; git commit -m base; git push origin main");
        bench.prepare().await.unwrap();
        bench
    }

    fn shell(&self, folder: PathBuf, script: &str) {
        let output = Command::new("/bin/sh")
            .args(["-ec", script])
            .current_dir(folder)
            .env("HOME", self.folder.path())
            .envs(["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"].map(|name| (name, "Sam")))
            .envs(["GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"].map(|name| (name, "s@a.invalid")))
            .output()
            .unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
    }

    fn model(&self, script: &str) {
        self.shell(self.folders.work.clone(), script);
    }

    fn colleague(&self, script: &str) {
        self.shell(self.folder.path().join("colleague"), script);
    }

    fn git(&self) -> Git<'_> {
        Git {
            environment: &self.environment,
            folders: &self.folders,
            run_key: "the-key-of-the-run",
        }
    }

    async fn prepare(&self) -> Result<Vec<String>, GitError> {
        Ok(prepare::prepare(&self.git(), &self.worktree).await?.notices)
    }

    async fn state(&self) -> WorktreeState {
        progress::state(&self.git(), &self.worktree, "run")
            .await
            .unwrap()
    }

    async fn lacks(&self, words: &str) -> bool {
        matches!(self.state().await, WorktreeState::Unfinished(text) if text.contains(words))
    }

    fn file(&self, name: &str) -> String {
        fs::read_to_string(self.folders.work.join(name)).unwrap()
    }
}

#[tokio::test]
async fn work_in_an_empty_repository_is_unfinished_until_it_is_pushed() {
    let bench = Bench::new().await;
    bench.prepare().await.unwrap();
    assert_eq!(bench.state().await, WorktreeState::Unchanged);
    bench.model("echo new > b");
    assert!(bench.lacks("not committed").await);
    bench.model("git add b; git commit -m new");
    assert!(bench.lacks("not pushed").await);
    bench.model("git push; git commit --amend -m better; git push --force-with-lease");
    assert_eq!(bench.state().await, WorktreeState::Finished);
}

#[tokio::test]
async fn a_branch_is_unchanged_until_it_has_a_commit_of_its_own() {
    let mut bench = Bench::with_base().await;
    bench.model("git push");
    bench.worktree.owns_branch = true;
    bench.colleague("echo more > a; git commit -am more; git push origin main");
    bench.prepare().await.unwrap();
    assert_eq!(bench.state().await, WorktreeState::Unchanged);
    bench.model("echo new > b; git add b; git commit -m new; git push");
    assert_eq!(bench.state().await, WorktreeState::Finished);
}

#[tokio::test]
async fn a_force_push_is_followed_unless_work_would_be_lost() {
    let mut bench = Bench::with_base().await;
    bench.model("echo mine > a; git commit -am mine; git push");
    bench.worktree.owns_branch = true;
    bench.colleague("echo theirs > a; git commit -am theirs; git push -f origin HEAD:cadre/login");
    assert!(bench.prepare().await.unwrap().is_empty());
    assert_eq!(bench.file("a"), "theirs\n");

    bench.model("echo unpushed > a; git commit -am unpushed");
    bench.colleague("git commit --amend -m again; git push -f origin HEAD:cadre/login");
    assert!(bench.prepare().await.unwrap()[0].contains("git pull --rebase"));
    assert_eq!(bench.file("a"), "unpushed\n");
}

#[tokio::test]
async fn a_half_made_worktree_is_finished_and_a_lost_clone_costs_no_file() {
    let bench = Bench::with_base().await;
    layout::mark_incomplete(&bench.folders).unwrap();
    bench.model(": > a; touch -t 200001010000 \"$(git rev-parse --git-dir)/index.lock\"");
    bench.prepare().await.unwrap();
    assert_eq!(bench.file("a"), "base\n");

    bench.model("echo mine > a");
    fs::remove_dir_all(&bench.folders.clone).unwrap();
    bench.prepare().await.unwrap();
    assert_eq!(bench.file("a"), "mine\n");
}

#[tokio::test]
async fn a_failed_fetch_is_only_a_notice_once_the_worktree_exists() {
    let mut bench = Bench::with_base().await;
    bench.worktree.remote.url += "-gone";
    assert!(bench.prepare().await.unwrap()[0].contains("could not be fetched"));
    layout::mark_incomplete(&bench.folders).unwrap();
    assert!(bench.prepare().await.is_err());
}

#[tokio::test]
async fn a_worktree_is_removed_only_after_its_work_was_pushed() {
    let bench = Bench::with_base().await;
    bench.model("echo mine > a; git commit -am mine");
    removal::remove_if_finished(&bench.git()).await.unwrap();
    assert!(bench.folders.work.exists());

    bench.model("git push");
    assert_eq!(bench.state().await, WorktreeState::Finished);
    // A forge deletes the branch after a squash.
    bench.model("git push origin :cadre/login");
    removal::remove_if_finished(&bench.git()).await.unwrap();
    assert!(!bench.folders.work.exists() && !bench.folders.records().exists());
}
