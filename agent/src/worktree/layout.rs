//! Writes the files that tie a worktree to its clone, as `gitrepository-layout` describes them.
//!
//! `git worktree add` cannot go on from where a kill stopped it, and takes no folder that has files.
//! Each step here can be done again.

use std::{
    fs, io,
    path::PathBuf,
    thread,
    time::{Duration, SystemTime},
};

use uuid::Uuid;
use walkdir::WalkDir;

use crate::volume::{WorktreeFolders, replace};

/// While this file is among a worktree's records, its folder is being filled or emptied, and holds
/// nobody's work.
const INCOMPLETE: &str = "cadre-incomplete";
/// Git holds the locks that worktrees share for moments. One that stays this long has no owner.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    /// The branch has not been checked out in full.
    Incomplete,
    /// The folder has files, but git has lost its record of them.
    Unindexed,
    Whole,
}

pub(super) fn state(folders: &WorktreeFolders) -> io::Result<State> {
    let records = folders.records();
    let is_empty = !folders.work.exists() || folders.work.read_dir()?.next().is_none();
    if is_empty || records.join(INCOMPLETE).exists() {
        Ok(State::Incomplete)
    } else if records.join("index").exists() {
        Ok(State::Whole)
    } else {
        Ok(State::Unindexed)
    }
}

pub(super) fn mark_incomplete(folders: &WorktreeFolders) -> io::Result<()> {
    replace(&folders.records().join(INCOMPLETE), b"", 0o644)
}

pub(super) fn mark_complete(folders: &WorktreeFolders) -> io::Result<()> {
    fs::remove_file(folders.records().join(INCOMPLETE))
}

/// Makes or mends the ties, and returns the worktree's state. `branch` is a full ref.
pub(super) fn tie(folders: &WorktreeFolders, branch: &str) -> io::Result<State> {
    let state = state(folders)?;
    if state == State::Incomplete {
        mark_incomplete(folders)?;
    }
    let records = folders.records();
    let pointer = folders.work.join(".git");
    if pointer.is_dir() {
        // A model has made a repository of its own here, whose commits are kept.
        let kept = format!("set-aside-{}", Uuid::new_v4());
        fs::rename(&pointer, folders.clone.join(kept))?;
    }
    let mut files = vec![
        (records.join("commondir"), "../..".to_owned()),
        (records.join("gitdir"), pointer.display().to_string()),
        (pointer, format!("gitdir: {}", records.display())),
    ];
    if state == State::Incomplete || !records.join("HEAD").exists() {
        files.insert(0, (records.join("HEAD"), format!("ref: {branch}")));
    }
    for (path, line) in files {
        let line = format!("{line}\n").into_bytes();
        if crate::text::read_bytes(&path).ok().as_ref() != Some(&line) {
            replace(&path, &line, 0o644)?;
        }
    }
    Ok(state)
}

/// Returns the locks of the clone and of this worktree, with the time at which each was taken.
fn locks(folders: &WorktreeFolders) -> Vec<(PathBuf, SystemTime)> {
    let places = [
        WalkDir::new(&folders.clone).max_depth(1),
        WalkDir::new(folders.clone.join("refs")),
        WalkDir::new(folders.records()),
    ];
    let mut locks = Vec::new();
    for place in places {
        for entry in place.follow_root_links(false).into_iter().flatten() {
            let is_lock = entry.path().extension().is_some_and(|end| end == "lock");
            if is_lock
                && entry.file_type().is_file()
                && let Ok(taken) = entry.path().metadata().and_then(|file| file.modified())
            {
                locks.push((entry.into_path(), taken));
            }
        }
    }
    locks
}

/// Removes the locks that a killed git left. A command of another run may hold a fresh one.
pub(super) fn remove_stale_locks(folders: &WorktreeFolders) -> io::Result<()> {
    let before = locks(folders);
    let is_old = |taken: &SystemTime| taken.elapsed().is_ok_and(|age| age > LOCK_PATIENCE);
    if !before.iter().all(|(_, taken)| is_old(taken)) {
        thread::sleep(LOCK_PATIENCE);
    }
    for lock in locks(folders) {
        if before.contains(&lock) {
            fs::remove_file(lock.0)?;
        }
    }
    Ok(())
}
