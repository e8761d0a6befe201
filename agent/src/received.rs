//! Limits the files that people have sent. The oldest are deleted first.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use cadre_protocol::Audience;

use crate::{
    guest::{Folder, GUEST_MEDIA, OWNER_MEDIA},
    volume::Volume,
};

const LIFE: Duration = Duration::from_secs(30 * 24 * 3600);
/// Each audience may hold this much, so that nobody's files push out those of a higher one.
const MOST_BYTES: u64 = 256 << 20;
/// Nor does an audience get more than this part of the volume.
const SHARE: u64 = 8;

struct Received {
    at: SystemTime,
    bytes: u64,
    path: PathBuf,
}

/// A pool is the folders of one audience's files, and how much they may hold together.
pub(crate) struct Pool {
    folders: Vec<PathBuf>,
    most_bytes: u64,
}

impl Pool {
    /// `root` is the working folder of the owners' files.
    pub(crate) fn of(volume: &Volume, audience: Audience, root: &Path) -> Self {
        let of_guests = |all| Vec::from_iter(Folder::each(all).map(|folder| folder.received()));
        let folders = match audience {
            Audience::Owner => vec![root.join(OWNER_MEDIA)],
            Audience::Member => of_guests(&volume.members),
            // A volume may also have strangers' files in the workspace, from before they had
            // folders.
            Audience::Stranger => [
                of_guests(&volume.strangers),
                vec![volume.workspace.join(GUEST_MEDIA)],
            ]
            .concat(),
        };
        Self {
            folders,
            most_bytes: MOST_BYTES.min(volume.size() / SHARE),
        }
    }

    /// Returns the files, oldest first. What the agent has put there under a name of its own is
    /// left alone.
    fn files(&self) -> Vec<Received> {
        let real = self
            .folders
            .iter()
            .filter(|folder| folder.canonicalize().is_ok_and(|real| real == **folder));
        let entries = real.flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
        let read = |entry: fs::DirEntry| {
            let metadata = entry
                .metadata()
                .ok()
                .filter(|metadata| metadata.is_file())?;
            let name = entry.file_name();
            let (id, _) = name.to_str()?.split_once('-')?;
            let is_received = id.len() == 8 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
            is_received.then_some(Received {
                at: metadata.modified().ok()?,
                bytes: metadata.len(),
                path: entry.path(),
            })
        };
        let mut files = Vec::from_iter(entries.filter_map(read));
        files.sort_by_key(|file| file.at);
        files
    }

    /// Deletes what is too old, and as much more as a file of `bytes` needs.
    pub(crate) fn make_room(&self, bytes: u64) -> io::Result<()> {
        let Some(room) = self.most_bytes.checked_sub(bytes) else {
            return Err(io::Error::other("it is too large for this agent's volume"));
        };
        let files = self.files();
        let mut held: u64 = files.iter().map(|file| file.bytes).sum();
        for file in files {
            let is_old = file.at.elapsed().is_ok_and(|age| age > LIFE);
            if (is_old || held > room) && fs::remove_file(&file.path).is_ok() {
                held -= file.bytes;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_files_go_and_then_the_oldest_until_the_new_one_fits() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for (name, days) in [
            ("0000000a-stale", 31),
            ("0000000b-older", 3),
            ("0000000c-newer", 2),
            ("my-own", 99),
        ] {
            fs::write(root.join(name), [0; 40]).unwrap();
            let file = fs::File::options()
                .write(true)
                .open(root.join(name))
                .unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(days * 24 * 3600))
                .unwrap();
        }
        let pool = Pool {
            folders: vec![root.clone()],
            most_bytes: 200,
        };
        let left = |bytes| {
            pool.make_room(bytes).unwrap();
            let mut names = Vec::from_iter(
                root.read_dir()
                    .unwrap()
                    .map(|entry| entry.unwrap().file_name()),
            );
            names.sort();
            names
        };
        assert_eq!(left(0), ["0000000b-older", "0000000c-newer", "my-own"]);
        assert_eq!(left(121), ["0000000c-newer", "my-own"]);
        assert!(pool.make_room(201).is_err());
    }
}
