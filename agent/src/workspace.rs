//! Putting the manifest's files into the workspace.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use cadre_protocol::Workspace;
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::{
    sandbox::Sandbox,
    volume::{Volume, replace},
};

/// The largest file that the file tools and the prompt take in.
const FILE_BYTES: u64 = 16 << 20;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Placed {
    /// Removed again when the manifest drops them.
    owned: BTreeSet<String>,
    /// Never written again, even if the agent deletes them.
    seeded: BTreeSet<String>,
}

pub(crate) struct Placer {
    workspace: PathBuf,
    record: PathBuf,
    /// Held while workspace files change, since sessions run side by side.
    pub(crate) writing: Mutex<()>,
}

impl Placer {
    pub(crate) fn new(volume: &Volume) -> Self {
        Self { workspace: volume.workspace.clone(), record: volume.root.join("placed.json"), writing: Mutex::default() }
    }

    /// It works inside the sandbox, because the agent may have put a symbolic link at any path.
    pub(crate) async fn place(&self, wanted: &Workspace, sandbox: &Sandbox) -> io::Result<()> {
        let _writing = self.writing.lock().await;
        let before: Placed = match fs::read(&self.record) {
            Ok(record) => serde_json::from_slice(&record)?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Placed::default(),
            Err(error) => return Err(error),
        };
        let (root, wanted, earlier) = (self.workspace.clone(), wanted.clone(), before.clone());
        let placed = sandbox.run(true, move || place(&root, wanted, earlier)).await?;
        if placed != before {
            replace(&self.record, &serde_json::to_vec(&placed)?, 0o644)?;
        }
        Ok(())
    }
}

fn place(root: &Path, wanted: Workspace, mut placed: Placed) -> io::Result<Placed> {
    let at = |name: &str, error: io::Error| io::Error::new(error.kind(), format!("{name}: {error}"));
    for name in placed.owned.iter().filter(|name| !wanted.files.contains_key(*name)) {
        // The agent may have removed it first.
        let _ = fs::remove_file(root.join(name));
    }
    for (name, text) in &wanted.files {
        if read(&root.join(name)).ok().as_deref() != Some(text.as_bytes()) {
            replace(&root.join(name), text.as_bytes(), 0o444).map_err(|error| at(name, error))?;
        }
    }
    for (name, text) in wanted.seed.into_iter().filter(|(name, _)| !wanted.files.contains_key(name)) {
        let path = root.join(&name);
        if !placed.seeded.contains(&name) && path.symlink_metadata().is_err() {
            replace(&path, text.as_bytes(), 0o644).map_err(|error| at(&name, error))?;
        }
        placed.seeded.insert(name);
    }
    placed.owned = wanted.files.into_keys().collect();
    Ok(placed)
}

/// Reads a regular file. A named pipe in its place would otherwise block for ever.
pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::options().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(path)?;
    let facts = file.metadata()?;
    if !facts.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    if facts.len() > FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB; use a shell command", FILE_BYTES >> 20)));
    }
    let mut bytes = Vec::new();
    file.take(FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn manifest(files: &[(&str, &str)], seed: &[(&str, &str)]) -> Workspace {
        let map = |pairs: &[(&str, &str)]| pairs.iter().map(|(a, b)| (a.to_string(), b.to_string())).collect();
        Workspace { files: map(files), seed: map(seed) }
    }

    #[test]
    fn files_follow_the_manifest_and_a_seed_is_written_once() {
        let folder = tempfile::tempdir().unwrap();
        let (root, text) = (folder.path(), |name: &str| fs::read_to_string(folder.path().join(name)).ok());
        let seed = [("kept", "seed"), ("deleted", "seed")];
        let placed = place(root, manifest(&[("a/b", "1"), ("dropped", "1")], &seed), Placed::default()).unwrap();
        assert_eq!((text("a/b"), text("deleted")), (Some("1".into()), Some("seed".into())));

        fs::write(root.join("kept"), "mine").unwrap();
        fs::remove_file(root.join("deleted")).unwrap();
        place(root, manifest(&[("a/b", "2")], &seed), placed).unwrap();
        assert_eq!(
            ["a/b", "dropped", "kept", "deleted"].map(text),
            [Some("2".into()), None, Some("mine".into()), None]
        );
    }
}
